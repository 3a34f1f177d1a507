//! Convolution to a few channels, as in a last layer that gives a mask, a picture or a sound. A vector of its outputs
//! would be nearly empty, so each is a dot product along the channels.

use fearless_simd::{f32x8, prelude::*};

use super::taps::{self, ByTaps, Tap, Taps, Tile};
use super::window::{Image, Point};
use crate::dtype::DType;
use crate::product::Finish;
use crate::simd::{Floats, IS_BARE_METAL, Line, Vector, WIDTH, array_of, load};
use crate::team::Block;
use crate::tensor::Source;

const MOST_OUTPUTS: usize = WIDTH / 4;
/// The channels come in multiples of this.
const HALF: usize = WIDTH / 2;

/// A convolution of one group that suits the method.
pub struct FewOutputs<'a> {
    image: &'a Image<'a>,
    /// By output, tap and channel.
    filters: &'a [f32],
    depth: usize,
    bias: Line,
    finish: Finish<'a>,
}

impl<'a> FewOutputs<'a> {
    /// `packed` has the filters by tap, channel and output, and `buffer` takes a copy of them. `None` if the
    /// convolution does not suit.
    pub fn new(
        image: &'a Image<'a>,
        packed: Source<'_>,
        outputs: usize,
        finish: Finish<'a>,
        buffer: &'a mut [f32],
    ) -> Option<Self> {
        let channels = image.tensor.shape[1];
        let depth = channels * image.windows.size();
        // Adding up the lanes of one output takes about as long as a vector of products.
        let is_quicker = !IS_BARE_METAL && outputs <= MOST_OUTPUTS && depth >= outputs * WIDTH;
        let is_readable = image.tensor.source.dtype == DType::F32
            && packed.dtype == DType::F32
            && image.channel_stride() == 1
            && channels.is_multiple_of(HALF)
            && image.windows.size() <= taps::TAPS;
        if !(is_quicker && is_readable) {
            return None;
        }

        let filters = buffer.get_mut(..outputs * depth)?;
        for (output, filter) in filters.chunks_exact_mut(depth).enumerate() {
            packed.read(output as isize, outputs as isize, filter);
        }
        Some(Self {
            image,
            filters,
            depth,
            bias: finish.bias(0..outputs),
            finish,
        })
    }

    /// Fills `out` with all the outputs of the pixels from `first` on.
    pub fn convolve(&self, first: usize, out: &mut Block<'_, f32>) {
        taps::convolve(self, self.image, first, 0, out);
    }

    /// The product of each window with one filter, a `V` of channels at a time.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    fn dots<S: Simd, V: Floats<S>, const PIXELS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        filter: &[f32],
    ) -> [f32; PIXELS] {
        let mut sums = [V::splat(simd, 0.0); PIXELS];
        for vector in 0..self.image.tensor.shape[1] / V::LEN {
            let channel = vector * V::LEN;
            for tap in tile.taps {
                let weights = V::from_slice(simd, &filter[tap.weights + channel..][..V::LEN]);
                let pixels = tile.pixels::<PIXELS>(tap.pixel + channel as isize, V::LEN);
                for index in 0..PIXELS {
                    sums[index] = V::from_slice(simd, pixels[index]).mul_add(weights, sums[index]);
                }
            }
        }
        array_of(
            #[inline(always)]
            |index| sums[index].reduce_sum(),
        )
    }
}

impl ByTaps for &FewOutputs<'_> {
    fn list(&self, place: Point, taps: &mut Taps) {
        let image = self.image;
        image.windows.each_tap(place, |tap| {
            taps.push(Tap {
                pixel: image.tap_offset(tap),
                weights: image.windows.index_of(tap) * image.tensor.shape[1],
            });
        });
    }

    #[inline(always)]
    fn compute<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        out: &mut Block<'_, f32>,
    ) {
        let mut results = [[0.0; WIDTH]; PIXELS];
        for output in 0..out.columns() {
            let filter = &self.filters[output * self.depth..];
            let dots: [f32; PIXELS] = if self.image.tensor.shape[1].is_multiple_of(WIDTH) {
                self.dots::<S, Vector<S>, PIXELS>(simd, tile, filter)
            } else {
                self.dots::<S, f32x8<S>, PIXELS>(simd, tile, filter)
            };
            for (result, dot) in results.iter_mut().zip(dots) {
                result[output] = dot;
            }
        }
        let results: [_; PIXELS] = array_of(
            #[inline(always)]
            |index| [load(simd, &results[index])],
        );
        self.finish.store_tile(results, &self.bias, out);
    }
}
