//! `i64` lanes. They hold the value of a narrower integer or a bool, and the bits of a `u64`.

use super::lane::{Lane, fold, map, zip};
use crate::dtype::DType;
use crate::error::{Error, Outcome};
use crate::formula::{Binary, Unary};
use crate::slices::{elements, elements_mut};

impl Lane for i64 {
    const DTYPE: DType = DType::I64;

    fn widen(dtype: DType, bytes: &[u8], out: &mut [Self]) {
        match dtype {
            DType::Bool => map(bytes, out, |x| (x != 0).into()),
            DType::I8 => map(elements::<i8>(bytes), out, i64::from),
            DType::I16 => map(elements::<i16>(bytes), out, i64::from),
            DType::I32 => map(elements::<i32>(bytes), out, i64::from),
            DType::U8 => map(bytes, out, i64::from),
            DType::U16 => map(elements::<u16>(bytes), out, i64::from),
            DType::U32 => map(elements::<u32>(bytes), out, i64::from),
            _ => out.copy_from_slice(elements(bytes)),
        }
    }

    fn narrow(dtype: DType, lanes: &[Self], out: &mut [u8]) {
        match dtype.bytes() {
            1 => map(lanes, out, |x| x as u8),
            2 => map(lanes, elements_mut(out), |x| x as u16),
            4 => map(lanes, elements_mut(out), |x| x as u32),
            _ => elements_mut(out).copy_from_slice(lanes),
        }
    }

    fn unary(function: Unary, dtype: DType, x: &[Self], out: &mut [Self]) {
        match function {
            Unary::Abs | Unary::Relu if dtype == DType::U64 => out.copy_from_slice(x),
            Unary::Abs => map(x, out, i64::wrapping_abs),
            Unary::Relu => map(x, out, |x| x.max(0)),
            Unary::Neg => map(x, out, i64::wrapping_neg),
            Unary::Not => map(x, out, |x| x ^ 1),
            Unary::Scramble => map(x, out, |x| scramble(x as u64) as i64),
            _ => unreachable!("{function:?} takes no integer"),
        }
        wrap(dtype, out);
    }

    fn binary(function: Binary, dtype: DType, a: &[Self], b: &[Self], out: &mut [Self]) -> Outcome {
        match function {
            Binary::Add => zip(a, b, out, i64::wrapping_add),
            Binary::Sub => zip(a, b, out, i64::wrapping_sub),
            Binary::Mul => zip(a, b, out, i64::wrapping_mul),
            Binary::Div if b.contains(&0) => return Err(Error::DivisionByZero),
            Binary::Div if dtype == DType::U64 => {
                zip(a, b, out, |a, b| (a as u64 / b as u64) as i64)
            }
            Binary::Div => zip(a, b, out, i64::wrapping_div),
            Binary::Pow => zip(a, b, out, |a, b| power(dtype, a, b)),
            Binary::And | Binary::BitAnd => zip(a, b, out, |a, b| a & b),
            Binary::Or | Binary::BitOr => zip(a, b, out, |a, b| a | b),
            Binary::BitXor => zip(a, b, out, |a, b| a ^ b),
            Binary::ShiftLeft => zip(a, b, out, |a, b| a.unbounded_shl(shift_count(b))),
            Binary::ShiftRight if dtype == DType::U64 => zip(a, b, out, |a, b| {
                (a as u64).unbounded_shr(shift_count(b)) as i64
            }),
            Binary::ShiftRight => zip(a, b, out, |a, b| a.unbounded_shr(shift_count(b))),
            _ => {
                out.copy_from_slice(a);
                Self::accumulate(function, dtype, b, out);
            }
        }
        wrap(dtype, out);
        Ok(())
    }

    fn accumulate(function: Binary, dtype: DType, x: &[Self], totals: &mut [Self]) {
        let is_less = |a: i64, b: i64| a.ordered(dtype) < b.ordered(dtype);
        match function {
            Binary::Add => fold(x, totals, i64::wrapping_add),
            Binary::Mul => fold(x, totals, i64::wrapping_mul),
            Binary::Min => fold(x, totals, |a, b| if is_less(a, b) { a } else { b }),
            _ => fold(x, totals, |a, b| if is_less(a, b) { b } else { a }),
        }
    }

    fn accumulate_share(_: f32, _: &[Self], _: &mut [Self]) {
        unreachable!("integers have no shares")
    }

    fn identity(function: Binary, dtype: DType) -> Self {
        let (least, most) = dtype.limits();
        match function {
            Binary::Add => 0,
            Binary::Mul => 1,
            Binary::Min => most,
            _ => least,
        }
    }

    fn divided(self, dtype: DType, count: f64) -> Self {
        let count = count.max(1.0);
        if dtype == DType::U64 {
            (self as u64 / count as u64) as i64
        } else {
            self / count as i64
        }
    }

    #[inline(always)]
    fn ordered(self, dtype: DType) -> Self {
        // Flipping the top bit maps the order of `u64` onto that of `i64`.
        if dtype == DType::U64 {
            self ^ i64::MIN
        } else {
            self
        }
    }
}

/// Brings lanes into the range of `dtype`.
pub(super) fn wrap(dtype: DType, lanes: &mut [i64]) {
    if dtype.bytes() == size_of::<i64>() {
        return;
    }
    // Each range spans a power of two, so its width less one is a mask.
    let (least, most) = dtype.limits();
    for x in lanes {
        *x = (x.wrapping_sub(least) & (most - least)) + least;
    }
}

/// A negative exponent gives the reciprocal, rounded toward zero.
fn power(dtype: DType, mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && dtype != DType::U64 && base.unsigned_abs() != 1 {
        return 0;
    }
    let mut result = 1_i64;
    let mut exponent = exponent as u64;
    while exponent != 0 {
        if exponent & 1 == 1 {
            result = result.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        exponent >>= 1;
    }
    result
}

/// A negative count shifts as far as the largest.
fn shift_count(count: i64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
