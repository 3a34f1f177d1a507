//! The types that kernels compute in, and the loops that they share.

use core::ops::{Add, Div, Mul, Rem, Sub};

use bytemuck::Pod;

use crate::dtype::DType;
use crate::error::Outcome;
use crate::formula::{Binary, Unary};
use crate::slices::{elements_mut, pieces};

/// How many lanes a kernel keeps in a buffer on its stack.
pub const CHUNK: usize = 512;

/// Evaluates `$body` with `$lane` as the [`Lane`] that computes `$dtype`.
macro_rules! with_lane {
    ($dtype:expr, $lane:ident => $body:expr) => {
        match $dtype {
            $crate::dtype::DType::F64 => {
                type $lane = f64;
                $body
            }
            dtype if dtype.is_float() => {
                type $lane = f32;
                $body
            }
            _ => {
                type $lane = i64;
                $body
            }
        }
    };
}

pub(crate) use with_lane;

/// The bytes of the lane that computes `dtype`.
#[inline(always)]
pub fn lane_bytes(dtype: DType) -> usize {
    with_lane!(dtype, L => size_of::<L>())
}

/// A type that kernels compute in. Where a method takes a `dtype`, that is what the lanes stand for.
pub trait Lane: Pod + Default + PartialOrd + Send + Sync {
    /// The element type that needs no conversion.
    const DTYPE: DType;

    /// Converts as many elements as `out` holds.
    fn widen(dtype: DType, bytes: &[u8], out: &mut [Self]);

    /// Converts lanes to elements.
    fn narrow(dtype: DType, lanes: &[Self], out: &mut [u8]);

    /// Applies a function whose result has its operand's type.
    fn unary(function: Unary, dtype: DType, x: &[Self], out: &mut [Self]);

    /// Applies a function whose result has its operands' type.
    fn binary(function: Binary, dtype: DType, a: &[Self], b: &[Self], out: &mut [Self]) -> Outcome;

    /// Combines `x` into `totals` by `Add`, `Mul`, `Min` or `Max`.
    fn accumulate(function: Binary, dtype: DType, x: &[Self], totals: &mut [Self]);

    /// Adds `share * x` to `totals`, for floats.
    fn accumulate_share(share: f32, x: &[Self], totals: &mut [Self]);

    /// What accumulating no elements gives.
    fn identity(function: Binary, dtype: DType) -> Self;

    /// A mean from a sum.
    fn divided(self, dtype: DType, count: f64) -> Self;

    /// Something that compares as the element does.
    #[inline(always)]
    fn ordered(self, _dtype: DType) -> Self {
        self
    }
}

/// A floating-point [`Lane`], with the passes that softmax and normalisation make over a row.
pub trait Real:
    Lane
    + From<f32>
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
{
    /// The nearest lane.
    fn rounded(value: f64) -> Self;

    /// The largest of `x` and `so_far`. A NaN may or may not win.
    fn largest(x: &[Self], so_far: Self) -> Self;

    /// Adds in the lane's own precision.
    fn sum(x: &[Self]) -> f64;

    /// Replaces `x` by `exp(x - largest)`, and returns their sum.
    fn exponentiate(x: &mut [Self], largest: Self) -> f64;

    /// Replaces `x` by `(x - shift) * factor`.
    fn rescale(x: &mut [Self], shift: Self, factor: Self);
}

/// Lets `change` see the elements in `bytes` as lanes, a chunk at a time, with the index of the first.
pub fn modify<L: Lane>(dtype: DType, bytes: &mut [u8], mut change: impl FnMut(usize, &mut [L])) {
    let size = dtype.bytes();
    // Clearing a buffer would cost a short row more than its arithmetic, so that waits until one is needed.
    let mut buffer = None;
    for part in pieces(bytes.len() / size, CHUNK) {
        let bytes = &mut bytes[part.start * size..part.end * size];
        if dtype == L::DTYPE {
            change(part.start, elements_mut(bytes));
        } else {
            let lanes = &mut buffer.get_or_insert_with(|| [L::default(); CHUNK])[..part.len()];
            L::widen(dtype, bytes, lanes);
            change(part.start, lanes);
            L::narrow(dtype, lanes, bytes);
        }
    }
}

