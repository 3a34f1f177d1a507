//! The least and the most that an expression can be.
//!
//! Bounds are sound but not always tight. `i64::MIN` and `i64::MAX` stand for no bound.

use super::functions::times_f32;
use super::{Atom, Dim, Function, Repr, Term, collect_like_terms};

type Bounds = (i64, i64);

/// Sums up to this weight are also bounded case by case, which doubles the work for each `min` or `max`.
const MAX_SPLIT_WEIGHT: u32 = 28;

/// The most quotients of a sum that are traded for their dividends.
const MAX_TRADES: usize = 3;

impl Dim {
    /// No value of the symbols makes it less than this.
    pub fn lower_bound(&self) -> i64 {
        self.bounds().0
    }

    /// No value of the symbols makes it more than this. `i64::MAX` if it has no bound.
    pub fn upper_bound(&self) -> i64 {
        self.bounds().1
    }

    /// Whether `self <= other` is certain.
    pub fn is_at_most(&self, other: &Dim) -> bool {
        let by_bounds = self.upper_bound() <= other.lower_bound();
        self.is_valid() && other.is_valid() && (by_bounds || (other - self).lower_bound() >= 0)
    }

    pub(super) fn bounds(&self) -> Bounds {
        match &self.0 {
            Repr::Const(value) => (*value, *value),
            Repr::Sum(sum) => sum.bounds,
            Repr::Invalid => (i64::MIN, i64::MAX),
        }
    }
}

pub(super) fn of_sum(terms: &[Term], weight: u32) -> Bounds {
    let mut bounds = term_by_term(terms);
    if terms.iter().filter(|term| !term.factors.is_empty()).count() < 2 {
        // Nothing can cancel.
        return bounds;
    }
    if weight <= MAX_SPLIT_WEIGHT
        && let Some(split) = by_cases(terms)
    {
        bounds = intersect(bounds, split);
    }
    if terms.iter().all(|term| term.factors.len() <= 1) {
        bounds = intersect(bounds, by_dividends(terms));
        if let Some(either) = by_alternatives(terms) {
            bounds = intersect(bounds, either);
        }
    }
    bounds
}

fn term_by_term(terms: &[Term]) -> Bounds {
    let of_term = |term: &Term| {
        term.factors
            .iter()
            .map(of_atom)
            .fold((term.coefficient, term.coefficient), mul)
    };
    terms.iter().map(of_term).fold((0, 0), add)
}

/// Bounds a sum through `k * div(x, k) = x - remainder`, after which terms may cancel: `n - 7 * div(n, 7)` is
/// at most 6 however large `n` is.
fn by_dividends(terms: &[Term]) -> Bounds {
    let mut bounds = (i64::MIN, i64::MAX);
    let mut sum = Scaled {
        terms: terms.to_vec(),
        remainders: (0, 0),
        scale: 1,
    };
    for _ in 0..MAX_TRADES {
        let Some(traded) = sum.trade_quotient() else {
            break;
        };
        sum = traded;
        bounds = intersect(bounds, sum.bounds());
    }
    bounds
}

/// Bounds `rest + c * select(_, a, b)` through `rest + c * a` and `rest + c * b`, for the outermost choice of a
/// sum. A division that rounds toward zero is such a choice, and its remainder is small on both sides.
fn by_alternatives(terms: &[Term]) -> Option<Bounds> {
    let choices = terms.iter().enumerate().filter_map(|(at, term)| {
        let atom = term.factors.first()?;
        Some((atom.depth(), at, atom.alternatives()?))
    });
    let (_, at, alternatives) = choices.max_by_key(|&(depth, ..)| depth)?;
    let mut bounds = (i64::MAX, i64::MIN);
    for alternative in alternatives {
        let mut sum = terms.to_vec();
        let scale = sum.remove(at).coefficient;
        for Term {
            factors,
            coefficient,
        } in alternative.terms()
        {
            sum.push(Term {
                factors,
                coefficient: coefficient.checked_mul(scale)?,
            });
        }
        let sum = collect_like_terms(sum)?;
        let (low, high) = intersect(term_by_term(&sum), by_dividends(&sum));
        bounds = (bounds.0.min(low), bounds.1.max(high));
    }
    Some(bounds)
}

/// `scale` times a sum, as `terms` plus a number within `remainders`.
struct Scaled {
    terms: Vec<Term>,
    remainders: Bounds,
    scale: i64,
}

