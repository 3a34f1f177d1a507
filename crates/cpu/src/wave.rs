//! Running the calls of a wave: the small ones side by side, and then each large one on all threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure_backend::{Failure, HostWave, View};
use tenure_graph::Op;
use tenure_kernels::{Threads, WORTH_SHARING};

use crate::compiled::Compiled;
use crate::loads::Loads;
use crate::workers::{Workers, lock};

/// A call of fewer multiply-adds than this gains more from running beside others than from being split.
const SMALL_CALL: usize = 16 * WORTH_SHARING;

pub fn run(wave: &HostWave<'_, Compiled>, workers: &Workers) -> Result<(), Failure> {
    if workers.count() == 1 {
        return (0..wave.len()).try_for_each(|call| run_call(wave, call, workers));
    }
    if !(0..wave.len()).any(|call| is_load(wave, call)) {
        return compute(wave, workers);
    }
    // The workers read while this thread computes, and whichever side ends first helps the other.
    let loads = Loads::of(wave);
    let computed = workers.beside(&|_| loads.read(), || compute(wave, workers));
    loads.finish().and(computed)
}

fn is_load(wave: &HostWave<'_, Compiled>, call: usize) -> bool {
    matches!(wave.kernel(call).op(), Some(Op::Load(_)))
}

/// Runs all calls but the loads.
fn compute(wave: &HostWave<'_, Compiled>, workers: &Workers) -> Result<(), Failure> {
    if wave.len() > 1 && repays_running_side_by_side(wave) {
        run_side_by_side(wave, workers)?;
    }
    for call in 0..wave.len() {
        if !is_load(wave, call) {
            run_call(wave, call, workers)?;
        }
    }
    Ok(())
}

/// Does nothing if the call has run already, or has an empty result.
fn run_call(wave: &HostWave<'_, Compiled>, call: usize, workers: &Workers) -> Result<(), Failure> {
    let Some(invocation) = wave.take(call) else {
        return Ok(());
    };
    wave.kernel(call)
        .run(invocation, workers)
        .map_err(|fault| Failure { call, fault })
}

/// Whether the small calls, apart from the largest of them, are worth waking the workers for.
fn repays_running_side_by_side(wave: &HostWave<'_, Compiled>) -> bool {
    let mut total = 0;
    let mut largest = 0;
    for call in 0..wave.len() {
        let work = work(wave, call);
        if work < SMALL_CALL && !is_load(wave, call) {
            total += work;
            largest = largest.max(work);
        }
    }
    total - largest >= (WORTH_SHARING / 2).max(largest / 2)
}

/// Gives each small call to one thread.
fn run_side_by_side(wave: &HostWave<'_, Compiled>, workers: &Workers) -> Result<(), Failure> {
    let next = AtomicUsize::new(0);
    let first_failure = Mutex::new(None::<Failure>);
    workers.share(&|_| {
        let Err(failure) = take_small_calls(wave, &next, workers) else {
            return;
        };
        // The earliest call's failure is reported, whichever thread came to its own first.
        let mut first = lock(&first_failure);
        if first.as_ref().is_none_or(|first| failure.call < first.call) {
            *first = Some(failure);
        }
    });
    match lock(&first_failure).take() {
        Some(failure) => Err(failure),
        None => Ok(()),
    }
}

fn take_small_calls(
    wave: &HostWave<'_, Compiled>,
    next: &AtomicUsize,
    workers: &Workers,
) -> Result<(), Failure> {
    loop {
        let call = next.fetch_add(1, Relaxed);
        if call >= wave.len() {
            return Ok(());
        }
        if work(wave, call) < SMALL_CALL && !is_load(wave, call) {
            run_call(wave, call, workers)?;
        }
    }
}

/// Roughly the multiply-adds that a call takes as long as.
fn work(wave: &HostWave<'_, Compiled>, call: usize) -> usize {
    let mut touched = 0_usize;
    // The result's view comes last.
    let mut results = 0;
    for view in wave.views(call) {
        results = view.elements();
        touched = touched.saturating_add(results);
    }
    let depth = wave
        .kernel(call)
        .op()
        .and_then(|op| depth(op, wave.views(call)));
    touched
        .saturating_mul(2)
        .saturating_add(results.saturating_mul(depth.unwrap_or(0)))
}

/// The multiply-adds for each element of the result, if `op` is a product.
fn depth<'a>(op: &Op, mut operands: impl Iterator<Item = View<'a>>) -> Option<usize> {
    match op {
        Op::MatMul(_) | Op::IntegerMatMul(_) => operands.next()?.shape.last().copied(),
        Op::BlockMatMul(_) => operands.next()?.shape.last().copied(),
        Op::Conv(_) => Some(operands.nth(1)?.shape[1..].iter().product()),
        Op::ConvTranspose(op) => {
            // On average, one tap in each stride lands on a pixel.
            let taps: f64 = op
                .spreads
                .iter()
                .map(|spread| spread.size as f64 / spread.stride as f64)
                .product();
            Some((operands.nth(1)?.shape[1] as f64 * taps).ceil() as usize)
        }
        Op::Attention(_) => {
            let keys = operands.nth(1)?.shape;
            Some(2 * keys[keys.len() - 2])
        }
        _ => None,
    }
}
