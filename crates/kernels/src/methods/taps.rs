//! Convolution straight from the image, by a list of the taps that lie on it. Neighbouring windows with the same list
//! form a tile, and share each load of a weight.

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::window::{Image, Point};
use crate::simd::{IS_BARE_METAL, array_of, vectorize};
use crate::slices::elements;
use crate::team::Block;

/// The most taps in a list.
pub const TAPS: usize = 160;
/// The greatest distance between the windows of a tile.
const MOST_STEP: usize = 1 << 24;

/// A tap that lies on the image.
#[derive(Clone, Copy)]
pub struct Tap {
    /// How far its pixel lies from the window's corner.
    pub pixel: isize,
    /// Where its weights start.
    pub weights: usize,
}

pub type Taps = ArrayVec<Tap, TAPS>;

/// Neighbouring windows with the same taps.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub taps: &'a [Tap],
    values: &'a [f32],
    /// Where the first window's corner lies, and how much further each next one's.
    corner: isize,
    step: usize,
}

impl<'a> Tile<'a> {
    /// For each window, `length` values from `offset` past its corner on.
    #[inline(always)]
    pub fn pixels<const PIXELS: usize>(&self, offset: isize, length: usize) -> [&'a [f32]; PIXELS] {
        // With this bound the compiler sees that no index below overflows, and checks only their span.
        let step = self.step.min(MOST_STEP);
        let span = &self.values[(self.corner + offset) as usize..][..(PIXELS - 1) * step + length];
        array_of(
            #[inline(always)]
            |index| &span[index * step..][..length],
        )
    }
}

/// What a method does with taps.
pub trait ByTaps: Copy {
    /// Adds the taps of the window at `place`.
    fn list(&self, place: Point, taps: &mut Taps);

    /// Fills `out`, which has a row for each of the `PIXELS` windows of `tile`.
    fn compute<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        out: &mut Block<'_, f32>,
    );
}

/// Fills `out` with neighbouring tiles, from `tile` on. It is apart so that its loops have the registers to themselves.
#[inline(never)]
fn compute_tiles<const PIXELS: usize>(
    method: impl ByTaps,
    tile: Tile<'_>,
    out: &mut Block<'_, f32>,
) {
    vectorize!(simd => {
        // Copies, which the compiler knows that no store to `out` changes.
        let method = { method };
        let mut tile = tile;
        let mut out = out.band(0..out.rows());
        for index in 0..out.rows() / PIXELS {
            method.compute::<_, PIXELS>(simd, &tile, &mut out.band(index * PIXELS..(index + 1) * PIXELS));
            tile.corner = tile.corner.wrapping_add_unsigned(tile.step.wrapping_mul(PIXELS));
        }
    });
}

/// Fills `out` with the windows of an `f32` image from `first` on, whose corners are taken at `channel`.
pub fn convolve(
    method: impl ByTaps,
    image: &Image<'_>,
    first: usize,
    channel: usize,
    out: &mut Block<'_, f32>,
) {
    let [planes, rows, columns] = image.windows.inside();
    let step = image.place_strides[2];
    let has_tiles = (0..=MOST_STEP as isize).contains(&step);
    // All windows away from the border have one list, and so do those away from the ends of a line along it.
    let mut all = Taps::new();
    let mut some = Taps::new();

    for stretch in image.windows.stretches(first, out.rows()) {
        let [z, y, start] = stretch.place;
        let is_line_inside = planes.contains(&z) && rows.contains(&y);
        let inside = stretch.within(&columns);
        let mut index = 0;
        while index < stretch.rows.len() {
            let place = [z, y, start + index];
            let is_inside = is_line_inside && inside.contains(&index);
            if is_inside && all.is_empty() {
                method.list(place, &mut all);
            } else if !is_inside && (index <= inside.start || index >= inside.end) {
                some.clear();
                method.list(place, &mut some);
            }
            let tile = Tile {
                taps: if is_inside { &all } else { &some },
                values: elements(image.tensor.source.bytes),
                corner: image.corner(stretch.image, channel, place),
                step: step as usize,
            };

            let alike = if inside.contains(&index) {
                inside.end - index
            } else {
                1
            };
            let row = stretch.rows.start + index;
            // The pixels must be a constant for the sums to stay in registers.
            macro_rules! compute {
                ($pixels:literal) => {{
                    let count = alike / $pixels * $pixels;
                    compute_tiles::<$pixels>(method, tile, &mut out.band(row..row + count));
                    index += count;
                }};
            }
            match alike {
                _ if IS_BARE_METAL || !has_tiles => compute!(1),
                1 => compute!(1),
                2 => compute!(2),
                3 => compute!(3),
                5 | 10 => compute!(5),
                4 | 8 => compute!(4),
                _ => compute!(6),
            }
        }
    }
}
