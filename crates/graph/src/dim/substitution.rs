//! Dimensions in other symbols.

use std::collections::HashMap;

use super::derived::{Derived, lineage};
use super::{Atom, Dim, Repr, Symbol};
use crate::{Builder, Graph};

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
        let derived = vec![Dim::INVALID; graph.derivations.list.len()];
        Self {
            graph,
            symbols: vec![None; graph.symbols().len()],
            derived,
        }
    }

    /// Makes `new`, a dimension of `builder`, stand for `symbol` from now on.
    pub fn set(&mut self, builder: &mut Builder, symbol: &Symbol, new: Dim) {
        self.symbols[symbol.index()] = Some(new);
        for &index in self.graph.dependents(symbol) {
            let old = &self.graph.derivations.list[index];
            if old
                .sources
                .iter()
                .rev()
                .all(|source| self.symbols[source.index()].is_some())
            {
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
}

impl Dim {
    /// Replaces every symbol, and simplifies. The result is spelled out in full, and so may be too large to be
    /// valid where one of a [`Substitution`] is not.
    pub fn substitute(&self, replace: &impl Fn(&Symbol) -> Dim) -> Dim {
        let mut known: HashMap<usize, Dim> = HashMap::new();
        for (index, derived) in lineage(self.derived_parts()) {
            let new = derived
                .definition
                .substitute_with(replace, &|parent| known[&parent.index].clone());
            known.insert(index, new);
        }
        self.substitute_with(replace, &|derived| known[&derived.index].clone())
    }

    fn substitute_with(
        &self,
        symbol: &impl Fn(&Symbol) -> Dim,
        derived: &impl Fn(&Derived) -> Dim,
    ) -> Dim {
        let Repr::Sum(sum) = &self.0 else {
            return self.clone();
        };
        let factor = |atom: &Atom| match atom {
            Atom::Symbol(old) => symbol(old),
            Atom::Derived(old) => derived(old),
            Atom::Call(function, old) => function.apply(
                &old.iter()
                    .map(|dim| dim.substitute_with(symbol, derived))
                    .collect::<Vec<_>>(),
            ),
        };
        sum.terms
            .iter()
            .map(|term| term.factors.iter().map(factor).product::<Dim>() * term.coefficient)
            .sum()
    }

    /// Whether the two are certain to be equal, also where they are spelled differently.
    pub(crate) fn always_equals(&self, other: &Dim) -> bool {
        /// Clamps act on short axes, which are tried one by one. For the longer ones they simplify away.
        const SHORT: i64 = 256;

        let difference = self - other;
        let sources = Vec::from_iter(difference.sources());
        let [symbol] = &sources[..] else {
            return difference == 0;
        };
        let (least, most) = symbol.0.bounds;
        let vanishes_at = |length: Dim| difference.substitute(&|_| length.clone()) == 0;
        if least < 0 || !(least..=most.min(SHORT)).all(|length| vanishes_at(length.into())) {
            return false;
        }
        let long = Symbol::new(
            symbol.index(),
            symbol.name().into(),
            (SHORT, most),
            symbol.is_run_time(),
        );
        most <= SHORT || vanishes_at(long.into())
    }
}
