//! A wide product that reads the windows of a convolution where they lie, through a table of the pixels under each
//! tap. It needs no scratch, so many more windows share each pass over the weights.

use arrayvec::ArrayVec;

use super::super::window::Image;
use super::dot::WideUnit;
use super::lanes::QUAD;
use super::product::{Factors, Product};
use super::wide::{Left, PANELS, ROWS};
use crate::simd::WIDTH;
use crate::slices::elements;
use crate::team::Task;

/// The most windows of a task, and the most entries of its table.
const WINDOWS: usize = 144;
const ENTRIES: usize = 9 * WINDOWS;
/// The most quads of channels in one group.
const LONGEST: usize = 1024;
/// With fewer, finding a tap would take longer than multiplying it.
const SHORTEST: usize = 4;

pub struct InPlace<'a> {
    unit: WideUnit,
    image: &'a Image<'a>,
    quads: &'a [u32],
    /// The quads under one tap.
    length: usize,
    /// A quad of the padding.
    zero: u32,
}

impl<'a> InPlace<'a> {
    /// `None` unless the `inputs` of each group are adjacent, and whole quads that are aligned.
    pub fn new(unit: WideUnit, image: &'a Image<'a>, inputs: usize, zero: u8) -> Option<Self> {
        let tensor = &image.tensor;
        let (before, quads, _) = bytemuck::pod_align_to(tensor.source.bytes);
        let is_whole = |bytes: isize| bytes.unsigned_abs().is_multiple_of(QUAD);
        let is_aligned =
            |axis: usize| axis == 1 || tensor.shape[axis] == 1 || is_whole(tensor.strides[axis]);
        let suits = before.is_empty()
            && image.channel_stride() == 1
            && is_whole(tensor.offset)
            && (0..tensor.rank()).all(is_aligned)
            && inputs.is_multiple_of(QUAD)
            && (SHORTEST..=LONGEST).contains(&(inputs / QUAD))
            && image.windows.size() * ROWS <= ENTRIES;
        suits.then_some(Self {
            unit,
            image,
            quads,
            length: inputs / QUAD,
            zero: u32::from_ne_bytes([zero; QUAD]),
        })
    }

    /// The rows and the columns of each task. Threads that split the columns each fetch only their own weights.
    pub fn block(&self, threads: usize, rows: usize, columns: usize) -> [usize; 2] {
        let most = WINDOWS.min(ENTRIES / self.image.windows.size() / ROWS * ROWS);
        let mut down = rows.div_ceil(most).max(1);
        let mut across = 1;
        if threads > 1 {
            across = (4 * threads)
                .div_ceil(down)
                .min(columns.div_ceil(PANELS * WIDTH))
                .max(1);
            down = down.max((2 * threads).div_ceil(across));
        }
        [
            rows.div_ceil(down).max(1).next_multiple_of(ROWS),
            columns
                .div_ceil(across)
                .max(1)
                .next_multiple_of(PANELS * WIDTH),
        ]
    }

    /// Computes a task of [`InPlace::block`], all of whose columns are in one `group`.
    #[inline(never)]
    pub fn run(
        &self,
        product: &Product<'_>,
        factors: &dyn Factors,
        group: usize,
        task: &mut Task<'_>,
    ) {
        let count = task.block.rows();
        let taps = self.image.windows.size();
        let mut padding = ArrayVec::<u32, LONGEST>::new();
        let mut table = ArrayVec::<&[u32], ENTRIES>::new();
        if let Some(pixels) = factors.adjacent_rows(count) {
            table.extend(elements(pixels).chunks_exact(self.length));
        } else {
            padding.extend(core::iter::repeat_n(self.zero, self.length));
            table.extend(core::iter::repeat_n(&padding[..], count * taps));
            self.list_taps(task.row, group, &mut table);
        }

        let left = Left {
            table: &table,
            segments: taps,
            length: self.length,
            terms: None,
        };
        product.run_wide(self.unit, factors, left, task.column, &mut task.block);
    }

    /// Fills the entries of the windows from `first` on, but for those of taps on the padding.
    fn list_taps<'t>(&'t self, first: usize, group: usize, table: &mut [&'t [u32]]) {
        let image = self.image;
        let taps = image.windows.size();
        let step = image.place_strides[2];
        let [planes, rows, across] = &image.windows.0;
        for stretch in image.windows.stretches(first, table.len() / taps) {
            let corner = image.corner(stretch.image, group * self.length * QUAD, stretch.place);
            let table = &mut table[stretch.rows.start * taps..stretch.rows.end * taps];
            for x in 0..across.size {
                let windows = stretch.within(&across.places_of(x));
                for z in planes.taps(stretch.place[0]) {
                    for y in rows.taps(stretch.place[1]) {
                        let tap = image.windows.index_of([z, y, x]);
                        let start = corner + image.tap_offset([z, y, x]);
                        for window in windows.clone() {
                            let position = (start + window as isize * step) as usize;
                            table[window * taps + tap] = &self.quads[position / QUAD..];
                        }
                    }
                }
            }
        }
    }
}
