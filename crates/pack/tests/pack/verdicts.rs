//! Every verdict, at every effort and capacity, agrees with trying each offset of each buffer.

use fastrand::Rng;
use tenure_pack::{Buffer, Effort, Options, PackError, Problem, pack};

use crate::{generate, oracle};

const TIMES: usize = 5;
/// Above the lowest height of any problem here.
const ROOF: u64 = 100;

/// For each time, the bytes that are taken, as bits.
type Bytes = [u128; TIMES];

fn held(buffer: &Buffer) -> Bytes {
    std::array::from_fn(|time| oracle::held(buffer, 0, time as u64))
}

fn fits(buffers: &[(&Buffer, Bytes)], taken: Bytes, height: u64) -> bool {
    let Some(((buffer, bytes), rest)) = buffers.split_first() else {
        return true;
    };
    let Some(highest) = height.checked_sub(buffer.size) else {
        return false;
    };
    let offsets = (0..=highest).step_by(buffer.alignment as usize);
    offsets
        .filter(|&offset| buffer.pin.is_none_or(|pin| pin == offset))
        .any(|offset| {
            (0..TIMES).all(|time| taken[time] & bytes[time] << offset == 0)
                && fits(
                    rest,
                    std::array::from_fn(|time| taken[time] | bytes[time] << offset),
                    height,
                )
        })
}

/// The lowest height, unless the pins collide.
fn lowest_height(problem: &Problem) -> Option<u64> {
    let mut buffers: Vec<_> = problem
        .buffers
        .iter()
        .map(|buffer| (buffer, held(buffer)))
        .collect();
    buffers.sort_by_key(|(buffer, bytes)| {
        (
            buffer.pin.is_none(),
            *bytes == [0; TIMES],
            u64::MAX - buffer.size,
        )
    });
    let pinned = buffers.partition_point(|(buffer, _)| buffer.pin.is_some());
    if !fits(&buffers[..pinned], [0; TIMES], ROOF) {
        return None;
    }
    Some(
        (0..ROOF)
            .find(|&height| fits(&buffers, [0; TIMES], height))
            .unwrap(),
    )
}

fn load(problem: &Problem, time: u64) -> u64 {
    problem
        .buffers
        .iter()
        .map(|buffer| u64::from(oracle::held(buffer, 0, time).count_ones()))
        .sum()
}

fn check(problem: &Problem, lowest: u64, options: &Options) {
    let context = format!(
        "{problem:?} takes {lowest}, with {:?} and {:?}",
        options.capacity, options.effort
    );
    let is_exhaustive = options.effort == Effort::UNLIMITED;
    let peak = (0..TIMES as u64)
        .map(|time| load(problem, time))
        .max()
        .unwrap();
    match pack(problem, options) {
        Ok(solution) => {
            oracle::assert_valid(problem, &solution);
            assert_eq!(solution.lower_bound, peak, "{context}");
            assert!(!solution.optimal || solution.total() == lowest, "{context}");
            match options.capacity {
                Some(capacity) => assert!(solution.total() <= capacity, "{context}"),
                None => assert!(solution.optimal || !is_exhaustive, "{context}"),
            }
        }
        Err(PackError::PeakOverCapacity {
            capacity,
            needed,
            time,
            ..
        }) => {
            assert!(
                capacity < needed && needed == peak && needed == load(problem, time),
                "{context}"
            );
        }
        Err(PackError::CannotFit { capacity, best }) => {
            assert!(capacity < lowest && lowest <= best, "{context}")
        }
        Err(PackError::NotFound { best, .. }) => {
            assert!(!is_exhaustive && lowest <= best, "{context}")
        }
        Err(other) => panic!("{other}: {context}"),
    }
}

fn small_problem(random: &mut Rng) -> Problem {
    let count = random.usize(2..=6);
    let mut problem = generate::plain(random, count, TIMES as u64);
    let scale = random.u64(1..=2);
    for buffer in &mut problem.buffers {
        buffer.size = scale * (1 + buffer.size % (6 / scale));
    }
    if random.bool() {
        generate::roughen(random, &mut problem);
    }
    if random.u8(0..4) > 0 {
        generate::narrow(random, &mut problem);
    }
    for buffer in &mut problem.buffers {
        if random.u8(0..6) == 0 {
            buffer.pin = Some(random.u64(0..8).next_multiple_of(buffer.alignment));
        }
    }
    problem
}

#[test]
fn with_gaps_windows_pins_and_alignments() {
    let seeds = std::env::var("TENURE_SEEDS").map_or(600, |count| count.parse().unwrap());
    let mut proofs = 0;
    for seed in 0..seeds {
        let problem = small_problem(&mut Rng::with_seed(seed));
        let Some(lowest) = lowest_height(&problem) else {
            let outcome = pack(&problem, &Options::default());
            assert!(
                matches!(outcome, Err(PackError::CollidingPins { .. })),
                "{problem:?}"
            );
            continue;
        };
        for effort in [Effort::GREEDY, Effort(5_000), Effort::UNLIMITED] {
            for capacity in [
                None,
                lowest.checked_sub(2),
                lowest.checked_sub(1),
                Some(lowest),
                Some(lowest + 1),
            ] {
                check(
                    &problem,
                    lowest,
                    &Options {
                        capacity,
                        effort,
                        ..Options::default()
                    },
                );
            }
        }
        proofs += u64::from((0..TIMES as u64).all(|time| load(&problem, time) < lowest));
    }
    assert!(proofs > seeds / 10, "only {proofs} cases needed a proof");
}

/// Each holds what the other leaves, and each is the upper one for a while.
fn interlocked(start: u64, half: u64) -> [Buffer; 2] {
    let buffer = |early, late| {
        Buffer::new(start..start + 2, 2 * half)
            .with_partial_gap(start..start + 1, early)
            .with_partial_gap(start + 1..start + 2, late)
    };
    [
        buffer(0..half, half..2 * half),
        buffer(half..2 * half, 0..half),
    ]
}

#[test]
fn thousands_of_buffers_interlock() {
    let problem = Problem::new(
        (0..2_000)
            .flat_map(|pair| interlocked(2 * pair, 4))
            .collect(),
    );
    let solution = pack(&problem, &Options::default()).unwrap();
    assert_eq!((solution.total(), solution.optimal), (8, true));
}

/// Pushing the two up in turns would take a step for each byte.
#[test]
fn a_near_miss_of_huge_buffers_is_ruled_out_at_once() {
    let half = 1 << 40;
    let [a, mut b] = interlocked(0, half);
    b.partial_gaps[0].bytes.start -= 1;
    let solution = pack(&Problem::new(vec![a, b]), &Options::default()).unwrap();
    assert_eq!((solution.total(), solution.optimal), (4 * half, true));
}

#[test]
fn several_arenas_prove_nothing_from_whole_buffers() {
    let problem = Problem {
        max_arena_size: Some(8),
        ..Problem::new(interlocked(0, 4).into())
    };
    let solution = pack(&problem, &Options::default()).unwrap();
    oracle::assert_valid(&problem, &solution);
    assert_eq!(
        (solution.lower_bound, solution.optimal),
        (8, solution.total() == 8)
    );
}
