//! The operations on dimensions that are not polynomial.

use super::expression::{Atom, Dim, Function, Term};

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

    /// The product with a finite, positive `factor` as `f32` arithmetic gives it, rounded toward zero. No fraction
    /// can say this: 10 times 0.7 is 7, but 90 times 1.3 is 116.
    pub fn times_f32(&self, factor: f32) -> Dim {
        if !factor.is_finite() || factor <= 0.0 {
            return Dim::INVALID;
        }
        Function::TimesF32.unsimplified(&[self.clone(), i64::from(factor.to_bits()).into()])
    }

    /// 1 if `self < other`, else 0.
    pub fn less(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        if other.is_at_most(self) {
            Dim::ZERO
        } else if (self + 1).is_at_most(&other) {
            Dim::ONE
        } else {
            Function::Less.unsimplified(&[self.clone(), other])
        }
    }

    /// 1 if the two are equal, else 0.
    pub fn equals(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        Dim::ONE - self.less(&other) - other.less(self)
    }

    /// `then` if `self` is not zero, else `otherwise`. Only the chosen one is evaluated.
    pub fn select(&self, then: impl Into<Dim>, otherwise: impl Into<Dim>) -> Dim {
        let then = then.into();
        let otherwise = otherwise.into();
        if *self == 0 {
            otherwise
        } else if then == otherwise || self.lower_bound() > 0 || self.upper_bound() < 0 {
            then
        } else {
            Function::Select.unsimplified(&[self.clone(), then, otherwise])
        }
    }

    /// The length that two axes broadcast to, given that they are equal or one of them is 1.
    pub fn broadcast(&self, other: &Dim) -> Dim {
        for (a, b) in [(self, other), (other, self)] {
            let decides = a == b
                || *b == 1
                || a.lower_bound() > 1
                || *a == 0
                || a.mentions(Function::Broadcast, b);
            if !decides {
                continue;
            }
            // Of two lengths that are both past 1, a constant says more.
            return match b.as_const() {
                Some(2..) => b.clone(),
                _ => a.clone(),
            };
        }
        for (a, b) in [(self, other), (other, self)] {
            // No length is negative, and the first element of an axis, if it has one, broadcasts to that axis.
            if a.as_const().is_none() && (a.maximum(0) == *b || a.minimum(1) == *b) {
                return a.clone();
            }
        }
        Function::Broadcast.commuted(self, other)
    }

    /// Whether it is certain to be zero whenever `other` is.
    pub fn vanishes_with(&self, other: &Dim) -> bool {
        if self == other || *self == 0 {
            return true;
        }
        // Without its coefficient a product is zero just as often.
        let divisor = match &other.terms()[..] {
            [term] => Dim::from_terms(vec![Term::new(term.factors.clone(), 1)]),
            _ => other.clone(),
        };
        self.exact_div(&divisor).is_some()
    }

    /// An expression that equals this one wherever `other` is zero, and has a bound if one is found: where
    /// `div(n, 16)` is zero, `n` is `n - 16 * div(n, 16)`, which is at most 15.
    pub fn where_zero(&self, other: &Dim) -> Dim {
        let mut multiple = 1;
        if let Some((atom, _)) = other.as_shifted_atom()
            && let Some((_, divisor)) = atom.as_quotient()
        {
            multiple = divisor;
        }
        let reduced = self - other * multiple;
        if reduced.upper_bound() < i64::MAX && reduced.lower_bound() > i64::MIN {
            reduced
        } else {
            self.clone()
        }
    }

    /// Whether a condition chooses a value of at most `limit` for it, or is subtracted from it to that end.
    pub fn chooses_at_most(&self, limit: i64) -> bool {
        let is_chosen = |dim: &Dim| dim.upper_bound() <= limit || dim.chooses_at_most(limit);
        for term in self.terms() {
            for atom in &term.factors {
                let chooses = match atom {
                    Atom::Function(Function::Less, _) => {
                        term.coefficient < 0 && self.lower_bound() < limit
                    }
                    Atom::Function(Function::Select, arguments) => {
                        arguments[1..].iter().any(is_chosen)
                    }
                    _ => false,
                };
                if chooses {
                    return true;
                }
            }
        }
        false
    }

    fn extreme(&self, function: Function, other: Dim) -> Dim {
        for (a, b) in [(self, &other), (&other, self)] {
            if function.prefers(a, b) || a.mentions(function, b) {
                return a.clone();
            }
        }
        for (a, b) in [(self, &other), (&other, self)] {
            // The tighter of two clamps is enough: `max(max(n, 0) - 2, 0)` is `max(n - 2, 0)`.
            if b.as_const().is_some()
                && let Some((free, inner)) = a.as_clamp(function)
                && function.prefers(b, &inner.into())
            {
                return free.extreme(function, b.clone());
            }
        }
        function.commuted(self, &other)
    }

    /// `x` and `limit`, if this is `function` of the two once a constant that is added to it is taken inside.
    fn as_clamp(&self, function: Function) -> Option<(Dim, i64)> {
        let (Atom::Function(own, arguments), added) = self.as_shifted_atom()? else {
            return None;
        };
        if own != function {
            return None;
        }

        // A constant sorts before any other argument.
        let limit = arguments[0].as_const()?;
        let free = &arguments[1] + added;
        let is_moderate = match function {
            Function::Min => free.upper_bound() < MODERATE,
            _ => free.lower_bound() > -MODERATE,
        };
        is_moderate.then_some((free, limit.checked_add(added)?))
    }

    /// The atom and the constant, if this is their sum.
    pub(super) fn as_shifted_atom(&self) -> Option<(Atom, i64)> {
        let terms = self.terms();
        let (added, term) = match &terms[..] {
            [term] => (0, term),
            [constant, term] if constant.factors.is_empty() => (constant.coefficient, term),
            _ => return None,
        };
        if term.coefficient != 1 {
            return None;
        }
        Some((term.only_factor()?.clone(), added))
    }

    /// Whether this is `function` of `argument` and something else, at any depth.
    fn mentions(&self, function: Function, argument: &Dim) -> bool {
        let Some(Atom::Function(outer, arguments)) = self.as_atom() else {
            return false;
        };
        *outer == function
            && arguments
                .iter()
                .any(|dim| dim == argument || dim.mentions(function, argument))
    }
}

