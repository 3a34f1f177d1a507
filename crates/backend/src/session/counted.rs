//! Makes, hands over and frees the values of the counted store.

use tenure_graph::ValueId;
use tenure_plan::{Command, Count};

use super::executor::{Executor, InTransit};
use crate::host::{Raw, Storage, allowance_of};
use crate::instruction::Move;
use crate::tables::Slot;
use crate::{Allowance, Backend, Error, Handle, Kind, Program, StoreError};

impl<B: Backend> Executor<'_, B> {
    pub(super) fn count(&mut self, program: &Program<B>, counts: &[Count]) -> Result<(), Error> {
        for &count in counts {
            match count {
                Count::Retain(value) => self.store.retain(self.handle(program, value)?)?,
                Count::Release(value) => self.store.release(self.handle(program, value)?)?,
            }
        }
        Ok(())
    }

    pub(super) fn launch_counted(
        &mut self,
        program: &Program<B>,
        call: usize,
        command: &Command,
    ) -> Result<(), Error> {
        let results = &program.tables.calls[call].results;
        let taken = if command.extends {
            self.take_over(program, call)?
        } else {
            None
        };
        let undrafted = if taken.is_some() {
            &results[1..]
        } else {
            &results[..]
        };
        for &result in undrafted {
            self.draft(program, result)?;
        }

        self.launch(program, call..call + 1)?;

        // The store counts the drafts from here on, even if there was nothing to launch.
        allowance::<B>(&mut self.queue).reset();
        for (slot, mut draft) in self.drafts.drain(..) {
            draft.measure();
            self.handles[slot] = Some(self.store.insert(draft)?);
        }

        // An operand that became the result still has its release to come, which this pays for.
        if let Some(slot) = taken {
            let result = self.handle(program, results[0])?;
            self.store.retain(result)?;
            self.handles[slot] = Some(result);
        }
        Ok(())
    }

    /// Gives `result` storage for a kernel to write, if it is counted.
    fn draft(&mut self, program: &Program<B>, result: ValueId) -> Result<(), Error> {
        let spec = program.tables.value(result);
        let Some(slot) = spec.counted_slot() else {
            return Ok(());
        };
        let elements = self.frame.evaluate(&program.tables, result)?;
        let allowance = allowance::<B>(&mut self.queue);
        let mut draft = Storage::obtain(&self.store, allowance, spec.dtype, elements)?;
        self.frame.place(slot, draft.raw());
        self.drafts.push((slot, draft));
        Ok(())
    }

    /// Drafts a call's first result in the block of its first operand, unless something else holds that too.
    /// Returns the operand's slot if it did.
    fn take_over(&mut self, program: &Program<B>, call: usize) -> Result<Option<Slot>, Error> {
        let tables = &program.tables;
        let operand = tables.calls[call].operands[0];
        let result = tables.calls[call].results[0];
        let Some((from, to)) = tables.value(operand).slot.zip(tables.value(result).slot) else {
            return Ok(None);
        };
        let kept = self.frame.confirm(tables, operand)?;
        let elements = self.frame.evaluate(tables, result)?;
        let Some(mut block) = self.store.take_unique(self.handle(program, operand)?)? else {
            return Ok(None);
        };

        let allowance = allowance::<B>(&mut self.queue);
        allowance.charge(block.bytes())?;
        block.grow(allowance, tables.value(result).dtype, kept, elements)?;
        let raw = block.raw();
        self.frame.place(from, raw);
        self.frame.place(to, raw);
        self.drafts.push((to, block));
        Ok(Some(from))
    }

    /// Frees every counted value, and those that a kernel was still writing.
    pub(super) fn release_counted(&mut self) {
        self.drafts.clear();
        self.store.release_all();
        if let Some(allowance) = allowance_of::<B>(&mut self.queue) {
            allowance.reset();
        }
    }

    /// Hands values over all at once, since they may trade places.
    pub(super) fn hand_over(&mut self, program: &Program<B>, moves: &[Move]) -> Result<(), Error> {
        let tables = &program.tables;
        self.in_transit.clear();
        for Move { from, symbols, .. } in moves {
            self.frame.evaluate(tables, *from)?;
            let shape = self.frame.view(tables, *from).shape;
            let lengths = symbols.iter().map(|target| shape[target.axis]).collect();
            self.in_transit.push(match tables.value(*from).slot {
                Some(slot) => InTransit {
                    handle: self.handles[slot],
                    raw: self.frame.raws[slot],
                    lengths,
                },
                None => InTransit {
                    handle: None,
                    raw: Raw::NONE,
                    lengths,
                },
            });
        }

        for (Move { to, symbols, .. }, value) in moves.iter().zip(&self.in_transit) {
            if let Some(slot) = tables.value(*to).counted_slot() {
                self.handles[slot] = value.handle;
                self.frame.place(slot, value.raw);
            }
            for (target, &length) in symbols.iter().zip(&value.lengths) {
                self.frame.set_symbol(tables, target.symbol, length as i64);
            }
        }
        Ok(())
    }

    fn handle(&self, program: &Program<B>, value: ValueId) -> Result<Handle, StoreError> {
        let slot = program
            .tables
            .value(value)
            .slot
            .ok_or(StoreError::StaleHandle)?;
        self.handles[slot].ok_or(StoreError::StaleHandle)
    }
}

fn allowance<B: Backend>(queue: &mut B::Queue) -> &mut Allowance {
    allowance_of::<B>(queue).expect("a program has counted values only on the host")
}
