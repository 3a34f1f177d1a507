//! A formula at each position of broadcast operands.

use arrayvec::ArrayVec;

use super::chain::Chain;
use crate::dtype::DType;
use crate::error::{Error, Outcome};
use crate::evaluator::{Evaluator, Loaded};
use crate::formula::{Formula, Term, Unary};
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{Lane, lane_bytes, with_lane};
use crate::scalar::Scalar;
use crate::slices::{elements, elements_mut, pieces};
use crate::tensor::{Reader, Source, Tensor};

/// Evaluates a formula for each element of a result in any order of axes. Any operand may lie in the result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Map(pub Formula);

impl Kernel for Map {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        if arguments.result.bytes.len() == arguments.result.dtype.bytes() {
            self.run_scalar(|index| arguments.operands[index], arguments.result.bytes)
        } else {
            self.run_chunks(arguments)
        }
    }
}

impl Map {
    /// As [`Kernel::run`], for a result of one element, whose bytes are `out`. It needs no walk and no list of
    /// operands, which matters to a loop over scalars.
    #[inline]
    pub fn run_scalar<'a>(
        &self,
        operand: impl Fn(usize) -> Tensor<'a>,
        out: &mut [u8],
    ) -> Result<(), Error> {
        let mut values = ArrayVec::<Scalar, { Formula::MAX_STEPS }>::new();
        for &step in self.0.steps() {
            let value = if let Term::Operand(index) = step.term {
                let tensor = operand(index.into());
                let (bytes, position) = if tensor.in_result {
                    (&*out, 0)
                } else {
                    (tensor.source.bytes, tensor.offset)
                };
                Scalar::load(
                    Source {
                        dtype: step.dtype,
                        bytes,
                    },
                    position,
                )
            } else {
                Scalar::evaluate(step, |index| &values[index])?
            };
            values.push(value);
        }
        values[values.len() - 1].store(out);
        Ok(())
    }

    fn run_chunks(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let dtype = result.dtype;
        let size = dtype.bytes();
        let work = self.0.steps().iter().map(|step| cost(step.term)).sum();

        // Operands are read in the order in which the result lies, so that it is written in one run.
        let order = result.order();
        let mut readers = ArrayVec::<Reader<'_>, { Formula::MAX_STEPS }>::new();
        for tensor in operands {
            readers.push(tensor.broadcast_along(result.shape, order.clone()));
        }
        let chain = Chain::new(&self.0, operands, &readers);

        team.share_items(result.bytes, size, work, &|first, out| {
            if let Some(chain) = &chain {
                chain.compute(first, elements_mut(out));
                return Ok(());
            }
            let count = out.len() / size;
            Evaluator::with(&self.0, count, &mut |evaluator| {
                for part in pieces(count, evaluator.chunk()) {
                    let out = &mut out[part.start * size..part.end * size];
                    let lanes = evaluator.run(part.len(), |operand, register| {
                        if operands[operand].in_result {
                            load_from_result(operands[operand].source.dtype, out, register)
                        } else {
                            load(&readers[operand], first + part.start, register)
                        }
                    })?;
                    with_lane!(dtype, L => L::narrow(dtype, elements(lanes), out));
                }
                Ok(())
            })
        })
    }
}

/// Roughly the multiply-adds that a step takes as long as.
fn cost(term: Term) -> usize {
    use Unary::*;
    match term {
        // These have no vector form.
        Term::Unary(Expm1 | Log | Log1p | Atan, _) => 128,
        Term::Unary(Exp | Sin | Cos | Erf | Tanh | Sigmoid | Gelu | GeluTanh, _) => 16,
        _ => 2,
    }
}

/// Always a copy, since the result's bytes are written while the lanes are still read.
fn load_from_result(dtype: DType, bytes: &[u8], register: &mut [u8]) -> Loaded<'static> {
    let count = register.len() / lane_bytes(dtype);
    let bytes = &bytes[..count * dtype.bytes()];
    with_lane!(dtype, L => L::widen(dtype, bytes, elements_mut(register)));
    Loaded::Register
}

fn load<'a>(reader: &Reader<'a>, first: usize, register: &mut [u8]) -> Loaded<'a> {
    let dtype = reader.source.dtype;
    if dtype.bytes() == lane_bytes(dtype)
        && let Some(lanes) = reader.adjacent(first, register.len() / dtype.bytes())
    {
        return Loaded::At(lanes);
    }
    with_lane!(dtype, L => reader.read::<L>(first, elements_mut(register)));
    if reader.walk.is_uniform() {
        Loaded::Uniform
    } else {
        Loaded::Register
    }
}
