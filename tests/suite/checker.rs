//! Plans that are corrupted on purpose.

use tenure_runtime::plan::{self, Action, CheckError, Count, Home, Plan, check};
use tenure_runtime::{Cpu, Options, Reuse};
use tenure_tests::programs::Program;
use tenure_tests::{MODES, assert_same, cases, graphs, run, tensor};

use crate::seeds;

fn two_chains(reuse: Reuse) -> Plan {
    let options = Options::new().fuse(false).reuse(reuse).caller_outputs(true);
    cases::model("reuse/two_chains")
        .plan(&Cpu::default(), &options)
        .unwrap()
        .into_inner()
}

fn verdict(mut plan: Plan, corrupt: impl FnOnce(&mut Plan)) -> String {
    corrupt(&mut plan);
    check(plan, &Cpu::default()).map_or_else(|error| error.to_string(), |_| "accepted".into())
}

#[test]
fn verdicts_name_the_values_the_command_and_the_bytes() {
    let verdicts = [
        verdict(two_chains(Reuse::Tight), |plan| plan.commands.swap(1, 2)),
        verdict(two_chains(Reuse::Tight), |plan| plan.commands.swap(0, 1)),
        verdict(two_chains(Reuse::Tight), |plan| {
            plan.commands[2].starts_wave = false
        }),
        verdict(two_chains(Reuse::Tight), |plan| plan.reuse = Reuse::Guarded),
        verdict(two_chains(Reuse::Tight), |plan| plan.reuse = Reuse::Waves),
        verdict(two_chains(Reuse::Tight), |plan| plan.reuse = Reuse::None),
        verdict(two_chains(Reuse::Guarded), |plan| {
            plan.commands[2].starts_wave = true
        }),
        verdict(two_chains(Reuse::Guarded), |plan| {
            plan.buffers[0].offset = 4
        }),
        verdict(two_chains(Reuse::Guarded), |plan| {
            plan.buffers[0].interval.size = 31
        }),
        verdict(two_chains(Reuse::Guarded), |plan| plan.arenas[0] = 64),
        verdict(two_chains(Reuse::Guarded), |plan| {
            _ = plan.commands.remove(3)
        }),
        verdict(two_chains(Reuse::Guarded), |plan| {
            plan.commands[3] = plan.commands[1].clone()
        }),
        verdict(two_chains(Reuse::Guarded), |plan| {
            plan.homes[plan.buffers[0].interval.values[0].index()] = Home::Input(0)
        }),
    ];
    insta::assert_snapshot!(verdicts.join("\n"));
}

/// Each plan of a graph or a program with regions.
fn random_plans(count: u64) -> impl Iterator<Item = (u64, Plan)> {
    seeds(count).map(|seed| {
        let options = Options::new().reuse(MODES[seed as usize / 2 % 4]);
        let plan = match seed % 2 {
            0 => graphs::model(seed, false).plan(&Cpu::default(), &options.dim(graphs::SYMBOL, 5)),
            _ => Program::new(seed, true)
                .model()
                .plan(&Cpu::default(), &options),
        };
        (seed, plan.unwrap().into_inner())
    })
}

#[test]
fn two_buffers_that_one_command_touches_cannot_share_bytes() {
    let mut tried = 0;
    for (seed, plan) in random_plans(60) {
        let launches = |at: &&u32| !plan.commands[**at as usize].action.is_fence();
        for (a, b) in (0..plan.buffers.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let first = &plan.buffers[a].interval;
            let second = &plan.buffers[b].interval;
            if first
                .touches
                .iter()
                .filter(launches)
                .any(|at| second.touches.contains(at))
            {
                tried += 1;
                let moved = verdict(plan.clone(), |plan| {
                    plan.buffers[a].offset = plan.buffers[b].offset;
                    plan.arenas[0] *= 2;
                });
                assert!(moved.contains(" over "), "seed {seed}: {moved}");
            }
        }
    }
    assert!(tried > 100);
}

