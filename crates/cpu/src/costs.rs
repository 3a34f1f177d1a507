//! What the methods cost, for the choice of tiles.
//!
//! The figures are nanoseconds on one core with AVX2. `cargo xtask bench --tiling` shows how well they predict.

use tenure_graph::{Costs, Node};
use tenure_kernels::{Arrangement, Conv, Method};

use crate::convert::{most, most_of};

/// Waking the other threads and waiting for the last of them, which every call that is shared pays.
const JOIN: f64 = 4000.0;
/// The multiply-adds that starting and storing a sum takes as long as, and gathering an element of a window.
const SUM: f64 = 8.0;
const GATHER: f64 = 16.0;
/// The `f32` of a register.
const REGISTER: f64 = 8.0;

/// The estimates for `node`, computed by `method` on this many threads.
pub fn of(node: Node<'_>, method: &Method, threads: usize) -> Costs {
    let mut costs = Costs::default();
    if let Method::Conv(conv) = method {
        adjust_for_conv(node, conv, &mut costs);
    }

    // A narrow weight is widened each time that it is read, which takes three times as long as fetching an `f32`.
    if !crate::select::integer::adjust_costs(method, &mut costs)
        && let Some(weights) = node.operands().nth(1)
        && let bytes @ (1 | 2) = weights.dtype().bytes()
    {
        costs.weight_byte *= 3.0 * size_of::<f32>() as f64 / bytes as f64;
    }

    costs.least_scratch =
        crate::select::integer::least_scratch(node, *method).map(|bytes| bytes * threads as u64);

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

fn adjust_for_conv(node: Node<'_>, conv: &Conv, costs: &mut Costs) {
    let filters = node.operand(1).shape();
    let depth = most_of(&filters[1..]).max(1) as f64;
    if conv.filters == Arrangement::Depthwise {
        // Each multiply-add has a load of its own.
        costs.multiply_add *= 1.5 * (depth + SUM) / depth;
    } else if conv.winograd.is_none() {
        // The columns of a group are padded to whole registers.
        let outputs = (most(&filters[0]) / conv.groups).max(1) as f64;
        let padded = (outputs / REGISTER).ceil() * REGISTER;
        let gathering = if conv.buffers.rows > 0 { GATHER } else { 0.0 };
        costs.multiply_add *= (padded + gathering) / outputs * (depth + SUM) / depth;
    } else if conv.windows[1].dilation > 1 {
        // Rows that lie apart share no transforms, so small parts cost no more than a whole image.
        costs.multiply_add *= 0.9;
    } else {
        // Half the multiplications, but the filters are transformed again for each band.
        costs.multiply_add *= 0.6;
        costs.weight_byte *= 3.0;
    }
}
