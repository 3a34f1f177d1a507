//! Evenly spaced numbers.

use super::error::LoweringError;
use super::known::only_element;
use crate::ops::Iota;
use crate::{Builder, DType, Dim, Relation, Shape, Unary, Value, ValueId, shape};

/// Scalars of one type.
#[derive(Clone, Copy)]
struct Bounds {
    start: ValueId,
    limit: ValueId,
    delta: ValueId,
}

impl Builder {
    /// `start`, `start + delta` and so on, short of `limit`. The three have one element each, of one type.
    /// Floats of 16 bits are computed in `precision`.
    pub fn range(
        &mut self,
        start: ValueId,
        limit: ValueId,
        delta: ValueId,
        precision: DType,
    ) -> Result<ValueId, LoweringError> {
        let dtype = self.visible(start)?.dtype();
        let computed = if matches!(dtype, DType::F16 | DType::BF16) {
            precision
        } else {
            dtype
        };
        let bounds = Bounds {
            start: as_number(self, start, dtype)?,
            limit: as_number(self, limit, dtype)?,
            delta: as_number(self, delta, dtype)?,
        };

        let length = bounds.count(self)?;
        let indices = self.apply(Iota { length }, &[])?;
        let mut range = self.cast(indices, computed)?;
        if whole_number(self.value(bounds.delta)) != Some(Dim::ONE) {
            let delta = self.cast(bounds.delta, computed)?;
            range = self.mul(range, delta)?;
        }
        if whole_number(self.value(bounds.start)) != Some(Dim::ZERO) {
            let start = self.cast(bounds.start, computed)?;
            range = self.add(range, start)?;
        }
        Ok(self.cast(range, dtype)?)
    }
}

impl Bounds {
    /// The length of the range: from shapes and weights if they determine it, and else read in each run.
    fn count(self, b: &mut Builder) -> Result<Dim, LoweringError> {
        if let Some([start, limit, delta]) = self.known(b, whole_number) {
            return count_integers(b, start, limit, delta);
        }
        if !b.value(self.start).dtype().is_float() {
            let start = b.dims_of(self.start)?.remove(0);
            let limit = b.dims_of(self.limit)?.remove(0);
            let delta = b.dims_of(self.delta)?.remove(0);
            let has_fixed_steps = !start.is_run_time() && !delta.is_run_time();
            let count = count_integers(b, start, limit, delta)?;
            if has_fixed_steps {
                return Ok(count);
            }
            // A bound on a difference says nothing of its terms, so it needs a symbol of its own.
            return Ok(b.symbolize_lengths(shape![count])?.remove(0));
        }
        if let Some([start, limit, delta]) = self.known(b, |value| only_element(value)?.number()) {
            let count = ((limit - start) / delta).ceil();
            if !count.is_finite() {
                return Err(LoweringError::Endless);
            }
            return Ok(Dim::from(count.max(0.0) as i64));
        }

        let start = b.cast(self.start, DType::F64)?;
        let limit = b.cast(self.limit, DType::F64)?;
        let delta = b.cast(self.delta, DType::F64)?;
        let span = b.sub(limit, start)?;
        let quotient = b.div(span, delta)?;
        let count = b.unary(Unary::Ceil, quotient)?;
        let count = b.cast(count, DType::I64)?;
        Ok(b.dims_of(count)?.remove(0).maximum(0))
    }

    /// The start, the limit and the delta, if `read` knows all three.
    fn known<T>(self, b: &Builder, read: impl Fn(Value<'_>) -> Option<T>) -> Option<[T; 3]> {
        Some([
            read(b.value(self.start))?,
            read(b.value(self.limit))?,
            read(b.value(self.delta))?,
        ])
    }
}

fn as_number(b: &mut Builder, x: ValueId, dtype: DType) -> Result<ValueId, LoweringError> {
    if b.visible(x)?.dtype() != dtype || !dtype.is_number() {
        return Err(LoweringError::MixedTypes);
    }
    Ok(b.reshape(x, Shape::new())?)
}

fn count_integers(
    b: &mut Builder,
    start: Dim,
    limit: Dim,
    delta: Dim,
) -> Result<Dim, LoweringError> {
    b.require_that("its delta is zero", 1, Relation::AtMost, delta.select(1, 0))?;
    let rising = (&limit - &start).ceil_div(&delta);
    let falling = (start - limit).ceil_div(-&delta);
    Ok(delta.less(0).select(falling, rising).maximum(0))
}

fn whole_number(value: Value<'_>) -> Option<Dim> {
    match value.contents() {
        Some([integer]) => Some(integer.clone()),
        _ => only_element(value)?.whole(),
    }
}
