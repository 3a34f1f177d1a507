//! Sums and products of dimensions.

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use super::expression::{Dim, MAX_WEIGHT, Repr, Term};

fn add(a: &Dim, b: &Dim) -> Dim {
    match (&a.0, &b.0) {
        (Repr::Invalid, _) | (_, Repr::Invalid) => Dim::INVALID,
        (Repr::Const(a), Repr::Const(b)) => a.checked_add(*b).map_or(Dim::INVALID, Dim::from),
        (Repr::Const(0), _) => b.clone(),
        (_, Repr::Const(0)) => a.clone(),
        _ => Dim::from_terms([a.terms(), b.terms()].concat()),
    }
}

fn sub(a: &Dim, b: &Dim) -> Dim {
    match (&a.0, &b.0) {
        (Repr::Const(a), Repr::Const(b)) => a.checked_sub(*b).map_or(Dim::INVALID, Dim::from),
        _ => add(a, &-b),
    }
}

fn mul(a: &Dim, b: &Dim) -> Dim {
    match (&a.0, &b.0) {
        (Repr::Invalid, _) | (_, Repr::Invalid) => Dim::INVALID,
        (Repr::Const(a), Repr::Const(b)) => a.checked_mul(*b).map_or(Dim::INVALID, Dim::from),
        (Repr::Const(1), _) => b.clone(),
        (_, Repr::Const(1)) => a.clone(),
        _ => multiply_out(&a.terms(), &b.terms()).map_or(Dim::INVALID, Dim::from_terms),
    }
}

fn multiply_out(left: &[Term], right: &[Term]) -> Option<Vec<Term>> {
    if left.len() * right.len() > MAX_WEIGHT as usize {
        return None;
    }

    let mut products = Vec::with_capacity(left.len() * right.len());
    for a in left {
        for b in right {
            let mut factors = a.factors.clone();
            factors.extend(b.factors.iter().cloned());
            factors.sort_unstable();
            products.push(Term::new(
                factors,
                a.coefficient.checked_mul(b.coefficient)?,
            ));
        }
    }
    Some(products)
}

macro_rules! operators {
    ($($name:ident::$method:ident),*) => {$(
        impl<T: Into<Dim>> $name<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                $method(self, &other.into())
            }
        }

        impl<T: Into<Dim>> $name<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                $method(&self, &other.into())
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul);

impl Neg for &Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        self * -1
    }
}

impl Neg for Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        -&self
    }
}

impl<T: Into<Dim>> Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(items: I) -> Dim {
        items.fold(Dim::ZERO, Add::add)
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(items: I) -> Dim {
        items.fold(Dim::ONE, Mul::mul)
    }
}
