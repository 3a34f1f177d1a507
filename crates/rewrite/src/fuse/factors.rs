//! Scalar factors, and when several can become one without losing digits.

use tenure_graph::{Binary, Builder, DType, Node, Op, Value, ValueId};

use super::patterns::{binary, either_way};
use super::range::Range;
use crate::new_graph::Built;
use crate::uses::Uses;

/// The shape of a scalar.
pub(super) const SCALAR: [i64; 0] = [];

/// A constant of one element that a tensor is multiplied or divided by.
#[derive(Clone, Copy)]
pub(super) struct Factor<'g> {
    pub node: Node<'g>,
    pub tensor: Value<'g>,
    pub scalar: Value<'g>,
    divides: bool,
}

impl<'g> Factor<'g> {
    /// Matches `tensor * scalar` either way round, and `tensor / scalar`.
    pub fn of(node: Node<'g>) -> Option<Self> {
        let quotient = binary(node, Binary::Div);
        for [tensor, scalar] in either_way(node, Binary::Mul).chain(quotient) {
            let is_scalar =
                scalar.is_constant() && scalar.elements() == 1 && scalar.rank() <= tensor.rank();
            if is_scalar && scalar.dtype().is_float() && !tensor.is_constant() {
                return Some(Self {
                    node,
                    tensor,
                    scalar,
                    divides: quotient.is_some(),
                });
            }
        }
        None
    }

    /// The factor behind `value`, through views, if nothing else sees the scaled tensor.
    pub fn behind(mut value: Value<'g>, uses: &Uses<'g>) -> Option<Self> {
        loop {
            let node = uses.private_producer(value)?;
            if !node.is_view() && !matches!(node.op(), Op::Reshape(_)) {
                return Self::of(node);
            }
            value = node.operand(0);
        }
    }
}

/// The magnitudes at which a number of this type has all its digits, with a margin.
pub(super) fn safe_magnitudes(dtype: DType) -> std::ops::Range<f64> {
    match dtype {
        DType::F16 => 1e-4..6e4,
        _ => 1e-30..1e30,
    }
}

/// The factors' product, if it and each on the way are known to be [safe](safe_magnitudes).
pub(super) fn product_of(factors: &[Factor<'_>]) -> Option<f64> {
    let mut product = 1.0_f64;
    for factor in factors {
        let number = Range::of(factor.scalar)?.exact()?;
        if factor.divides {
            product /= number;
        } else {
            product *= number;
        }
        if !safe_magnitudes(factor.scalar.dtype()).contains(&product.abs()) {
            return None;
        }
    }
    Some(product)
}

/// Whether one scale can stand for the factors.
pub(super) fn can_combine(factors: &[Factor<'_>]) -> bool {
    match factors {
        // A lone multiplier is used as it is, so its value need not be known.
        [only] if !only.divides && Range::of(only.scalar).is_none() => true,
        _ => product_of(factors).is_some(),
    }
}

/// The product of `factors`, whose scalars are `scalars` in the new graph. The back end computes
/// it, once.
pub(super) fn combine(builder: &mut Builder, factors: &[Factor<'_>], scalars: &[ValueId]) -> Built {
    let mut product = builder.scalar(factors[0].scalar.dtype(), 1.0)?;
    for (factor, &scalar) in factors.iter().zip(scalars) {
        let scalar = builder.reshape(scalar, SCALAR)?;
        product = if factor.divides {
            builder.div(product, scalar)?
        } else {
            builder.mul(product, scalar)?
        };
    }
    Ok(product)
}
