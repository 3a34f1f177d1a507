//! Operators that search or sum along one axis.

use smallvec::smallvec;
use tenure_graph::ops::{CumSum, TopK};
use tenure_graph::{Builder, Dim, ValueId, Values, chain};

use super::dims::pick;
use super::indexing::gather_from_rows;
use super::views::{reversed, swapped_with_last};
use crate::Result;
use crate::import::Call;

pub(super) fn arg_extreme(b: &mut Builder, call: &Call<'_, '_>, largest: bool) -> Result<ValueId> {
    let x = call.operand(0)?;
    let mut shape = b.value(x).shape();
    let (axis, takes_last) = (call.axis(0, shape.len())?, call.flag("select_last_index")?);
    let x = if takes_last { reversed(b, x, axis)? } else { x };
    let others: Vec<_> = (0..shape.len())
        .filter(|&other| other != axis)
        .chain([axis])
        .collect();
    let rows = b.transpose(x, &others)?;
    let mut best = b.apply(
        TopK {
            count: Dim::ONE,
            largest,
        },
        &[rows],
    )?;
    let length = std::mem::replace(&mut shape[axis], Dim::ONE);
    if takes_last {
        best = chain!(b, b.neg(best)?; Add length - 1);
    }
    if !call.or("keepdims", true)? {
        shape.remove(axis);
    }
    Ok(b.reshape(best, shape)?)
}

pub(super) fn top_k(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let x = call.operand(0)?;
    let axis = call.axis(-1, b.value(x).rank())?;
    let count = if call.opset() < 10 {
        call.required::<i64>("k")?.into()
    } else {
        call.number(b, call.operand(1)?)?
    };
    let op = TopK {
        count: call.lowered(b.length(count))?,
        largest: call.or("largest", true)?,
    };
    // Any order will do if it is off.
    call.flag("sorted")?;
    let rows = swapped_with_last(b, x, axis)?;
    let positions = b.apply(op, &[rows])?;
    let values = gather_from_rows(b, rows, positions)?;
    Ok(smallvec![
        swapped_with_last(b, values, axis)?,
        swapped_with_last(b, positions, axis)?
    ])
}

pub(super) fn cum_sum(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (mut x, listed) = (call.operand(0)?, call.number(b, call.operand(1)?)?);
    let shape = b.value(x).shape();
    let axis = if let Some(axis) = listed.as_const() {
        call.axis_of(axis, shape.len())?
    } else {
        // Whichever axis it is, it is the middle one of three.
        let axis = call.axes(b, &[listed], shape.len())?.listed.remove(0);
        let parts = |at: usize| {
            [&shape[..at], &shape[at..=at], &shape[at + 1..]]
                .map(|part| part.iter().product::<Dim>())
        };
        let part = |nth: usize| {
            pick(
                &axis,
                &(0..shape.len())
                    .map(|at| parts(at)[nth].clone())
                    .collect::<Vec<_>>(),
            )
        };
        let three = b.symbolize_lengths((0..3).map(part).collect())?;
        x = b.reshape(x, three)?;
        1
    };
    let is_reversed = call.flag("reverse")?;
    let turn = |b: &mut Builder, x| {
        if is_reversed {
            reversed(b, x, axis)
        } else {
            Ok(x)
        }
    };
    let x = turn(b, x)?;
    let sums = b.apply(
        CumSum {
            axis,
            exclusive: call.flag("exclusive")?,
        },
        &[x],
    )?;
    let sums = turn(b, sums)?;
    Ok(b.reshape(sums, shape)?)
}
