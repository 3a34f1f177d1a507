//! Runs a pass: a function from a graph to the edits that it wants.

use tenure_graph::Graph;

use crate::edits::Edits;
use crate::error::Error;
use crate::rebuild::rebuild;
use crate::splice::Splice;

/// The graph with the edits of `pass`. Without any, it is not rebuilt.
pub(crate) fn run(graph: Graph, pass: impl FnOnce(&Graph) -> Edits<'_>) -> Result<Graph, Error> {
    Ok(edited(&graph, pass)?.unwrap_or(graph))
}

/// Runs `pass` until it finds nothing more to edit.
pub(crate) fn run_to_fixed_point(
    mut graph: Graph,
    pass: impl Fn(&Graph) -> Edits<'_>,
) -> Result<Graph, Error> {
    while let Some(next) = edited(&graph, &pass)? {
        graph = next;
    }
    Ok(graph)
}

/// The graph after `pass`, if that finds anything to edit.
pub(crate) fn edited(
    graph: &Graph,
    pass: impl FnOnce(&Graph) -> Edits<'_>,
) -> Result<Option<Graph>, Error> {
    let edits = pass(graph);
    if edits.is_empty() {
        return Ok(None);
    }
    rebuild(graph, &edits).map(Some)
}

/// The graph with `splices` in it, and without what nothing reads any more.
///
/// One without results is built in front of its node, and does not replace it.
pub fn splice(graph: &Graph, splices: Vec<Splice<'_>>) -> Result<Graph, Error> {
    let mut edits = Edits::none(graph);
    for splice in splices {
        if splice.results.is_empty() {
            edits.preludes.entry(splice.at).or_default().push(splice);
        } else {
            edits.splices.insert(splice.at, splice);
        }
    }
    rebuild(graph, &edits)
}
