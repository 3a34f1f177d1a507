//! An interpreter for formulas that takes each step on a whole chunk of elements.

use std::ops::Range;

use tenure_graph::{Binary, DType, Formula, Step, Term, Unary};

use crate::Outcome;
use crate::lanes::{Lane, cast, is_nan, map, with_lane, zip};
use crate::simd::WIDTH;
use crate::tensor::{elements, elements_mut};

/// More would push the registers of a short formula out of the first-level cache.
const LONGEST_CHUNK: usize = 512;

/// The bytes of the lane that computes `dtype`.
pub fn lane_bytes(dtype: DType) -> usize {
    with_lane!(dtype, L => size_of::<L>())
}

/// What an operand's step holds after it was asked for a chunk.
pub enum Loaded<'a> {
    /// Lanes that were written to its register.
    Register,
    /// Lanes that were written to its register, and that are the same for every chunk.
    Uniform,
    /// Lanes that lie elsewhere.
    At(&'a [u8]),
}

/// A formula with a register for each step.
pub struct Machine<'a> {
    steps: &'a [Step],
    registers: &'a mut [u8],
    chunk: usize,
    /// The bytes from one register to the next.
    pitch: usize,
    /// A bit for each step whose register is the same for every chunk, and how many lanes those hold.
    settled: u32,
    settled_lanes: usize,
}

impl Machine<'_> {
    /// Lends `task` a machine for about `count` elements. Its registers are on the stack, and few for a
    /// small tensor, where clearing them would be most of the work.
    pub fn with(
        formula: &Formula,
        count: usize,
        task: &mut dyn FnMut(&mut Machine<'_>) -> Outcome,
    ) -> Outcome {
        #[repr(align(64))]
        struct Registers<const WORDS: usize>([u64; WORDS]);

        #[inline(never)]
        fn lend<const WORDS: usize>(
            steps: &[Step],
            task: &mut dyn FnMut(&mut Machine<'_>) -> Outcome,
        ) -> Outcome {
            let widest = steps
                .iter()
                .fold(0, |widest, step| lane_bytes(step.dtype).max(widest));
            let most = (WORDS * size_of::<u64>() / widest / steps.len()).min(LONGEST_CHUNK);
            let chunk = if most < WIDTH {
                most
            } else {
                most / WIDTH * WIDTH
            };
            let mut registers = Registers([0; WORDS]);
            let registers = bytemuck::cast_slice_mut(&mut registers.0);
            task(&mut Machine {
                steps,
                registers,
                chunk,
                pitch: chunk * widest,
                settled: 0,
                settled_lanes: 0,
            })
        }
        match count.saturating_mul(formula.steps().len()) {
            lanes if lanes <= 96 => lend::<96>(formula.steps(), task),
            lanes if lanes <= 1024 => lend::<384>(formula.steps(), task),
            _ => lend::<3072>(formula.steps(), task),
        }
    }

    /// The most elements for one call of [`Machine::run`].
    pub fn chunk(&self) -> usize {
        self.chunk
    }

    /// The lanes of the result for `count` elements. `load` is given an operand and a register for it.
    pub fn run<'r, 'a: 'r>(
        &'r mut self,
        count: usize,
        mut load: impl FnMut(usize, &mut [u8]) -> Loaded<'a>,
    ) -> Result<&'r [u8], crate::Fault> {
        if count > self.settled_lanes {
            (self.settled, self.settled_lanes) = (0, count);
        }
        let (steps, pitch) = (self.steps, self.pitch);
        let span = |step: usize| -> Range<usize> {
            let start = step * pitch;
            start..start + count * lane_bytes(steps[step].dtype)
        };
        let mut elsewhere = [None; Formula::MAX_STEPS];
        for (index, step) in steps.iter().enumerate() {
            if self.settled >> index & 1 == 1 {
                continue;
            }
            let own = span(index);
            let (earlier, out) = self.registers[..own.end].split_at_mut(own.start);
            let is_uniform = if let Term::Operand(operand) = step.term {
                let loaded = load(operand, out);
                if let Loaded::At(lanes) = loaded {
                    elsewhere[index] = Some(lanes);
                }
                matches!(loaded, Loaded::Uniform)
            } else {
                take(
                    steps,
                    index,
                    |step| elsewhere[step].unwrap_or_else(|| &earlier[span(step)]),
                    out,
                )?;
                matches!(step.term, Term::Literal(_))
            };
            self.settled |= u32::from(is_uniform && count == self.settled_lanes) << index;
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

/// Takes one step on plain elements that is not an operand. `lanes` gives the results of earlier steps.
pub fn take<'a>(
    steps: &[Step],
    index: usize,
    lanes: impl Fn(usize) -> &'a [u8],
    out: &mut [u8],
) -> Outcome {
    let Step { term, dtype } = steps[index];
    match term {
        Term::Operand(_) => unreachable!("operands are loaded"),
        Term::Literal(value) if dtype == DType::F64 => elements_mut(out).fill(value),
        Term::Literal(value) => elements_mut(out).fill(value as f32),
        Term::Cast(x) => cast(steps[x].dtype, lanes(x), dtype, out),
        Term::Unary(Unary::IsNan, x) => {
            with_lane!(steps[x].dtype, L => map(elements::<L>(lanes(x)), elements_mut(out), |x| i64::from(is_nan(x))));
        }
        Term::Unary(function, x) => {
            with_lane!(dtype, L => L::unary(function, dtype, elements(lanes(x)), elements_mut(out)));
        }
        Term::Binary(function @ (Binary::Equal | Binary::Less | Binary::LessOrEqual), a, b) => {
            let (dtype, a, b) = (steps[a].dtype, lanes(a), lanes(b));
            with_lane!(dtype, L => compare::<L>(function, dtype, elements(a), elements(b), elements_mut(out)));
        }
        Term::Binary(function, a, b) => {
            let (a, b) = (lanes(a), lanes(b));
            with_lane!(dtype, L => L::binary(function, dtype, elements(a), elements(b), elements_mut(out))?);
        }
        Term::Select(condition, a, b) => {
            let (condition, a, b) = (elements(lanes(condition)), lanes(a), lanes(b));
            with_lane!(dtype, L => select::<L>(condition, elements(a), elements(b), elements_mut(out)));
        }
    }
    Ok(())
}

fn compare<L: Lane>(function: Binary, dtype: DType, a: &[L], b: &[L], out: &mut [i64]) {
    match function {
        Binary::Equal => zip(a, b, out, |a, b| (a == b).into()),
        Binary::Less => zip(a, b, out, |a, b| {
            (a.ordered(dtype) < b.ordered(dtype)).into()
        }),
        _ => zip(a, b, out, |a, b| {
            (a.ordered(dtype) <= b.ordered(dtype)).into()
        }),
    }
}

fn select<L: Lane>(condition: &[i64], a: &[L], b: &[L], out: &mut [L]) {
    for (((out, &condition), &a), &b) in out.iter_mut().zip(condition).zip(a).zip(b) {
        *out = std::hint::select_unpredictable(condition as u32 != 0, a, b);
    }
}
