//! Weights in the order in which dot products read them.
//!
//! A *panel* is [`WIDTH`] columns, as signed bytes. Each of its lines holds the next four weights of every column,
//! and zeros fill what is left over. Two lines come before those: the sum of each column, and how large the weights
//! are.

use fearless_simd::{i8x64, i16x32, i32x16, prelude::*};

use super::dot::Magnitude;
use super::lanes::{QUAD, QuadLine, Sign, Sums, interleave, line};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{IS_BARE_METAL, WIDTH, array_of, vectorize};
use crate::team::Grid;
use crate::tensor::Source;

/// The lines before the weights.
pub const HEADER: usize = 2;

/// The most that weights of one sign may add up to, if 255 times that is to be an `i16`.
const SMALL_SUM: i16 = 128;

/// Fewer tiny steps, or less than seven in eight, save less than the mispredicted branches cost.
const FEWEST_TINY_STEPS: usize = 8;

/// For each step of two lines, one bit: whether its weights are as small as the [`Magnitude`] says that most are.
/// Where there are more steps than bits, the bits go round, and each speaks for all of its steps.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct QuickSteps(pub [u64; 7]);

impl QuickSteps {
    pub const PER_WORD: usize = u64::BITS as usize;
    const ALL: Self = Self([u64::MAX; 7]);

    #[inline(always)]
    fn keep_if(&mut self, step: usize, is_quick: bool) {
        let word = step / Self::PER_WORD % self.0.len();
        self.0[word] &= !(u64::from(!is_quick) << (step % Self::PER_WORD));
    }

    /// How many of the first `steps` are not quick.
    #[inline(always)]
    fn slow(self, steps: usize) -> usize {
        let words = self.0.iter().cycle().take(steps.div_ceil(Self::PER_WORD));
        words.map(|word| word.count_zeros() as usize).sum()
    }
}

/// The second line of the header.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Sizes {
    /// The number of a [`Magnitude`].
    magnitude: u64,
    quick_steps: QuickSteps,
}

/// A panel, with its header.
#[derive(Clone, Copy)]
pub struct Panel<'a>(pub &'a [QuadLine]);

impl<'a> Panel<'a> {
    /// Number `index` of packed panels that have `quads` lines of weights each.
    #[inline]
    pub fn at(packed: &'a [u8], quads: usize, index: usize) -> Self {
        Self(&packed.as_chunks().0[index * (HEADER + quads)..][..HEADER + quads])
    }

    #[inline]
    pub fn column_sums(self) -> Sums {
        bytemuck::cast(self.0[0])
    }

    #[inline]
    pub fn magnitude(self) -> Magnitude {
        const MOSTLY_SMALL: u64 = Magnitude::MostlySmall as u64;
        const SMALL: u64 = Magnitude::Small as u64;
        const MOSTLY_TINY: u64 = Magnitude::MostlyTiny as u64;
        match self.sizes().magnitude {
            MOSTLY_SMALL => Magnitude::MostlySmall,
            SMALL => Magnitude::Small,
            MOSTLY_TINY => Magnitude::MostlyTiny,
            _ => Magnitude::Any,
        }
    }

    #[inline]
    pub fn quick_steps(self) -> QuickSteps {
        self.sizes().quick_steps
    }

    #[inline]
    fn sizes(self) -> Sizes {
        bytemuck::cast(self.0[1])
    }

    #[inline]
    pub fn weights(self) -> &'a [QuadLine] {
        &self.0[HEADER..]
    }
}

/// At most [`WIDTH`] columns of an operand.
pub struct Columns<'a> {
    pub source: Source<'a>,
    /// The elements from one to the next.
    pub stride: isize,
    pub width: usize,
}

impl Columns<'_> {
    /// Fills `panel`. `position` says where each row starts, or that it is zeros.
    pub fn pack(&self, position: impl Fn(usize) -> Option<isize>, panel: &mut [QuadLine]) {
        let (header, weights) = panel.split_at_mut(HEADER);
        vectorize!(simd => {
            for (quad, out) in weights.iter_mut().enumerate() {
                let mut rows = [None; QUAD];
                for (row, start) in rows.iter_mut().enumerate() {
                    *start = position(quad * QUAD + row);
                }
                self.pack_line(simd, rows, out);
            }
            describe(simd, weights, header);
        });
    }

    #[inline(always)]
    fn pack_line<S: Simd>(&self, simd: S, rows: [Option<isize>; QUAD], out: &mut QuadLine) {
        let flip = Sign::Signed.flip(self.source.dtype);
        // A whole line of a row-major matrix never leaves the registers.
        if !IS_BARE_METAL
            && self.stride == 1
            && self.width == WIDTH
            && let [Some(a), Some(b), Some(c), Some(d)] = rows
        {
            let bytes = self.source.bytes;
            let lines = array_of(
                #[inline(always)]
                |row| {
                    let start = [a, b, c, d][row] as usize;
                    bytes[start..].first_chunk().expect("the row is that wide")
                },
            );
            return (interleave(simd, lines) ^ flip).store_array(out);
        }
        if let Some(first) = rows[0]
            && rows[1..] == [Some(first + 1), Some(first + 2), Some(first + 3)]
        {
            for (column, quad) in out.as_chunks_mut::<QUAD>().0[..self.width]
                .iter_mut()
                .enumerate()
            {
                let start = (first + column as isize * self.stride) as usize;
                quad.copy_from_slice(&self.source.bytes[start..][..QUAD]);
            }
        } else {
            let mut lines = [[flip; WIDTH]; QUAD];
            for (bytes, row) in lines.iter_mut().zip(rows) {
                if let Some(position) = row {
                    *bytes = line(self.source, position, self.stride, self.width);
                }
            }
            let [a, b, c, d] = &lines;
            *out = interleave(simd, [a, b, c, d]).to_array();
        }
        for byte in out.iter_mut() {
            *byte ^= flip;
        }
        if self.width < WIDTH {
            out[self.width * QUAD..].fill(0);
        }
    }
}

