//! What one call shares among its stages: the clock, the threads and the count of work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use crate::{Options, Progress};

pub(crate) struct Context<'a> {
    options: &'a Options,
    deadline: Option<Instant>,
    progress: Progress,
    /// The bytes of the arenas other than the one being worked on.
    pub elsewhere: u64,
    /// A layout higher than this breaks the limit on arenas, so it is no progress.
    pub ceiling: u64,
}

impl<'a> Context<'a> {
    pub fn new(options: &'a Options, started: Instant, lower_bound: u64) -> Self {
        let deadline = options
            .time_limit
            .and_then(|limit| started.checked_add(limit));
        Self {
            options,
            deadline,
            progress: Progress {
                best: u64::MAX,
                lower_bound,
                work: 0,
            },
            elsewhere: 0,
            ceiling: u64::MAX,
        }
    }

    /// Whether time is up or the caller has cancelled.
    pub fn is_stopped(&self) -> bool {
        self.options.cancel.is_cancelled()
            || self
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The work done so far.
    pub fn work(&self) -> u64 {
        self.progress.work
    }

    /// The count of work once `effort` more is spent.
    pub fn after(&self, effort: u64) -> u64 {
        self.work().saturating_add(effort)
    }

    /// Whether work may go on, given that it is to end when its count reaches `until`.
    pub fn allows(&self, until: u64) -> bool {
        self.work() < until && !self.is_stopped()
    }

    pub fn spend(&mut self, work: u64) {
        self.progress.work = self.after(work);
    }

    /// Tells the caller that the current arena fits in `height`.
    pub fn report(&mut self, height: u64) {
        if height > self.ceiling {
            return;
        }
        self.progress.best = self
            .progress
            .best
            .min(self.elsewhere.saturating_add(height));
        if let Some(hook) = &self.options.progress {
            hook.0(self.progress);
        }
    }

    /// Runs jobs `0..count` up to the first whose result `wins`, and returns those results.
    ///
    /// Threads run later jobs on speculation, and their results are dropped if an earlier one
    /// wins. So the outcome is that of a single thread.
    pub fn race<T: Send>(
        &self,
        count: usize,
        job: impl Fn(usize) -> T + Sync,
        wins: impl Fn(&T) -> bool + Sync,
    ) -> Vec<T> {
        let next = AtomicUsize::new(0);
        let end = AtomicUsize::new(count);
        let work = || {
            let mut results = Vec::new();
            loop {
                let index = next.fetch_add(1, Relaxed);
                if index >= end.load(Relaxed) {
                    return results;
                }
                let result = job(index);
                if wins(&result) {
                    end.fetch_min(index + 1, Relaxed);
                }
                results.push((index, result));
            }
        };

        let mut results = on_threads(self.options.threads.min(count), work);
        results.sort_unstable_by_key(|&(index, _)| index);
        results
            .into_iter()
            .take(end.into_inner())
            .map(|(_, result)| result)
            .collect()
    }
}

/// Runs `work` on this thread and on up to `threads - 1` others, and joins their results.
fn on_threads<T: Send>(threads: usize, work: impl Fn() -> Vec<T> + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let mut helpers = Vec::new();
        for _ in 1..threads {
            // A thread that cannot be started only leaves more for the others.
            if let Ok(helper) = std::thread::Builder::new().spawn_scoped(scope, &work) {
                helpers.push(helper);
            }
        }

        let mut results = work();
        for helper in helpers {
            match helper.join() {
                Ok(more) => results.extend(more),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        results
    })
}
