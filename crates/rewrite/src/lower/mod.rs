//! Makes a graph fit a target, so that each node that is not a view is one command.

mod hand_overs;
mod large_weights;
mod long_concats;
mod packing;
mod rollback;
mod strides;
mod windows;

use tenure_graph::{Graph, Op, Target};

use crate::error::Error;
use crate::fuse::weights;
use crate::{fold, pass};

/// Splits what is too large for `target`, and inserts the copies and packings that it and the planner need.
///
/// Nodes that the target has no kernel for stay, so that the graph can still be planned.
pub fn lower(graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("lower", target = target.name()).entered();
    let graph = pass::run(graph, |graph| weights::defer(graph, target))?;
    let graph = pass::run(graph, |graph| large_weights::edits(graph, target))?;
    let graph = pass::run(graph, |graph| long_concats::edits(graph, target))?;
    let graph = pass::run(graph, |graph| packing::edits(graph, target))?;
    let graph = pass::run(graph, rollback::edits)?;
    let graph = with_copies(graph, target)?;
    // Copies and packings of constants are constants too, and a copy of a broadcast can be of any size.
    let graph = fold::defer_growth(graph, |_| false)?;
    fold::defer_temporaries(graph, target)
}

/// The graph with the copies that [`lower`] would insert, and its weights as they are.
pub fn insert_copies(graph: &Graph, target: &dyn Target) -> Result<Graph, Error> {
    with_copies(pass::splice(graph, Vec::new())?, target)
}

/// `graph`, with every result that is computed in a window computed in bytes of its own and then copied there.
/// `None` if only copies write windows already.
pub fn stage_windows(graph: &Graph) -> Result<Option<Graph>, Error> {
    pass::edited(graph, |graph| {
        windows::staging(graph, |node| !matches!(node.op(), Op::Duplicate(_)))
    })
}

fn with_copies(graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    // A copy can change the layouts downstream, and with them who needs one.
    let graph = pass::run_to_fixed_point(graph, |graph| strides::edits(graph, target))?;
    let graph = pass::run(graph, |graph| windows::edits(graph, target))?;
    pass::run(graph, |graph| hand_overs::edits(graph, target))
}
