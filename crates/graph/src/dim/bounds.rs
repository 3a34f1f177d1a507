//! The least and the most that an expression can be.
//!
//! Bounds are sound but not always tight. `i64::MIN` and `i64::MAX` stand for no bound.

use super::eval::times_f32;
use super::expression::{Atom, Dim, Function, Repr, Term, collect_like_terms};
use super::interval::Interval;
use super::sum_limit::by_sum_limit;

/// Sums up to this weight are also bounded case by case, which doubles the work for each `min` or `max`.
const MAX_SPLIT_WEIGHT: u32 = 28;

/// The most quotients of a sum that are traded for their dividends.
const MAX_TRADES: usize = 3;

impl Dim {
    /// No value of the symbols makes it less than this.
    pub fn lower_bound(&self) -> i64 {
        self.bounds().low
    }

    /// No value of the symbols makes it more than this. `i64::MAX` if it has no bound.
    pub fn upper_bound(&self) -> i64 {
        self.bounds().high
    }

    /// Whether `self <= other` is certain.
    pub fn is_at_most(&self, other: &Dim) -> bool {
        let by_bounds = self.upper_bound() <= other.lower_bound();
        self.is_valid() && other.is_valid() && (by_bounds || (other - self).lower_bound() >= 0)
    }

    pub(super) fn bounds(&self) -> Interval {
        match &self.0 {
            Repr::Const(value) => Interval::point(*value),
            Repr::Sum(sum) => sum.bounds,
            Repr::Invalid => Interval::ALL,
        }
    }
}

pub(super) fn bounds_of_sum(terms: &[Term], weight: u32) -> Interval {
    let mut bounds = term_by_term(terms);
    if let Some(shared) = by_sum_limit(terms, term_by_term) {
        bounds = bounds.intersect(shared);
    }
    if terms.iter().filter(|term| !term.factors.is_empty()).count() < 2 {
        // Nothing can cancel.
        return bounds;
    }
    if weight <= MAX_SPLIT_WEIGHT
        && let Some(split) = by_cases(terms)
    {
        bounds = bounds.intersect(split);
    }
    if terms.iter().all(|term| term.factors.len() <= 1) {
        bounds = bounds.intersect(by_dividends(terms));
        if let Some(either) = by_alternatives(terms) {
            bounds = bounds.intersect(either);
        }
    }
    bounds
}

fn term_by_term(terms: &[Term]) -> Interval {
    let mut sum = Interval::point(0);
    for term in terms {
        let mut product = Interval::point(term.coefficient);
        for factor in &term.factors {
            product = product.times(bounds_of_atom(factor));
        }
        sum = sum.plus(product);
    }
    sum
}

/// Bounds a sum through `k * div(x, k) = x - remainder`, after which terms may cancel: `n - 7 * div(n, 7)` is
/// at most 6 however large `n` is.
fn by_dividends(terms: &[Term]) -> Interval {
    let mut bounds = Interval::ALL;
    let mut sum = Scaled {
        terms: terms.to_vec(),
        remainders: Interval::point(0),
        scale: 1,
    };
    for _ in 0..MAX_TRADES {
        let Some(traded) = sum.trade_quotient() else {
            break;
        };
        sum = traded;
        bounds = bounds.intersect(sum.bounds());
    }
    bounds
}

/// Bounds `rest + c * select(_, a, b)` through `rest + c * a` and `rest + c * b`, for the outermost choice of a
/// sum. A division that rounds toward zero is such a choice, and its remainder is small on both sides.
fn by_alternatives(terms: &[Term]) -> Option<Interval> {
    let (at, alternatives) = outermost(terms, Atom::alternatives)?;
    let mut bounds = Interval::EMPTY;
    for alternative in alternatives {
        let mut sum = terms.to_vec();
        let coefficient = sum.remove(at).coefficient;
        sum.extend(scaled(alternative.terms(), coefficient)?);
        let sum = collect_like_terms(sum)?;
        bounds = bounds.hull(term_by_term(&sum).intersect(by_dividends(&sum)));
    }
    Some(bounds)
}

