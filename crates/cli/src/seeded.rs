//! Valid inputs for a model, from a fixed seed.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tenure_runtime::graph::{Graph, Op, Term, Value, ValueId};
use tenure_runtime::{DType, Tensor};

/// A tensor for each input, as large as its bounds allow.
///
/// Floats lie between -1 and 1, and indices within what they index. Other integers are 1 and bools are true,
/// which is valid for masks, counts and divisors alike.
pub(crate) fn inputs(graph: &Graph) -> Result<Vec<(String, Tensor)>> {
    let (mut random, limits) = (fastrand::Rng::with_seed(0), index_limits(graph));
    let largest: Vec<_> = graph.symbols().iter().map(|symbol| symbol.limit().unwrap_or(0)).collect();
    let tensor = |input: Value<'_>| {
        let shape: Option<Vec<_>> =
            input.shape().iter().map(|dim| usize::try_from(dim.eval(&largest)?).ok()).collect();
        let (shape, dtype) =
            (shape.with_context(|| format!("`{}` has no valid shape", input.name()))?, input.dtype());
        if dtype == DType::String {
            let strings = (0..shape.iter().product()).map(|_| random.u8(..100).to_string()).collect();
            return Ok((input.name().into(), Tensor::from_strings(&shape, strings)));
        }
        let mut number = || match limits.get(&input.id()) {
            _ if dtype.is_float() => f64::from(random.f32() * 2.0 - 1.0),
            Some(&limit) => random.i64(0..limit.max(1)) as f64,
            None => 1.0,
        };
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        tensor.edit_bytes(|bytes| {
            bytes
                .chunks_mut(dtype.bytes())
                .for_each(|element| element.copy_from_slice(&dtype.encode(number())[..dtype.bytes()]));
        });
        Ok((input.name().into(), tensor))
    };
    graph.inputs().map(tensor).collect()
}

/// For each root that is used as indices, the shortest axis that it indexes.
fn index_limits(graph: &Graph) -> HashMap<ValueId, i64> {
    let mut limits = HashMap::new();
    for node in graph.nodes().into_iter().rev() {
        let (indices, limit) = match node.op() {
            Op::Gather(gather) => (node.operand(1), node.operand(0).dim(gather.axis).lower_bound()),
            Op::Map(map) if matches!(map.0.as_single(), Some(Term::Cast(_))) => {
                match limits.get(&node.result(0).id()) {
                    Some(&limit) => (node.operand(0), limit),
                    None => continue,
                }
            }
            _ => continue,
        };
        limits
            .entry(indices.root().id())
            .and_modify(|known: &mut i64| *known = limit.min(*known))
            .or_insert(limit);
    }
    limits
}
