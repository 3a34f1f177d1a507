//! The graph under construction, as a replacement sees it.

use tenure_graph::{Builder, Dim, Error, Op, Shape, Substitution, Symbol, Value, ValueId, Values};

/// A value of the new graph, or why the builder refused it.
pub(crate) type Built = Result<ValueId, Error>;

/// A builder, and what the old graph's symbols stand for in it.
pub(crate) struct NewGraph<'g> {
    pub builder: Builder,
    symbols: Substitution<'g>,
}

impl<'g> NewGraph<'g> {
    pub fn new(builder: Builder, symbols: Substitution<'g>) -> Self {
        Self { builder, symbols }
    }

    /// Makes `length` stand for a symbol of the old graph from here on.
    pub fn substitute(&mut self, symbol: &Symbol, length: Dim) {
        self.symbols.set(&mut self.builder, symbol, length);
    }

    /// A dimension of the old graph, in the new one's symbols.
    pub fn dim(&self, dim: &Dim) -> Dim {
        self.symbols.apply(dim)
    }

    /// The shape of a value of the old graph, in the new one's symbols.
    pub fn shape(&self, value: Value<'_>) -> Shape {
        value.shape().iter().map(|dim| self.dim(dim)).collect()
    }

    /// Adds a node whose attributes are in the old graph's symbols, and returns its first result.
    pub fn apply(&mut self, op: impl Into<Op>, operands: &[ValueId]) -> Built {
        Ok(self.apply_all(op.into(), operands)?[0])
    }

    /// As [`Self::apply`], with all the results.
    pub fn apply_all(&mut self, mut op: Op, operands: &[ValueId]) -> Result<Values, Error> {
        for dim in op.dims_mut() {
            *dim = self.dim(dim);
        }
        self.builder.apply_all(op, operands)
    }

    /// A value of the new graph, reshaped to one axis.
    pub fn flatten(&mut self, value: ValueId) -> Built {
        let length = self.builder.value(value).elements();
        self.builder.reshape(value, [length])
    }
}
