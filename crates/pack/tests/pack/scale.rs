//! Problems too large to search whole, or to list the conflicts of.

use fastrand::Rng;
use tenure_pack::{Buffer, Effort, Options, Problem, Separation, Solution, pack};

use crate::generate;

fn packed(problem: &Problem, effort: Effort) -> Solution {
    pack(
        problem,
        &Options {
            effort,
            ..Options::default()
        },
    )
    .unwrap()
}

/// Follows each byte in order of birth, and asks `may_follow` about each change of owner.
fn assert_handovers(
    problem: &Problem,
    solution: &Solution,
    may_follow: impl Fn(usize, usize) -> bool,
) {
    let mut owners: Vec<Vec<Option<usize>>> = solution
        .arenas
        .iter()
        .map(|&size| vec![None; size as usize])
        .collect();
    let mut births: Vec<usize> = (0..problem.buffers.len()).collect();
    births.sort_by_key(|&buffer| problem.buffers[buffer].lower);
    for heir in births {
        let placement = solution.placements[heir];
        for byte in &mut owners[placement.arena][placement.offset as usize..]
            [..problem.buffers[heir].size as usize]
        {
            assert!(
                byte.replace(heir)
                    .is_none_or(|owner| may_follow(owner, heir))
            );
        }
    }
}

#[test]
fn repairs_lower_a_long_problem() {
    let random = &mut Rng::with_seed(0);
    let problem = Problem::new(
        (0..5_000)
            .map(|time| Buffer::new(time..time + random.u64(1..24), random.u64(1..40)))
            .collect(),
    );
    let solution = packed(&problem, Effort(3_000_000));
    assert_handovers(&problem, &solution, |owner, heir| {
        problem.buffers[owner].upper <= problem.buffers[heir].lower
    });
    assert!(solution.total() < packed(&problem, Effort::GREEDY).total());
}

/// In a fan, a buffer's heirs are its own branch from two steps on, and for the source, the join.
fn follows_in_fan(branches: usize, join: usize) -> impl Fn(usize, usize) -> bool {
    move |owner, heir| match owner {
        0 => heir == join,
        _ => {
            owner + branches < join
                && (heir == join
                    || (heir >= owner + 2 * branches && (heir - owner) % branches == 0))
        }
    }
}

#[test]
fn a_wide_guarded_graph_shares_within_its_branches() {
    let problem = generate::fan(200, 20, || 4);
    let solution = packed(&problem, Effort::QUICK);
    assert_handovers(&problem, &solution, follows_in_fan(200, 4_001));
    assert!(solution.total() <= 4 * (2 * 200 + 2));
}

#[test]
fn a_wide_guarded_graph_shares_within_separate_arenas() {
    let random = &mut Rng::with_seed(0);
    let mut problem = generate::fan(200, 20, || random.u64(4..8));
    let level = |level: usize| (1 + 200 * level..=200 * (level + 1)).collect();
    problem.separations = (1..20)
        .map(|later| Separation {
            sets: vec![level(later - 1), level(later)],
        })
        .collect();
    let solution = packed(&problem, Effort::QUICK);
    assert_handovers(&problem, &solution, follows_in_fan(200, 4_001));
    assert!(
        (1..=3_800)
            .all(|buffer| solution.placements[buffer].arena
                != solution.placements[buffer + 200].arena)
    );
    assert!(solution.total() <= 7 * (2 * 200 + 2));
}

#[test]
fn a_deep_guarded_chain_takes_two_buffers() {
    let problem = generate::fan(1, 10_000, || 4);
    let solution = packed(&problem, Effort::QUICK);
    assert_handovers(&problem, &solution, |owner, heir| heir >= owner + 2);
    assert_eq!((solution.total(), solution.optimal), (8, true));
}

#[test]
fn a_local_knot_is_proved_in_a_long_problem() {
    let mut problem = generate::knot();
    problem
        .buffers
        .extend((5..5_000).map(|time| Buffer::new(time..time + 2, 2)));
    let solution = packed(&problem, Effort::DEFAULT);
    assert_eq!(
        (solution.lower_bound, solution.total(), solution.optimal),
        (4, 5, true)
    );
}
