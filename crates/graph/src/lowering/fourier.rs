//! Fourier transforms, as products with a basis. That suits the short windows of speech models.
//!
//! The last axis of a signal holds a real number, or the two parts of a complex one.

use std::f64::consts::FRAC_PI_2;

use super::arithmetic::widened;
use super::error::LoweringError;
use crate::ops::{Conv, Cut, Window};
use crate::{Builder, DType, Dim, Error, Relation, Unary, ValueId, chain};

/// Which way a transform goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From a signal to its spectrum.
    Forward,
    /// From a spectrum to its signal, divided by the length.
    Inverse,
}

/// Which frequencies a spectrum holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spectrum {
    /// As many as the signal has samples.
    Whole,
    /// The first `length / 2 + 1`, which determine the others since the signal is real.
    OneSided,
}

/// A discrete Fourier transform.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "their types explain them")]
pub struct Fourier {
    /// The number of samples. An operand that is longer is cut, and a shorter one continues with zeros.
    pub length: Dim,
    pub way: Way,
    pub spectrum: Spectrum,
}

impl Fourier {
    fn frequencies(&self) -> Dim {
        match self.spectrum {
            Spectrum::Whole => self.length.clone(),
            Spectrum::OneSided => self.length.floor_div(2) + 1,
        }
    }

    /// The most positions of the operand that count.
    fn reads(&self) -> Dim {
        match self.way {
            Way::Forward => self.length.clone(),
            Way::Inverse => self.frequencies(),
        }
    }

    /// The result's length along the transformed axis.
    pub fn writes(&self) -> Dim {
        match self.way {
            Way::Forward => self.frequencies(),
            Way::Inverse => self.length.clone(),
        }
    }

    fn gives_reals(&self) -> bool {
        self.way == Way::Inverse && self.spectrum == Spectrum::OneSided
    }

    /// The result's length along its last axis.
    pub fn parts(&self) -> Dim {
        Dim::from(if self.gives_reals() { 1 } else { 2 })
    }

    /// Confirms that it can be taken of `x`, and returns how many parts the numbers of `x` have.
    fn check(&self, b: &mut Builder, x: ValueId) -> Result<Dim, LoweringError> {
        let value = b.visible(x)?;
        if !value.dtype().is_float() {
            return Err(LoweringError::NotFloats);
        }
        let Some(parts) = value.shape().pop() else {
            return Err(LoweringError::NotSignal);
        };
        let (least, most) = match (self.spectrum, self.way) {
            (Spectrum::Whole, _) => (1, 2),
            (Spectrum::OneSided, Way::Forward) => (1, 1),
            (Spectrum::OneSided, Way::Inverse) => (2, 2),
        };
        b.require_that("the parts of a number", least, Relation::AtMost, &parts)?;
        b.require_that("the parts of a number", &parts, Relation::AtMost, most)?;
        b.require_that(
            "a transform needs a sample",
            1,
            Relation::AtMost,
            &self.length,
        )?;
        Ok(parts)
    }

    /// What each part of each position of the operand adds to those of the result:
    /// `[positions, parts, self.writes(), self.parts()]`.
    fn basis(
        &self,
        b: &mut Builder,
        positions: &Dim,
        parts: &Dim,
        dtype: DType,
    ) -> Result<ValueId, Error> {
        let length = self.length.maximum(1);
        let from = b.positions(positions, 0, 4)?;
        let from_part = b.positions(parts, 1, 4)?;
        let to = b.positions(&self.writes(), 2, 4)?;
        let to_part = b.positions(&self.parts(), 3, 4)?;

        // Angles are whole numbers, with `length` to a quarter turn, so that they are reduced without rounding.
        // Each entry is the cosine of one: an imaginary part is a quarter turn off.
        let quarters = match self.way {
            Way::Forward => b.sub(to_part, from_part)?,
            Way::Inverse => b.sub(from_part, to_part)?,
        };
        let offset = chain!(b, quarters; Add 4.0, Mul length.clone());
        let angle = chain!(b, from; Mul 4.0, Mul to, Add offset);
        let turn = b.scalar_of(&length * 4, DType::I64)?;
        let from_half_turn = chain!(b, b.remainder(angle, turn)?; Sub &length * 2);
        // As a sine within a quarter turn of zero, the zeros of the cosine are exact.
        let complement = chain!(b, b.unary(Unary::Abs, from_half_turn)?; Sub length.clone());
        let radians = chain!(b, b.cast(complement, dtype)?; Div length.clone(), Mul FRAC_PI_2);
        let mut basis = b.unary(Unary::Sin, radians)?;

        if self.gives_reals() {
            // Each frequency also stands for its mirror image, unless it is its own.
            let is_middle = chain!(b, from; Mul 2.0, Equal length.clone());
            let is_own = chain!(b, from; Equal 0.0, Or is_middle);
            let is_paired = b.unary(Unary::Not, is_own)?;
            basis = chain!(b, b.cast(is_paired, dtype)?; Add 1.0, Mul basis);
        }
        if self.way == Way::Inverse {
            basis = chain!(b, basis; Div length);
        }
        Ok(basis)
    }
}

