//! Branches, loops and counted values.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use tenure_runtime::backend::{
    Elements, ElementsMut, Error, Failure, Fault, HostBackend, HostWave, ObjectKind, StoreError,
};
use tenure_runtime::graph::ops::Opaque;
use tenure_runtime::graph::{self, Next, Node, Packing, TensorType, shape};
use tenure_runtime::{Builder, Cpu, DType, Model, Options, Order, Reuse, Target, TensorView};
use tenure_tests::programs::Program;
use tenure_tests::{assert_same, cases, run, run_in};

use crate::{model, seeds};

#[test]
fn random_programs_match_the_interpreter() {
    for seed in seeds(150) {
        let program = Program::new(seed, seed % 4 > 0);
        let model = program.model();
        for (index, &reuse) in Reuse::ALL.iter().enumerate() {
            let options = Options::new()
                .reuse(reuse)
                .order(Order::ALL[(seed as usize + index) % 4])
                .fuse(index % 2 == 0);
            let context = format!("seed {seed} under {reuse}");
            let options = options
                .caller_outputs(seed % 3 == 0)
                .arena_inputs(seed % 5 == 0);
            let compiled = model
                .compile(Cpu::default(), &options)
                .unwrap_or_else(|error| panic!("{context}: {error}"));
            for (inputs, expected) in [program.trial(seed), program.trial(!seed)] {
                assert_same(
                    &run(&compiled, &inputs).unwrap_or_else(|error| panic!("{context}: {error}")),
                    &expected,
                    &context,
                );
            }
        }
    }
}

/// The CPU, except that one call fails.
#[derive(Clone)]
struct Faulty {
    cpu: Cpu,
    calls_until_failure: Arc<AtomicI64>,
}

impl Target for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn alignment(&self) -> u64 {
        self.cpu.alignment()
    }

    fn takes_strides(&self, node: Node<'_>, operand: usize) -> bool {
        self.cpu.takes_strides(node, operand)
    }

    fn works_in_place(&self, node: Node<'_>, operand: usize) -> bool {
        self.cpu.works_in_place(node, operand)
    }

    fn scratch_bytes(&self, node: Node<'_>) -> u64 {
        self.cpu.scratch_bytes(node)
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        self.cpu.packing(node, operand)
    }
}

impl HostBackend for Faulty {
    type Kernel = <Cpu as HostBackend>::Kernel;

    fn compile(&self, node: Node<'_>) -> Result<Self::Kernel, Error> {
        HostBackend::compile(&self.cpu, node)
    }

    fn run(&self, wave: HostWave<'_, Self::Kernel>) -> Result<(), Failure> {
        match (0..wave.len()).find(|_| self.calls_until_failure.fetch_sub(1, Relaxed) == 0) {
            Some(call) => Err(Failure {
                call,
                fault: Fault::Other("injected".into()),
            }),
            None => self.cpu.run(wave),
        }
    }
}

#[test]
fn a_failure_at_any_command_leaves_nothing_alive() {
    let mut failures = 0;
    for seed in seeds(60) {
        let program = Program::new(seed, true);
        let countdown = Arc::new(AtomicI64::new(-1));
        let backend = Faulty {
            cpu: Cpu::default(),
            calls_until_failure: countdown.clone(),
        };
        let mut session = program
            .model()
            .compile(backend, &Options::new())
            .unwrap()
            .session()
            .unwrap();
        let (inputs, expected) = program.trial(seed);
        for call in 0.. {
            countdown.store(call, Relaxed);
            let outcome = run_in(&mut session, &inputs);
            assert_eq!(
                (session.counted().live, session.counted().live_bytes),
                (0, 0),
                "seed {seed} at call {call}"
            );
            match outcome {
                Ok(outputs) => {
                    assert_same(&outputs, &expected, &format!("seed {seed}"));
                    break;
                }
                Err(error) => assert!(
                    error.to_string().ends_with("injected"),
                    "seed {seed}: {error}"
                ),
            }
            failures += 1;
        }
    }
    assert!(failures > 300);
}

