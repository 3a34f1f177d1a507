//! Branches and loops.

use tenure_graph::{Builder, Dim, Iteration, Next, Relation, ValueId, Values, chain};

use crate::reader::NodeReader;
use crate::syntax::{Declared, Graph};
use crate::{Error, Result};

pub(super) fn branch(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let then = node.required("then_branch")?;
    let otherwise = node.required("else_branch")?;
    let condition = node.operand(0)?;
    let side = |holds| if holds { then } else { otherwise };
    let mut failed = None;
    let built = b.branch(condition, |b, holds| {
        let results = node.subgraph(b, side(holds), &[]);
        failed = results.is_err().then_some(holds);
        results
    });

    // Lengths that suit one side need not suit the other, as when each is for a sample rate. Only a run that takes
    // that side fails, as it would if the lengths had been fixed after the import.
    let may_go_either_way = b.value(condition).contents().is_none();
    match (built, failed) {
        (Err(error @ (Error::Node { .. } | Error::Graph(_))), Some(failed))
            if node.has_fixed_lengths() && may_go_either_way =>
        {
            fail_if(b, condition, failed, &error.to_string())?;
            node.subgraph(b, side(!failed), &[])
        }
        (built, _) => built,
    }
}

/// Makes the runs fail in which `condition` has the value `fatal`.
fn fail_if(b: &mut Builder, condition: ValueId, fatal: bool, message: &str) -> Result<()> {
    b.branch(condition, |b, holds| {
        if holds == fatal {
            b.fail(message)?;
        }
        Ok::<_, Error>(Values::new())
    })?;
    Ok(())
}

pub(super) fn repeat(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let body = node.required("body")?;
    let carried = node.operands_from(2)?;
    let trips = match node.optional(0) {
        Some(trips) => Some(node.number(b, trips)?),
        None => None,
    };
    b.repeat(trips, node.optional(1), &carried, |b, iteration| {
        loop_body(b, node, body, iteration)
    })
}

fn loop_body<'a>(
    b: &mut Builder,
    node: &NodeReader<'_, 'a>,
    body: &'a Graph<'a>,
    iteration: Iteration,
) -> Result<Next> {
    let mut arguments = Values::from_slice(&[iteration.index, iteration.condition]);
    // Some exporters declare these two scalars as vectors of one element.
    for (at, argument) in arguments.iter_mut().enumerate() {
        if takes_vector(body, at) {
            *argument = b.reshape(*argument, [1])?;
        }
    }
    arguments.extend_from_slice(&iteration.carried);

    let results = node.subgraph(b, body, &arguments)?;
    let count = iteration.carried.len();
    node.ensure(
        results.len() > count,
        "its body must yield a condition and each carried value",
    )?;
    let (carried, rows) = results[1..].split_at(count);
    Ok(Next {
        condition: results[0],
        carried: carried.into(),
        rows: rows.into(),
    })
}

fn takes_vector(graph: &Graph<'_>, input: usize) -> bool {
    let declared = graph.inputs.get(input).map(|input| &input.declared);
    matches!(declared, Some(Declared::Tensor { shape: Some(shape), .. }) if shape.len() == 1)
}

/// How a scan walks over one of its inputs or outputs.
struct Orientation {
    /// Negative if it counts from the back.
    axis: i64,
    is_reversed: bool,
}

/// A scanned input.
struct Sequence {
    tensor: ValueId,
    axis: usize,
    is_reversed: bool,
}

impl Sequence {
    fn length(&self, b: &Builder) -> Dim {
        b.value(self.tensor).dim(self.axis)
    }

    /// The slice for iteration `index` of `count`.
    fn slice(&self, b: &mut Builder, mut index: ValueId, count: &Dim) -> Result<ValueId> {
        if self.is_reversed {
            index = chain!(b, b.neg(index)?; Add count - 1);
        }
        Ok(b.gather(self.tensor, index, self.axis)?)
    }
}

pub(super) fn scan(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let body = node.required("body")?;
    let operands = node.operands_from(0)?;
    let count = usize::try_from(node.required::<i64>("num_scan_inputs")?).unwrap_or(0);
    node.ensure(
        (1..=operands.len()).contains(&count),
        "num_scan_inputs is out of range",
    )?;
    let (states, scanned) = operands.split_at(operands.len() - count);

    let mut sequences = Vec::new();
    for (&tensor, orientation) in scanned.iter().zip(orientations(node, "input", count)?) {
        sequences.push(Sequence {
            tensor,
            axis: node.axis_of(orientation.axis, b.value(tensor).rank())?,
            is_reversed: orientation.is_reversed,
        });
    }
    let length = sequences[0].length(b);
    for sequence in &sequences {
        let own = sequence.length(b);
        node.require(
            b,
            "the sequences differ in length",
            own,
            Relation::Equal,
            &length,
        )?;
    }

    let mut results = b.repeat(Some(length.clone()), None, states, |b, iteration| {
        scan_body(b, node, body, &sequences, &length, iteration)
    })?;
    orient_outputs(b, node, &mut results[states.len()..])?;
    Ok(results)
}

fn scan_body<'a>(
    b: &mut Builder,
    node: &NodeReader<'_, 'a>,
    body: &'a Graph<'a>,
    sequences: &[Sequence],
    length: &Dim,
    iteration: Iteration,
) -> Result<Next> {
    let states = iteration.carried.len();
    let mut arguments = iteration.carried;
    for sequence in sequences {
        arguments.push(sequence.slice(b, iteration.index, length)?);
    }

    let results = node.subgraph(b, body, &arguments)?;
    node.ensure(results.len() >= states, "its body must yield each state")?;
    let (carried, rows) = results.split_at(states);
    Ok(Next {
        condition: iteration.condition,
        carried: carried.into(),
        rows: rows.into(),
    })
}

/// A loop stacks its rows forwards along the first axis. This views each stack as the node asks for it.
fn orient_outputs(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    stacks: &mut [ValueId],
) -> Result<()> {
    let orientations = orientations(node, "output", stacks.len())?;
    for (stack, orientation) in stacks.iter_mut().zip(orientations) {
        if orientation.is_reversed {
            *stack = b.reversed(*stack, 0)?;
        }
        let rank = b.value(*stack).rank();
        let mut axes: Vec<_> = (0..rank).collect();
        axes[..=node.axis_of(orientation.axis, rank)?].rotate_left(1);
        *stack = b.transpose(*stack, &axes)?;
    }
    Ok(())
}

/// `side` is `input` or `output`, as in the names of the attributes.
fn orientations(node: &NodeReader<'_, '_>, side: &str, count: usize) -> Result<Vec<Orientation>> {
    let axes = node.list(&format!("scan_{side}_axes"), count, 0)?;
    let directions = node.list(&format!("scan_{side}_directions"), count, 0)?;
    let mut orientations = Vec::new();
    for (axis, direction) in axes.into_iter().zip(directions) {
        node.ensure(matches!(direction, 0 | 1), "a direction must be 0 or 1")?;
        orientations.push(Orientation {
            axis,
            is_reversed: direction == 1,
        });
    }
    Ok(orientations)
}
