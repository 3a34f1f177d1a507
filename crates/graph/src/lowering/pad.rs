//! Padding and cropping.

use super::error::LoweringError;
use super::resample::Table;
use crate::ops::{Cut, Locality, Slice};
use crate::{Builder, DType, Dim, Error, Unary, ValueId, chain, shape};

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PadMode {
    /// This scalar, which has the tensor's element type.
    Fill(ValueId),
    /// The nearest element.
    Edge,
    /// The axis mirrored about its first and last elements, which are not repeated.
    Reflect,
    /// The axis again, from its other end.
    Wrap,
}

/// How many elements are added at each end of one axis. [`Builder::margin`] makes it.
#[derive(Clone, Debug)]
pub struct Margin {
    before: Dim,
    after: Dim,
}

impl Margin {
    fn may_grow(&self) -> bool {
        self.before.upper_bound() > 0 || self.after.upper_bound() > 0
    }

    /// Only then do the lengths get symbols of their own, whose reading is a fence that no tile can cross.
    fn is_data(&self) -> bool {
        self.before.is_run_time() || self.after.is_run_time()
    }

    fn may_crop(&self) -> bool {
        self.before.lower_bound() < 0 || self.after.lower_bound() < 0
    }

    /// Whether a slice does the cropping. A table that is needed anyway can do it too, but only with a fill: the
    /// other modes repeat what cropping has left.
    fn crops_first(&self, mode: PadMode) -> bool {
        !self.may_grow() || !matches!(mode, PadMode::Fill(_))
    }

    /// Where the table that pads reads the operand, once that is cropped.
    fn locality(&self, mode: PadMode) -> Option<Locality> {
        let front = self.before.maximum(0);
        let back = self.after.maximum(0);
        let (before, after) = match mode {
            PadMode::Fill(_) => (self.before.clone(), -&self.before),
            // The rows of each margin read the nearest end, which is as far off as the margin is long.
            PadMode::Edge => (front + back, Dim::ZERO),
            PadMode::Reflect => (&front + back * 2, front),
            PadMode::Wrap => return None,
        };
        Some(Locality {
            from: Dim::ONE,
            to: Dim::ONE,
            before,
            after,
            widening: 0,
        })
    }
}

impl Builder {
    /// The margin of an axis of `length`. A negative side crops, and a run fails if it crops more than there is.
    pub fn margin(
        &mut self,
        length: &Dim,
        before: Dim,
        after: Dim,
    ) -> Result<Margin, LoweringError> {
        let sides = self.symbolize(shape![before, after])?;
        let margin = Margin {
            before: sides[0].clone(),
            after: sides[1].clone(),
        };
        self.require_length(&(length + &margin.before + &margin.after))?;
        Ok(margin)
    }

    /// `x` with a margin around each of its axes.
    pub fn pad(
        &mut self,
        x: ValueId,
        margins: &[Margin],
        mode: PadMode,
    ) -> Result<ValueId, LoweringError> {
        let shape = self.visible(x)?.shape();
        if margins.len() != shape.len() {
            return Err(LoweringError::NotOnePerAxis("margin"));
        }
        let cropped = crop(self, x, margins, mode)?;

        let mut tables = Vec::new();
        for (axis, margin) in margins.iter().enumerate() {
            if !margin.may_grow() {
                continue;
            }
            let shift = if margin.crops_first(mode) {
                margin.before.maximum(0)
            } else {
                margin.before.clone()
            };
            let mut length = &shape[axis] + &margin.before + &margin.after;
            if margin.is_data() {
                length = self.symbolize_lengths(shape![length])?.remove(0);
            }
            let positions = chain!(self, self.column(&length)?; Sub shift);
            let source_length = self.value(cropped).dim(axis);
            let positions = fold_into_axis(self, positions, source_length, mode)?;
            tables.push(Table {
                axis,
                positions,
                weights: None,
                locality: margin.locality(mode),
            });
        }

        let fill = match mode {
            PadMode::Fill(fill) => Some(fill),
            PadMode::Edge | PadMode::Reflect | PadMode::Wrap => None,
        };
        Ok(self.resample(cropped, &tables, fill)?)
    }
}

/// A view of `x` without what the margins that [crop first](Margin::crops_first) take away.
fn crop(b: &mut Builder, x: ValueId, margins: &[Margin], mode: PadMode) -> Result<ValueId, Error> {
    let mut cuts = vec![Cut::all(); margins.len()];
    for (axis, margin) in margins.iter().enumerate() {
        if margin.may_crop() && margin.crops_first(mode) {
            let start = (-&margin.before).maximum(0);
            let end = (b.value(x).dim(axis) + margin.after.minimum(0)).maximum(0);
            let mut bounds = shape![start, end];
            if margin.is_data() {
                bounds = b.symbolize_lengths(bounds)?;
            }
            cuts[axis] = Cut::range(&bounds[0], &bounds[1]);
        }
    }
    if cuts.iter().all(|cut| *cut == Cut::all()) {
        return Ok(x);
    }
    b.apply(Slice { cuts }, &[x])
}

/// Brings positions back into an axis of `length`, in the modes for which resampling would not.
fn fold_into_axis(
    b: &mut Builder,
    positions: ValueId,
    length: Dim,
    mode: PadMode,
) -> Result<ValueId, Error> {
    match mode {
        PadMode::Fill(_) | PadMode::Edge => Ok(positions),
        PadMode::Wrap => {
            let period = b.scalar_of(length.maximum(1), DType::I64)?;
            b.modulo(positions, period)
        }
        PadMode::Reflect => {
            // One period runs to the last element and back.
            let period = b.scalar_of((length * 2 - 2).maximum(1), DType::I64)?;
            let distance = b.unary(Unary::Abs, positions)?;
            let forwards = b.remainder(distance, period)?;
            Ok(chain!(b, period; Sub forwards, Min forwards))
        }
    }
}
