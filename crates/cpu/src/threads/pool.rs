//! Workers that join a job without allocating.

#![allow(unsafe_code, reason = "workers borrow a job from the caller's stack")]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Barrier, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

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
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    stopping: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The threads that help whoever calls [`Pool::run`].
pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    busy: AtomicBool,
}

impl Pool {
    /// Returns once the workers are running. If the system refuses a thread, the others do its share.
    pub fn new(workers: usize) -> Self {
        let shared = Arc::new(Shared::default());
        let start = |index| {
            let (shared, started) = (shared.clone(), Arc::new(Barrier::new(2)));
            let signal = started.clone();
            let worker = thread::Builder::new()
                .name(format!("tenure-cpu-{index}"))
                .spawn(move || {
                    // Whatever a thread sets up on first use must not be left for a run to allocate.
                    thread::park_timeout(Duration::ZERO);
                    signal.wait();
                    shared.work(index);
                });
            worker.ok().inspect(|_| _ = started.wait())
        };
        let workers = (1..=workers).map_while(start).collect();
        Self {
            shared,
            workers,
            busy: AtomicBool::new(false),
        }
    }

    /// Calls `job(0)` here, and `job(index)` on each worker that arrives before that call returns.
    ///
    /// No worker comes while the pool serves another job. A worker's panic is resumed here.
    pub fn run(&self, job: Job<'_>) {
        if self.workers.is_empty() || self.busy.swap(true, Acquire) {
            return job(0);
        }
        let shared = &*self.shared;
        shared
            .job
            .store((&raw const job).cast_mut().cast(), Relaxed);
        shared.state.fetch_add(NEXT_JOB | OPEN, Release);
        self.workers
            .iter()
            .for_each(|worker| worker.thread().unpark());
        let own = catch_unwind(AssertUnwindSafe(|| job(0)));
        shared.state.fetch_and(!OPEN, AcqRel);
        while !spin_until(|| shared.state.load(Acquire) & INSIDE == 0) {
            thread::yield_now();
        }
        let theirs = shared
            .panic
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        self.busy.store(false, Release);
        if let Some(panic) = own.err().or(theirs) {
            resume_unwind(panic);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Release);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // Workers catch what their jobs throw, so there is nothing to report.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn work(&self, index: usize) {
        let (mut last_job, mut idle_since) = (0, Instant::now());
        while !self.stopping.load(Acquire) {
            if spin_until(|| self.enter(&mut last_job)) {
                // SAFETY: `run` stored this pointer before it opened the job that this worker has entered,
                // and keeps the job alive until every worker that entered has left.
                let job = unsafe { *self.job.load(Relaxed) };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(index))) {
                    self.panic
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .get_or_insert(panic);
                }
                self.state.fetch_sub(1, Release);
                idle_since = Instant::now();
            } else if idle_since.elapsed() < PATIENCE {
                thread::yield_now();
            } else {
                thread::park();
                idle_since = Instant::now();
            }
        }
    }

    /// Joins the open job, unless this worker has been in it already.
    fn enter(&self, last_job: &mut u64) -> bool {
        let join =
            |state: u64| (state & OPEN != 0 && state / NEXT_JOB != *last_job).then_some(state + 1);
        self.state
            .fetch_update(Acquire, Relaxed, join)
            .map(|state| *last_job = state / NEXT_JOB)
            .is_ok()
    }
}

fn spin_until(mut done: impl FnMut() -> bool) -> bool {
    (0..SPINS).any(|_| {
        done() || {
            std::hint::spin_loop();
            false
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_a_worker_reaches_the_caller_and_the_pool_lives_on() {
        let (pool, both) = (Pool::new(1), Barrier::new(2));
        let failing = |index| {
            both.wait();
            assert_eq!(index, 0, "as the test intends");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(&failing))).is_err());
        let seen = AtomicU64::new(0);
        pool.run(&|index| {
            both.wait();
            seen.fetch_or(1 << index, Relaxed);
        });
        assert_eq!(seen.into_inner(), 0b11);
    }

    #[test]
    fn a_job_inside_a_job_stays_on_its_thread() {
        let (pool, both, calls) = (Pool::new(1), Barrier::new(2), AtomicU64::new(0));
        pool.run(&|_| {
            both.wait();
            let outer = thread::current().id();
            pool.run(&|index| {
                assert_eq!((index, thread::current().id()), (0, outer));
                calls.fetch_add(1, Relaxed);
            });
        });
        assert_eq!(calls.into_inner(), 2);
    }
}
