//! Moves one axis of a slice up the graph, by what each operator [needs](Need).

use std::collections::HashMap;
use std::rc::Rc;

use tenure_graph::ops::{Narrow, Need, Piece, Reach};
use tenure_graph::{Dim, Node, Value, ValueId, Values};

use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

/// A range along one axis of a value.
#[derive(Clone, PartialEq)]
struct Part {
    axis: usize,
    start: Dim,
    length: Dim,
}

/// What the readers of a value need of it, all together.
enum Demand {
    Part(Part),
    Whole,
}

/// How a node computes a part of its result.
struct Step<'g> {
    node: Node<'g>,
    piece: Piece,
    /// For each operand. `None` is all of it.
    reads: Vec<Option<Part>>,
}

/// Has the nodes before `slice` compute only what it takes along `axis`, where nothing else needs more of them.
pub(super) fn edits(slice: Node<'_>, axis: usize) -> Edits<'_> {
    let graph = slice.graph();
    let mut edits = Edits::none(graph);
    let taken = Part {
        axis,
        start: Dim::ZERO,
        length: slice.result(0).dim(axis),
    };
    if taken.length == slice.operand(0).dim(axis) || taken.length.is_run_time() {
        return edits;
    }

    let uses = Uses::new(graph);
    let mut demands = HashMap::new();
    let mut steps = Vec::new();
    let mut computed = HashMap::new();
    // Backwards, every reader of a value is seen before its producer.
    for node in graph.body().nodes.iter().rev().map(|&id| graph.node(id)) {
        let wanted = if node.id() == slice.id() {
            Some(taken.clone())
        } else {
            wanted_part(node, &demands, &uses)
        };
        let step = wanted.as_ref().and_then(|part| step(node, part));
        for (index, operand) in node.operands().enumerate() {
            let read = step.as_ref().and_then(|step| step.reads[index].clone());
            let demand = joined(demands.remove(&operand.id()), read);
            demands.insert(operand.id(), demand);
        }
        if let (Some(step), Some(part)) = (step, wanted) {
            computed.insert(node.result(0).id(), part);
            steps.push(step);
        }
    }

    let computed = Rc::new(computed);
    for step in steps {
        let computed = Rc::clone(&computed);
        edits.replace(step.node, step.node.operands(), move |new, operands| {
            step.build(new, operands, &computed)
        });
    }
    edits
}

/// The part of the node's result that is all that anything needs, if the node may be left to compute just that.
fn wanted_part(
    node: Node<'_>,
    demands: &HashMap<ValueId, Demand>,
    uses: &Uses<'_>,
) -> Option<Part> {
    let is_plain = node.results().len() == 1
        && node.op().is_pure()
        && !node.op().is_control()
        && !node.is_constant()
        && node.destination().is_none();
    if !is_plain {
        return None;
    }
    let result = node.result(0);
    let _ = uses.local_readers(result)?;
    match demands.get(&result.id())? {
        Demand::Part(part) if part.length != result.dim(part.axis) => Some(part.clone()),
        _ => None,
    }
}

/// What a value's `earlier` readers and one more need of it.
fn joined(earlier: Option<Demand>, read: Option<Part>) -> Demand {
    match (earlier, read) {
        (None, Some(part)) => Demand::Part(part),
        (Some(Demand::Part(a)), Some(b)) if a == b => Demand::Part(a),
        // Where an empty part starts means nothing.
        (Some(Demand::Part(a)), Some(b)) if a.axis == b.axis && a.has_some() && b.has_some() => {
            let start = a.start.minimum(&b.start);
            Demand::Part(Part {
                axis: a.axis,
                length: a.end().maximum(b.end()) - &start,
                start,
            })
        }
        _ => Demand::Whole,
    }
}

/// `None` if the node cannot compute `part` alone.
fn step<'g>(node: Node<'g>, part: &Part) -> Option<Step<'g>> {
    let mut piece = Piece {
        axis: part.axis,
        start: part.start.clone(),
        length: part.length.clone(),
        origin: Dim::ZERO,
        padding: None,
    };
    let mut reads = Vec::new();
    for (need, operand) in node.needs(part.axis)?.into_iter().zip(node.operands()) {
        let (axis, reach) = match need {
            Need::Whole => {
                reads.push(None);
                continue;
            }
            Need::Part { axis, reach } => (axis, reach),
            Need::Positions { .. } => return None,
        };
        let mut read = reached(part, axis, &reach)?;
        if matches!(reach, Reach::Window { .. }) {
            let inside = read.within(operand)?;
            piece.padding = Some((&inside.start - &read.start, read.end() - inside.end()));
            read = inside;
        }
        if read.start.is_run_time() || read.length.is_run_time() {
            return None;
        }
        reads.push(Some(read));
    }
    if let Some(Some(first)) = reads.first() {
        piece.origin = first.start.clone();
    }
    Some(Step { node, piece, reads })
}

