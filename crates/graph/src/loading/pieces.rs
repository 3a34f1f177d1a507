//! Cuts the computation of a large constant into small graphs, each of which gives the next of its bytes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::ops::{Broadcast, Cut, Pack, Reshape, Slice};
use crate::{Builder, Constant, Data, Dim, Graph, Node, Op, Packing, ReadError, Reader, Shape};
use crate::{Target, TensorType, Value, ValueId};

/// What all tensors of one piece should take together.
const PIECE_BYTES: u64 = 2 << 20;

/// The most that the thinnest possible piece may take.
const MAX_PIECE_BYTES: u64 = 16 << 20;

/// The most that each piece may compute again, because it does not run along the axis that is cut.
const MAX_REPEATED_BYTES: u64 = 1 << 20;

/// The most values that one piece may visit. It bounds the recursion, too.
const MAX_VALUES: usize = 128;

/// A constant as a sequence of graphs. The bytes of their outputs, one after another, are its bytes.
#[derive(Debug)]
pub struct Pieces<'g> {
    weight: Value<'g>,
    axis: usize,
    /// The length of `axis`.
    length: usize,
    /// How much of it each piece takes.
    step: usize,
    stored: Vec<Value<'g>>,
}

impl<'g> Pieces<'g> {
    /// `None` if a part of `weight` depends on all of something large, or if `target` could not run a piece.
    pub(super) fn of(weight: Value<'g>, target: &dyn Target) -> Option<Self> {
        let shape = weight.tensor_type().fixed_shape()?;
        let (axis, granule) = match weight.packing() {
            Some(packing) => target.packing_cut(weight, packing)?,
            // Four elements end on a whole word, which a device needs to write the next piece.
            None => (shape.iter().position(|&length| length > 1)?, 4),
        };
        let length = shape[axis];

        let mut probe = Cutter::new();
        probe.part(
            weight,
            Part::Along {
                axis,
                range: 0..granule.min(length),
            },
        )?;
        let bytes = probe.bytes(target, |part| *part != Part::All);
        if bytes > MAX_PIECE_BYTES
            || probe.bytes(target, |part| *part == Part::All) > MAX_REPEATED_BYTES
        {
            return None;
        }
        let step = granule * (PIECE_BYTES / bytes.max(1)).max(1) as usize;

        let mut pieces = Self {
            weight,
            axis,
            length,
            step,
            stored: Vec::new(),
        };
        let mut stored = Vec::new();
        for range in pieces.ranges() {
            let (graph, read) = pieces.cut(range)?;
            if !graph
                .nodes()
                .into_iter()
                .filter(|node| node.is_kernel())
                .all(|node| can_run(node, target))
            {
                return None;
            }
            stored.extend(read);
        }
        stored.sort_by_key(|value| value.id());
        stored.dedup();
        pieces.stored = stored;
        Some(pieces)
    }

    /// The graphs, in order. Each has no inputs, and one output, which is constant and owns its bytes.
    pub fn graphs(&self) -> impl Iterator<Item = Graph> {
        self.ranges().map(|range| {
            self.cut(range)
                .expect("each piece was built once already")
                .0
        })
    }

    /// The stored weights that the pieces read.
    pub fn stored(&self) -> &[Value<'g>] {
        &self.stored
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.length)
            .step_by(self.step)
            .map(|start| start..self.length.min(start + self.step))
    }

    /// The graph of one piece, and the stored weights that it reads.
    fn cut(&self, range: Range<usize>) -> Option<(Graph, Vec<Value<'g>>)> {
        let mut cutter = Cutter::new();
        let id = cutter.part(
            self.weight,
            Part::Along {
                axis: self.axis,
                range,
            },
        )?;
        let piece = cutter.builder.value(id);
        let lies_alike = piece.packing().is_some()
            || piece
                .layout()
                .steps_like(&self.weight.layout(), &piece.shape());
        if !lies_alike || !piece.is_root() || !piece.is_constant() {
            return None;
        }
        cutter.builder.output(self.weight.name(), id).ok()?;
        Some((cutter.builder.finish(), cutter.stored))
    }
}

fn can_run(node: Node<'_>, target: &dyn Target) -> bool {
    let is_laid_out = |(index, operand): (usize, Value<'_>)| {
        operand.is_dense() || operand.packing().is_some() || target.takes_strides(node, index)
    };
    target.supports(node).is_ok() && node.operands().enumerate().all(is_laid_out)
}

/// The elements of a value that a piece needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Part {
    All,
    Along { axis: usize, range: Range<usize> },
}

/// Builds one piece, by following a part of the result back to the stored weights.
struct Cutter<'g> {
    builder: Builder,
    built: HashMap<(ValueId, Part), ValueId>,
    stored: Vec<Value<'g>>,
    visits: usize,
}

impl<'g> Cutter<'g> {
    fn new() -> Self {
        Self {
            builder: Builder::new("piece"),
            built: HashMap::new(),
            stored: Vec::new(),
            visits: 0,
        }
    }

    /// The bytes that have been built for the parts that are `counted`.
    fn bytes(&self, target: &dyn Target, counted: impl Fn(&Part) -> bool) -> u64 {
        let values = self.built.iter().filter(|((_, part), _)| counted(part));
        let roots = values
            .map(|(_, &id)| self.builder.value(id))
            .filter(|value| value.is_root());
        roots
            .map(|root| root.max_bytes(target).unwrap_or(u64::MAX))
            .fold(0, u64::saturating_add)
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
            return self
                .builder
                .constant(
                    weight.name(),
                    weight.tensor_type(),
                    weight.weight()?.clone(),
                )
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
                let operand = self.part(node.operand(0), Part::Along { axis, range })?;
                self.apply(node, Pack(Packing { bytes, ..*packing }), &[operand])
            }
            Op::Transpose(transpose) => {
                let operand = self.part(
                    node.operand(0),
                    Part::Along {
                        axis: transpose.axes[axis],
                        range,
                    },
                )?;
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
                cuts[axis] = Cut {
                    start: Dim::ZERO,
                    end: range.len().into(),
                    step: Dim::ONE,
                };
                let range = first + range.start..first + range.end;
                let operand = self.part(node.operand(0), Part::Along { axis, range })?;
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
                parts.push(self.part(operand, Part::Along { axis, range })?);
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

/// The same bytes of each row of some data.
struct Strip {
    data: Data,
    rows: usize,
    /// The bytes from one row to the next.
    stride: usize,
    columns: Range<usize>,
}

impl Reader for Strip {
    fn size(&self) -> usize {
        self.rows * self.columns.len()
    }

    fn read(&self, mut start: usize, mut into: &mut [u8]) -> Result<(), ReadError> {
        let width = self.columns.len();
        while !into.is_empty() {
            let row = start / width;
            let column = start % width;
            let (run, rest) = into.split_at_mut(into.len().min(width - column));
            self.data
                .read_unconfirmed(row * self.stride + self.columns.start + column, run)?;
            start += run.len();
            into = rest;
        }
        Ok(())
    }

    fn confirm(&self) -> Result<(), ReadError> {
        // The strip of a mapped file touches pages all over it.
        self.data.release();
        self.data.confirm()
    }
}
