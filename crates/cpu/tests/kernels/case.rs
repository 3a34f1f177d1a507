//! Runs one node in every way that a plan might, on poisoned bytes.

use std::sync::LazyLock;

use tenure_backend::{Error, Fault, Program, Session, Tensor};
use tenure_cpu::Cpu;
use tenure_graph::ops::{Cut, Duplicate, Pack};
use tenure_graph::{Builder, DType, Dim, Op, Target, Value, ValueId};
use tenure_plan::{Options, Reuse};

use super::array::{Array, indices};

static CPUS: LazyLock<[Cpu; 2]> = LazyLock::new(|| [Cpu::new(1), Cpu::new(3)]);

/// How an operand lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lay {
    Dense,
    /// The last two axes trade places.
    Transposed,
    ChannelsLast,
    HeadsTogether,
    /// Every other element of the last axis, backwards.
    Sparse,
}

pub struct Case {
    random: fastrand::Rng,
    operands: Vec<(DType, Array, Lay)>,
}

pub fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F32 => 1e-5,
        DType::F16 => 2e-3,
        DType::BF16 => 2e-2,
        DType::F64 => 1e-12,
        _ => 0.0,
    }
}

fn decode(dtype: DType, bytes: &[u8]) -> f64 {
    let bytes = &bytes[..dtype.bytes()];
    let unsigned = || bytemuck::pod_read_unaligned::<u64>(bytes) as f64;
    dtype
        .read_float(bytes)
        .or_else(|| Some(dtype.read_integer(bytes)? as f64))
        .unwrap_or_else(unsigned)
}

/// The byte at which each element of a value starts.
fn starts(value: Value<'_>, shape: &[usize]) -> impl Iterator<Item = usize> {
    let fixed = |dim: &Dim| dim.as_const().unwrap();
    let layout = value.layout();
    indices(shape).map(move |index| {
        let steps = index
            .iter()
            .zip(&layout.strides)
            .map(|(&at, stride)| at as i64 * fixed(stride));
        (fixed(&layout.offset) + steps.sum::<i64>()) as usize * value.dtype().bytes()
    })
}

impl Case {
    pub fn new() -> Self {
        Self {
            random: fastrand::Rng::with_seed(7),
            operands: Vec::new(),
        }
    }

    /// Adds an operand of small random numbers, and returns them.
    pub fn random(&mut self, dtype: DType, shape: &[usize], lay: Lay) -> Array {
        let array = Array::from_fn(shape, |_| match dtype {
            DType::Bool => self.random.bool().into(),
            _ if dtype.is_float() => decode(dtype, &dtype.encode(2.0 * self.random.f64() - 1.0)),
            _ => self.random.i64(dtype.integer_range().unwrap().0.max(-3)..4) as f64,
        });
        self.operand(dtype, &array, lay);
        array
    }

    pub fn operand(&mut self, dtype: DType, array: &Array, lay: Lay) {
        self.operands.push((dtype, array.clone(), lay));
    }

    fn inputs(&self) -> (Builder, Vec<(String, Tensor)>, Vec<ValueId>) {
        let mut b = Builder::new("case");
        let (inputs, operands) = self
            .operands
            .iter()
            .enumerate()
            .map(|(index, operand)| input(&mut b, index, operand))
            .unzip();
        (b, inputs, operands)
    }

    /// The result, which must have the same bits on any number of threads, in place or not.
    pub fn run(&self, op: impl Into<Op>) -> Result<Array, Fault> {
        self.run_packing(op.into(), true)
    }

