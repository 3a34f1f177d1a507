//! Branches and loops.

use tenure_graph::{Builder, Iteration, Next, Relation, Values, chain};

use super::views::reversed;
use crate::Result;
use crate::import::{Call, takes_vector};

pub(super) fn branch(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let (then, otherwise) = (call.required("then_branch")?, call.required("else_branch")?);
    b.branch(call.operand(0)?, |b, holds| {
        call.subgraph(b, if holds { then } else { otherwise }, &[])
    })
}

pub(super) fn repeat(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let (body, carried) = (call.required("body")?, call.operands_from(2)?);
    let trips = call
        .optional(0)
        .map(|trips| call.number(b, trips))
        .transpose()?;
    b.repeat(
        trips,
        call.optional(1),
        &carried,
        |b,
         Iteration {
             index,
             condition,
             carried,
         }| {
            let mut arguments: Values = [index, condition]
                .into_iter()
                .chain(carried.iter().copied())
                .collect();
            for at in (0..2).filter(|&at| takes_vector(body, at)) {
                arguments[at] = b.reshape(arguments[at], [1])?;
            }
            let results = call.subgraph(b, body, &arguments)?;
            call.ensure(
                results.len() > carried.len(),
                "its body must yield a condition and each carried value",
            )?;
            let (carried, rows) = results[1..].split_at(carried.len());
            Ok(Next {
                condition: results[0],
                carried: carried.into(),
                rows: rows.into(),
            })
        },
    )
}

pub(super) fn scan(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let (body, operands) = (call.required("body")?, call.operands_from(0)?);
    let count = usize::try_from(call.required::<i64>("num_scan_inputs")?).unwrap_or(0);
    call.ensure(
        (1..=operands.len()).contains(&count),
        "num_scan_inputs is out of range",
    )?;
    let (states, scanned) = operands.split_at(operands.len() - count);
    let mut sequences = Vec::new();
    for (&x, (axis, is_reversed)) in scanned.iter().zip(orientations(call, "input", count)?) {
        let axis = call.axis_of(axis, b.value(x).rank())?;
        sequences.push((x, axis, is_reversed, b.value(x).dim(axis)));
    }
    let length = sequences[0].3.clone();
    for (.., own) in &sequences {
        call.require(
            b,
            "the sequences differ in length",
            (own, Relation::Equal, &length),
        )?;
    }
    let mut results = b.repeat(
        Some(length.clone()),
        None,
        states,
        |b,
         Iteration {
             index,
             condition,
             carried,
         }| {
            let mut arguments = carried;
            for &(x, axis, is_reversed, _) in &sequences {
                let index = if is_reversed {
                    chain!(b, b.neg(index)?; Add &length - 1)
                } else {
                    index
                };
                arguments.push(b.gather(x, index, axis)?);
            }
            let results = call.subgraph(b, body, &arguments)?;
            call.ensure(
                results.len() >= states.len(),
                "its body must yield each state",
            )?;
            let (carried, rows) = results.split_at(states.len());
            Result::<_>::Ok(Next {
                condition,
                carried: carried.into(),
                rows: rows.into(),
            })
        },
    )?;
    let stacks = &mut results[states.len()..];
    for ((axis, is_reversed), stack) in orientations(call, "output", stacks.len())?.zip(stacks) {
        let rank = b.value(*stack).rank();
        if is_reversed {
            *stack = reversed(b, *stack, 0)?;
        }
        let mut axes: Vec<_> = (0..rank).collect();
        axes[..=call.axis_of(axis, rank)?].rotate_left(1);
        *stack = b.transpose(*stack, &axes)?;
    }
    Ok(results)
}

/// The axis of each scanned input or output, and whether it runs backwards.
fn orientations(
    call: &Call<'_, '_>,
    side: &str,
    count: usize,
) -> Result<impl Iterator<Item = (i64, bool)> + use<>> {
    let axes = call.list(&format!("scan_{side}_axes"), count, 0)?;
    let directions = call.list(&format!("scan_{side}_directions"), count, 0)?;
    call.ensure(
        directions
            .iter()
            .all(|direction| matches!(direction, 0 | 1)),
        "a direction must be 0 or 1",
    )?;
    Ok(axes
        .into_iter()
        .zip(directions)
        .map(|(axis, direction)| (axis, direction == 1)))
}
