//! Reads the values of symbols from the shapes of tensors.

use tenure_graph::{Dim, Graph, Symbol, Value};

use crate::{PortError, TensorView};

/// The symbols that the shapes of `tensors` determine, with their values. The names are those of the graph's
/// inputs and states; any may be left out.
pub fn symbols_of<'g>(
    graph: &'g Graph,
    tensors: &[(&str, TensorView<'_>)],
) -> Result<Vec<(&'g Symbol, i64)>, PortError> {
    let ports = || {
        graph
            .inputs()
            .chain(graph.states().iter().map(|state| graph.value(state.before)))
    };
    let mut bindings = Bindings::new(graph);
    for (name, tensor) in tensors {
        let input = graph.find_input(name).and_then(|index| graph.input(index));
        let state = graph
            .find_state_before(name)
            .map(|index| graph.value(graph.states()[index].before));
        let port = input
            .or(state)
            .ok_or_else(|| PortError::unknown("input", name, ports().map(Value::name)))?;
        tensor.check(name, port.dtype())?;
        bindings.bind(port, &port.shape(), tensor.shape())?;
    }
    Ok(graph
        .symbols()
        .iter()
        .filter_map(|symbol| Some((symbol, bindings.get(symbol.index())?)))
        .collect())
}

/// For each symbol, its length and the tensor that had it first.
#[derive(Debug)]
pub(crate) struct Bindings(Vec<Option<(usize, tenure_graph::ValueId)>>);

impl Bindings {
    pub fn new(graph: &Graph) -> Self {
        Self(vec![None; graph.symbols().len()])
    }

    pub fn clear(&mut self) {
        self.0.fill(None);
    }

    /// Clears the symbols that binding `shape` would set, and takes no time for the others.
    pub fn forget(&mut self, shape: &[Dim]) {
        for symbol in shape.iter().filter_map(Dim::as_symbol) {
            self.0[symbol.index()] = None;
        }
    }

    pub fn get(&self, symbol: usize) -> Option<i64> {
        self.0[symbol].map(|(length, _)| length as i64)
    }

    /// Matches `found` against the `shape` of `port`, apart from dimensions that are compound expressions.
    pub fn bind(
        &mut self,
        port: Value<'_>,
        shape: &[Dim],
        found: &[usize],
    ) -> Result<(), PortError> {
        let contradicts = |(dim, &length): (&Dim, &usize)| {
            !Dim::from(length).is_valid() || dim.as_const().is_some() && *dim != Dim::from(length)
        };
        if shape.len() != found.len() || shape.iter().zip(found).any(contradicts) {
            return Err(wrong_shape(port, found));
        }
        for (symbol, &length) in shape
            .iter()
            .zip(found)
            .filter_map(|(dim, length)| Some((dim.as_symbol()?, length)))
        {
            let (earlier, source) = *self.0[symbol.index()].get_or_insert((length, port.id()));
            let (symbol_name, name) = (|| symbol.name().into(), || port.name().into());
            if let Some(limit) = symbol.limit().filter(|&limit| length as i64 > limit) {
                return Err(PortError::PastBound {
                    symbol: symbol_name(),
                    name: name(),
                    found: length,
                    limit,
                });
            }
            if earlier != length {
                let first = (port.graph().value(source).name().into(), earlier);
                return Err(PortError::Conflict {
                    symbol: symbol_name(),
                    first,
                    second: (name(), length),
                });
            }
        }
        Ok(())
    }
}

pub(crate) fn wrong_shape(port: Value<'_>, found: &[usize]) -> PortError {
    PortError::Shape {
        name: port.name().into(),
        found: found.into(),
        expected: port.tensor_type().to_string(),
    }
}
