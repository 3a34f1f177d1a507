//! The operations on dimensions that are not polynomial.

use super::{Atom, Dim, Function, Term};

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
            Some(divisor) if divisor > 0 && self.as_const().is_none() => self.floor_div_by_const(divisor),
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
            if a == b || *b == 1 || a.lower_bound() > 1 || *a == 0 || a.mentions(Function::Broadcast, b) {
                // Of two lengths that are both past 1, a constant says more.
                return if b.as_const().is_some_and(|length| length > 1) { b } else { a }.clone();
            }
        }
        Function::Broadcast.call(&[self.min(other).clone(), self.max(other).clone()])
    }

    fn extreme(&self, function: Function, other: Dim) -> Dim {
        for (a, b) in [(self, &other), (&other, self)] {
            let (low, high) = if function == Function::Min { (a, b) } else { (b, a) };
            if low.is_at_most(high) || a.mentions(function, b) {
                return a.clone();
            }
        }
        function.call(&[self.min(&other).clone(), self.max(&other).clone()])
    }

    /// Whether this is `function` of `argument` and something else, at any depth.
    fn mentions(&self, function: Function, argument: &Dim) -> bool {
        matches!(self.as_atom(), Some(Atom::Call(outer, arguments))
            if *outer == function && arguments.iter().any(|dim| dim == argument || dim.mentions(function, argument)))
    }

    /// Long division of polynomials, if nothing remains.
    fn exact_div(&self, divisor: &Dim) -> Option<Dim> {
        const MAX_STEPS: usize = 32;
        let leading =
            |dim: &Dim| dim.terms().into_iter().max_by_key(|t| (t.factors.len(), t.factors.clone()));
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
        for Term { factors, coefficient } in self.terms() {
            let splits = factors.is_empty() || coefficient % divisor == 0;
            let taken = if splits { coefficient.div_euclid(divisor) } else { 0 };
            whole.push(Term { factors: factors.clone(), coefficient: taken });
            rest.push(Term {
                factors,
                coefficient: if splits { coefficient.rem_euclid(divisor) } else { coefficient },
            });
        }
        Dim::from_terms(whole) + Function::FloorDiv.call(&[Dim::from_terms(rest), divisor.into()])
    }
}

impl Term {
    fn divided_by(mut self, divisor: &Term) -> Option<Term> {
        for factor in &divisor.factors {
            self.factors.remove(self.factors.iter().position(|own| own == factor)?);
        }
        let exact = self.coefficient.checked_rem(divisor.coefficient)? == 0;
        exact.then(|| Term { factors: self.factors, coefficient: self.coefficient / divisor.coefficient })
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
        }
    }

    /// The call as it stands, or its value if every argument is constant.
    fn call(self, arguments: &[Dim]) -> Dim {
        let needed = if self == Self::Select { &arguments[..1] } else { arguments };
        if !needed.iter().all(Dim::is_valid) {
            Dim::INVALID
        } else if arguments.iter().all(|dim| dim.as_const().is_some()) {
            self.eval(|index| arguments[index].as_const()).map_or(Dim::INVALID, Dim::from)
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
            Self::FloorDiv => {
                let b = argument(1)?;
                a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0))
            }
        })
    }
}
