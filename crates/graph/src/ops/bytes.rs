//! Operators on bytes that stand for real numbers, other than the products.

use super::layout::order_of_images;
use super::operator::Operator;
use super::parts::{Accumulation, Combine, Need, Needs, Piece};
use super::reduce::{accumulations_to, reduced_needs};
use super::rescale::{ByteRange, Factor, FixedPoint, Requantizing, check_zero, is_byte};
use super::site::{Inferred, Site, ensure, one};
use super::window::Pool;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::Binary;
use crate::refusal::Refusal;
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Shape};

/// `(x - zero) * factor`, as bytes, of bytes or `i32`.
///
/// With a second operand, an `i64` scalar, each element is a sum of that many, and the result is their mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requantize {
    /// The operand's zero point.
    pub zero: i32,
    /// The operand's scale over the result's.
    pub factor: Factor,
    /// The result's bytes.
    pub range: ByteRange,
}

impl Operator for Requantize {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let (x, count) = site.operands.split_first().ok_or(Refusal::NoOperand)?;
        ensure(count.len() <= 1, Refusal::OperandCountAbove(2))?;
        if x.dtype() != DType::I32 {
            check_zero(x.dtype(), self.zero)?;
        }
        for count in count {
            let is_count = count.dtype() == DType::I64 && count.rank() == 0;
            ensure(is_count, Refusal::CountNotScalar)?;
        }
        self.range.check()?;
        one(self.range.dtype, x.shape())
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn overwrites(&self, operand: usize) -> bool {
        operand == 0
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        Some(Need::of_first(Need::same(axis), operands.len()))
    }
}

/// What an [`IntegerBinary`] makes of `a` and `b`, which have lost their zero points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    /// `a * factors[0] + b * factors[1]` in `f32`, rounded with ties to even.
    RealSum([f32; 2]),
    /// `(2²⁰ a * terms[0] ± 2²⁰ b * terms[1]) * factor`, in which each product is rounded.
    #[allow(missing_docs, reason = "named in the formula")]
    FixedSum {
        terms: [FixedPoint; 2],
        subtracts: bool,
        factor: FixedPoint,
    },
    /// `a * b * factor`.
    Product(Factor),
}

impl Arithmetic {
    /// `function` of operands with these `scales`, for a result with the scale `to`. `None` unless it adds,
    /// subtracts or multiplies.
    pub fn new(
        function: Binary,
        scales: [f32; 2],
        to: f32,
        requantizing: Requantizing,
    ) -> Option<Self> {
        let [a, b] = scales.map(f64::from);
        let to = f64::from(to);
        match (function, requantizing) {
            (Binary::Mul, _) => Some(Self::Product(Factor::new(a * b / to, requantizing))),
            (Binary::Add, Requantizing::Real) => {
                Some(Self::RealSum([a, b].map(|x| (x / to) as f32)))
            }
            (Binary::Sub, Requantizing::Real) => {
                Some(Self::RealSum([a, -b].map(|x| (x / to) as f32)))
            }
            (Binary::Add | Binary::Sub, Requantizing::Fixed) => {
                let common = 2.0 * a.max(b);
                Some(Self::FixedSum {
                    terms: [a, b].map(|scale| FixedPoint::new(scale / common)),
                    subtracts: function == Binary::Sub,
                    factor: FixedPoint::new(common / (f64::from(1 << 20) * to)),
                })
            }
            _ => None,
        }
    }
}

/// A sum or a product of two tensors of bytes, which broadcast against each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerBinary {
    /// It gives steps from the result's zero point.
    pub arithmetic: Arithmetic,
    /// The zero point of each operand.
    pub zeros: [i32; 2],
    /// The result's bytes.
    pub range: ByteRange,
}

