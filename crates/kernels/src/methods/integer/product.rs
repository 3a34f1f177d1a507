//! What integer products and convolutions share: rows are gathered into scratch, and swept over each panel.

use core::ops::Range;

use arrayvec::ArrayVec;

use super::dot::{Unit, WideUnit};
use super::finish::Finish;
use super::lanes::{ByteLine, QUAD, QuadLine, Sums};
use super::panel::{HEADER, Panel, QuickSteps};
use super::sweep::{Start, Sweep};
use super::wide::{self, Left, Strip, Wide};
use super::zeros::{ColumnTerms, RowTerms, add_rows, allow_for, signed_zeros};
use crate::dtype::DType;
use crate::simd::{WIDTH, vectorize};
use crate::slices::pieces;
use crate::team::{Block, Scratch, ScratchSize, Team};
use crate::tensor::Source;
use crate::walk::Walk;

/// How much of a product one pass takes, which sizes its scratch.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub rows: usize,
    /// A longer sum takes several passes for each panel, and gathers its rows again for each.
    quads: usize,
    /// Those of a panel that is packed as it is needed.
    panel_lines: usize,
}

impl Pass {
    const MOST_ROWS: usize = 144;
    const MOST_DEPTH: usize = 1 << 14;

    pub fn new(rows: usize, depth: usize) -> Self {
        Self {
            rows: rows.clamp(1, Self::MOST_ROWS),
            quads: depth.clamp(1, Self::MOST_DEPTH).div_ceil(QUAD),
            panel_lines: 0,
        }
    }

    pub fn with_panel(self) -> Self {
        Self {
            panel_lines: HEADER + self.quads,
            ..self
        }
    }

    /// The words of the rows with their terms, of their sums, and of the panel.
    fn lengths(self) -> [usize; 3] {
        [
            self.rows * (self.quads + 2),
            self.rows * WIDTH,
            self.panel_lines * WIDTH,
        ]
    }

    pub fn scratch(self) -> ScratchSize {
        ScratchSize::of(&self.lengths())
    }

    /// The rows and the columns of each task. Each gathers its rows again, so the columns are split only where the
    /// rows are too few to share evenly.
    pub fn block(
        self,
        team: &Team<'_>,
        [layers, rows, columns]: [usize; 3],
        work: usize,
    ) -> [usize; 2] {
        let threads = team.threads_for(work);
        let blocks = layers * rows.div_ceil(self.rows);
        let across = if blocks >= 8 * threads { 1 } else { threads };
        [self.rows, columns.div_ceil(across).next_multiple_of(WIDTH)]
    }
}

/// The two factors of one task. Rows and columns count from its first.
pub trait Factors {
    /// Puts the bytes at `depths` of each row at the start of a row of `out`, which are `pitch` apart.
    fn gather(&self, depths: Range<usize>, out: &mut [u8], pitch: usize);

    /// The first `count` rows, if they lie one after another.
    fn adjacent_rows(&self, count: usize) -> Option<&[u8]>;

    fn row_zero(&self, row: usize) -> u8;

    fn rows_share_zero(&self) -> bool;

    fn column_zeros(&self, columns: Range<usize>) -> [u8; WIDTH];

    /// The packed panel that starts at `column`, and all lines after it. `None` if the weights are not packed.
    fn packed(&self, column: usize) -> Option<&[QuadLine]>;

    /// Packs some weights that are not packed yet.
    fn pack(&self, _columns: Range<usize>, _depths: Range<usize>, _panel: &mut [QuadLine]) {}
}

/// What all tasks of a product share.
pub struct Product<'a> {
    pass: Pass,
    depth: usize,
    unit: Unit,
    /// The types of the activations and of the weights.
    dtypes: [DType; 2],
    pub finish: Finish<'a>,
}

/// Whether the rows' bytes are added to their terms, as they are multiplied.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Terms {
    Summed,
    Unneeded,
}

/// The columns of one panel.
struct Step<'a> {
    factors: &'a dyn Factors,
    columns: Range<usize>,
    /// As [`Factors::packed`] gives it.
    packed: Option<&'a [QuadLine]>,
}

