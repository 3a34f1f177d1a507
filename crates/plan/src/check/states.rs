//! Rule 9: a state that is written in place is read as the graph means, and a run that fails can restore it.
//!
//! - 9a. What a command reads of a state is a version that has been written, and that no later write has spoilt.
//!   An append spoils none, and any other write spoils all before it.
//! - 9b. A write changes the latest version, outside any loop, and the next value of a state is its latest version.
//! - 9c. A write over a state's elements has a row-major copy of them, which rule 4e keeps, or follows a commit.
//! - 9d. Nothing that can fail follows a commit.
//!
//! A *version* is what [`Value::state_version`] gives. Each side of a branch is followed by itself.

use std::collections::HashMap;

use tenure_graph::{Node, Op, Origin, Value, ValueId};

use super::error::{CheckError, Misplacement, describe};
use crate::{Action, Plan};

pub(super) fn check(plan: &Plan) -> Result<(), CheckError> {
    if plan.graph.states().is_empty() {
        return Ok(());
    }
    let mut walk = Walk {
        plan,
        at: 0,
        path: Path::default(),
        set_aside: Vec::new(),
        loops: 0,
    };
    for (at, command) in plan.commands.iter().enumerate() {
        walk.at = at;
        walk.command(command.action)?;
    }
    Ok(())
}

/// What holds on all paths to a command.
#[derive(Clone, Default)]
struct Path<'g> {
    /// By state, once it is written: the versions that are intact.
    intact: HashMap<ValueId, Vec<ValueId>>,
    /// By state, once it is written: its latest version, unless the paths disagree.
    latest: HashMap<ValueId, Option<ValueId>>,
    /// Writes whose indices a run has accepted if it gets past a commit.
    accepted: Vec<Node<'g>>,
    is_committed: bool,
    /// Whether some path, if not all, has passed a commit.
    may_be_committed: bool,
}

impl Path<'_> {
    fn intact(&self, state: ValueId) -> Vec<ValueId> {
        self.intact.get(&state).cloned().unwrap_or(vec![state])
    }

    fn latest(&self, state: ValueId) -> Option<ValueId> {
        self.latest.get(&state).copied().unwrap_or(Some(state))
    }

    fn is_latest(&self, value: Value<'_>) -> bool {
        self.latest(value.root().id()) == value.state_version().map(Value::id)
    }
}

struct Walk<'g> {
    plan: &'g Plan,
    at: usize,
    path: Path<'g>,
    /// For each open branch: the path before it, and in its second side the path through its first.
    set_aside: Vec<Path<'g>>,
    /// How many loops are open.
    loops: usize,
}

impl<'g> Walk<'g> {
    fn command(&mut self, action: Action) -> Result<(), CheckError> {
        let graph = &*self.plan.graph;
        let Some(node) = action.node().map(|id| graph.node(id)) else {
            return self.finish();
        };
        match action {
            Action::Else(_) | Action::EndLoop(_) => self.read(node.yields(0).map(|(from, _)| from)),
            Action::EndIf(_) => self.read(node.yields(1).map(|(from, _)| from)),
            _ => self.read(node.operands()),
        }?;
        if node.may_fail() && !self.path.accepted.iter().any(|&it| node.fails_like(it)) {
            self.require_uncommitted()?;
            if node.overwrites_state() {
                self.path.accepted.push(node);
            }
        }

        match action {
            Action::Launch(_) => self.write(node)?,
            Action::Inspect(_) if matches!(node.op(), Op::Commit(_)) => {
                self.require_outside_loops()?;
                self.path.is_committed = true;
                self.path.may_be_committed = true;
            }
            Action::If(_) => self.set_aside.push(self.path.clone()),
            Action::Else(_) => {
                let before = self.set_aside.last_mut().expect("rule 1 nests the markers");
                std::mem::swap(before, &mut self.path);
            }
            Action::EndIf(_) => self.join(node),
            Action::Loop(_) => self.loops += 1,
            Action::EndLoop(_) => self.loops -= 1,
            Action::Inspect(_) | Action::Return => {}
        }
        Ok(())
    }

