//! Makes a graph fit a target, so that each node that is not a view is one command.

mod hand_overs;
mod packing;
mod strides;

use tenure_graph::{Graph, Target};

use crate::{Error, edits};

/// Inserts the copies and packings that `target` and the planner need.
///
/// Nodes that the target has no kernel for stay, so that the graph can still be planned.
pub fn lower(graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("lower", target = target.name()).entered();
    let (mut graph, _) = edits::run(graph, |graph| packing::edits(graph, target))?;
    // A copy can change the layouts downstream, and with them who needs one.
    let mut changed = true;
    while changed {
        (graph, changed) = edits::run(graph, |graph| strides::edits(graph, target))?;
    }
    Ok(edits::run(graph, |graph| hand_overs::edits(graph, target))?.0)
}
