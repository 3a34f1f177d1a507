//! Sampling an image at positions that are data, as one lookup of whole pixels for each tap.

use super::arithmetic::widened;
use super::error::LoweringError;
use crate::ops::GatherNd;
use crate::{Binary, Builder, DType, Dim, Error, Relation, Unary, ValueId, chain};

/// How to sample an image at a grid of positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "their types explain them")]
pub struct GridSample {
    pub sampling: Sampling,
    pub beyond: Beyond,
    pub ends: Ends,
}

/// How the pixels around a position are weighed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// One pixel. Ties go to the even one.
    Nearest,
    /// Two pixels along each axis.
    Linear,
    /// Four pixels along each axis, by Keys's kernel with a coefficient of -0.75.
    Cubic,
}

/// What lies beyond the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beyond {
    /// Pixels of zero.
    Zeros,
    /// The nearest pixel.
    Edge,
    /// The image mirrored about its [`Ends`].
    Reflection,
}

/// Where the coordinates -1 and 1 lie in the outermost pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ends {
    /// At their centres.
    Centres,
    /// At their outer borders.
    Borders,
}

/// One of the pixels that each sample reads. All tensors are `[batch, samples, 1]`.
#[derive(Clone, Copy)]
struct Tap {
    /// Its position among the pixels, which is always in range.
    index: ValueId,
    /// `None` stands for 1.
    weight: Option<ValueId>,
    /// Whether it lies in the image. `None` if that does not matter.
    is_inside: Option<ValueId>,
}

impl Builder {
    /// `image[batch, channels, ...]` at the positions `grid[batch, ..., coordinates]`, whose coordinates go from
    /// the last axis to the first. The result is `[batch, channels, ...]` with the grid's middle axes.
    pub fn grid_sample(
        &mut self,
        image: ValueId,
        grid: ValueId,
        options: GridSample,
    ) -> Result<ValueId, LoweringError> {
        let tensor = self.visible(image)?.tensor_type();
        let grid_type = self.visible(grid)?.tensor_type();
        let rank = tensor.rank();
        if !(3..=5).contains(&rank) || grid_type.rank() != rank {
            return Err(LoweringError::GridShape);
        }
        if !grid_type.dtype.is_float()
            || !tensor.dtype.is_float() && options.sampling != Sampling::Nearest
        {
            return Err(LoweringError::NotFloats);
        }
        let batch = &tensor.shape[0];
        let channels = &tensor.shape[1];
        let sides = &tensor.shape[2..];
        let places = &grid_type.shape[1..rank - 1];
        self.require_that(
            "the grid's batch",
            &grid_type.shape[0],
            Relation::Equal,
            batch,
        )?;
        self.require_that(
            "the grid's coordinates",
            &grid_type.shape[rank - 1],
            Relation::Equal,
            sides.len(),
        )?;

        let samples: Dim = places.iter().product();
        let grid = self.reshape(grid, [batch, &samples, &sides.len().into()])?;
        let taps = options.taps(self, grid, sides, widened(tensor.dtype))?;
        let pixels = self.reshape(image, [batch, channels, &sides.iter().product()])?;
        let pixels = self.transpose(pixels, &[0, 2, 1])?;
        let mut sum = taps[0].read(self, pixels)?;
        for tap in &taps[1..] {
            sum = chain!(self, sum; Add tap.read(self, pixels)?);
        }

        let sum = self.cast(sum, tensor.dtype)?;
        let sum = self.transpose(sum, &[0, 2, 1])?;
        Ok(self.reshape(sum, [batch, channels].into_iter().chain(places))?)
    }
}

impl GridSample {
    /// Every combination of the taps along each axis, with weights of `dtype`.
    fn taps(
        &self,
        b: &mut Builder,
        grid: ValueId,
        sides: &[Dim],
        dtype: DType,
    ) -> Result<Vec<Tap>, Error> {
        let grid = b.cast(grid, widened(b.value(grid).dtype()))?;
        let coordinates = b.split(grid, 2, &vec![Dim::ONE; sides.len()])?;
        let mut taps: Vec<Tap> = Vec::new();
        for (side, &coordinate) in sides.iter().zip(coordinates.iter().rev()) {
            let along = self.taps_along(b, coordinate, side, dtype)?;
            if taps.is_empty() {
                taps = along;
                continue;
            }
            for outer in std::mem::take(&mut taps) {
                for &inner in &along {
                    taps.push(outer.with(b, inner, side)?);
                }
            }
        }
        Ok(taps)
    }

