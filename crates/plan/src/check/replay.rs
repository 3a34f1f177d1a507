//! Rule 4: when the commands run one by one, every read finds its value.
//!
//! - 4a. What a command reads has been written, and is intact.
//! - 4b. A kernel's operands, results and scratch do not overlap, except where it may run in place.
//! - 4c. Both ends of a hand-over are the same bytes. The receiver is a dense root, so the source
//!   must be one too.
//! - 4d. A loop's next iteration finds all that the first did.
//! - 4e. At the return, the outputs and all that undoes a write to a state are intact, and each
//!   state's next value is in that state.
//! - 4f. Every weight is read.
//!
//! Both branches are replayed one after the other, which is stricter than any run. A loop's body
//! is replayed once, since rules 4c and 4d make every iteration like the first.

use tenure_graph::{Node, Target, Value, ValueId};

use super::error::{CheckError, Mismatch, Misplacement, describe};
use super::history::{History, TenantId};
use super::homes::may_be_counter;
use super::memory::{Block, Place};
use crate::{Action, BufferId, Command, Home, Plan};

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<History, CheckError> {
    let graph = &*plan.graph;
    let mut replay = Replay {
        plan,
        target,
        at: 0,
        history: History::new(plan),
        bindings: vec![None; plan.homes.len()],
        read_log: Vec::new(),
        open_loops: Vec::new(),
        parameter_of: vec![None; plan.homes.len()],
        is_read: vec![false; plan.homes.len()],
    };

    // Inputs and states are there before the first command, so they have no writer.
    for input in graph.inputs() {
        replay.write(input, None);
    }
    for state in graph.states() {
        replay.write(graph.value(state.before), None);
    }
    // Rule 4a. Inputs may arrive in any order, so not even an unread one may overlap another.
    for input in graph.inputs() {
        replay.require_intact(input)?;
    }

    for (at, command) in plan.commands.iter().enumerate() {
        replay.at = at;
        replay.command(command)?;
    }
    replay.require_weights_read()?;
    Ok(replay.history)
}

/// The tenant that a root's name stands for.
#[derive(Clone, Copy)]
struct Binding {
    tenant: TenantId,
    /// The command that wrote it or handed it to this name; none if it was there from the start.
    since: Option<usize>,
}

struct OpenLoop {
    /// The index of its `Loop` command.
    start: usize,
    /// Where the reads of its body begin in [`Replay::read_log`].
    first_read: usize,
}

struct Replay<'a> {
    plan: &'a Plan,
    target: &'a dyn Target,
    /// The command that is being replayed.
    at: usize,
    history: History,
    /// By root.
    bindings: Vec<Option<Binding>>,
    /// Every read of a tenant so far, for rule 4d.
    read_log: Vec<Value<'a>>,
    /// Innermost last.
    open_loops: Vec<OpenLoop>,
    /// By value: the loop parameter that it becomes in the next iteration.
    parameter_of: Vec<Option<ValueId>>,
    /// By root.
    is_read: Vec<bool>,
}

impl<'a> Replay<'a> {
    fn command(&mut self, command: &Command) -> Result<(), CheckError> {
        let graph = &*self.plan.graph;
        match command.action {
            Action::Launch(id) => self.launch(graph.node(id), command.scratch),
            Action::Inspect(id) | Action::If(id) => self.read_all(graph.node(id).operands()),
            Action::Else(id) => self.hand_over(graph.node(id).yields(0)),
            Action::EndIf(id) => self.hand_over(graph.node(id).yields(1)),
            Action::Loop(id) => self.enter_loop(graph.node(id)),
            Action::EndLoop(id) => self.leave_loop(graph.node(id)),
            Action::Return => self.finish(),
        }
    }

    /// Rule 4b. An overlap shows as an eviction: all is written, and all must then be intact.
    fn launch(&mut self, node: Node<'a>, scratch: Option<BufferId>) -> Result<(), CheckError> {
        self.read_all(node.operands())?;
        if let Some(window) = node.window() {
            self.require_room_intact(window)?;
        }

        // Only the first result may run in place, so all else must spare every operand.
        let scratch = scratch.map(|id| self.write_scratch(id));
        for result in node.results().skip(1) {
            self.write(result, Some(self.at));
        }
        for operand in node.operands() {
            self.require_intact(operand)?;
        }

        self.write(node.result(0), Some(self.at));
        if let Some(scratch) = scratch {
            self.require_not_evicted(scratch)?;
        }
        for result in node.results() {
            self.require_intact(result)?;
        }
        for (index, operand) in node.operands().enumerate() {
            if !self.runs_in_place(node, index) {
                self.require_intact(operand)?;
            }
        }
        Ok(())
    }

    /// The exception to rule 4b: the first result has the very home of operand `index`, and the
    /// kernel is right all the same.
    fn runs_in_place(&self, node: Node<'_>, index: usize) -> bool {
        if self.home(node.operand(index)) != self.home(node.result(0)) {
            return false;
        }
        node.destination() == Some(node.operand(index)) || node.may_overwrite(index, self.target)
    }