/// One thread's scratch.
struct Buffers<'a> {
    rows: &'a mut [u32],
    /// The task's rows, if the unit can read them where they lie.
    in_place: Option<&'a [u32]>,
    terms: &'a mut [RowTerms],
    sums: &'a mut [Sums],
    panel: &'a mut [QuadLine],
    /// Whether `rows` holds all of the task's, and whether `terms` does.
    has_rows: bool,
    has_terms: bool,
}

impl<'a> Product<'a> {
    pub fn new(pass: Pass, depth: usize, dtypes: [DType; 2], finish: Finish<'a>) -> Self {
        Self {
            pass,
            depth,
            unit: Unit::best(),
            dtypes,
            finish,
        }
    }

    /// Fills `out`, whose first column is output channel `first`.
    pub fn run(
        &self,
        factors: &dyn Factors,
        first: usize,
        out: &mut Block<'_, u8>,
        mut scratch: Scratch<'_>,
    ) {
        let [rows, sums, panel] = self.pass.lengths().map(|length| scratch.take(length));
        let (rows, terms) = rows.split_at_mut(self.pass.rows * self.pass.quads);
        let mut buffers = Buffers {
            rows: bytemuck::cast_slice_mut(rows),
            in_place: self.rows_in_place(factors, out.rows()),
            terms: &mut bytemuck::cast_slice_mut(terms)[..out.rows()],
            sums: &mut bytemuck::cast_slice_mut(sums)[..out.rows()],
            panel: bytemuck::cast_slice_mut(panel),
            has_rows: false,
            has_terms: false,
        };

        if let Some(unit) = self.wide_unit()
            && self.depth.div_ceil(QUAD) <= self.pass.quads
            && factors.packed(0).is_some()
        {
            return self.gather_for_wide(unit, factors, first, out, &mut buffers);
        }

        let shared_zero = factors
            .rows_share_zero()
            .then(|| self.as_read(factors.row_zero(0)));
        let size = self.finish.dtype.bytes();
        for columns in pieces(out.columns() / size, WIDTH) {
            let zeros = self.column_zeros(factors, &columns);
            let mut start = self.finish.start(first + columns.start, columns.len());
            // Weights without elements are never packed.
            let packed = if self.depth > 0 {
                factors.packed(columns.start)
            } else {
                None
            };
            let step = Step {
                factors,
                columns: columns.clone(),
                packed,
            };
            if let Some(zero) = shared_zero
                && let Some(panel) = packed
                && zeros.is_none()
            {
                allow_for(zero, Panel(panel).column_sums(), &mut start);
                self.multiply(&step, &start, Terms::Unneeded, &mut buffers);
            } else {
                let terms = self.start_terms(factors, &mut buffers);
                let sums = self.multiply(&step, &start, terms, &mut buffers);
                ColumnTerms::new(zeros, sums).correct(buffers.sums, buffers.terms);
            }
            let mut part = out.part(columns.start * size..columns.end * size);
            self.finish
                .write(first + columns.start, buffers.sums, &mut part);
        }
    }

    /// `None` unless the processor and the finish suit [`Product::run_wide`].
    #[inline]
    pub fn wide_unit(&self) -> Option<WideUnit> {
        self.unit
            .wide()
            .filter(|_| self.finish.is_real() && self.depth > 0)
    }

    /// Whether the unit reads the activations as they are, and the first `columns` need no [`RowTerms`].
    pub fn takes_raw_rows(&self, factors: &dyn Factors, columns: usize) -> bool {
        self.unit.sign().flip(self.dtypes[0]) == 0 && !self.needs_terms(factors, columns)
    }

    fn needs_terms(&self, factors: &dyn Factors, columns: usize) -> bool {
        !factors.rows_share_zero()
            || pieces(columns, WIDTH).any(|part| self.column_zeros(factors, &part).is_some())
    }

