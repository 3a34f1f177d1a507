//! The least and the most that an expression can be.
//!
//! Bounds are sound but not always tight. `i64::MIN` and `i64::MAX` stand for no bound.

use super::{Atom, Dim, Function, Repr, Term};

type Bounds = (i64, i64);

/// Sums up to this weight are also bounded case by case, which doubles the work for each `min` or `max`.
const MAX_SPLIT_WEIGHT: u32 = 28;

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

    fn bounds(&self) -> Bounds {
        match &self.0 {
            Repr::Const(value) => (*value, *value),
            Repr::Sum(sum) => sum.bounds,
            Repr::Invalid => (i64::MIN, i64::MAX),
        }
    }
}

pub(super) fn of_sum(terms: &[Term], weight: u32) -> Bounds {
    let of_term =
        |term: &Term| term.factors.iter().map(of_atom).fold((term.coefficient, term.coefficient), mul);
    let plain = terms.iter().map(of_term).fold((0, 0), add);
    let split = (terms.len() > 1 && weight <= MAX_SPLIT_WEIGHT).then(|| by_cases(terms)).flatten();
    split.map_or(plain, |split| (plain.0.max(split.0), plain.1.min(split.1)))
}

/// Bounds `rest + c * min(a, b)` through `rest + c * a` and `rest + c * b`, in which terms may cancel:
/// `n - max(n - 1, 0)` is at most 1 however large `n` is.
fn by_cases(terms: &[Term]) -> Option<Bounds> {
    let (at, function, arguments) =
        terms.iter().enumerate().find_map(|(at, term)| match &term.factors[..] {
            [Atom::Call(function @ (Function::Min | Function::Max), arguments)] => {
                Some((at, function, arguments))
            }
            _ => None,
        })?;
    let mut rest = terms.to_vec();
    let coefficient = rest.remove(at).coefficient;
    let rest = Dim::from_terms(rest);
    let [a, b] = [0, 1].map(|side| (&rest + &arguments[side] * coefficient).bounds());
    let pick = if (*function == Function::Min) == (coefficient > 0) { i64::min } else { i64::max };
    Some((pick(a.0, b.0), pick(a.1, b.1)))
}

fn of_atom(atom: &Atom) -> Bounds {
    let (function, arguments) = match atom {
        Atom::Symbol(symbol) => return symbol.0.bounds,
        Atom::Call(function, arguments) => (function, arguments),
    };
    let [a, b] = [2, 1].map(|back| arguments[arguments.len() - back].bounds());
    match function {
        Function::Min => (a.0.min(b.0), a.1.min(b.1)),
        Function::Max => (a.0.max(b.0), a.1.max(b.1)),
        Function::Less => (0, 1),
        Function::Broadcast | Function::Select => (a.0.min(b.0), a.1.max(b.1)),
        Function::FloorDiv if b.0 >= 0 => {
            let (least, most) = (b.0.max(1), b.1.max(1));
            let divide = |n: i64, by: i64| if n == i64::MIN || n == i64::MAX { n } else { n.div_euclid(by) };
            let low = if a.0 == i64::MAX { 0 } else { divide(a.0, least).min(divide(a.0, most)) };
            (low, if a.1 == i64::MIN { 0 } else { divide(a.1, least).max(divide(a.1, most)) })
        }
        Function::FloorDiv => (i64::MIN, i64::MAX),
    }
}

fn add(a: Bounds, b: Bounds) -> Bounds {
    let sum = |x: i64, y: i64, none: i64| if x == none || y == none { none } else { x.saturating_add(y) };
    (sum(a.0, b.0, i64::MIN), sum(a.1, b.1, i64::MAX))
}

fn mul(a: Bounds, b: Bounds) -> Bounds {
    // The one product that saturation gets wrong: `i64::MAX * -1` would be a bound, and must be none.
    let product = |x: i64, y: i64| match x.saturating_mul(y) {
        product if product == -i64::MAX && (x == -1 || y == -1) => i64::MIN,
        product => product,
    };
    let corners = [product(a.0, b.0), product(a.0, b.1), product(a.1, b.0), product(a.1, b.1)];
    corners.into_iter().fold((i64::MAX, i64::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}
