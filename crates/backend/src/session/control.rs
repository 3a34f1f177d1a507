//! Steps through the commands.

use std::ops::Range;
use std::time::Instant;

use tenure_graph::{Node, Op, ValueId};

use super::Machine;
use crate::program::Step;
use crate::tables::Slot;
use crate::{Backend, Error, Program, Wave};

/// The most bytes that the host reads for one command: 64 dimensions.
const MAX_INSPECTED: usize = 64 * size_of::<i64>();

impl<B: Backend> Machine<'_, B> {
    pub(super) fn execute(&mut self, program: &Program<B>) -> Result<(), Error> {
        let commands = &program.plan.commands;
        let mut at = 0;
        loop {
            self.canceller.check()?;
            self.count(program, &commands[at].counts.before)?;
            let Some(node) = commands[at].action.node() else {
                return Ok(());
            };
            let done = self.step(program, at, program.plan.graph.node(node))?;
            self.count(program, &commands[done].counts.after)?;
            if self.poisons && done >= at {
                self.poison(program, at..=done);
            }
            at = done + 1;
        }
    }

    /// Carries out a command. Returns the one that control goes on below.
    fn step(&mut self, program: &Program<B>, at: usize, node: Node<'_>) -> Result<usize, Error> {
        match &program.steps[at] {
            Step::Wave(calls) => self
                .launch(program, calls.clone())
                .map(|()| at + calls.len() - 1),
            Step::Counted(call) => self
                .launch_counted(program, *call, &program.plan.commands[at])
                .map(|()| at),
            Step::Inspect | Step::Return => self.inspect(program, node).map(|()| at),
            Step::If { otherwise } => Ok(if self.holds(program, node.operand(0).id())? {
                at
            } else {
                *otherwise
            }),
            Step::Else { end, moves } => self.hand_over(program, moves).map(|()| *end),
            Step::EndIf { moves } => self.hand_over(program, moves).map(|()| at),
            Step::Loop { end, moves } => {
                self.hand_over(program, moves)?;
                self.loops[at] = (0, self.trips(node)?);
                self.iterate(program, node, at..*end, true)
            }
            Step::EndLoop {
                start,
                moves,
                tests,
                ..
            } => {
                self.hand_over(program, moves)?;
                self.loops[*start].0 += 1;
                self.iterate(program, node, *start..at, *tests)
            }
        }
    }

    pub(super) fn launch(
        &mut self,
        program: &Program<B>,
        mut calls: Range<usize>,
    ) -> Result<(), Error> {
        if self.times.is_empty() {
            return self.launch_wave(program, calls);
        }
        calls.try_for_each(|call| {
            let start = Instant::now();
            self.launch_wave(program, call..call + 1)?;
            program.backend.finish(&mut self.queue, &mut [])?;
            self.times[call] += start.elapsed();
            Ok(())
        })
    }

    fn launch_wave(&mut self, program: &Program<B>, calls: Range<usize>) -> Result<(), Error> {
        let Program {
            backend,
            tables,
            kernels,
            ..
        } = program;
        self.ready.clear();
        for call in calls {
            if self.frame.prepare(tables, call)? {
                self.ready.push(call);
            }
        }
        if self.ready.is_empty() {
            return Ok(());
        }
        let regions = |slot: Slot| self.pool.region(self.tensors[slot]?).ok();
        backend.launch(
            &mut self.queue,
            Wave {
                tables,
                frame: &self.frame,
                kernels,
                calls: &self.ready,
                regions: &regions,
            },
        )
    }

    /// Starts the next iteration of the loop between these markers, or leaves it.
    fn iterate(
        &mut self,
        program: &Program<B>,
        node: Node<'_>,
        markers: Range<usize>,
        tests: bool,
    ) -> Result<usize, Error> {
        let (index, trips) = self.loops[markers.start];
        let parameters = &node.regions()[0].parameters;
        if index < trips && (!tests || self.holds(program, parameters[1])?) {
            if program.tables.value(parameters[0]).slot.is_some() {
                self.put(program, parameters[0], &index.to_le_bytes())?;
            }
            return Ok(markers.start);
        }
        if let Step::EndLoop { exits, .. } = &program.steps[markers.end] {
            self.hand_over(program, exits)?;
        }
        Ok(markers.end)
    }

    fn trips(&self, node: Node<'_>) -> Result<i64, Error> {
        let Op::Loop(tenure_graph::ops::Loop { trips: Some(trips) }) = node.op() else {
            return Ok(i64::MAX);
        };
        let overflow = || Error::Kernel {
            node: node.name().into(),
            fault: crate::Fault::Other(format!("{trips} overflows")),
        };
        trips.eval(self.frame.symbols()).ok_or_else(overflow)
    }

    fn holds(&mut self, program: &Program<B>, condition: ValueId) -> Result<bool, Error> {
        let mut byte = [0];
        self.fetch(program, condition, &mut byte)
            .map(|()| byte[0] != 0)
    }

    fn inspect(&mut self, program: &Program<B>, node: Node<'_>) -> Result<(), Error> {
        match node.op() {
            Op::ReadDims(read) if !read.0.is_empty() => {
                let (operand, mut bytes) = (node.operand(0), [0; MAX_INSPECTED]);
                let dtype = operand.dtype();
                self.fetch(
                    program,
                    operand.id(),
                    &mut bytes[..read.0.len() * dtype.bytes()],
                )?;
                for (symbol, element) in read.0.iter().zip(bytes.chunks(dtype.bytes())) {
                    self.frame.set_symbol(
                        &program.tables,
                        symbol.index(),
                        dtype.read_integer(element).unwrap_or(i64::MAX),
                    );
                }
                Ok(())
            }
            Op::Fail(fail) => Err(Error::Unworkable(fail.0.clone())),
            Op::Require(require) => self.frame.require(node.name(), &require.0),
            _ => Ok(()),
        }
    }
}
