//! An interpreter for formulas that takes each step on a whole chunk of elements.

use crate::dtype::DType;
use crate::error::{Error, Outcome};
use crate::formula::{Binary, Formula, Step, Term, Unary};
use crate::lanes::{Lane, cast, is_nan, lane_bytes, map, with_lane, zip};
use crate::simd::WIDTH;
use crate::slices::{elements, elements_mut};

/// More would push the registers of a short formula out of the first-level cache.
const LONGEST_CHUNK: usize = 512;

/// What an operand's step holds after it was asked for a chunk.
pub enum Loaded<'a> {
    /// Lanes that were written to its register.
    Register,
    /// Lanes that were written to its register, and that are the same for every chunk.
    Uniform,
    /// Lanes that lie elsewhere.
    At(&'a [u8]),
}

/// The value of a step: the bytes of the lanes that compute `dtype`.
#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

/// A formula with a register for each step.
pub struct Evaluator<'a> {
    steps: &'a [Step],
    registers: &'a mut [u8],
    chunk: usize,
    /// The bytes from one register to the next.
    pitch: usize,
    /// A bit for each step whose register is the same for every chunk, and how many lanes those hold.
    invariant: u32,
    invariant_lanes: usize,
}

type Task<'a> = &'a mut dyn FnMut(&mut Evaluator<'_>) -> Outcome;

#[repr(align(64))]
struct Registers<const WORDS: usize>([u64; WORDS]);

impl Evaluator<'_> {
    /// Lends `task` an evaluator for about `count` elements. Its registers are on the stack, and few for a
    /// small tensor, where clearing them would be most of the work.
    pub fn with(formula: &Formula, count: usize, task: Task<'_>) -> Outcome {
        let steps = formula.steps();
        match count.saturating_mul(steps.len()) {
            ..=96 => Self::lend::<96>(steps, task),
            97..=1024 => Self::lend::<384>(steps, task),
            1025..=4096 => Self::lend::<1024>(steps, task),
            _ => Self::lend::<3072>(steps, task),
        }
    }

    // Inlined, the caller's frame would always be the largest of them.
    #[inline(never)]
    fn lend<const WORDS: usize>(steps: &[Step], task: Task<'_>) -> Outcome {
        let widest = steps
            .iter()
            .map(|step| lane_bytes(step.dtype))
            .fold(0, usize::max);
        let most = (WORDS * size_of::<u64>() / widest / steps.len()).min(LONGEST_CHUNK);
        let chunk = if most < WIDTH {
            most
        } else {
            most / WIDTH * WIDTH
        };

        let mut registers = Registers([0; WORDS]);
        task(&mut Evaluator {
            steps,
            registers: bytemuck::cast_slice_mut(&mut registers.0),
            chunk,
            pitch: chunk * widest,
            invariant: 0,
            invariant_lanes: 0,
        })
    }

    /// The most elements for one call of [`Evaluator::run`].
    pub fn chunk(&self) -> usize {
        self.chunk
    }

    /// The lanes of the result for `count` elements. `load` is given an operand and a register for it.
    pub fn run<'r, 'a: 'r>(
        &'r mut self,
        count: usize,
        mut load: impl FnMut(usize, &mut [u8]) -> Loaded<'a>,
    ) -> Result<&'r [u8], Error> {
        // What was filled for a shorter chunk must be filled again.
        if count > self.invariant_lanes {
            self.invariant = 0;
            self.invariant_lanes = count;
        }
        let steps = self.steps;
        let pitch = self.pitch;
        let span = |step: usize| step * pitch..step * pitch + count * lane_bytes(steps[step].dtype);

        let mut elsewhere = [None; Formula::MAX_STEPS];
        for (index, &step) in steps.iter().enumerate() {
            if self.invariant >> index & 1 == 1 {
                continue;
            }
            let own = span(index);
            let (earlier, out) = self.registers[..own.end].split_at_mut(own.start);
            let mut is_uniform = matches!(step.term, Term::Literal(_));
            if let Term::Operand(operand) = step.term {
                match load(operand.into(), out) {
                    Loaded::Register => {}
                    Loaded::Uniform => is_uniform = true,
                    Loaded::At(lanes) => elsewhere[index] = Some(lanes),
                }
            } else {
                let lanes = |step: usize| Lanes {
                    dtype: steps[step].dtype,
                    bytes: elsewhere[step].unwrap_or_else(|| &earlier[span(step)]),
                };
                take_step(step, lanes, out)?;
            }
            if is_uniform && count == self.invariant_lanes {
                self.invariant |= 1 << index;
            }
        }

        let last = steps.len() - 1;
        Ok(elsewhere[last].unwrap_or(&self.registers[span(last)]))
    }

    /// Replaces each of `lanes` by a formula of one operand.
    pub fn apply<L: Lane>(&mut self, lanes: &mut [L]) -> Outcome {
        for lanes in lanes.chunks_mut(self.chunk) {
            let result = self.run(lanes.len(), |_, register| {
                register.copy_from_slice(bytemuck::cast_slice(lanes));
                Loaded::Register
            })?;
            lanes.copy_from_slice(elements(result));
        }
        Ok(())
    }
}