#[test]
fn no_barrier_can_be_left_out() {
    for (seed, plan) in random_plans(40) {
        for at in (1..plan.commands.len()).filter(|&at| plan.commands[at].starts_wave) {
            let merged = verdict(plan.clone(), |plan| plan.commands[at].starts_wave = false);
            assert!(merged.contains("needs a barrier"), "seed {seed}: {merged}");
        }
    }
}

#[test]
fn no_retain_or_release_can_be_left_out_or_repeated() {
    let mut tried = 0;
    for (seed, plan) in random_plans(160) {
        for (at, is_after) in (0..plan.commands.len()).flat_map(|at| [(at, false), (at, true)]) {
            fn counts(plan: &mut Plan, at: usize, is_after: bool) -> &mut Vec<Count> {
                let plan::Counts { before, after } = &mut plan.commands[at].counts;
                if is_after { after } else { before }
            }
            let Some(&count) = counts(&mut plan.clone(), at, is_after).last() else {
                continue;
            };
            tried += 1;
            let fewer = verdict(plan.clone(), |plan| _ = counts(plan, at, is_after).pop());
            let more = verdict(plan.clone(), |plan| counts(plan, at, is_after).push(count));
            assert!(
                fewer.contains("do not balance") && more.contains("do not balance"),
                "seed {seed}: {fewer}; {more}"
            );
        }
    }
    assert!(tried > 50);
}

#[test]
fn a_loop_body_may_not_overwrite_what_the_next_iteration_reads() {
    let model = crate::model(
        "g (int64 n, float[4] x) => (float[4] y) {
           outer = Neg(x)
           y = Loop(n, \"\", x) <body = step (int64 i, bool go, float[4] p) => (bool again, float[4] q) {
             again = Identity(go)  a = Add(p, outer)  late = Softmax(a)  q = Mul(late, a)
           }>
         }",
    );
    let plan = model
        .plan(
            &Cpu::default(),
            &Options::new().reuse(Reuse::Tight).fuse(false),
        )
        .unwrap()
        .into_inner();
    let named = |name| {
        (0..plan.buffers.len())
            .find(|&index| plan.buffer_name(plan::BufferId(index as u32)) == name)
            .unwrap()
    };
    let late = named("late");
    let outer = named("outer");
    let moved = verdict(plan, |plan| {
        plan.buffers[late].offset = plan.buffers[outer].offset
    });
    assert!(
        moved.contains("needs `outer`") && moved.contains("put `late`"),
        "{moved}"
    );
}

#[test]
fn a_saved_plan_comes_back_the_same() {
    for (seed, plan) in random_plans(30) {
        let restored = plan::restore(
            plan.graph.clone(),
            &Cpu::default(),
            &plan.options,
            &plan.saved(),
        )
        .unwrap();
        assert_eq!(
            (&restored.commands, &restored.buffers),
            (&plan.commands, &plan.buffers),
            "seed {seed}"
        );
    }
}

/// A plan that promises nothing about barriers, with a command for each node.
fn tight_plan(graph: &str, options: Options) -> Plan {
    let options = options
        .reuse(Reuse::Tight)
        .order(plan::Order::Source)
        .fuse(false);
    crate::model(graph)
        .plan(&Cpu::default(), &options)
        .unwrap()
        .into_inner()
}

fn position(plan: &Plan, name: &str) -> usize {
    (0..plan.commands.len())
        .rfind(|&at| plan.command_name(at) == name)
        .unwrap()
}

/// The verdict once the command at `from` is moved to `to`, with all the barriers that this may need.
fn verdict_on_move(mut plan: Plan, from: usize, to: usize) -> String {
    let command = plan.commands.remove(from);
    plan.commands.insert(to, command);
    for command in &mut plan.commands {
        command.starts_wave = true;
    }
    if let Err(CheckError::Barriers { floor, .. }) = check(plan.clone(), &Cpu::default()) {
        plan.barrier_floor = floor;
    }
    verdict(plan, |_| {})
}

