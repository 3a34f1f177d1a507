//! Cuts a session's memory into the slices of a wave's calls.
//!
//! This is sound because of what a session holds to when it builds a [`Wave`]:
//!
//! 1. The [`Raw`] of every slot that the wave's calls name is alive. Pools and weights outlive the session's
//!    runs; inputs and outputs are set at the start of each run; the checker proves counted values alive.
//! 2. What one call writes, no other call of the wave touches, and no other argument of that call overlaps,
//!    unless it has the first result's slot. The checker proves this of the plan.
//! 3. Each call is handed out once.
//!
//! None of that rests on a [`Target`](tenure_graph::Target), which is safe code and may answer anything. The
//! checker keeps whole buffers apart, whatever their values need, and no slice reaches past its [`Raw`].

use std::sync::atomic::Ordering;

use tenure_graph::ValueId;

use super::{Allowance, Elements, ElementsMut, Raw};
use crate::frame::Frame;
use crate::tables::{CallSpec, Tables};
use crate::{Backend, View, Wave};

/// What a kernel reads.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    /// Where its elements lie within `data`.
    pub view: View<'a>,
    /// Its root's storage, up to its last element; all of it if it is packed.
    pub data: Elements<'a>,
}

/// What a kernel writes.
#[derive(Debug)]
pub struct Destination<'a> {
    /// Where its elements lie within `data`.
    pub view: View<'a>,
    /// Its storage, up to its last element; all of it if it is packed.
    pub data: ElementsMut<'a>,
}

/// The operands of one call.
#[derive(Clone, Copy, Debug)]
pub struct Operands<'a> {
    tables: &'a Tables,
    frame: &'a Frame,
    call: &'a CallSpec,
}

impl<'a> Operands<'a> {
    /// As many as the node has, empty ones included.
    pub fn len(self) -> usize {
        self.call.operands.len()
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The one at `index` in the node's order. Panics if there is none.
    pub fn get(self, index: usize) -> Operand<'a> {
        let Self {
            tables,
            frame,
            call,
        } = self;
        let id = call.operands[index];
        let raw = frame.raw(tables, id);
        let result = frame.raw(tables, call.results[0]);

        let is_in_place = raw.len() > 0 && result.len() > 0 && raw.is_same(result);
        let data = if is_in_place {
            Elements::InResult
        } else {
            // SAFETY: rules 1 and 2: nothing in this wave writes it, since it is not where the first result is.
            unsafe { raw.borrow() }
        };
        Operand {
            view: frame.view(tables, id),
            data,
        }
    }

    /// All of them, in the node's order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Operand<'a>> + Clone {
        (0..self.len()).map(move |index| self.get(index))
    }
}

/// The results of one call, each handed out once.
#[derive(Debug)]
pub struct Results<'a> {
    tables: &'a Tables,
    frame: &'a Frame,
    allowance: &'a Allowance,
    rest: std::slice::Iter<'a, ValueId>,
}

impl<'a> Results<'a> {
    /// What to charge before allocating the text of a string or the contents of an object.
    pub fn allowance(&self) -> &'a Allowance {
        self.allowance
    }
}

impl<'a> Iterator for Results<'a> {
    type Item = Destination<'a>;

    fn next(&mut self) -> Option<Destination<'a>> {
        let &id = self.rest.next()?;
        // SAFETY: rules 1 to 3, and this iterator does not come back to it.
        let data = unsafe { self.frame.raw(self.tables, id).borrow_mut() };
        Some(Destination {
            view: self.frame.view(self.tables, id),
            data,
        })
    }
}

/// The arguments of one kernel.
#[derive(Debug)]
pub struct Invocation<'a> {
    /// What it reads.
    pub operands: Operands<'a>,
    /// What it writes.
    pub results: Results<'a>,
    /// What [`Target::scratch_bytes`](tenure_graph::Target::scratch_bytes) asked for: garbage, aligned to 16.
    pub scratch: &'a mut [u8],
    /// The values of the graph's symbols, for [`Dim::eval`](tenure_graph::Dim::eval).
    pub symbols: &'a [i64],
}

/// Calls that may run at once. Threads can share it, and take a call each.
#[derive(Debug)]
pub struct HostWave<'a, K> {
    tables: &'a Tables,
    frame: &'a Frame,
    kernels: &'a [K],
    calls: &'a [usize],
    allowance: &'a Allowance,
}

impl<'a, K> HostWave<'a, K> {
    pub(super) fn new<B: Backend<Kernel = K>>(
        wave: &'a Wave<'_, B>,
        allowance: &'a Allowance,
    ) -> Self {
        Self {
            tables: wave.tables,
            frame: wave.frame,
            kernels: wave.kernels,
            calls: wave.calls,
            allowance,
        }
    }

    /// How many calls there are. Those whose results are all empty in this run are left out.
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// What was compiled for the call at this place in the wave.
    pub fn kernel(&self, call: usize) -> &'a K {
        &self.kernels[self.calls[call]]
    }

    /// The views of a call's operands and then its results, to judge its cost by.
    pub fn views(&self, call: usize) -> impl Iterator<Item = View<'a>> + use<'a, K> {
        let Self { tables, frame, .. } = *self;
        let spec = &tables.calls[self.calls[call]];
        spec.operands
            .iter()
            .chain(&spec.results)
            .map(move |&id| frame.view(tables, id))
    }

    /// A call's arguments, unless they have been taken already.
    pub fn take(&self, call: usize) -> Option<Invocation<'a>> {
        let Self { tables, frame, .. } = *self;
        let index = self.calls[call];
        if !frame.pending[index].swap(false, Ordering::Relaxed) {
            return None;
        }
        let call = &tables.calls[index];
        let scratch = call.scratch.map_or(Raw::NONE, |slot| frame.raws[slot]);
        // SAFETY: rules 1 to 3.
        let ElementsMut::Bytes(scratch) = (unsafe { scratch.borrow_mut() }) else {
            unreachable!("scratch lies in an arena")
        };
        let results = Results {
            tables,
            frame,
            allowance: self.allowance,
            rest: call.results.iter(),
        };
        Some(Invocation {
            operands: Operands {
                tables,
                frame,
                call,
            },
            results,
            scratch,
            symbols: frame.symbols(),
        })
    }
}
