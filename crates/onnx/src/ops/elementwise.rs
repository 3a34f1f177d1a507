//! Operators on single elements. Each is spelled out in steps, which fusion later joins into one pass.

use tenure_graph::{Binary, Builder, DType, Dim, Relation, Shape, Unary, ValueId, Values, chain};

use super::products::broadcasts_to;
use crate::import::Call;
use crate::{Error, Result};

/// The type in which to compute something that must end as `dtype`.
pub(super) fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) {
        DType::F32
    } else {
        dtype
    }
}

impl Call<'_, '_> {
    pub(super) fn float_operand(&self, b: &Builder, at: usize) -> Result<ValueId> {
        let operand = self.operand(at)?;
        self.ensure(
            b.value(operand).dtype().is_float(),
            "it takes floating-point numbers",
        )
        .map(|()| operand)
    }
}

pub(super) fn unary(b: &mut Builder, call: &Call<'_, '_>, function: Unary) -> Result<ValueId> {
    Ok(b.unary(function, call.operand(0)?)?)
}

/// `function` of all operands, from the left.
pub(super) fn binary(b: &mut Builder, call: &Call<'_, '_>, function: Binary) -> Result<ValueId> {
    let rest = call.operands_from(1)?;
    if function == Binary::Add && rest.len() > 1 {
        let sum = wide_sum(b, call, 1.0)?;
        return Ok(b.cast(sum, b.value(call.operand(0)?).dtype())?);
    }
    rest.into_iter().try_fold(call.operand(0)?, |left, right| {
        Ok(b.binary(function, left, right)?)
    })
}

/// The sum of `share` times each operand, [widened] because a partial sum may overflow where the whole does not.
fn wide_sum(b: &mut Builder, call: &Call<'_, '_>, share: f64) -> Result<ValueId> {
    let dtype = b.value(call.operand(0)?).dtype();
    let term = |b: &mut Builder, x: ValueId| -> Result<ValueId> {
        call.ensure(b.value(x).dtype() == dtype, "the element types differ")?;
        let x = b.cast(x, widened(dtype))?;
        Ok(if share == 1.0 {
            x
        } else {
            chain!(b, x; Mul share)
        })
    };
    let mut sum = term(b, call.operand(0)?)?;
    for x in call.operands_from(1)? {
        sum = chain!(b, sum; Add term(b, x)?);
    }
    Ok(sum)
}

pub(super) fn swapped(b: &mut Builder, call: &Call<'_, '_>, function: Binary) -> Result<ValueId> {
    Ok(b.binary(function, call.operand(1)?, call.operand(0)?)?)
}

pub(super) fn select(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    Ok(b.select(call.operand(0)?, call.operand(1)?, call.operand(2)?)?)
}

pub(super) fn cast(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let dtype = match call.optional(1) {
        Some(like) => Some(b.value(like).dtype()),
        None => call.dtype("to")?,
    };
    let Some(dtype) = dtype else {
        return Err(call.refuse("attribute `to` is missing"));
    };
    // These two concern only floats of 8 bits, which are refused.
    call.setting("saturate");
    call.setting("round_mode");
    Ok(b.cast_known(call.operand(0)?, dtype)?)
}

pub(super) fn pow(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (base, exponent) = (call.operand(0)?, call.operand(1)?);
    let (dtype, other) = (b.value(base).dtype(), b.value(exponent).dtype());
    call.ensure(dtype.is_number() && other.is_number(), "it takes numbers")?;
    let common = match dtype {
        _ if dtype == other => dtype,
        _ if dtype.is_float() => widened(dtype),
        _ if other.is_float() => DType::F64,
        _ => DType::I64,
    };
    let known = b
        .value(exponent)
        .contents()
        .and_then(|contents| contents.first()?.as_const());
    let exponent = match known.filter(|_| common.is_float() && b.value(exponent).rank() == 0) {
        Some(number) => b.scalar(common, number as f64)?,
        None => b.cast(exponent, common)?,
    };
    let base = b.cast(base, common)?;
    let power = b.binary(Binary::Pow, base, exponent)?;
    Ok(b.cast(power, dtype)?)
}

pub(super) fn clip(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let mut x = call.operand(0)?;
    for (name, at, function) in [("min", 1, Binary::Max), ("max", 2, Binary::Min)] {
        if let Some(bound) = call.optional(at) {
            let bound = b.reshape(bound, Shape::new())?;
            x = b.binary(function, x, bound)?;
        } else if call.opset() < 11
            && let Some(bound) = call.get::<f32>(name)?
        {
            let bound = b.scalar(b.value(x).dtype(), bound.into())?;
            x = b.binary(function, x, bound)?;
        }
    }
    Ok(x)
}

pub(super) fn gelu(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    unary(
        b,
        call,
        call.choice(
            "approximate",
            &[("none", Unary::Gelu), ("tanh", Unary::GeluTanh)],
        )?,
    )
}

pub(super) fn leaky_relu(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (x, alpha) = (call.float_operand(b, 0)?, call.or("alpha", 0.01_f32)?);
    let scaled = chain!(b, x; Mul f64::from(alpha));
    // Without a comparison every step has one type, so that it can join a convolution's epilogue.
    if 0.0 < alpha && alpha <= 1.0 {
        Ok(b.binary(Binary::Max, x, scaled)?)
    } else {
        where_negative(b, x, scaled)
    }
}

