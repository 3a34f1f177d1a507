//! Whatever edit of a plan the checker accepts gives the same outputs.

mod mutator;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use tenure_runtime::backend::{self, StoreError};
use tenure_runtime::plan::{CheckError, Plan, check};
use tenure_runtime::{CheckedPlan, Compiled, Error, Options, Reuse};
use tenure_tests::programs::Program;
use tenure_tests::{MODES, Named, assert_same, graphs, run_in, tensor};

use crate::{model, seeds};
use mutator::{Mutator, cpu};

const PLANS: u64 = 60;
const MUTANTS_PER_PLAN: usize = 60;

/// A plan, the inputs of some runs of one session, and what those give.
struct Subject {
    plan: Plan,
    inputs: Vec<Named>,
    outputs: Vec<Named>,
}

impl Subject {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let options = Options::new()
            .reuse(MODES[rng.usize(..MODES.len())])
            .fuse(rng.bool())
            .arena_inputs(rng.bool())
            .caller_outputs(rng.bool());
        let (plan, inputs) = match seed % 5 {
            0 => random_graph(seed, options),
            1 => decoder(options),
            kind => random_program(&Program::new(seed, kind > 2), seed, &options),
        };
        let outputs = run_all(plan.clone(), &inputs).unwrap();
        Self {
            plan: plan.into_inner(),
            inputs,
            outputs,
        }
    }
}

fn random_graph(seed: u64, options: Options) -> (CheckedPlan, Vec<Named>) {
    let model = graphs::model(seed, false);
    let plan = model
        .plan(
            &cpu(),
            &options.max(graphs::SYMBOL, graphs::MAX_LENGTH as u64),
        )
        .unwrap();
    (
        plan,
        vec![
            graphs::inputs(&model, graphs::MAX_LENGTH),
            graphs::inputs(&model, 2),
        ],
    )
}

fn random_program(program: &Program, seed: u64, options: &Options) -> (CheckedPlan, Vec<Named>) {
    let plan = program.model().plan(&cpu(), options).unwrap();
    (plan, vec![program.trial(seed).0, program.trial(!seed).0])
}

/// A state that grows in place, one that is replaced, one that stays, and values of several types.
fn decoder(options: Options) -> (CheckedPlan, Vec<Named>) {
    let decoder = model(
        "g (float[1,2] x, float[past,2] cache, float[1,2] sum, float[1,2] still)
           => (float[1,2] y, int8[1,2] small, float[?,2] grown, float[1,2] next, float[1,2] same)
           <int64[1] rows = {0}, float[1,2] w = {3, 5}> {
           key = Mul(x, w)  old = ReduceSum(cache, rows)  grown = Concat<axis = 0>(cache, key)
           turned = Transpose(grown)  scores = MatMul(x, turned)  mixed = MatMul(scores, grown)
           wide = Cast<to = 7>(x)  small = Cast<to = 3>(wide)  next = Add(sum, old)
           same = Identity(still)  y = Sum(mixed, sum, still)
         }",
    );
    let options = options
        .max("past", 4)
        .state("cache", "grown")
        .state("sum", "next")
        .state("still", "same");
    let inputs =
        (1..4_u8).map(|step| vec![("x".into(), tensor(&[1, 2], &[f32::from(step), -1.0]))]);
    (decoder.plan(&cpu(), &options).unwrap(), inputs.collect())
}

fn run_all(plan: CheckedPlan, inputs: &[Named]) -> Result<Vec<Named>, Error> {
    let mut session = Compiled::new(plan, cpu())?.session()?;
    session.poison_dead_bytes(true);
    let outputs = inputs
        .iter()
        .map(|inputs| run_in(&mut session, inputs))
        .collect();
    assert_eq!(session.counted().live, 0);
    outputs
}

/// Gives up the promises about barriers, so that an edit is judged by what it does to the data.
fn with_every_barrier(mut plan: Plan) -> Plan {
    for command in &mut plan.commands {
        command.starts_wave = true;
    }
    plan.reuse = Reuse::Tight;
    if let Err(CheckError::Barriers { floor, .. }) = check(plan.clone(), &cpu()) {
        plan.barrier_floor = floor;
    }
    plan
}

/// Returns whether the checker accepts `plan`, and panics if it should not have.
fn judge(plan: Plan, subject: &Subject) -> bool {
    let Ok(plan) = check(plan, &cpu()) else {
        return false;
    };
    let has_budget = plan.options.budget.is_some();
    // What describes a plan must not panic either.
    _ = (
        plan.peak(),
        plan.saved(),
        plan.tight_problem(),
        plan.total_bytes(),
    );
    match run_all(plan, &subject.inputs) {
        Err(Error::Backend(backend::Error::Store(StoreError::OverBudget { .. }))) if has_budget => {
        }
        outcome => {
            for (found, expected) in outcome.unwrap().iter().zip(&subject.outputs) {
                assert_same(found, expected, "an accepted plan");
            }
        }
    }
    true
}

#[test]
fn a_mutated_plan_that_the_checker_accepts_gives_identical_outputs() {
    let mut accepted = BTreeSet::new();
    let mut faults = Vec::new();
    let mut previous = Subject::new(u64::MAX);
    for seed in seeds(PLANS) {
        let subject = Subject::new(seed);
        let mut mutator = Mutator {
            rng: Rng::with_seed(seed),
            stranger: previous.plan.graph.clone(),
        };
        for mutant in 0..MUTANTS_PER_PLAN {
            let mut plan = subject.plan.clone();
            let edits: Vec<_> = (0..[1, 1, 2, 3][mutant % 4])
                .map(|_| mutator.plan(&mut plan))
                .collect();
            let owner = if Arc::ptr_eq(&plan.graph, &subject.plan.graph) {
                &subject
            } else {
                &previous
            };
            let relaxes = mutator.rng.bool();
            let trial = || {
                judge(
                    if relaxes {
                        with_every_barrier(plan)
                    } else {
                        plan
                    },
                    owner,
                )
            };
            match catch_unwind(AssertUnwindSafe(trial)) {
                Ok(true) => accepted.extend(edits),
                Ok(false) => {}
                Err(_) => faults.push(format!("seed {seed}, mutant {mutant}: {edits:?}")),
            }
        }
        previous = subject;
    }
    assert!(faults.is_empty(), "{faults:#?}");

    // A shorter run, as under valgrind, need not meet every kind of edit.
    if seeds(PLANS).end < PLANS {
        return;
    }
    for edit in [
        "offset",
        "size",
        "last",
        "home",
        "order of commands",
        "extends",
        "balanced counts",
        "place of a release",
    ] {
        assert!(
            accepted.contains(edit),
            "no edit of the {edit} was accepted, so none was run"
        );
    }
}
