//! Operators on single elements. Each is spelled out in simple functions, which fusion later joins into one pass.

pub(super) use tenure_graph::lowering::widened;
use tenure_graph::{Binary, Builder, DType, Dim, Relation, Shape, Unary, ValueId, Values, chain};

use crate::Result;
use crate::reader::NodeReader;

/// The floating-point type in which to compute something that must end as `dtype`, which may be an integer.
pub(super) fn real_type(dtype: DType) -> DType {
    if dtype.is_integer() {
        DType::F64
    } else {
        widened(dtype)
    }
}

pub(super) fn unary(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    function: Unary,
) -> Result<ValueId> {
    Ok(b.unary(function, node.operand(0)?)?)
}

/// `function` of all operands, from the left.
pub(super) fn binary(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    function: Binary,
) -> Result<ValueId> {
    let rest = node.operands_from(1)?;
    if function == Binary::Add && rest.len() > 1 {
        let sum = wide_sum(b, node, 1.0)?;
        return Ok(b.cast(sum, b.value(node.operand(0)?).dtype())?);
    }
    let mut result = node.operand(0)?;
    for operand in rest {
        result = b.binary(function, result, operand)?;
    }
    Ok(result)
}

/// The sum of `share` times each operand, [widened] because a partial sum may overflow where the whole does not.
fn wide_sum(b: &mut Builder, node: &NodeReader<'_, '_>, share: f64) -> Result<ValueId> {
    let dtype = b.value(node.operand(0)?).dtype();
    let mut sum = wide_term(b, node, node.operand(0)?, dtype, share)?;
    for x in node.operands_from(1)? {
        let term = wide_term(b, node, x, dtype, share)?;
        sum = b.add(sum, term)?;
    }
    Ok(sum)
}

fn wide_term(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    x: ValueId,
    dtype: DType,
    share: f64,
) -> Result<ValueId> {
    node.ensure(b.value(x).dtype() == dtype, "the element types differ")?;
    let x = b.cast(x, widened(dtype))?;
    if share == 1.0 {
        return Ok(x);
    }
    Ok(chain!(b, x; Mul share))
}

pub(super) fn swapped(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    function: Binary,
) -> Result<ValueId> {
    Ok(b.binary(function, node.operand(1)?, node.operand(0)?)?)
}

pub(super) fn select(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    Ok(b.select(node.operand(0)?, node.operand(1)?, node.operand(2)?)?)
}

pub(super) fn cast(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let dtype = match node.optional(1) {
        Some(like) => Some(b.value(like).dtype()),
        None => node.dtype("to")?,
    };
    let Some(dtype) = dtype else {
        return Err(node.refuse("attribute `to` is missing"));
    };
    // These two concern only floats of 8 bits, which are refused.
    node.setting("saturate");
    node.setting("round_mode");
    let mut x = node.operand(0)?;
    if dtype.is_nibble()
        && b.value(x).dtype().is_float()
        && let Some((least, most)) = dtype.integer_range()
    {
        // ONNX leaves a float that is out of range undefined, and its reference gives zero.
        let is_above_least = chain!(b, b.neg(x)?; Less (1 - least) as f64);
        let fits = chain!(b, x; Less (most + 1) as f64, And is_above_least);
        let zero = b.zero(b.value(x).dtype())?;
        x = b.select(fits, x, zero)?;
    }
    Ok(b.cast_known(x, dtype)?)
}

pub(super) fn pow(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let base = node.operand(0)?;
    let exponent = node.operand(1)?;
    let dtype = b.value(base).dtype();
    let other = b.value(exponent).dtype();
    node.ensure(dtype.is_number() && other.is_number(), "it takes numbers")?;
    let common = match dtype {
        _ if dtype == other => dtype,
        _ if dtype.is_float() => widened(dtype),
        _ if other.is_float() => DType::F64,
        _ => DType::I64,
    };
    // A cast would hide a constant exponent from the rewrites that look for a square.
    let exponent = if common.is_float()
        && b.value(exponent).rank() == 0
        && let Some([only]) = b.value(exponent).contents()
        && let Some(number) = only.as_const()
    {
        b.scalar(common, number as f64)?
    } else {
        b.cast(exponent, common)?
    };
    let base = b.cast(base, common)?;
    let power = b.binary(Binary::Pow, base, exponent)?;
    Ok(b.cast(power, dtype)?)
}

