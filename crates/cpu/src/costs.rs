//! What the methods cost, for the choice of tiles.
//!
//! The figures are nanoseconds on one core with AVX2. `cargo xtask bench --tiling` shows how well they predict.

use tenure_graph::{Costs, Node};
use tenure_kernels::{Arrangement, Method};

/// Waking the other threads and waiting for the last of them, which every call that is shared pays.
const JOIN: f64 = 4000.0;

/// The estimates for `node`, computed by `method` on this many threads.
pub fn of(node: Node<'_>, method: &Method, threads: usize) -> Costs {
    let mut costs = Costs::default();
    if let Method::Conv(conv) = method {
        if conv.winograd.is_some() {
            // Half the multiplications, but the filters are transformed again for each band.
            costs.multiply_add *= 0.6;
            costs.weight_byte *= 3.0;
        } else if conv.filters == Arrangement::Depthwise {
            // Each weight is used once for each element that is loaded.
            costs.multiply_add *= 4.0;
        }
    }

    // A narrow weight is widened each time that it is read, which takes three times as long as fetching an `f32`.
    if !crate::select::integer::adjust_costs(method, &mut costs)
        && let Some(weights) = node.operands().nth(1)
        && let bytes @ (1 | 2) = weights.dtype().bytes()
    {
        costs.weight_byte *= 3.0 * size_of::<f32>() as f64 / bytes as f64;
    }

    if threads > 1 {
        let threads = threads as f64;
        costs.launch += JOIN;
        costs.multiply_add /= threads;
        costs.cached_byte /= threads;
        costs.uncached_byte /= threads;
        costs.weight_byte /= threads;
    }
    costs
}