#[test]
fn a_planned_parameter_is_handed_to_a_counted_one_before_it_is_overwritten() {
    let shift = model(
        "g (float[2] x, float[1] short) => (float[2] a, float[?] b) <int64 n = {1}> {
           a, b = Loop(n, \"\", x, short) <body = step (int64 i, bool go, float[2] p, float[?] q) => (bool again, float[2] p2, float[?] q2) {
             again = Identity(go)  p2 = Neg(p)  q2 = Identity(p)
           }>
         }",
    );
    let mut session = shift
        .compile(Cpu::default(), &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let outputs = session
        .run(&[
            ("x", TensorView::new(&[2], &[1_f32, 2.0])),
            ("short", TensorView::new(&[1], &[0_f32])),
        ])
        .unwrap();
    assert_eq!(
        ["a", "b"].map(|name| outputs.slice::<f32>(name).unwrap()),
        [[-1.0, -2.0], [1.0, 2.0]]
    );
}

#[test]
fn a_branch_that_cannot_work_fails_only_when_it_is_taken() {
    for doomed in ["Reshape(x, four)", "Gather(table, four)"] {
        let either = model(&format!(
            "g (float[k] x, bool c) => (float[?] y) <int64[1] four = {{4}}, float[2] table = {{1, 2}}> {{
               y = If(c) <then_branch = t () => (float[?] p) {{ p = Neg(x) }}, else_branch = e () => (float[?] q) {{ q = {doomed} }}>
             }}"
        ));
        let mut session = either
            .compile(Cpu::default(), &Options::new().dim("k", 1))
            .unwrap()
            .session()
            .unwrap();
        let mut run = |taken: bool| {
            let outputs = session.run(&[
                ("x", TensorView::new(&[1], &[1_f32])),
                ("c", TensorView::new(&[], &[taken])),
            ]);
            outputs.map(|outputs| outputs.slice::<f32>("y").unwrap().to_vec())
        };
        assert!(run(false).unwrap_err().to_string().contains("node `q`"));
        assert_eq!(run(true).unwrap(), [-1.0]);
    }
}

#[test]
fn fixed_dimensions_choose_between_branches_of_different_rank() {
    let squeeze = cases::model("sizes/squeeze_if_one");
    let rank = |rows| {
        let graph = squeeze
            .lower(&Cpu::default(), &Options::new().dim("rows", rows))
            .unwrap();
        graph.value(graph.outputs()[0].value).rank()
    };
    assert_eq!([rank(1), rank(2)], [1, 2]);
}

#[test]
fn a_counted_value_that_dies_lends_its_block_to_the_result() {
    let filled = model(
        "g (int64[1] n) => (float[?] y) <float[1] one = {1}, int64[2] pair = {1, 1}> {
           zeros = ConstantOfShape(n)  trips = Squeeze(n)
           y = Loop(trips, \"\", zeros) <body = step (int64 i, bool go, float[?] p) => (bool again, float[?] q) {
             again = Identity(go)  at = Reshape(i, pair)  q = ScatterND(p, at, one)
           }>
         }",
    );
    let mut session = filled
        .compile(Cpu::default(), &Options::new())
        .unwrap()
        .session()
        .unwrap();
    assert_eq!(
        session
            .run(&[("n", TensorView::new(&[1], &[5_i64]))])
            .unwrap()
            .slice::<f32>("y")
            .unwrap(),
        [1.0; 5]
    );
    assert_eq!(session.counted().peak_bytes, 20);
}

#[test]
fn a_long_loop_holds_as_many_strings_as_a_short_one() {
    let compiled = cases::model("control/loop_makes_strings")
        .compile(Cpu::default(), &Options::new())
        .unwrap();
    let peaks = [10_i64, 20_000].map(|trips| {
        let mut session = compiled.session().unwrap();
        let outputs = session
            .run(&[("n", TensorView::new(&[], &[trips]))])
            .unwrap();
        assert_eq!(
            outputs.get("last").unwrap().as_strings().unwrap(),
            [format!("item {}", trips - 1)]
        );
        drop(outputs);
        (session.counted().peak, session.counted().live)
    });
    assert_eq!(peaks, [(2, 0); 2]);
}

#[test]
fn counted_values_count_against_the_budget() {
    let compiled = cases::model("control/loop_grows")
        .compile(Cpu::default(), &Options::new().budget(4096))
        .unwrap();
    let mut session = compiled.session().unwrap();
    let mut grow = |trips: i64| {
        session
            .run(&[
                ("n", TensorView::new(&[], &[trips])),
                ("x", TensorView::new(&[1], &[1_f32])),
            ])
            .map(drop)
    };
    assert!(matches!(
        grow(40),
        Err(tenure_runtime::Error::Backend(Error::Store(
            StoreError::OverBudget { .. }
        )))
    ));
    grow(7).unwrap();
    assert!(session.counted().peak_bytes + compiled.plan().arena_bytes() <= 4096);
}

