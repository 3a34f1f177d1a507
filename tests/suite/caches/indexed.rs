//! Caches that are written at an index.

use tenure_runtime::plan::{CheckError, check};
use tenure_runtime::{Cpu, Options, Reuse};
use tenure_tests::{Named, tensor};

use super::{Steps, everywhere, numbers, operators, zeros};
use crate::model;

/// Writes two `rows` at `at`, and then looks `pick` up.
fn step(at: [i64; 2], pick: i64, seed: u64) -> Named {
    vec![
        ("at".into(), tensor(&[2, 1], &at)),
        ("pick".into(), tensor(&[1], &[pick])),
        numbers("rows", &[2, 3], seed),
    ]
}

/// The failures come in the write, and after it.
fn steps() -> Vec<Named> {
    vec![
        step([0, 1], 1, 1),
        step([1, 99], 0, 2),
        step([-1, 1], 99, 3),
        step([2, 2], 99, 4),
        step([-1, 2], -1, 5),
    ]
}

fn check_cache(body: &str, state_bytes: u64) {
    let steps = Steps {
        model: model(&format!(
            "g (float[32, 3] cache, int64[2, 1] at, float[2, 3] rows, int64[1] pick)
               => (float[32, 3] next, float[?, ?] y) <int64[2] tall = {{32, 3}}, int64[3] deep = {{32, 1, 3}}, int64[3] few = {{2, 1, 3}}>
             {{ {body} }}"
        )),
        first: vec![zeros("cache", &[32, 3])],
        inputs: steps(),
        failures: 3,
        state_bytes,
    };
    everywhere(&steps, &Options::new().state("cache", "next"));
}

#[test]
fn a_failed_run_takes_its_writes_back() {
    check_cache(
        r#"first = ScatterND(cache, at, rows)
           next = ScatterND<reduction = "add">(first, at, rows)
           y = Gather(next, pick)"#,
        384,
    );
}

#[test]
fn a_cache_may_be_written_under_another_shape() {
    check_cache(
        "a = Reshape(cache, deep)
         b = Reshape(rows, few)
         c = ScatterND(a, at, b)
         next = Reshape(c, tall)
         y = Gather(next, pick)",
        384,
    );
}

#[test]
fn fusion_does_not_move_a_read_past_the_write() {
    check_cache(
        "a = Neg(cache)
         b = Exp(a)
         next = ScatterND(cache, at, rows)
         c = Add(b, next)
         y = Gather(c, pick)",
        384,
    );
}

#[test]
fn a_cache_that_is_read_as_it_was_keeps_its_second_copy() {
    check_cache(
        "next = ScatterND(cache, at, rows)
         c = Sub(next, cache)
         y = Gather(c, pick)",
        768,
    );
}

#[test]
fn a_cache_may_grow_and_then_be_written() {
    let step = |at: i64, seed| {
        vec![
            ("at".into(), tensor(&[2, 2], &[0, at, 1, -1])),
            numbers("rows", &[2, 3], seed),
            numbers("more", &[2, 1, 3], seed + 9),
        ]
    };
    let steps = Steps {
        model: model(
            "g (float[2, p, 3] cache, float[2, 1, 3] more, int64[2, 2] at, float[2, 3] rows)
               => (float[2, ?, 3] next, float[2, ?, 3] y) {
               grown = Concat<axis = 1>(cache, more)
               next = ScatterND(grown, at, rows)
               y = Neg(next)
             }",
        ),
        first: vec![zeros("cache", &[2, 0, 3])],
        inputs: vec![step(0, 1), step(0, 2), step(3, 3), step(1, 4)],
        failures: 1,
        state_bytes: 2 * 5 * 3 * 4,
    };
    everywhere(&steps, &Options::new().state("cache", "next").max("p", 4));
}

#[test]
fn large_writes_at_indices_that_are_known_to_be_good_need_no_copy() {
    let step = |at: [i64; 2], seed| {
        vec![
            ("at".into(), tensor(&[2, 1], &at)),
            numbers("rows", &[2, 3], seed),
        ]
    };
    let steps = Steps {
        model: model(
            "g (float[4, 3] keys, float[4, 3] values, int64[2, 1] at, float[2, 3] rows)
               => (float[4, 3] k, float[4, 3] v, float[4, 3] y) {
               k = ScatterND(keys, at, rows)
               v = ScatterND(values, at, rows)
               y = Add(k, v)
             }",
        ),
        first: vec![zeros("keys", &[4, 3]), zeros("values", &[4, 3])],
        inputs: vec![step([0, 1], 1), step([1, 4], 2), step([2, 3], 3)],
        failures: 1,
        state_bytes: 96,
    };
    let options = Options::new().state("keys", "k").state("values", "v");
    everywhere(&steps, &options);
    assert_eq!(
        operators(&steps.model, &options),
        ["GatherNd", "ScatterInto", "Commit", "ScatterInto", "Add"]
    );
}

#[test]
fn the_checker_refuses_a_read_that_has_moved_past_the_write() {
    let model = model(
        "g (float[32, 3] cache, int64[1, 1] at, float[1, 3] row) => (float[32, 3] next, float[32, 3] y) {
           y = Neg(cache)
           next = ScatterND(cache, at, row)
         }",
    );
    let options = Options::new().state("cache", "next").reuse(Reuse::None);
    let mut plan = model.plan(&Cpu::default(), &options).unwrap().into_inner();
    let read = (0..).find(|&at| plan.command_name(at) == "y").unwrap();
    let last = plan.commands.len() - 2;
    plan.commands[read..=last].rotate_left(1);
    let error = check(plan, &Cpu::default()).unwrap_err();
    assert!(matches!(error, CheckError::Unwritten { .. }), "{error}");
}