fn where_negative(b: &mut Builder, x: ValueId, instead: ValueId) -> Result<ValueId> {
    let is_negative = chain!(b, x; Less 0.0);
    Ok(b.select(is_negative, instead, x)?)
}

pub(super) fn hard_sigmoid(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    ramp(
        b,
        call.float_operand(b, 0)?,
        call.or("alpha", 0.2_f32)?.into(),
        call.or("beta", 0.5_f32)?.into(),
    )
}

pub(super) fn hard_swish(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.float_operand(b, 0)?;
    let gate = ramp(b, x, 1.0 / 6.0, 0.5)?;
    Ok(b.mul(x, gate)?)
}

/// `slope * x + offset`, kept between 0 and 1.
fn ramp(b: &mut Builder, x: ValueId, slope: f64, offset: f64) -> Result<ValueId> {
    Ok(chain!(b, x; Mul slope, Add offset, Max 0.0, Min 1.0))
}

/// Drops nothing. A run that asks for training with a ratio other than zero fails.
pub(super) fn dropout(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let x = call.float_operand(b, 0)?;
    let _ = call.setting(if call.opset() < 12 { "ratio" } else { "seed" });
    if let Some(training) = call.optional(2) {
        let ratio = call
            .optional(1)
            .map_or_else(|| b.scalar(DType::F32, 0.5), Ok)?;
        let (known, is_positive) = (b.value(ratio).as_scalar(), b.cast(ratio, DType::Bool)?);
        let drops = if known.is_some() {
            training
        } else {
            b.binary(Binary::And, training, is_positive)?
        };
        if known != Some(0.0) && b.value(training).contents() != Some(&[Dim::ZERO]) {
            let drops = b.name(drops, &format!("{}/trains", call.label()))?;
            let drops = call.number(b, drops)?;
            call.require(b, "training is not supported", (drops, Relation::Equal, 0))?;
        }
    }
    let mut results = Values::from_elem(x, 1);
    if call.wants(1) {
        let kept = b.scalar(
            if call.opset() < 10 {
                b.value(x).dtype()
            } else {
                DType::Bool
            },
            1.0,
        )?;
        results.push(b.broadcast(kept, b.value(x).shape())?);
    }
    Ok(results)
}

pub(super) fn prelu(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (x, slope) = (call.operand(0)?, call.operand(1)?);
    broadcasts_to(b, call, slope, x)?;
    let scaled = b.mul(x, slope)?;
    where_negative(b, x, scaled)
}

pub(super) fn elu(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (x, alpha) = (call.operand(0)?, f64::from(call.or("alpha", 1.0_f32)?));
    // `exp(x) - 1` would lose its digits near zero, and `2t / (1 - t)` for `t = tanh(x / 2)` does not.
    let half = chain!(b, x; Min 0.0, Mul 0.5);
    let tangent = b.unary(Unary::Tanh, half)?;
    Ok(chain!(b, tangent; Div chain!(b, tangent; Sub 1.0), Mul -2.0 * alpha, Add b.relu(x)?))
}

pub(super) fn swish(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let scaled = chain!(b, x; Mul f64::from(call.or("alpha", 1.0_f32)?));
    Ok(chain!(b, x; Mul b.unary(Unary::Sigmoid, scaled)?))
}

pub(super) fn sign(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let (is_negative, capped) = (chain!(b, x; Less 0.0), chain!(b, x; Min 1.0));
    let positive = if b.value(x).dtype().is_float() {
        b.unary(Unary::Ceil, capped)?
    } else {
        capped
    };
    let minus_one = b.scalar(b.value(x).dtype(), -1.0)?;
    Ok(b.select(is_negative, minus_one, positive)?)
}

pub(super) fn is_inf(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.float_operand(b, 0)?;
    // Nothing equals NaN.
    let sought = |name, infinity| {
        Ok::<_, Error>(if call.or(name, true)? {
            infinity
        } else {
            f64::NAN
        })
    };
    let is_negative = chain!(b, x; Equal sought("detect_negative", f64::NEG_INFINITY)?);
    Ok(chain!(b, x; Equal sought("detect_positive", f64::INFINITY)?, Or is_negative))
}

pub(super) fn xor(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    Ok(chain!(b, b.unary(Unary::Not, call.operand(0)?)?; Equal call.operand(1)?))
}

pub(super) fn mean(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let dtype = b.value(call.operand(0)?).dtype();
    let count = call.operands_from(0)?.len();
    // Shares that are a power of two keep the sum in range, and round nothing.
    let share = if dtype.is_float() {
        1.0 / count.next_power_of_two() as f64
    } else {
        1.0
    };
    let mean = chain!(b, wide_sum(b, call, share)?; Div count as f64 * share);
    Ok(b.cast(mean, dtype)?)
}

pub(super) fn rest(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (x, divisor) = (call.operand(0)?, call.operand(1)?);
    call.ensure(
        b.value(x).dtype().is_integer(),
        "only integers are supported",
    )?;
    if call.flag("fmod")? {
        Ok(b.remainder(x, divisor)?)
    } else {
        Ok(b.modulo(x, divisor)?)
    }
}