/// Writes the header for `weights`.
#[inline(always)]
fn describe<S: Simd>(simd: S, weights: &[QuadLine], header: &mut [QuadLine]) {
    let mut sums = i32x16::splat(simd, 0);
    let mut small = QuickSteps::ALL;
    let mut tiny = QuickSteps::ALL;
    for (step, lines) in weights.chunks(2).enumerate() {
        let mut largest = i16x32::splat(simd, 0);
        let mut positives = i16x32::splat(simd, 0);
        let mut negatives = positives;
        for line in lines {
            let line: i8x64<S> = i8x64::load_array(simd, bytemuck::cast(*line));
            let positive = line.max(0).pairwise_widening_add();
            let negative = line.min(0).pairwise_widening_add();
            largest = largest.max(positive).max(-negative);
            positives += positive;
            negatives += negative;
        }
        sums += (positives + negatives).pairwise_widening_add();
        small.keep_if(step, largest.simd_le(SMALL_SUM).all_true());
        tiny.keep_if(
            step,
            positives.max(-negatives).simd_le(SMALL_SUM).all_true(),
        );
    }

    let steps = weights.len().div_ceil(2);
    let (magnitude, quick_steps) = match small.slow(steps) {
        0 if steps >= FEWEST_TINY_STEPS && 8 * tiny.slow(steps) <= steps => {
            (Magnitude::MostlyTiny, tiny)
        }
        0 => (Magnitude::Small, QuickSteps::default()),
        slow if 2 * slow <= steps => (Magnitude::MostlySmall, small),
        _ => (Magnitude::Any, QuickSteps::default()),
    };
    header[0] = bytemuck::cast(sums.to_array());
    header[1] = bytemuck::cast(Sizes {
        magnitude: magnitude as u64,
        quick_steps,
    });
}

/// Packs `i8` or `u8` weights in panels, which are the same on every processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum PackBytes {
    /// The last two axes, for an [`IntegerMatMul`](super::IntegerMatMul).
    Matrix,
    /// For an [`IntegerConv`](super::IntegerConv): a column for each filter, down which channels vary fastest.
    Filters {
        /// Each starts a new panel.
        groups: usize,
    },
    /// For an [`IntegerDepthwise`](super::IntegerDepthwise). A line holds one tap from each of four rows of the window.
    Depthwise,
}

/// The panels of some weights.
struct Extent {
    groups: usize,
    /// Of each group.
    columns: usize,
    /// The lines of weights in each panel.
    quads: usize,
}

impl PackBytes {
    /// The size of packed weights of this shape, unless that overflows.
    pub fn bytes(self, shape: &[usize]) -> Option<usize> {
        let extent = self.extent(shape);
        let panels = extent.groups * extent.columns.div_ceil(WIDTH);
        let lines = panels.checked_mul(HEADER + extent.quads)?;
        lines.checked_mul(size_of::<QuadLine>())
    }

    fn extent(self, shape: &[usize]) -> Extent {
        let last = shape.len() - 1;
        let product = |lengths: &[usize]| lengths.iter().product::<usize>();
        match self {
            Self::Matrix => Extent {
                groups: 1,
                columns: shape[last],
                quads: shape[last - 1].div_ceil(QUAD),
            },
            Self::Filters { groups } => Extent {
                groups,
                columns: shape[0] / groups,
                quads: product(&shape[1..]).div_ceil(QUAD),
            },
            Self::Depthwise => Extent {
                groups: 1,
                columns: shape[0],
                quads: product(&shape[1..last]).div_ceil(QUAD) * shape[last],
            },
        }
    }
}

/// The multiply-adds that packing a byte takes as long as.
const COST: usize = 8;

impl Kernel for PackBytes {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = &operands[0];
        let last = x.rank() - 1;
        let extent = self.extent(x.shape);
        let (stride, down) = match self {
            Self::Matrix => (x.strides[last], x.walk([last - 1])),
            Self::Filters { .. } => (x.strides[0], x.walk((2..=last).chain([1]))),
            Self::Depthwise => (x.strides[0], x.walk(1..last)),
        };
        let depth = down.count();
        let position = |row: usize| {
            if *self != Self::Depthwise {
                return (row < depth).then(|| down.at(row));
            }
            let tap = row / QUAD % x.shape[last];
            let row = row / QUAD / x.shape[last] * QUAD + row % QUAD;
            (row < depth).then(|| down.at(row) + tap as isize * x.strides[last])
        };

        let grid = Grid {
            layers: extent.groups,
            rows: 1,
            columns: extent.columns.div_ceil(WIDTH),
            element: (HEADER + extent.quads) * size_of::<QuadLine>(),
            block_rows: 1,
            block_columns: 1,
        };
        let work = COST.saturating_mul(result.bytes.len());
        team.share(result.bytes, grid, work, &|mut task, _| {
            let column = task.column * WIDTH;
            let first = (task.layer * extent.columns + column) as isize * stride;
            let columns = Columns {
                source: x.source,
                stride,
                width: WIDTH.min(extent.columns - column),
            };
            let panel = task.block.row(0).as_chunks_mut().0;
            columns.pack(|row| Some(first + position(row)?), panel);
            Ok(())
        })
    }
}
