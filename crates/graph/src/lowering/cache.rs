//! Writing the rows of new tokens into a cache.

use super::error::LoweringError;
use crate::ops::{Iota, ScatterNd};
use crate::{Builder, DType, Dim, Shape, ValueId};

impl Builder {
    /// `cache` with some positions of `axis` replaced by `rows`, whose other axes are the cache's.
    ///
    /// `positions` are integers `[batch, rows]`, for each item of the first axis. One out of range fails the run.
    pub fn write_rows(
        &mut self,
        cache: ValueId,
        axis: usize,
        positions: ValueId,
        rows: ValueId,
    ) -> Result<ValueId, LoweringError> {
        let indices = self.coordinates_of_rows(rows, axis, positions)?;
        Ok(self.apply(ScatterNd { combine: None }, &[cache, indices, rows])?)
    }

    /// As [`Builder::write_rows`], into a cache that is first padded with zeros to `length`, if it is shorter.
    ///
    /// So one graph serves a cache that grows with each run, and a buffer of a fixed size.
    pub fn extend_cache(
        &mut self,
        cache: ValueId,
        axis: usize,
        length: &Dim,
        positions: ValueId,
        rows: ValueId,
    ) -> Result<ValueId, LoweringError> {
        let held = self.length_along(cache, axis)?;
        self.length_along(rows, axis)?;
        let mut added = self.value(rows).shape();
        added[axis] = held.maximum(length) - held;

        let mut padded = cache;
        if added[axis] != 0 {
            let zero = self.zero(self.value(cache).dtype())?;
            let zeros = self.broadcast(zero, added)?;
            padded = self.concat(&[cache, zeros], axis)?;
        }
        self.write_rows(padded, axis, positions, rows)
    }

    fn length_along(&self, x: ValueId, axis: usize) -> Result<Dim, LoweringError> {
        let shape = self.visible(x)?.shape();
        let rank = shape.len();
        let length = shape.into_iter().nth(axis);
        length.ok_or(LoweringError::NoAxis { rank, axis })
    }

    /// Where each row goes: its coordinates along the axes up to `axis`, in a new last axis.
    fn coordinates_of_rows(
        &mut self,
        rows: ValueId,
        axis: usize,
        positions: ValueId,
    ) -> Result<ValueId, LoweringError> {
        self.length_along(rows, axis)?;
        let mut column: Shape = self.value(rows).shape()[..=axis].into();
        column.push(Dim::ONE);
        let ones = Shape::from_elem(Dim::ONE, column.len());

        let mut columns = Vec::new();
        for outer in 0..axis {
            let length = column[outer].clone();
            let mut along = ones.clone();
            along[outer] = length.clone();
            let numbers = self.apply(Iota { length }, &[])?;
            columns.push(self.reshape(numbers, along)?);
        }
        let [batch, count] = self.axes_of(positions)?;
        let mut along = ones;
        along[0] = batch;
        along[axis] = count;
        let positions = self.cast(positions, DType::I64)?;
        columns.push(self.reshape(positions, along)?);

        for numbers in &mut columns {
            *numbers = self.broadcast(*numbers, &column)?;
        }
        Ok(self.concat(&columns, axis + 1)?)
    }
}
