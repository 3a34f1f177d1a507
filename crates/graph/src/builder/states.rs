//! Writes to states in place, and ports that only some runs read.

use super::base::Builder;
use crate::constant::Data;
use crate::dim::Dim;
use crate::error::Error;
use crate::guard::Guard;
use crate::ids::{NodeId, ValueId};
use crate::ops::{Append, Corner, Duplicate, Op, Overwrite};
use crate::refusal::Refusal;
use crate::types::{AxisOrder, Layout};
use crate::value::Value;

impl Builder {
    /// Makes a state of fixed shape start as `first`, its elements in row-major order, and not as zeros.
    pub fn start_state(&mut self, state: ValueId, first: Data) -> Result<(), Error> {
        let index = self.graph.state_index(state).ok_or(Error::OutOfScope)?;
        let port = self.value(state);
        let bytes = port.elements() * port.dtype().bytes();
        if bytes != Dim::from(first.len()) {
            let reason = format!(
                "its first value has {} bytes, but must have {bytes}",
                first.len()
            );
            return Err(Error::tensor(port.name(), &port.tensor_type(), reason));
        }
        self.graph.states[index].first = Some(first);
        Ok(())
    }

    /// `value`, written over all that `state` holds. The state must have room for it.
    pub fn overwrite(&mut self, state: ValueId, mut value: ValueId) -> Result<ValueId, Error> {
        if self.visible(value)?.root().id() == state {
            value = self.apply(Duplicate::Dense, &[value])?;
        }
        let shape = self.value(value).shape();
        let corner = self.apply(Corner { shape }, &[state])?;
        self.apply(Overwrite, &[corner, value])
    }

    /// Adds a promise of the caller's. A port that has one already keeps it.
    pub fn guard(&mut self, guard: Guard) {
        let guards = &mut self.graph.guards;
        if let Err(at) = guards.binary_search_by_key(&guard.port, |other| other.port) {
            guards.insert(at, guard);
        }
    }

    /// Refuses an operator that would touch a state's storage outside its room, or where it has gaps.
    pub(super) fn check_state_access(&self, op: &Op, operands: &[ValueId]) -> Result<(), Refusal> {
        match op {
            Op::Append(append) => self.check_append(append, operands[0]),
            Op::Corner(corner) => self.check_corner(corner, operands[0]),
            Op::Overwrite(_) => self.check_write(operands),
            Op::ScatterInto(_) => {
                self.check_write(operands)?;
                check_slices(self.value(operands[0]), self.value(operands[1]))
            }
            _ => Ok(()),
        }
    }

    /// A second append would write over the first, and one past the room would write over the next row.
    fn check_append(&self, append: &Append, before: ValueId) -> Result<(), Refusal> {
        let index = self
            .graph
            .state_index(before)
            .ok_or(Refusal::StateGrowsAgain)?;
        let state = &self.graph.states[index];
        if state.after.value != state.before {
            return Err(Refusal::StateGrowsAgain);
        }
        match &state.room {
            Some(room) if room[append.axis] == append.room => Ok(()),
            _ => Err(Refusal::OtherRoom),
        }
    }

    fn check_corner(&self, corner: &Corner, operand: ValueId) -> Result<(), Refusal> {
        let operand = self.value(operand);
        let state = operand.root();
        let index = self.graph.state_index(state.id());
        let index = index.ok_or(Refusal::NotAState)?;
        if operand.layout().strides != state.layout().strides {
            return Err(Refusal::OtherRoom);
        }
        let room = self.graph.states[index].room.as_ref();
        let mut lengths = corner.shape.iter().zip(room.ok_or(Refusal::OtherRoom)?);
        if !lengths.all(|(length, &most)| length.upper_bound() <= most) {
            return Err(Refusal::OtherRoom);
        }
        Ok(())
    }

    fn check_write(&self, operands: &[ValueId]) -> Result<(), Refusal> {
        let state = self.value(operands[0]).root();
        let is_apart = operands[1..]
            .iter()
            .all(|&id| self.value(id).root() != state);
        if self.graph.state_index(state.id()).is_none() || !is_apart {
            return Err(Refusal::NotAState);
        }
        Ok(())
    }

    /// The state in which both sides of a branch leave their yields, if one of them writes to it. `first` is the
    /// id of the branch's first node.
    pub(super) fn shared_state(&self, yields: [ValueId; 2], first: NodeId) -> Option<Value<'_>> {
        let yields = yields.map(|id| self.value(id));
        let state = yields[0].root();
        let is_written_here = |value: &Value<'_>| {
            let writer = value.state_version().and_then(Value::producer);
            writer.is_some_and(|writer| writer.id() >= first)
        };
        let is_shared = yields.iter().all(|value| value.lies_as(state));
        (is_shared && yields.iter().any(is_written_here)).then_some(state)
    }
}

/// Kernels update each slice that `indices` name as one run of elements.
fn check_slices(data: Value<'_>, indices: Value<'_>) -> Result<(), Refusal> {
    let depth = indices.shape().last().and_then(Dim::as_const).unwrap_or(0) as usize;
    let shape = &data.shape()[depth..];
    let slice = Layout {
        offset: Dim::ZERO,
        strides: data.layout().strides[depth..].into(),
    };
    if !slice.steps_like(&Layout::dense(shape, AxisOrder::RowMajor), shape) {
        return Err(Refusal::OtherRoom);
    }
    Ok(())
}
