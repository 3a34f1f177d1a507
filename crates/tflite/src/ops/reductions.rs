//! Means, sums and extremes along axes.

use tenure_graph::ops::{CumSum, Reduction, Requantize, SumBytes, TopK};
use tenure_graph::{Dim, ValueId, chain};

use crate::error::Result;
use crate::layout::Axes;
use crate::node::Node;

pub fn reduce(node: &mut Node<'_, '_>, reduction: Reduction) -> Result<ValueId> {
    let stored = node.operand(0)?;
    node.axes = Axes::for_rank(node.shape_of(stored).len());
    let x = node.operand(0)?;
    let mut kept = node.shape_of(x);
    let mut axes = Vec::new();
    for axis in node.integers(1)? {
        let axis = node.axes.place_of(node.axis(axis, kept.len())?);
        kept[axis] = Dim::ONE;
        axes.push(axis);
    }

    let result = match (reduction, node.both_steps()?) {
        (Reduction::Mean, Some((from, to))) => {
            node.b()
                .integer_mean(x, kept, from.zero, from.factor_to(to), to.full_range())?
        }
        (Reduction::Sum, Some((from, to))) => {
            let shape = node.shape_of(x);
            let summed = (0..shape.len()).filter(|axis| axes.contains(axis));
            let count: i64 = summed.map(|axis| shape[axis].upper_bound()).product();
            let total = Requantize {
                zero: from.zero.wrapping_mul(count as i32),
                factor: from.factor_to(to),
                range: to.full_range(),
            };
            let sums = node.b().apply(SumBytes { shape: kept }, &[x])?;
            node.b().apply(total, &[sums])?
        }
        (Reduction::Min | Reduction::Max, Some((from, to))) if from == to => {
            node.b().reduce(reduction, x, &axes)?
        }
        _ => {
            let real = node.real(0)?;
            let reduced = node.b().reduce(reduction, real, &axes)?;
            node.finish(reduced)?
        }
    };
    let result = node.axes.leave(node.b(), result)?;
    let shape = node.result_type()?.shape;
    Ok(node.b().reshape(result, shape)?)
}

pub fn running_sum(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.real(0)?;
    let [axis] = node.integers(1)?[..] else {
        return Err(node.refuse("it needs one axis"));
    };
    let axis = node.axis(axis, node.shape_of(x).len())?;
    let op = CumSum {
        axis,
        exclusive: node.options.is_exclusive,
    };
    let is_reversed = node.options.is_reversed;
    let b = node.b();
    let sums = if is_reversed {
        let backwards = b.reversed(x, axis)?;
        let sums = b.apply(op, &[backwards])?;
        b.reversed(sums, axis)?
    } else {
        b.apply(op, &[x])?
    };
    node.finish(sums)
}

/// Divides by the Euclidean length along the last axis.
pub fn unit_length(node: &mut Node<'_, '_>) -> Result<ValueId> {
    /// TensorFlow Lite's, which keeps a vector of zeros as it is.
    const LEAST_LENGTH: f64 = 1e-6;

    let x = node.real(0)?;
    let axis = node.axis(-1, node.shape_of(x).len())?;
    let b = node.b();
    let squares = b.mul(x, x)?;
    let sum = b.reduce(Reduction::Sum, squares, &[axis])?;
    let length = chain!(b, b.sqrt(sum)?; Max LEAST_LENGTH);
    let result = b.div(x, length)?;
    node.finish(result)
}

/// `ARG_MAX` and `ARG_MIN`. Of equal elements the first wins.
pub fn position_of_best(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let rank = node.shape_of(x).len();
    let [axis] = node.integers(1)?[..] else {
        return Err(node.refuse("it needs one axis"));
    };
    let mut order: Vec<usize> = (0..rank).collect();
    order[node.axis(axis, rank)?..].rotate_left(1);
    let best = TopK {
        count: Dim::ONE,
        largest: node.op() == "ARG_MAX",
    };

    let declared = node.result_type()?;
    let b = node.b();
    let rows = b.transpose(x, &order)?;
    let positions = b.apply(best, &[rows])?;
    let positions = b.cast(positions, declared.dtype)?;
    Ok(b.reshape(positions, declared.shape)?)
}