    /// Rule 4c, for `(from, to)` pairs. Each is one value under two names, and no bytes move.
    fn hand_over(
        &mut self,
        pairs: impl Iterator<Item = (Value<'a>, Value<'a>)> + Clone,
    ) -> Result<(), CheckError> {
        // An empty receiver needs no bytes, so it does not matter where its source lies.
        // Nor does it matter for an empty source, unless a reference goes with it.
        let pairs =
            pairs.filter(|(from, to)| !to.is_empty() && (!from.is_empty() || to.is_counted()));
        self.read_all(pairs.clone().map(|(from, _)| from))?;

        // All are looked up before any is bound, since one pair's `to` may be another's `from`.
        let mut handed = Vec::new();
        // What lies in a state has the state's binding.
        for (from, to) in pairs.filter(|(_, to)| to.is_root()) {
            if self.home(from) != self.home(to) || !from.is_root() || !from.is_dense() {
                let to = to.name().into();
                return Err(Misplacement::HandedElsewhere { to }.for_value(from.name()));
            }
            let mut binding = self.binding(from);
            if let Some(binding) = &mut binding {
                binding.since = Some(self.at);
            }
            handed.push((to, binding));
        }
        for (to, binding) in handed {
            self.bindings[to.id().index()] = binding;
        }
        Ok(())
    }

    /// Rule 4c for the initial values. It also notes what rule 4d will need.
    fn enter_loop(&mut self, node: Node<'a>) -> Result<(), CheckError> {
        if let Some(counter) = node.counter() {
            self.write(counter, Some(self.at));
        }
        self.hand_over(node.entries())?;
        for room in rooms(node) {
            self.require_room_intact(room)?;
            self.write(room, Some(self.at));
        }

        for (next, parameter) in node.yields(0) {
            self.parameter_of[next.id().index()] = Some(parameter.id());
        }
        self.open_loops.push(OpenLoop {
            start: self.at,
            first_read: self.read_log.len(),
        });
        Ok(())
    }

    /// Rule 4c for the next and the final values, and then rule 4d.
    fn leave_loop(&mut self, node: Node<'a>) -> Result<(), CheckError> {
        self.hand_over(node.yields(0))?;
        self.hand_over(node.exits())?;
        // The next iteration finds in its rooms what this one left.
        self.read_all(rooms(node))?;

        // The host writes the counter before each iteration, so nothing else may be there.
        if let Some(counter) = node.counter()
            && self.home(counter) != Home::Nowhere
        {
            self.read(counter)?;
        }

        // The next iteration reads again what this one read from outside, which is all that was
        // bound before the loop began.
        let open = self
            .open_loops
            .pop()
            .expect("rule 1 pairs each end with its loop");
        for index in open.first_read..self.read_log.len() {
            let value = self.read_log[index];
            let Some(binding) = self.binding(value) else {
                continue;
            };
            if binding.since.is_none_or(|since| since < open.start) {
                self.require_intact(value)?;
                self.note_last_use(self.home(value));
            }
        }
        Ok(())
    }

    /// Rule 4e.
    fn finish(&mut self) -> Result<(), CheckError> {
        let graph = &*self.plan.graph;
        self.read_all(graph.results().chain(graph.undo_values()))?;

        for (index, state) in graph.states().iter().enumerate() {
            let after = graph.value(state.after.value);
            let home = self.home(after);
            let stays = after.lies_as(graph.value(state.before));
            let replaces = home == Home::NextState(index) && after.is_root() && after.is_dense();
            let has_no_bytes = home == Home::Nowhere || after.is_empty();
            if !(stays || replaces || has_no_bytes) {
                return Err(Misplacement::NotInState.for_value(after.name()));
            }
        }
        Ok(())
    }

    /// Rule 4f. A needless weight is not harmless: computing it can fail, and it counts in the size.
    fn require_weights_read(&self) -> Result<(), Mismatch> {
        for &(id, _) in &self.plan.weights {
            if !self.is_read[id.index()] {
                let weight = self.plan.graph.value(id).name().into();
                return Err(Mismatch::UnreadWeight { weight });
            }
        }
        Ok(())
    }

    fn read_all(&mut self, values: impl Iterator<Item = Value<'a>>) -> Result<(), CheckError> {
        for value in values {
            self.read(value)?;
        }
        Ok(())
    }

    /// Rule 4a. It also records the read.
    fn read(&mut self, value: Value<'a>) -> Result<(), CheckError> {
        self.require_intact(value)?;

        if !value.is_empty() {
            self.is_read[value.root().id().index()] = true;
        }
        if let Some(tenant) = self.tenant(value) {
            self.note_last_use(self.home(value));
            self.history.record_read(tenant, self.at);
            self.read_log.push(value);
        }
        Ok(())
    }

    /// Rule 4a: `value` is intact, or needs no write.
    fn require_intact(&self, value: Value<'_>) -> Result<(), CheckError> {
        match self.tenant(value) {
            Some(tenant) => self.require_not_evicted(tenant),
            None if self.needs_no_write(value) => Ok(()),
            None => Err(self.unwritten(value)),
        }
    }

