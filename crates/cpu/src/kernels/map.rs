//! A formula at each position of broadcast operands.

use smallvec::SmallVec;
use tenure_graph::ops::Map;
use tenure_graph::{DType, Formula, Node, Term, Unary};

use super::{Kernel, text};
use crate::Outcome;
use crate::call::{Call, Operands};
use crate::lanes::{Lane, with_lane};
use crate::machine::{Loaded, Machine, lane_bytes, take};
use crate::tensor::{Reader, Source, elements, elements_mut, pieces};

pub type Readers<'a> = SmallVec<[Reader<'a>; Formula::MAX_STEPS]>;

impl Kernel for Map {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let (formula, operands, dtype) = (&self.0, &call.operands, call.result.dtype);
        if !is_plain(formula) {
            return text::run(formula, call);
        }
        if call.result.bytes.len() == dtype.bytes() {
            return scalar(formula, operands, dtype, call.result.bytes);
        }
        let mut readers = Readers::new();
        add_readers(&call, &mut readers);
        let work = formula.steps().iter().map(|step| cost(step.term)).sum();
        call.team
            .share_items(call.result.bytes, dtype.bytes(), work, &|first, out| {
                Machine::with(formula, out.len() / dtype.bytes(), &mut |machine| {
                    for part in pieces(out.len() / dtype.bytes(), machine.chunk()) {
                        let out = &mut out[part.start * dtype.bytes()..part.end * dtype.bytes()];
                        let lanes = machine.run(part.len(), |operand, register| {
                            if operands.tensor(operand).is_in_result() {
                                widen(
                                    Source {
                                        dtype: readers[operand].source.dtype,
                                        bytes: out,
                                    },
                                    0,
                                    register,
                                )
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

    fn works_in_place(&self, _: Node<'_>, _: usize) -> bool {
        is_plain(&self.0)
    }
}

fn is_plain(formula: &Formula) -> bool {
    formula.steps().iter().all(|step| step.dtype.is_plain())
}

/// Roughly the multiply-adds that a step takes as long as.
fn cost(term: Term) -> usize {
    use Unary::*;
    match term {
        Term::Unary(Log | Sin | Cos, _) => 128,
        Term::Unary(Exp | Erf | Tanh | Sigmoid | Gelu | GeluTanh, _) => 16,
        _ => 2,
    }
}

/// A reader for each operand, in the order in which the result lies.
pub fn add_readers<'a>(call: &Call<'a>, readers: &mut Readers<'a>) {
    let order = call.result.order();
    for tensor in (0..call.operands.count()).map(|index| call.operands.tensor(index)) {
        readers.push(tensor.along(tensor.broadcast(call.result.shape, order.iter().copied())));
    }
}

/// One element needs no walk, which matters to a loop over scalars.
fn scalar(formula: &Formula, operands: &Operands<'_>, dtype: DType, out: &mut [u8]) -> Outcome {
    let (steps, mut cells) = (formula.steps(), [0_u64; Formula::MAX_STEPS]);
    for (index, step) in steps.iter().enumerate() {
        let (earlier, rest) = cells.split_at_mut(index);
        let cell = &mut bytemuck::bytes_of_mut(&mut rest[0])[..lane_bytes(step.dtype)];
        let Term::Operand(operand) = step.term else {
            take(
                steps,
                index,
                |step| &bytemuck::bytes_of(&earlier[step])[..lane_bytes(steps[step].dtype)],
                cell,
            )?;
            continue;
        };
        let tensor = operands.tensor(operand);
        let element = if tensor.is_in_result() {
            &*out
        } else {
            tensor.source.slice(tensor.offset, 1)
        };
        match (element.len(), cell.len()) {
            (4, 4) => cell[..4].copy_from_slice(&element[..4]),
            (8, 8) => cell[..8].copy_from_slice(&element[..8]),
            _ => with_lane!(step.dtype, L => L::widen(step.dtype, element, elements_mut(cell))),
        }
    }
    let lane = &bytemuck::bytes_of(&cells[steps.len() - 1])[..lane_bytes(dtype)];
    match (lane.len(), out.len()) {
        (4, 4) => out[..4].copy_from_slice(&lane[..4]),
        (8, 8) => out[..8].copy_from_slice(&lane[..8]),
        _ => with_lane!(dtype, L => L::narrow(dtype, elements(lane), out)),
    }
    Ok(())
}

/// Fills a register from adjacent elements.
pub fn widen(source: Source<'_>, position: isize, register: &mut [u8]) -> Loaded<'static> {
    let bytes = source.slice(position, register.len() / lane_bytes(source.dtype));
    with_lane!(source.dtype, L => L::widen(source.dtype, bytes, elements_mut(register)));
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
