//! A short way to spell arithmetic: `steps!(b, x; Add 0.5, Div scale)` is `(x + 0.5) / scale`.

use tenure_graph::ops::Iota;
use tenure_graph::{Builder, DType, Dim, Shape, TensorType, ValueId};

use crate::Result;

/// Applies each binary function in turn, to the result so far and an [`Argument`].
macro_rules! steps {
    ($b:ident, $first:expr; $($function:ident $argument:expr),+) => {{
        let mut value = $first;
        $(
            let argument = $argument;
            let argument = $crate::ops::steps::Argument::of_type(argument, $b.value(value).dtype(), $b)?;
            value = $b.binary(tenure_graph::Binary::$function, value, argument)?;
        )+
        value
    }};
}

pub(super) use steps;

/// A value, or a number that takes the type of what it is combined with.
pub(super) trait Argument {
    fn of_type(self, dtype: DType, b: &mut Builder) -> Result<ValueId>;
}

impl Argument for ValueId {
    fn of_type(self, _: DType, _: &mut Builder) -> Result<ValueId> {
        Ok(self)
    }
}

impl Argument for f64 {
    fn of_type(self, dtype: DType, b: &mut Builder) -> Result<ValueId> {
        Ok(b.scalar(dtype, self)?)
    }
}

impl Argument for Dim {
    fn of_type(self, dtype: DType, b: &mut Builder) -> Result<ValueId> {
        let number = b.tensor_of(&[self], TensorType::new(DType::I64, Shape::new()))?;
        Ok(b.cast(number, dtype)?)
    }
}

/// `0, 1, 2, ...` as a matrix of one column.
pub(super) fn column(b: &mut Builder, length: &Dim) -> Result<ValueId> {
    let numbers = b.apply(
        Iota {
            length: length.clone(),
        },
        &[],
    )?;
    Ok(b.reshape(numbers, [length, &Dim::ONE])?)
}

/// The remainder of integers with the sign of the dividend.
pub(super) fn remainder(b: &mut Builder, x: ValueId, divisor: ValueId) -> Result<ValueId> {
    Ok(steps!(b, x; Sub steps!(b, x; Div divisor, Mul divisor)))
}

/// The remainder of integers with the sign of the divisor.
pub(super) fn modulo(b: &mut Builder, x: ValueId, divisor: ValueId) -> Result<ValueId> {
    // On lengths it is one rounding down, whose range is known, where the steps below would be several choices.
    if let (Some(numbers), Some([by])) = (b.value(x).contents(), b.value(divisor).contents())
        && by.lower_bound() > 0
        && b.value(x).dtype() == b.value(divisor).dtype()
        && b.value(x).rank() >= b.value(divisor).rank()
    {
        let rests: Vec<_> = numbers
            .iter()
            .map(|number| number - number.floor_div(by) * by)
            .collect();
        if rests.iter().all(Dim::is_valid) {
            return Ok(b.tensor_of(&rests, b.value(x).tensor_type())?);
        }
    }
    let rest = remainder(b, x, divisor)?;
    let signs_agree = steps!(b, rest; Less 0.0, Equal steps!(b, divisor; Less 0.0));
    let (stands, moved) = (
        steps!(b, rest; Equal 0.0, Or signs_agree),
        steps!(b, rest; Add divisor),
    );
    Ok(b.select(stands, rest, moved)?)
}

/// Floats as the nearest integers that `dtype` holds, given that they are whole already.
pub(super) fn saturate(b: &mut Builder, x: ValueId, dtype: DType) -> Result<ValueId> {
    let Some((least, most)) = dtype.integer_range() else {
        return Ok(b.cast(x, dtype)?);
    };
    let clamped = steps!(b, x; Max least as f64, Min most as f64);
    Ok(b.cast(clamped, dtype)?)
}

/// Zero, false or the empty string.
pub(super) fn zero(b: &mut Builder, dtype: DType) -> Result<ValueId> {
    if dtype.is_plain() {
        return Ok(b.scalar(dtype, 0.0)?);
    }
    let empty = tenure_graph::Constant::Strings([String::new()].into());
    Ok(b.constant("empty", TensorType::new(dtype, Shape::new()), empty)?)
}