#[test]
fn an_endless_loop_can_be_cancelled() {
    let endless = model(
        "g (string first) => (string last) {
           last = Loop(\"\", \"\", first) <body = step (int64 i, bool go, string before) => (bool again, string label) {
             again = Identity(go)  label = Cast<to = 8>(i)
           }>
         }",
    );
    let mut session = endless
        .compile(Cpu::default(), &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let canceller = session.canceller();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            canceller.cancel();
        });
        let outcome = session.run(&[("first", TensorView::of_strings(&[], &["a".into()]))]);
        assert!(matches!(
            outcome,
            Err(tenure_runtime::Error::Backend(Error::Cancelled))
        ));
    });
    assert_eq!(session.counted().live, 0);
}

/// A user's own kind of value, which counts how many of it exist.
#[derive(Debug)]
struct Trail {
    steps: Vec<i64>,
    alive: Arc<AtomicUsize>,
}

impl ObjectKind for Trail {
    fn bytes(&self) -> u64 {
        size_of_val(&self.steps[..]) as u64
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        self.alive.fetch_sub(1, Relaxed);
    }
}

fn trail(object: &tenure_runtime::backend::Object) -> &Trail {
    (&**object.as_ref().unwrap() as &dyn std::any::Any)
        .downcast_ref()
        .unwrap()
}

#[test]
fn a_users_kind_goes_through_a_loop() {
    let mut b = Builder::new("walk");
    let first = b.input("first", DType::Object(0), shape![]).unwrap();
    let walk = |b: &mut Builder, step: graph::Iteration| {
        let extend = Opaque::new("Extend", [TensorType::new(DType::Object(0), shape![])]);
        let carried = b.apply_all(extend, &[step.carried[0], step.index])?;
        Ok::<_, graph::Error>(Next {
            condition: step.condition,
            carried,
            rows: Default::default(),
        })
    };
    let last = b.repeat(Some(4.into()), None, &[first], walk).unwrap()[0];
    b.output("last", last).unwrap();

    let cpu = Cpu::default().with_kernel("Extend", |mut call| {
        let before = call.operands.get(0);
        let index = call.operands.get(1);
        let Elements::Objects(before) = before.data else {
            panic!()
        };
        let Elements::Bytes(index) = index.data else {
            panic!()
        };
        let ElementsMut::Objects(after) = call.results.next().unwrap().data else {
            panic!()
        };
        let Trail { steps, alive } = trail(&before[0]);
        assert!(
            alive.fetch_add(1, Relaxed) <= 2,
            "only the input and the last trail are alive"
        );
        after[0] = Some(Arc::new(Trail {
            steps: [steps, bytemuck::cast_slice(index)].concat(),
            alive: alive.clone(),
        }));
        Ok(())
    });
    let mut session = Model::from(b.finish())
        .compile(cpu, &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let alive = Arc::new(AtomicUsize::new(1));
    let first = [Some(Arc::new(Trail {
        steps: vec![9],
        alive: alive.clone(),
    }) as _)];
    let outputs = session
        .run(&[("first", TensorView::of_objects(0, &[], &first))])
        .unwrap();
    assert_eq!(
        trail(&outputs.get("last").unwrap().as_objects().unwrap()[0]).steps,
        [9, 0, 1, 2, 3]
    );
    drop(outputs);
    assert_eq!((alive.load(Relaxed), session.counted().live), (1, 0));
}

#[test]
fn a_shape_that_is_data_is_checked_when_it_is_read() {
    let reshape = model(
        "g (float[6] x, int64[2] shape) => (float[?,?] y) { r = Reshape(x, shape)  y = Neg(r) }",
    );
    let mut session = reshape
        .compile(Cpu::default(), &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let mut shape_for = |shape: [i64; 2]| {
        let outputs = session.run(&[
            ("x", TensorView::new(&[6], &[1_f32; 6])),
            ("shape", TensorView::new(&[2], &shape)),
        ]);
        outputs.map(|outputs| outputs.shape("y").unwrap().to_vec())
    };
    assert_eq!(shape_for([-1, 2]).unwrap(), [3, 2]);
    assert_eq!(shape_for([0, 1]).unwrap(), [6, 1]);
    for wrong in [
        [4, 2],
        [-2, -3],
        [-1, -1],
        [i64::MAX, i64::MAX],
        [i64::MIN, 0],
    ] {
        assert!(shape_for(wrong).is_err(), "{wrong:?}");
    }
}
