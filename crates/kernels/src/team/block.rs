//! Rectangles of one buffer that different threads write at once.

#![allow(
    unsafe_code,
    reason = "the rows of neighbouring rectangles interleave, which slices cannot say"
)]

use core::marker::PhantomData;
use core::ops::Range;
use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrayvec::ArrayVec;
use bytemuck::Pod;

/// A dense result as a stack of matrices, cut into the blocks that tasks write.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub layers: usize,
    pub rows: usize,
    pub columns: usize,
    /// The bytes of one element.
    pub element: usize,
    pub block_rows: usize,
    pub block_columns: usize,
}

impl Grid {
    /// One row of `items`, of which each task takes `run`.
    pub(super) fn of_items(items: usize, item_bytes: usize, run: usize) -> Self {
        Self {
            layers: 1,
            rows: 1,
            columns: items,
            element: item_bytes,
            block_rows: 1,
            block_columns: run,
        }
    }

    /// A row-major tensor, whose blocks span `axis` and at most `block_columns` of what follows it.
    pub fn along_axis(shape: &[usize], axis: usize, element: usize, block_columns: usize) -> Self {
        Self {
            layers: shape[..axis].iter().product(),
            rows: shape[axis],
            columns: shape[axis + 1..].iter().product(),
            element,
            block_rows: shape[axis],
            block_columns,
        }
    }

    fn blocks_across(&self) -> usize {
        self.columns.div_ceil(self.block_columns)
    }

    fn blocks_in_layer(&self) -> usize {
        self.rows.div_ceil(self.block_rows) * self.blocks_across()
    }

    /// The number of tasks.
    pub(super) fn count(&self) -> usize {
        self.layers * self.blocks_in_layer()
    }
}

/// Exclusive access to some equally long, evenly spaced rows.
#[derive(Debug)]
pub struct Block<'a, T> {
    first: *mut T,
    rows: usize,
    columns: usize,
    stride: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Pod> Block<'a, T> {
    /// The start of `elements`, as rows without gaps.
    pub fn new(elements: &'a mut [T], rows: usize, columns: usize) -> Self {
        assert!(
            rows.checked_mul(columns)
                .is_some_and(|count| count <= elements.len())
        );
        Self {
            first: elements.as_mut_ptr(),
            rows,
            columns,
            stride: columns,
            borrow: PhantomData,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The length of each row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// One row.
    #[inline(always)]
    pub fn row(&mut self, index: usize) -> &mut [T] {
        assert!(index < self.rows);
        // SAFETY: the block has exclusive access to each of its rows, and is borrowed while this one is.
        unsafe { slice::from_raw_parts_mut(self.first.add(index * self.stride), self.columns) }
    }

    /// A part of each row.
    #[inline(always)]
    pub fn part(&mut self, columns: Range<usize>) -> Block<'_, T> {
        assert!(columns.start <= columns.end && columns.end <= self.columns);
        Block {
            first: self.first.wrapping_add(columns.start),
            columns: columns.len(),
            ..*self
        }
    }

    /// Some of the rows.
    #[inline(always)]
    pub fn band(&mut self, rows: Range<usize>) -> Block<'_, T> {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        Block {
            first: self.first.wrapping_add(rows.start * self.stride),
            rows: rows.len(),
            ..*self
        }
    }

    /// At most `count` rows from `first` on, which lie `step` rows apart.
    #[inline(always)]
    pub fn spaced(&mut self, first: usize, step: usize, count: usize) -> Block<'_, T> {
        assert!(step > 0);
        let left = self.rows.saturating_sub(first);
        // All of them are mostly there, which takes no division to see.
        let rows = if count.saturating_sub(1).saturating_mul(step) < left {
            count
        } else {
            left.div_ceil(step)
        };
        Block {
            first: self.first.wrapping_add(first.wrapping_mul(self.stride)),
            rows,
            stride: self.stride.wrapping_mul(step),
            ..*self
        }
    }

    /// The same elements, as a single row if there are no gaps between the rows.
    pub fn joined(&mut self) -> Block<'_, T> {
        if self.columns != self.stride {
            return Block { ..*self };
        }
        let columns = self.rows * self.columns;
        Block {
            rows: 1,
            columns,
            stride: columns,
            ..*self
        }
    }
}

