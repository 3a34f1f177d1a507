//! Threads, limits, cancellation and progress.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tenure_pack::{Buffer, Cancel, Effort, Options, PackError, Problem, ProgressHook, pack};

use crate::{generate, oracle};

/// Greedy layouts miss its bound, and search does not settle it soon.
fn stubborn() -> Problem {
    let mut problem = generate::tiled(&mut Rng::with_seed(1), 50, 1000);
    for buffer in &mut problem.buffers {
        buffer.alignment = 1 + buffer.size % 7;
    }
    problem
}

#[test]
fn threads_do_not_change_the_result() {
    for seed in 0..6 {
        let problem = generate::tiled(&mut Rng::with_seed(seed), 20 + 8 * seed as usize, 500);
        let with = |threads| {
            pack(
                &problem,
                &Options {
                    threads,
                    effort: Effort::QUICK,
                    ..Options::default()
                },
            )
        };
        assert_eq!(with(1), with(3));
    }
}

#[test]
fn no_time_still_gives_a_layout() {
    let options = Options {
        effort: Effort::UNLIMITED,
        time_limit: Some(Duration::ZERO),
        ..Options::default()
    };
    let solution = pack(&stubborn(), &options).unwrap();
    oracle::assert_valid(&stubborn(), &solution);
    assert!(!solution.optimal);
    let capacity = Some(solution.total() - 1);
    assert!(matches!(
        pack(
            &stubborn(),
            &Options {
                capacity,
                ..options
            }
        ),
        Err(PackError::NotFound { .. })
    ));
}

#[test]
fn cancelling_returns_the_best_layout_reported() {
    let cancel = Cancel::default();
    let reports = Arc::new(Mutex::new(Vec::new()));
    let flag = cancel.clone();
    let log = reports.clone();
    let progress = Some(ProgressHook::new(move |progress| {
        log.lock().unwrap().push(progress.best);
        if progress.work > 500_000 {
            flag.cancel();
        }
    }));
    let solution = pack(
        &stubborn(),
        &Options {
            effort: Effort::UNLIMITED,
            cancel,
            progress,
            ..Options::default()
        },
    )
    .unwrap();
    oracle::assert_valid(&stubborn(), &solution);
    let reports = reports.lock().unwrap();
    assert!(reports[0] > solution.total() && !solution.optimal);
    assert_eq!(reports.last(), Some(&solution.total()));
}

#[test]
fn a_capacity_below_the_peak_names_the_buffers_alive() {
    let buffers = vec![
        Buffer::new(0..9, 4).with_gap(3..5),
        Buffer::new(2..7, 8),
        Buffer::new(4..6, 1),
        Buffer::new(7..9, 8),
    ];
    let error = pack(
        &Problem::new(buffers),
        &Options {
            capacity: Some(12),
            ..Options::default()
        },
    )
    .unwrap_err();
    assert_eq!(
        error,
        PackError::PeakOverCapacity {
            capacity: 12,
            needed: 13,
            time: 5,
            alive: vec![1, 0, 2]
        }
    );
}
