//! Convolution of each channel with a filter of its own, vectorised over the channels.

use fearless_simd::prelude::*;

use super::window::Image;
use crate::product::Finish;
use crate::simd::{WIDTH, load, vectorize};
use crate::tensor::{Source, pieces};
use crate::threads::Block;

/// The channels that are summed at once.
const SPAN: usize = 256;

/// Fills `out` with the pixels from `first` on, and the channels from `channel` on.
pub fn convolve(
    image: &Image<'_>,
    filters: Source<'_>,
    (first, channel): (usize, usize),
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    let ([_, height, width], channels) = (image.windows.0.map(|slide| slide.size), image.tensor.shape[1]);
    let [mut sums, mut values, mut weights] = [[0.0; SPAN]; 3];
    for part in pieces(out.columns(), SPAN) {
        let (start, count) = (channel + part.start, part.len());
        for (row, (index, place)) in (0..out.rows()).zip(image.windows.walk(first)) {
            let corner = image.corner(index, start, place);
            sums[..count].fill(0.0);
            vectorize!(simd => image.windows.each_tap(place, #[inline(always)] |tap @ [z, y, x]| {
                let values = image.tensor.source.run(corner + image.reach(tap), image.channel_stride(), &mut values[..count]);
                let weights = filters.run((((z * height + y) * width + x) * channels + start) as isize, 1, &mut weights[..count]);
                multiply_add(simd, values, weights, &mut sums[..count]);
            }));
            finish.store_row(
                &sums[..count.next_multiple_of(WIDTH)],
                part.start,
                &mut out.row(row)[part.clone()],
            );
        }
    }
}

#[inline(always)]
fn multiply_add<S: Simd>(simd: S, a: &[f32], b: &[f32], sums: &mut [f32]) {
    let ((a, last_a), (b, last_b), (sums, last_sums)) = (a.as_chunks(), b.as_chunks(), sums.as_chunks_mut());
    for ((sums, a), b) in sums.iter_mut().zip(a).zip(b) {
        load(simd, a).mul_add(load(simd, b), load(simd, sums)).store_array(sums);
    }
    last_sums.iter_mut().zip(last_a).zip(last_b).for_each(|((sum, a), b)| *sum += a * b);
}
