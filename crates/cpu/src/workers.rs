//! Workers that join a job without allocating.

#![allow(unsafe_code, reason = "workers borrow a job from the caller's stack")]

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Barrier, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tenure_kernels::{Error, Threads};

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// Long enough to span the serial commands between two large kernels, as waking costs tens of microseconds.
const PATIENCE: Duration = Duration::from_micros(300);
const SPINS: usize = 256;

// The state counts jobs in its high bits, and in its low ones the workers that are inside the current job.
const OPEN: u64 = 1 << 31;
const INSIDE: u64 = OPEN - 1;
const NEXT_JOB: u64 = OPEN << 1;

#[derive(Default)]
struct Shared {
    /// Workers look here first.
    urgent: Board,
    ordinary: Board,
    stopping: AtomicBool,
}

/// Where one job at a time is offered to the workers.
#[derive(Default)]
struct Board {
    is_taken: AtomicBool,
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The threads that help whoever calls [`Workers::share`].
pub struct Workers {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
    /// The threads that were asked for, the caller's included. Scratch is sized by this, whatever the system gave.
    threads: usize,
}

impl Workers {
    /// Starts all of `threads` but the caller's, and returns once they run. If the system refuses one, the others do
    /// its share.
    pub fn new(threads: usize) -> Self {
        let shared = Arc::new(Shared::default());
        let handles = (1..threads)
            .map_while(|index| spawn(shared.clone(), index))
            .collect();
        Self {
            shared,
            handles,
            threads,
        }
    }

    /// Calls `job(0)` here, and `job(index)` on each worker that arrives before that call returns.
    ///
    /// No worker comes while they serve another job. A worker's panic is resumed here.
    pub fn share(&self, job: Job<'_>) {
        self.post(&self.shared.ordinary, job, || job(0));
    }

    /// Runs `own` here while the workers call `job`, and then calls `job(0)` here too.
    ///
    /// A worker that has returned from `job` helps with whatever `own` [shares](Workers::share).
    pub fn beside<T>(&self, job: Job<'_>, own: impl FnOnce() -> T) -> T {
        self.post(&self.shared.urgent, job, || {
            let result = own();
            job(0);
            result
        })
    }

    /// Offers `job` to the workers for as long as `own` runs, unless `board` has another.
    fn post<T>(&self, board: &Board, job: Job<'_>, own: impl FnOnce() -> T) -> T {
        if self.handles.is_empty() || board.is_taken.swap(true, Acquire) {
            return own();
        }
        board.job.store((&raw const job).cast_mut().cast(), Relaxed);
        board.state.fetch_add(NEXT_JOB | OPEN, Release);
        for handle in &self.handles {
            handle.thread().unpark();
        }

        // Even a panic must wait here, since the workers still borrow the job.
        let own = catch_unwind(AssertUnwindSafe(own));
        board.state.fetch_and(!OPEN, AcqRel);
        while !spin_until(|| board.state.load(Acquire) & INSIDE == 0) {
            thread::yield_now();
        }

        let theirs = lock(&board.panic).take();
        board.is_taken.store(false, Release);
        match (own, theirs) {
            (Ok(result), None) => result,
            (Err(panic), _) | (_, Some(panic)) => resume_unwind(panic),
        }
    }
}

impl Threads for Workers {
    fn count(&self) -> usize {
        self.threads
    }

    fn run(&self, job: &(dyn Fn() -> Result<(), Error> + Sync)) -> Result<(), Error> {
        let outcome = Mutex::new(Ok(()));
        self.share(&|_| {
            if let Err(error) = job() {
                *lock(&outcome) = Err(error);
            }
        });
        *lock(&outcome)
    }
}

impl fmt::Debug for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Workers({})", self.handles.len())
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Release);
        for worker in self.handles.drain(..) {
            worker.thread().unpark();
            // Workers catch what their jobs throw, so there is nothing to report.
            let _ = worker.join();
        }
    }
}

/// Returns once the worker runs, or `None` if the system refuses the thread.
fn spawn(shared: Arc<Shared>, index: usize) -> Option<JoinHandle<()>> {
    let started = Arc::new(Barrier::new(2));
    let signal = started.clone();
    let builder = thread::Builder::new().name(format!("tenure-cpu-{index}"));
    let handle = builder
        .spawn(move || {
            // Whatever a thread sets up on first use must not be left for a run to allocate.
            thread::park_timeout(Duration::ZERO);
            signal.wait();
            shared.work(index);
        })
        .ok()?;
    started.wait();
    Some(handle)
}

/// Locks a value that is only ever replaced whole, so that a panic cannot have left it half written.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn work(&self, index: usize) {
        let mut last_urgent = 0;
        let mut last_ordinary = 0;
        let mut idle_since = Instant::now();
        while !self.stopping.load(Acquire) {
            let has_worked = spin_until(|| {
                self.urgent.serve(index, &mut last_urgent)
                    || self.ordinary.serve(index, &mut last_ordinary)
            });
            if has_worked {
                idle_since = Instant::now();
            } else if idle_since.elapsed() < PATIENCE {
                thread::yield_now();
            } else {
                thread::park();
                idle_since = Instant::now();
            }
        }
    }
}

impl Board {
    /// Calls the open job as the worker `index`, if it can [enter](Board::enter) that.
    fn serve(&self, index: usize, last_job: &mut u64) -> bool {
        if !self.enter(last_job) {
            return false;
        }
        // SAFETY: `post` stored this pointer before it opened the job that this worker has entered,
        // and keeps the job alive until every worker that entered has left.
        let job = unsafe { *self.job.load(Relaxed) };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(index))) {
            lock(&self.panic).get_or_insert(panic);
        }
        self.state.fetch_sub(1, Release);
        true
    }

    /// Joins the open job, unless this worker has been in it already.
    fn enter(&self, last_job: &mut u64) -> bool {
        let join =
            |state: u64| (state & OPEN != 0 && state / NEXT_JOB != *last_job).then_some(state + 1);
        let Ok(state) = self.state.fetch_update(Acquire, Relaxed, join) else {
            return false;
        };
        *last_job = state / NEXT_JOB;
        true
    }
}

fn spin_until(mut done: impl FnMut() -> bool) -> bool {
    for _ in 0..SPINS {
        if done() {
            return true;
        }
        std::hint::spin_loop();
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_a_worker_reaches_the_caller_and_the_workers_live_on() {
        let workers = Workers::new(2);
        let both = Barrier::new(2);
        let failing = |index| {
            both.wait();
            assert_eq!(index, 0, "as the test intends");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| workers.share(&failing))).is_err());
        let seen = AtomicU64::new(0);
        workers.share(&|index| {
            both.wait();
            seen.fetch_or(1 << index, Relaxed);
        });
        assert_eq!(seen.into_inner(), 0b11);
    }

    #[test]
    fn a_job_inside_a_job_stays_on_its_thread() {
        let workers = Workers::new(2);
        let both = Barrier::new(2);
        let calls = AtomicU64::new(0);
        workers.share(&|_| {
            both.wait();
            let outer = thread::current().id();
            workers.share(&|index| {
                assert_eq!((index, thread::current().id()), (0, outer));
                calls.fetch_add(1, Relaxed);
            });
        });
        assert_eq!(calls.into_inner(), 2);
    }
}
