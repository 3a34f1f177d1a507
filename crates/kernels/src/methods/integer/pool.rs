//! Pooling and summing bytes.

use fearless_simd::{i32x16, prelude::*, u8x16};

use super::super::pool::{Pool, Pooling};
use super::super::window::{Image, Point, Windows, spatial};
use super::lanes::{ByteLine, Sign, line, store};
use super::rescale::{ByteRange, Clamp, Factor};
use crate::dtype::DType;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{WIDTH, vectorize};
use crate::slices::{elements, elements_mut, pieces};
use crate::tensor::Source;
use crate::walk::Walk;

/// A [`Pool`] of bytes, times a factor. The result is channels-last.
///
/// With a [`Factor::Fixed`], a mean is first rounded to a byte, with ties away from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct IntegerPool {
    /// The windows, and what is made of each.
    pub pool: Pool,
    /// The operand's zero point.
    pub zero: i32,
    /// The operand's scale over the result's.
    pub factor: Factor,
    /// The result's bytes.
    pub range: ByteRange,
}

impl Kernel for IntegerPool {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let windows = Windows::new(&self.pool.windows, spatial(operands[0].shape, 1))
            .with_places(spatial(result.shape, 1));
        let image = Image::new(operands[0], windows);
        let channels = result.shape[1];
        let dtype = result.dtype;
        let work = channels.saturating_mul(windows.size());

        team.share_items(result.bytes, channels, work, &|first, pixels| {
            let places = windows.walk(first).zip(pixels.chunks_mut(channels));
            if self.only_selects(&image, dtype) {
                vectorize!(simd => for ((number, place), out) in places {
                    largest(simd, &image, image.corner(number, 0, place), place, out);
                });
                return Ok(());
            }
            vectorize!(simd => for ((number, place), out) in places {
                let clamp = Clamp::new(simd, self.range, dtype);
                for part in pieces(channels, WIDTH) {
                    let corner = image.corner(number, part.start, place);
                    let bytes = self.window(simd, &image, corner, place, part.len(), clamp);
                    store(bytes, &mut out[part]);
                }
            });
            Ok(())
        })
    }
}

/// Fills `out` with the largest of each channel under the window at `corner`. The channels are adjacent.
#[inline(always)]
fn largest<S: Simd>(simd: S, image: &Image<'_>, corner: isize, place: Point, out: &mut [u8]) {
    let source = image.tensor.source;
    let flip = Sign::Unsigned.flip(source.dtype);
    out.fill(flip);
    image.windows.each_tap(
        place,
        #[inline(always)]
        |tap| {
            let pixel = source.slice(corner + image.tap_offset(tap), out.len());
            let (lines, rest) = out.as_chunks_mut::<WIDTH>();
            let (new_lines, new_rest) = pixel.as_chunks::<WIDTH>();
            for (line, new) in lines.iter_mut().zip(new_lines) {
                let old = u8x16::load_array_ref(simd, line) ^ flip;
                *line = (old.max(u8x16::load_array_ref(simd, new) ^ flip) ^ flip).to_array();
            }
            for (byte, &new) in rest.iter_mut().zip(new_rest) {
                *byte = (*byte ^ flip).max(new ^ flip) ^ flip;
            }
        },
    );
}

impl IntegerPool {
    /// Whether each byte of the result is one of the image's as it is, and the channels of that are adjacent.
    fn only_selects(&self, image: &Image<'_>, dtype: DType) -> bool {
        const FIXED_ONE: Factor = Factor::Fixed {
            multiplier: 1 << 30,
            shift: 1,
        };
        let ByteRange { zero, least, most } = self.range;
        self.pool.pooling == Pooling::Max
            && matches!(self.factor, Factor::Real(1.0) | FIXED_ONE)
            && zero == self.zero
            && most - least == u8::MAX.into()
            && dtype == image.tensor.source.dtype
            && image.channel_stride() == 1
    }

