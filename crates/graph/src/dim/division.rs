//! Quotients of dimensions.

use super::expression::{Atom, Dim, Function, Term};

/// The largest divisor that nested quotients are merged into, which leaves their dividend room in 64 bits.
const MAX_MERGED_DIVISOR: i64 = 1 << 31;

/// The most terms that long division looks for in a quotient.
const MAX_QUOTIENT_TERMS: usize = 32;

impl Dim {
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
            _ => Function::FloorDiv.unsimplified(&[self.clone(), divisor]),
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

    /// The quotient, if nothing remains. A product that has been named still has its factors.
    pub(super) fn exact_div(&self, divisor: &Dim) -> Option<Dim> {
        let plain = self.long_division(divisor);
        if plain.is_some() || divisor.as_const().is_some() || self.derived_parts().is_empty() {
            return plain;
        }
        self.with_products_spelled_out()
            .long_division(&divisor.with_products_spelled_out())
    }

    /// The quotient of a sum that holds no multiple of `divisor`: `div(div(n, 2) + 1, 2)` is `div(n + 2, 4)`.
    fn quotient(&self, divisor: i64) -> Dim {
        if let Some((atom @ Atom::Function(..), added)) = self.as_shifted_atom()
            && let Some((dividend, inner)) = atom.as_quotient()
            && let Some(merged) = inner.checked_mul(divisor)
            && merged <= MAX_MERGED_DIVISOR
        {
            return (dividend + added * inner).floor_div(merged);
        }
        Function::FloorDiv.unsimplified(&[self.clone(), divisor.into()])
    }

    /// Takes whole multiples out of the division, so that `(n + 3) / 2` and `(n + 1) / 2 + 1` are one form.
    fn floor_div_by_const(&self, divisor: i64) -> Dim {
        let mut whole = Vec::new();
        let mut rest = Vec::new();
        for mut term in self.terms() {
            if term.factors.is_empty() || term.coefficient % divisor == 0 {
                whole.push(Term::new(
                    term.factors.clone(),
                    term.coefficient.div_euclid(divisor),
                ));
                term.coefficient = term.coefficient.rem_euclid(divisor);
            }
            rest.push(term);
        }
        Dim::from_terms(whole) + Dim::from_terms(rest).quotient(divisor)
    }

    /// Long division of polynomials, if nothing remains.
    fn long_division(&self, divisor: &Dim) -> Option<Dim> {
        let leading = divisor.leading_term()?;
        let mut quotient = Dim::ZERO;
        let mut rest = self.clone();
        for _ in 0..MAX_QUOTIENT_TERMS {
            if rest == 0 {
                return Some(quotient);
            }
            let term = Dim::from_terms(vec![rest.leading_term()?.divided_by(&leading)?]);
            rest = rest - &term * divisor;
            quotient = quotient + term;
        }
        None
    }

    /// The term of the highest degree, and of those the last in order.
    fn leading_term(&self) -> Option<Term> {
        self.terms()
            .into_iter()
            .max_by_key(|term| term.factors.len())
    }

    /// The same value, with the definitions of those of its factors that name a product of lengths.
    fn with_products_spelled_out(&self) -> Dim {
        let mut sum = Dim::ZERO;
        for term in self.terms() {
            let product: Dim = term.factors.into_iter().map(Atom::spelled_out).product();
            sum = sum + product * term.coefficient;
        }
        sum
    }

    fn has_product(&self) -> bool {
        self.terms().iter().any(|term| term.factors.len() > 1)
    }
}

impl Atom {
    /// The dividend and the divisor, if this is a quotient by a positive constant or stands for one.
    pub(super) fn as_quotient(&self) -> Option<(&Dim, i64)> {
        match self {
            Self::Function(Function::FloorDiv, arguments) => {
                let divisor = arguments[1].as_const()?;
                (divisor > 0).then_some((&arguments[0], divisor))
            }
            Self::Derived(derived) => derived.definition.as_atom()?.as_quotient(),
            _ => None,
        }
    }

    fn spelled_out(self) -> Dim {
        match self {
            Self::Derived(derived) if derived.definition.has_product() => {
                derived.definition.clone()
            }
            atom => Dim::from_atom(atom),
        }
    }
}

impl Term {
    /// The quotient, if nothing remains.
    fn divided_by(mut self, divisor: &Term) -> Option<Term> {
        for factor in &divisor.factors {
            let at = self.factors.iter().position(|own| own == factor)?;
            self.factors.remove(at);
        }
        if self.coefficient.checked_rem(divisor.coefficient)? != 0 {
            return None;
        }
        self.coefficient /= divisor.coefficient;
        Some(self)
    }
}
