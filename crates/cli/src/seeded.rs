//! Valid inputs for a model, from a fixed seed.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tenure_runtime::graph::{Graph, Op, Symbol, Term, Value, ValueId};
use tenure_runtime::{DType, Tensor};

/// A tensor for each input, and for each state that can grow, as large as its bounds allow.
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
    let states = graph.states().iter().map(|state| graph.value(state.before));
    graph
        .inputs()
        .chain(states.filter(|state| state.tensor_type().fixed_shape().is_none()))
        .map(tensor)
        .collect()
}

/// Small lengths for the symbols that `given` has none for: 1 where that meets the graph's requirements and 2
/// where that does, but more along an input that is looked up in.
pub(crate) fn lengths(graph: &Graph, given: impl Fn(&Symbol) -> Option<u64>) -> Vec<(&Symbol, i64)> {
    const ROOMY: i64 = 8;
    const MOST_TRIES: u32 = 1 << 12;
    let mut least: Vec<_> =
        graph.symbols().iter().map(|symbol| given(symbol).map_or(1, |length| length as i64)).collect();
    let open: Vec<_> =
        graph.symbols().iter().filter(|symbol| !symbol.is_run_time() && given(symbol).is_none()).collect();
    let is_tied = |symbol: &Symbol| {
        let mut found = false;
        let sides = graph.requirements().flat_map(|(_, requirement)| [&requirement.left, &requirement.right]);
        sides.for_each(|side| side.for_each_symbol(&mut |other| found |= other == symbol));
        found
    };
    let lookups =
        graph.nodes().into_iter().filter(|node| matches!(node.op(), Op::Gather(_) | Op::GatherNd(_)));
    for dim in lookups.flat_map(|node| node.operand(0).shape()) {
        dim.as_symbol()
            .filter(|symbol| open.contains(symbol) && !is_tied(symbol))
            .into_iter()
            .for_each(|symbol| least[symbol.index()] = ROOMY);
    }
    let attempt = |raised: u32| {
        let mut lengths = least.clone();
        open.iter()
            .take(31)
            .enumerate()
            .for_each(|(bit, symbol)| lengths[symbol.index()] += i64::from(raised >> bit & 1));
        let values = graph.symbol_values(|symbol| lengths[symbol.index()]);
        graph.requirements().all(|(_, requirement)| requirement.holds(&values)).then_some(lengths)
    };
    let lengths =
        (0..MOST_TRIES.min(1 << open.len().min(31))).find_map(attempt).unwrap_or_else(|| least.clone());
    open.into_iter().map(|symbol| (symbol, lengths[symbol.index()])).collect()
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
