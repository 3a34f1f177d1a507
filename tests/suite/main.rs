//! Tests that span crates. They are one program, which links once.

mod attention;
mod caches;
mod cases;
mod checker;
mod control;
mod data_sizes;
mod errors;
mod fusion;
#[cfg(feature = "wgpu")]
mod gpu;
mod group_norms;
mod instance_norms;
mod integers;
mod layering;
mod layouts;
mod mutations;
mod numbers;
mod operators;
mod pool;
mod quantised_weights;
mod random_graphs;
mod reports;
mod resampling;
mod sessions;
mod shapes;
mod states;
mod store;
mod streaming;
mod sums;
mod suppression;
mod take;
mod tiling;
mod weights;
mod windows;

use std::ops::Range;

use tenure_runtime::Model;

/// The seeds of a property: `0..count`, or as many as `TENURE_SEEDS` says, for a longer hunt.
fn seeds(count: u64) -> Range<u64> {
    0..std::env::var("TENURE_SEEDS").map_or(count, |count| count.parse().unwrap())
}

/// A model from a graph in ONNX's text syntax.
fn model(graph: &str) -> Model {
    Model::from_text(&format!(
        "<ir_version: 10, opset_import: [\"\" : 21]>\n{graph}"
    ))
    .unwrap()
}

/// A report without its colours.
fn plain(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}
