//! What the nodes that write to states in place mean for a run.

use crate::dim::Dim;
use crate::graph::Graph;
use crate::ids::Origin;
use crate::node::Node;
use crate::ops::Op;
use crate::value::Value;

/// What a session needs to take back a write to a state. Both are row-major, and last until the run ends.
#[derive(Clone, Copy, Debug)]
pub struct Undo<'g> {
    /// The elements that the write replaces.
    pub saved: Value<'g>,
    /// The coordinates of the slices that it replaces, unless it replaces all of its first operand.
    pub indices: Option<Value<'g>>,
}

impl<'g> Node<'g> {
    /// The state that it adds to or writes over.
    pub fn written_state(self) -> Option<Value<'g>> {
        let root = self.destination()?.root();
        (root.origin() == Origin::State).then_some(root)
    }

    /// Whether it writes over elements that a state has already.
    pub fn overwrites_state(self) -> bool {
        matches!(self.op(), Op::Overwrite(_) | Op::ScatterInto(_))
    }

    /// How to take it back, if it writes over a state and has a copy of what it replaces.
    pub fn undo(self) -> Option<Undo<'g>> {
        match self.op() {
            Op::Overwrite(_) => Some(Undo {
                saved: self.operands().nth(2)?,
                indices: None,
            }),
            Op::ScatterInto(_) => Some(Undo {
                saved: self.operands().nth(3)?,
                indices: Some(self.operand(1)),
            }),
            _ => None,
        }
    }

    /// Whether it is certain to fail exactly when `other` does, since both hold the same indices against the same
    /// lengths.
    pub fn fails_like(self, other: Node<'_>) -> bool {
        let scatters = |node: Node<'_>| matches!(node.op(), Op::ScatterInto(_));
        scatters(self)
            && scatters(other)
            && self.operand(1) == other.operand(1)
            && self.operand(1).root().origin() != Origin::State
            && self.operand(0).shape() == other.operand(0).shape()
    }

    /// Whether some inputs make a run fail here, apart from the nodes of its regions. A broken device does not count.
    pub fn may_fail(self) -> bool {
        if self.is_constant() {
            return false;
        }
        let is_unsure = |result: Value<'_>| {
            result.is_counted() || result.shape().iter().any(|dim| dim.lower_bound() < 0)
        };
        match self.op() {
            Op::If(_) | Op::Tiles(_) | Op::Commit(_) => false,
            Op::Opaque(_) => true,
            op if op.is_control() || op.definition().can_fail() => true,
            _ => self.results().any(is_unsure),
        }
    }
}

impl<'g> Value<'g> {
    /// If it lies in a state, what it is a view of: the state as the run found it, or the result of a write or of a
    /// branch that leaves it changed.
    pub fn state_version(self) -> Option<Value<'g>> {
        if self.root().origin() != Origin::State {
            return None;
        }
        let mut version = self;
        while let Some(node) = version.producer()
            && node.is_view()
        {
            version = node.operand(0);
        }
        Some(version)
    }

    /// Whether it lies in `state` just as that would if it had its shape, and so can be its next value where it is.
    pub fn lies_as(self, state: Value<'_>) -> bool {
        let graph = self.graph();
        let Some(index) = graph.state_index(state.id()) else {
            return false;
        };
        if self.root() != state || self.rank() != state.rank() {
            return false;
        }
        let shape = self.shape();
        let layout = self.layout();
        let may_have_shape = graph.states()[index].room.is_some() || shape == state.shape();
        may_have_shape && layout.offset == 0 && layout.steps_like(&state.layout(), &shape)
    }
}

impl Graph {
    /// What must be intact until a run ends, so that its writes to states can be taken back.
    pub fn undo_values(&self) -> Vec<Value<'_>> {
        let mut values = Vec::new();
        if !self.states().is_empty() {
            for undo in self.nodes().into_iter().filter_map(Node::undo) {
                values.push(undo.saved);
                values.extend(undo.indices);
            }
        }
        values
    }

    /// Whether a run may fail after its last node, since only then is it known if the caller's buffer for an
    /// output is long enough.
    pub fn return_may_fail(&self) -> bool {
        let mut outputs = self.outputs().iter().map(|output| self.value(output.value));
        outputs.any(|output| output.shape().iter().any(Dim::is_run_time))
    }
}