pub(super) fn clip(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut x = node.operand(0)?;
    for (name, at, function) in [("min", 1, Binary::Max), ("max", 2, Binary::Min)] {
        if let Some(bound) = node.optional(at) {
            let bound = b.reshape(bound, Shape::new())?;
            x = b.binary(function, x, bound)?;
        } else if node.opset() < 11
            && let Some(bound) = node.get::<f32>(name)?
        {
            let bound = b.scalar(b.value(x).dtype(), bound.into())?;
            x = b.binary(function, x, bound)?;
        }
    }
    Ok(x)
}

/// Drops nothing. A run that asks for training with a ratio other than zero fails.
pub(super) fn dropout(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let x = node.float_operand(b, 0)?;
    // Neither matters when nothing is dropped.
    node.setting(if node.opset() < 12 { "ratio" } else { "seed" });
    if let Some(training) = node.optional(2) {
        require_no_drops(b, node, training)?;
    }

    let mut results = Values::from_elem(x, 1);
    if node.wants(1) {
        let mask_type = if node.opset() < 10 {
            b.value(x).dtype()
        } else {
            DType::Bool
        };
        let kept = b.scalar(mask_type, 1.0)?;
        results.push(b.broadcast(kept, b.value(x).shape())?);
    }
    Ok(results)
}

fn require_no_drops(b: &mut Builder, node: &NodeReader<'_, '_>, training: ValueId) -> Result<()> {
    let ratio = match node.optional(1) {
        Some(ratio) => ratio,
        None => b.scalar(DType::F32, 0.5)?,
    };
    let known = b.value(ratio).as_scalar();
    let is_positive = b.cast(ratio, DType::Bool)?;
    let drops = if known.is_some() {
        training
    } else {
        b.binary(Binary::And, training, is_positive)?
    };
    if known == Some(0.0) || b.value(training).contents() == Some(&[Dim::ZERO]) {
        return Ok(());
    }
    // A failing run is reported under this name.
    let drops = b.name(drops, &format!("{}/trains", node.label()))?;
    let drops = node.number(b, drops)?;
    node.require(b, "training is not supported", drops, Relation::Equal, 0)
}

pub(super) fn sign(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let is_negative = chain!(b, x; Less 0.0);
    let capped = chain!(b, x; Min 1.0);
    let positive = if b.value(x).dtype().is_float() {
        b.unary(Unary::Ceil, capped)?
    } else {
        capped
    };
    let minus_one = b.scalar(b.value(x).dtype(), -1.0)?;
    Ok(b.select(is_negative, minus_one, positive)?)
}

pub(super) fn is_inf(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let negative = sought(node, "detect_negative", f64::NEG_INFINITY)?;
    let positive = sought(node, "detect_positive", f64::INFINITY)?;
    let is_negative = chain!(b, x; Equal negative);
    Ok(chain!(b, x; Equal positive, Or is_negative))
}

/// `infinity` if the attribute asks for it, and else NaN, which nothing equals.
fn sought(node: &NodeReader<'_, '_>, name: &str, infinity: f64) -> Result<f64> {
    Ok(if node.or(name, true)? {
        infinity
    } else {
        f64::NAN
    })
}

pub(super) fn xor(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    Ok(chain!(b, b.unary(Unary::Not, node.operand(0)?)?; Equal node.operand(1)?))
}

pub(super) fn mean(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let dtype = b.value(node.operand(0)?).dtype();
    let count = node.operands_from(0)?.len();
    // Shares that are a power of two keep the sum in range, and round nothing.
    let share = if dtype.is_float() {
        1.0 / count.next_power_of_two() as f64
    } else {
        1.0
    };
    let mean = chain!(b, wide_sum(b, node, share)?; Div count as f64 * share);
    Ok(b.cast(mean, dtype)?)
}

pub(super) fn remainder(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let divisor = node.operand(1)?;
    if node.flag("fmod")? {
        Ok(b.remainder(x, divisor)?)
    } else {
        Ok(b.modulo(x, divisor)?)
    }
}

pub(super) fn bitwise_not(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    node.ensure(b.value(x).dtype().is_integer(), "it takes integers")?;
    // In two's complement, which unsigned integers follow too as they wrap.
    Ok(chain!(b, b.neg(x)?; Sub 1.0))
}

pub(super) fn bit_shift(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    node.required::<&str>("direction")?;
    let directions = [("LEFT", Binary::ShiftLeft), ("RIGHT", Binary::ShiftRight)];
    binary(b, node, node.choice("direction", &directions)?)
}