    /// `width` channels of the window at `corner`.
    #[inline(always)]
    fn window<S: Simd>(
        &self,
        simd: S,
        image: &Image<'_>,
        corner: isize,
        place: Point,
        width: usize,
        clamp: Clamp<S>,
    ) -> ByteLine {
        let source = image.tensor.source;
        let flip = Sign::Unsigned.flip(source.dtype);
        let mut largest = u8x16::splat(simd, 0);
        let mut sums = i32x16::splat(simd, 0);
        let mut count = 0;
        image.windows.each_tap(
            place,
            #[inline(always)]
            |tap| {
                let position = corner + image.tap_offset(tap);
                let bytes = line(source, position, image.channel_stride(), width);
                if self.pool.pooling == Pooling::Max {
                    largest = largest.max(u8x16::load_array(simd, bytes) ^ flip);
                } else {
                    sums += Sign::of(source.dtype).values(simd, &bytes) - self.zero;
                    count += 1;
                }
            },
        );

        match self.pool.pooling {
            Pooling::Max => {
                let largest = Sign::of(source.dtype).values(simd, &(largest ^ flip).to_array());
                return self.factor.rescale(largest - self.zero, clamp);
            }
            Pooling::Average => {}
            Pooling::PaddedAverage => {
                let slides = image.windows.0.iter().zip(place);
                count = slides.fold(1_i64, |count, (slide, place)| {
                    count.saturating_mul(slide.padded_taps(place).len() as i64)
                });
            }
        }
        let count = count.max(1);
        if let Factor::Real(_) = self.factor {
            return self.factor.mean(sums, count, clamp);
        }
        let count = count.min(i32::MAX.into());
        let means = sums.to_array().map(|sum| {
            let sum = i64::from(sum) + i64::from(self.zero) * count;
            ((sum + sum.signum() * (count / 2)) / count) as i32 - self.zero
        });
        self.factor.rescale(i32x16::load_array(simd, means), clamp)
    }
}

/// The sums of bytes along each axis that has length 1 in the result, as `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct SumBytes;

impl Kernel for SumBytes {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = &operands[0];
        let shape = result.shape;
        let kept = x.walk((0..x.rank()).filter(|&axis| shape[axis] != 1));
        let mut summed = x.walk((0..x.rank()).filter(|&axis| shape[axis] == 1));
        summed.offset = 0;

        let size = size_of::<i32>();
        team.share_items(result.bytes, size, summed.count(), &|first, out| {
            let out = elements_mut(out);
            for (start, run) in kept.runs(first, out.len()) {
                let stride = kept.inner().stride;
                vectorize!(simd => sum(simd, x.source, start, stride, &summed, &mut out[run]));
            }
            Ok(())
        })
    }
}

/// The sum of two small tensors of `i32`, such as the [`SumBytes`] of two parts. Either may lie in the result.
///
/// A [`Map`](crate::Map) gives the same, but takes more flash and stack than all the other kernels of a model in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct AddSums;

impl Kernel for AddSums {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands, result, ..
        } = arguments;
        let order = result.order();
        let sums: &mut [i32] = elements_mut(result.bytes);
        // The result holds each operand that lies in it already, and is cleared if none does.
        let held = operands.iter().filter(|operand| operand.in_result).count();
        for sum in &mut *sums {
            *sum = sum.wrapping_mul(held as i32);
        }
        for operand in operands.iter().filter(|operand| !operand.in_result) {
            let terms: &[i32] = elements(operand.source.bytes);
            let walk = operand.broadcast_along(result.shape, order.clone()).walk;
            for (sum, position) in sums.iter_mut().zip(walk.positions()) {
                *sum = sum.wrapping_add(terms[position as usize]);
            }
        }
        Ok(())
    }
}

/// Fills `out` with the sums along `summed` from evenly spaced starts.
#[inline(always)]
fn sum<S: Simd>(
    simd: S,
    source: Source<'_>,
    start: isize,
    stride: isize,
    summed: &Walk,
    out: &mut [i32],
) {
    let sign = Sign::of(source.dtype);
    let step = summed.inner().stride;
    for part in pieces(out.len(), WIDTH) {
        let corner = start + part.start as isize * stride;
        let mut sums = i32x16::splat(simd, 0);
        for (offset, run) in summed.runs(0, summed.count()) {
            for index in 0..run.len() as isize {
                let position = corner + offset + index * step;
                sums += sign.values(simd, &line(source, position, stride, part.len()));
            }
        }
        out[part.clone()].copy_from_slice(&sums.to_array()[..part.len()]);
    }
}