impl Block<'_, u8> {
    /// The same bytes as elements of `T`.
    pub fn cast<T: Pod>(&mut self) -> Block<'_, T> {
        let first = self.first.cast::<T>();
        let size = size_of::<T>();
        assert!(first.is_aligned() && self.stride.is_multiple_of(size));
        Block {
            first,
            rows: self.rows,
            columns: self.columns / size,
            stride: self.stride / size,
            borrow: PhantomData,
        }
    }
}

/// One block of a [`Grid`], and where it lies.
#[derive(Debug)]
pub struct Task<'a> {
    pub layer: usize,
    /// The first row, counted within the layer.
    pub row: usize,
    /// The first column, in elements.
    pub column: usize,
    /// Its columns are bytes.
    pub block: Block<'a, u8>,
}

/// The most hands that a [`Dealer`] makes. Further threads share them.
const HANDS: usize = 8;

/// How many blocks of a hand have been asked for. It has a cache line to itself, since one thread keeps changing it.
#[repr(align(64))]
struct Dealt(AtomicUsize);

/// Hands out each block of a grid once. The blocks are cut into *hands* of neighbours.
pub(super) struct Dealer<'a> {
    bytes: *mut u8,
    grid: Grid,
    /// The elements from one row to the next.
    pitch: usize,
    dealt: ArrayVec<Dealt, HANDS>,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: the bytes are reached only through `deal`, which gives each of them to one caller.
unsafe impl Sync for Dealer<'_> {}

impl<'a> Dealer<'a> {
    pub(super) fn new(bytes: &'a mut [u8], grid: Grid, pitch: usize, hands: usize) -> Self {
        // Rows must not overlap, and the last needs no gap after it.
        assert!(grid.columns <= pitch);
        let size = [grid.rows, pitch, grid.element]
            .into_iter()
            .try_fold(grid.layers, usize::checked_mul);
        let gap = (pitch - grid.columns).saturating_mul(grid.element);
        assert!(size.is_some_and(|size| size.saturating_sub(gap) <= bytes.len()));
        Self {
            bytes: bytes.as_mut_ptr(),
            grid,
            pitch,
            dealt: (0..hands.min(HANDS))
                .map(|_| Dealt(AtomicUsize::new(0)))
                .collect(),
            borrow: PhantomData,
        }
    }

    pub(super) fn hands(&self) -> usize {
        self.dealt.len()
    }

    /// The next block of `hand`.
    pub(super) fn deal(&self, hand: usize) -> Option<Task<'a>> {
        let grid = &self.grid;
        let each = grid.count().div_ceil(self.hands());
        // Relaxed is enough: the count only has to give each index once, and joining the threads publishes the bytes.
        let taken = self.dealt[hand].0.fetch_add(1, Relaxed);
        let index = hand * each + taken;
        if taken >= each || index >= grid.count() {
            return None;
        }

        let layer = index / grid.blocks_in_layer();
        let index = index % grid.blocks_in_layer();
        let row = index / grid.blocks_across() * grid.block_rows;
        let column = index % grid.blocks_across() * grid.block_columns;
        let start = ((layer * grid.rows + row) * self.pitch + column) * grid.element;
        let block = Block {
            first: self.bytes.wrapping_add(start),
            rows: grid.block_rows.min(grid.rows - row),
            columns: grid.block_columns.min(grid.columns - column) * grid.element,
            stride: self.pitch * grid.element,
            borrow: PhantomData,
        };
        Some(Task {
            layer,
            row,
            column,
            block,
        })
    }
}
