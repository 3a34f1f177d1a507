//! What happens to the sums of a product before they are the result.

use super::curve::Curve;
use super::finish::Finish;
use crate::dtype::DType;
use crate::error::Outcome;
use crate::evaluator::Evaluator;
use crate::formula::Formula;
use crate::lanes::{CHUNK, Lane};
use crate::slices::pieces;
use crate::team::Block;
use crate::tensor::{Reader, Tensor};

/// `activation(scale * sum + bias + residual)`. Each part that is present is the index of its operand.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Epilogue {
    /// One element.
    pub scale: Option<usize>,
    /// An element for each column or output channel.
    pub bias: Option<usize>,
    /// It has the result's shape, and may lie in the result.
    pub residual: Option<usize>,
    /// What comes last.
    pub activation: Activation,
}

impl Epilogue {
    /// Leaves the sums as they are.
    pub const NONE: Self = Self {
        scale: None,
        bias: None,
        residual: None,
        activation: Activation::Identity,
    };
}

/// The last part of an [`Epilogue`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "there is no allocator to box it")]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Activation {
    /// None.
    Identity,
    /// Applied while the sums are in registers.
    Relu,
    /// Likewise. A NaN passes.
    Clamp {
        /// The least result.
        low: f32,
        /// The greatest, which wins if they cross.
        high: f32,
    },
    /// Applied to each block while it is in cache, in one pass. It is for the types that are computed in `f32`, as a
    /// clamp is.
    Curve(Curve),
    /// A formula of one operand, applied to each block while it is in cache.
    Formula(Formula),
}

/// An [`Epilogue`] with its operands.
#[derive(Debug)]
pub struct BoundEpilogue<'a> {
    dtype: DType,
    scale: f32,
    bias: Option<Reader<'a>>,
    accumulates: bool,
    /// The residual, unless it lies in the result already.
    residual: Option<Reader<'a>>,
    activation: &'a Activation,
}

impl<'a> BoundEpilogue<'a> {
    /// `order` lists the axes of the result as they are nested in memory.
    pub fn new(
        epilogue: &'a Epilogue,
        operands: &[Tensor<'a>],
        order: impl IntoIterator<Item = usize>,
    ) -> Self {
        let residual = match epilogue.residual {
            Some(index) if !operands[index].in_result => Some(operands[index].along(order)),
            _ => None,
        };
        Self {
            dtype: operands[0].source.dtype,
            scale: epilogue.scale.map_or(1.0, |index| operands[index].scalar()),
            bias: epilogue.bias.map(|index| operands[index].reader()),
            accumulates: epilogue.residual.is_some(),
            residual,
            activation: &epilogue.activation,
        }
    }

    /// What a product does as it stores the columns from `first_column` on.
    pub fn finish(&self, first_column: usize) -> Finish<'_> {
        let (low, high) = match *self.activation {
            Activation::Relu => (Some(0.0), None),
            Activation::Clamp { low, high } => (Some(low), Some(high)),
            _ => (None, None),
        };
        Finish {
            scale: self.scale,
            bias: self.bias.as_ref(),
            first_column,
            accumulates: self.accumulates,
            low,
            high,
        }
    }

    /// Fills `out`, which starts at element `first` of a result with rows of `columns`.
    ///
    /// `product` stores its sums as [`BoundEpilogue::finish`] says. For a 16-bit result, that is in `buffer`.
    pub fn produce(
        &self,
        mut out: Block<'_, u8>,
        first: usize,
        columns: usize,
        buffer: &mut [f32],
        product: &mut dyn FnMut(&mut Block<'_, f32>),
    ) -> Outcome {
        // With the residual in place, the product has one way to add it, wherever it came from.
        if let Some(residual) = &self.residual {
            let has_whole_rows = out.columns() == columns * self.dtype.bytes();
            let rows = out.rows();
            let mut out = if has_whole_rows {
                out.joined()
            } else {
                out.band(0..rows)
            };
            for row in 0..out.rows() {
                residual.copy(first + row * columns, out.row(row));
            }
        }
        if self.dtype == DType::F32 {
            product(&mut out.cast());
            return self.activate(&mut out.cast());
        }

        let mut sums = Block::new(buffer, out.rows(), out.columns() / self.dtype.bytes());
        if self.accumulates {
            for row in 0..out.rows() {
                f32::widen(self.dtype, out.row(row), sums.row(row));
            }
        }
        product(&mut sums);
        self.activate(&mut sums)?;
        for row in 0..out.rows() {
            f32::narrow(self.dtype, sums.row(row), out.row(row));
        }
        Ok(())
    }

    /// Applies the activation that [`Finish`] does not.
    pub fn activate(&self, sums: &mut Block<'_, f32>) -> Outcome {
        let mut sums = sums.joined();
        let formula = match self.activation {
            Activation::Formula(formula) => formula,
            Activation::Curve(curve) => {
                curve.apply(&mut sums);
                return Ok(());
            }
            Activation::Identity | Activation::Relu | Activation::Clamp { .. } => return Ok(()),
        };
        Evaluator::with(formula, sums.rows() * sums.columns(), &mut |evaluator| {
            if sums.rows() > 1 && 2 * sums.columns() <= CHUNK {
                return apply_to_short_rows(evaluator, &mut sums);
            }
            for row in 0..sums.rows() {
                evaluator.apply::<f32>(sums.row(row))?;
            }
            Ok(())
        })
    }
}

/// Starting a formula costs more than a few elements do, so rows with gaps between them are gathered first.
fn apply_to_short_rows(evaluator: &mut Evaluator<'_>, sums: &mut Block<'_, f32>) -> Outcome {
    let columns = sums.columns().max(1);
    let mut buffer = [0.0; CHUNK];
    for rows in pieces(sums.rows(), CHUNK / columns) {
        let gathered = &mut buffer[..rows.len() * sums.columns()];
        for (row, place) in rows.clone().zip(gathered.chunks_exact_mut(columns)) {
            place.copy_from_slice(sums.row(row));
        }
        evaluator.apply::<f32>(gathered)?;
        for (row, place) in rows.zip(gathered.chunks_exact(columns)) {
            sums.row(row).copy_from_slice(place);
        }
    }
    Ok(())
}
