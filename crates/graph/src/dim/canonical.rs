//! Brings a sum to its one canonical form, so that equal polynomials compare equal.

use std::sync::Arc;

use smallvec::smallvec;

use super::bounds::bounds_of_sum;
use super::expression::{Atom, Dim, MAX_WEIGHT, Repr, Sum, Term, collect_like_terms};
use super::symbol::Symbol;

impl Dim {
    pub(super) fn from_atom(atom: Atom) -> Self {
        Self::from_terms(vec![Term::new(smallvec![atom], 1)])
    }

    /// The sum of terms in any order. It is a constant if its bounds leave it one value.
    pub(super) fn from_terms(unsorted: Vec<Term>) -> Self {
        let Some(terms) = collect_like_terms(unsorted) else {
            return Self::INVALID;
        };
        match &terms[..] {
            [] => return Self::ZERO,
            [term] if term.factors.is_empty() => return term.coefficient.into(),
            _ => {}
        }

        let atoms = terms.iter().flat_map(|term| &term.factors);
        let weight = atoms
            .clone()
            .map(Atom::weight)
            .fold(terms.len() as u32, u32::saturating_add);
        if weight > MAX_WEIGHT {
            return Self::INVALID;
        }

        // Ends that have both saturated are equal, but are not the value.
        let bounds = bounds_of_sum(&terms, weight);
        if bounds.low == bounds.high && bounds.low.unsigned_abs() < i64::MAX as u64 {
            return bounds.low.into();
        }

        let depth = atoms.clone().map(Atom::depth).max().unwrap_or(0);
        let run_time = atoms.clone().any(Atom::is_run_time);
        Self(Repr::Sum(Arc::new(Sum {
            terms,
            bounds,
            weight,
            depth,
            run_time,
        })))
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        Self::from_atom(Atom::Symbol(symbol))
    }
}
