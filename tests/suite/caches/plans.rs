//! Two plans of one model, and states in the caller's memory.

use tenure_runtime::graph::ops::Concat;
use tenure_runtime::graph::shape;
use tenure_runtime::{Backend, Builder, Compiled, Cpu, DType, Model, Options, SessionMemory};
use tenure_tests::{Named, assert_close, assert_same, run_in};

use super::{Check, everywhere, numbers};

const WIDTH: usize = 48;

/// A cache of projected tokens, and a running total that needs two copies. The two weights differ only in their
/// elements.
fn decoder() -> Model {
    let mut b = Builder::new("decoder");
    let seq = b.symbol("seq");
    let past = b.symbol("past");
    let x = b
        .input("x", DType::F32, shape![seq.clone(), WIDTH])
        .unwrap();
    let cache = b.input("cache", DType::F32, shape![past, WIDTH]).unwrap();
    let total = b.input("total", DType::F32, [1]).unwrap();
    let mut projected = x;
    for seed in 0..2 {
        let (_, elements) = numbers("w", &[WIDTH, WIDTH], seed);
        let elements = elements.view().slice::<f32>().unwrap().to_vec();
        let weight = b.weight("w", [WIDTH, WIDTH], elements).unwrap();
        projected = b.matmul(projected, weight).unwrap();
    }
    let all = b.apply(Concat { axis: 0 }, &[cache, projected]).unwrap();
    let one = b.scalar(DType::F32, 1.0).unwrap();
    let next = b.add(total, one).unwrap();
    let y = b.add(all, next).unwrap();
    for (name, value) in [("all", all), ("next", next), ("y", y)] {
        b.output(name, value).unwrap();
    }
    b.finish().into()
}

fn options(context: u64) -> Options {
    let states = Options::new().state("cache", "all").state("total", "next");
    states.max("past + seq", context)
}

fn tokens(count: usize, seed: u64) -> Named {
    vec![numbers("x", &[count, WIDTH], seed)]
}

/// The outputs of a prompt, two steps and another prompt, under one plan.
fn expected() -> Vec<Named> {
    let compiled = decoder().compile(Cpu::default(), &options(16)).unwrap();
    let mut session = compiled.session().unwrap();
    let steps = [5, 1, 1, 3].into_iter().zip(0..);
    steps
        .map(|(count, seed)| run_in(&mut session, &tokens(count, seed)).unwrap())
        .collect()
}

struct HandOver;

impl Check for HandOver {
    fn on<B: Backend>(&self, backend: B, options: Options) {
        let model = decoder();
        let prompt = model.compile(backend.clone(), &options).unwrap();
        let decoding = model.compile(backend, &options.dim("seq", 1)).unwrap();
        assert!(decoding.shared_weight_bytes() >= 2 * 4 * (WIDTH * WIDTH) as u64);

        let mut session = prompt.session().unwrap();
        let steps = [(&prompt, 5), (&decoding, 1), (&decoding, 1), (&prompt, 3)];
        for (((plan, count), seed), expected) in steps.into_iter().zip(0..).zip(expected()) {
            plan.take_over(&mut session).unwrap();
            let found = run_in(&mut session, &tokens(count, seed)).unwrap();
            assert_close(&found, &expected, 1e-5, "after a hand-over");
        }
        session.reset_state().unwrap();
        assert_eq!(session.state_shape("cache").unwrap(), [0, WIDTH]);
    }
}

#[test]
fn two_plans_share_their_weights_and_hand_a_cache_over() {
    everywhere(&HandOver, &options(16));
}

#[test]
fn weights_are_shared_only_while_they_are_in_use() {
    let model = decoder();
    let compile = || model.compile(Cpu::default(), &options(16)).unwrap();
    let first = compile();
    let second = compile();
    assert_eq!(second.shared_weight_bytes(), second.plan().weight_bytes());
    drop(first);
    assert_eq!(second.shared_weight_bytes(), 0);
    drop(second);
    assert_eq!(compile().shared_weight_bytes(), 0);
}

#[test]
fn a_hand_over_that_is_refused_changes_nothing() {
    let model = decoder();
    let compiled = model.compile(Cpu::default(), &options(16)).unwrap();
    let longer = model.compile(Cpu::default(), &options(32)).unwrap();
    let mut session = compiled.session().unwrap();
    run_in(&mut session, &tokens(5, 0)).unwrap();
    assert_eq!(
        longer.take_over(&mut session).unwrap_err().to_string(),
        "the state `cache` has one copy of f32[16, 48], but the other plan needs one copy of f32[32, 48]; \
         give both plans the same states and the same bound on their lengths"
    );
    let found = run_in(&mut session, &tokens(1, 1)).unwrap();
    assert_same(&found, &expected()[1], "after a refusal");
}

/// `bytes` of `memory`, from a multiple of 16 on.
fn aligned(memory: &mut [u8], bytes: u64) -> &mut [u8] {
    let skipped = memory.as_ptr().addr().wrapping_neg() % 16;
    &mut memory[skipped..][..bytes as usize]
}

fn state_only(state: &mut [u8]) -> SessionMemory<'_> {
    SessionMemory {
        arena: None,
        state: Some(state),
    }
}

#[test]
fn the_caller_may_hold_the_states() {
    let model = decoder();
    let compile = |options| -> Compiled<Cpu> { model.compile(Cpu::default(), &options).unwrap() };
    let prompt = compile(options(16));
    let decoding = compile(options(16).dim("seq", 1));
    let plan = prompt.plan();
    let mut arena = vec![0xff; plan.arena_bytes() as usize + 16];
    let mut state = vec![0xff; plan.state_bytes() as usize + 16];

    let short = state_only(aligned(&mut state, plan.state_bytes() - 1));
    let error = prompt.session_with(short).unwrap_err().to_string();
    assert_eq!(
        error,
        "the memory given has 3079 bytes, but 3080 are needed"
    );

    let memory = SessionMemory {
        arena: Some(aligned(&mut arena, plan.arena_bytes())),
        state: Some(aligned(&mut state, plan.state_bytes())),
    };
    let mut session = prompt.session_with(memory).unwrap();
    let expected = expected();
    assert_same(
        &run_in(&mut session, &tokens(5, 0)).unwrap(),
        &expected[0],
        "the prompt",
    );
    decoding.take_over(&mut session).unwrap();
    let found = run_in(&mut session, &tokens(1, 1)).unwrap();
    assert_close(&found, &expected[1], 1e-5, "a step");
    assert_eq!(session.pool().allocated_bytes(), 0);

    let cache = session.state("cache").unwrap();
    drop(session);
    let cache = cache.view().as_bytes().unwrap();
    assert_eq!(aligned(&mut state, cache.len() as u64), cache);
}