impl Scaled {
    /// The same sum without its outermost quotient, whose dividend may hold the others.
    fn trade_quotient(mut self) -> Option<Self> {
        let quotients =
            self.terms
                .iter()
                .enumerate()
                .filter_map(|(at, term)| match &term.factors[..] {
                    [atom] => Some((atom.depth(), at, atom.as_quotient()?)),
                    _ => None,
                });
        let (_, at, (dividend, divisor)) = quotients.max_by_key(|&(depth, ..)| depth)?;
        let mut dividend = dividend.terms();
        let coefficient = self.terms.remove(at).coefficient;
        for (terms, factor) in [(&mut self.terms, divisor), (&mut dividend, coefficient)] {
            for term in terms {
                term.coefficient = term.coefficient.checked_mul(factor)?;
            }
        }
        self.terms.append(&mut dividend);
        let remainder = mul((1 - divisor, 0), (coefficient, coefficient));
        Some(Self {
            terms: collect_like_terms(self.terms)?,
            remainders: add(mul(self.remainders, (divisor, divisor)), remainder),
            scale: self.scale.checked_mul(divisor)?,
        })
    }

    fn bounds(&self) -> Bounds {
        let (low, high) = add(term_by_term(&self.terms), self.remainders);
        // The sum is whole, so both ends round inwards.
        let low = if low == i64::MIN {
            low
        } else {
            (low - 1).div_euclid(self.scale) + 1
        };
        let high = if high == i64::MAX {
            high
        } else {
            high.div_euclid(self.scale)
        };
        (low, high)
    }
}

fn intersect(a: Bounds, b: Bounds) -> Bounds {
    (a.0.max(b.0), a.1.min(b.1))
}

/// Bounds `rest + c * min(a, b)` through `rest + c * a` and `rest + c * b`, in which terms may cancel:
/// `n - max(n - 1, 0)` is at most 1 however large `n` is.
fn by_cases(terms: &[Term]) -> Option<Bounds> {
    let (at, function, arguments) = terms.iter().enumerate().find_map(|(at, term)| match &term
        .factors[..]
    {
        [Atom::Call(function @ (Function::Min | Function::Max), arguments)] => {
            Some((at, function, arguments))
        }
        _ => None,
    })?;
    let mut rest = terms.to_vec();
    let coefficient = rest.remove(at).coefficient;
    let rest = Dim::from_terms(rest);
    let [a, b] = [0, 1].map(|side| (&rest + &arguments[side] * coefficient).bounds());
    let pick = if (*function == Function::Min) == (coefficient > 0) {
        i64::min
    } else {
        i64::max
    };
    Some((pick(a.0, b.0), pick(a.1, b.1)))
}

fn of_atom(atom: &Atom) -> Bounds {
    let (function, arguments) = match atom {
        Atom::Symbol(symbol) => return symbol.0.bounds,
        Atom::Derived(derived) => return derived.definition.bounds(),
        Atom::Call(function, arguments) => (function, arguments),
    };
    let [a, b] = [2, 1].map(|back| arguments[arguments.len() - back].bounds());
    match function {
        Function::Min => (a.0.min(b.0), a.1.min(b.1)),
        Function::Max => (a.0.max(b.0), a.1.max(b.1)),
        Function::Less => (0, 1),
        Function::TimesF32 => {
            let scale = |end: i64, none: i64| {
                if end == none {
                    none
                } else {
                    times_f32(end, b.0).unwrap_or(none)
                }
            };
            (scale(a.0, i64::MIN), scale(a.1, i64::MAX))
        }
        Function::Broadcast | Function::Select => (a.0.min(b.0), a.1.max(b.1)),
        Function::FloorDiv if b.0 >= 0 => {
            let (least, most) = (b.0.max(1), b.1.max(1));
            let divide = |n: i64, by: i64| {
                if n == i64::MIN || n == i64::MAX {
                    n
                } else {
                    n.div_euclid(by)
                }
            };
            let low = if a.0 == i64::MAX {
                0
            } else {
                divide(a.0, least).min(divide(a.0, most))
            };
            (
                low,
                if a.1 == i64::MIN {
                    0
                } else {
                    divide(a.1, least).max(divide(a.1, most))
                },
            )
        }
        // Whatever its sign, a whole divisor makes nothing larger.
        Function::FloorDiv => mul(a, (-1, 1)),
    }
}

fn add(a: Bounds, b: Bounds) -> Bounds {
    let sum = |x: i64, y: i64, none: i64| {
        if x == none || y == none {
            none
        } else {
            x.saturating_add(y)
        }
    };
    (sum(a.0, b.0, i64::MIN), sum(a.1, b.1, i64::MAX))
}

fn mul(a: Bounds, b: Bounds) -> Bounds {
    // The one product that saturation gets wrong: `i64::MAX * -1` would be a bound, and must be none.
    let product = |x: i64, y: i64| match x.saturating_mul(y) {
        product if product == -i64::MAX && (x == -1 || y == -1) => i64::MIN,
        product => product,
    };
    let corners = [
        product(a.0, b.0),
        product(a.0, b.1),
        product(a.1, b.0),
        product(a.1, b.1),
    ];
    corners
        .into_iter()
        .fold((i64::MAX, i64::MIN), |(low, high), corner| {
            (low.min(corner), high.max(corner))
        })
}
