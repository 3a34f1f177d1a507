//! Fuses operators, so that the tensors between them never exist. Every pattern is matched on structure alone.

mod attention;
mod chains;
mod epilogue;
mod gelu;
mod narrow;
mod norms;
mod patterns;
mod program;
mod quantized;
mod range;
mod softmax;

use tenure_graph::{Graph, Target};

use crate::Error;
use crate::edits::{self, Edits};

type Pass = for<'g> fn(&'g Graph, &dyn Target) -> Edits<'g>;

/// Fuses what `target` has kernels for, in a graph that has been [specialised](crate::specialise).
pub fn fuse(graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("fuse").entered();
    // The largest patterns go first, or smaller ones would take their parts.
    let passes: [Pass; 7] = [
        narrow::edits,
        norms::edits,
        softmax::edits,
        attention::edits,
        quantized::edits,
        epilogue::edits,
        chains::edits,
    ];
    passes.into_iter().try_fold(graph, |graph, pass| {
        Ok(edits::run(graph, |graph| pass(graph, target))?.0)
    })
}
