//! Moves what follows a matrix product or a convolution into it.

mod fusion;
mod growth;

use std::collections::HashSet;

use tenure_graph::{Graph, Node, NodeId, Target};

use self::fusion::Fusion;
use super::factors::can_combine;
use super::patterns::is_supported;
use crate::edits::Edits;
use crate::uses::Uses;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let mut search = Search {
        uses: Uses::new(graph),
        target,
        claimed: HashSet::new(),
    };
    // Going backwards gives a sum of two products to the later, which can then add in place.
    for node in graph.nodes().into_iter().rev() {
        let Some(start) = Fusion::starting_at(node) else {
            continue;
        };
        let fusion = search.longest(start);
        if !fusion.taken.is_empty()
            && let Some(last) = fusion.end.producer()
        {
            tracing::debug!(
                node = last.name(),
                op = fusion.op().name(),
                "fused an epilogue"
            );
            search.claimed.extend(&fusion.taken);
            for factor in &fusion.upstream {
                edits.bypass(factor.node, factor.tensor);
            }
            edits.replace(last, fusion.operands(), move |new, operands| {
                fusion.build(new, operands)
            });
        }
    }
    edits
}

struct Search<'a, 'g> {
    uses: Uses<'g>,
    target: &'a dyn Target,
    /// The nodes that later products have taken in.
    claimed: HashSet<NodeId>,
}

impl<'g> Search<'_, 'g> {
    /// Grows a fusion for as long as it stays valid.
    fn longest(&self, start: Fusion<'g>) -> Fusion<'g> {
        let mut best = match start.with_upstream_factors(&self.uses) {
            Some(fusion) if self.is_valid(&fusion) => fusion,
            _ => start,
        };
        let mut next = best.extended(&self.uses);
        while let Some(fusion) = next
            && self.is_valid(&fusion)
        {
            next = fusion.extended(&self.uses);
            // A reshape is passed only on the way to something else.
            if !fusion.end.producer().is_some_and(Node::is_view) {
                best = fusion;
            }
        }
        best
    }

    fn is_valid(&self, fusion: &Fusion<'_>) -> bool {
        fusion.taken.iter().all(|node| !self.claimed.contains(node))
            && can_combine(&fusion.factors)
            && is_supported(self.target, fusion.op(), fusion.types())
    }
}
