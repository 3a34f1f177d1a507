//! Small matchers that the fusions share.

use tenure_graph::{
    Binary, Builder, DType, Node, Op, Target, TensorType, Term, Unary, Value, ValueId,
};

use super::range::Range;
use crate::edits::Built;
use crate::uses::Uses;

/// The one operation of an elementwise node.
pub(super) fn term(node: Node<'_>) -> Option<Term> {
    if let Op::Map(map) = node.op() {
        map.0.as_single()
    } else {
        None
    }
}

pub(super) fn unary(node: Node<'_>, function: Unary) -> Option<Value<'_>> {
    (term(node)? == Term::Unary(function, 0)).then(|| node.operand(0))
}

pub(super) fn binary(node: Node<'_>, function: Binary) -> Option<[Value<'_>; 2]> {
    (term(node)? == Term::Binary(function, 0, 1)).then(|| [node.operand(0), node.operand(1)])
}

/// The operands of a commutative function, both ways round.
pub(super) fn either_way(node: Node<'_>, function: Binary) -> impl Iterator<Item = [Value<'_>; 2]> {
    binary(node, function)
        .into_iter()
        .flat_map(|[a, b]| [[a, b], [b, a]])
}

/// What `node` combines `value` with, if the result has the shape of `value`.
pub(super) fn partner<'g>(node: Node<'g>, function: Binary, value: Value<'g>) -> Option<Value<'g>> {
    let [_, other] = either_way(node, function).find(|[own, _]| *own == value)?;
    (node.result(0).shape() == value.shape()).then_some(other)
}

/// The number in a floating-point weight of one element.
pub(super) fn literal(value: Value<'_>) -> Option<f64> {
    value.as_scalar().filter(|_| value.elements() == 1)
}

/// Whether `vector` broadcasts against `tensor` with one element for each position of `axis`.
pub(super) fn runs_along(vector: Value<'_>, tensor: Value<'_>, axis: usize) -> bool {
    let own_axis = (axis + vector.rank()).checked_sub(tensor.rank());
    let expected = |at| {
        if Some(at) == own_axis {
            tensor.dim(axis)
        } else {
            1.into()
        }
    };
    own_axis.is_some() && (0..vector.rank()).all(|at| vector.dim(at) == expected(at))
}

/// A constant of one element that a tensor is multiplied or divided by.
#[derive(Clone, Copy)]
pub(super) struct Factor<'g> {
    pub node: Node<'g>,
    pub tensor: Value<'g>,
    pub scalar: Value<'g>,
    pub divides: bool,
}

impl<'g> Factor<'g> {
    pub fn of(node: Node<'g>) -> Option<Self> {
        let products = either_way(node, Binary::Mul).map(|pair| (pair, false));
        products
            .chain(binary(node, Binary::Div).map(|pair| (pair, true)))
            .find_map(|([tensor, scalar], divides)| {
                let is_scalar = scalar.is_constant()
                    && scalar.elements() == 1
                    && scalar.rank() <= tensor.rank();
                (is_scalar && scalar.dtype().is_float() && !tensor.is_constant()).then_some(Self {
                    node,
                    tensor,
                    scalar,
                    divides,
                })
            })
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

/// The magnitudes at which a number of this type has all its digits, with some room to spare.
pub(super) fn safe_magnitudes(dtype: DType) -> std::ops::Range<f64> {
    if dtype == DType::F16 {
        1e-4..6e4
    } else {
        1e-30..1e30
    }
}

/// The factors' product, if it and each on the way are known to be [safe](safe_magnitudes).
pub(super) fn product_of(factors: &[Factor<'_>]) -> Option<f64> {
    let mut product = 1.0;
    for factor in factors {
        let number = Range::of(factor.scalar)?.exact()?;
        product = if factor.divides {
            product / number
        } else {
            product * number
        };
        if !safe_magnitudes(factor.scalar.dtype()).contains(&f64::abs(product)) {
            return None;
        }
    }
    Some(product)
}

/// Whether one scale can stand for the factors. A lone multiplier that is not known is used as it is.
pub(super) fn can_combine(factors: &[Factor<'_>]) -> bool {
    match factors {
        [only] if !only.divides && Range::of(only.scalar).is_none() => true,
        _ => product_of(factors).is_some(),
    }
}

/// The product of `factors`, whose scalars are `scalars` in the new graph. The back end computes it, once.
pub(super) fn combine(builder: &mut Builder, factors: &[Factor<'_>], scalars: &[ValueId]) -> Built {
    let one = builder.scalar(factors[0].scalar.dtype(), 1.0)?;
    factors
        .iter()
        .zip(scalars)
        .try_fold(one, |product, (factor, &scalar)| {
            let scalar = builder.reshape(scalar, [0_i64; 0])?;
            if factor.divides {
                builder.div(product, scalar)
            } else {
                builder.mul(product, scalar)
            }
        })
}

/// Whether `target` has a kernel for `op` on operands of these types.
pub(super) fn is_supported(
    target: &dyn Target,
    op: impl Into<Op>,
    operands: impl IntoIterator<Item = TensorType>,
) -> bool {
    let mut probe = Builder::new("");
    let input = |(index, tensor): (usize, TensorType)| {
        probe.input(&index.to_string(), tensor.dtype, tensor.shape)
    };
    let operands: Result<Vec<_>, _> = operands.into_iter().enumerate().map(input).collect();
    let result = operands.and_then(|operands| probe.apply(op, &operands));
    result.is_ok_and(|result| {
        probe
            .value(result)
            .producer()
            .is_some_and(|node| target.supports(node).is_ok())
    })
}
