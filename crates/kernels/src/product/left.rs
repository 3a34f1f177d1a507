//! The left operand of a product, as a table of rows that are read where they lie.

use core::ops::Range;

use arrayvec::ArrayVec;

use crate::dtype::DType;
use crate::lanes::Real;
use crate::runs::Runs;
use crate::simd::WIDTH;
use crate::slices::{elements, even_part};
use crate::tensor::Source;
use crate::walk::Walk;

/// The depth of one pass, at which a panel fits in the first-level cache.
pub const DEPTH: usize = 384;
/// The rows of one task, which stay in the second-level cache while the panels go by.
pub const ROWS: usize = 144;
/// The most pieces that one row of a pass may lie in.
pub const SEGMENTS: usize = 9;

/// The rows of the left operand for one pass. Each is the same number of equally long segments: first the first
/// segment of every row, then the second, and so on. An entry may go on past its segment.
pub type Table<'a> = ArrayVec<&'a [f32], { ROWS * SEGMENTS }>;

/// What a tap on the padding reads.
static ZEROS: [f32; DEPTH] = [0.0; DEPTH];

/// Adds `count` entries of [`DEPTH`] zeros to `table`, and returns them. To overwrite those is quicker than to push.
#[inline]
pub fn list_zeros<'a, 't>(count: usize, table: &'t mut Table<'a>) -> &'t mut [&'a [f32]] {
    static ENTRIES: [&[f32]; ROWS] = [&ZEROS; ROWS];
    let listed = table.len();
    table
        .try_extend_from_slice(&ENTRIES[..count])
        .expect("a pass has few enough segments");
    &mut table[listed..]
}

/// Points `entries` at places in `values` that are `step` apart.
#[inline]
pub fn point_at<'a>(values: &'a [f32], mut start: isize, step: isize, entries: &mut [&'a [f32]]) {
    for entry in entries {
        *entry = &values[start as usize..];
        start = start.wrapping_add(step);
    }
}

/// The left operand of a product.
pub trait Left {
    /// The length of its rows.
    fn depth(&self) -> usize;

    /// Where the pass that starts at `start` ends, at most [`DEPTH`] further.
    fn pass_end(&self, start: usize) -> usize;

    /// The first stretch of `rows` that is not known to be all zeros at `depths`. If there is none, it is empty and
    /// lies at their end.
    fn next_occupied(&self, rows: Range<usize>, _depths: Range<usize>) -> Range<usize> {
        rows
    }

    /// Adds a part of each of `rows` rows to `table`. What cannot be read where it lies goes in `buffer`.
    fn list<'a>(
        &'a self,
        rows: usize,
        depths: Range<usize>,
        buffer: &'a mut [f32],
        table: &mut Table<'a>,
    );
}

/// A left operand whose rows start where a walk says.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub source: Source<'a>,
    pub starts: &'a Walk,
    /// Which of `starts` is its first row.
    pub first: usize,
    pub depth: usize,
    pub stride: isize,
    /// What each element is multiplied by as it is read.
    pub scale: f32,
}

impl Rows<'_> {
    /// Whether rows must be copied before a tile can read them.
    pub fn need_buffer(&self) -> bool {
        self.source.dtype != DType::F32 || self.stride != 1 || self.scale != 1.0
    }

    /// Some elements of one row. They are in `buffer` if rows [need one](Rows::need_buffer).
    #[inline]
    pub(super) fn run<'a>(
        &'a self,
        row: usize,
        depths: Range<usize>,
        buffer: &'a mut [f32],
    ) -> &'a [f32] {
        let position = self.starts.at(self.first + row) + depths.start as isize * self.stride;
        if !self.need_buffer() {
            return &elements(self.source.bytes)[position as usize..][..depths.len()];
        }
        let buffer = &mut buffer[..depths.len()];
        self.source.read(position, self.stride, buffer);
        if self.scale != 1.0 {
            f32::rescale(buffer, 0.0, self.scale);
        }
        buffer
    }
}

impl Left for Rows<'_> {
    fn depth(&self) -> usize {
        self.depth
    }

    fn pass_end(&self, start: usize) -> usize {
        self.depth
            .min(start + even_part(self.depth, DEPTH).next_multiple_of(WIDTH))
    }

    fn list<'a>(
        &'a self,
        rows: usize,
        depths: Range<usize>,
        buffer: &'a mut [f32],
        table: &mut Table<'a>,
    ) {
        let step = self.starts.inner().stride;
        let entries = list_zeros(rows, table);
        if !self.need_buffer() {
            let values = elements::<f32>(self.source.bytes);
            for (start, run) in self.starts.runs(self.first, rows) {
                point_at(
                    values,
                    start + depths.start as isize,
                    step,
                    &mut entries[run],
                );
            }
            return;
        }

        let length = depths.len();
        for (start, run) in self.starts.runs(self.first, rows) {
            let runs = Runs {
                start: start + depths.start as isize * self.stride,
                step,
                count: run.len(),
                length,
                stride: self.stride,
            };
            runs.read(self.source, &mut buffer[run.start * length..], length);
        }
        if self.scale != 1.0 {
            f32::rescale(&mut buffer[..rows * length], 0.0, self.scale);
        }
        point_at(buffer, 0, length as isize, entries);
    }
}
