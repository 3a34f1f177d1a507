//! Splits the weights that pass a target's limit for one tensor.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use tenure_graph::ops::{Epilogue, Map};
use tenure_graph::{
    Binary, Builder, Constant, DType, Dim, Error, Graph, Node, Op, Target, Value, ValueId,
};

use crate::edits::Edits;
use crate::new_graph::Built;

/// A weight, as blocks of whole rows. All its readers share them, so it is still held once.
struct Blocks<'g> {
    weight: Value<'g>,
    /// The rows of each block, in order.
    ranges: Vec<Range<usize>>,
    built: OnceCell<Vec<ValueId>>,
}

/// An operand that is a split weight, perhaps transposed.
struct Split<'g> {
    blocks: Rc<Blocks<'g>>,
    /// Its index among the node's operands.
    index: usize,
    /// For each of its axes, the weight's.
    axes: Vec<usize>,
}

/// By weight: its blocks, or `None` if it stays whole.
type BlockCache<'g> = HashMap<ValueId, Option<Rc<Blocks<'g>>>>;

/// Replaces each gather and product that reads a weight past the limit by one for each block.
///
/// A weight that anything else reads stays whole, for the planner to refuse.
pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let mut cache = BlockCache::new();
    for node in graph.nodes() {
        let Some(split) = Split::of(node, target, &mut cache) else {
            continue;
        };
        tracing::debug!(
            node = node.name(),
            weight = split.blocks.weight.name(),
            "splits a weight"
        );

        let mut others: Vec<_> = node.operands().collect();
        others.remove(split.index);
        edits.replace(node, others, move |new, others| match node.op() {
            Op::MatMul(op) => {
                let dtype = node.result(0).dtype();
                split.matmul(&mut new.builder, others, &op.epilogue, dtype)
            }
            Op::Gather(op) => split.gather(&mut new.builder, others[0], op.axis),
            _ => unreachable!("only gathers and products are split"),
        });
    }
    edits
}

/// The stored weight that `value` is a transposition of, and for each axis of `value` the weight's.
fn transposed_weight(mut value: Value<'_>) -> Option<(Value<'_>, Vec<usize>)> {
    let mut axes: Vec<_> = (0..value.rank()).collect();
    while let Some(node) = value.producer() {
        let Op::Transpose(transpose) = node.op() else {
            return None;
        };
        for axis in &mut axes {
            *axis = transpose.axes[*axis];
        }
        value = node.operand(0);
    }
    matches!(value.weight()?, Constant::Bytes(_)).then_some((value, axes))
}

impl<'g> Blocks<'g> {
    /// `None` if the weight fits, or if not even one of its rows does.
    fn new(weight: Value<'g>, target: &dyn Target) -> Option<Self> {
        let limits = target.limits();
        let limit = [limits.tensor, limits.arena].into_iter().flatten().min()?;
        let bytes = weight.max_bytes(target)?;
        if bytes <= limit {
            return None;
        }
        let rows = *weight.tensor_type().fixed_shape()?.first()?;
        let most_rows = (limit / (bytes / rows as u64)) as usize;
        if most_rows == 0 {
            return None;
        }

        // Even blocks, in multiples of four rows where they can be, which vector loads like.
        let count = rows.div_ceil(most_rows);
        let block_rows = rows.div_ceil(count).next_multiple_of(4).min(most_rows);
        let starts = (0..rows).step_by(block_rows);
        Some(Self {
            weight,
            ranges: starts
                .map(|start| start..rows.min(start + block_rows))
                .collect(),
            built: OnceCell::new(),
        })
    }

    fn rows(&self) -> usize {
        self.ranges[self.ranges.len() - 1].end
    }

    /// The blocks as weights of the new graph, which the first call adds.
    fn values(&self, builder: &mut Builder) -> Result<&[ValueId], Error> {
        if let Some(values) = self.built.get() {
            return Ok(values);
        }
        let Some(Constant::Bytes(data)) = self.weight.weight() else {
            unreachable!("only bytes are split")
        };

        let row_bytes = data.len() / self.rows();
        let mut values = Vec::new();
        for rows in &self.ranges {
            let name = format!("{}[{}:{}]", self.weight.name(), rows.start, rows.end);
            let mut tensor = self.weight.tensor_type();
            tensor.shape[0] = rows.len().into();
            let bytes = rows.start * row_bytes..rows.end * row_bytes;
            let part = data.slice(bytes).expect("the rows are the weight's");
            values.push(builder.constant(&name, tensor, Constant::Bytes(part))?);
        }
        Ok(self.built.get_or_init(|| values))
    }
}

impl<'g> Split<'g> {
    /// The operand of `node` that must be split and can be. Of two, it is the right one.
    fn of(node: Node<'g>, target: &dyn Target, cache: &mut BlockCache<'g>) -> Option<Self> {
        let candidates: &[usize] = match node.op() {
            Op::Gather(_) => &[0],
            Op::MatMul(_) => &[1, 0],
            _ => return None,
        };
        for &index in candidates {
            let Some((weight, axes)) = transposed_weight(node.operand(index)) else {
                continue;
            };
            if matches!(node.op(), Op::MatMul(_)) && axes.len() != 2 {
                continue;
            }
            let entry = cache.entry(weight.id());
            if let Some(blocks) = entry.or_insert_with(|| Blocks::new(weight, target).map(Rc::new))
            {
                let blocks = Rc::clone(blocks);
                return Some(Self {
                    blocks,
                    index,
                    axes,
                });
            }
        }
        None
    }

    /// The axis along which the operand is split.
    fn axis(&self) -> usize {
        self.axes.iter().take_while(|&&axis| axis != 0).count()
    }

    /// Whether it is split along the axis that a product sums over.
    fn splits_sum(&self) -> bool {
        self.axis() != self.index
    }

