//! The operations on dimensions that are not polynomial.

use super::{Atom, Dim, Function, Term};

/// The largest divisor that nested quotients are merged into, which leaves their dividend room in 64 bits.
const MAX_MERGED_DIVISOR: i64 = 1 << 31;

/// A number within this of zero may leave its clamp, since small sums of it cannot overflow.
const MODERATE: i64 = 1 << 48;

impl Dim {
    /// The smaller of the two.
    pub fn minimum(&self, other: impl Into<Dim>) -> Dim {
        self.extreme(Function::Min, other.into())
    }

    /// The larger of the two.
    pub fn maximum(&self, other: impl Into<Dim>) -> Dim {
        self.extreme(Function::Max, other.into())
    }

    /// The quotient, rounded down.
    pub fn floor_div(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        if !self.is_valid() || !divisor.is_valid() || divisor == 0 {
            return Dim::INVALID;
        }
        if let Some(quotient) = self.exact_div(&divisor) {
            return quotient;
        }
        match divisor.as_const() {
            Some(divisor) if divisor > 0 && self.as_const().is_none() => {
                self.floor_div_by_const(divisor)
            }
            _ => Function::FloorDiv.call(&[self.clone(), divisor]),
        }
    }

    /// The quotient by a positive divisor, rounded up.
    pub fn ceil_div(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        if self.as_const().is_some() {
            -(-self).floor_div(divisor)
        } else {
            (self - 1).floor_div(divisor) + 1
        }
    }

    /// The product with a finite, positive `factor` as `f32` arithmetic gives it, rounded toward zero. No fraction
    /// can say this: 10 times 0.7 is 7, but 90 times 1.3 is 116.
    pub fn times_f32(&self, factor: f32) -> Dim {
        if !factor.is_finite() || factor <= 0.0 {
            return Dim::INVALID;
        }
        Function::TimesF32.call(&[self.clone(), i64::from(factor.to_bits()).into()])
    }

    /// 1 if `self < other`, else 0.
    pub fn less(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        if other.is_at_most(self) {
            Dim::ZERO
        } else if (self + 1).is_at_most(&other) {
            Dim::ONE
        } else {
            Function::Less.call(&[self.clone(), other])
        }
    }

    /// 1 if the two are equal, else 0.
    pub fn equals(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        Dim::ONE - self.less(&other) - other.less(self)
    }

    /// `then` if `self` is not zero, else `otherwise`. Only the chosen one is evaluated.
    pub fn select(&self, then: impl Into<Dim>, otherwise: impl Into<Dim>) -> Dim {
        let (then, otherwise) = (then.into(), otherwise.into());
        if *self == 0 {
            otherwise
        } else if then == otherwise || self.lower_bound() > 0 || self.upper_bound() < 0 {
            then
        } else {
            Function::Select.call(&[self.clone(), then, otherwise])
        }
    }

    /// The length that two axes broadcast to, given that they are equal or one of them is 1.
    pub fn broadcast(&self, other: &Dim) -> Dim {
        for (a, b) in [(self, other), (other, self)] {
            if a == b
                || *b == 1
                || a.lower_bound() > 1
                || *a == 0
                || a.mentions(Function::Broadcast, b)
            {
                // Of two lengths that are both past 1, a constant says more.
                return if b.as_const().is_some_and(|length| length > 1) {
                    b
                } else {
                    a
                }
                .clone();
            }
        }
        for (a, b) in [(self, other), (other, self)] {
            // No length is negative, and the first element of an axis, if it has one, broadcasts to that axis.
            if a.as_const().is_none() && (a.maximum(0) == *b || a.minimum(1) == *b) {
                return a.clone();
            }
        }
        Function::Broadcast.call(&[self.min(other).clone(), self.max(other).clone()])
    }

    /// Whether it is certain to be zero whenever `other` is.
    pub fn vanishes_with(&self, other: &Dim) -> bool {
        if self == other || *self == 0 {
            return true;
        }
        // Without its coefficient a product is zero just as often.
        let divisor = match &other.terms()[..] {
            [term] => Dim::from_terms(vec![Term {
                factors: term.factors.clone(),
                coefficient: 1,
            }]),
            _ => other.clone(),
        };
        self.exact_div(&divisor).is_some()
    }

    /// An expression that equals this one wherever `other` is zero, and has a bound if one is found: where
    /// `div(n, 16)` is zero, `n` is `n - 16 * div(n, 16)`, which is at most 15.
    pub fn where_zero(&self, other: &Dim) -> Dim {
        let divisor = other
            .as_shifted_atom()
            .and_then(|(atom, _)| Some(atom.as_quotient()?.1));
        let reduced = self - other * divisor.unwrap_or(1);
        if reduced.upper_bound() < i64::MAX && reduced.lower_bound() > i64::MIN {
            reduced
        } else {
            self.clone()
        }
    }

