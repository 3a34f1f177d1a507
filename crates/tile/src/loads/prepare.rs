//! Changes a graph so that more of its weights can be read in blocks.

use tenure_graph::ops::{Need, Piece, Positions, Reach};
use tenure_graph::{
    Builder, Dim, Error, Graph, Node, Substitution, Target, Value, ValueId, Values,
};
use tenure_rewrite::{Splice, splice};

use super::blocks::operand_parts;
use super::source::{Finder, Streamable};
use crate::profile::element_bytes;
use crate::run::{Direction, has_planned_tensors};

/// Weights past this many bytes are worth changing the graph for.
const LARGE_BYTES: u64 = 256 << 10;
/// A result counts as little if its operand has this many times its bytes.
const LITTLE: u64 = 16;
/// The most groups that a node is split into.
const MAX_GROUPS: i64 = 64;

/// `graph`, which is specialised and fused, as [`Schemes`](super::Schemes) should be given it. `None` if it is that already.
pub fn prepare_for_streaming(
    graph: &Graph,
    target: &dyn Target,
) -> Result<Option<Graph>, tenure_rewrite::Error> {
    let streamable = Streamable::of(graph);
    let mut splices = Vec::new();
    for node in graph.nodes().into_iter().filter(|node| node.is_kernel()) {
        let weights = node.operands().filter(|&operand| streamable.has(operand));
        let bytes = weights.map(|weight| element_bytes(weight, target)).max();
        let Some(bytes) = bytes.filter(|&bytes| bytes > LARGE_BYTES) else {
            continue;
        };
        if node.is_constant() {
            // To fold it, all of the weight would have to be held while the model loads.
            if element_bytes(node.result(0), target) <= bytes / LITTLE {
                splices.push(left_to_the_run(node));
            }
        } else if let Some(groups) = Groups::of(node, bytes) {
            let finder = Finder::new(&streamable, target, None);
            splices.extend(groups.apart(node, finder));
        }
    }
    if splices.is_empty() {
        return Ok(None);
    }
    splice(graph, splices).map(Some)
}

fn left_to_the_run(node: Node<'_>) -> Splice<'_> {
    let operands = node.operands().map(Value::id).collect();
    Splice::of(node, operands, move |builder, symbols, operands| {
        builder.apply_all(symbols.op(node.op()), operands)
    })
}

/// An axis of a result that can be cut only between groups, each of which still has large weights.
struct Groups {
    direction: Direction,
    count: i64,
    /// The rows of each.
    rows: i64,
}

impl Groups {
    fn of(node: Node<'_>, weight_bytes: u64) -> Option<Self> {
        if node.results().len() != 1 || node.destination().is_some() || !has_planned_tensors(node) {
            return None;
        }
        Direction::all(node).into_iter().find_map(|direction| {
            let mut reaches = direction.needs.iter().filter_map(|need| match need {
                Need::Part { reach, .. } => Some(reach),
                _ => None,
            });
            let cuts_weights = reaches.clone().any(|reach| *reach == Reach::Fixed);
            let rows = reaches.find_map(|reach| match *reach {
                Reach::Scaled { per, .. } if per > 1 => Some(per),
                _ => None,
            })?;
            let count = direction.length(node).as_const()? / rows;
            let is_worth_it =
                (2..=MAX_GROUPS).contains(&count) && weight_bytes / count as u64 > LARGE_BYTES;
            (cuts_weights && is_worth_it && direction.combine.is_none()).then_some(Self {
                direction,
                count,
                rows,
            })
        })
    }

    /// A node for each group. Within one group, it can then be cut anywhere.
    fn apart<'g>(self, node: Node<'g>, finder: Finder<'_>) -> Option<Splice<'g>> {
        let axis = self.direction.axis;
        let mut groups = Vec::new();
        for group in 0..self.count {
            let piece = Piece {
                axis,
                start: (group * self.rows).into(),
                length: self.rows.into(),
                origin: Dim::ZERO,
                padding: None,
            };
            let parts = operand_parts(finder, node, &self.direction, &piece.start, &piece.length)?;
            groups.push((piece, parts));
        }

        let build = move |builder: &mut Builder, symbols: &Substitution<'_>, whole: &[ValueId]| {
            let mut results = Vec::new();
            for (piece, parts) in &groups {
                let mut operands = Values::from(whole);
                for (operand, part) in operands.iter_mut().zip(parts) {
                    for (axis, positions) in part.iter().enumerate() {
                        if let Some(Positions::Range { start, length }) = positions {
                            *operand = builder.narrow(
                                *operand,
                                axis,
                                symbols.apply(start),
                                symbols.apply(length),
                            )?;
                        }
                    }
                }
                let op = builder.restricted(symbols.op(node.op()), piece, &operands);
                results.push(builder.apply(op, &operands)?);
            }
            Ok::<_, Error>(Values::from_iter([builder.concat(&results, axis)?]))
        };
        Some(Splice::of(
            node,
            node.operands().map(Value::id).collect(),
            build,
        ))
    }
}