#[inline(always)]
pub fn map<A: Copy, B>(x: &[A], out: &mut [B], function: impl Fn(A) -> B) {
    for (out, &x) in out.iter_mut().zip(x) {
        *out = function(x);
    }
}

#[inline(always)]
pub fn zip<A: Copy, B>(a: &[A], b: &[A], out: &mut [B], function: impl Fn(A, A) -> B) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = function(a, b);
    }
}

#[inline(always)]
pub(super) fn fold<L: Copy>(x: &[L], totals: &mut [L], function: impl Fn(L, L) -> L) {
    for (total, &x) in totals.iter_mut().zip(x) {
        *total = function(*total, x);
    }
}

/// Whether `x` is NaN, which alone has no order.
#[inline(always)]
pub fn is_nan<L: PartialOrd>(x: L) -> bool {
    x.partial_cmp(&x).is_none()
}

#[inline(always)]
fn minimum<L: Real>(a: L, b: L) -> L {
    // `|` and not `||`, so that there is no branch to keep it from vectorising.
    if (a < b) | is_nan(a) { a } else { b }
}

#[inline(always)]
fn maximum<L: Real>(a: L, b: L) -> L {
    if (a > b) | is_nan(a) { a } else { b }
}

#[inline(always)]
pub(super) fn real_binary<L: Real>(
    function: Binary,
    a: &[L],
    b: &[L],
    out: &mut [L],
    power: fn(L, L) -> L,
) {
    let two = L::from(2.0);
    let three = L::from(3.0);
    // Without an early exit, this vectorises.
    let is_always = |exponent: L| b.iter().fold(true, |all, &b| all & (b == exponent));
    match function {
        Binary::Add => zip(a, b, out, |a, b| a + b),
        Binary::Sub => zip(a, b, out, |a, b| a - b),
        Binary::Mul => zip(a, b, out, |a, b| a * b),
        Binary::Div => zip(a, b, out, |a, b| a / b),
        Binary::Remainder => zip(a, b, out, |a, b| a % b),
        Binary::Min => zip(a, b, out, minimum),
        Binary::Max => zip(a, b, out, maximum),
        Binary::Pow if is_always(two) => map(a, out, |a| a * a),
        Binary::Pow if is_always(three) => map(a, out, |a| a * a * a),
        // With the same bits as above, so that a result does not depend on its neighbours.
        Binary::Pow => zip(a, b, out, |a, b| match b {
            _ if b == two => a * a,
            _ if b == three => a * a * a,
            _ => power(a, b),
        }),
        _ => unreachable!("{function:?} does not give a float"),
    }
}

#[inline(always)]
pub(super) fn real_accumulate<L: Real>(function: Binary, x: &[L], totals: &mut [L]) {
    match function {
        Binary::Add => fold(x, totals, |a, b| a + b),
        Binary::Mul => fold(x, totals, |a, b| a * b),
        Binary::Min => fold(x, totals, minimum),
        _ => fold(x, totals, maximum),
    }
}

pub(super) fn real_identity(function: Binary) -> f32 {
    match function {
        Binary::Add => 0.0,
        Binary::Mul => 1.0,
        Binary::Min => f32::INFINITY,
        _ => f32::NEG_INFINITY,
    }
}

#[inline(always)]
pub(super) fn real_accumulate_share<L: Real>(share: f32, x: &[L], totals: &mut [L]) {
    fold(x, totals, |total, x| total + x * L::from(share));
}

#[inline(always)]
pub(super) fn real_rescale<L: Real>(x: &mut [L], shift: L, factor: L) {
    for x in x {
        *x = (*x - shift) * factor;
    }
}