    /// As [`Case::run`]. Without `packs`, packings that are not required are refused.
    pub fn run_packing(&self, op: Op, packs: bool) -> Result<Array, Fault> {
        let (mut trial, _, operands) = self.inputs();
        let node = trial
            .apply(op.clone(), &operands)
            .map(|result| trial.value(result).producer())
            .unwrap()
            .unwrap();
        let (mut b, inputs, mut operands) = self.inputs();
        for (index, operand) in operands.iter_mut().enumerate() {
            if let Some(packing) = CPUS[0]
                .packing(node, index)
                .filter(|packing| packs || packing.required)
            {
                *operand = b.apply(Pack(packing), &[*operand]).unwrap();
            }
        }
        let result = b.apply(op, &operands).unwrap();
        let result = b.apply(Duplicate::Dense, &[result]).unwrap();
        b.output("y", result).unwrap();
        let graph = std::sync::Arc::new(b.finish());
        let inputs: Vec<_> = inputs
            .iter()
            .map(|(name, tensor)| (name.as_str(), tensor.view()))
            .collect();
        let [alone, shared] =
            [(&CPUS[0], Reuse::None), (&CPUS[1], Reuse::Tight)].map(|(cpu, reuse)| {
                let plan = tenure_plan::plan(
                    graph.clone(),
                    cpu,
                    &Options {
                        reuse,
                        ..Options::default()
                    },
                )
                .unwrap();
                let mut arena = vec![0xFF; plan.arena_bytes() as usize + 16];
                let mut session =
                    Session::in_arena(Program::new(plan, cpu.clone()).unwrap().into(), &mut arena)
                        .unwrap();
                session.poison_dead_bytes(true);
                match session.run(&inputs) {
                    Ok(outputs) => Ok((
                        outputs.shape("y").unwrap().to_vec(),
                        outputs.get("y").unwrap().as_bytes().unwrap().to_vec(),
                    )),
                    Err(Error::Kernel { fault, .. }) => Err(fault),
                    Err(error) => panic!("{error}"),
                }
            });
        assert!(alone == shared, "threads or reuse change the result");
        let (shape, bytes) = alone?;
        let dtype = graph.value(result).dtype();
        Ok(Array {
            shape,
            values: bytes
                .chunks(dtype.bytes())
                .map(|element| decode(dtype, element))
                .collect(),
        })
    }
}

/// An input, and a view of a copy of it, which a kernel may overwrite.
fn input(
    b: &mut Builder,
    index: usize,
    (dtype, array, lay): &(DType, Array, Lay),
) -> ((String, Tensor), ValueId) {
    let name = format!("x{index}");
    let rank = array.shape.len();
    let mut order: Vec<_> = (0..rank).collect();
    match lay {
        Lay::Transposed if rank >= 2 => order.swap(rank - 2, rank - 1),
        Lay::ChannelsLast if rank >= 3 => order[1..].rotate_left(1),
        Lay::HeadsTogether if rank >= 4 => order.swap(rank - 3, rank - 2),
        _ => {}
    }
    let is_sparse = *lay == Lay::Sparse && rank > 0;
    let stored: Vec<_> = order
        .iter()
        .map(|&axis| array.shape[axis] << usize::from(is_sparse && axis == rank - 1))
        .collect();
    let root = b.input(&name, *dtype, stored.clone()).unwrap();
    let copy = b.apply(Duplicate::Fresh, &[root]).unwrap();
    let back: Vec<_> = (0..rank)
        .map(|axis| order.iter().position(|&other| other == axis).unwrap())
        .collect();
    let mut view = b.transpose(copy, &back).unwrap();
    if is_sparse {
        view = b
            .slice(
                view,
                rank - 1,
                Cut {
                    start: (-1).into(),
                    end: i64::MIN.into(),
                    step: (-2).into(),
                },
            )
            .unwrap();
    }
    let mut tensor = Tensor::zeros(*dtype, &stored).unwrap();
    tensor.edit_bytes(|bytes| {
        bytes.fill(0xFF);
        for (start, &value) in starts(b.value(view), &array.shape).zip(&array.values) {
            bytes[start..][..dtype.bytes()].copy_from_slice(&dtype.encode(value)[..dtype.bytes()]);
        }
    });
    ((name, tensor), view)
}
