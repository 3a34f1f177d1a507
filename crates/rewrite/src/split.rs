//! Splits what is too large for a target: weights past its tensor limit, and long concatenations.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use tenure_graph::ops::{Concat, Epilogue, Map};
use tenure_graph::{Binary, Builder, Constant, DType, Dim, Error, Graph, Node, Op, Target};
use tenure_graph::{Value, ValueId};

use crate::edits::{Built, Edits};

/// A weight, as blocks of whole rows. All its readers share them, so it is still held once.
struct Blocks<'g> {
    weight: Value<'g>,
    /// Where each block starts, and where the last ends.
    bounds: Vec<usize>,
    built: OnceCell<Vec<ValueId>>,
}

/// An operand that is a split weight, perhaps transposed.
struct Split<'g> {
    blocks: Rc<Blocks<'g>>,
    /// For each of its axes, the weight's.
    axes: Vec<usize>,
}

/// Replaces each gather and product that reads a weight past the limit by one for each block.
///
/// A weight that anything else reads stays whole, for the planner to refuse.
pub(crate) fn weights<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let (mut edits, mut known) = (Edits::none(graph), HashMap::new());
    for node in graph.nodes() {
        let candidates = match node.op() {
            Op::Gather(_) => 0..1,
            Op::MatMul(_) => 0..2,
            _ => continue,
        };
        let split = |index| {
            let (weight, axes) = transposed_weight(node.operand(index))?;
            let blocks = known
                .entry(weight.id())
                .or_insert_with(|| Blocks::new(weight, target).map(Rc::new));
            let is_matrix = axes.len() == 2 || matches!(node.op(), Op::Gather(_));
            Some((
                index,
                Split {
                    blocks: blocks.clone().filter(|_| is_matrix)?,
                    axes,
                },
            ))
        };
        let Some((index, split)) = candidates.rev().find_map(split) else {
            continue;
        };
        tracing::debug!(
            node = node.name(),
            weight = split.blocks.weight.name(),
            "splits a weight"
        );
        let others = node
            .operands()
            .enumerate()
            .filter(|&(at, _)| at != index)
            .map(|(_, operand)| operand);
        edits.replace(node, others, move |rebuild, others| match node.op() {
            Op::MatMul(op) => {
                let builder = &mut rebuild.builder;
                // The whole product would round to 16 bits once, after its scale and bias. A part may not fit.
                let dtype = node.result(0).dtype();
                let has_steps = split.axis() != index || others.len() > 1;
                let mut others = others.to_vec();
                if matches!(dtype, DType::F16 | DType::BF16) && index == 1 && has_steps {
                    for other in &mut others {
                        *other = builder.cast(*other, DType::F32)?;
                    }
                }
                let sums = split.product(builder, others[0], index)?;
                finish(builder, sums, &op.epilogue, &others[1..], dtype)
            }
            Op::Gather(op) => split.gather(&mut rebuild.builder, others[0], op.axis),
            _ => unreachable!("only gathers and products are split"),
        });
    }
    edits
}

fn transposed_weight(mut value: Value<'_>) -> Option<(Value<'_>, Vec<usize>)> {
    let mut axes: Vec<_> = (0..value.rank()).collect();
    while let Some(node) = value.producer() {
        let Op::Transpose(transpose) = node.op() else {
            return None;
        };
        axes.iter_mut()
            .for_each(|axis| *axis = transpose.axes[*axis]);
        value = node.operand(0);
    }
    matches!(value.weight()?, Constant::Bytes(_)).then_some((value, axes))
}

