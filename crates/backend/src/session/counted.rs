//! Makes, hands over and frees the values of the counted store.

use tenure_graph::ValueId;
use tenure_plan::Count;

use super::Machine;
use crate::host::{Counted, Raw};
use crate::program::Move;
use crate::tensor::Lengths;
use crate::{Backend, Error, Handle, Kind, Program, StoreError};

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
        extends: bool,
    ) -> Result<(), Error> {
        let (tables, spec) = (&program.tables, &program.tables.calls[call]);
        let mut drafted = 0;
        for &result in spec.results.iter().filter(|&&result| tables.value(result).counted) {
            let (elements, value) = (self.frame.evaluate(tables, result)?, tables.value(result));
            let grown = if extends { self.grow(program, spec.operands[0], elements)? } else { None };
            let mut draft = grown.map_or_else(|| Counted::obtain(&self.store, value.dtype, elements), Ok)?;
            drafted += draft.bytes();
            self.store.make_room(drafted)?;
            let slot = value.slot.ok_or(StoreError::StaleHandle)?;
            self.frame.place(slot, draft.raw());
            self.drafts.push((slot, draft));
        }
        self.launch(program, call..call + 1)?;
        for (slot, draft) in self.drafts.drain(..) {
            self.handles[slot] = Some(self.store.insert(draft)?);
        }
        // An operand that became the result still has its release to come, which this pays for.
        if let Some(slot) = tables.value(spec.operands.first().copied().unwrap_or(spec.results[0])).slot
            && extends
            && self.handles[slot].is_none()
        {
            let result = self.handle(program, spec.results[0])?;
            self.store.retain(result)?;
            self.handles[slot] = Some(result);
        }
        Ok(())
    }

    /// The block of `operand`, with room for `elements`, unless something else holds it too.
    fn grow(
        &mut self,
        program: &Program<B>,
        operand: ValueId,
        elements: usize,
    ) -> Result<Option<Counted>, Error> {
        let spec = program.tables.value(operand);
        let (Some(slot), Some(mut block)) =
            (spec.slot, self.store.take_unique(self.handle(program, operand)?)?)
        else {
            return Ok(None);
        };
        self.handles[slot] = None;
        block.grow(&self.store, spec.dtype, elements)?;
        self.frame.place(slot, block.raw());
        Ok(Some(block))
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
        program.tables.value(value).slot.and_then(|slot| self.handles[slot]).ok_or(StoreError::StaleHandle)
    }
}
