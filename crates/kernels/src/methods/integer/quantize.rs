//! Real numbers to bytes.

use fearless_simd::prelude::*;

use super::lanes::store;
use super::rescale::{ByteRange, Clamp};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::CHUNK;
use crate::simd::{Vector, WIDTH, load, load_padded, vectorize};
use crate::slices::pieces;

/// `round(x / scale) + zero`, saturated to `i8` or `u8`, of those three operands. The last two are one element each.
/// The result's axes may be in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Quantize;

impl Kernel for Quantize {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0].along(result.order());
        let scale: f32 = operands[1].scalar();
        let dtype = result.dtype;
        let (least, most) = dtype.limits();
        let range = ByteRange {
            zero: operands[2].scalar::<i64>() as i32,
            least: least as i32,
            most: most as i32,
        };

        team.share_items(result.bytes, 1, 8, &|first, out| {
            let mut buffer = [0.0; 4 * CHUNK];
            for part in pieces(out.len(), buffer.len()) {
                let x = x.run(first + part.start, &mut buffer[..part.len()]);
                vectorize!(simd => convert(x, scale, Clamp::new(simd, range, dtype), simd, &mut out[part]));
            }
            Ok(())
        })
    }
}

#[inline(always)]
fn convert<S: Simd>(x: &[f32], scale: f32, clamp: Clamp<S>, simd: S, out: &mut [u8]) {
    let (lines, rest) = x.as_chunks();
    let (out_lines, out_rest) = out.as_chunks_mut::<WIDTH>();
    for (out, line) in out_lines.iter_mut().zip(lines) {
        *out = clamp.round(steps(load(simd, line), scale));
    }
    if !rest.is_empty() {
        store(
            clamp.round(steps(load_padded(simd, rest, 0.0), scale)),
            out_rest,
        );
    }
}

/// NaN becomes the least.
#[inline(always)]
fn steps<S: Simd>(x: Vector<S>, scale: f32) -> Vector<S> {
    (x / scale).max_precise(f32::MIN)
}
