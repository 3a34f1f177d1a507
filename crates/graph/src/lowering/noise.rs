//! Random numbers, each a hash of its seed, its run, its iteration and its position.
//!
//! No number depends on another, so they are an elementwise formula like any other: threads and parts do not change
//! them, and every back end draws the same.

use std::f64::consts::TAU;

use super::arithmetic::widened;
use super::error::LoweringError;
use crate::{Builder, DType, Dim, Error, Shape, TensorType, Unary, ValueId, chain};

/// The name of the state that [`Builder::count_runs`] adds, a scalar `u64`. Setting it chooses other numbers.
pub const RUN_COUNTER: &str = "random:runs";

/// The step of SplitMix64's counter.
const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// Where random numbers come from.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// Equal seeds give equal numbers.
    pub seed: u64,
    /// The result of [`Builder::count_runs`].
    pub runs: ValueId,
}

/// How random numbers are spread.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the usual parameters")]
pub enum Distribution {
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, deviation: f64 },
}

impl Builder {
    /// Adds the state [`RUN_COUNTER`], which is how many runs have succeeded. Call it once, outside any region.
    pub fn count_runs(&mut self) -> Result<ValueId, Error> {
        let runs = self.state(RUN_COUNTER, TensorType::new(DType::U64, Shape::new()), None)?;
        self.label(RUN_COUNTER);
        let next = chain!(self, runs; Add 1.0);
        self.update(runs, RUN_COUNTER, next)?;
        Ok(runs)
    }

    /// Floats that are new in each run, and in each iteration of the loops around them.
    pub fn random(
        &mut self,
        noise: Noise,
        distribution: Distribution,
        tensor: TensorType,
    ) -> Result<ValueId, LoweringError> {
        if !tensor.dtype.is_float() {
            return Err(LoweringError::NotFloats);
        }
        let bits = self.random_bits(noise, &tensor.shape)?;
        let wide = widened(tensor.dtype);
        let numbers = match distribution {
            Distribution::Uniform { low, high } => {
                chain!(self, fraction(self, bits, wide)?; Mul high - low, Add low)
            }
            Distribution::Normal { mean, deviation } => {
                chain!(self, standard_normal(self, bits, wide)?; Mul deviation, Add mean)
            }
        };
        Ok(self.cast(numbers, tensor.dtype)?)
    }

    /// Each axis takes a key for each of its positions from those of the axes before it, so that only the result is
    /// large.
    fn random_bits(&mut self, noise: Noise, shape: &[Dim]) -> Result<ValueId, Error> {
        let mut counters = self.iteration_numbers();
        counters.push(noise.runs);
        for (axis, length) in shape.iter().enumerate() {
            counters.push(self.positions(length, axis, shape.len())?);
        }

        let gamma = self.weight("gamma", Shape::new(), [GOLDEN_GAMMA])?;
        let mut bits = self.weight("seed", Shape::new(), [noise.seed])?;
        for counter in counters {
            let offset = chain!(self, self.cast(counter, DType::U64)?; Add 1.0, Mul gamma);
            let state = self.add(bits, offset)?;
            bits = self.unary(Unary::Scramble, state)?;
        }
        Ok(bits)
    }
}

/// Uniform from 0 up to, but not including, 1. It takes only as many bits as `dtype` holds, so that none rounds up.
fn fraction(b: &mut Builder, bits: ValueId, dtype: DType) -> Result<ValueId, Error> {
    let digits = if dtype == DType::F64 {
        f64::MANTISSA_DIGITS
    } else {
        f32::MANTISSA_DIGITS
    };
    let whole = chain!(b, bits; ShiftRight f64::from(u64::BITS - digits));
    Ok(chain!(b, b.cast(whole, dtype)?; Div (1_u64 << digits) as f64))
}

/// The transform of Box and Muller, with the radius from the high bits and the angle from the low ones.
fn standard_normal(b: &mut Builder, bits: ValueId, dtype: DType) -> Result<ValueId, Error> {
    let turn = (1_u64 << 32) as f64;
    let share = chain!(b, b.cast(bits, dtype)?; Add 1.0, Div turn * turn);
    let square = chain!(b, b.unary(Unary::Log, share)?; Mul -2.0);
    let low_bits = b.cast(bits, DType::U32)?;
    let angle = chain!(b, b.cast(low_bits, dtype)?; Mul TAU / turn);
    Ok(chain!(b, b.sqrt(square)?; Mul b.unary(Unary::Cos, angle)?))
}