#[test]
fn the_weights_are_exactly_the_constants_that_runs_read() {
    let plan = tight_plan(
        "g (float[2] x, float[2] sum) => (float[2] y, float[2] next) <float[2] w = {1, 2}> {
           next = Add(sum, w)  y = Mul(x, sum)
         }",
        Options::new().state("sum", "next"),
    );
    // All sessions would share this state's block, and each would write it.
    let shared_state = verdict(plan.clone(), |plan| {
        plan.weights.push((plan.graph.states()[0].before, 8));
        plan.weights.sort();
    });
    let twice = verdict(plan.clone(), |plan| plan.weights.push(plan.weights[0]));
    let longer = verdict(plan, |plan| plan.weights[0].1 = 4096);
    for verdict in [shared_state, twice, longer] {
        assert!(verdict.contains("weight"), "{verdict}");
    }
}

#[test]
fn a_size_is_read_before_it_is_used() {
    let plan = tight_plan(
        "g (float[8] x, int64[1] end) => (float[1] y) <int64[1] zero = {0}> {
           head = Slice(x, zero, end)  y = ReduceSum(head)
         }",
        Options::new(),
    );
    let read = plan
        .commands
        .iter()
        .position(|command| matches!(command.action, Action::Inspect(_)))
        .unwrap();
    let sum = position(&plan, "y");
    let early = verdict_on_move(plan, sum, read);
    assert_eq!(early, "command 0 (`y`) must come after `head` (ReadDims)");
}

#[test]
fn a_state_grows_before_its_new_rows_are_read() {
    let plan = tight_plan(
        "g (float[1] x, float[past] cache) => (float[1] y, float[?] grown) {
           grown = Concat<axis = 0>(cache, x)  y = ReduceSum(grown)
         }",
        Options::new().max("past", 4).state("cache", "grown"),
    );
    let sum = position(&plan, "y");
    let append = position(&plan, "grown");
    assert_eq!(
        verdict_on_move(plan, sum, append),
        "command 0 (`y`) reads `grown` before it is written"
    );
}

#[test]
fn a_counted_value_is_extended_only_where_it_dies() {
    let plan = tight_plan(
        "g (int64[1] n) => (float[?] y, float[?] z) {
           zeros = ConstantOfShape(n)  ones = Exp(zeros)  y = Neg(ones)  z = Sqrt(ones)
         }",
        Options::new(),
    );
    let early = position(&plan, "y");
    let last = position(&plan, "z");
    let [Count::Release(ones)] = plan.commands[last].counts.after[..] else {
        panic!()
    };

    assert!(plan.commands[last].extends && !plan.commands[early].extends);
    let alive = verdict(plan.clone(), |plan| plan.commands[early].extends = true);
    assert!(
        alive.contains("`ones`") && alive.contains("taken over while it is alive"),
        "{alive}"
    );
    let planned = verdict(plan.clone(), |plan| plan.commands[0].extends = true);
    assert!(
        planned.contains("no operand that it can extend"),
        "{planned}"
    );

    // A release alone does not mean that the value dies.
    let mut balanced = plan.clone();
    balanced.commands[early].counts.after = vec![Count::Retain(ones), Count::Release(ones)];
    let balanced = check(balanced, &Cpu::default()).unwrap();
    let compiled = tenure_runtime::Compiled::new(balanced, Cpu::default()).unwrap();
    let outputs = run(&compiled, &vec![("n".into(), tensor(&[1], &[2_i64]))]).unwrap();
    let expected = vec![
        ("y".into(), tensor(&[2], &[-1_f32; 2])),
        ("z".into(), tensor(&[2], &[1_f32; 2])),
    ];
    assert_same(&outputs, &expected, "with a retain and a release");
}