impl<'g> Blocks<'g> {
    /// `None` if the weight fits, or if not even one of its rows does.
    fn new(weight: Value<'g>, target: &dyn Target) -> Option<Self> {
        let limit = [target.limits().tensor, target.limits().arena]
            .into_iter()
            .flatten()
            .min()?;
        let bytes = weight.max_bytes(target).filter(|&bytes| bytes > limit)?;
        let rows = *weight.tensor_type().fixed_shape()?.first()?;
        let most = Some((limit / (bytes / rows as u64)) as usize).filter(|&most| most > 0)?;
        // Even blocks, in multiples of four rows where they can be, which vector loads like.
        let even = rows
            .div_ceil(rows.div_ceil(most))
            .next_multiple_of(4)
            .min(most);
        Some(Self {
            weight,
            bounds: (0..rows).step_by(even).chain([rows]).collect(),
            built: OnceCell::new(),
        })
    }

    fn rows(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }

    fn values(&self, builder: &mut Builder) -> Result<&[ValueId], Error> {
        if let Some(values) = self.built.get() {
            return Ok(values);
        }
        let Some(Constant::Bytes(data)) = self.weight.weight() else {
            unreachable!("only bytes are split")
        };
        let row_bytes = data.len() / self.rows();
        let block = |ends: &[usize]| {
            let mut tensor = self.weight.tensor_type();
            tensor.shape[0] = (ends[1] - ends[0]).into();
            let part = data
                .slice(ends[0] * row_bytes..ends[1] * row_bytes)
                .expect("the rows are the weight's");
            let name = format!("{}[{}:{}]", self.weight.name(), ends[0], ends[1]);
            builder.constant(&name, tensor, Constant::Bytes(part))
        };
        let values = self
            .bounds
            .windows(2)
            .map(block)
            .collect::<Result<_, _>>()?;
        Ok(self.built.get_or_init(|| values))
    }
}

impl Split<'_> {
    /// The axis along which the operand is split.
    fn axis(&self) -> usize {
        self.axes.iter().take_while(|&&axis| axis != 0).count()
    }

    fn parts(&self, builder: &mut Builder) -> Result<Vec<ValueId>, Error> {
        self.blocks
            .values(builder)?
            .iter()
            .map(|&block| builder.transpose(block, &self.axes))
            .collect()
    }

    /// The product of `other` and this, which is the operand at `index`.
    fn product(&self, builder: &mut Builder, other: ValueId, index: usize) -> Built {
        let (parts, rank) = (self.parts(builder)?, builder.value(other).rank());
        let multiply = |builder: &mut Builder, part, other| match index {
            0 => builder.matmul(part, other),
            _ => builder.matmul(other, part),
        };
        if self.axis() == index {
            let products = parts.iter().map(|&part| multiply(builder, part, other));
            let products: Vec<_> = products.collect::<Result<_, _>>()?;
            return builder.concat(&products, rank - 2 + index);
        }
        let lengths: Vec<Dim> = self
            .blocks
            .bounds
            .windows(2)
            .map(|ends| (ends[1] - ends[0]).into())
            .collect();
        let pieces = builder.split(other, rank - 2 + index, &lengths)?;
        let first = multiply(builder, parts[0], pieces[0])?;
        parts
            .iter()
            .zip(&pieces)
            .skip(1)
            .try_fold(first, |sum, (&part, &piece)| {
                let term = multiply(builder, part, piece)?;
                builder.add(sum, term)
            })
    }

    fn gather(&self, builder: &mut Builder, indices: ValueId, axis: usize) -> Built {
        let parts = self.parts(builder)?;
        if axis != self.axis() {
            let slices: Vec<_> = parts
                .iter()
                .map(|&part| builder.gather(part, indices, axis))
                .collect::<Result<_, _>>()?;
            let moved = if self.axis() > axis {
                builder.value(indices).rank()
            } else {
                1
            };
            return builder.concat(&slices, self.axis() + moved - 1);
        }
        let positions = checked(builder, indices, self.blocks.rows())?;
        let trailing = (axis + 1..self.axes.len()).map(|_| Dim::ONE);
        let mask_shape: Vec<_> = builder
            .value(indices)
            .shape()
            .into_iter()
            .chain(trailing)
            .collect();
        let mut found = None;
        for (&part, ends) in parts.iter().zip(self.blocks.bounds.windows(2)) {
            let [start, last] =
                [ends[0], ends[1] - 1].map(|row| builder.scalar(DType::I64, row as f64));
            let (start, last) = (start?, last?);
            let clamped = builder.binary(Binary::Max, positions, start)?;
            let clamped = builder.binary(Binary::Min, clamped, last)?;
            let local = builder.binary(Binary::Sub, clamped, start)?;
            let slices = builder.gather(part, local, axis)?;
            let is_earlier = builder.binary(Binary::Less, positions, start)?;
            let is_earlier = builder.reshape(is_earlier, &mask_shape)?;
            found = Some(found.map_or(Ok(slices), |earlier| {
                builder.select(is_earlier, earlier, slices)
            })?);
        }
        Ok(found.expect("a split weight has blocks"))
    }
}

