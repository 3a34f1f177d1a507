//! Proves that on every path each counted value is alive where it is used, and is freed exactly once,
//! and that a command takes over only a block that nothing reads afterwards.

use std::collections::BTreeMap;

use tenure_graph::{Node, Target, Value, ValueId};

use super::{CheckError, describe};
use crate::{Action, Count, Plan};

/// How many references each value holds; none is absent.
type Ledger = BTreeMap<ValueId, usize>;

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<(), CheckError> {
    let mut audit = Audit {
        plan,
        at: 0,
        ledger: Ledger::new(),
        saved: Vec::new(),
    };
    for (at, command) in plan.commands.iter().enumerate() {
        audit.at = at;
        audit.apply(&command.counts.before)?;
        audit.command(command.action)?;
        audit.apply(&command.counts.after)?;
        if command.extends {
            audit.extension(command.action, target)?;
        }
    }
    Ok(())
}

struct Audit<'a> {
    plan: &'a Plan,
    at: usize,
    ledger: Ledger,
    /// For each open region, the ledger that the other path starts from or must match.
    saved: Vec<Ledger>,
}

impl<'a> Audit<'a> {
    fn command(&mut self, action: Action) -> Result<(), CheckError> {
        let Some(node) = action.node().map(|id| self.plan.graph.node(id)) else {
            counted(self.plan.graph.results()).try_for_each(|value| self.take(value))?;
            return self.matches(&Ledger::new(), "it is still alive");
        };
        match action {
            Action::Loop(_) => {
                self.hand_over(node.entries())?;
                self.saved.push(self.ledger.clone());
            }
            Action::EndLoop(_) => {
                self.hand_over(node.yields(0))?;
                let start = self.saved.pop().unwrap_or_default();
                self.matches(&start, "an iteration changes its count")?;
                self.hand_over(node.exits())?;
            }
            Action::Else(_) => {
                self.hand_over(node.yields(0))?;
                self.saved
                    .last_mut()
                    .into_iter()
                    .for_each(|start| std::mem::swap(start, &mut self.ledger));
            }
            Action::EndIf(_) => {
                self.hand_over(node.yields(1))?;
                let other = self.saved.pop().unwrap_or_default();
                self.matches(&other, "the branches leave different counts")?;
            }
            _ => {
                counted(node.operands()).try_for_each(|value| self.require_alive(value))?;
                match action {
                    Action::If(_) => self.saved.push(self.ledger.clone()),
                    _ => counted(node.results()).for_each(|value| self.give(value)),
                }
            }
        }
        Ok(())
    }

    /// Called once the command's own releases are done.
    fn extension(&self, action: Action, target: &dyn Target) -> Result<(), CheckError> {
        let first = match action {
            Action::Launch(id) => extensible_operand(self.plan.graph.node(id), target),
            _ => None,
        };
        let Some(first) = first else {
            let command = describe(self.plan, self.at);
            return Err(CheckError::Mismatch(format!(
                "{command} has no operand that it can extend"
            )));
        };
        if self.ledger.contains_key(&first) {
            return Err(self.fault(first, "its block is taken over while it is alive"));
        }
        Ok(())
    }

    fn apply(&mut self, counts: &[Count]) -> Result<(), CheckError> {
        for &count in counts {
            match count {
                Count::Retain(value) => {
                    self.require_alive(value)?;
                    self.give(value);
                }
                Count::Release(value) => self.take(value)?,
            }
        }
        Ok(())
    }

    fn hand_over(
        &mut self,
        pairs: impl Iterator<Item = (Value<'a>, Value<'a>)> + Clone,
    ) -> Result<(), CheckError> {
        counted(pairs.clone().map(|(from, _)| from)).try_for_each(|value| self.take(value))?;
        for value in counted(pairs.map(|(_, to)| to)) {
            if self.ledger.insert(value, 1).is_some() {
                return Err(self.fault(value, "it is replaced while it is alive"));
            }
        }
        Ok(())
    }

    fn require_alive(&self, value: ValueId) -> Result<(), CheckError> {
        if self.ledger.contains_key(&value) {
            Ok(())
        } else {
            Err(self.fault(value, "it is not alive"))
        }
    }

    fn give(&mut self, value: ValueId) {
        *self.ledger.entry(value).or_default() += 1;
    }

    fn take(&mut self, value: ValueId) -> Result<(), CheckError> {
        let count = self
            .ledger
            .remove(&value)
            .ok_or_else(|| self.fault(value, "it is not alive"))?;
        self.ledger
            .extend((count > 1).then_some((value, count - 1)));
        Ok(())
    }

    fn matches(&self, other: &Ledger, reason: &'static str) -> Result<(), CheckError> {
        let differing = self
            .ledger
            .keys()
            .chain(other.keys())
            .find(|value| self.ledger.get(value) != other.get(value));
        differing.map_or(Ok(()), |&value| Err(self.fault(value, reason)))
    }

    fn fault(&self, value: ValueId, reason: &'static str) -> CheckError {
        let name = self
            .plan
            .graph
            .values()
            .nth(value.index())
            .map_or("an unknown value", Value::name);
        CheckError::Unbalanced {
            command: describe(self.plan, self.at),
            value: name.into(),
            reason,
        }
    }
}

/// The root of the first operand, if the kernel is right when the first result starts as that root's block.
fn extensible_operand(node: Node<'_>, target: &dyn Target) -> Option<ValueId> {
    let first = node.operands().next()?;
    let result = node.result(0);
    let are_counted = first.is_counted() && result.is_counted();
    let are_plain = first.dtype().is_plain() && result.dtype().is_plain();
    let is_allowed =
        node.op().extends_first_operand() || are_plain && node.may_overwrite(0, target);
    let starts_alike = first.is_dense() && first.layout().offset == 0 && result.is_dense();
    // The block may move as it grows, and only the first operand follows it.
    let is_shared = node
        .operands()
        .skip(1)
        .any(|other| other.root() == first.root());
    (are_counted && is_allowed && starts_alike && !is_shared).then(|| first.root().id())
}

fn counted<'g>(values: impl Iterator<Item = Value<'g>>) -> impl Iterator<Item = ValueId> {
    values
        .filter(|value| value.is_counted())
        .map(|value| value.root().id())
}
