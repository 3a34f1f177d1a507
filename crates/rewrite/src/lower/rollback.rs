//! Sees to it that a run which fails leaves the states that it has written over as they were.
//!
//! Such a write gets a copy of what it replaces. Where that would be large, and nothing can fail after it, a
//! `Commit` comes before it instead.

use tenure_graph::ops::{Duplicate, GatherNd};
use tenure_graph::{Graph, Node, Op, Origin, Region, Value, ValueId};

use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};

/// A scatter is copied for if it can replace no more than one part in so many of its state. That keeps runs that
/// write a few rows open to being cancelled.
const SMALL_SHARE: u64 = 8;

pub(super) fn edits(graph: &Graph) -> Edits<'_> {
    let mut edits = Edits::none(graph);
    if !graph.states().is_empty() && graph.nodes().into_iter().any(Node::overwrites_state) {
        let sequel = if graph.return_may_fail() {
            Sequel::MayFail
        } else {
            Sequel::Certain
        };
        protect(graph, graph.body(), sequel, &mut edits);
    }
    edits
}

/// What the rest of a run is, from some point on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sequel {
    Certain,
    MayFail,
}

/// Goes through `region` backwards, given what follows it. Returns what follows its start.
fn protect<'g>(graph: &'g Graph, region: &Region, after: Sequel, edits: &mut Edits<'g>) -> Sequel {
    let nodes: Vec<_> = region.nodes.iter().map(|&id| graph.node(id)).collect();
    let is_outermost = std::ptr::eq(region, graph.body());
    let mut sequel = after;
    // The earliest node from which on nothing can fail.
    let mut first_certain = None;
    let mut needs_commit = false;
    for (at, &node) in nodes.iter().enumerate().rev() {
        let after_node = sequel;
        for inner in node.regions() {
            sequel = sequel.max(protect(graph, inner, after_node, edits));
        }
        let keeps_indices = || is_outermost && is_lasting(node.operand(1));
        let is_vetted = || nodes[..at].iter().any(|&it| node.fails_like(it)) && keeps_indices();
        if sequel == Sequel::Certain && node.may_fail() && (is_small(node) || !is_vetted()) {
            sequel = Sequel::MayFail;
        }

        let is_unprotected = node.overwrites_state() && node.undo().is_none();
        if sequel == Sequel::Certain {
            first_certain = Some(node);
            needs_commit |= is_unprotected;
        } else if is_unprotected {
            let copies_indices = matches!(node.op(), Op::ScatterInto(_)) && !keeps_indices();
            edits.replace(node, node.operands(), move |new, operands| {
                let mut operands = operands.to_vec();
                if copies_indices {
                    operands[1] = new.apply(Duplicate::Dense, &[operands[1]])?;
                }
                operands.push(save(new, node, &operands)?);
                new.apply(node.op().clone(), &operands)
            });
        }
    }

    let has_commit = nodes.iter().any(|node| matches!(node.op(), Op::Commit(_)));
    if needs_commit && !has_commit {
        edits.commits.extend(first_certain.map(Node::id));
    }
    sequel
}

fn is_small(write: Node<'_>) -> bool {
    let most = |value: Value<'_>| value.tensor_type().max_elements().unwrap_or(u64::MAX);
    matches!(write.op(), Op::ScatterInto(_))
        && most(write.operand(2)) <= most(write.operand(0)) / SMALL_SHARE
}

/// Whether a session can read `indices` as they lie, when the run has ended.
fn is_lasting(indices: Value<'_>) -> bool {
    indices.is_dense() && indices.root().origin() != Origin::State
}

/// A copy of what `write` replaces.
fn save(new: &mut NewGraph<'_>, write: Node<'_>, operands: &[ValueId]) -> Built {
    let saved = match write.op() {
        Op::ScatterInto(_) => new.apply(GatherNd { batch_axes: 0 }, &operands[..2])?,
        _ => new.apply(Duplicate::Dense, &operands[..1])?,
    };
    let name = format!("{}/undo", write.result(0).name());
    new.builder.suggest_name(saved, &name)?;
    Ok(saved)
}
