//! The host's own reads and writes of values, while no kernel runs.

use std::ops::RangeInclusive;

use tenure_graph::ValueId;
use tenure_plan::{BufferId, Home};

use super::executor::Executor;
use super::outputs::Outputs;
use crate::frame::Frame;
use crate::tables::Tables;
use crate::{
    Backend, Download, Elements, ElementsMut, Error, MemoryRange, Program, TensorId, TensorPool,
};

impl<B: Backend> Executor<'_, B> {
    /// Reads the first elements of a row-major value that the current command reads.
    pub(super) fn fetch(
        &mut self,
        program: &Program<B>,
        id: ValueId,
        to: &mut [u8],
    ) -> Result<(), Error> {
        let tables = &program.tables;
        self.frame.confirm(tables, id)?;
        if program.backend.is_host() {
            // SAFETY: the checker proves that what a command reads is alive, and no kernel is running.
            if let Elements::Bytes(bytes) = unsafe { dense_elements(&self.frame, tables, id) } {
                to.copy_from_slice(&bytes[..to.len()]);
            }
            return Ok(());
        }

        let dtype = tables.value(id).dtype;
        let from = dense_range(&self.pool, &self.tensors, &self.frame, tables, id);
        let mut download = from.map(|from| Download { from, dtype, to });
        program
            .backend
            .finish(&mut self.queue, download.as_mut_slice())
    }

    /// Writes all elements of an input or a loop's counter, which lies in the pool.
    pub(super) fn put(
        &mut self,
        program: &Program<B>,
        id: ValueId,
        elements: &[u8],
    ) -> Result<(), Error> {
        let Program {
            backend, tables, ..
        } = program;
        if self.frame.confirm(tables, id)? == 0 {
            return Ok(());
        }
        if !backend.is_host() {
            let Some(to) = dense_range(&self.pool, &self.tensors, &self.frame, tables, id) else {
                return Ok(());
            };
            return backend.upload(&mut self.queue, to, tables.value(id).dtype, elements);
        }

        // SAFETY: the pool is alive, `&mut self` excludes other borrows of it, and no kernel is running.
        if let ElementsMut::Bytes(bytes) = unsafe { self.frame.raw(tables, id).borrow_mut() } {
            bytes.copy_from_slice(elements);
        }
        Ok(())
    }

    /// Copies an output of the run that has just ended, which does not lie in the caller's memory.
    pub(super) fn copy_output(&self, program: &Program<B>, id: ValueId, to: &mut [u8]) {
        // SAFETY: the checker proves that outputs are intact at the end, and no kernel is running.
        if let Elements::Bytes(bytes) = unsafe { dense_elements(&self.frame, &program.tables, id) }
        {
            to[..bytes.len()].copy_from_slice(bytes);
        }
    }

    /// Fills the buffers whose last command is among `commands`.
    pub(super) fn poison(&mut self, program: &Program<B>, commands: RangeInclusive<usize>) {
        let plan = &program.plan;
        // A jump passes over commands, and what is last used there may share bytes with what is alive now.
        let jumps = plan.commands[*commands.start()].action.is_fence();
        let done = if jumps {
            *commands.end()..=*commands.end()
        } else {
            commands
        };
        for id in (0..).map(BufferId).take(plan.buffers.len()) {
            if !plan.last_use(id).is_some_and(|last| done.contains(&last)) {
                continue;
            }
            let Some(&slot) = program.slots.get(&Home::Arena(id)) else {
                continue;
            };
            // SAFETY: as in `put`.
            if let ElementsMut::Bytes(bytes) = unsafe { self.frame.raws[slot].borrow_mut() } {
                bytes.fill(0xff);
            }
        }
    }
}

impl<E> Outputs<'_, E> {
    /// An output that lies on the host, and not in the caller's memory.
    pub(super) fn host_elements(&self, id: ValueId) -> Elements<'_> {
        // SAFETY: `self` borrows the session, whose pool, weights or store hold the output until it is dropped.
        unsafe { dense_elements(self.frame, self.tables, id) }
    }
}

/// Exactly the elements of a row-major value whose view is confirmed.
///
/// # Safety
///
/// Its storage must be alive, and not written, for `'a`.
unsafe fn dense_elements<'a>(frame: &Frame, tables: &Tables, id: ValueId) -> Elements<'a> {
    let view = frame.view(tables, id);
    // SAFETY: the caller vouches for it.
    match unsafe { frame.raw(tables, id).borrow() } {
        Elements::Bytes(bytes) => Elements::Bytes(&bytes[view.offset * view.dtype.bytes()..]),
        Elements::Strings(strings) => Elements::Strings(&strings[view.offset..]),
        Elements::Objects(objects) => Elements::Objects(&objects[view.offset..]),
        Elements::InResult => Elements::InResult,
    }
}

/// Exactly the elements of a row-major value on a device, unless there are none.
pub(super) fn dense_range<'a, B: Backend>(
    pool: &'a TensorPool<'_, B>,
    tensors: &[Option<TensorId>],
    frame: &Frame,
    tables: &Tables,
    id: ValueId,
) -> Option<MemoryRange<'a, B::Memory>> {
    let spec = tables.value(id);
    let view = frame.view(tables, id);
    if view.elements() == 0 {
        return None;
    }
    let whole = pool.region(tensors[spec.slot?]?).ok()?;
    Some(MemoryRange {
        offset: whole.offset + view.offset as u64 * spec.unit,
        bytes: view.elements() as u64 * spec.unit,
        ..whole
    })
}
