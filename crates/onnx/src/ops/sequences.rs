//! Operators that search or sum along one axis.

use smallvec::smallvec;
use tenure_graph::ops::{CumSum, TopK};
use tenure_graph::{Builder, Dim, Shape, ValueId, Values, chain, shape};

use super::axes::pick;
use super::indexing::gather_from_rows;
use super::views::swapped_with_last;
use crate::Result;
use crate::reader::NodeReader;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extreme {
    Smallest,
    Largest,
}

pub(super) fn arg_extreme(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    extreme: Extreme,
) -> Result<ValueId> {
    let x = node.operand(0)?;
    let mut shape = b.value(x).shape();
    let axis = node.axis(0, shape.len())?;
    let takes_last = node.flag("select_last_index")?;
    // Of equal elements top-k takes the first, so the last is sought from behind.
    let x = if takes_last { b.reversed(x, axis)? } else { x };
    let others: Vec<_> = (0..shape.len())
        .filter(|&other| other != axis)
        .chain([axis])
        .collect();
    let rows = b.transpose(x, &others)?;
    let op = TopK {
        count: Dim::ONE,
        largest: extreme == Extreme::Largest,
    };
    let mut best = b.apply(op, &[rows])?;
    let length = std::mem::replace(&mut shape[axis], Dim::ONE);
    if takes_last {
        best = chain!(b, b.neg(best)?; Add length - 1);
    }
    if !node.or("keepdims", true)? {
        shape.remove(axis);
    }
    Ok(b.reshape(best, shape)?)
}

pub(super) fn top_k(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let x = node.operand(0)?;
    let axis = node.axis(-1, b.value(x).rank())?;
    let count = if node.opset() < 10 {
        node.required::<i64>("k")?.into()
    } else {
        node.number(b, node.operand(1)?)?
    };
    let op = TopK {
        count: node.lowered(b.length(count))?,
        largest: node.or("largest", true)?,
    };
    // Any order will do if it is off.
    node.flag("sorted")?;
    let rows = swapped_with_last(b, x, axis)?;
    let positions = b.apply(op, &[rows])?;
    let values = gather_from_rows(b, rows, positions)?;
    Ok(smallvec![
        swapped_with_last(b, values, axis)?,
        swapped_with_last(b, positions, axis)?
    ])
}

pub(super) fn cum_sum(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut x = node.operand(0)?;
    let listed = node.number(b, node.operand(1)?)?;
    let shape = b.value(x).shape();
    let axis = if let Some(axis) = listed.as_const() {
        node.axis_of(axis, shape.len())?
    } else {
        // Whichever axis it is, it is the middle one of three.
        let axis = node.axes(b, &[listed], shape.len())?.listed.remove(0);
        let three = b.symbolize_lengths(around(&axis, &shape))?;
        x = b.reshape(x, three)?;
        1
    };
    let is_reversed = node.flag("reverse")?;
    if is_reversed {
        x = b.reversed(x, axis)?;
    }
    let exclusive = node.flag("exclusive")?;
    let mut sums = b.apply(CumSum { axis, exclusive }, &[x])?;
    if is_reversed {
        sums = b.reversed(sums, axis)?;
    }
    Ok(b.reshape(sums, shape)?)
}

/// The number of elements before `axis`, along it and after it.
pub(super) fn around(axis: &Dim, shape: &[Dim]) -> Shape {
    let mut outer = Vec::new();
    let mut inner = Vec::new();
    for at in 0..shape.len() {
        outer.push(shape[..at].iter().product());
        inner.push(shape[at + 1..].iter().product());
    }
    shape![pick(axis, &outer), pick(axis, shape), pick(axis, &inner)]
}
