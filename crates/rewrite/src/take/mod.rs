//! Computing only the outputs, or the slices of them, that the caller takes.

mod push;
mod syntax;

use tenure_graph::ops::{Cut, Slice};
use tenure_graph::{Builder, Dim, Graph, Node, Op, Relation, Requirement, Shape, Value, ValueId};

use crate::edits::{Edits, Use};
use crate::error::Error;
use crate::new_graph::Built;
use crate::options::Options;
use crate::pass;
use crate::rebuild::rebuild;
pub use syntax::{Index, Take, TakeError};

/// No axis is longer, and sums of two such numbers cannot overflow.
const FAR: i64 = 1 << 60;

/// Drops the outputs that are neither taken nor kept, and slices the others as the options say.
pub(crate) fn select(graph: Graph, options: &Options) -> Result<Graph, Error> {
    if options.take.is_empty() {
        return Ok(graph);
    }
    let slices = slices(&graph, options)?;

    // An output may be an input, or another output too. So each first gets a node of its own, to be replaced.
    let mut edits = Edits::none(&graph);
    let is_wanted =
        |name: &String| options.keep.contains(name) || slices.iter().any(|take| take.name == *name);
    edits.outputs.retain(|output| is_wanted(&output.name));
    let mut sliced = Vec::new();
    for (at, output) in edits.outputs.iter().enumerate() {
        let take = slices.iter().find(|take| take.name == output.name);
        sliced.extend(take.filter(|take| !is_whole(take)).map(|take| (at, take)));
    }
    for &(at, _) in &sliced {
        let cuts = vec![Cut::all(); graph.value(edits.outputs[at].value).rank()];
        edits.convert(Use::Output(at), Slice { cuts });
    }
    let graph = rebuild(&graph, &edits)?;

    let mut edits = Edits::none(&graph);
    for (at, take) in sliced {
        let output = graph.value(graph.outputs()[at].value);
        let node = output.producer().expect("it is a slice");
        edits.replace(node, node.operands(), |new, operands| {
            indexed(&mut new.builder, operands[0], &take.indices)
        });
    }
    rebuild(&graph, &edits)
}

/// Moves the slices that the options take up a [specialised](fn@crate::specialise) graph, as far as its operators
/// can compute a part of their result from parts of their operands.
pub fn push_slices(mut graph: Graph, options: &Options) -> Result<Graph, Error> {
    for text in &options.take {
        let take = parse(text)?;
        let Some(at) = graph.find_output(&take.name).filter(|_| !is_whole(&take)) else {
            continue;
        };
        let rank = slice_of(&graph, at).map_or(0, |slice| slice.result(0).rank());
        for axis in 0..rank {
            graph = pass::run(graph, |graph| match slice_of(graph, at) {
                Some(slice) => push::edits(slice, axis),
                None => Edits::none(graph),
            })?;
        }
    }
    Ok(graph)
}

fn parse(text: &str) -> Result<Take, Error> {
    text.parse().map_err(|cause| Error::take(text, cause))
}

fn is_whole(take: &Take) -> bool {
    take.indices == [Index::Ellipsis]
}

/// What the options take of the outputs. A state is always computed, so to name one changes nothing.
fn slices(graph: &Graph, options: &Options) -> Result<Vec<Take>, Error> {
    let mut takes: Vec<Take> = Vec::new();
    for text in &options.take {
        let take = parse(text)?;
        let refuse = |cause| Error::take(text, cause);
        let is_state = graph.states().iter().any(|it| it.after.name == take.name);
        match graph.find_output(&take.name) {
            Some(at) => check(&take, graph.value(graph.outputs()[at].value)).map_err(refuse)?,
            None if is_state && is_whole(&take) => continue,
            None if is_state => return Err(refuse(TakeError::State)),
            None => {
                let known = graph.outputs().iter().map(|output| &*output.name);
                return Err(Error::unknown("output", &take.name, known));
            }
        }
        if takes.iter().any(|earlier| earlier.name == take.name) {
            return Err(refuse(TakeError::Twice));
        }
        takes.push(take);
    }
    Ok(takes)
}

