//! Makes a graph fit a target, so that each node that is not a view is one command.

mod hand_overs;
mod packing;
mod strides;

use tenure_graph::{Graph, Target};

use crate::{Error, edits, fold, split};

/// Splits what is too large for `target`, and inserts the copies and packings that it and the planner need.
///
/// Nodes that the target has no kernel for stay, so that the graph can still be planned.
pub fn lower(graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("lower", target = target.name()).entered();
    let (graph, _) = edits::run(graph, |graph| split::weights(graph, target))?;
    let (graph, _) = edits::run(graph, |graph| split::concatenations(graph, target))?;
    let (mut graph, _) = edits::run(graph, |graph| packing::edits(graph, target))?;
    // A copy can change the layouts downstream, and with them who needs one.
    let mut changed = true;
    while changed {
        (graph, changed) = edits::run(graph, |graph| strides::edits(graph, target))?;
    }
    let (graph, _) = edits::run(graph, |graph| hand_overs::edits(graph, target))?;
    // Copies and packings of constants are constants too, and a copy of a broadcast can be of any size.
    fold::defer_temporaries(fold::defer_growth(graph, |_| false)?, target)
}
