//! The softmax of bytes, in integers alone.

use super::lanes::Sign;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};

/// Each term of a row's sum drops this many bits, as in TensorFlow Lite Micro.
const SUM_SHIFT: u32 = 12;

/// The softmax along the last axis, in 256ths from the least byte.
///
/// The second operand is `u32[256]`: for each distance below the row's largest byte, its exponential times 2³¹.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct IntegerSoftmax;

impl Kernel for IntegerSoftmax {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0].reader();
        let table = operands[1].reader();
        let width = result.shape.last().map_or(1, |&length| length.max(1));
        // Flipped, bytes of either sign rise from 0 to 255.
        let flip = Sign::Unsigned.flip(result.dtype);

        team.share_items(result.bytes, width, 32 * width, &|first, rows| {
            x.copy(first * width, rows);
            for row in rows.chunks_exact_mut(width) {
                let largest = row.iter().map(|byte| byte ^ flip).max().unwrap_or(0);
                let exponential = |byte: u8| {
                    let mut entry = [0; 4];
                    table.copy(usize::from(largest - (byte ^ flip)), &mut entry);
                    u64::from(u32::from_le_bytes(entry))
                };

                let mut sum = 0;
                for &byte in &*row {
                    sum += (exponential(byte) + (1 << (SUM_SHIFT - 1))) >> SUM_SHIFT;
                }
                let step = (sum << (SUM_SHIFT - u8::BITS)).max(1);
                for byte in row {
                    let steps = (exponential(*byte) + step / 2) / step;
                    *byte = steps.min(u8::MAX.into()) as u8 ^ flip;
                }
            }
            Ok(())
        })
    }
}