/// The range along an operand's `axis` that `part` of a result reaches, with any padding.
fn reached(part: &Part, axis: usize, reach: &Reach) -> Option<Part> {
    let Part { start, length, .. } = part;
    let (start, length) = match reach {
        Reach::Shifted(offset) => (start + offset, length.clone()),
        Reach::Fixed => (start.as_const()?.into(), length.as_const()?.into()),
        Reach::Window {
            stride,
            before,
            overlap,
        } if part.has_some() => (start * *stride - before, length * *stride + overlap),
        Reach::Scaled { times, per } => (
            exact_quotient(start, *per)? * *times,
            exact_quotient(length, *per)? * *times,
        ),
        Reach::Window { .. } | Reach::Near { .. } => return None,
    };
    Some(Part {
        axis,
        start,
        length,
    })
}

fn exact_quotient(dim: &Dim, divisor: i64) -> Option<Dim> {
    let quotient = dim.floor_div(divisor);
    (&quotient * divisor == *dim).then_some(quotient)
}

impl Part {
    fn end(&self) -> Dim {
        &self.start + &self.length
    }

    /// Whether it has a position in every run.
    fn has_some(&self) -> bool {
        self.length.lower_bound() > 0
    }

    /// Those of its positions that `value` has, if there always are some.
    fn within(&self, value: Value<'_>) -> Option<Self> {
        let start = self.start.maximum(0);
        let inside = Self {
            axis: self.axis,
            length: self.end().minimum(value.dim(self.axis)) - &start,
            start,
        };
        inside.has_some().then_some(inside)
    }
}

impl Step<'_> {
    /// `computed` has the old values whose counterparts are only parts of them.
    fn build(
        &self,
        new: &mut NewGraph<'_>,
        given: &[ValueId],
        computed: &HashMap<ValueId, Part>,
    ) -> Built {
        let mut operands = Values::new();
        for ((old, &given), read) in self.node.operands().zip(given).zip(&self.reads) {
            let held = computed.get(&old.id());
            operands.push(match read {
                Some(read) if Some(read) != held => {
                    let origin = held.map_or(Dim::ZERO, |held| held.start.clone());
                    let narrow = Narrow {
                        axis: read.axis,
                        start: &read.start - origin,
                        length: read.length.clone(),
                    };
                    new.apply(narrow, &[given])?
                }
                _ => given,
            });
        }

        let Piece { padding, .. } = &self.piece;
        let piece = Piece {
            axis: self.piece.axis,
            start: new.dim(&self.piece.start),
            length: new.dim(&self.piece.length),
            origin: new.dim(&self.piece.origin),
            padding: padding
                .as_ref()
                .map(|(before, after)| (new.dim(before), new.dim(after))),
        };
        let op = new.op(self.node.op());
        let op = new.builder.restricted(op, &piece, &operands);
        new.builder.apply(op, &operands)
    }
}
