//! The pixels of a transposed convolution: as the rows of a product, and where their products are added.

use core::ops::Range;

use crate::dtype::DType;
use crate::product::{DEPTH, Left, Table};
use crate::simd::WIDTH;
use crate::slices::{elements, even_part};
use crate::tensor::Source;

/// A pixel of the image, and where a line of taps takes it among the pixels of a task.
pub struct Pixel {
    /// Its position in the image.
    pub position: isize,
    /// Where the first tap lands.
    pub place: isize,
    /// The task's part of that line of the result. Taps that land outside it are dropped.
    pub line: Range<isize>,
}

impl Pixel {
    /// The sums that a tap at `distance` from the first adds to.
    #[inline(always)]
    pub fn target<'s>(
        &self,
        distance: isize,
        sums: &'s mut [f32],
        outputs: usize,
    ) -> Option<&'s mut [f32]> {
        let place = self.place + distance;
        self.line
            .contains(&place)
            .then(|| &mut sums[place as usize * outputs..][..outputs])
    }
}

/// Some channels of some pixels, as the rows of a product.
pub struct Pixels<'a> {
    pub source: Source<'a>,
    pub pixels: &'a [Pixel],
    pub channels: Range<usize>,
    pub channel_stride: isize,
}

impl Left for Pixels<'_> {
    fn depth(&self) -> usize {
        self.channels.len()
    }

    fn pass_end(&self, start: usize) -> usize {
        self.depth().min(start + even_part(self.depth(), DEPTH))
    }

    fn list<'a>(
        &'a self,
        rows: usize,
        depths: Range<usize>,
        buffer: &'a mut [f32],
        table: &mut Table<'a>,
    ) {
        let pixels = &self.pixels[..rows];
        let first = (self.channels.start + depths.start) as isize * self.channel_stride;
        let length = depths.len();
        if self.source.dtype != DType::F32 {
            for (pixel, row) in pixels.iter().zip(buffer.chunks_exact_mut(length)) {
                self.source
                    .read(pixel.position + first, self.channel_stride, row);
            }
            return table.extend(buffer.chunks_exact(length).take(rows));
        }
        let values = elements::<f32>(self.source.bytes);
        if self.channel_stride == 1 {
            for pixel in pixels {
                table.push(&values[(pixel.position + first) as usize..][..length]);
            }
            return;
        }
        // A channel at a time, since its pixels are then the neighbours in memory.
        for channel in 0..length {
            let plane = first + channel as isize * self.channel_stride;
            for (pixel, copy) in pixels
                .iter()
                .zip(buffer[channel..].iter_mut().step_by(length))
            {
                *copy = values[(pixel.position + plane) as usize];
            }
        }
        table.extend(buffer.chunks_exact(length).take(rows));
    }
}

/// Whole vectors first, so that a short run does not pay for the set-up of an unrolled loop.
#[inline(always)]
pub fn add_terms(sums: &mut [f32], terms: &[f32]) {
    let (whole_sums, last_sums) = sums.as_chunks_mut::<WIDTH>();
    let (whole_terms, last_terms) = terms.as_chunks::<WIDTH>();
    for (sums, terms) in whole_sums.iter_mut().zip(whole_terms) {
        *sums = core::array::from_fn(|lane| sums[lane] + terms[lane]);
    }
    for (sum, term) in last_sums.iter_mut().zip(last_terms) {
        *sum += term;
    }
}
