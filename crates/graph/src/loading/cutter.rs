//! Builds the graph that computes a slice of a constant.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::strip::Strip;
use crate::builder::Builder;
use crate::constant::{Constant, Data};
use crate::ids::ValueId;
use crate::node::Node;
use crate::ops::{Broadcast, Cut, Op, Pack, Reshape, Slice};
use crate::packing::Packing;
use crate::target::Target;
use crate::types::{Shape, TensorType};
use crate::value::Value;

/// The most values that one piece may visit. It bounds the recursion, too.
const MAX_VALUES: usize = 128;

/// The elements of a value that a piece needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Part {
    All,
    Along { axis: usize, range: Range<usize> },
}

/// Builds one piece, by following a part of the result back to the stored weights.
pub(super) struct Cutter<'g> {
    pub builder: Builder,
    built: HashMap<(ValueId, Part), ValueId>,
    /// The stored weights that the piece reads.
    pub stored: Vec<Value<'g>>,
    visits: usize,
}

impl<'g> Cutter<'g> {
    pub fn new() -> Self {
        Self {
            builder: Builder::new("piece"),
            built: HashMap::new(),
            stored: Vec::new(),
            visits: 0,
        }
    }

    /// The bytes that grow with the length of the slice.
    pub fn sliced_bytes(&self, target: &dyn Target) -> u64 {
        self.bytes(target, |part| *part != Part::All)
    }

    /// The bytes that each piece computes again.
    pub fn repeated_bytes(&self, target: &dyn Target) -> u64 {
        self.bytes(target, |part| *part == Part::All)
    }

    /// Builds `range` along `axis` of `value`. `None` if a node on the way cannot be cut.
    pub fn slice(&mut self, value: Value<'g>, axis: usize, range: Range<usize>) -> Option<ValueId> {
        self.part(value, Part::Along { axis, range })
    }

    /// The bytes that have been built for the parts that are `counted`.
    fn bytes(&self, target: &dyn Target, counted: impl Fn(&Part) -> bool) -> u64 {
        let mut bytes = 0_u64;
        for ((_, part), &id) in &self.built {
            let value = self.builder.value(id);
            if counted(part) && value.is_root() {
                bytes = bytes.saturating_add(value.max_bytes(target).unwrap_or(u64::MAX));
            }
        }
        bytes
    }

    fn part(&mut self, value: Value<'g>, part: Part) -> Option<ValueId> {
        let key = (value.id(), part);
        if let Some(&built) = self.built.get(&key) {
            return Some(built);
        }
        self.visits += 1;
        if self.visits > MAX_VALUES || !value.dtype().is_plain() {
            return None;
        }
        let built = match (value.producer(), key.1.clone()) {
            (None, part) => self.stored_part(value, part)?,
            (Some(node), _) if node.results().len() != 1 => return None,
            (Some(node), Part::All) => {
                let operands: Option<Vec<_>> =
                    node.operands().map(|it| self.part(it, Part::All)).collect();
                self.apply(node, node.op().clone(), &operands?)?
            }
            (Some(node), Part::Along { axis, range }) => self.computed_part(node, axis, range)?,
        };
        self.built.insert(key, built);
        Some(built)
    }

    fn apply(
        &mut self,
        original: Node<'_>,
        op: impl Into<Op>,
        operands: &[ValueId],
    ) -> Option<ValueId> {
        self.builder.label(original.name());
        self.builder.apply(op, operands).ok()
    }

    fn stored_part(&mut self, weight: Value<'g>, part: Part) -> Option<ValueId> {
        let Constant::Bytes(data) = weight.weight()? else {
            return None;
        };
        self.stored.push(weight);
        let Part::Along { axis, range } = part else {
            let all = Constant::Bytes(data.clone());
            return self
                .builder
                .constant(weight.name(), weight.tensor_type(), all)
                .ok();
        };
        let shape = weight.tensor_type().fixed_shape()?;
        let inner = shape[axis + 1..].iter().product::<usize>() * weight.dtype().bytes();
        let strip = Strip {
            data: data.clone(),
            rows: shape[..axis].iter().product(),
            stride: shape[axis] * inner,
            columns: range.start * inner..range.end * inner,
        };
        let tensor = TensorType::new(weight.dtype(), shortened(weight, axis, &range));
        let strip = Constant::Bytes(Data::from_reader(Arc::new(strip)));
        self.builder.constant(weight.name(), tensor, strip).ok()
    }