impl Builder {
    /// The transform of `x` along `axis`, which is not the last.
    pub fn fourier(
        &mut self,
        x: ValueId,
        axis: usize,
        transform: &Fourier,
    ) -> Result<ValueId, LoweringError> {
        let parts = transform.check(self, x)?;
        let rank = self.value(x).rank();
        if axis + 1 >= rank {
            return Err(LoweringError::NoAxis {
                rank: rank - 1,
                axis,
            });
        }

        // Swapping two axes undoes itself.
        let mut swap: Vec<_> = (0..rank).collect();
        swap.swap(axis, rank - 2);
        let x = self.slice(x, axis, Cut::range(0, transform.reads()))?;
        let positions = self.value(x).dim(axis);
        let dtype = widened(self.value(x).dtype());
        let basis = transform.basis(self, &positions, &parts, dtype)?;
        let rows = self.transpose(x, &swap)?;
        let rows = self.in_wide_type(rows, |b, rows| project(b, rows, basis))?;
        Ok(self.transpose(rows, &swap)?)
    }

    /// The spectra `[batch, frames, frequencies, 2]` of frames of `signal[batch, samples, parts]` that are `step`
    /// apart. Each frame has `length` samples, and is first multiplied by the vector `window`.
    pub fn short_time_fourier(
        &mut self,
        signal: ValueId,
        step: &Dim,
        length: &Dim,
        window: Option<ValueId>,
        spectrum: Spectrum,
    ) -> Result<ValueId, LoweringError> {
        let transform = Fourier {
            length: length.clone(),
            way: Way::Forward,
            spectrum,
        };
        let parts = transform.check(self, signal)?;
        let [_, samples, _] = &self.value(signal).shape()[..] else {
            return Err(LoweringError::NotSignal);
        };
        self.require_that("frames must advance", 1, Relation::AtMost, step)?;
        self.require_that(
            "a frame is longer than the signal",
            length,
            Relation::AtMost,
            samples,
        )?;

        let dtype = widened(self.value(signal).dtype());
        let mut basis = transform.basis(self, length, &parts, dtype)?;
        if let Some(window) = window {
            let window = self.reshape(window, [length, &Dim::ONE, &Dim::ONE, &Dim::ONE])?;
            basis = chain!(self, basis; Mul self.cast(window, dtype)?);
        }
        Ok(self.in_wide_type(signal, |b, signal| {
            match (length.as_const(), step.as_const()) {
                (Some(length), Some(step)) if dtype == DType::F32 && parts.as_const().is_some() => {
                    convolve(b, signal, basis, Window::new(length, step, 0))
                }
                _ => {
                    let frames = frames(b, signal, length, &step.maximum(1))?;
                    project(b, frames, basis)
                }
            }
        })?)
    }
}

/// The sums over the last two axes of `x` and the first two of `basis`.
fn project(b: &mut Builder, x: ValueId, basis: ValueId) -> Result<ValueId, Error> {
    let mut shape = b.value(x).shape();
    shape.truncate(shape.len() - 2);
    let sides = b.value(basis).shape();
    let depth = &sides[0] * &sides[1];
    let rows = b.reshape(x, [shape.iter().product(), depth.clone()])?;
    let matrix = b.reshape(basis, [depth, &sides[2] * &sides[3]])?;
    let product = b.matmul(rows, matrix)?;
    b.reshape(product, shape.iter().chain(&sides[2..]))
}

/// A copy of each frame, as `[batch, frames, length, parts]`.
fn frames(b: &mut Builder, signal: ValueId, length: &Dim, step: &Dim) -> Result<ValueId, Error> {
    let count = (b.value(signal).dim(1) - length).floor_div(step) + 1;
    let starts = chain!(b, b.positions(&count.maximum(0), 0, 2)?; Mul step.clone());
    let samples = chain!(b, starts; Add b.positions(length, 1, 2)?);
    b.gather(signal, samples, 1)
}

/// As [`project`] of the [`frames`], which are never stored.
fn convolve(
    b: &mut Builder,
    signal: ValueId,
    basis: ValueId,
    window: Window,
) -> Result<ValueId, Error> {
    let sides = b.value(basis).shape();
    let filters = b.reshape(basis, [&sides[0], &sides[1], &(&sides[2] * &sides[3])])?;
    let filters = b.transpose(filters, &[2, 1, 0])?;
    let image = b.transpose(signal, &[0, 2, 1])?;
    let spectra = b.apply(Conv::new(vec![window]), &[image, filters])?;
    let spectra = b.transpose(spectra, &[0, 2, 1])?;
    let shape = b.value(spectra).shape();
    b.reshape(spectra, shape[..2].iter().chain(&sides[2..]))
}
