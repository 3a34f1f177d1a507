//! Properties of random graphs.

use tenure_runtime::graph::Target;
use tenure_runtime::plan::{Action, CheckError, Plan, check};
use tenure_runtime::{Compiled, Cpu, Options, Order, Reuse};
use tenure_tests::graphs::{self, MAX_LENGTH, SYMBOL};
use tenure_tests::{MODES, assert_close, assert_same, run, run_in};

use crate::seeds;

fn options(seed: u64) -> Options {
    Options::new().dim(SYMBOL, 5).fuse(seed.is_multiple_of(2))
}

#[test]
fn every_mode_and_order_gives_the_bits_of_none() {
    for seed in seeds(80) {
        let model = graphs::model(seed, false);
        let cpu = Cpu::new(1 + seed as usize % 2).with_alignment(4 << (seed % 5));
        let inputs = graphs::inputs(&model, 5);
        let apart = model
            .compile(
                cpu.clone(),
                &options(seed).reuse(Reuse::None).order(Order::Source),
            )
            .unwrap();
        let expected = run(&apart, &inputs).unwrap();
        for (index, &reuse) in Reuse::ALL.iter().enumerate() {
            let options = options(seed)
                .reuse(reuse)
                .order(Order::ALL[(seed as usize + index) % 4]);
            let compiled = model
                .compile(
                    cpu.clone(),
                    &options
                        .arena_inputs(seed % 3 == 0)
                        .caller_outputs(seed % 7 < 2),
                )
                .unwrap();
            assert_same(
                &run(&compiled, &inputs).unwrap(),
                &expected,
                &format!("seed {seed} under {reuse}"),
            );
            let plan = compiled.plan();
            assert!(plan.lower_bound_bytes() <= plan.arena_bytes());
            assert!(plan.barriers() == plan.barrier_floor || plan.reuse == Reuse::Tight);
        }
    }
}

#[test]
fn the_automatic_order_is_never_larger_than_source() {
    for (seed, &reuse) in seeds(40).zip(Reuse::ALL.iter().cycle()) {
        let model = graphs::model(seed, false);
        let arena = |order| {
            model
                .plan(&Cpu::default(), &options(seed).reuse(reuse).order(order))
                .unwrap()
                .arena_bytes()
        };
        assert!(arena(Order::Auto) <= arena(Order::Source), "seed {seed}");
    }
}

/// The same offsets, with the commands in a random order in which each comes after the makers of what it reads.
fn shuffled(mut plan: Plan, rng: &mut fastrand::Rng) -> Plan {
    let graph = plan.graph.clone();
    let mut pending: Vec<usize> = (0..plan.commands.len() - 1).collect();
    let mut order: Vec<usize> = Vec::new();
    while !pending.is_empty() {
        let is_ready = |&at: &usize| {
            let operands = graph
                .node(plan.commands[at].action.node().unwrap())
                .operands()
                .filter(|operand| !operand.is_empty());
            let mut makers = operands.filter_map(|operand| operand.root().producer());
            makers.all(|maker| {
                pending
                    .iter()
                    .all(|&other| plan.commands[other].action != Action::Launch(maker.id()))
            })
        };
        let next = rng
            .choice(pending.iter().copied().filter(is_ready).collect::<Vec<_>>())
            .unwrap();
        pending.retain(|&at| at != next);
        order.push(next);
    }
    order.push(order.len());
    plan.commands = order
        .iter()
        .map(|&at| tenure_runtime::plan::Command {
            starts_wave: true,
            ..plan.commands[at].clone()
        })
        .collect();
    for interval in plan.buffers.iter_mut().map(|buffer| &mut buffer.interval) {
        let touches = || {
            (0..)
                .zip(&order)
                .filter(|(_, old)| interval.touches.contains(&(**old as u32)))
                .map(|(new, _)| new)
        };
        interval.first = touches().min().unwrap();
        interval.last = touches().max().unwrap();
    }
    Plan {
        reuse: Reuse::Tight,
        ..plan
    }
}