    #[inline(never)]
    fn gather_for_wide(
        &self,
        unit: WideUnit,
        factors: &dyn Factors,
        first: usize,
        out: &mut Block<'_, u8>,
        buffers: &mut Buffers<'_>,
    ) {
        let quads = self.depth.div_ceil(QUAD);
        let mut terms = Terms::Unneeded;
        if self.needs_terms(factors, out.columns() / self.finish.dtype.bytes()) {
            terms = self.start_terms(factors, buffers);
        }
        self.gather(factors, 0..quads, terms, buffers);
        let rows = buffers.in_place.unwrap_or(buffers.rows).chunks_exact(quads);
        let table: ArrayVec<_, { Pass::MOST_ROWS }> = rows.take(out.rows()).collect();
        let left = Left {
            table: &table,
            segments: 1,
            length: quads,
            terms: (terms == Terms::Summed).then_some(buffers.terms),
        };
        self.run_wide(unit, factors, left, first, out);
    }

    /// As [`Product::run`] for packed weights, and rows that are listed.
    pub fn run_wide(
        &self,
        unit: WideUnit,
        factors: &dyn Factors,
        left: Left<'_>,
        first: usize,
        out: &mut Block<'_, u8>,
    ) {
        let quads = self.depth.div_ceil(QUAD);
        let size = self.finish.dtype.bytes();
        let zero = self.as_read(factors.row_zero(0));
        for group in pieces(out.columns() / size, wide::PANELS * WIDTH) {
            let mut strips = ArrayVec::<Strip<'_>, { wide::PANELS }>::new();
            for part in pieces(group.len(), WIDTH) {
                let columns = group.start + part.start..group.start + part.end;
                let panel = Panel(factors.packed(columns.start).expect("all are packed"));
                let mut start = self.finish.start(first + columns.start, columns.len());
                let mut zeros = None;
                if left.terms.is_some() {
                    zeros = self.column_zeros(factors, &columns);
                } else {
                    allow_for(zero, panel.column_sums(), &mut start);
                }
                let terms = ColumnTerms::new(zeros, panel.column_sums());
                let weights = &panel.weights()[..quads];
                strips.push(Strip {
                    weights,
                    start,
                    terms,
                });
            }
            let wide = Wide {
                left,
                strips: &strips,
                finish: &self.finish,
                first: first + group.start,
            };
            unit.run((&wide, &mut out.part(group.start * size..group.end * size)));
        }
    }

    /// The zero points of some columns as signed bytes, unless those are all 0.
    #[inline(always)]
    fn column_zeros(&self, factors: &dyn Factors, columns: &Range<usize>) -> Option<ByteLine> {
        let zeros = factors.column_zeros(columns.clone());
        signed_zeros(zeros, columns.len(), self.dtypes[1])
    }

    /// Puts some `quads` of each row in the buffer, unless they are there or are read in place.
    #[inline(always)]
    fn gather(
        &self,
        factors: &dyn Factors,
        quads: Range<usize>,
        terms: Terms,
        buffers: &mut Buffers<'_>,
    ) {
        let depths = quads.start * QUAD..self.depth.min(quads.end * QUAD);
        let rows = &mut buffers.rows[..buffers.sums.len() * quads.len()];
        if !buffers.has_rows && buffers.in_place.is_none() {
            let bytes = bytemuck::cast_slice_mut(rows);
            factors.gather(depths.clone(), bytes, quads.len() * QUAD);
            flip(bytes, self.unit.sign().flip(self.dtypes[0]));
            buffers.has_rows = depths.len() == self.depth;
        }
        if terms == Terms::Summed {
            let bytes = bytemuck::cast_slice(buffers.in_place.unwrap_or(rows));
            add_rows(bytes, depths.len(), self.unit.sign(), buffers.terms);
        }
    }

