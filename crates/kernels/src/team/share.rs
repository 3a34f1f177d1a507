//! Spreading tasks over the threads that the caller lends.

use core::fmt::Debug;

use super::block::{Dealer, Grid, Task};
use super::scratch::{CACHE_LINE, CacheLine, Scratch};
use crate::error::{Error, Outcome};
use crate::slices::elements_mut;

/// The multiply-adds, or their like, below which a second thread costs more than it saves.
pub const WORTH_SHARING: usize = 1 << 17;

/// Threads that a kernel may borrow.
pub trait Threads: Debug {
    /// The most that [`Threads::run`] uses, the caller's included. It is at least 1, and never changes.
    fn count(&self) -> usize;

    /// Calls `job` at least once, and at most once on each thread. Returns when all those calls have, with the
    /// error of any that failed. Each call takes tasks until none is left, so no thread has to come.
    fn run(&self, job: &(dyn Fn() -> Result<(), Error> + Sync)) -> Result<(), Error>;
}

/// The caller's thread alone.
#[derive(Clone, Copy, Debug)]
pub struct OneThread;

impl Threads for OneThread {
    fn count(&self) -> usize {
        1
    }

    fn run(&self, job: &(dyn Fn() -> Outcome + Sync)) -> Outcome {
        job()
    }
}

/// The threads and the scratch that one kernel may use.
#[derive(Debug)]
pub struct Team<'a> {
    threads: &'a dyn Threads,
    scratch: &'a mut [u8],
}

impl<'a> Team<'a> {
    /// `scratch` has [`ScratchSize::bytes`](crate::ScratchSize::bytes) for these threads, and may hold garbage.
    #[inline]
    pub fn new(threads: &'a dyn Threads, scratch: &'a mut [u8]) -> Self {
        Self { threads, scratch }
    }

    /// How many threads should share this many multiply-adds.
    pub(crate) fn threads_for(&self, work: usize) -> usize {
        self.threads.count().min(work / (WORTH_SHARING / 2)).max(1)
    }

    /// Calls `task` for each block of `result`, on several threads if `work` is worth it.
    pub(crate) fn share(
        &mut self,
        result: &mut [u8],
        grid: Grid,
        work: usize,
        task: &(dyn Fn(Task<'_>, Scratch<'_>) -> Outcome + Sync),
    ) -> Outcome {
        self.share_pitched(result, grid, grid.columns, work, task)
    }

    /// As [`Team::share`], for a result whose rows start `pitch` elements apart.
    pub(crate) fn share_pitched(
        &mut self,
        result: &mut [u8],
        grid: Grid,
        pitch: usize,
        work: usize,
        task: &(dyn Fn(Task<'_>, Scratch<'_>) -> Outcome + Sync),
    ) -> Outcome {
        let is_shared = self.threads_for(work) > 1 && grid.count() > 1;
        let threads = self.threads.count();
        let hands = if is_shared { threads } else { 1 };
        let tasks = Dealer::new(result, grid, pitch, hands);
        // A thread starts with a hand of its own, and so mostly reads what it wrote in the kernel before. To fetch that
        // from another core's cache can take longer than the arithmetic.
        let drain = |own: usize, scratch: &mut [u8]| {
            for hand in own..own + tasks.hands() {
                while let Some(next) = tasks.deal(hand % tasks.hands()) {
                    task(next, Scratch(elements_mut(scratch)))?;
                }
            }
            Ok(())
        };

        let (_, lines, _) = bytemuck::pod_align_to_mut::<u8, CacheLine>(self.scratch);
        if !is_shared {
            return drain(0, bytemuck::cast_slice_mut(lines));
        }

        // The scratch is dealt as the result is, which needs no lock: a block for each thread that comes.
        let each = lines.len() / threads * CACHE_LINE;
        let shares = Dealer::new(
            bytemuck::cast_slice_mut(lines),
            Grid::of_items(threads, each, 1),
            threads,
            1,
        );
        self.threads.run(&|| match shares.deal(0) {
            Some(mut share) => drain(share.column, share.block.row(0)),
            None => Ok(()),
        })
    }

    /// Calls `task` on runs of whole items of `item` bytes, with the index of the first. Each costs `work`.
    pub(crate) fn share_items(
        &mut self,
        result: &mut [u8],
        item: usize,
        work: usize,
        task: &(dyn Fn(usize, &mut [u8]) -> Outcome + Sync),
    ) -> Outcome {
        self.share_item_groups(result, item, 1, work, task)
    }

    /// As [`Team::share_items`], where each run but the last is a multiple of `group` items.
    pub(crate) fn share_item_groups(
        &mut self,
        result: &mut [u8],
        item: usize,
        group: usize,
        work: usize,
        task: &(dyn Fn(usize, &mut [u8]) -> Outcome + Sync),
    ) -> Outcome {
        let items = result.len() / item;
        let work = work.saturating_mul(items);
        let threads = self.threads_for(work);
        if threads == 1 {
            return task(0, result);
        }

        // Several tasks for each thread, so that one that comes late or runs slowly holds up little.
        let run = items.div_ceil(4 * threads).next_multiple_of(group);
        let grid = Grid::of_items(items, item, run);
        self.share(result, grid, work, &|mut next, _| {
            task(next.column, next.block.row(0))
        })
    }
}
