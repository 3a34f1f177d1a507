//! Convolution with filters three wide, at half the multiplications: Winograd's F(4, 3) along each row.
//!
//! Six pixels and three weights are each turned into six terms, whose products give four results. The sums
//! over channels and filter rows are six ordinary matrix products. Filters are transformed a panel at a time
//! as they are used, so they keep their size; that is why the second axis is left alone, where it would cost
//! about as much as it saves. Under a dilation, the pixels and the results of a tile lie that far apart.
//!
//! Terms mix neighbours, and would spread an outlier or a NaN past the windows that hold it. So the pixels of each
//! tile and the filters of each panel are [looked at](peaks), and those that may not mix are multiplied directly.

mod pass;
mod patch;
mod peaks;
mod transforms;

use arrayvec::ArrayVec;

use super::window::{Image, Window};
use crate::product::{Buffers, Finish, Right, Workspace, panels_at_once};
use crate::simd::{Line, WIDTH};
use crate::slices::{elements, even_part, pieces};
use crate::team::{Block, Grid};
use pass::Pass;
use patch::{Patch, source_rows, tiles_across};
use transforms::{TAPS, TERMS, TILE};

/// The channels of one pass.
const CHANNELS: usize = 64;
/// The most panels of filters that are transformed at once.
const PANELS: usize = 2;
/// The most tiles of results in a patch, and the most tiles of pixels under them.
const TILES: usize = 56;
const SOURCES: usize = 84;
/// The rows of a patch, unless it is a whole image. More would leave too few neighbouring pixels in each.
const BAND: usize = 8;

/// The most that a convolution's sizes can be.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The rows of the result.
    pub height: usize,
    /// Its columns.
    pub width: usize,
    /// The input channels.
    pub channels: usize,
    /// The output channels.
    pub outputs: usize,
    /// Whether their last panel may be narrow.
    pub has_narrow_panel: bool,
}

/// For the terms of the pixels, a pair of terms of the filters, and the sums.
pub fn buffers(down: Window, across: Window, extent: Extent) -> Buffers {
    let height = extent.height.min(TILES);
    let across = tiles_across(extent.width.min(TILE * TILES), across.dilation);
    let sources = source_rows(height, down.size, down.dilation) * across;
    let channels = extent.channels.min(CHANNELS);
    let outputs = extent.outputs.min(PANELS * WIDTH).next_multiple_of(WIDTH);
    // A narrow panel goes alone, and is padded beside its terms.
    let narrow = if extent.has_narrow_panel {
        (2 + TAPS) * WIDTH
    } else {
        0
    };
    Buffers {
        rows: TERMS * sources.min(SOURCES) * channels,
        panel: down.size * channels * narrow.max(2 * outputs),
        sums: TERMS * (height * across).min(TILES) * outputs,
    }
}

/// A convolution that suits the method.
pub struct Winograd<'a> {
    image: &'a Image<'a>,
    /// In panels, with channels varying fastest.
    packed: Right<'a>,
    /// The whole panels of those.
    filters: &'a [Line],
    channels: usize,
    /// The size of the result, and the tiles in each of its rows.
    height: usize,
    width: usize,
    across: usize,
    filter_rows: usize,
}

/// Where a block of the result starts.
#[derive(Clone, Copy)]
pub struct Origin {
    pub image: usize,
    pub pixel: usize,
    pub column: usize,
}

impl<'a> Winograd<'a> {
    /// `None` if the image is too small to repay transforming the filters, or tiles would hang far over its edge.
    pub fn new(image: &'a Image<'a>, packed: Right<'a>, filters: &'a [u8]) -> Option<Self> {
        let [_, height, width] = image.windows.places();
        let across = tiles_across(width, image.windows.0[2].dilation);
        if width < TERMS || height * width < 10 * TILE || 3 * across > width {
            return None;
        }
        Some(Self {
            image,
            packed,
            filters: elements(filters).as_chunks().0,
            channels: image.tensor.shape[1],
            height,
            width,
            across,
            filter_rows: image.windows.0[1].size,
        })
    }

    /// The most tiles in each row of a patch of `rows`.
    fn strip(&self, rows: usize) -> usize {
        let sources = source_rows(rows, self.filter_rows, self.image.windows.0[1].dilation);
        (TILES / rows).min(SOURCES / sources)
    }

    /// Cuts the result into bands of rows, and those by columns if there are too few.
    pub fn grid(&self, images: usize, columns: usize, threads: usize) -> Grid {
        let mut bands = if self.strip(self.height) >= self.across {
            1
        } else {
            self.height.div_ceil(BAND)
        };
        let mut parts = 1;
        if threads > 1 {
            parts = (4 * threads)
                .div_ceil(images * bands)
                .min(columns.div_ceil(CHANNELS));
            if !(images * parts).is_multiple_of(threads) {
                bands = bands.next_multiple_of(threads);
            }
        }
        Grid {
            layers: images,
            rows: self.height * self.width,
            columns,
            element: size_of::<f32>(),
            block_rows: self.height.div_ceil(bands) * self.width,
            block_columns: columns.div_ceil(parts).next_multiple_of(WIDTH),
        }
    }

    /// Fills `out`, a block of [`Winograd::grid`].
    pub fn compute(
        &self,
        origin: Origin,
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
        workspace: &mut Workspace<'_>,
        sums: &mut [f32],
    ) {
        let rows = origin.pixel / self.width..(origin.pixel + out.rows()) / self.width;
        let columns = PANELS.min(panels_at_once()) * WIDTH;
        for tiles in pieces(self.across, even_part(self.across, self.strip(rows.len()))) {
            let patch = Patch::new(self.image, origin.image, rows.clone(), tiles);
            for channels in pieces(self.channels, CHANNELS) {
                // The pixels are transformed once, for all the panels of filters.
                let may_mix = patch.transform(channels.clone(), workspace.rows);
                let terms = workspace.rows.chunks_exact(TERMS * channels.len());
                let terms: ArrayVec<_, SOURCES> = terms.take(patch.sources()).collect();
                let pass = Pass {
                    winograd: self,
                    patch: &patch,
                    terms: &terms,
                    may_mix: &may_mix,
                    finish: finish.for_pass(&channels, self.channels),
                    channels,
                    columns: origin.column..origin.column + out.columns(),
                };
                let buffer = workspace.panel.as_chunks_mut().0;
                let whole = out.columns() / WIDTH * WIDTH;
                for part in pieces(whole, columns) {
                    pass.compute_whole(part, buffer, sums, out);
                }
                if whole < out.columns() {
                    pass.compute_narrow(whole..out.columns(), buffer, sums, out);
                }
            }
        }
    }

    /// Where the first tap of a channel lies, in the panel of a column.
    fn line(&self, column: usize, channel: usize) -> usize {
        column / WIDTH * self.filter_rows * TAPS * self.channels + channel
    }
}
