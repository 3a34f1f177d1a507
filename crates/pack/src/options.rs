//! How hard to try, and how to watch or stop the work.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// How much searching may follow the greedy layouts.
///
/// It is counted in work, not time, so a result does not depend on the machine. A unit is about
/// one visit to a buffer, which takes a few nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Effort(pub u64);

impl Effort {
    /// Greedy layouts only.
    pub const GREEDY: Self = Self(0);
    /// A few milliseconds of search.
    pub const QUICK: Self = Self(1_000_000);
    /// A fraction of a second of search.
    pub const DEFAULT: Self = Self(100_000_000);
    /// Searches until it has a proof, runs out of time or is cancelled.
    pub const UNLIMITED: Self = Self(u64::MAX);
}

impl Default for Effort {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Stops [`pack`](crate::pack) from another thread. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Asks every call that holds this flag to return the best layout that it has.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether this or any clone was cancelled. The flag is never cleared.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// How far a call has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The size of the best layout so far.
    pub best: u64,
    /// The most bytes alive at once.
    pub lower_bound: u64,
    /// The [`Effort`] spent so far.
    pub work: u64,
}

/// Receives [`Progress`], always on the thread that called [`pack`](crate::pack).
#[derive(Clone)]
pub struct ProgressHook(pub(crate) Arc<dyn Fn(Progress) + Send + Sync>);

impl ProgressHook {
    /// Wraps a function, which should return quickly.
    pub fn new(hook: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Arc::new(hook))
    }
}

impl fmt::Debug for ProgressHook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("ProgressHook")
            .finish_non_exhaustive()
    }
}

/// Settings for one call of [`pack`](crate::pack).
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The most that the arenas may add up to. The search ends at the first layout that fits.
    pub capacity: Option<u64>,
    /// The search ends when this is spent, unless it has a proof sooner.
    pub effort: Effort,
    /// How many threads to use; 0 means 1. It changes the time taken, never the result.
    pub threads: usize,
    /// Returns the best layout so far after this long, even if effort is left.
    pub time_limit: Option<Duration>,
    /// Returns the best layout so far once this is set.
    pub cancel: Cancel,
    /// Called after each round of work.
    pub progress: Option<ProgressHook>,
}
