//! Large values that replace a cache go there in parts.

use tenure_runtime::{Cpu, Model, Options, Tiling};
use tenure_tests::{Named, tensor};

use super::{Check, Steps, numbers, operators, zeros};
use crate::model;

const CACHE_BYTES: u64 = 2 * 2 * 700 * 128 * 4;

/// A decoder whose first step projects `encoded` to the heads of a cache. `within` follows that and computes `z2`,
/// and `after` follows the branch and computes `y`.
fn merged(within: &str, after: &str) -> Model {
    model(&format!(
        "g (float[b, e, 4] encoded, float[4, 256] w, int64[1] pick, bool[1] cached, float[b, 2, e, 128] cross)
           => (float[?, ?, ?, ?] y, float[b, 2, e, 128] next_cross)
           <int64[1] rows = {{2}}, int64[4] heads = {{0, 0, 2, 128}}> {{
           z, next_cross = If(cached) <
             then_branch = later () => (float[?, ?, ?, ?] z1, float[?, ?, ?, ?] c1) {{
               z1 = ReduceMax(cross, rows)
               c1 = Constant<value = float[0, 2, 1, 128] {{}}>()
             }},
             else_branch = first () => (float[?, ?, ?, ?] z2, float[?, ?, ?, ?] c2) {{
               picked = Gather<axis = 2>(encoded, pick)
               offset = ReduceMax(picked)
               projected = MatMul(encoded, w)
               split = Reshape(projected, heads)
               c2 = Transpose<perm = [0, 2, 1, 3]>(split)
               turned = Transpose<perm = [0, 2, 3, 1]>(split)
               lowest = ReduceMin(turned)
               highest = ReduceMax(c2, rows)
               sum = Sum(highest, lowest, offset)
               {within}
             }}>
           {after}
         }}"
    ))
}

fn step(cached: bool, [batch, length]: [usize; 2], pick: i64, seed: u64) -> Named {
    vec![
        numbers("encoded", &[batch, length, 4], seed),
        numbers("w", &[4, 256], seed + 100),
        ("pick".into(), tensor(&[1], &[pick])),
        ("cached".into(), tensor(&[1], &[cached])),
    ]
}

fn options() -> Options {
    let bounds = Options::new().max("b", 2).max("e", 700);
    bounds.state("cross", "next_cross")
}

/// Sequences that fill all parts, end within one, and leave most empty. `bad` is a `pick` that fails.
fn sequences(model: Model, bad: i64) -> Steps {
    Steps {
        model,
        first: vec![zeros("cross", &[1, 2, 0, 128])],
        inputs: vec![
            step(false, [2, 700], 0, 1),
            step(false, [2, 500], bad, 2),
            step(true, [2, 700], 0, 3),
            step(false, [1, 300], 0, 4),
            step(false, [2, 3], 0, 5),
            step(true, [2, 3], 0, 6),
        ],
        failures: 1,
        state_bytes: CACHE_BYTES,
    }
}

/// These tensors are too large to try in every mode and order.
fn on_each_back_end(steps: &Steps, options: &Options) {
    steps.on(Cpu::default(), options.clone());
    #[cfg(feature = "wgpu")]
    if let Some(gpu) = crate::gpu::gpu() {
        steps.on(gpu, options.clone());
    }
}

fn writes(model: &Model, options: &Options) -> usize {
    let operators = operators(model, options);
    operators.iter().filter(|it| *it == "Overwrite").count()
}

#[test]
fn the_arena_holds_one_part_of_a_new_cache() {
    let steps = sequences(merged("z2 = Neg(sum)", "y = Neg(z)"), 9);
    on_each_back_end(&steps, &options());

    let plan = steps.model.plan(&Cpu::default(), &options()).unwrap();
    assert!(plan.arena_bytes() < CACHE_BYTES / 2, "{}", plan.graph);
    assert_eq!(writes(&steps.model, &options()), 3);
    assert_eq!(writes(&steps.model, &options().tiling(Tiling::Off)), 1);
}

#[test]
fn a_failure_after_the_branch_restores_every_part() {
    let after = "y = Gather<axis = 2>(z, pick)";
    let steps = sequences(merged("z2 = Neg(sum)", after), 1);
    on_each_back_end(&steps, &options());
    assert_eq!(writes(&steps.model, &options()), 3);
}

#[test]
fn no_part_is_written_before_what_can_fail_in_the_branch() {
    let steps = sequences(merged("z2 = Gather<axis = 2>(sum, pick)", "y = Neg(z)"), 1);
    on_each_back_end(&steps, &options());
    assert_eq!(writes(&steps.model, &options()), 1);
}

#[test]
fn no_part_is_written_before_the_old_cache_is_read() {
    let within = "old = ReduceMax(cross, rows) z2 = Sub(sum, old)";
    let steps = Steps {
        model: merged(within, "y = Neg(z)"),
        first: vec![zeros("cross", &[2, 2, 700, 128])],
        inputs: vec![step(false, [2, 700], 0, 1), step(false, [2, 700], 0, 2)],
        failures: 0,
        state_bytes: CACHE_BYTES,
    };
    let fixed = Options::new().dim("b", 2).dim("e", 700);
    on_each_back_end(&steps, &fixed.state("cross", "next_cross"));
}
