//! Layouts of typical graphs, as snapshots.

use tenure_runtime::graph::Aligned;
use tenure_runtime::plan::AutoReuse;
use tenure_runtime::{Cpu, Model, Options, Order, Reuse};
use tenure_tests::cases;

use crate::{model, plain};

/// Without a back end's scratch, so that tuning a kernel changes no snapshot.
fn layout(model: &Model, options: &Options) -> String {
    let plan = model.plan(&Aligned(256), options).unwrap();
    let arena = plan.arena_bytes();
    let bound = plan.lower_bound_bytes();
    let barriers = plan.barriers();
    let heading = format!(
        "{arena} bytes (bound {bound}), {barriers} barriers (floor {})",
        plan.barrier_floor
    );
    format!(
        "{heading}, {}: {}\n\n{}",
        plan.reuse,
        plan.reason,
        plain(&tenure_report::listing(&plan))
    )
}

fn as_written() -> Options {
    Options::new().fuse(false)
}

fn two_chains(options: Options) -> String {
    layout(
        &cases::model("reuse/two_chains"),
        &options.fuse(false).caller_outputs(true),
    )
}

#[test]
fn two_chains_guarded() {
    insta::assert_snapshot!(two_chains(Options::new()));
}

#[test]
fn two_chains_tight() {
    insta::assert_snapshot!(two_chains(Options::new().reuse(Reuse::Tight)));
}

#[test]
fn auto_at_each_threshold() {
    let wave_apart = model(
        "g (float[64] a, float[64] b) => (float[64] y, float[64] z) {
           p = Softmax(a)  q = Softmax(p)  y = Add(p, q)  t = Neg(y)  u = Neg(t)  r = Neg(b)  z = Add(r, u)
         }",
    );
    let chains = cases::model("reuse/two_chains");
    let verdict = |(name, model, auto): (&str, &Model, AutoReuse)| {
        let mut options = as_written().caller_outputs(true).order(Order::Source);
        options.plan.auto = auto;
        format!(
            "{name} with {auto:?}\n  {}",
            layout(model, &options).lines().next().unwrap()
        )
    };
    let auto = |max_tight_bytes, factor, slack_bytes| AutoReuse {
        max_tight_bytes,
        factor,
        slack_bytes,
    };
    let trials = [
        ("two chains", &chains, auto(256, 2, 0)),
        ("two chains", &chains, auto(255, 2, 0)),
        ("two chains", &chains, auto(256, 1, 256)),
        ("two chains", &chains, auto(256, 1, 255)),
        ("waves apart", &wave_apart, auto(0, 2, 0)),
        ("waves apart", &wave_apart, auto(512, 1, 0)),
    ];
    insta::assert_snapshot!(trials.map(verdict).join("\n"));
}

#[test]
fn auto_stops_guarding_past_16_mib_by_default() {
    let reuse = |length| {
        model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
            .plan(&Cpu::default(), &Options::new().dim("n", length))
            .unwrap()
            .reuse
    };
    assert_eq!(
        [reuse(4 << 20), reuse((4 << 20) + 1)],
        [Reuse::Guarded, Reuse::Waves]
    );
}

#[test]
fn a_budget_takes_the_first_mode_that_fits() {
    let chains = cases::model("reuse/two_chains");
    let within = |budget| {
        chains.plan(
            &Cpu::default(),
            &as_written().caller_outputs(true).budget(budget),
        )
    };
    assert_eq!(
        [within(128).unwrap().reuse, within(127).unwrap().reuse],
        [Reuse::Guarded, Reuse::Tight]
    );
    insta::assert_snapshot!(within(63).unwrap_err());
}

#[test]
fn chain() {
    let chain = model(
        "g (float[4,64] x, float[64,16] narrow, float[16,64] wide) => (float[4,64] y) {
           a = Neg(x)  b = Relu(a)  c = MatMul(b, narrow)  d = MatMul(c, wide)  y = Relu(d)
         }",
    );
    insta::assert_snapshot!(layout(&chain, &as_written()));
}

#[test]
fn diamond() {
    let diamond = model(
        "g (float[64] x) => (float[64] y) { top = Neg(x)  left = Relu(top)  right = Sqrt(top)  y = Add(left, right) }",
    );
    let layouts =
        [Reuse::Guarded, Reuse::Tight].map(|reuse| layout(&diamond, &as_written().reuse(reuse)));
    insta::assert_snapshot!(layouts.join("\n"));
}

#[test]
fn residual() {
    let residual = model(
        "g (float[4,16] x, float[16,64] up, float[64,16] down) => (float[4,16] y) {
           skip = Neg(x)  wide = MatMul(skip, up)  active = Relu(wide)  narrow = MatMul(active, down)  y = Add(narrow, skip)
         }",
    );
    insta::assert_snapshot!(
        [as_written(), Options::new()]
            .map(|options| layout(&residual, &options))
            .join("\n")
    );
}

#[test]
fn attention() {
    let attention = model(
        "g (float[32,8] x, float[8,8] wq, float[8,8] wk, float[8,8] wv) => (float[32,8] y) <float root = {2.8}> {
           q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)  kt = Transpose(k)
           scores = MatMul(q, kt)  scaled = Div(scores, root)  weights = Softmax(scaled)  y = MatMul(weights, v)
         }",
    );
    insta::assert_snapshot!(
        [as_written(), Options::new()]
            .map(|options| layout(&attention, &options))
            .join("\n")
    );
}

#[test]
fn regions() {
    let names = [
        "two_ifs",
        "loop_swaps",
        "branch_yields_counted_twice",
        "loop_makes_strings",
    ];
    insta::assert_snapshot!(
        names
            .map(|name| layout(&cases::model(&format!("control/{name}")), &as_written()))
            .join("\n")
    );
}
