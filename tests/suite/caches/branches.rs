//! Caches that a branch extends, starts or keeps.

use tenure_runtime::{Cpu, Model, Options};
use tenure_tests::{Named, assert_same, run, run_in, run_with_states, tensor};

use super::{Steps, everywhere, numbers, operators, zeros};
use crate::model;

/// A decoder as Optimum merges it: a cache that grows, and one of the encoder's that only the first step fills.
/// `after` is what follows the branch, and computes `y`.
fn merged(after: &str) -> Model {
    model(&format!(
        "g (float[b, 2, s, 3] x, float[b, 2, e, 3] encoded, int64[1] pick, bool[1] cached,
            float[b, 2, p, 3] own, float[b, 2, e, 3] cross)
           => (float[?, ?, ?, ?] y, float[b, 2, ?, 3] next_own, float[b, 2, e, 3] next_cross)
           <int64[1] rows = {{2}}> {{
           z, next_own, next_cross = If(cached) <
             then_branch = later () => (float[?, ?, ?, ?] z1, float[?, ?, ?, ?] o1, float[?, ?, ?, ?] c1) {{
               o1 = Concat<axis = 2>(own, x)
               picked1 = Gather<axis = 2>(o1, pick)
               sum1 = ReduceSum(cross, rows)
               z1 = Add(picked1, sum1)
               c1 = Constant<value = float[0, 2, 1, 3] {{}}>()
             }},
             else_branch = first () => (float[?, ?, ?, ?] z2, float[?, ?, ?, ?] o2, float[?, ?, ?, ?] c2) {{
               o2 = Identity(x)
               picked2 = Gather<axis = 2>(o2, pick)
               c2 = Neg(encoded)
               sum2 = ReduceSum(c2, rows)
               z2 = Add(picked2, sum2)
             }}>
           {after}
         }}"
    ))
}

fn step(cached: bool, [batch, new, encoded]: [usize; 3], pick: i64, seed: u64) -> Named {
    vec![
        numbers("x", &[batch, 2, new, 3], seed),
        numbers("encoded", &[batch, 2, encoded, 3], seed + 100),
        ("pick".into(), tensor(&[1], &[pick])),
        ("cached".into(), tensor(&[1], &[cached])),
    ]
}

fn options() -> Options {
    let bounds = Options::new().max("b", 2).max("e", 5).max("p + s", 8);
    bounds.state("own", "next_own").state("cross", "next_cross")
}

/// Two sequences of different sizes, without a reset. `bad` is a `pick` that fails.
fn two_sequences(model: Model, bad: i64) -> Steps {
    Steps {
        model,
        first: vec![zeros("own", &[1, 2, 0, 3]), zeros("cross", &[1, 2, 0, 3])],
        inputs: vec![
            step(false, [2, 3, 5], 0, 1),
            step(true, [2, 1, 5], 0, 2),
            step(true, [2, 2, 5], bad, 3),
            step(false, [1, 2, 4], bad, 4),
            step(true, [2, 4, 5], 0, 5),
            step(true, [2, 1, 5], 0, 6),
            step(false, [1, 2, 4], 0, 7),
            step(true, [1, 1, 4], 0, 8),
        ],
        failures: 3,
        state_bytes: 2 * 2 * (8 + 5) * 3 * 4,
    }
}

#[test]
fn a_merged_decoder_holds_each_cache_once() {
    let steps = two_sequences(merged("y = Neg(z)"), 99);
    everywhere(&steps, &options());
    // Nothing fails after the lookup, so the old caches need not be set aside.
    let operators = operators(&steps.model, &options());
    assert!(operators.contains(&"Commit".into()) && !operators.contains(&"Duplicate".into()));
}

#[test]
fn a_failure_after_the_branch_restores_what_it_replaced() {
    // Within the branch there are two positions or more, but afterwards only one.
    let steps = two_sequences(merged("y = Gather<axis = 2>(z, pick)"), 1);
    everywhere(&steps, &options());
}

#[test]
fn a_cache_may_be_read_after_the_branch() {
    let steps = two_sequences(merged("y = ReduceSum(next_own, rows)"), 99);
    everywhere(&steps, &options());
}

