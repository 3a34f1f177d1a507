//! One element at a time, which needs no walk and no registers.

use crate::dtype::DType;
use crate::error::Error;
use crate::evaluator::{Lanes, take_step};
use crate::formula::Step;
use crate::lanes::{Lane, lane_bytes, with_lane};
use crate::slices::{elements, elements_mut};
use crate::tensor::Source;

/// The value of one [`Step`], held in the type that computes it.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    dtype: DType,
    /// The lane is in the first bytes.
    bits: u64,
}

impl Scalar {
    /// The element at `position`.
    #[inline(always)]
    pub fn load(source: Source<'_>, position: isize) -> Self {
        let dtype = source.dtype;
        let element = source.slice(position, 1);
        let mut scalar = Self { dtype, bits: 0 };
        let lane = scalar.lane_mut();
        // Copies of a constant length are single moves.
        match (element.len(), lane.len()) {
            (4, 4) => lane[..4].copy_from_slice(&element[..4]),
            (8, 8) => lane[..8].copy_from_slice(&element[..8]),
            _ => with_lane!(dtype, L => L::widen(dtype, element, elements_mut(lane))),
        }
        scalar
    }

    /// Writes it to the bytes of one element of its type.
    #[inline(always)]
    pub fn store(&self, out: &mut [u8]) {
        let Lanes { dtype, bytes: lane } = self.lanes();
        match (lane.len(), out.len()) {
            (4, 4) => out[..4].copy_from_slice(&lane[..4]),
            (8, 8) => out[..8].copy_from_slice(&lane[..8]),
            _ => with_lane!(dtype, L => L::narrow(dtype, elements(lane), out)),
        }
    }

    /// Takes a step that is not an operand, given the values of `earlier` steps.
    #[inline(always)]
    pub fn evaluate<'a>(step: Step, earlier: impl Fn(usize) -> &'a Self) -> Result<Self, Error> {
        let mut scalar = Self {
            dtype: step.dtype,
            bits: 0,
        };
        take_step(step, |index| earlier(index).lanes(), scalar.lane_mut())?;
        Ok(scalar)
    }

    /// An integer or bool of type `dtype`, which `value` wraps to.
    pub fn from_integer(value: i64, dtype: DType) -> Self {
        Self {
            dtype: DType::I64,
            bits: value.cast_unsigned(),
        }
        .cast(dtype)
    }

    /// `value` as [`Term::Cast`](crate::Term::Cast) converts it.
    pub fn from_float(value: f64, dtype: DType) -> Self {
        Self {
            dtype: DType::F64,
            bits: value.to_bits(),
        }
        .cast(dtype)
    }

    /// Its value, unless it is a float. A bool is 0 or 1.
    pub fn as_integer(&self) -> Option<i128> {
        match self.dtype {
            DType::U64 => Some(self.bits.into()),
            dtype if dtype.is_float() => None,
            _ => Some(self.bits.cast_signed().into()),
        }
    }

    /// The nearest `f64`.
    pub fn to_float(&self) -> f64 {
        f64::from_bits(self.cast(DType::F64).bits)
    }

    fn cast(&self, dtype: DType) -> Self {
        let mut scalar = Self { dtype, bits: 0 };
        crate::lanes::cast(self.dtype, self.lanes().bytes, dtype, scalar.lane_mut());
        scalar
    }

    #[inline(always)]
    fn lanes(&self) -> Lanes<'_> {
        Lanes {
            dtype: self.dtype,
            bytes: &bytemuck::bytes_of(&self.bits)[..lane_bytes(self.dtype)],
        }
    }

    #[inline(always)]
    fn lane_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::bytes_of_mut(&mut self.bits)[..lane_bytes(self.dtype)]
    }
}