/// Of the terms that are one atom which `open` accepts, the place of the deepest, and what `open` made of it.
fn outermost<'t, T>(terms: &'t [Term], open: impl Fn(&'t Atom) -> Option<T>) -> Option<(usize, T)> {
    let mut found = None;
    let mut depth = 0;
    for (at, term) in terms.iter().enumerate() {
        if let Some(atom) = term.only_factor()
            && let Some(opened) = open(atom)
            && atom.depth() >= depth
        {
            depth = atom.depth();
            found = Some((at, opened));
        }
    }
    found
}

/// `None` if a coefficient overflows.
fn scaled(mut terms: Vec<Term>, factor: i64) -> Option<Vec<Term>> {
    for term in &mut terms {
        term.coefficient = term.coefficient.checked_mul(factor)?;
    }
    Some(terms)
}

/// `scale` times a sum, as `terms` plus a number within `remainders`.
struct Scaled {
    terms: Vec<Term>,
    remainders: Interval,
    scale: i64,
}

impl Scaled {
    /// The same sum without its outermost quotient, whose dividend may hold the others.
    fn trade_quotient(mut self) -> Option<Self> {
        let (at, (dividend, divisor)) = outermost(&self.terms, Atom::as_quotient)?;
        let dividend = dividend.terms();
        let coefficient = self.terms.remove(at).coefficient;

        // The whole sum is multiplied by the divisor, so that every coefficient stays whole.
        let mut terms = scaled(self.terms, divisor)?;
        terms.extend(scaled(dividend, coefficient)?);
        let earlier = self.remainders.times(Interval::point(divisor));
        let remainder = Interval::new(1 - divisor, 0).times(Interval::point(coefficient));
        Some(Self {
            terms: collect_like_terms(terms)?,
            remainders: earlier.plus(remainder),
            scale: self.scale.checked_mul(divisor)?,
        })
    }

    fn bounds(&self) -> Interval {
        term_by_term(&self.terms)
            .plus(self.remainders)
            .exact_div(self.scale)
    }
}

/// Bounds `rest + c * min(a, b)` through `rest + c * a` and `rest + c * b`, in which terms may cancel:
/// `n - max(n - 1, 0)` is at most 1 however large `n` is.
fn by_cases(terms: &[Term]) -> Option<Interval> {
    for (at, term) in terms.iter().enumerate() {
        let Some(Atom::Function(function @ (Function::Min | Function::Max), arguments)) =
            term.only_factor()
        else {
            continue;
        };
        let mut rest = terms.to_vec();
        rest.remove(at);
        let rest = Dim::from_terms(rest);
        let first = (&rest + &arguments[0] * term.coefficient).bounds();
        let second = (&rest + &arguments[1] * term.coefficient).bounds();

        // A negative coefficient turns a minimum into a maximum.
        let is_minimum = (*function == Function::Min) == (term.coefficient > 0);
        return Some(if is_minimum {
            first.minimum(second)
        } else {
            first.maximum(second)
        });
    }
    None
}

fn bounds_of_atom(atom: &Atom) -> Interval {
    let (function, arguments) = match atom {
        Atom::Symbol(symbol) => return symbol.bounds(),
        Atom::Derived(derived) => return derived.definition.bounds(),
        Atom::Function(function, arguments) => (function, arguments),
    };

    // The last two, since a choice has its condition first.
    let a = arguments[arguments.len() - 2].bounds();
    let b = arguments[arguments.len() - 1].bounds();
    match function {
        Function::Min => a.minimum(b),
        Function::Max => a.maximum(b),
        Function::Less => Interval::new(0, 1),
        Function::Broadcast | Function::Select => a.hull(b),
        Function::FloorDiv => a.floor_div(b),
        Function::TimesF32 => Interval::new(
            end_times_f32(a.low, b.low, i64::MIN),
            end_times_f32(a.high, b.low, i64::MAX),
        ),
    }
}

fn end_times_f32(end: i64, bits: i64, unbounded: i64) -> i64 {
    if end == unbounded {
        return unbounded;
    }
    times_f32(end, bits).unwrap_or(unbounded)
}