#[test]
fn a_length_that_a_branch_chooses_may_be_held_twice() {
    let read_after = "q = If(cached) <
        then_branch = a () => (float[?, ?] t) { t = Concat<axis = 0>(p, x) },
        else_branch = b () => (float[?, ?] e) { e = Identity(x) }>
      y = ReduceSum(p, zero)";
    let reset_first = "kept = If(cached) <
        then_branch = a () => (float[?, ?] t) { t = Identity(p) },
        else_branch = b () => (float[?, ?] e) { e = Slice(p, zero, zero, zero) }>
      q = Concat<axis = 0>(kept, x)
      y = ReduceSum(q, zero)";
    for body in [read_after, reset_first] {
        let mut inputs = Vec::new();
        for (cached, seed) in [true, true, false, true, true, true].into_iter().zip(0..) {
            let flag = ("cached".into(), tensor(&[], &[cached]));
            inputs.push(vec![numbers("x", &[2, 3], seed), flag]);
        }
        let steps = Steps {
            model: model(&format!(
                "g (float[2, 3] x, float[n, 3] p, bool cached) => (float[?, ?] y, float[?, ?] q)
                   <int64[1] zero = {{0}}> {{ {body} }}"
            )),
            first: vec![zeros("p", &[0, 3])],
            inputs,
            failures: 0,
            state_bytes: 2 * 8 * 3 * 4,
        };
        let options = Options::new().state("p", "q");
        everywhere(&steps, &options.clone().max("n", 6));

        let fixed = steps.model.plan(&Cpu::default(), &options.dim("n", 6));
        assert_eq!(fixed.unwrap().state_bytes(), steps.state_bytes);
    }
}

#[test]
fn a_first_step_takes_caches_of_any_shape() {
    let model = merged("y = Neg(z)");
    let fixed = Options::new().dim("b", 2).dim("e", 5).max("p + s", 8);
    let with_states = fixed
        .clone()
        .state("own", "next_own")
        .state("cross", "next_cross");
    for options in [fixed, with_states] {
        let compiled = model.compile(Cpu::default(), &options).unwrap();
        for shape in [[1, 2, 0, 3], [2, 2, 1, 3], [0, 2, 1, 3]] {
            let inputs = |cached| {
                let mut inputs = step(cached, [2, 3, 5], 0, 1);
                inputs.extend([zeros("own", &shape), zeros("cross", &shape)]);
                inputs
            };
            let results =
                run_with_states(&mut compiled.session().unwrap(), &inputs(false)).unwrap();
            assert_eq!(results[1].1.view().shape(), [2, 2, 3, 3]);
            assert_eq!(results[2].1.view().shape(), [2, 2, 5, 3]);
            run_with_states(&mut compiled.session().unwrap(), &inputs(true)).unwrap_err();
        }
    }
}

#[test]
fn a_shape_that_both_sides_read_is_still_checked() {
    let model = model(
        "g (float[n] x, float[n] past, bool cached) => (int64[1] y) {
           y = If(cached) <
             then_branch = a () => (int64[1] y1) { sum = Add(x, past) y1 = Shape(sum) },
             else_branch = b () => (int64[1] y2) { twice = Add(x, x) y2 = Shape(past) }>
         }",
    );
    let compiled = model.compile(Cpu::default(), &Options::new().max("n", 4));
    let inputs = vec![
        zeros("x", &[3]),
        zeros("past", &[0]),
        ("cached".into(), tensor(&[], &[false])),
    ];
    let error = run(&compiled.unwrap(), &inputs).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the dimension `n` is 3 in `x`, but 0 in `past`"
    );
}

#[test]
fn a_cache_that_is_cut_back_repeats_its_step() {
    let compiled = merged("y = ReduceSum(next_own, rows)").compile(Cpu::default(), &options());
    let mut session = compiled.unwrap().session().unwrap();
    session.truncate_caches(0).unwrap();
    run_in(&mut session, &step(false, [2, 3, 5], 0, 1)).unwrap();
    let first = run_in(&mut session, &step(true, [2, 1, 5], 0, 2)).unwrap();
    run_in(&mut session, &step(true, [2, 2, 5], 0, 3)).unwrap();

    assert_eq!(
        session.truncate_caches(7).unwrap_err().to_string(),
        "`own` holds 6 positions, so it cannot be cut back to 7"
    );
    session.truncate_caches(3).unwrap();
    assert_eq!(session.state_shape("cross").unwrap(), [2, 2, 5, 3]);
    let again = run_in(&mut session, &step(true, [2, 1, 5], 0, 2)).unwrap();
    assert_same(&again, &first, "the retry");
}

#[test]
fn sides_of_different_sizes_are_planned() {
    let model = merged("y = Neg(z)");
    let bounds = Options::new().max("b", 2).max("e", 5).max("p + s", 8);
    let compiled = model.compile(Cpu::default(), &bounds).unwrap();
    let mut session = compiled.session().unwrap();
    for (cached, own, cross) in [
        (true, [2, 2, 7, 3], [0, 2, 1, 3]),
        (false, [2, 2, 3, 3], [2, 2, 5, 3]),
    ] {
        let mut inputs = step(cached, [2, 3, 5], 0, 1);
        inputs.extend([
            numbers("own", &[2, 2, 4, 3], 2),
            numbers("cross", &[2, 2, 5, 3], 3),
        ]);
        let outputs = run_in(&mut session, &inputs).unwrap();
        assert_eq!(outputs[1].1.view().shape(), own);
        assert_eq!(outputs[2].1.view().shape(), cross);
    }
    assert_eq!(session.counted().peak_bytes, 0);
}
