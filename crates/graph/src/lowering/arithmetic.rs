//! The arithmetic that lowerings are written in.

use crate::ops::{Cut, Iota};
use crate::{
    Binary, Builder, Constant, DType, Dim, Error, Shape, TensorType, Unary, Value, ValueId, Values,
};

/// Applies each [`Binary`] function in turn, to the result so far and an [`Argument`]. Errors leave through `?`.
///
/// ```
/// use tenure_graph::{Builder, DType, chain};
///
/// let mut b = Builder::new("ramp");
/// let x = b.input("x", DType::F32, [4])?;
/// // `max((x + 0.5) * x, 0)`
/// let y = chain!(b, x; Add 0.5, Mul x, Max 0.0);
/// assert_eq!(b.value(y).tensor_type().to_string(), "f32[4]");
/// # Ok::<(), tenure_graph::Error>(())
/// ```
#[macro_export]
macro_rules! chain {
    ($builder:ident, $first:expr; $($function:ident $argument:expr),+) => {{
        let mut value = $first;
        $(
            let argument = $argument;
            value = $builder.combine($crate::Binary::$function, value, argument)?;
        )+
        value
    }};
}

/// A value, or a number that takes the element type of what it is combined with.
#[derive(Clone, Debug)]
pub enum Argument {
    /// Is never converted.
    Value(ValueId),
    /// Becomes a weight.
    Number(f64),
    /// Becomes a scalar that follows the shapes of each run.
    Dim(Dim),
}

impl From<ValueId> for Argument {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

impl From<f64> for Argument {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<Dim> for Argument {
    fn from(dim: Dim) -> Self {
        Self::Dim(dim)
    }
}

/// The type in which to compute something that must end as `dtype`.
pub fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) {
        DType::F32
    } else {
        dtype
    }
}

impl Builder {
    /// As [`Builder::binary`], where the right operand may be a plain number.
    pub fn combine(
        &mut self,
        function: Binary,
        x: ValueId,
        argument: impl Into<Argument>,
    ) -> Result<ValueId, Error> {
        let dtype = self.visible(x)?.dtype();
        let right = match argument.into() {
            Argument::Value(value) => value,
            Argument::Number(number) => self.scalar(dtype, number)?,
            Argument::Dim(dim) => self.scalar_of(dim, dtype)?,
        };
        self.binary(function, x, right)
    }

    /// `dim` as a tensor of rank 0.
    pub fn scalar_of(&mut self, dim: Dim, dtype: DType) -> Result<ValueId, Error> {
        let number = self.tensor_of(&[dim], TensorType::new(DType::I64, Shape::new()))?;
        self.cast(number, dtype)
    }

    /// Zero, false or the empty string, as a weight of rank 0.
    pub fn zero(&mut self, dtype: DType) -> Result<ValueId, Error> {
        if dtype.is_plain() {
            return self.scalar(dtype, 0.0);
        }
        let empty = Constant::Strings([String::new()].into());
        self.constant("empty", TensorType::new(dtype, Shape::new()), empty)
    }

    /// `0, 1, 2, ...` as `i64[length, 1]`.
    pub fn column(&mut self, length: &Dim) -> Result<ValueId, Error> {
        self.positions(length, 0, 2)
    }

    /// `0, 1, 2, ...` as `i64` along `axis` of a tensor of `rank`, which broadcasts along the other axes.
    pub fn positions(&mut self, length: &Dim, axis: usize, rank: usize) -> Result<ValueId, Error> {
        let iota = Iota {
            length: length.clone(),
        };
        let numbers = self.apply(iota, &[])?;
        let shape = (0..rank).map(|at| if at == axis { length.clone() } else { Dim::ONE });
        self.reshape(numbers, shape)
    }

    /// A view of `x` with `axis` from back to front.
    pub fn reversed(&mut self, x: ValueId, axis: usize) -> Result<ValueId, Error> {
        let backwards = Cut {
            step: Dim::from(-1),
            ..Cut::range(i64::MAX, i64::MIN)
        };
        self.slice(x, axis, backwards)
    }

    /// A view of the position `at` along `axis`, without that axis.
    pub fn item(&mut self, x: ValueId, axis: usize, at: usize) -> Result<ValueId, Error> {
        let item = self.slice(x, axis, Cut::range(at, at + 1))?;
        let mut shape = self.value(item).shape();
        shape.remove(axis);
        self.reshape(item, shape)
    }

    /// Tensors of one shape, side by side along a new `axis`.
    pub fn stacked(&mut self, items: &[ValueId], axis: usize) -> Result<ValueId, Error> {
        let mut parts = Values::new();
        for &item in items {
            let mut shape = self.visible(item)?.shape();
            shape.insert(axis.min(shape.len()), Dim::ONE);
            parts.push(self.reshape(item, shape)?);
        }
        match parts[..] {
            [only] => Ok(only),
            _ => self.concat(&parts, axis),
        }
    }

    /// The remainder with the sign of the dividend.
    pub fn remainder(&mut self, x: ValueId, divisor: ValueId) -> Result<ValueId, Error> {
        if self.visible(x)?.dtype().is_float() {
            return self.binary(Binary::Remainder, x, divisor);
        }
        let multiple = chain!(self, x; Div divisor, Mul divisor);
        self.sub(x, multiple)
    }

    /// The remainder with the sign of the divisor.
    pub fn modulo(&mut self, x: ValueId, divisor: ValueId) -> Result<ValueId, Error> {
        let dividend = self.visible(x)?;
        if let Some(rests) = modulo_of_dims(dividend, self.visible(divisor)?) {
            return self.tensor_of(&rests, dividend.tensor_type());
        }

        let rest = self.remainder(x, divisor)?;
        let rest_is_negative = chain!(self, rest; Less 0.0);
        let divisor_is_negative = chain!(self, divisor; Less 0.0);
        let signs_agree = chain!(self, rest_is_negative; Equal divisor_is_negative);
        let is_right = chain!(self, rest; Equal 0.0, Or signs_agree);
        let corrected = self.add(rest, divisor)?;
        if !self.value(rest).dtype().is_float() {
            return self.select(is_right, rest, corrected);
        }

        // A zero takes the divisor's sign too.
        let size = self.select(is_right, rest, corrected)?;
        let size = self.unary(Unary::Abs, size)?;
        let negated = self.neg(size)?;
        self.select(divisor_is_negative, negated, size)
    }

    /// Floats as the nearest integers that `dtype` holds, given that they are whole already. For any other
    /// `dtype` it is a plain cast.
    pub fn saturate(&mut self, x: ValueId, dtype: DType) -> Result<ValueId, Error> {
        let Some((least, most)) = dtype.integer_range() else {
            return self.cast(x, dtype);
        };
        let clamped = chain!(self, x; Max least as f64, Min most as f64);
        self.cast(clamped, dtype)
    }
}

/// On lengths a modulo is one rounding down, whose range is known, where the general form is several choices.
fn modulo_of_dims(x: Value<'_>, divisor: Value<'_>) -> Option<Vec<Dim>> {
    let [by] = divisor.contents()? else {
        return None;
    };
    if by.lower_bound() <= 0 || x.dtype() != divisor.dtype() || x.rank() < divisor.rank() {
        return None;
    }
    let rests: Vec<_> = x
        .contents()?
        .iter()
        .map(|number| number - number.floor_div(by) * by)
        .collect();
    rests.iter().all(Dim::is_valid).then_some(rests)
}