    /// Rule 4a, for a room: the windows that are written already must still be there when the next is.
    fn require_room_intact(&self, window: Value<'_>) -> Result<(), CheckError> {
        match self.binding(window) {
            Some(binding) => self.require_not_evicted(binding.tenant),
            None => Ok(()),
        }
    }

    /// The exception to rule 4a: the caller or the back end supplies `value`, or it has no bytes.
    fn needs_no_write(&self, value: Value<'_>) -> bool {
        let root = value.root();
        let is_supplied = match self.home(value) {
            Home::Input(_) => true,
            Home::Weight => {
                let weights = &self.plan.weights;
                weights
                    .binary_search_by_key(&root.id(), |&(id, _)| id)
                    .is_ok()
            }
            // By rule 3d, all else that lies nowhere has no bytes.
            Home::Nowhere => !may_be_counter(root),
            _ => false,
        };
        is_supplied || value.is_empty()
    }

    /// Rule 4a: no later write has taken any of a tenant's bytes.
    fn require_not_evicted(&self, tenant: TenantId) -> Result<(), CheckError> {
        let old = &self.history.tenants[tenant];
        let Some(evictor) = old.evicted_by else {
            return Ok(());
        };

        let new = &self.history.tenants[evictor];
        let start = old.place.bytes.start.max(new.place.bytes.start);
        let end = old.place.bytes.end.min(new.place.bytes.end);
        let writer = match new.writer {
            Some(writer) => describe(self.plan, writer),
            None => "the caller".into(),
        };
        Err(CheckError::Overwritten {
            command: describe(self.plan, self.at),
            value: old.name.clone(),
            writer,
            by: new.name.clone(),
            bytes: format!("bytes {start}..{end} of {}", old.place.block),
        })
    }

    fn unwritten(&self, value: Value<'_>) -> CheckError {
        CheckError::Unwritten {
            command: describe(self.plan, self.at),
            value: value.name().into(),
        }
    }

    /// Makes `value` a tenant. This never fails: a wrong eviction shows at the next read of the old.
    fn write(&mut self, value: Value<'a>, writer: Option<usize>) {
        let Some(place) = self.place(value) else {
            return;
        };
        // An input is copied in before the first command, so that is no command's use.
        if writer.is_some() {
            self.note_last_use(self.home(value));
        }

        // Two kinds of write update a value by design: a loop's next value updates its parameter,
        // and a result that is a view updates its root, a state or a room. All views of that root
        // then look intact. Rule 9 sees to it that those of a state are, and rule 8 those of a room.
        let root = value.root().id();
        let updated = if value.is_root() {
            self.parameter_of[root.index()]
        } else {
            Some(root)
        };
        let updated = updated.and_then(|id| Some(self.bindings[id.index()]?.tenant));

        let tenant = self
            .history
            .record_write(value.name().into(), place, writer, updated);
        self.bindings[root.index()] = Some(Binding {
            tenant,
            since: writer,
        });
    }

    fn write_scratch(&mut self, id: BufferId) -> TenantId {
        self.note_last_use(Home::Arena(id));
        let name = self.plan.buffer_name(id);
        let place = self.buffer_place(id);
        self.history.record_write(name, place, Some(self.at), None)
    }

    /// Enforces no rule: it feeds [`CheckedPlan::last_use`](super::CheckedPlan::last_use).
    fn note_last_use(&mut self, home: Home) {
        if let Home::Arena(id) = home {
            self.history.last_uses[id.index()] = Some(self.at);
        }
    }

    /// The tenant that a read of `value` touches. An empty value touches none, except that even an
    /// empty view of a counted root needs that root to exist.
    fn tenant(&self, value: Value<'_>) -> Option<TenantId> {
        if value.is_empty() && !value.is_counted() {
            return None;
        }
        Some(self.binding(value)?.tenant)
    }

    fn binding(&self, value: Value<'_>) -> Option<Binding> {
        self.bindings[value.root().id().index()]
    }

    fn home(&self, value: Value<'_>) -> Home {
        self.plan.homes[value.id().index()]
    }

    /// The bytes that a write of `value` takes; none in the homes that no command writes.
    fn place(&self, value: Value<'_>) -> Option<Place> {
        let block = match self.home(value) {
            Home::Nowhere | Home::Input(_) | Home::Weight => return None,
            Home::Arena(id) => return Some(self.buffer_place(id)),
            Home::State(index) => Block::State(index),
            Home::NextState(index) => Block::NextState(index),
            Home::Output(index) => Block::Output(index),
            Home::Counted => Block::Counted(value.id().index()),
        };
        // At least one byte, so that two writes of a block collide even where its size is unknown.
        let size = value.root().max_bytes(self.target).unwrap_or(0).max(1);
        Some(Place {
            block,
            bytes: 0..size,
        })
    }

    fn buffer_place(&self, id: BufferId) -> Place {
        let buffer = &self.plan.buffers[id.index()];
        Place {
            block: Block::Arena(buffer.arena),
            bytes: buffer.offset..buffer.offset + buffer.interval.size,
        }
    }
}

/// The rooms that a loop fills, if it is one over tiles.
fn rooms(node: Node<'_>) -> impl Iterator<Item = Value<'_>> {
    node.results().filter(|result| result.root().is_room())
}
