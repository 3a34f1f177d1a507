//! Caches are held once, however they are written, and a run that fails leaves them as they were.

mod branches;
mod indexed;
mod parts;
mod plans;
mod streamed;

use tenure_runtime::{Backend, Cpu, Model, Options, Order, Session};
use tenure_tests::{MODES, Named, assert_close, run, run_in};

/// A check that holds on every back end.
trait Check {
    fn on<B: Backend>(&self, backend: B, options: Options);
}

/// Runs `check` in each mode and order on the CPU, and once on a device.
fn everywhere(check: &impl Check, options: &Options) {
    for reuse in MODES {
        for &order in Order::ALL {
            check.on(Cpu::default(), options.clone().reuse(reuse).order(order));
        }
    }
    check.on(Cpu::default(), options.clone().fuse(false));
    check.on(
        Cpu::default(),
        options.clone().arena_inputs(true).caller_outputs(true),
    );
    #[cfg(feature = "wgpu")]
    if let Some(gpu) = crate::gpu::gpu() {
        check.on(gpu, options.clone());
    }
}

/// Steps of a model with states, each held against a run in which the caller feeds the states back.
struct Steps {
    model: Model,
    /// The states as a new session has them.
    first: Named,
    inputs: Vec<Named>,
    /// How many of the steps must fail.
    failures: usize,
    state_bytes: u64,
}

impl Check for Steps {
    fn on<B: Backend>(&self, backend: B, options: Options) {
        let context = format!("{options:?} on {}", backend.name());
        let mut plain = options.clone().fuse(false);
        let pairs = std::mem::take(&mut plain.rewrite.states);
        let plain = self.model.compile(Cpu::default(), &plain).unwrap();
        let compiled = self.model.compile(backend, &options).unwrap();
        assert_eq!(compiled.plan().state_bytes(), self.state_bytes, "{context}");
        let mut session = compiled.session().unwrap();
        session.poison_dead_bytes(true);

        let mut states = copy(&self.first);
        let mut failures = 0;
        for inputs in &self.inputs {
            let before = states_of(&session, &pairs);
            let mut all = copy(inputs);
            all.extend(copy(&states));
            let Ok(mut expected) = run(&plain, &all) else {
                failures += 1;
                run_in(&mut session, inputs).unwrap_err();
                assert_close(&states_of(&session, &pairs), &before, 0.0, &context);
                continue;
            };

            for ((_, state), (_, output)) in states.iter_mut().zip(&pairs) {
                let at = expected.iter().position(|(name, _)| name == output);
                let (_, next) = expected.remove(at.unwrap());
                if next.view().shape().first() != Some(&0) {
                    *state = next;
                }
            }
            let found = run_in(&mut session, inputs).unwrap();
            assert_close(&found, &expected, 1e-5, &context);
            assert_close(&states_of(&session, &pairs), &states, 1e-5, &context);
        }
        assert_eq!(failures, self.failures, "{context}");
        assert_eq!(session.counted().peak_bytes, 0, "{context}");
    }
}

fn states_of<B: Backend>(session: &Session<'_, B>, pairs: &[(String, String)]) -> Named {
    let state = |(name, _): &(String, String)| (name.clone(), session.state(name).unwrap());
    pairs.iter().map(state).collect()
}

fn copy(tensors: &Named) -> Named {
    let mut copies = Named::new();
    for (name, tensor) in tensors {
        copies.push((name.clone(), tensor.view().to_tensor().unwrap()));
    }
    copies
}

/// Numbers that differ from each other, and from those of another `seed`.
fn numbers(name: &str, shape: &[usize], seed: u64) -> (String, tenure_runtime::Tensor) {
    let mut random = fastrand::Rng::with_seed(seed);
    let elements: Vec<f32> = (0..shape.iter().product()).map(|_| random.f32()).collect();
    (name.into(), tenure_tests::tensor(shape, &elements))
}

fn zeros(name: &str, shape: &[usize]) -> (String, tenure_runtime::Tensor) {
    let zeros = tenure_runtime::Tensor::zeros(tenure_runtime::DType::F32, shape);
    (name.into(), zeros.unwrap())
}

/// The names of the operators that a plan's commands run.
fn operators(model: &Model, options: &Options) -> Vec<String> {
    let plan = model.plan(&Cpu::default(), options).unwrap();
    let nodes = plan.commands.iter().filter_map(|it| it.action.node());
    nodes.map(|id| plan.graph.node(id).op().name()).collect()
}
