//! Calls as a back end with memory of its own receives them.

use std::fmt;

use tenure_graph::{Node, ValueId};

use crate::frame::Frame;
use crate::tables::{CallSpec, Slot, Tables};
use crate::{Backend, MemoryRange, View};

/// Calls that may run at once.
pub struct Wave<'a, B: Backend> {
    pub(crate) tables: &'a Tables,
    pub(crate) frame: &'a Frame,
    pub(crate) kernels: &'a [B::Kernel],
    pub(crate) calls: &'a [usize],
    pub(crate) range_of: &'a dyn Fn(Slot) -> Option<MemoryRange<'a, B::Memory>>,
}

impl<'a, B: Backend> Wave<'a, B> {
    /// The calls. Those whose results are all empty in this run are left out.
    pub fn calls(&self) -> impl ExactSizeIterator<Item = Call<'_, 'a, B>> {
        self.calls
            .iter()
            .map(move |&index| Call { wave: self, index })
    }

    /// The values of the graph's symbols, for [`Dim::eval`](tenure_graph::Dim::eval).
    pub fn symbols(&self) -> &'a [i64] {
        self.frame.symbols()
    }
}

impl<B: Backend> fmt::Debug for Wave<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.calls().map(|call| call.node()))
            .finish()
    }
}

/// One kernel with its arguments.
#[derive(Debug)]
pub struct Call<'w, 'a, B: Backend> {
    wave: &'w Wave<'a, B>,
    index: usize,
}

/// An operand or a result.
#[derive(Debug)]
pub struct Argument<'a, M> {
    /// Where its elements lie within `region`.
    pub view: View<'a>,
    /// The storage of its root, unless it never has elements. An operand that runs in place has the range of
    /// the first result; otherwise no result's range overlaps another argument's.
    pub region: Option<MemoryRange<'a, M>>,
}

impl<'w, 'a, B: Backend> Call<'w, 'a, B> {
    /// A number that tells it from the session's other calls.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The node that its kernel was compiled for.
    pub fn node(&self) -> Node<'a> {
        self.wave.tables.graph.node(self.spec().node)
    }

    /// What [`Backend::compile`] made of its node.
    pub fn kernel(&self) -> &'a B::Kernel {
        &self.wave.kernels[self.index]
    }

    /// What it reads, in the node's order.
    pub fn operands(
        &self,
    ) -> impl ExactSizeIterator<Item = Argument<'a, B::Memory>> + use<'w, 'a, B> {
        self.arguments(&self.spec().operands)
    }

    /// What it writes, in the node's order.
    pub fn results(
        &self,
    ) -> impl ExactSizeIterator<Item = Argument<'a, B::Memory>> + use<'w, 'a, B> {
        self.arguments(&self.spec().results)
    }

    /// The scratch that [`Target::scratch_bytes`](tenure_graph::Target::scratch_bytes) asked for.
    pub fn scratch(&self) -> Option<MemoryRange<'a, B::Memory>> {
        self.spec().scratch.and_then(self.wave.range_of)
    }

    fn spec(&self) -> &'a CallSpec {
        &self.wave.tables.calls[self.index]
    }

    fn arguments(
        &self,
        ids: &'a [ValueId],
    ) -> impl ExactSizeIterator<Item = Argument<'a, B::Memory>> + use<'w, 'a, B> {
        let Wave {
            tables,
            frame,
            range_of,
            ..
        } = *self.wave;
        ids.iter().map(move |&id| Argument {
            view: frame.view(tables, id),
            region: tables.value(id).slot.and_then(range_of),
        })
    }
}