/// The rows that `indices` name, from 0 up. One out of range fails the run, just as it would have.
fn checked(builder: &mut Builder, indices: ValueId, rows: usize) -> Built {
    let (zero, length) = (
        builder.scalar(DType::I64, 0.0)?,
        builder.scalar(DType::I64, rows as f64)?,
    );
    // This takes no memory, and gathering from it checks the indices against the whole length.
    let zeros = builder.broadcast(zero, [rows])?;
    let (verified, indices) = (
        builder.gather(zeros, indices, 0)?,
        builder.cast(indices, DType::I64)?,
    );
    let is_from_end = builder.binary(Binary::Less, indices, zero)?;
    let offsets = builder.select(is_from_end, length, verified)?;
    builder.add(indices, offsets)
}

/// An epilogue, as nodes of its own, with a result of type `dtype`.
fn finish(
    builder: &mut Builder,
    sums: ValueId,
    epilogue: &Epilogue,
    operands: &[ValueId],
    dtype: DType,
) -> Built {
    let functions = epilogue
        .scale
        .then_some(Binary::Mul)
        .into_iter()
        .chain([Binary::Add; 2]);
    let sums = functions
        .zip(operands)
        .try_fold(sums, |sums, (function, &x)| {
            builder.binary(function, sums, x)
        })?;
    let sums = builder.cast(sums, dtype)?;
    epilogue.activation.iter().try_fold(sums, |sums, formula| {
        builder.apply(Map(formula.clone()), &[sums])
    })
}

/// Replaces each concatenation of more operands than the target takes by a tree of shorter ones.
pub(crate) fn concatenations<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        let &Op::Concat(op) = node.op() else { continue };
        let Some(most) = target
            .supports(node)
            .err()
            .and_then(|_| most_operands(node, target))
        else {
            continue;
        };
        tracing::debug!(node = node.name(), most, "splits a concatenation");
        edits.replace(node, node.operands(), move |rebuild, operands| {
            let mut parts = operands.to_vec();
            while parts.len() > 1 {
                let join = |parts: &[ValueId]| match parts {
                    &[alone] => Ok(alone),
                    _ => rebuild.builder.concat(parts, op.axis),
                };
                parts = parts.chunks(most).map(join).collect::<Result<_, _>>()?;
            }
            Ok(parts[0])
        });
    }
    edits
}

/// The most operands that the target takes in such a concatenation, if their number is why it refuses `node`.
fn most_operands(node: Node<'_>, target: &dyn Target) -> Option<usize> {
    let (mut trial, mut parts) = (Builder::new("trial"), Vec::new());
    let dtype = node.result(0).dtype();
    while parts.len() < node.operands().len() {
        parts.push(trial.input(&parts.len().to_string(), dtype, [1]).ok()?);
        let joined = trial.apply(Concat { axis: 0 }, &parts).ok()?;
        if target.supports(trial.value(joined).producer()?).is_err() {
            return Some(parts.len() - 1).filter(|&most| most > 1);
        }
    }
    None
}
