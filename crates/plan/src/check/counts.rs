//! Rule 7: on every path, each counted value is alive where it is used, and is freed exactly once.
//!
//! - 7a. What a command reads, retains or releases is alive.
//! - 7b. A hand-over consumes one reference, and goes to a name that holds none.
//! - 7c. Both branches leave the same counts, and an iteration leaves them as it found them. So one
//!   pass over the commands speaks for every path. A marker's `after` counts belong to the commands
//!   below it: those of an `If` to the first branch alone, and those of a `Loop` to every iteration.
//! - 7d. Once the outputs are handed to the caller, nothing is alive.
//! - 7e. A command extends an operand, so that its result starts as that operand's allocation, only if
//!   its kernel allows that and the operand dies there.

use std::collections::BTreeMap;

use tenure_graph::{Node, Target, Value, ValueId};

use super::error::{CheckError, Imbalance, Mismatch, describe};
use crate::{Action, Count, Plan};

/// How many references each root holds. One that holds none is absent.
type Ledger = BTreeMap<ValueId, usize>;

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<(), CheckError> {
    // Only what a run makes is counted, never an input, a state or a weight, so none starts alive.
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
            audit.check_extension(command.action, target)?;
        }
    }
    Ok(())
}

struct Audit<'a> {
    plan: &'a Plan,
    /// The command that is being audited.
    at: usize,
    ledger: Ledger,
    /// For each open region, the ledger that the other path starts from or must match.
    saved: Vec<Ledger>,
}

impl<'a> Audit<'a> {
    /// Follows one command, and applies rules 7c and 7d where a region or the plan ends.
    fn command(&mut self, action: Action) -> Result<(), CheckError> {
        let graph = &*self.plan.graph;
        match action {
            Action::Launch(id) | Action::Inspect(id) => {
                self.read_operands(graph.node(id))?;
                for result in counted(graph.node(id).results()) {
                    self.add_reference(result);
                }
            }
            Action::If(id) => {
                self.read_operands(graph.node(id))?;
                self.saved.push(self.ledger.clone());
            }
            Action::Else(id) => {
                self.hand_over(graph.node(id).yields(0))?;
                // The second branch starts where the first did, and must end where it did.
                let at_start = self.pop_saved();
                let after_first = std::mem::replace(&mut self.ledger, at_start);
                self.saved.push(after_first);
            }
            Action::EndIf(id) => {
                self.hand_over(graph.node(id).yields(1))?;
                let after_first = self.pop_saved();
                self.require_ledger(&after_first, Imbalance::BranchesDiffer)?;
            }
            Action::Loop(id) => {
                self.hand_over(graph.node(id).entries())?;
                self.saved.push(self.ledger.clone());
            }
            Action::EndLoop(id) => {
                self.hand_over(graph.node(id).yields(0))?;
                let at_start = self.pop_saved();
                self.require_ledger(&at_start, Imbalance::IterationDiffers)?;
                self.hand_over(graph.node(id).exits())?;
            }
            Action::Return => {
                for output in counted(graph.results()) {
                    self.drop_reference(output)?;
                }
                self.require_ledger(&Ledger::new(), Imbalance::Leaked)?;
            }
        }
        Ok(())
    }

    /// Rule 7a, for operands.
    fn read_operands(&self, node: Node<'_>) -> Result<(), CheckError> {
        for operand in counted(node.operands()) {
            self.require_alive(operand)?;
        }
        Ok(())
    }

    /// Rule 7a, for retains and releases.
    fn apply(&mut self, counts: &[Count]) -> Result<(), CheckError> {
        for &count in counts {
            match count {
                Count::Retain(value) => {
                    self.require_alive(value)?;
                    self.add_reference(value);
                }
                Count::Release(value) => self.drop_reference(value)?,
            }
        }
        Ok(())
    }

