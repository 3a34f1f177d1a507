//! Runs one small graph on the CPU and on the GPU, and compares the results.

use std::io::Write;
use std::sync::LazyLock;

use tenure_backend::{Backend, Error, Program, Session, Tensor};
use tenure_cpu::Cpu;
use tenure_graph::ops::{Cut, Duplicate};
use tenure_graph::{Builder, DType, Dim, Element, Graph, Op, ValueId};
use tenure_plan::{Options, Reuse};
use tenure_wgpu::{Adapter, Gpu, Tuning};

/// The adapter to test on. Without one the tests pass, unless `TENURE_REQUIRE_GPU` is set.
pub fn adapter() -> Option<&'static Adapter> {
    static ADAPTER: LazyLock<Option<Adapter>> = LazyLock::new(|| {
        crate::validation::install();
        let found = Adapter::find(&std::env::var("TENURE_ADAPTER").unwrap_or_default());
        if let Err(error) = &found {
            assert!(std::env::var_os("TENURE_REQUIRE_GPU").is_none(), "{error}");
            // The test harness hides what `eprintln!` prints.
            _ = writeln!(
                std::io::stderr(),
                "note: the GPU tests are left out: {error}"
            );
        }
        found.ok()
    });
    ADAPTER.as_ref()
}

pub fn gpu() -> Option<Gpu> {
    static GPU: LazyLock<Option<Gpu>> =
        LazyLock::new(|| adapter().map(|adapter| adapter.open().unwrap()));
    GPU.clone()
}

/// How an operand lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lay {
    Dense,
    /// The last two axes trade places.
    Transposed,
    ChannelsLast,
    /// Every other element of the last axis, backwards.
    Sparse,
    /// Dense, and each length past 1 is a symbol with a larger bound.
    Bounded,
}

pub struct Case {
    pub b: Builder,
    random: fastrand::Rng,
    inputs: Vec<(String, Tensor)>,
    outputs: usize,
}

impl Case {
    pub fn new() -> Self {
        Self {
            b: Builder::new("case"),
            random: fastrand::Rng::with_seed(5),
            inputs: Vec::new(),
            outputs: 0,
        }
    }

    /// Small random numbers, in bytes that a kernel may overwrite.
    pub fn random(&mut self, dtype: DType, shape: &[usize], lay: Lay) -> ValueId {
        let rank = shape.len();
        let mut order: Vec<_> = (0..rank).collect();
        match lay {
            Lay::Transposed if rank >= 2 => order.swap(rank - 2, rank - 1),
            Lay::ChannelsLast if rank >= 3 => order[1..].rotate_left(1),
            _ => {}
        }
        let is_sparse = lay == Lay::Sparse && rank > 0;
        let stored: Vec<_> = order
            .iter()
            .map(|&at| shape[at] << u8::from(is_sparse && at == rank - 1))
            .collect();
        let mut tensor = Tensor::zeros(dtype, &stored).unwrap();
        tensor.edit_bytes(|bytes| {
            for element in bytes.chunks_mut(dtype.bytes()) {
                let number = match dtype.integer_range() {
                    Some((least, most)) => self.random.i64(least.max(-9)..=most.min(9)) as f64,
                    None => 2.0 * self.random.f64() - 1.0,
                };
                element.copy_from_slice(&dtype.encode(number)[..dtype.bytes()]);
            }
        });
        let root = self.input(tensor, lay);
        let copy = self.b.apply(Duplicate::Fresh, &[root]).unwrap();
        let back: Vec<_> = (0..rank)
            .map(|axis| order.iter().position(|&at| at == axis).unwrap())
            .collect();
        let view = self.b.transpose(copy, &back).unwrap();
        let backwards = Cut {
            start: (-1).into(),
            end: i64::MIN.into(),
            step: (-2).into(),
        };
        if is_sparse {
            self.b.slice(view, rank - 1, backwards).unwrap()
        } else {
            view
        }
    }

