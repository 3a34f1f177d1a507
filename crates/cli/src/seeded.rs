//! Valid inputs for a model, from a fixed seed.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fastrand::Rng;
use tenure_runtime::graph::{Graph, Op, Symbol, Term, Value, ValueId};
use tenure_runtime::{Backend, DType, Session, Tensor};

/// Makes up the inputs, and the states that can grow, as large as their bounds allow.
///
/// Floats lie between -1 and 1, and indices within what they index. Other integers are 1 and bools are true,
/// which is valid for masks, counts and divisors alike.
pub(crate) struct Seeder<'g> {
    graph: &'g Graph,
    random: Rng,
    limits: HashMap<ValueId, i64>,
    /// By symbol.
    largest: Vec<i64>,
}

impl<'g> Seeder<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let largest = graph
            .symbols()
            .iter()
            .map(|symbol| symbol.limit().unwrap_or(0))
            .collect();
        Self {
            graph,
            random: Rng::with_seed(0),
            limits: index_limits(graph),
            largest,
        }
    }

    pub fn inputs(&mut self) -> Result<Vec<(String, Tensor)>> {
        let mut random = self.random.clone();
        let mut inputs = Vec::new();
        for input in self.graph.inputs() {
            inputs.push((input.name().into(), self.tensor(input, &mut random)?));
        }
        self.random = random;
        Ok(inputs)
    }

    pub fn growing_states(&self) -> impl Iterator<Item = Value<'g>> {
        let states = self
            .graph
            .states()
            .iter()
            .map(|state| self.graph.value(state.before));
        states.filter(|state| state.tensor_type().fixed_shape().is_none())
    }

    /// Writes the states straight into the session, the same on every call.
    pub fn set_states<B: Backend>(&self, session: &mut Session<'_, B>) -> Result<()> {
        let mut random = self.random.clone();
        for state in self.growing_states() {
            let shape = self.shape(state)?;
            session.fill_state(state.name(), &shape, |piece| {
                self.fill(state, &mut random, piece)
            })?;
        }
        Ok(())
    }

    fn tensor(&self, input: Value<'_>, random: &mut Rng) -> Result<Tensor> {
        let shape = self.shape(input)?;
        if input.dtype() == DType::String {
            let strings = (0..shape.iter().product())
                .map(|_| random.u8(..100).to_string())
                .collect();
            return Ok(Tensor::from_strings(&shape, strings));
        }
        let mut tensor = Tensor::zeros(input.dtype(), &shape)?;
        tensor.edit_bytes(|bytes| self.fill(input, random, bytes));
        Ok(tensor)
    }

    fn shape(&self, port: Value<'_>) -> Result<Vec<usize>> {
        let shape: Option<Vec<_>> = port
            .shape()
            .iter()
            .map(|dim| usize::try_from(dim.eval(&self.largest)?).ok())
            .collect();
        shape.with_context(|| format!("`{}` has no valid shape", port.name()))
    }

    fn fill(&self, port: Value<'_>, random: &mut Rng, elements: &mut [u8]) {
        let dtype = port.dtype();
        let limit = self.limits.get(&port.id());
        for element in elements.chunks_mut(dtype.bytes()) {
            let number = match limit {
                _ if dtype.is_float() => f64::from(random.f32() * 2.0 - 1.0),
                Some(&limit) => random.i64(0..limit.max(1)) as f64,
                None => 1.0,
            };
            element.copy_from_slice(&dtype.encode(number)[..dtype.bytes()]);
        }
    }
}

/// Small lengths for the symbols that `given` has none for: 1 where that meets the graph's requirements and 2
/// where that does, but more along an input that is looked up in.
pub(crate) fn lengths(
    graph: &Graph,
    given: impl Fn(&Symbol) -> Option<u64>,
) -> Vec<(&Symbol, i64)> {
    const ROOMY: i64 = 8;
    const MOST_TRIES: u32 = 1 << 12;
    let mut least: Vec<_> = graph
        .symbols()
        .iter()
        .map(|symbol| given(symbol).map_or(1, |length| length as i64))
        .collect();
    let is_open = |symbol: &Symbol| !symbol.is_run_time() && given(symbol).is_none();
    let open: Vec<_> = graph
        .symbols()
        .iter()
        .filter(|symbol| is_open(symbol))
        .collect();
    let mut is_tied = vec![false; graph.symbols().len()];
    for side in graph
        .requirements()
        .flat_map(|(_, requirement)| [&requirement.left, &requirement.right])
    {
        side.for_each_symbol(&mut |symbol| is_tied[symbol.index()] = true);
    }
    let lookups = graph
        .nodes()
        .into_iter()
        .filter(|node| matches!(node.op(), Op::Gather(_) | Op::GatherNd(_)));
    for dim in lookups.flat_map(|node| node.operand(0).shape()) {
        if let Some(symbol) = dim
            .as_symbol()
            .filter(|symbol| is_open(symbol) && !is_tied[symbol.index()])
        {
            least[symbol.index()] = ROOMY;
        }
    }
    let attempt = |raised: u32| {
        let mut lengths = least.clone();
        open.iter()
            .take(31)
            .enumerate()
            .for_each(|(bit, symbol)| lengths[symbol.index()] += i64::from(raised >> bit & 1));
        let values = graph.symbol_values(|symbol| lengths[symbol.index()]);
        graph
            .requirements()
            .all(|(_, requirement)| requirement.holds(&values))
            .then_some(lengths)
    };
    let lengths = (0..MOST_TRIES.min(1 << open.len().min(31)))
        .find_map(attempt)
        .unwrap_or_else(|| least.clone());
    open.into_iter()
        .map(|symbol| (symbol, lengths[symbol.index()]))
        .collect()
}

/// For each root that is used as indices, the shortest axis that it indexes.
fn index_limits(graph: &Graph) -> HashMap<ValueId, i64> {
    let mut limits = HashMap::new();
    for node in graph.nodes().into_iter().rev() {
        let (indices, limit) = match node.op() {
            Op::Gather(gather) => (
                node.operand(1),
                node.operand(0).dim(gather.axis).lower_bound(),
            ),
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