impl Operator for IntegerBinary {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [a, b] = site.exactly()?;
        check_zero(a.dtype(), self.zeros[0])?;
        check_zero(b.dtype(), self.zeros[1])?;
        self.range.check()?;
        one(self.range.dtype, site.broadcast(&a.shape(), &b.shape())?)
    }

    fn name(&self) -> Option<String> {
        let name = match self.arithmetic {
            Arithmetic::Product(_) => "IntegerMul",
            Arithmetic::RealSum(_) | Arithmetic::FixedSum { .. } => "IntegerAdd",
        };
        Some(name.into())
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn overwrites(&self, _: usize) -> bool {
        true
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        operands
            .iter()
            .map(|&operand| Need::broadcast(operand, result, axis))
            .collect()
    }
}

/// Any function of a byte. The second operand is a table of 256 bytes, in which the entry for the least comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MapBytes;

impl Operator for MapBytes {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x, table] = site.exactly()?;
        ensure(
            is_byte(x.dtype()) && is_byte(table.dtype()),
            Refusal::NotBytes,
        )?;
        site.same_shape(&table.shape(), &[256.into()])?;
        one(table.dtype(), x.shape())
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn overwrites(&self, operand: usize) -> bool {
        operand == 0
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        Some(Need::of_first(Need::same(axis), operands.len()))
    }
}

/// The softmax of bytes along the last axis, in integers alone. The result counts [steps](Self::STEP) from the least
/// byte. [`Builder::integer_softmax`](crate::Builder::integer_softmax) makes the second operand, a table of exponentials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerSoftmax;

impl IntegerSoftmax {
    /// The scale of its result.
    pub const STEP: f32 = 1.0 / 256.0;
}

impl Operator for IntegerSoftmax {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x, table] = site.exactly()?;
        ensure(is_byte(x.dtype()), Refusal::NotBytes)?;
        ensure(x.rank() > 0, Refusal::NoAxis)?;
        ensure(table.dtype() == DType::U32, Refusal::ScaleType)?;
        site.same_shape(&table.shape(), &[256.into()])?;
        one(x.dtype(), x.shape())
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        (axis + 1 != result.len()).then(|| Need::of_first(Need::same(axis), operands.len()))
    }
}

/// A [`Pool`] of bytes, less their zero point and times a factor. The result is channels-last.
///
/// With a [`Factor::Fixed`], a mean is first rounded to a byte, with ties away from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct IntegerPool {
    /// The windows, and what is made of each. A sum must fit in an `i32`.
    pub pool: Pool,
    /// The operand's zero point.
    pub zero: i32,
    /// The operand's scale over the result's.
    pub factor: Factor,
    /// The result's bytes.
    pub range: ByteRange,
}

impl Operator for IntegerPool {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        check_zero(x.dtype(), self.zero)?;
        self.range.check()?;
        one(self.range.dtype, self.pool.result_shape(site, &x.shape())?)
    }

    fn name(&self) -> Option<String> {
        Some(format!("Integer{}", self.pool.name()?))
    }

    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.pool.dims_mut()
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        self.pool.needs(operands, result, axis)
    }

    fn restrict(&mut self, piece: &Piece, operands: &[ValueInfo<'_>]) {
        self.pool.restrict(piece, operands);
    }
}

/// The sums of bytes along each axis that has length 1 in `shape`, as `i32`.
#[derive(Clone, Debug, PartialEq)]
pub struct SumBytes {
    /// The shape of the result, of the operand's rank.
    pub shape: Shape,
}

impl Operator for SumBytes {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(is_byte(x.dtype()), Refusal::NotBytes)?;
        ensure(self.shape.len() == x.rank(), Refusal::ResultRank)?;
        site.broadcasts_to(&self.shape, &x.shape())?;
        one(DType::I32, &self.shape)
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.shape.iter_mut().collect()
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        reduced_needs(operands[0], result, axis)
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        self.shape[piece.axis] = piece.length.clone();
    }

    fn accumulations(&self, operands: &[ValueInfo<'_>]) -> Vec<Accumulation> {
        accumulations_to(&self.shape, operands[0], Combine::Binary(Binary::Add))
    }
}
