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

use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use tenure_graph::{DType, ValueId};

use super::{Allowance, HostBackend, Object};
use crate::frame::Frame;
use crate::tables::{CallSpec, Tables};
use crate::{View, Wave};

/// A slice whose lifetime the session tracks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raw {
    start: NonNull<u8>,
    len: usize,
    kind: RawKind,
    writable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RawKind {
    Bytes,
    Strings,
    Objects,
}

// SAFETY: it stands for a slice of bytes, strings or objects, all of which are `Send`.
unsafe impl Send for Raw {}
// SAFETY: they are all `Sync` too.
unsafe impl Sync for Raw {}

impl Raw {
    pub const NONE: Self = Self::writable_bytes(NonNull::<u128>::dangling().cast(), 0);

    pub const fn writable_bytes(start: NonNull<u8>, len: usize) -> Self {
        Self {
            start,
            len,
            kind: RawKind::Bytes,
            writable: true,
        }
    }

    pub fn bytes(bytes: &[u8]) -> Self {
        Self::shared(Elements::Bytes(bytes))
    }

    pub fn shared(elements: Elements<'_>) -> Self {
        match elements {
            Elements::Bytes(bytes) => Self::of(bytes.into(), RawKind::Bytes, false),
            Elements::Strings(strings) => Self::of(strings.into(), RawKind::Strings, false),
            Elements::Objects(objects) => Self::of(objects.into(), RawKind::Objects, false),
            Elements::InResult => Self::NONE,
        }
    }

    pub fn unique(elements: ElementsMut<'_>) -> Self {
        match elements {
            ElementsMut::Bytes(bytes) => Self::of(bytes.into(), RawKind::Bytes, true),
            ElementsMut::Strings(strings) => Self::of(strings.into(), RawKind::Strings, true),
            ElementsMut::Objects(objects) => Self::of(objects.into(), RawKind::Objects, true),
        }
    }

    fn of<T>(slice: NonNull<[T]>, kind: RawKind, writable: bool) -> Self {
        Self {
            start: slice.cast(),
            len: slice.len(),
            kind,
            writable,
        }
    }

    pub fn read_only(self) -> Self {
        Self {
            writable: false,
            ..self
        }
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_same(self, other: Self) -> bool {
        self.start == other.start
    }

    /// The first `len` items, typed for `dtype` even when there are none.
    fn head(self, len: usize, dtype: DType) -> Self {
        match dtype {
            _ if len > 0 => Self {
                len: len.min(self.len),
                ..self
            },
            DType::String => Self::unique(ElementsMut::Strings(&mut [])),
            DType::Object(_) => Self::unique(ElementsMut::Objects(&mut [])),
            _ => Self::NONE,
        }
    }

    /// # Safety
    ///
    /// The slice must be alive, and not written, for `'a`.
    pub unsafe fn borrow<'a>(self) -> Elements<'a> {
        use std::slice::from_raw_parts as slice;
        let start = self.start.as_ptr();
        // SAFETY: it came from a slice of this kind and at least this length; the caller vouches for the rest.
        unsafe {
            match self.kind {
                RawKind::Bytes => Elements::Bytes(slice(start, self.len)),
                RawKind::Strings => Elements::Strings(slice(start.cast(), self.len)),
                RawKind::Objects => Elements::Objects(slice(start.cast(), self.len)),
            }
        }
    }

    /// # Safety
    ///
    /// The slice must be alive, and not otherwise touched, for `'a`.
    pub unsafe fn borrow_mut<'a>(self) -> ElementsMut<'a> {
        use std::slice::from_raw_parts_mut as slice;
        assert!(self.writable, "inputs and weights are never written");
        let start = self.start.as_ptr();
        // SAFETY: it came from a writable slice of this kind and at least this length; the caller vouches for
        // the rest.
        unsafe {
            match self.kind {
                RawKind::Bytes => ElementsMut::Bytes(slice(start, self.len)),
                RawKind::Strings => ElementsMut::Strings(slice(start.cast(), self.len)),
                RawKind::Objects => ElementsMut::Objects(slice(start.cast(), self.len)),
            }
        }
    }
}

impl Frame {
    /// A value's storage, up to the reach of its view.
    pub(crate) fn raw(&self, tables: &Tables, id: ValueId) -> Raw {
        let spec = tables.value(id);
        let raw = spec.slot.map_or(Raw::NONE, |slot| self.raws[slot]);
        if spec.packed {
            raw
        } else {
            raw.head(self.reach(id) * spec.unit as usize, spec.dtype)
        }
    }
}

/// The storage that an operand's view lies in.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'a> {
    /// Numbers or bools, aligned for their type.
    Bytes(&'a [u8]),
    /// Strings.
    Strings(&'a [String]),
    /// Objects.
    Objects(&'a [Object]),
    /// The first result's: the operand is there already, under the result's strides.
    InResult,
}

/// The storage that a result's view lies in. Bytes start as garbage, and strings as empty.
#[derive(Debug)]
pub enum ElementsMut<'a> {
    /// Numbers or bools, aligned for their type.
    Bytes(&'a mut [u8]),
    /// Strings.
    Strings(&'a mut [String]),
    /// Objects.
    Objects(&'a mut [Object]),
}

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
    /// How many there are.
    pub fn len(self) -> usize {
        self.call.operands.len()
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// One of them.
    pub fn get(self, index: usize) -> Operand<'a> {
        let Self {
            tables,
            frame,
            call,
        } = self;
        let (raw, result) = (
            frame.raw(tables, call.operands[index]),
            frame.raw(tables, call.results[0]),
        );
        let in_place = raw.len > 0 && result.len > 0 && raw.is_same(result);
        // SAFETY: rules 1 and 2: nothing in this wave writes it, since it is not where the first result is.
        let data = if in_place {
            Elements::InResult
        } else {
            unsafe { raw.borrow() }
        };
        Operand {
            view: frame.view(tables, call.operands[index]),
            data,
        }
    }

    /// All of them.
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
    pub(super) fn new<B: HostBackend<Kernel = K>>(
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

    /// A call's kernel.
    pub fn kernel(&self, call: usize) -> &'a K {
        &self.kernels[self.calls[call]]
    }

    /// The views of a call's operands and then its results, to judge its cost by.
    pub fn views(&self, call: usize) -> impl Iterator<Item = View<'a>> + use<'a, K> {
        let (tables, frame, spec) = (
            self.tables,
            self.frame,
            &self.tables.calls[self.calls[call]],
        );
        spec.operands
            .iter()
            .chain(&spec.results)
            .map(move |&id| frame.view(tables, id))
    }

    /// A call's arguments, unless they have been taken already.
    pub fn take(&self, call: usize) -> Option<Invocation<'a>> {
        let (tables, frame, index) = (self.tables, self.frame, self.calls[call]);
        if !frame.pending[index].swap(false, Ordering::Relaxed) {
            return None;
        }
        let call = &tables.calls[index];
        // SAFETY: rules 1 to 3.
        let ElementsMut::Bytes(scratch) = (unsafe {
            call.scratch
                .map_or(Raw::NONE, |slot| frame.raws[slot])
                .borrow_mut()
        }) else {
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