    /// Rule 9a.
    fn read(&self, values: impl Iterator<Item = Value<'g>>) -> Result<(), CheckError> {
        for value in values {
            let Some(version) = value.state_version().filter(|_| !value.is_empty()) else {
                continue;
            };
            if !self.path.intact(value.root().id()).contains(&version.id()) {
                return Err(CheckError::Unwritten {
                    command: describe(self.plan, self.at),
                    value: value.name().into(),
                });
            }
        }
        Ok(())
    }

    /// Rules 9b and 9c.
    fn write(&mut self, node: Node<'g>) -> Result<(), CheckError> {
        let Some(state) = node.written_state().map(Value::id) else {
            return Ok(());
        };
        self.require_outside_loops()?;
        if !self.path.is_latest(node.operand(0)) {
            return Err(self.irreversible());
        }

        let mut intact = self.path.intact(state);
        if node.overwrites_state() {
            intact.clear();
            let is_safe = match node.undo() {
                Some(undo) => undo.indices.into_iter().chain([undo.saved]).all(is_lasting),
                None => self.path.is_committed,
            };
            if !is_safe {
                return Err(self.irreversible());
            }
        }
        let version = node.result(0).id();
        intact.push(version);
        self.path.intact.insert(state, intact);
        self.path.latest.insert(state, Some(version));
        Ok(())
    }

    /// Keeps what holds after both sides of a branch, and adds the versions that it yields.
    fn join(&mut self, node: Node<'g>) {
        let first = self.set_aside.pop().expect("rule 1 nests the markers");
        let second = std::mem::take(&mut self.path);
        for &state in first.latest.keys().chain(second.latest.keys()) {
            let mut intact = first.intact(state);
            intact.retain(|version| second.intact(state).contains(version));
            self.path.intact.insert(state, intact);
            let latest = first
                .latest(state)
                .filter(|&it| second.latest(state) == Some(it));
            self.path.latest.insert(state, latest);
        }

        for ((then, result), (otherwise, _)) in node.yields(0).zip(node.yields(1)) {
            if result.root().origin() != Origin::State {
                continue;
            }
            let state = result.root().id();
            let mut intact = self.path.intact(state);
            intact.push(result.id());
            self.path.intact.insert(state, intact);
            let is_latest =
                |path: &Path<'_>, value: Value<'_>| value.is_empty() || path.is_latest(value);
            if is_latest(&first, then) && is_latest(&second, otherwise) {
                self.path.latest.insert(state, Some(result.id()));
            }
        }

        let pairs = first.accepted.iter().zip(&second.accepted);
        let common = pairs.take_while(|(a, b)| a.id() == b.id());
        self.path.accepted = common.map(|(&node, _)| node).collect();
        self.path.is_committed = first.is_committed && second.is_committed;
        self.path.may_be_committed = first.may_be_committed || second.may_be_committed;
    }

    /// Rules 9a, 9b and 9d, at the return.
    fn finish(&self) -> Result<(), CheckError> {
        let graph = &*self.plan.graph;
        self.read(graph.results())?;
        for state in graph.states() {
            let after = graph.value(state.after.value);
            let is_in_place = after.root().id() == state.before && !after.is_empty();
            if is_in_place && !self.path.is_latest(after) {
                return Err(Misplacement::NotInState.for_value(after.name()));
            }
        }
        if graph.return_may_fail() {
            self.require_uncommitted()?;
        }
        Ok(())
    }

    /// Rule 9d.
    fn require_uncommitted(&self) -> Result<(), CheckError> {
        if self.path.may_be_committed {
            return Err(self.irreversible());
        }
        Ok(())
    }

    fn require_outside_loops(&self) -> Result<(), CheckError> {
        if self.loops > 0 {
            return Err(self.irreversible());
        }
        Ok(())
    }

    fn irreversible(&self) -> CheckError {
        CheckError::Irreversible {
            command: describe(self.plan, self.at),
        }
    }
}

/// Whether a session can read `value` as one slice when a run has failed.
fn is_lasting(value: Value<'_>) -> bool {
    value.is_dense() && !value.is_counted() && value.root().origin() != Origin::State
}