impl Atom {
    /// The two values of a choice, if this is one or stands for one.
    pub(super) fn alternatives(&self) -> Option<&[Dim]> {
        match self {
            Self::Function(Function::Select, arguments) => Some(&arguments[1..]),
            Self::Derived(derived) => derived.definition.as_atom()?.alternatives(),
            _ => None,
        }
    }
}

impl Function {
    /// The function of these arguments, simplified as far as they allow.
    pub(super) fn apply(self, arguments: &[Dim]) -> Dim {
        let a = &arguments[0];
        let b = &arguments[1];
        match self {
            Self::Min => a.minimum(b),
            Self::Max => a.maximum(b),
            Self::FloorDiv => a.floor_div(b),
            Self::Less => a.less(b),
            Self::Broadcast => a.broadcast(b),
            Self::Select => a.select(b, &arguments[2]),
            Self::TimesF32 => self.unsimplified(arguments),
        }
    }

    /// Whether this function, `Min` or `Max`, is certain to give `a` of the two.
    fn prefers(self, a: &Dim, b: &Dim) -> bool {
        match self {
            Self::Min => a.is_at_most(b),
            _ => b.is_at_most(a),
        }
    }

    /// The function of two arguments whose order does not matter, in the one order that compares equal.
    fn commuted(self, a: &Dim, b: &Dim) -> Dim {
        self.unsimplified(&[a.min(b).clone(), a.max(b).clone()])
    }

    /// The function of these arguments as it stands, or its value if they are all constant.
    pub(super) fn unsimplified(self, arguments: &[Dim]) -> Dim {
        // The side of a choice that is not taken may be invalid.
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
            Dim::from_atom(Atom::Function(self, arguments.into()))
        }
    }
}
