//! Rebuilds what comes before a graph's first node, and after its last.

use tenure_graph::{Error, Guard, TensorType};

use super::rebuilder::Rebuilder;
use crate::edits::Use;
use crate::options::Bound;
use crate::sums::SumAxis;

impl Rebuilder<'_> {
    /// Declares the symbols that the caller sets. The nodes that set the others declare them.
    pub fn symbols(&mut self) {
        let sums = &self.edits.sums;
        for symbol in self.old.symbols() {
            if !symbol.is_input() || sums.axes.contains_key(&symbol.index()) {
                continue;
            }
            let mut shared = symbol.sum_limits().to_vec();
            shared.extend(
                sums.limits
                    .get(&symbol.index())
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
            let builder = &mut self.new.builder;
            let limit = symbol.limit().unwrap_or(i64::MAX);
            let length = match self.edits.bounds.get(&symbol.index()) {
                Some(&Bound::Exactly(value)) => (value as i64).into(),
                Some(&Bound::AtMost(most)) => {
                    builder.summed_symbol(symbol.name(), limit.min(most as i64), &shared)
                }
                None => builder.summed_symbol(symbol.name(), limit, &shared),
            };
            self.new.substitute(symbol, length);
        }

        // These follow from the others.
        for symbol in self.old.symbols() {
            let length = match sums.axes.get(&symbol.index()) {
                Some(SumAxis::Equal(sum)) => self.new.dim(sum),
                Some(SumAxis::Within(sum)) => {
                    let limit = self.new.dim(sum).upper_bound();
                    self.new.builder.bounded_symbol(symbol.name(), limit)
                }
                None => continue,
            };
            self.new.substitute(symbol, length);
        }
    }

    /// Declares the states, and the inputs that have not become states. Unread ones stay.
    pub fn inputs(&mut self) -> Result<(), Error> {
        for state in &self.edits.states {
            let old = self.old.value(state.before);
            let tensor = TensorType::new(old.dtype(), self.new.shape(old));
            let new = self
                .new
                .builder
                .state(old.name(), tensor, state.room.as_deref())?;
            if let Some(first) = &state.first {
                self.new.builder.start_state(new, first.clone())?;
            }
            self.counterparts[old.id().index()] = Some(new);
        }
        self.new.builder.keep_defaults(self.old);
        for old in self.old.inputs() {
            if self.counterparts[old.id().index()].is_none() {
                let shape = self.new.shape(old);
                let new = self.new.builder.input(old.name(), old.dtype(), shape)?;
                self.counterparts[old.id().index()] = Some(new);
            }
        }
        for guard in &self.edits.guards {
            let guard = Guard {
                port: self.counterpart(guard.port),
                flag: self.counterpart(guard.flag),
                ..*guard
            };
            self.new.builder.guard(guard);
        }
        Ok(())
    }

    pub fn weights(&mut self) -> Result<(), Error> {
        for old in self.old.values() {
            if self.live.has_value(old)
                && let Some(constant) = old.weight()
            {
                let builder = &mut self.new.builder;
                let new = builder.constant(old.name(), old.tensor_type(), constant.clone())?;
                self.define(old, new)?;
            }
        }
        Ok(())
    }

    pub fn requirements(&mut self) -> Result<(), Error> {
        for (name, requirement) in &self.edits.sums.requirements {
            self.new.builder.label(name);
            self.require(requirement)?;
        }
        for (node_name, requirement) in self.old.requirements() {
            self.new.builder.label(node_name);
            self.require(requirement)?;
        }
        Ok(())
    }

    /// Declares the outputs, and the next value of each state.
    pub fn outputs(&mut self) -> Result<(), Error> {
        for (index, output) in self.edits.outputs.iter().enumerate() {
            self.new.builder.label(&output.name);
            let value = self.read(output.value, Use::Output(index))?;
            self.new.builder.output(&output.name, value)?;
        }
        for (index, state) in self.edits.states.iter().enumerate() {
            self.new.builder.label(&state.after.name);
            let before = self.counterpart(state.before);
            let after = self.read(state.after.value, Use::State(index))?;
            self.new.builder.update(before, &state.after.name, after)?;
        }
        Ok(())
    }
}
