//! Quantised rows as floats.

use super::weights::{Bits, Blocks, Weights, nibble};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::Lane;
use crate::simd::vectorize;
use crate::slices::pieces;

/// The elements that are computed together.
const SPAN: usize = 256;
/// The multiply-adds that one element takes as long as.
const COST: usize = 8;

/// The matrix that codes, scales and zero points stand for, in a type that is computed in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct DequantizeBlocks(pub Blocks);

impl Kernel for DequantizeBlocks {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let dtype = result.dtype;
        let length = result.shape[1];
        let weights = Weights::new(self.0, length, operands);

        let row_bytes = length * dtype.bytes();
        team.share_items(result.bytes, row_bytes, COST * length, &|first, out| {
            let mut buffers = [[0.0; SPAN]; 3];
            for (row, out) in (first..).zip(out.chunks_exact_mut(row_bytes)) {
                let parts = out.chunks_mut(SPAN * dtype.bytes());
                for (positions, out) in pieces(length, SPAN).zip(parts) {
                    let [values, scales, zeros] = &mut buffers;
                    let blocks = weights.blocks(&positions);
                    weights.read_scales(row, blocks.start, &mut scales[..blocks.len()]);
                    weights.read_zeros(row, blocks.start, &mut zeros[..blocks.len()]);

                    let values = &mut values[..positions.len()];
                    let codes = weights.codes(row, weights.bytes(&positions));
                    widen(&weights, codes, values);
                    rescale(self.0.size, positions.start, scales, zeros, values);
                    f32::narrow(dtype, values, out);
                }
            }
            Ok(())
        })
    }
}

fn widen(weights: &Weights<'_>, codes: &[u8], out: &mut [f32]) {
    match weights.format.bits {
        Bits::Four => {
            for (position, out) in out.iter_mut().enumerate() {
                *out = f32::from(nibble(codes[position / 2], position));
            }
        }
        Bits::Eight => vectorize!(_ => for (out, code) in out.iter_mut().zip(codes) {
            *out = f32::from(code ^ weights.flip);
        }),
    }
}

/// `values` start at `position` of their row, which is in the block of the first scale.
fn rescale(size: usize, position: usize, scales: &[f32], zeros: &[f32], values: &mut [f32]) {
    let (first, rest) = values.split_at_mut(values.len().min(size - position % size));
    let blocks = [first].into_iter().chain(rest.chunks_mut(size));
    vectorize!(_ => for ((block, scale), zero) in blocks.zip(scales).zip(zeros) {
        for value in block {
            *value = (*value - zero) * scale;
        }
    });
}
