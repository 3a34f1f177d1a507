//! Makes, hands over and frees the values of the counted store.

use tenure_graph::ValueId;
use tenure_plan::{Command, Count};

use super::Machine;
use crate::host::{Counted, Raw, allowance_of};
use crate::program::Move;
use crate::tables::Slot;
use crate::tensor::Lengths;
use crate::{Allowance, Backend, Error, Handle, Kind, Program, StoreError};

impl<B: Backend> Machine<'_, B> {
    pub(super) fn count(&mut self, program: &Program<B>, counts: &[Count]) -> Result<(), Error> {
        counts.iter().try_for_each(|&count| match count {
            Count::Retain(value) => self.store.retain(self.handle(program, value)?),
            Count::Release(value) => self.store.release(self.handle(program, value)?),
        })?;
        Ok(())
    }

    pub(super) fn launch_counted(
        &mut self,
        program: &Program<B>,
        call: usize,
        command: &Command,
    ) -> Result<(), Error> {
        let tables = &program.tables;
        let spec = &tables.calls[call];
        let taken = if command.extends {
            self.take_over(program, call)?
        } else {
            None
        };
        for &result in &spec.results[usize::from(taken.is_some())..] {
            let value = tables.value(result);
            let Some(slot) = value.slot.filter(|_| value.counted) else {
                continue;
            };
            let elements = self.frame.evaluate(tables, result)?;
            let mut draft = Counted::obtain(
                &self.store,
                allowance::<B>(&mut self.queue),
                value.dtype,
                elements,
            )?;
            self.frame.place(slot, draft.raw());
            self.drafts.push((slot, draft));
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
            let result = self.handle(program, spec.results[0])?;
            self.store.retain(result)?;
            self.handles[slot] = Some(result);
        }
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
        self.moving.clear();
        for Move { from, symbols, .. } in moves {
            self.frame.evaluate(tables, *from)?;
            let shape = self.frame.view(tables, *from).shape;
            let lengths: Lengths = symbols.iter().map(|&(axis, _)| shape[axis]).collect();
            let slot = tables.value(*from).slot;
            self.moving.push((
                slot.and_then(|slot| self.handles[slot]),
                slot.map_or(Raw::NONE, |slot| self.frame.raws[slot]),
                lengths,
            ));
        }
        for (Move { to, symbols, .. }, (handle, raw, lengths)) in moves.iter().zip(&self.moving) {
            if let Some(slot) = tables.value(*to).slot.filter(|_| tables.value(*to).counted) {
                self.handles[slot] = *handle;
                self.frame.place(slot, *raw);
            }
            for (&(_, symbol), &length) in symbols.iter().zip(lengths) {
                self.frame.set_symbol(tables, symbol, length as i64);
            }
        }
        Ok(())
    }

    fn handle(&self, program: &Program<B>, value: ValueId) -> Result<Handle, StoreError> {
        program
            .tables
            .value(value)
            .slot
            .and_then(|slot| self.handles[slot])
            .ok_or(StoreError::StaleHandle)
    }
}

fn allowance<B: Backend>(queue: &mut B::Queue) -> &mut Allowance {
    allowance_of::<B>(queue).expect("a program has counted values only on the host")
}