    /// Rule 7b, for `(from, to)` pairs.
    fn hand_over(
        &mut self,
        pairs: impl Iterator<Item = (Value<'a>, Value<'a>)> + Clone,
    ) -> Result<(), CheckError> {
        // All are given up before any is received, since one pair's `to` may be another's `from`.
        for from in counted(pairs.clone().map(|(from, _)| from)) {
            self.drop_reference(from)?;
        }
        for to in counted(pairs.map(|(_, to)| to)) {
            if self.ledger.contains_key(&to) {
                return Err(self.fault(to, Imbalance::ReplacedAlive));
            }
            self.add_reference(to);
        }
        Ok(())
    }

    /// Rules 7c and 7d: every value holds as many references as in `expected`.
    fn require_ledger(&self, expected: &Ledger, reason: Imbalance) -> Result<(), CheckError> {
        for value in self.ledger.keys().chain(expected.keys()) {
            if self.ledger.get(value) != expected.get(value) {
                return Err(self.fault(*value, reason));
            }
        }
        Ok(())
    }

    /// Rule 7e. The command's own releases must be done, so that a dying operand is dead by now.
    fn check_extension(&self, action: Action, target: &dyn Target) -> Result<(), CheckError> {
        let operand = match action {
            Action::Launch(id) => extensible_operand(self.plan.graph.node(id), target),
            _ => None,
        };
        let Some(operand) = operand else {
            let command = describe(self.plan, self.at);
            return Err(Mismatch::NothingToExtend { command }.into());
        };
        if self.ledger.contains_key(&operand) {
            return Err(self.fault(operand, Imbalance::ExtendedAlive));
        }
        Ok(())
    }

    /// Rule 7a: how many references `value` holds, which must be at least one.
    fn require_alive(&self, value: ValueId) -> Result<usize, CheckError> {
        match self.ledger.get(&value) {
            Some(&count) => Ok(count),
            None => Err(self.fault(value, Imbalance::NotAlive)),
        }
    }

    fn add_reference(&mut self, value: ValueId) {
        *self.ledger.entry(value).or_default() += 1;
    }

    fn drop_reference(&mut self, value: ValueId) -> Result<(), CheckError> {
        match self.require_alive(value)? {
            1 => self.ledger.remove(&value),
            count => self.ledger.insert(value, count - 1),
        };
        Ok(())
    }

    fn pop_saved(&mut self) -> Ledger {
        self.saved
            .pop()
            .expect("rule 1 pairs each end with its start")
    }

    fn fault(&self, value: ValueId, reason: Imbalance) -> CheckError {
        // No earlier rule looks at the ids in retains and releases, so this one may not exist.
        let value = self.plan.graph.values().nth(value.index());
        CheckError::Unbalanced {
            command: describe(self.plan, self.at),
            value: value.map_or("an unknown value", Value::name).into(),
            reason,
        }
    }
}

/// Rule 7e: the root of the first operand, if the kernel is right when its first result starts as
/// that root's allocation.
fn extensible_operand(node: Node<'_>, target: &dyn Target) -> Option<ValueId> {
    let first = node.operands().next()?;
    let result = node.result(0);
    if !first.is_counted() || !result.is_counted() {
        return None;
    }

    let are_plain = first.dtype().is_plain() && result.dtype().is_plain();
    let is_allowed =
        node.op().extends_first_operand() || (are_plain && node.may_overwrite(0, target));
    let starts_alike = first.is_dense() && first.layout().offset == 0 && result.is_dense();
    // The allocation may move as it grows, and only the first operand follows it.
    let is_shared = node
        .operands()
        .skip(1)
        .any(|other| other.root() == first.root());
    if !is_allowed || !starts_alike || is_shared {
        return None;
    }
    Some(first.root().id())
}

/// The roots of those `values` that are counted. A view shares its root's references.
fn counted<'g>(values: impl Iterator<Item = Value<'g>>) -> impl Iterator<Item = ValueId> {
    values
        .filter(|value| value.is_counted())
        .map(|value| value.root().id())
}
