//! Convolution in groups of a few inputs and a few outputs, as under a depth multiplier. It is vectorised over the
//! outputs of all groups, since a product for each would leave most lanes empty.

use fearless_simd::prelude::*;

use super::window::Image;
use crate::product::Finish;
use crate::simd::{Vector, WIDTH, load, load_leading, vectorize};
use crate::slices::pieces;
use crate::team::Block;

/// The outputs that are summed at once.
const SPAN: usize = 256;

/// The inputs and the outputs of the groups that it takes.
pub const SHAPES: [[usize; 2]; 5] = [[1, 2], [1, 4], [2, 1], [2, 2], [4, 4]];

/// An `f32` convolution.
pub struct NarrowGroups<'a> {
    pub image: &'a Image<'a>,
    /// In [`Arrangement::Depthwise`](super::Arrangement::Depthwise).
    pub filters: &'a [f32],
    pub groups: usize,
    /// One of [`SHAPES`].
    pub shape: [usize; 2],
}

impl NarrowGroups<'_> {
    /// Fills `out` with the pixels from `first` on, and the outputs of whole groups from `column` on.
    pub fn convolve(
        &self,
        first: usize,
        column: usize,
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
    ) {
        // The shape must be a constant for the shuffles to be known.
        let convolve = match self.shape {
            [1, 2] => Self::convolve_span::<1, 2>,
            [1, 4] => Self::convolve_span::<1, 4>,
            [2, 1] => Self::convolve_span::<2, 1>,
            [2, 2] => Self::convolve_span::<2, 2>,
            [4, 4] => Self::convolve_span::<4, 4>,
            _ => unreachable!("it is one of `SHAPES`"),
        };
        for part in pieces(out.columns(), SPAN) {
            let finish = finish.from(part.start);
            convolve(
                self,
                first,
                column + part.start,
                finish,
                &mut out.part(part),
            );
        }
    }

    fn convolve_span<const INPUTS: usize, const OUTPUTS: usize>(
        &self,
        first: usize,
        column: usize,
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
    ) {
        let image = self.image;
        let count = out.columns();
        let pitch = self.groups * OUTPUTS;
        let member_pitch = image.windows.size() * pitch;
        let mut sums = [0.0; SPAN];
        let mut buffer = [0.0; 2 * SPAN];
        let buffer = &mut buffer[..count / OUTPUTS * INPUTS];
        for (row, (index, place)) in (0..out.rows()).zip(image.windows.walk(first)) {
            let corner = image.corner(index, column / OUTPUTS * INPUTS, place);
            let sums = &mut sums[..count.next_multiple_of(WIDTH)];
            sums.fill(0.0);
            image.windows.each_tap(place, |tap| {
                let position = corner + image.tap_offset(tap);
                let values = image.tensor.source.run(position, image.channel_stride(), buffer);
                let weights = &self.filters[image.windows.index_of(tap) * pitch + column..];
                vectorize!(simd => for (line, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                    let values = &values[line * WIDTH / OUTPUTS * INPUTS..];
                    let mut total = load(simd, sums);
                    for member in 0..INPUTS {
                        let weights = load_leading(simd, &weights[member * member_pitch + line * WIDTH..]);
                        total = spread::<_, INPUTS, OUTPUTS>(simd, values, member).mul_add(weights, total);
                    }
                    total.store_array(sums);
                });
            });
            finish.store_row(sums, 0, out.row(row));
        }
    }
}

/// For each of a vector of outputs, the value of this `member` of its group. The first group starts `values`.
#[inline(always)]
fn spread<S: Simd, const INPUTS: usize, const OUTPUTS: usize>(
    simd: S,
    values: &[f32],
    member: usize,
) -> Vector<S> {
    let mut lanes = load_leading(simd, values);
    let mut more = lanes;
    if INPUTS > OUTPUTS && values.len() > WIDTH {
        more = load_leading(simd, &values[WIDTH..]);
    }
    // Each bit of its number halves the members that are left.
    for bit in 0..INPUTS.ilog2() {
        let (even, odd) = lanes.deinterleave(more);
        lanes = if member >> bit & 1 == 0 { even } else { odd };
        more = lanes;
    }
    for _ in 0..OUTPUTS.ilog2() {
        lanes = lanes.zip_low(lanes);
    }
    lanes
}
