//! Replaces the symbols of an expression.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::derived::Derivations;
use super::expression::{Atom, Derived, Dim, Repr, lineage};
use super::interval::Interval;
use super::symbol::Symbol;

impl Dim {
    /// Replaces every symbol, and simplifies. The result is spelled out in full, and so may be too large to be
    /// valid where one of a [`Substitution`](crate::Substitution) is not.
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

    /// What it lies within where each symbol lies within the range that `assumed` gives it. The extremes of `i64`
    /// stand for no bound.
    pub fn range_given(
        &self,
        assumed: &impl Fn(&Symbol) -> RangeInclusive<i64>,
    ) -> RangeInclusive<i64> {
        let narrowed = |symbol: &Symbol| {
            let (low, high) = assumed(symbol).into_inner();
            Dim::from(symbol.within(Interval::new(low, high)))
        };
        // Large parts get names again, since they might be too large to be valid if they were spelled out.
        let mut names = Derivations::default();
        let mut known: HashMap<usize, Dim> = HashMap::new();
        for (index, derived) in lineage(self.derived_parts()) {
            let mut new = derived
                .definition
                .substitute_with(&narrowed, &|parent| known[&parent.index].clone());
            names.shorten(&mut new);
            known.insert(index, new);
        }
        let new = self.substitute_with(&narrowed, &|derived| known[&derived.index].clone());
        new.lower_bound()..=new.upper_bound()
    }

    /// Replaces the symbols and the derived values that it names itself.
    pub(crate) fn substitute_with(
        &self,
        symbol: &impl Fn(&Symbol) -> Dim,
        derived: &impl Fn(&Derived) -> Dim,
    ) -> Dim {
        let Repr::Sum(sum) = &self.0 else {
            return self.clone();
        };

        let mut total = Dim::ZERO;
        for term in &sum.terms {
            let mut product = Dim::ONE;
            for atom in &term.factors {
                product = product * atom.substitute_with(symbol, derived);
            }
            total = total + product * term.coefficient;
        }
        total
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
        let Interval { low, high } = symbol.bounds();
        if low < 0 {
            return false;
        }

        let vanishes_at = |length: Dim| difference.substitute(&|_| length.clone()) == 0;
        for length in low..=high.min(SHORT) {
            if !vanishes_at(length.into()) {
                return false;
            }
        }
        high <= SHORT || vanishes_at(symbol.within(Interval::new(SHORT, high)).into())
    }
}

impl Atom {
    fn substitute_with(
        &self,
        symbol: &impl Fn(&Symbol) -> Dim,
        derived: &impl Fn(&Derived) -> Dim,
    ) -> Dim {
        match self {
            Self::Symbol(old) => symbol(old),
            Self::Derived(old) => derived(old),
            Self::Function(function, old) => {
                let arguments: Vec<Dim> = old
                    .iter()
                    .map(|dim| dim.substitute_with(symbol, derived))
                    .collect();
                function.apply(&arguments)
            }
        }
    }
}