    fn rows_in_place<'f>(&self, factors: &'f dyn Factors, count: usize) -> Option<&'f [u32]> {
        let is_one_pass =
            self.depth.is_multiple_of(QUAD) && (1..=self.pass.quads).contains(&(self.depth / QUAD));
        if !is_one_pass || self.unit.sign().flip(self.dtypes[0]) != 0 {
            return None;
        }
        bytemuck::try_cast_slice(factors.adjacent_rows(count)?).ok()
    }

    /// An activation's value, as the unit reads it.
    fn as_read(&self, byte: u8) -> i32 {
        let sign = self.unit.sign();
        sign.value(byte ^ sign.flip(self.dtypes[0]))
    }

    /// Sets the terms of the rows to what they are before any of their bytes, unless they are complete already.
    fn start_terms(&self, factors: &dyn Factors, buffers: &mut Buffers<'_>) -> Terms {
        if core::mem::replace(&mut buffers.has_terms, true) {
            return Terms::Unneeded;
        }
        for (row, terms) in buffers.terms.iter_mut().enumerate() {
            terms.zero = self.as_read(factors.row_zero(row));
            terms.sum = terms.zero.wrapping_mul(self.depth as i32).wrapping_neg();
        }
        Terms::Summed
    }

    /// Leaves `start + Σ x w` in the sums, and returns `Σ w`.
    fn multiply(
        &self,
        step: &Step<'_>,
        start: &Sums,
        terms: Terms,
        buffers: &mut Buffers<'_>,
    ) -> Sums {
        let Step {
            factors, columns, ..
        } = step;
        let quads = self.depth.div_ceil(QUAD);
        let packed = step.packed.map(|lines| lines.split_at(HEADER + quads));
        let mut column_sums = packed.map_or([0; WIDTH], |(panel, _)| Panel(panel).column_sums());
        if quads == 0 {
            buffers.sums.fill(*start);
        }

        let mut start = Start::From(start);
        for part in pieces(quads, self.pass.quads) {
            self.gather(*factors, part.clone(), terms, buffers);
            let gathered = &buffers.rows[..buffers.sums.len() * part.len()];
            let rows = buffers.in_place.unwrap_or(gathered);
            let (panel, weights, ahead) = match packed {
                Some((panel, later)) => {
                    let ahead = &later[..later.len().min(panel.len())];
                    (Panel(panel), &Panel(panel).weights()[part], ahead)
                }
                None => {
                    let lines = &mut buffers.panel[..HEADER + part.len()];
                    let depths = part.start * QUAD..self.depth.min(part.end * QUAD);
                    factors.pack(columns.clone(), depths, lines);
                    let panel = Panel(lines);
                    for (total, sum) in column_sums.iter_mut().zip(panel.column_sums()) {
                        *total = total.wrapping_add(sum);
                    }
                    (panel, panel.weights(), &[][..])
                }
            };
            // The bits count from the start of the panel.
            let is_whole = weights.len() == panel.weights().len();
            let quick_steps = if is_whole {
                panel.quick_steps()
            } else {
                QuickSteps::default()
            };
            let sweep = Sweep {
                rows,
                weights,
                quick_steps,
                ahead,
                sums: buffers.sums,
                width: columns.len(),
                start,
            };
            self.unit.run(panel.magnitude(), sweep);
            start = Start::SoFar;
        }
        column_sums
    }
}

fn flip(bytes: &mut [u8], bits: u8) {
    if bits != 0 {
        vectorize!(_ => for byte in bytes {
            *byte ^= bits;
        });
    }
}

/// Rows whose bytes are evenly spaced.
pub struct Rows<'a> {
    pub source: Source<'a>,
    pub starts: &'a Walk,
    pub stride: isize,
}

impl<'a> Rows<'a> {
    /// `count` rows of `depth` bytes from `first` on, if they lie one after another.
    pub fn adjacent(&self, first: usize, count: usize, depth: usize) -> Option<&'a [u8]> {
        let (start, rows) = self.starts.runs(first, count).next()?;
        let has_no_gaps = count == 1 || self.starts.inner().stride == depth as isize;
        (self.stride == 1 && rows.len() == count && has_no_gaps)
            .then(|| self.source.slice(start, count * depth))
    }

    /// As [`Factors::gather`], from row `first` on, for rows that start `shift` elements later.
    pub fn gather(&self, first: usize, shift: isize, depth: usize, out: &mut [u8], pitch: usize) {
        let step = self.starts.inner().stride;
        for (start, rows) in self.starts.runs(first, out.len() / pitch) {
            let out = &mut out[rows.start * pitch..rows.end * pitch];
            if self.stride == 1 && step == depth as isize && depth == pitch {
                self.source.copy(start + shift, 1, out);
                continue;
            }
            for (row, out) in out.chunks_exact_mut(pitch).enumerate() {
                let position = start + shift + row as isize * step;
                self.source.copy(position, self.stride, &mut out[..depth]);
            }
        }
    }
}
