//! A bound that several symbols share, as the past and the new tokens share a context.

use super::expression::{Atom, Term};
use super::interval::Interval;
use super::symbol::Symbol;

/// The most that some lengths may add up to. They are the symbols that [list](Symbol::sum_limits) it.
///
/// Expressions are simplified on the strength of it, so a run must confirm it as it does a symbol's own limit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SumLimit {
    /// The sum as messages spell it, which tells it from the others.
    pub name: String,
    /// The most that the symbols may be together.
    pub most: i64,
}

/// Bounds a sum through the first limit that two of its terms share, or that is 0. `others` bounds the remaining terms.
///
/// A symbol alone is left to its own bounds, so that a limit of 0 does not make it a constant.
pub(super) fn by_sum_limit(terms: &[Term], others: fn(&[Term]) -> Interval) -> Option<Interval> {
    let mut limits = terms
        .iter()
        .filter_map(symbol_of)
        .flat_map(Symbol::sum_limits);
    let is_shared = |limit| terms.iter().filter(|term| is_under(term, limit)).count() > 1;
    let limit = limits.find(|&limit| is_shared(limit) || (limit.most == 0 && terms.len() > 1))?;

    // No length is negative, so the ends are reached by giving all of the limit to one symbol, or none to any.
    let mut least = 0;
    let mut greatest = 0;
    let mut rest = Vec::new();
    for term in terms {
        if is_under(term, limit) {
            least = term.coefficient.min(least);
            greatest = term.coefficient.max(greatest);
        } else {
            rest.push(term.clone());
        }
    }
    let shared = Interval::new(least, greatest).times(Interval::point(limit.most));
    Some(shared.plus(others(&rest)))
}

fn symbol_of(term: &Term) -> Option<&Symbol> {
    match term.only_factor()? {
        Atom::Symbol(symbol) => Some(symbol),
        _ => None,
    }
}

fn is_under(term: &Term, limit: &SumLimit) -> bool {
    symbol_of(term).is_some_and(|symbol| symbol.sum_limits().contains(limit))
}