/// Takes one step that is not an operand, given the values of `earlier` steps.
#[inline]
pub fn take_step<'a>(step: Step, earlier: impl Fn(usize) -> Lanes<'a>, out: &mut [u8]) -> Outcome {
    let dtype = step.dtype;
    match step.term {
        Term::Operand(_) => unreachable!("operands are loaded"),
        Term::Literal(value) if dtype == DType::F64 => elements_mut(out).fill(value),
        Term::Literal(value) => elements_mut(out).fill(value as f32),
        Term::Cast(x) => {
            let x = earlier(x.into());
            cast(x.dtype, x.bytes, dtype, out);
        }
        Term::Unary(function, x) => {
            let x = earlier(x.into());
            with_lane!(x.dtype, L => unary::<L>(function, x, out));
        }
        Term::Binary(function, a, b) => {
            let a = earlier(a.into());
            let b = earlier(b.into());
            with_lane!(a.dtype, L => binary::<L>(function, a, b, out)?);
        }
        Term::Select(condition, a, b) => {
            let condition = elements(earlier(condition.into()).bytes);
            let a = earlier(a.into()).bytes;
            let b = earlier(b.into()).bytes;
            with_lane!(dtype, L => select::<L>(condition, elements(a), elements(b), elements_mut(out)));
        }
    }
    Ok(())
}

#[inline]
fn unary<L: Lane>(function: Unary, x: Lanes<'_>, out: &mut [u8]) {
    let lanes = elements::<L>(x.bytes);
    match function {
        Unary::IsNan => map(lanes, elements_mut(out), |x| i64::from(is_nan(x))),
        _ => L::unary(function, x.dtype, lanes, elements_mut(out)),
    }
}

#[inline]
fn binary<L: Lane>(function: Binary, a: Lanes<'_>, b: Lanes<'_>, out: &mut [u8]) -> Outcome {
    let dtype = a.dtype;
    let a = elements::<L>(a.bytes);
    let b = elements::<L>(b.bytes);
    match function {
        Binary::Equal => zip(a, b, elements_mut(out), |a, b| i64::from(a == b)),
        Binary::Less => zip(a, b, elements_mut(out), |a, b| {
            i64::from(a.ordered(dtype) < b.ordered(dtype))
        }),
        Binary::LessOrEqual => zip(a, b, elements_mut(out), |a, b| {
            i64::from(a.ordered(dtype) <= b.ordered(dtype))
        }),
        _ => return L::binary(function, dtype, a, b, elements_mut(out)),
    }
    Ok(())
}

fn select<L: Lane>(condition: &[i64], a: &[L], b: &[L], out: &mut [L]) {
    for (((out, &condition), &a), &b) in out.iter_mut().zip(condition).zip(a).zip(b) {
        // A mask is data, so a branch on it would often be mispredicted.
        *out = core::hint::select_unpredictable(condition as u32 != 0, a, b);
    }
}
