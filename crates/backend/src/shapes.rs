//! Reads the values of symbols from the shapes of tensors.

use tenure_graph::{Dim, Graph, Symbol, Value, ValueId};

use crate::{PortError, TensorView};

/// The symbols that the shapes of `tensors` determine, with their values. The names are those of the graph's
/// inputs and states; any may be left out, and then has the shape of its default, if any.
pub fn symbols_of<'g>(
    graph: &'g Graph,
    tensors: &[(&str, TensorView<'_>)],
) -> Result<Vec<(&'g Symbol, i64)>, PortError> {
    let mut bindings = Bindings::new(graph);
    let mut hints = Vec::new();
    for (name, tensor) in tensors {
        let port = find_port(graph, name)?;
        tensor.check(name, port.dtype())?;
        if is_read(port, tensors) {
            bindings.bind(port, &port.shape(), tensor.shape())?;
        } else {
            hints.push((port, tensor.shape()));
        }
    }
    for input in graph.inputs() {
        if let Some(default) = graph.default_of(input.name())
            && tensors.iter().all(|(name, _)| *name != input.name())
        {
            hints.push((input, &default.shape));
        }
    }
    for (port, shape) in hints {
        bindings.suggest(port, &port.shape(), shape);
    }

    let symbols = graph.symbols().iter();
    Ok(symbols
        .filter_map(|symbol| Some((symbol, bindings.get(symbol.index())?)))
        .collect())
}

/// Whether a run on `inputs` may read `port`, an input or a state. If not, its shape does not matter.
pub(crate) fn is_read(port: Value<'_>, inputs: &[(&str, TensorView<'_>)]) -> bool {
    let graph = port.graph();
    let Some(guard) = graph.guard_of(port.id()) else {
        return true;
    };
    let flag = graph.value(guard.flag).name();
    let given = inputs.iter().find(|(name, _)| *name == flag);
    match given.and_then(|(_, tensor)| tensor.as_bytes()) {
        Some(&[byte]) => (byte != 0) == guard.is_read_if,
        _ => true,
    }
}

/// The input or the state that is called `name`.
fn find_port<'g>(graph: &'g Graph, name: &str) -> Result<Value<'g>, PortError> {
    if let Some(input) = graph.find_input(name).and_then(|index| graph.input(index)) {
        return Ok(input);
    }
    if let Some(index) = graph.find_state_before(name) {
        return Ok(graph.value(graph.states()[index].before));
    }
    let states = graph.states().iter().map(|state| graph.value(state.before));
    let names = graph.inputs().chain(states).map(Value::name);
    Err(PortError::unknown("input", name, names))
}

/// What the shapes so far say of each symbol.
#[derive(Debug)]
pub(crate) struct Bindings(Vec<Option<Binding>>);

#[derive(Clone, Copy, Debug)]
struct Binding {
    length: usize,
    /// The tensor that had it first, for the error if another disagrees.
    source: ValueId,
}

impl Bindings {
    pub fn new(graph: &Graph) -> Self {
        Self(vec![None; graph.symbols().len()])
    }

    pub fn clear(&mut self) {
        self.0.fill(None);
    }

    /// Clears the symbols that binding `shape` would set or look at, and takes no time for the others.
    pub fn forget(&mut self, shape: &[Dim]) {
        for symbol in shape.iter().filter_map(Dim::as_symbol) {
            if !symbol.sum_limits().is_empty() {
                return self.clear();
            }
            self.0[symbol.index()] = None;
        }
    }

    pub fn get(&self, symbol: usize) -> Option<i64> {
        self.0[symbol].map(|binding| binding.length as i64)
    }

    /// Matches `found` against the `shape` of `port`, apart from dimensions that are compound expressions.
    pub fn bind(
        &mut self,
        port: Value<'_>,
        shape: &[Dim],
        found: &[usize],
    ) -> Result<(), PortError> {
        let fits = shape.len() == found.len()
            && shape
                .iter()
                .zip(found)
                .all(|(dim, &length)| admits(dim, length));
        if !fits {
            return Err(wrong_shape(port, found));
        }
        for (dim, &length) in shape.iter().zip(found) {
            if let Some(symbol) = dim.as_symbol() {
                self.bind_symbol(port, symbol, length)?;
            }
        }
        Ok(())
    }

    /// As [`Bindings::bind`], for a port that is not read: it only gives lengths that nothing speaks against.
    pub fn suggest(&mut self, port: Value<'_>, shape: &[Dim], found: &[usize]) {
        for (dim, &length) in shape.iter().zip(found) {
            if let Some(symbol) = dim.as_symbol()
                && self.get(symbol.index()).is_none()
                && admits(dim, length)
                && symbol.allows(length as i64)
                && symbol.sum_limits().is_empty()
            {
                let source = port.id();
                self.0[symbol.index()] = Some(Binding { length, source });
            }
        }
    }

    fn bind_symbol(
        &mut self,
        port: Value<'_>,
        symbol: &Symbol,
        length: usize,
    ) -> Result<(), PortError> {
        let shared = symbol.sum_limits().iter().map(|limit| limit.most);
        if let Some(limit) = shared.chain(symbol.limit()).min()
            && length as i64 > limit
        {
            return Err(PortError::PastBound {
                symbol: symbol.name().into(),
                name: port.name().into(),
                found: length,
                limit,
            });
        }
        let is_new = self.0[symbol.index()].is_none();
        let first = *self.0[symbol.index()].get_or_insert(Binding {
            length,
            source: port.id(),
        });
        if first.length != length {
            return Err(PortError::Conflict {
                symbol: symbol.name().into(),
                first: (port.graph().value(first.source).name().into(), first.length),
                second: (port.name().into(), length),
            });
        }
        if is_new {
            self.check_sums(port, symbol)?;
        }
        Ok(())
    }

    /// Confirms that the lengths so far keep to each limit that `symbol` shares.
    fn check_sums(&self, port: Value<'_>, symbol: &Symbol) -> Result<(), PortError> {
        for limit in symbol.sum_limits() {
            let mut sum = 0_i64;
            for term in port.graph().symbols() {
                if term.sum_limits().contains(limit) {
                    sum = sum.saturating_add(self.get(term.index()).unwrap_or(0));
                }
            }
            if sum > limit.most {
                return Err(PortError::PastBound {
                    symbol: limit.name.clone(),
                    name: port.name().into(),
                    found: sum as usize,
                    limit: limit.most,
                });
            }
        }
        Ok(())
    }
}

/// Whether `dim` can be `length` at all. Symbols are compared afterwards.
fn admits(dim: &Dim, length: usize) -> bool {
    let length = Dim::from(length);
    length.is_valid() && (dim.as_const().is_none() || *dim == length)
}

pub(crate) fn wrong_shape(port: Value<'_>, found: &[usize]) -> PortError {
    PortError::Shape {
        name: port.name().into(),
        found: found.into(),
        expected: port.tensor_type().to_string(),
    }
}
