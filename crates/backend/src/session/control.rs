//! Carries out the commands in order, following branches and loops.

use std::ops::Range;
use std::time::Instant;

use tenure_graph::ops::Loop;
use tenure_graph::{Node, Op, ValueId};

use super::executor::{Executor, LoopCounter};
use crate::instruction::{Condition, Instruction};
use crate::tables::Slot;
use crate::{Backend, Error, Fault, Program, Wave};

/// The most bytes that the host reads for one command: 64 dimensions.
const MAX_INSPECTED: usize = 64 * size_of::<i64>();

impl<B: Backend> Executor<'_, B> {
    pub(super) fn execute(&mut self, program: &Program<B>) -> Result<(), Error> {
        let commands = &program.plan.commands;
        let mut at = 0;
        loop {
            if !self.is_committed {
                self.canceller.check()?;
            }
            self.count(program, &commands[at].counts.before)?;
            let Some(node) = commands[at].action.node() else {
                return Ok(());
            };

            let done = self.carry_out(program, at, program.plan.graph.node(node))?;
            self.count(program, &commands[done].counts.after)?;
            // Nothing dies on the jump back to a loop's start.
            if self.poisons && done >= at {
                self.poison(program, at..=done);
            }
            at = done + 1;
        }
    }

    /// Carries out the command `at`. Returns the one that control goes on below.
    fn carry_out(
        &mut self,
        program: &Program<B>,
        at: usize,
        node: Node<'_>,
    ) -> Result<usize, Error> {
        match &program.instructions[at] {
            Instruction::Wave(calls) => {
                self.launch(program, calls.clone())?;
                Ok(at + calls.len() - 1)
            }
            Instruction::Counted(call) => {
                self.launch_counted(program, *call, &program.plan.commands[at])?;
                Ok(at)
            }
            Instruction::Upload => {
                self.load_to_device(program, node)?;
                Ok(at)
            }
            Instruction::Inspect | Instruction::Return => {
                self.inspect(program, node)?;
                Ok(at)
            }
            Instruction::If { otherwise } => {
                let holds = self.holds(program, node.operand(0).id())?;
                Ok(if holds { at } else { *otherwise })
            }
            Instruction::Else { end, moves } => {
                self.hand_over(program, moves)?;
                Ok(*end)
            }
            Instruction::EndIf { moves } => {
                self.hand_over(program, moves)?;
                Ok(at)
            }
            Instruction::Loop { end, moves } => {
                self.hand_over(program, moves)?;
                self.loops[at] = LoopCounter {
                    iteration: 0,
                    trips: self.trips(node)?,
                };
                self.iterate(program, node, at..*end, Condition::Unknown)
            }
            Instruction::EndLoop {
                start,
                moves,
                condition,
                ..
            } => {
                self.hand_over(program, moves)?;
                self.loops[*start].iteration += 1;
                self.iterate(program, node, *start..at, *condition)
            }
        }
    }

    pub(super) fn launch(
        &mut self,
        program: &Program<B>,
        calls: Range<usize>,
    ) -> Result<(), Error> {
        if self.times.is_empty() {
            self.launch_wave(program, calls)
        } else {
            self.launch_timed(program, calls)
        }
    }

    /// Launches the calls one at a time and waits for each, since a device's work is asynchronous.
    fn launch_timed(&mut self, program: &Program<B>, calls: Range<usize>) -> Result<(), Error> {
        for call in calls {
            let start = Instant::now();
            self.launch_wave(program, call..call + 1)?;
            program.backend.finish(&mut self.queue, &mut [])?;
            self.times[call] += start.elapsed();
        }
        Ok(())
    }

    fn launch_wave(&mut self, program: &Program<B>, calls: Range<usize>) -> Result<(), Error> {
        self.ready.clear();
        for call in calls {
            if self.frame.prepare(&program.tables, call)? {
                self.ready.push(call);
                if program.tables.calls[call].is_undoable {
                    self.undoable.push(call);
                }
            }
        }
        if self.ready.is_empty() {
            return Ok(());
        }

        let range_of = |slot: Slot| self.pool.region(self.tensors[slot]?).ok();
        let wave = Wave {
            tables: &program.tables,
            frame: &self.frame,
            kernels: &program.kernels,
            calls: &self.ready,
            range_of: &range_of,
        };
        program.backend.launch(&mut self.queue, wave)
    }

    /// Starts the next iteration of the loop between these markers, or leaves it. Returns the marker that control
    /// goes on below.
    fn iterate(
        &mut self,
        program: &Program<B>,
        node: Node<'_>,
        markers: Range<usize>,
        condition: Condition,
    ) -> Result<usize, Error> {
        let LoopCounter { iteration, trips } = self.loops[markers.start];
        if let Op::Tiles(tiles) = node.op() {
            if iteration >= trips {
                return Ok(markers.end);
            }
            self.frame
                .enter_tile(&program.tables, node.name(), tiles, iteration)?;
            return Ok(markers.start);
        }
        // A body's parameters are the counter, the condition, and then the carried values.
        let parameters = &node.regions()[0].parameters;

        let goes_on = iteration < trips
            && (condition == Condition::StillTrue || self.holds(program, parameters[1])?);
        if goes_on {
            let counter = parameters[0];
            if program.tables.value(counter).slot.is_some() {
                self.put(program, counter, &iteration.to_le_bytes())?;
            }
            return Ok(markers.start);
        }

        if let Instruction::EndLoop { exits, .. } = &program.instructions[markers.end] {
            self.hand_over(program, exits)?;
        }
        Ok(markers.end)
    }

    fn trips(&self, node: Node<'_>) -> Result<i64, Error> {
        let trips = match node.op() {
            Op::Loop(Loop { trips: Some(trips) }) => trips,
            Op::Tiles(tiles) => &tiles.trips,
            _ => return Ok(i64::MAX),
        };
        trips
            .eval(self.frame.symbols())
            .ok_or_else(|| Error::Kernel {
                node: node.name().into(),
                fault: Fault::Other(format!("{trips} overflows")),
            })
    }

    fn holds(&mut self, program: &Program<B>, condition: ValueId) -> Result<bool, Error> {
        let mut byte = [0];
        self.fetch(program, condition, &mut byte)?;
        Ok(byte[0] != 0)
    }

    fn inspect(&mut self, program: &Program<B>, node: Node<'_>) -> Result<(), Error> {
        match node.op() {
            Op::ReadDims(read) if !read.0.is_empty() => {
                let operand = node.operand(0);
                let dtype = operand.dtype();
                let mut buffer = [0; MAX_INSPECTED];
                let elements = &mut buffer[..read.0.len() * dtype.bytes()];
                self.fetch(program, operand.id(), elements)?;

                for (symbol, element) in read.0.iter().zip(elements.chunks(dtype.bytes())) {
                    let length = dtype.read_integer(element).unwrap_or(i64::MAX);
                    // Buffers and scratch are sized for the symbol's range.
                    if !symbol.allows(length) {
                        return Err(Error::out_of_range(symbol, length));
                    }
                    self.frame
                        .set_symbol(&program.tables, symbol.index(), length);
                }
                Ok(())
            }
            Op::Commit(_) => {
                program.backend.finish(&mut self.queue, &mut [])?;
                self.is_committed = true;
                Ok(())
            }
            Op::Fail(fail) => Err(Error::Unworkable(fail.0.clone())),
            Op::Require(require) => self.frame.require(node.name(), &require.0),
            _ => Ok(()),
        }
    }
}
