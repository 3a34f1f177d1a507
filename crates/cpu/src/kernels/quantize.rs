//! Real numbers to bytes.

use tenure_graph::DType;
use tenure_graph::ops::Quantize;

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, map};
use crate::simd::vectorize;

/// Adding this to a small `f32` rounds it to the nearest integer, ties to even, and leaves that in its low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

impl Kernel for Quantize {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let [x, scale, zero] = [0, 1, 2].map(|index| call.operands.tensor(index).reader());
        let (scale, zero) = (scale.get::<f32>(0), zero.get::<i64>(0) as i32);
        let least = if call.result.dtype == DType::I8 {
            i8::MIN.into()
        } else {
            0
        } - zero;
        let (least, most) = (least as f32, least as f32 + 255.0);
        call.team
            .share_items(call.result.bytes, 1, 8, &|first, out| {
                let mut buffer = [0.0; 4 * CHUNK];
                for (first, out) in (first..)
                    .step_by(buffer.len())
                    .zip(out.chunks_mut(buffer.len()))
                {
                    let x = x.run(first, &mut buffer[..out.len()]);
                    vectorize!(_ => map(x, out, #[inline(always)] |x: f32| {
                        // In this order of comparisons, NaN becomes the least.
                        let steps = x / scale;
                        let steps = if steps > least { steps } else { least };
                        let steps = if steps < most { steps } else { most };
                        (steps + ROUNDER).to_bits().wrapping_add_signed(zero) as u8
                    }));
                }
                Ok(())
            })
    }
}
