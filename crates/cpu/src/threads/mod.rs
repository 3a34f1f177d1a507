//! Sharing a kernel's result and scratch among threads.

mod block;
mod pool;

use std::sync::{Mutex, PoisonError};

use block::Dealer;
pub use block::{Block, Task};
pub use pool::Pool;

use crate::Outcome;

/// The multiply-adds, or their like, below which a second thread costs more than it saves.
pub const WORTH_SHARING: usize = 1 << 17;

const CACHE_LINE: usize = 64;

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
    /// How many blocks a layer has down and across.
    fn blocks(&self) -> (usize, usize) {
        (
            self.rows.div_ceil(self.block_rows),
            self.columns.div_ceil(self.block_columns),
        )
    }
}

/// The length of the fewest equal parts of `length` that are at most `limit` long.
pub fn even_part(length: usize, limit: usize) -> usize {
    length.div_ceil(length.div_ceil(limit).max(1)).max(1)
}

/// One thread's scratch, from which a kernel takes its buffers.
#[derive(Debug, Default)]
pub struct Scratch<'a>(&'a mut [f32]);

impl<'a> Scratch<'a> {
    /// The bytes from which each of `threads` can take buffers of these lengths, however they are aligned.
    pub fn bytes(lengths: &[usize], threads: usize) -> u64 {
        let each: usize = lengths
            .iter()
            .map(|length| (4 * length).next_multiple_of(CACHE_LINE))
            .sum();
        if each == 0 {
            0
        } else {
            (each * threads + CACHE_LINE) as u64
        }
    }

    /// The next `length` elements, which start on a cache line and hold garbage.
    pub fn take(&mut self, length: usize) -> &'a mut [f32] {
        let (taken, rest) =
            std::mem::take(&mut self.0).split_at_mut(length.next_multiple_of(CACHE_LINE / 4));
        self.0 = rest;
        &mut taken[..length]
    }
}

/// The threads and the scratch that one kernel may use.
pub struct Team<'a> {
    pool: &'a Pool,
    threads: usize,
    scratch: &'a mut [u8],
}

impl<'a> Team<'a> {
    /// `scratch` was sized for `threads`.
    pub fn new(pool: &'a Pool, threads: usize, scratch: &'a mut [u8]) -> Self {
        Self {
            pool,
            threads,
            scratch,
        }
    }

    /// How many threads should share this many multiply-adds.
    pub fn threads_for(&self, work: usize) -> usize {
        self.threads.min(work / (WORTH_SHARING / 2)).max(1)
    }

    /// Calls `task` for each block of `result`, on several threads if `work` is worth it.
    pub fn share(
        &mut self,
        result: &mut [u8],
        grid: Grid,
        work: usize,
        task: &(dyn Fn(Task<'_>, Scratch<'_>) -> Outcome + Sync),
    ) -> Outcome {
        let (down, across) = grid.blocks();
        let is_shared = self.threads_for(work) > 1 && grid.layers * down * across > 1;
        let tasks = Dealer::new(result, grid);
        let drain = |scratch: &mut [f32]| {
            std::iter::from_fn(|| tasks.deal())
                .try_for_each(|next| task(next, Scratch(&mut *scratch)))
        };
        let (_, lines, _) = bytemuck::pod_align_to_mut::<u8, Line>(self.scratch);
        if !is_shared {
            return drain(bytemuck::cast_slice_mut(lines));
        }
        let each = (lines.len() / self.threads).max(1);
        let shared = Mutex::new((lines.chunks_exact_mut(each), Ok(())));
        let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
        self.pool.run(&|_| {
            let scratch = lock().0.next().unwrap_or_default();
            if let Err(error) = drain(bytemuck::cast_slice_mut(scratch)) {
                lock().1 = Err(error);
            }
        });
        shared
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .1
    }

    /// Calls `task` on runs of whole items of `item` bytes, with the index of the first. Each costs `work`.
    pub fn share_items(
        &mut self,
        result: &mut [u8],
        item: usize,
        work: usize,
        task: &(dyn Fn(usize, &mut [u8]) -> Outcome + Sync),
    ) -> Outcome {
        let columns = result.len() / item;
        let work = work.saturating_mul(columns);
        let threads = self.threads_for(work);
        if threads == 1 {
            return task(0, result);
        }
        let block_columns = columns.div_ceil(4 * threads);
        let grid = Grid {
            layers: 1,
            rows: 1,
            columns,
            element: item,
            block_rows: 1,
            block_columns,
        };
        self.share(result, grid, work, &|mut next, _| {
            task(next.column, next.block.row(0))
        })
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; CACHE_LINE / 4]);
