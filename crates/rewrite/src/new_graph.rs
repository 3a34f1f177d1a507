//! The graph under construction, as a replacement sees it.

use tenure_graph::{Builder, Dim, Error, Op, Shape, Substitution, Symbol, Value, ValueId, Values};

use crate::splice::Splice;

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

    /// An operator of the old graph, in the new one's symbols.
    pub fn op(&self, op: &Op) -> Op {
        self.symbols.op(op)
    }

    /// The shape of a value of the old graph, in the new one's symbols.
    pub fn shape(&self, value: Value<'_>) -> Shape {
        self.symbols.tensor_type(value).shape
    }

    /// Adds a node whose attributes are in the old graph's symbols, and returns its first result.
    pub fn apply(&mut self, op: impl Into<Op>, operands: &[ValueId]) -> Built {
        Ok(self.apply_all(op.into(), operands)?[0])
    }

    /// As [`Self::apply`], with all the results.
    pub fn apply_all(&mut self, op: Op, operands: &[ValueId]) -> Result<Values, Error> {
        self.builder.apply_all(self.symbols.op(&op), operands)
    }

    /// As [`Self::apply`], for a node that writes its result to `window`.
    pub fn apply_into(&mut self, op: &Op, operands: &[ValueId], window: ValueId) -> Built {
        self.builder
            .apply_into(self.symbols.op(op), operands, window)
    }

    /// Adds the nodes of `splice`, and returns the counterparts of its results.
    pub fn splice(&mut self, splice: &Splice<'_>, operands: &[ValueId]) -> Result<Values, Error> {
        (splice.build)(&mut self.builder, &self.symbols, operands)
    }

    /// A value of the new graph, reshaped to one axis.
    pub fn flatten(&mut self, value: ValueId) -> Built {
        let length = self.builder.value(value).elements();
        self.builder.reshape(value, [length])
    }
}