    pub fn given<T: Element>(&mut self, shape: &[usize], elements: &[T]) -> ValueId {
        let tensor = Tensor::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements)).unwrap();
        self.input(tensor, Lay::Dense)
    }

    /// An input with these elements. Its lengths are fixed, unless `lay` is [`Lay::Bounded`].
    pub fn input(&mut self, tensor: Tensor, lay: Lay) -> ValueId {
        let name = format!("x{}", self.inputs.len());
        let view = tensor.view();
        let mut shape = Vec::new();
        for &length in view.shape() {
            if lay == Lay::Bounded && length != 1 {
                let symbol = format!("n{length}");
                shape.push(self.b.bounded_symbol(&symbol, length as i64 + 3));
            } else {
                shape.push(Dim::from(length));
            }
        }
        let value = self.b.input(&name, view.dtype(), shape).unwrap();
        drop(view);
        self.inputs.push((name, tensor));
        value
    }

    /// Makes the result of `op` an output.
    pub fn apply(&mut self, op: impl Into<Op>, operands: &[ValueId]) {
        let result = self.b.apply(op, operands).unwrap();
        self.output(result);
    }

    pub fn output(&mut self, value: ValueId) {
        let dense = self.b.apply(Duplicate::Fresh, &[value]).unwrap();
        self.b.output(&format!("y{}", self.outputs), dense).unwrap();
        self.outputs += 1;
    }

    /// Panics unless the outputs agree under both tunings, to a tolerance relative to the largest of each.
    #[track_caller]
    pub fn agree(self) {
        self.compare(gpu(), |largest, _| largest);
    }

    /// As [`Case::agree`], but relative to each element, or to `floor` if that is larger.
    #[track_caller]
    pub fn agree_each(self, floor: f64) {
        self.compare(gpu(), |_, wanted| wanted.abs().max(floor));
    }

    #[track_caller]
    pub fn compare(self, gpu: Option<Gpu>, scale: impl Fn(f64, f64) -> f64) {
        let Some(gpu) = gpu else {
            return;
        };
        let graph = self.b.finish();
        let expected = run(&graph, Cpu::default(), Reuse::None, &self.inputs).unwrap();
        for (tuning, reuse) in [
            (Tuning::Hardware, Reuse::Tight),
            (Tuning::Software, Reuse::Guarded),
        ] {
            let found = run(&graph, gpu.clone().tuned(tuning), reuse, &self.inputs);
            let found = found.unwrap_or_else(|error| panic!("{error}"));
            for ((found, expected), output) in found.iter().zip(&expected).zip(graph.outputs()) {
                if let Some(difference) = difference(found, expected, &scale) {
                    let node = graph
                        .value(output.value)
                        .producer()
                        .unwrap()
                        .operand(0)
                        .producer()
                        .unwrap();
                    let operands: Vec<_> = node.operands().collect();
                    panic!("{tuning:?}: {:?} of {operands:?} {difference}", node.op());
                }
            }
        }
    }

    /// The outputs on the GPU, if there is one.
    pub fn run(self) -> Option<Result<Vec<Tensor>, Error>> {
        Some(run(&self.b.finish(), gpu()?, Reuse::Auto, &self.inputs))
    }
}

pub fn session<B: Backend>(
    graph: &Graph,
    backend: B,
    reuse: Reuse,
) -> Result<Session<'static, B>, Error> {
    let as_written = tenure_rewrite::Options {
        fuse: false,
        ..Default::default()
    };
    let graph = tenure_rewrite::rewrite(graph, &backend, &as_written).unwrap();
    let plan = tenure_plan::plan(
        graph,
        &backend,
        &Options {
            reuse,
            ..Options::default()
        },
    )
    .unwrap();
    Session::new(Program::new(plan, backend)?.into())
}

fn run(
    graph: &Graph,
    backend: impl Backend,
    reuse: Reuse,
    inputs: &[(String, Tensor)],
) -> Result<Vec<Tensor>, Error> {
    let inputs: Vec<_> = inputs
        .iter()
        .map(|(name, tensor)| (name.as_str(), tensor.view()))
        .collect();
    let mut session = session(graph, backend, reuse)?;
    let outputs = session.run(&inputs)?;
    outputs
        .names()
        .map(|name| outputs.get(name)?.to_tensor())
        .collect()
}

fn difference(
    found: &Tensor,
    expected: &Tensor,
    scale: impl Fn(f64, f64) -> f64,
) -> Option<String> {
    let found = found.view();
    let expected = expected.view();
    assert_eq!(found.dtype(), expected.dtype());
    assert_eq!(found.shape(), expected.shape());
    let dtype = found.dtype();
    let tolerance = match dtype {
        DType::F16 => 2e-3,
        DType::BF16 => 2e-2,
        _ => 2e-5,
    };
    let found = found.as_bytes().unwrap().chunks(dtype.bytes());
    let expected = expected.as_bytes().unwrap().chunks(dtype.bytes());
    let finite = expected
        .clone()
        .filter_map(|bytes| dtype.read_float(bytes))
        .filter(|x| x.is_finite());
    let largest = finite.fold(0.0, |most, x| x.abs().max(most));
    found.zip(expected).enumerate().find_map(|(at, (a, b))| {
        match dtype.read_float(a).zip(dtype.read_float(b)) {
            Some((a, b)) if a == b || a.is_nan() && b.is_nan() => None,
            Some((a, b)) if b.is_finite() && (a - b).abs() <= tolerance * scale(largest, b) => None,
            Some((a, b)) => Some(format!("has {a:e} at {at}, not {b:e}")),
            None => (a != b).then(|| format!("has bytes {a:?} at {at}, not {b:?}")),
        }
    })
}