fn check_with_its_floor(
    plan: Plan,
    target: &dyn Target,
) -> Result<tenure_runtime::CheckedPlan, CheckError> {
    match check(plan.clone(), target) {
        Err(CheckError::Barriers { floor, .. }) => check(
            Plan {
                barrier_floor: floor,
                ..plan
            },
            target,
        ),
        verdict => verdict,
    }
}

#[test]
fn guarded_plans_are_right_in_any_order_and_tight_ones_are_not() {
    let cpu = Cpu::default();
    let mut tight_refused = 0;
    for seed in seeds(60) {
        let model = graphs::model(seed, false);
        let mut rng = fastrand::Rng::with_seed(seed);
        let inputs = graphs::inputs(&model, 5);
        let [apart, guarded, _, tight] =
            MODES.map(|reuse| model.plan(&cpu, &options(seed).reuse(reuse)).unwrap());
        let expected = run(&Compiled::new(apart, cpu.clone()).unwrap(), &inputs).unwrap();
        for _ in 0..3 {
            let plan = check_with_its_floor(shuffled((*guarded).clone(), &mut rng), &cpu)
                .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert_same(
                &run(&Compiled::new(plan, cpu.clone()).unwrap(), &inputs).unwrap(),
                &expected,
                &format!("seed {seed}"),
            );
        }
        tight_refused += usize::from(
            check_with_its_floor(shuffled(tight.into_inner(), &mut rng), &cpu).is_err(),
        );
    }
    assert!(
        tight_refused >= 10,
        "the shuffle is too tame to tell: {tight_refused}"
    );
}

#[test]
fn rewriting_changes_only_the_rounding() {
    let mut fused = std::collections::BTreeSet::new();
    for seed in seeds(200) {
        let model = graphs::model(seed, seed % 2 == 1);
        let inputs = graphs::inputs(&model, 5);
        let with = model
            .compile(Cpu::default(), &options(seed).fuse(true))
            .unwrap();
        let without = model
            .compile(Cpu::default(), &options(seed).fuse(false))
            .unwrap();
        assert_close(
            &run(&with, &inputs).unwrap(),
            &run(&without, &inputs).unwrap(),
            1e-4,
            &format!("seed {seed}"),
        );
        fused.extend(
            with.plan()
                .graph
                .nodes()
                .iter()
                .map(|node| node.op().name()),
        );
    }
    for pattern in [
        "Attention",
        "LayerNorm",
        "RmsNorm",
        "Gelu",
        "MatMul+Scale+Bias",
        "Bias+Add",
        "+MaxPool",
        "Sigmoid+Mul",
    ] {
        assert!(
            fused.iter().any(|name| name.contains(pattern)),
            "nothing was fused to {pattern}"
        );
    }
}

#[test]
fn a_bound_that_leaves_tensors_empty_can_be_planned() {
    for seed in seeds(40) {
        let plan =
            graphs::model(seed, false).plan(&Cpu::default(), &Options::new().max(SYMBOL, seed % 2));
        assert!(plan.is_ok(), "seed {seed}: {plan:?}");
    }
}

#[test]
fn one_bounded_plan_is_right_at_every_length() {
    for (seed, &reuse) in seeds(60).zip(Reuse::ALL.iter().cycle()) {
        let model = graphs::model(seed, false);
        let bounded = Options::new()
            .max(SYMBOL, MAX_LENGTH as u64)
            .reuse(reuse)
            .fuse(seed % 3 > 0);
        let mut session = model
            .compile(Cpu::default(), &bounded)
            .unwrap()
            .session()
            .unwrap();
        session.poison_dead_bytes(true);
        for length in [MAX_LENGTH, 1, 4, 0, 2] {
            let inputs = graphs::inputs(&model, length);
            let exact = model
                .compile(
                    Cpu::default(),
                    &Options::new().dim(SYMBOL, length as u64).fuse(false),
                )
                .unwrap();
            let context = format!("seed {seed} at length {length}");
            let found =
                run_in(&mut session, &inputs).unwrap_or_else(|error| panic!("{context}: {error}"));
            assert_close(&found, &run(&exact, &inputs).unwrap(), 1e-4, &context);
        }
    }
}
