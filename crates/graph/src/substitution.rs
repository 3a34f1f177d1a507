//! The dimensions of one graph, in the symbols of another.

use crate::builder::Builder;
use crate::dim::{Dim, Symbol};
use crate::graph::Graph;
use crate::ops::Op;
use crate::types::TensorType;
use crate::value::Value;

/// Carries the dimensions of a graph over to one that is being built from it, in time that does not depend on
/// how deep they lie.
#[derive(Debug)]
pub struct Substitution<'g> {
    graph: &'g Graph,
    /// By symbol of the old graph.
    symbols: Vec<Option<Dim>>,
    /// By derived value of the old graph. Invalid until all that it depends on is set.
    derived: Vec<Dim>,
}

impl<'g> Substitution<'g> {
    /// One in which no symbol of `graph` is set yet.
    pub fn new(graph: &'g Graph) -> Self {
        let derived = vec![Dim::INVALID; graph.derivations.count()];
        Self {
            graph,
            symbols: vec![None; graph.symbols().len()],
            derived,
        }
    }

    /// Makes `new`, a dimension of `builder`, stand for `symbol` from now on.
    pub fn set(&mut self, builder: &mut Builder, symbol: &Symbol, new: Dim) {
        self.symbols[symbol.index()] = Some(new);
        let derivations = &self.graph.derivations;
        for &index in derivations.dependents(symbol.index()) {
            let old = derivations.get(index);
            // Symbols are mostly set in order, so one that is missing is found soonest from the end.
            let mut sources = old.sources.iter().rev();
            if sources.all(|source| self.symbols[source.index()].is_some()) {
                let mut new = self.apply(&old.definition);
                builder.derivations().shorten(&mut new);
                self.derived[index] = new;
            }
        }
    }

    /// A dimension of the old graph, in the new one. A symbol that was never set counts as zero.
    pub fn apply(&self, dim: &Dim) -> Dim {
        let symbol = |symbol: &Symbol| self.symbols[symbol.index()].clone().unwrap_or_default();
        dim.substitute_with(&symbol, &|derived| self.derived[derived.index].clone())
    }

    /// The type of a value of the old graph, in the new one.
    pub fn tensor_type(&self, value: Value<'_>) -> TensorType {
        TensorType::new(
            value.dtype(),
            value.shape().iter().map(|dim| self.apply(dim)),
        )
    }

    /// An operator of the old graph, in the new one.
    pub fn op(&self, op: &Op) -> Op {
        let mut op = op.clone();
        for dim in op.dims_mut() {
            *dim = self.apply(dim);
        }
        op
    }
}
