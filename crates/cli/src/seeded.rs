//! Valid inputs for a model, from a fixed seed.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fastrand::Rng;
use tenure_runtime::graph::{Graph, Op, Symbol, Term, Value, ValueId};
use tenure_runtime::{Backend, DType, Session, Tensor};

/// The length of an axis that is looked up in: enough for the indices to differ.
const LOOKUP_LENGTH: i64 = 8;

/// How many symbols may be raised to meet the requirements. Every subset of them is tried.
const MOST_RAISED: usize = 12;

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
        Self {
            graph,
            random: Rng::with_seed(0),
            limits: index_limits(graph),
            largest: largest_lengths(graph),
        }
    }

    pub fn inputs(&mut self) -> Result<Vec<(String, Tensor)>> {
        let mut random = self.random.clone();
        let mut inputs = Vec::new();
        for input in self.graph.inputs() {
            if self.graph.default_of(input.name()).is_some() {
                continue;
            }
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

/// By symbol: as much as its own bound allows, and as the earlier terms of a bounded sum leave.
fn largest_lengths(graph: &Graph) -> Vec<i64> {
    let mut taken = HashMap::new();
    let mut lengths = Vec::new();
    for symbol in graph.symbols() {
        let mut length = symbol.limit().unwrap_or(0);
        for sum in symbol.sum_limits() {
            length = length.min(sum.most - taken.get(sum).unwrap_or(&0));
        }
        for sum in symbol.sum_limits() {
            *taken.entry(sum).or_default() += length;
        }
        lengths.push(length);
    }
    lengths
}

/// Small lengths for the symbols that `given` has none for: 1 where that meets the graph's requirements and 2
/// where that does, but more along an input that is looked up in.
pub(crate) fn lengths(
    graph: &Graph,
    given: impl Fn(&Symbol) -> Option<u64>,
) -> Vec<(&Symbol, i64)> {
    let is_open = |symbol: &Symbol| symbol.is_input() && given(symbol).is_none();
    let open: Vec<_> = graph
        .symbols()
        .iter()
        .filter(|symbol| is_open(symbol))
        .collect();

    let mut least = Vec::new();
    for symbol in graph.symbols() {
        least.push(given(symbol).map_or(1, |length| length as i64));
    }
    for symbol in free_lookup_lengths(graph) {
        if is_open(&symbol) {
            least[symbol.index()] = LOOKUP_LENGTH;
        }
    }

    let lengths = raise_to_requirements(graph, &open, &least).unwrap_or(least);
    open.into_iter()
        .map(|symbol| (symbol, lengths[symbol.index()]))
        .collect()
}

/// The symbols that are the length of something that is looked up in, and that no requirement mentions.
fn free_lookup_lengths(graph: &Graph) -> Vec<Symbol> {
    let mut is_tied = vec![false; graph.symbols().len()];
    for (_, requirement) in graph.requirements() {
        for side in [&requirement.left, &requirement.right] {
            side.for_each_symbol(&mut |symbol| is_tied[symbol.index()] = true);
        }
    }

    let mut free = Vec::new();
    for node in graph.nodes() {
        if !matches!(node.op(), Op::Gather(_) | Op::GatherNd(_)) {
            continue;
        }
        for dim in node.operand(0).shape() {
            if let Some(symbol) = dim.as_symbol()
                && !is_tied[symbol.index()]
            {
                free.push(symbol.clone());
            }
        }
    }
    free
}

/// The first lengths that meet the graph's requirements, where some of the `open` symbols are one more than `least`.
fn raise_to_requirements(graph: &Graph, open: &[&Symbol], least: &[i64]) -> Option<Vec<i64>> {
    let candidates = &open[..open.len().min(MOST_RAISED)];
    // Each bit of `subset` tells whether one candidate is raised.
    for subset in 0..1_i64 << candidates.len() {
        let mut lengths = least.to_vec();
        for (bit, symbol) in candidates.iter().enumerate() {
            lengths[symbol.index()] += (subset >> bit) & 1;
        }
        let values = graph.symbol_values(|symbol| lengths[symbol.index()]);
        if graph
            .requirements()
            .all(|(_, requirement)| requirement.holds(&values))
        {
            return Some(lengths);
        }
    }
    None
}

/// For each root that is used as indices, the shortest axis that it indexes.
fn index_limits(graph: &Graph) -> HashMap<ValueId, i64> {
    let mut limits: HashMap<ValueId, i64> = HashMap::new();
    // Going backwards carries a limit from the result of a cast to its operand.
    for node in graph.nodes().into_iter().rev() {
        let (indices, limit) = match node.op() {
            Op::Gather(gather) => (
                node.operand(1),
                node.operand(0).dim(gather.axis).lower_bound(),
            ),
            Op::Load(load) => match load.listed_length() {
                Some(length) => (node.operand(0), length as i64),
                None => continue,
            },
            Op::Map(map) if matches!(map.0.as_single(), Some(Term::Cast(_))) => {
                match limits.get(&node.result(0).id()) {
                    Some(&limit) => (node.operand(0), limit),
                    None => continue,
                }
            }
            _ => continue,
        };
        let known = limits.entry(indices.root().id()).or_insert(limit);
        *known = limit.min(*known);
    }
    limits
}
