//! Builds the graph that results from some edits.
//!
//! [`live`] finds what is still needed. A [`Rebuilder`] then walks the old graph once: its
//! [`ends`], its [`nodes`], and the regions of its [`control`] operators.

mod control;
mod ends;
mod live;
mod nodes;
mod rebuilder;

use tenure_graph::{Graph, ValueId};

use self::rebuilder::Rebuilder;
use crate::edits::Edits;
use crate::error::Error;

pub(crate) fn rebuild(graph: &Graph, edits: &Edits<'_>) -> Result<Graph, Error> {
    Ok(rebuild_traced(graph, edits)?.0)
}

/// The new graph, and for each value of the old one its counterpart, if it has one.
pub(crate) fn rebuild_traced(
    graph: &Graph,
    edits: &Edits<'_>,
) -> Result<(Graph, Vec<Option<ValueId>>), Error> {
    let mut rebuilder = Rebuilder::new(graph, edits)?;
    rebuilder.symbols();
    rebuilder.inputs()?;
    rebuilder.weights()?;
    rebuilder.requirements()?;
    rebuilder.checks(None)?;
    let mut body = graph.body().clone();
    if let Some(order) = &edits.order {
        body.nodes.clone_from(order);
    }
    rebuilder.nodes(&body)?;
    rebuilder.outputs()?;
    Ok(rebuilder.finish())
}
