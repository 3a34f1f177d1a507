//! Makes a graph fit a target, so that each node that is not a view is one command.

mod hand_overs;
mod large_weights;
mod long_concats;
mod packing;
mod strides;

use tenure_graph::{Graph, Target};

use crate::error::Error;
use crate::{fold, pass};

/// Splits what is too large for `target`, and inserts the copies and packings that it and the planner need.
///
/// Nodes that the target has no kernel for stay, so that the graph can still be planned.
pub fn lower(graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("lower", target = target.name()).entered();
    let graph = pass::run(graph, |graph| large_weights::edits(graph, target))?;
    let graph = pass::run(graph, |graph| long_concats::edits(graph, target))?;
    let graph = pass::run(graph, |graph| packing::edits(graph, target))?;
    // A copy can change the layouts downstream, and with them who needs one.
    let graph = pass::run_to_fixed_point(graph, |graph| strides::edits(graph, target))?;
    let graph = pass::run(graph, |graph| hand_overs::edits(graph, target))?;
    // Copies and packings of constants are constants too, and a copy of a broadcast can be of any size.
    let graph = fold::defer_growth(graph, |_| false)?;
    fold::defer_temporaries(graph, target)
}