    fn computed_part(
        &mut self,
        node: Node<'g>,
        axis: usize,
        range: Range<usize>,
    ) -> Option<ValueId> {
        let result = node.result(0);
        let shape = shortened(result, axis, &range);
        match node.op() {
            Op::Map(_) | Op::Duplicate(_) => {
                let operands = self.broadcast_parts(node, axis, &range)?;
                self.apply(node, node.op().clone(), &operands)
            }
            Op::Broadcast(_) => {
                let operands = self.broadcast_parts(node, axis, &range)?;
                self.apply(node, Broadcast { shape }, &operands)
            }
            Op::Pack(Pack(packing)) => {
                let bytes =
                    packing.bytes / result.dim(axis).as_const()? as u64 * range.len() as u64;
                let operand = self.slice(node.operand(0), axis, range)?;
                self.apply(node, Pack(Packing { bytes, ..*packing }), &[operand])
            }
            Op::Transpose(transpose) => {
                let operand = self.slice(node.operand(0), transpose.axes[axis], range)?;
                self.apply(node, transpose.clone(), &[operand])
            }
            Op::Reshape(_) => {
                let part = before_reshape(node.operand(0), result, axis, range)?;
                let operand = self.part(node.operand(0), part)?;
                self.apply(node, Reshape { shape }, &[operand])
            }
            Op::Slice(slice) if slice.cuts[axis].step == 1 => {
                let first = usize::try_from(slice.cuts[axis].start.as_const()?).ok()?;
                let mut cuts = slice.cuts.clone();
                cuts[axis] = Cut::range(0, range.len());
                let range = first + range.start..first + range.end;
                let operand = self.slice(node.operand(0), axis, range)?;
                self.apply(node, Slice { cuts }, &[operand])
            }
            Op::Concat(concat) if concat.axis == axis => {
                let operands = self.overlapping_parts(node, axis, &range)?;
                self.apply(node, *concat, &operands)
            }
            Op::Concat(concat) => {
                let operands = self.broadcast_parts(node, axis, &range)?;
                self.apply(node, *concat, &operands)
            }
            _ => None,
        }
    }

    /// The parts of the operands that line up with a part of the result, when their last axes do.
    fn broadcast_parts(
        &mut self,
        node: Node<'g>,
        axis: usize,
        range: &Range<usize>,
    ) -> Option<Vec<ValueId>> {
        let result = node.result(0);
        let mut parts = Vec::new();
        for operand in node.operands() {
            let part = match (axis + operand.rank()).checked_sub(result.rank()) {
                Some(own) if operand.dim(own) == result.dim(axis) => Part::Along {
                    axis: own,
                    range: range.clone(),
                },
                _ => Part::All,
            };
            parts.push(self.part(operand, part)?);
        }
        Some(parts)
    }

    /// The parts of the operands that fall in `range`, when they follow each other along `axis`.
    fn overlapping_parts(
        &mut self,
        node: Node<'g>,
        axis: usize,
        range: &Range<usize>,
    ) -> Option<Vec<ValueId>> {
        let mut parts = Vec::new();
        let mut start = 0;
        for operand in node.operands() {
            let end = start + usize::try_from(operand.dim(axis).as_const()?).ok()?;
            let overlap = range.start.max(start)..range.end.min(end);
            if !overlap.is_empty() {
                let range = overlap.start - start..overlap.end - start;
                parts.push(self.slice(operand, axis, range)?);
            }
            start = end;
        }
        Some(parts)
    }
}

fn shortened(value: Value<'_>, axis: usize, range: &Range<usize>) -> Shape {
    let mut shape = value.shape();
    shape[axis] = range.len().into();
    shape
}

/// The part of `operand` that has the same elements as `range` along `axis` of its reshaped `result`.
fn before_reshape(
    operand: Value<'_>,
    result: Value<'_>,
    axis: usize,
    range: Range<usize>,
) -> Option<Part> {
    let from = operand.tensor_type().fixed_shape()?;
    let to = result.tensor_type().fixed_shape()?;
    let outer: usize = to[..axis].iter().product();
    let own = (0..from.len()).rfind(|&own| from[..own].iter().product::<usize>() == outer)?;

    // The two axes start together, so the part is the same share of each, if that is a whole number.
    let scale = |position: usize| {
        let scaled = position.checked_mul(from[own])?;
        scaled.is_multiple_of(to[axis]).then(|| scaled / to[axis])
    };
    Some(Part::Along {
        axis: own,
        range: scale(range.start)?..scale(range.end)?,
    })
}