    /// Whether a condition chooses a value of at most `limit` for it, or is subtracted from it to that end.
    pub fn chooses_at_most(&self, limit: i64) -> bool {
        let is_chosen = |dim: &Dim| dim.upper_bound() <= limit || dim.chooses_at_most(limit);
        let chooses = |term: &Term| {
            term.factors.iter().any(|atom| match atom {
                Atom::Call(Function::Less, _) => term.coefficient < 0 && self.lower_bound() < limit,
                Atom::Call(Function::Select, arguments) => arguments[1..].iter().any(is_chosen),
                _ => false,
            })
        };
        self.terms().iter().any(chooses)
    }

    fn extreme(&self, function: Function, other: Dim) -> Dim {
        for (a, b) in [(self, &other), (&other, self)] {
            let (low, high) = if function == Function::Min {
                (a, b)
            } else {
                (b, a)
            };
            if low.is_at_most(high) || a.mentions(function, b) {
                return a.clone();
            }
        }
        for (a, b) in [(self, &other), (&other, self)] {
            // The tighter of two clamps is enough: `max(max(n, 0) - 2, 0)` is `max(n - 2, 0)`.
            if let (Some((free, inner)), Some(outer)) = (a.as_clamp(function), b.as_const())
                && if function == Function::Min {
                    outer <= inner
                } else {
                    outer >= inner
                }
            {
                return free.extreme(function, b.clone());
            }
        }
        function.call(&[self.min(&other).clone(), self.max(&other).clone()])
    }

    /// `x` and `limit`, if this is `function` of the two once a constant that is added to it is taken inside.
    fn as_clamp(&self, function: Function) -> Option<(Dim, i64)> {
        let (Atom::Call(own, arguments), added) = self.as_shifted_atom()? else {
            return None;
        };
        let limit = arguments[0].as_const().filter(|_| own == function)?;
        let free = &arguments[1] + added;
        let is_moderate = match function {
            Function::Min => free.upper_bound() < MODERATE,
            _ => free.lower_bound() > -MODERATE,
        };
        is_moderate.then_some((free, limit.checked_add(added)?))
    }

    /// The atom and the constant, if this is their sum.
    fn as_shifted_atom(&self) -> Option<(Atom, i64)> {
        let terms = self.terms();
        let (added, term) = match &terms[..] {
            [term] => (0, term),
            [constant, term] if constant.factors.is_empty() => (constant.coefficient, term),
            _ => return None,
        };
        let [atom] = &term.factors[..] else {
            return None;
        };
        (term.coefficient == 1).then(|| (atom.clone(), added))
    }

    /// Whether this is `function` of `argument` and something else, at any depth.
    fn mentions(&self, function: Function, argument: &Dim) -> bool {
        matches!(self.as_atom(), Some(Atom::Call(outer, arguments))
            if *outer == function && arguments.iter().any(|dim| dim == argument || dim.mentions(function, argument)))
    }

    /// The quotient, if nothing remains. A product that has been named still has its factors.
    fn exact_div(&self, divisor: &Dim) -> Option<Dim> {
        let plain = self.long_division(divisor);
        if plain.is_some() || divisor.as_const().is_some() || self.derived_parts().is_empty() {
            return plain;
        }
        self.with_products_spelled_out()
            .long_division(&divisor.with_products_spelled_out())
    }

    /// Long division of polynomials, if nothing remains.
    fn long_division(&self, divisor: &Dim) -> Option<Dim> {
        const MAX_STEPS: usize = 32;
        let leading = |dim: &Dim| {
            dim.terms()
                .into_iter()
                .max_by_key(|t| (t.factors.len(), t.factors.clone()))
        };
        let lead = leading(divisor)?;
        let (mut quotient, mut rest) = (Dim::ZERO, self.clone());
        for _ in 0..MAX_STEPS {
            if rest == 0 {
                return Some(quotient);
            }
            let step = Dim::from_terms(vec![leading(&rest)?.divided_by(&lead)?]);
            (rest, quotient) = (rest - &step * divisor, quotient + step);
        }
        None
    }

