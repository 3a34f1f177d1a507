//! The limit that a table of positions sets on the length of a sequence.

use super::base::Builder;
use crate::dim::Dim;
use crate::error::Error;
use crate::formula::{Binary, Term};
use crate::ids::ValueId;
use crate::ops::Op;
use crate::requirement::{Relation, Requirement};
use crate::value::Value;

impl Builder {
    /// If `indices` count up from a known start, requires that they stay below a fixed `length`. A run past it would
    /// fail at the lookup, but this way it is refused beforehand, in terms of its inputs.
    pub fn require_positions_below(&mut self, indices: ValueId, length: Dim) -> Result<(), Error> {
        // Elsewhere the check would be one more command.
        if !self.is_outermost() || length.as_const().is_none() {
            return Ok(());
        }
        match end_of_count(self.visible(indices)?) {
            Some(end) if !end.is_run_time() && end.as_const().is_none() => {
                self.require(Requirement::new(end, Relation::AtMost, length))
            }
            _ => Ok(()),
        }
    }
}

/// One past the last of `indices`, if they are `start`, `start + 1` and so on, in any shape.
fn end_of_count(mut indices: Value<'_>) -> Option<Dim> {
    let mut start = Dim::ZERO;
    loop {
        let node = indices.producer()?;
        match node.op() {
            Op::Iota(iota) => return Some(start + &iota.length),
            Op::Reshape(_) | Op::Broadcast(_) => {}
            Op::Map(map) if map.0.as_single() == Some(Term::Binary(Binary::Add, 0, 1)) => {
                let [offset] = node.operand(1).contents()? else {
                    return None;
                };
                start = start + offset;
            }
            _ => return None,
        }
        indices = node.operand(0);
    }
}
