//! Recognises real numbers that are made from bytes.

use tenure_graph::{Binary, DType, Term, Value};

use super::super::patterns::{binary, either_way, literal, term};

/// `(bytes - zero) * scale` in `f32`, in the shape of `bytes`.
#[derive(Clone, Copy)]
pub(super) struct Dequantized<'g> {
    pub bytes: Value<'g>,
    pub scale: Value<'g>,
    /// It has the type of `bytes`.
    pub zero: Option<Value<'g>>,
}

/// Bytes with one scale and one zero point, which are known.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'g> {
    pub bytes: Value<'g>,
    pub scale: f32,
    pub zero: i32,
}

impl<'g> Dequantized<'g> {
    pub fn of(value: Value<'g>) -> Option<Self> {
        Self::of_any_width(value).filter(|found| is_bytes(found.bytes))
    }

    /// The same, but the codes may have 4 bits.
    pub fn of_any_width(value: Value<'g>) -> Option<Self> {
        if value.dtype() != DType::F32 {
            return None;
        }
        let mut orders = either_way(value.producer()?, Binary::Mul);
        let found = orders.find_map(|[steps, scale]| Self::of_steps(steps, scale))?;
        (found.bytes.shape() == value.shape()).then_some(found)
    }

    fn of_steps(steps: Value<'g>, scale: Value<'g>) -> Option<Self> {
        let Some([wide, zero]) = binary(steps.producer()?, Binary::Sub) else {
            let bytes = before_cast(steps)?;
            return Some(Self {
                bytes,
                scale,
                zero: None,
            });
        };
        let bytes = before_cast(wide)?;
        let zero = before_cast(zero).filter(|zero| zero.dtype() == bytes.dtype())?;
        Some(Self {
            bytes,
            scale,
            zero: Some(zero),
        })
    }

    /// The scale, and the zero point if there is one.
    pub fn parameters(self) -> impl Iterator<Item = Value<'g>> {
        [self.scale].into_iter().chain(self.zero)
    }
}

impl<'g> Encoded<'g> {
    pub fn of(value: Value<'g>) -> Option<Self> {
        let Dequantized { bytes, scale, zero } = Dequantized::of(value)?;
        Some(Self {
            bytes,
            scale: known_scale(scale)?,
            zero: zero.map_or(Some(0), known_zero)?,
        })
    }
}

/// The codes of 8 or 4 bits that `value` is a cast of.
fn before_cast(value: Value<'_>) -> Option<Value<'_>> {
    let cast = value.producer()?;
    let codes = (term(cast)? == Term::Cast(0)).then(|| cast.operand(0))?;
    (is_bytes(codes) || codes.dtype().is_nibble()).then_some(codes)
}

pub(super) fn is_bytes(value: Value<'_>) -> bool {
    matches!(value.dtype(), DType::I8 | DType::U8)
}

/// The one number of a scale, if it keeps the order of bytes, and its ratio to any other such scale is finite.
pub(super) fn known_scale(scale: Value<'_>) -> Option<f32> {
    let scale = literal(scale)? as f32;
    (1e-12..=1e12).contains(&scale).then_some(scale)
}

pub(super) fn known_zero(zero: Value<'_>) -> Option<i32> {
    let [zero] = zero.contents()? else {
        return None;
    };
    zero.as_const()?.try_into().ok()
}