    fn taps_along(
        &self,
        b: &mut Builder,
        coordinate: ValueId,
        side: &Dim,
        dtype: DType,
    ) -> Result<Vec<Tap>, Error> {
        // An infinite position would have no fraction.
        const FAR: f64 = 1e9;
        let position = match self.ends {
            Ends::Centres => chain!(b, coordinate; Add 1.0, Mul 0.5, Mul side - 1),
            Ends::Borders => chain!(b, coordinate; Add 1.0, Mul side.clone(), Sub 1.0, Mul 0.5),
        };
        let position = chain!(b, position; Max -FAR, Min FAR);
        let offsets = match self.sampling {
            Sampling::Nearest => {
                let nearest = b.unary(Unary::Round, position)?;
                return Ok(vec![self.tap(b, nearest, side, None)?]);
            }
            Sampling::Linear => 0..=1,
            Sampling::Cubic => -1..=2,
        };

        let before = b.unary(Unary::Floor, position)?;
        let fraction = b.sub(position, before)?;
        let mut taps = Vec::new();
        for offset in offsets {
            let weight = self.weight(b, fraction, offset)?;
            let weight = b.cast(weight, dtype)?;
            let pixel = chain!(b, before; Add f64::from(offset));
            taps.push(self.tap(b, pixel, side, Some(weight))?);
        }
        Ok(taps)
    }

    /// The weight of the pixel that is `offset` past the last one before the position.
    fn weight(&self, b: &mut Builder, fraction: ValueId, offset: i32) -> Result<ValueId, Error> {
        const A: f64 = -0.75;
        let signed = chain!(b, fraction; Sub f64::from(offset));
        let distance = b.unary(Unary::Abs, signed)?;
        Ok(match (self.sampling, offset) {
            (Sampling::Cubic, 0 | 1) => {
                chain!(b, distance; Mul A + 2.0, Sub A + 3.0, Mul distance, Mul distance, Add 1.0)
            }
            (Sampling::Cubic, _) => {
                chain!(b, distance; Mul A, Sub 5.0 * A, Mul distance, Add 8.0 * A, Mul distance, Sub 4.0 * A)
            }
            (_, 0) => chain!(b, b.neg(fraction)?; Add 1.0),
            _ => fraction,
        })
    }

    /// `pixel` holds whole floats, which may lie beyond the image.
    fn tap(
        &self,
        b: &mut Builder,
        pixel: ValueId,
        side: &Dim,
        weight: Option<ValueId>,
    ) -> Result<Tap, Error> {
        let pixel = b.cast(pixel, DType::I64)?;
        let index = if self.beyond == Beyond::Reflection {
            let (period, mirror) = match self.ends {
                Ends::Centres => (side * 2 - 2, side * 2 - 2),
                Ends::Borders => (side * 2, side * 2 - 1),
            };
            let period = b.scalar_of(period.maximum(1), DType::I64)?;
            let within = b.modulo(pixel, period)?;
            chain!(b, b.neg(within)?; Add mirror, Min within)
        } else {
            chain!(b, pixel; Max 0.0, Min side - 1)
        };
        let is_inside = match self.beyond {
            Beyond::Zeros => Some(b.binary(Binary::Equal, index, pixel)?),
            _ => None,
        };
        Ok(Tap {
            index,
            weight,
            is_inside,
        })
    }
}

impl Tap {
    /// The tap that also goes along the next axis, whose length is `side`.
    fn with(self, b: &mut Builder, inner: Self, side: &Dim) -> Result<Self, Error> {
        let weights = self.weight.zip(inner.weight);
        let insides = self.is_inside.zip(inner.is_inside);
        Ok(Self {
            index: chain!(b, self.index; Mul side.clone(), Add inner.index),
            weight: weights
                .map(|(outer, inner)| b.mul(outer, inner))
                .transpose()?,
            is_inside: insides
                .map(|(outer, inner)| b.binary(Binary::And, outer, inner))
                .transpose()?,
        })
    }

    /// Its term of the sum, from `pixels[batch, pixels, channels]`.
    fn read(&self, b: &mut Builder, pixels: ValueId) -> Result<ValueId, Error> {
        let mut term = b.apply(GatherNd { batch_axes: 1 }, &[pixels, self.index])?;
        // A weight of zero would not hide a NaN at the edge.
        if let Some(is_inside) = self.is_inside {
            let zero = b.zero(b.value(term).dtype())?;
            term = b.select(is_inside, term, zero)?;
        }
        if let Some(weight) = self.weight {
            term = chain!(b, b.cast(term, b.value(weight).dtype())?; Mul weight);
        }
        Ok(term)
    }
}
