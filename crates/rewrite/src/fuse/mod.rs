//! Fuses operators, so that the tensors between them never exist. Every pattern is matched on structure alone.

mod attention;
mod chains;
mod epilogue;
mod factors;
mod gelu;
mod group_norms;
mod heads;
mod integer;
mod joined;
mod narrow;
mod norms;
mod patterns;
mod quantized;
mod range;
mod share;
mod softmax;
pub(crate) mod weights;

use tenure_graph::{Graph, Target};

use crate::edits::Edits;
use crate::error::Error;
use crate::pass;

type Pass = for<'g> fn(&'g Graph, &dyn Target) -> Edits<'g>;

/// Fuses what `target` has kernels for, in a graph that has been [specialised](fn@crate::specialise).
pub fn fuse(mut graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("fuse").entered();
    // The largest patterns go first, or smaller ones would take their parts.
    let passes: [Pass; _] = [
        integer::products::edits,
        quantized::edits,
        integer::requantize::edits,
        narrow::edits,
        norms::edits,
        group_norms::edits,
        softmax::edits,
        attention::edits,
        heads::edits,
        share::edits,
        weights::convolve,
        weights::convolve_transposed,
        weights::arrange,
        weights::read,
        epilogue::edits,
        chains::edits,
    ];
    for edits in passes {
        graph = pass::run(graph, |graph| edits(graph, target))?;
    }
    Ok(graph)
}