/// Refuses indices that suit `output` in no run.
fn check(take: &Take, output: Value<'_>) -> Result<(), TakeError> {
    let given = indexed_axes(&take.indices);
    let rank = output.rank();
    if given > rank {
        return Err(TakeError::TooManyIndices { given, rank });
    }
    for (axis, index) in with_axes(&take.indices, rank) {
        if let Index::At(position) = index
            && let length = output.dim(axis).upper_bound()
            && least_length(position) > length.min(FAR)
        {
            return Err(TakeError::OutOfRange {
                axis,
                position,
                length,
            });
        }
    }
    Ok(())
}

fn indexed_axes(indices: &[Index]) -> usize {
    let has_axis = |index: &&Index| matches!(index, Index::At(_) | Index::Slice { .. });
    indices.iter().filter(has_axis).count()
}

/// Each index with the axis that it meets, and with an ellipsis for each axis that none names.
fn with_axes(indices: &[Index], rank: usize) -> Vec<(usize, Index)> {
    let mut placed = Vec::new();
    let mut axis = 0;
    for &index in indices {
        let count = match index {
            Index::Ellipsis => rank - indexed_axes(indices),
            _ => 1,
        };
        for _ in 0..count {
            placed.push((axis, index));
            axis += usize::from(index != Index::NewAxis);
        }
    }
    placed.extend((axis..rank).map(|axis| (axis, Index::Ellipsis)));
    placed
}

/// The length of the shortest axis that has `position`.
fn least_length(position: i64) -> i64 {
    if position < 0 {
        position.saturating_neg()
    } else {
        position.saturating_add(1)
    }
}

/// `x[indices]`, as one slice and perhaps a reshape.
fn indexed(b: &mut Builder, x: ValueId, indices: &[Index]) -> Built {
    let lengths = b.value(x).shape();
    let placed = with_axes(indices, lengths.len());
    let mut cuts = vec![Cut::all(); lengths.len()];
    for &(axis, index) in &placed {
        match index {
            Index::At(position) => {
                b.require(Requirement {
                    left: least_length(position).into(),
                    relation: Relation::AtMost,
                    right: lengths[axis].clone(),
                })?;
                let end = if position == -1 {
                    i64::MAX
                } else {
                    position + 1
                };
                cuts[axis] = Cut::range(position, end);
            }
            Index::Slice { start, end, step } => {
                cuts[axis] = cut(start, end, step.get(), &lengths[axis]);
            }
            Index::Ellipsis | Index::NewAxis => {}
        }
    }
    let slice = b.apply(Slice { cuts }, &[x])?;

    let mut shape = Shape::new();
    for (axis, index) in placed {
        match index {
            Index::At(_) => {}
            Index::NewAxis => shape.push(Dim::ONE),
            Index::Slice { .. } | Index::Ellipsis => shape.push(b.value(slice).dim(axis)),
        }
    }
    b.reshape(slice, shape)
}

/// NumPy's slice of an axis of `length`.
fn cut(start: Option<i64>, end: Option<i64>, step: i64, length: &Dim) -> Cut {
    let near = |number: i64| number.clamp(-FAR, FAR);
    let step = Dim::from(near(step));
    if step.lower_bound() > 0 {
        let range = Cut::range(start.map_or(0, near), end.map_or(i64::MAX, near));
        return Cut { step, ..range };
    }
    let start = start.map_or(-1, near);
    let end = end.map_or(-length - 1, |end| near(end).into());
    // Going backwards from before the axis gives nothing, where a `Cut` would start at the first position.
    let is_before = (length + start).less(0);
    Cut {
        start: start.into(),
        end: is_before.select(0, end),
        step,
    }
}

/// The node that slices output `at`.
fn slice_of(graph: &Graph, at: usize) -> Option<Node<'_>> {
    let mut node = graph.value(graph.outputs()[at].value).producer()?;
    if let Op::Reshape(_) = node.op() {
        node = node.operand(0).producer()?;
    }
    matches!(node.op(), Op::Slice(_)).then_some(node)
}