    /// Takes whole multiples out of the division, so that `(n + 3) / 2` and `(n + 1) / 2 + 1` are one form.
    fn floor_div_by_const(&self, divisor: i64) -> Dim {
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for Term {
            factors,
            coefficient,
        } in self.terms()
        {
            let splits = factors.is_empty() || coefficient % divisor == 0;
            let taken = if splits {
                coefficient.div_euclid(divisor)
            } else {
                0
            };
            whole.push(Term {
                factors: factors.clone(),
                coefficient: taken,
            });
            rest.push(Term {
                factors,
                coefficient: if splits {
                    coefficient.rem_euclid(divisor)
                } else {
                    coefficient
                },
            });
        }
        Dim::from_terms(whole) + Dim::from_terms(rest).quotient(divisor)
    }

    /// The quotient of a sum that holds no multiple of `divisor`: `div(div(n, 2) + 1, 2)` is `div(n + 2, 4)`.
    fn quotient(&self, divisor: i64) -> Dim {
        if let Some((atom @ Atom::Call(..), added)) = self.as_shifted_atom()
            && let Some((dividend, inner)) = atom.as_quotient()
            && let Some(merged) = inner
                .checked_mul(divisor)
                .filter(|&merged| merged <= MAX_MERGED_DIVISOR)
        {
            return (dividend + added * inner).floor_div(merged);
        }
        Function::FloorDiv.call(&[self.clone(), divisor.into()])
    }
}

impl Atom {
    /// The two values of a choice, if this is one or stands for one.
    pub(super) fn alternatives(&self) -> Option<&[Dim]> {
        match self {
            Self::Call(Function::Select, arguments) => Some(&arguments[1..]),
            Self::Derived(derived) => derived.definition.as_atom()?.alternatives(),
            _ => None,
        }
    }

    /// The dividend and the divisor, if this is a quotient by a positive constant or stands for one.
    pub(super) fn as_quotient(&self) -> Option<(&Dim, i64)> {
        match self {
            Self::Call(Function::FloorDiv, arguments) => Some((
                &arguments[0],
                arguments[1].as_const().filter(|&divisor| divisor > 0)?,
            )),
            Self::Derived(derived) => derived.definition.as_atom()?.as_quotient(),
            _ => None,
        }
    }
}

impl Term {
    fn divided_by(mut self, divisor: &Term) -> Option<Term> {
        for factor in &divisor.factors {
            self.factors
                .remove(self.factors.iter().position(|own| own == factor)?);
        }
        let exact = self.coefficient.checked_rem(divisor.coefficient)? == 0;
        exact.then(|| Term {
            factors: self.factors,
            coefficient: self.coefficient / divisor.coefficient,
        })
    }
}

impl Function {
    /// The call, simplified as far as its arguments allow.
    pub(super) fn apply(self, arguments: &[Dim]) -> Dim {
        let (a, b) = (&arguments[0], &arguments[1]);
        match self {
            Self::Min => a.minimum(b),
            Self::Max => a.maximum(b),
            Self::FloorDiv => a.floor_div(b),
            Self::Less => a.less(b),
            Self::Broadcast => a.broadcast(b),
            Self::Select => a.select(b, &arguments[2]),
            Self::TimesF32 => self.call(arguments),
        }
    }

    /// The call as it stands, or its value if every argument is constant.
    fn call(self, arguments: &[Dim]) -> Dim {
        let needed = if self == Self::Select {
            &arguments[..1]
        } else {
            arguments
        };
        if !needed.iter().all(Dim::is_valid) {
            Dim::INVALID
        } else if arguments.iter().all(|dim| dim.as_const().is_some()) {
            self.eval(|index| arguments[index].as_const())
                .map_or(Dim::INVALID, Dim::from)
        } else {
            Dim::from_atom(Atom::Call(self, arguments.into()))
        }
    }

    pub(super) fn eval(self, argument: impl Fn(usize) -> Option<i64>) -> Option<i64> {
        let a = argument(0)?;
        Some(match self {
            Self::Min => a.min(argument(1)?),
            Self::Max => a.max(argument(1)?),
            Self::Less => (a < argument(1)?).into(),
            Self::Broadcast if a == 1 => argument(1)?,
            Self::Broadcast => a,
            Self::Select => argument(if a != 0 { 1 } else { 2 })?,
            Self::TimesF32 => times_f32(a, argument(1)?)?,
            Self::FloorDiv => {
                let b = argument(1)?;
                a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0))
            }
        })
    }
}

/// `number` times the `f32` with these `bits`, rounded toward zero. `None` if it does not fit.
pub(super) fn times_f32(number: i64, bits: i64) -> Option<i64> {
    let product = number as f32 * f32::from_bits(bits as u32);
    (product.abs() < i64::MAX as f32).then_some(product as i64)
}
