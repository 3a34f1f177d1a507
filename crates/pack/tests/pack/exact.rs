//! "Optimal" and "cannot fit" agree with brute force.

use fastrand::Rng;
use tenure_pack::{Effort, Options, PackError, Problem, pack};

use crate::{generate, oracle};

/// Returns whether the answer took a proof beyond the lower bound.
fn check(problem: &Problem) -> bool {
    let lowest = oracle::lowest_height(problem);
    let within = |capacity| {
        pack(
            problem,
            &Options {
                capacity,
                effort: Effort::UNLIMITED,
                ..Options::default()
            },
        )
    };
    let solution = within(None).unwrap();
    oracle::assert_valid(problem, &solution);
    assert_eq!(
        (solution.total(), solution.optimal),
        (lowest, true),
        "{problem:?}"
    );
    assert_eq!(within(Some(lowest)).unwrap().total(), lowest);
    match lowest.checked_sub(1).map(|capacity| within(Some(capacity))) {
        Some(Err(PackError::CannotFit { .. })) => assert!(lowest > solution.lower_bound),
        Some(Err(PackError::PeakOverCapacity { needed, .. })) => assert_eq!(needed, lowest),
        None => {}
        other => panic!("{other:?} for {problem:?}"),
    }
    lowest > solution.lower_bound
}

fn check_many(make: impl Fn(&mut Rng) -> Problem) {
    let proofs = (0..200)
        .filter(|&seed| check(&make(&mut Rng::with_seed(seed))))
        .count();
    assert!(proofs >= 10, "only {proofs} cases needed a proof");
}

#[test]
fn with_mixed_alignments_and_gaps() {
    check_many(|random| {
        let mut problem = generate::plain(random, 7, 6);
        generate::roughen(random, &mut problem);
        problem
    });
}

#[test]
fn with_one_alignment() {
    check_many(|random| {
        Problem::new(
            generate::plain(random, 7, 5)
                .buffers
                .into_iter()
                .map(|buffer| buffer.aligned(4))
                .collect(),
        )
    });
}

#[test]
fn with_pins_and_twins() {
    check_many(|random| {
        let mut problem = generate::plain(random, 8, 4);
        let alignment = random.u64(1..3);
        let scale = random.u64(1..4);
        for buffer in &mut problem.buffers {
            buffer.size = scale * (1 + buffer.size % 4);
            buffer.alignment = alignment;
        }
        generate::pin(random, &mut problem);
        problem
    });
}

#[test]
fn under_a_guard() {
    check_many(|random| {
        let is_rough = random.bool();
        let mut problem = generate::guarded(random, if is_rough { 5 } else { 7 }, 3);
        if is_rough {
            generate::roughen(random, &mut problem);
        }
        problem
    });
}

#[test]
fn fragmentation_alone_can_exceed_the_lower_bound() {
    let mut problem = generate::knot();
    assert!(check(&problem));
    problem.buffers.remove(0);
    assert!(!check(&problem));
}

#[test]
fn perfect_tilings_are_found_again() {
    let mut beyond_greedy = 0;
    for seed in 0..40 {
        let problem = generate::tiled(&mut Rng::with_seed(seed), 12, 60);
        let with = |effort| {
            pack(
                &problem,
                &Options {
                    effort,
                    ..Options::default()
                },
            )
            .unwrap()
        };
        let solution = with(Effort::UNLIMITED);
        oracle::assert_valid(&problem, &solution);
        assert_eq!(solution.total(), 60);
        beyond_greedy += usize::from(with(Effort::GREEDY).total() > 60);
    }
    assert!(
        beyond_greedy >= 10,
        "only {beyond_greedy} cases needed a search"
    );
}