    /// The blocks, each transposed as the operand is.
    fn parts(&self, builder: &mut Builder) -> Result<Vec<ValueId>, Error> {
        let mut parts = Vec::new();
        for &block in self.blocks.values(builder)? {
            parts.push(builder.transpose(block, &self.axes)?);
        }
        Ok(parts)
    }

    /// A product with its epilogue. `others` are the other matrix and the epilogue's operands.
    fn matmul(
        &self,
        builder: &mut Builder,
        others: &[ValueId],
        epilogue: &Epilogue,
        dtype: DType,
    ) -> Built {
        // The whole product would round to 16 bits once, after its scale and bias. A partial sum
        // may not fit.
        let has_partial_sums = self.splits_sum() || others.len() > 1;
        let mut others = others.to_vec();
        if matches!(dtype, DType::F16 | DType::BF16) && self.index == 1 && has_partial_sums {
            for other in &mut others {
                *other = builder.cast(*other, DType::F32)?;
            }
        }
        let sums = self.product(builder, others[0])?;
        apply_epilogue(builder, sums, epilogue, &others[1..], dtype)
    }

    fn product(&self, builder: &mut Builder, other: ValueId) -> Built {
        let parts = self.parts(builder)?;
        // The rows of a matrix if the weight is on the left, and its columns if on the right.
        let axis = builder.value(other).rank() - 2 + self.index;
        if !self.splits_sum() {
            let mut products = Vec::new();
            for &part in &parts {
                products.push(self.multiply(builder, part, other)?);
            }
            return builder.concat(&products, axis);
        }

        let ranges = self.blocks.ranges.iter();
        let lengths: Vec<Dim> = ranges.map(|rows| rows.len().into()).collect();
        let slices = builder.split(other, axis, &lengths)?;
        let mut sum = self.multiply(builder, parts[0], slices[0])?;
        for (&part, &slice) in parts.iter().zip(&slices).skip(1) {
            let term = self.multiply(builder, part, slice)?;
            sum = builder.add(sum, term)?;
        }
        Ok(sum)
    }

    fn multiply(&self, builder: &mut Builder, part: ValueId, other: ValueId) -> Built {
        match self.index {
            0 => builder.matmul(part, other),
            _ => builder.matmul(other, part),
        }
    }

    fn gather(&self, builder: &mut Builder, indices: ValueId, axis: usize) -> Built {
        let parts = self.parts(builder)?;
        if axis == self.axis() {
            return self.gather_across_blocks(builder, &parts, indices);
        }

        let mut slices = Vec::new();
        for &part in &parts {
            slices.push(builder.gather(part, indices, axis)?);
        }
        // The axes of the indices take the place of `axis`, which moves those behind it.
        let mut split_axis = self.axis();
        if split_axis > axis {
            split_axis = split_axis - 1 + builder.value(indices).rank();
        }
        builder.concat(&slices, split_axis)
    }

    /// Gathers from every block, and keeps for each index what came from the block that holds it.
    fn gather_across_blocks(
        &self,
        builder: &mut Builder,
        parts: &[ValueId],
        indices: ValueId,
    ) -> Built {
        let axis = self.axis();
        let positions = checked_positions(builder, indices, self.blocks.rows())?;
        let mut mask_shape = builder.value(indices).shape();
        for _ in axis + 1..self.axes.len() {
            mask_shape.push(Dim::ONE);
        }

        let mut found = None;
        for (&part, rows) in parts.iter().zip(&self.blocks.ranges) {
            let first = builder.scalar(DType::I64, rows.start as f64)?;
            let last = builder.scalar(DType::I64, (rows.end - 1) as f64)?;
            let clamped = builder.binary(Binary::Max, positions, first)?;
            let clamped = builder.binary(Binary::Min, clamped, last)?;
            let local = builder.binary(Binary::Sub, clamped, first)?;
            let slices = builder.gather(part, local, axis)?;

            let is_earlier = builder.binary(Binary::Less, positions, first)?;
            let is_earlier = builder.reshape(is_earlier, &mask_shape)?;
            found = Some(match found {
                Some(earlier) => builder.select(is_earlier, earlier, slices)?,
                None => slices,
            });
        }
        Ok(found.expect("a split weight has blocks"))
    }
}

/// The rows that `indices` name, from 0 up. One out of range fails the run, just as it would have.
fn checked_positions(builder: &mut Builder, indices: ValueId, rows: usize) -> Built {
    let zero = builder.scalar(DType::I64, 0.0)?;
    let length = builder.scalar(DType::I64, rows as f64)?;
    // This takes no memory, and gathering from it checks the indices against the whole length.
    let zeros = builder.broadcast(zero, [rows])?;
    let checked_zeros = builder.gather(zeros, indices, 0)?;

    let indices = builder.cast(indices, DType::I64)?;
    let is_from_end = builder.binary(Binary::Less, indices, zero)?;
    let offsets = builder.select(is_from_end, length, checked_zeros)?;
    builder.add(indices, offsets)
}

/// An epilogue, as nodes of its own, with a result of type `dtype`.
fn apply_epilogue(
    builder: &mut Builder,
    mut sums: ValueId,
    epilogue: &Epilogue,
    operands: &[ValueId],
    dtype: DType,
) -> Built {
    for (index, &operand) in operands.iter().enumerate() {
        // The scale comes first. The bias and the residual are both added.
        let is_scale = epilogue.scale && index == 0;
        let function = if is_scale { Binary::Mul } else { Binary::Add };
        sums = builder.binary(function, sums, operand)?;
    }
    let sums = builder.cast(sums, dtype)?;
    match &epilogue.activation {
        Some(formula) => builder.apply(Map(formula.clone()), &[sums]),
        None => Ok(sums),
    }
}
