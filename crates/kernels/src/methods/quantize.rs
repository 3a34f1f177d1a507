//! Real numbers to bytes.

use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::CHUNK;
use crate::simd::vectorize;
use crate::slices::pieces;

/// Adding this to a small `f32` rounds it to the nearest integer, ties to even, and leaves that in its low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// `round(x / scale) + zero`, saturated to `i8` or `u8`, of those three operands. The last two are one element each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantize;

impl Kernel for Quantize {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0].reader();
        let zero = operands[2].scalar::<i64>() as i32;
        let least = (result.dtype.limits().0 as i32 - zero) as f32;
        let quantizer = Quantizer {
            scale: operands[1].scalar(),
            zero,
            least,
            most: least + 255.0,
        };

        team.share_items(result.bytes, 1, 8, &|first, out| {
            let mut buffer = [0.0; 4 * CHUNK];
            for part in pieces(out.len(), buffer.len()) {
                let x = x.run(first + part.start, &mut buffer[..part.len()]);
                vectorize!(_ => quantizer.convert(x, &mut out[part]));
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy)]
struct Quantizer {
    scale: f32,
    zero: i32,
    /// The limits, in steps from the zero point.
    least: f32,
    most: f32,
}

impl Quantizer {
    #[inline(always)]
    fn convert(self, x: &[f32], out: &mut [u8]) {
        for (out, x) in out.iter_mut().zip(x) {
            // In this order of comparisons, NaN becomes the least.
            let steps = x / self.scale;
            let steps = if steps > self.least {
                steps
            } else {
                self.least
            };
            let steps = if steps < self.most { steps } else { self.most };
            *out = (steps + ROUNDER).to_bits().wrapping_add_signed(self.zero) as u8;
        }
    }
}
