//! Operators that move elements.

use tenure_graph::ops::{GatherNd, ScatterNd};
use tenure_graph::{Binary, Builder, DType, ValueId};

use crate::Result;
use crate::import::Call;

pub(super) fn concat(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let axis = call.axis_of(call.required("axis")?, b.value(call.operand(0)?).rank())?;
    match &call.operands_from(0)?[..] {
        [only] => Ok(*only),
        parts => Ok(b.concat(parts, axis)?),
    }
}

pub(super) fn gather(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let data = call.operand(0)?;
    Ok(b.gather(data, call.operand(1)?, call.axis(0, b.value(data).rank())?)?)
}

pub(super) fn gather_nd(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let batch_axes =
        usize::try_from(call.or("batch_dims", 0_i64)?).map_err(|_| call.refuse("batch_dims is negative"))?;
    Ok(b.apply(GatherNd { batch_axes }, &[call.operand(0)?, call.operand(1)?])?)
}

pub(super) fn scatter_nd(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    use Binary::*;
    let options =
        [("none", None), ("add", Some(Add)), ("mul", Some(Mul)), ("min", Some(Min)), ("max", Some(Max))];
    let combine = call.choice("reduction", &options)?;
    let (data, indices, updates) = (call.operand(0)?, call.operand(1)?, call.operand(2)?);
    let dtype = b.value(data).dtype();
    if dtype != DType::Bool || combine.is_none() {
        return Ok(b.apply(ScatterNd { combine }, &[data, indices, updates])?);
    }
    let combine = Some(if matches!(combine, Some(Add | Max)) { Max } else { Min });
    let (data, updates) = (b.cast(data, DType::U8)?, b.cast(updates, DType::U8)?);
    let combined = b.apply(ScatterNd { combine }, &[data, indices, updates])?;
    Ok(b.cast(combined, dtype)?)
}

pub(super) fn non_zero(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    Ok(b.non_zero(call.operand(0)?)?)
}
