//! Every layout keeps every constraint.

use fastrand::Rng;
use tenure_pack::{Buffer, Effort, Guard, Options, Problem, Separation, Solution, pack};

use crate::{generate, oracle};

#[test]
fn random_problems_get_valid_layouts() {
    for seed in 0..240 {
        let random = &mut Rng::with_seed(seed);
        let count = if seed % 15 == 0 {
            200
        } else {
            random.u32(2..40)
        };
        let mut problem = if seed % 2 == 0 {
            generate::plain(random, count as usize, count.into())
        } else {
            generate::guarded(random, count, 6)
        };
        if random.bool() {
            generate::roughen(random, &mut problem);
        }
        if random.bool() {
            generate::pin(random, &mut problem);
        }
        if random.u8(0..3) == 0 {
            generate::separate(random, &mut problem);
        }
        problem.max_arena_size = (random.u8(0..3) == 0).then_some(60);
        if seed % 4 < 2 && seed % 3 == 0 {
            generate::narrow(random, &mut problem);
        }
        let options = Options {
            effort: Effort(100_000),
            ..Options::default()
        };
        oracle::assert_valid(&problem, &pack(&problem, &options).unwrap());
    }
}

#[test]
fn equal_buffers_are_placed_in_index_order() {
    let solution = pack(
        &Problem::new(vec![Buffer::new(0..1, 8); 3]),
        &Options::default(),
    )
    .unwrap();
    assert!(
        solution
            .placements
            .iter()
            .map(|placement| placement.offset)
            .eq([0, 8, 16])
    );
}

#[test]
fn nothing_takes_no_arena() {
    let solution = pack(&Problem::default(), &Options::default()).unwrap();
    assert_eq!(
        solution,
        Solution {
            optimal: true,
            ..Solution::default()
        }
    );
}

#[test]
fn malformed_problems_are_refused_with_their_cause() {
    let pair = || Problem::new(vec![Buffer::new(0..2, 8), Buffer::new(1..2, 8)]);
    let single = |buffer| Problem::new(vec![buffer]);
    let guarded = |edges, touches| Problem {
        guard: Some(Guard {
            steps: 2,
            edges,
            touches,
        }),
        ..pair()
    };
    let separated = |sets| Problem {
        separations: vec![Separation { sets }],
        ..pair()
    };
    for (problem, cause) in [
        (single(Buffer::new(0..1, 8).aligned(0)), "alignment 0"),
        (
            single(Buffer::new(0..1, 8).aligned(4).pinned(2)),
            "not a multiple",
        ),
        (
            single(Buffer::new(0..1, 8).with_gap(0..2)),
            "outside its lifetime",
        ),
        (
            single(Buffer::new(0..1, 8).with_partial_gap(0..2, 0..4)),
            "outside its lifetime",
        ),
        (
            single(Buffer::new(0..1, 8).with_partial_gap(0..1, 4..9)),
            "outside its 8 bytes",
        ),
        (single(Buffer::new(0..1, 8).pinned(u64::MAX)), "overflow"),
        (
            Problem::new(vec![
                Buffer::new(0..2, 8).pinned(4),
                Buffer::new(1..2, 8).pinned(0),
            ]),
            "buffers 0 and 1 collide",
        ),
        (
            Problem {
                max_arena_size: Some(7),
                ..pair()
            },
            "largest allowed is 7",
        ),
        (guarded(vec![(1, 0)], vec![vec![]; 2]), "edge 1 -> 0"),
        (guarded(vec![], vec![]), "steps of 0 buffers"),
        (
            guarded(vec![], vec![vec![2], vec![]]),
            "step 2 cannot touch",
        ),
        (separated(vec![vec![2]]), "names buffer 2"),
        (separated(vec![vec![0], vec![0]]), "in two sets"),
    ] {
        let message = pack(&problem, &Options::default()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
