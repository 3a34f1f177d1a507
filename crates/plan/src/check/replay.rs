//! Replays the commands, and confirms that every read finds its value.
//!
//! Both branches are replayed one after the other, and a loop's body once: a second iteration finds what the
//! first did if the carried values are back in place and all that was read from outside is intact.

use tenure_graph::{Node, Op, Origin, Target, Value, ValueId};

use super::memory::{Block, Labels, Place};
use super::{CheckError, describe};
use crate::{Action, BufferId, Home, Plan};

/// One write, and all that follows from it until its bytes are taken.
pub(super) struct Tenant {
    pub name: String,
    pub place: Place,
    /// The command that wrote it, unless it was there from the start.
    pub writer: Option<usize>,
    /// Every command that touches it, in order.
    pub touchers: Vec<usize>,
    /// The later tenants that took some of its bytes by reuse.
    pub heirs: Vec<usize>,
    /// The first that took any, by reuse or not.
    evicted_by: Option<usize>,
}

/// What the replay saw.
pub(super) struct History {
    pub tenants: Vec<Tenant>,
    /// By command: the earlier ones that it depends on, apart from fences.
    pub depends_on: Vec<Vec<usize>>,
    /// By command: the tenants that it reads.
    pub reads: Vec<Vec<usize>>,
    /// By buffer: the last command that needs it.
    pub last_uses: Vec<Option<usize>>,
}

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<History, CheckError> {
    let (graph, commands) = (&*plan.graph, plan.commands.len());
    let mut replay = Replay {
        plan,
        target,
        at: 0,
        history: History {
            tenants: Vec::new(),
            depends_on: vec![Vec::new(); commands],
            reads: vec![Vec::new(); commands],
            last_uses: vec![None; plan.buffers.len()],
        },
        labels: Labels::default(),
        holders: vec![None; plan.homes.len()],
        read_log: Vec::new(),
        loops: Vec::new(),
        next_of: vec![None; plan.homes.len()],
        has_run: vec![false; graph.node_count()],
        is_read: vec![false; plan.homes.len()],
    };
    let present: Vec<_> = graph
        .inputs()
        .chain(graph.states().iter().map(|state| graph.value(state.before)))
        .collect();
    present.iter().for_each(|&value| replay.write(value, None));
    for (at, command) in plan.commands.iter().enumerate() {
        replay.at = at;
        replay.command(command.action, command.scratch)?;
    }
    // Computing a weight can fail, and it counts in the plan's size.
    if let Some(&(id, _)) = plan
        .weights
        .iter()
        .find(|(id, _)| !replay.is_read[id.index()])
    {
        return Err(CheckError::Mismatch(format!(
            "no command reads the weight `{}`",
            graph.value(id).name()
        )));
    }
    Ok(replay.history)
}

struct Replay<'a> {
    plan: &'a Plan,
    target: &'a dyn Target,
    at: usize,
    history: History,
    labels: Labels,
    /// By root: its tenant, and the command that gave it that.
    holders: Vec<Option<(usize, Option<usize>)>>,
    read_log: Vec<Value<'a>>,
    /// For each open loop: its first command, and the length of the log there.
    loops: Vec<(usize, usize)>,
    /// By value: the parameter that it is the next value of.
    next_of: Vec<Option<ValueId>>,
    /// By node.
    has_run: Vec<bool>,
    /// By root.
    is_read: Vec<bool>,
}

impl<'a> Replay<'a> {
    fn command(&mut self, action: Action, scratch: Option<BufferId>) -> Result<(), CheckError> {
        let Some(node) = action.node().map(|id| self.plan.graph.node(id)) else {
            return self.finish();
        };
        match action {
            Action::Launch(_) => self.launch(node, scratch),
            Action::Else(_) => self.hand_over(node.yields(0)),
            Action::EndIf(_) => self.hand_over(node.yields(1)),
            Action::Loop(_) => self.enter_loop(node),
            Action::EndLoop(_) => self.leave_loop(node),
            _ => node.operands().try_for_each(|operand| self.read(operand)),
        }
    }

    fn launch(&mut self, node: Node<'a>, scratch: Option<BufferId>) -> Result<(), CheckError> {
        node.operands().try_for_each(|operand| self.read(operand))?;
        self.has_run[node.id().index()] = true;
        if let Some(id) = scratch {
            self.note_use(Home::Arena(id));
        }
        let (first, at) = (node.result(0), Some(self.at));
        let scratch =
            scratch.map(|id| self.settle(self.plan.buffer_name(id), self.buffer(id), at, None));
        node.results()
            .skip(1)
            .for_each(|result| self.write(result, at));
        node.operands()
            .try_for_each(|operand| self.require_intact(operand))?;

        self.write(first, at);
        scratch.map_or(Ok(()), |tenant| self.require_tenant(tenant))?;
        node.results()
            .try_for_each(|result| self.require_intact(result))?;
        for (index, operand) in node.operands().enumerate() {
            let appends = index == 0 && matches!(node.op(), Op::Append(_));
            let in_place = self.home(operand) == self.home(first)
                && (appends || node.may_overwrite(index, self.target));
            if !in_place {
                self.require_intact(operand)?;
            }
        }
        Ok(())
    }

    fn enter_loop(&mut self, node: Node<'a>) -> Result<(), CheckError> {
        node.counter()
            .into_iter()
            .for_each(|counter| self.write(counter, Some(self.at)));
        self.hand_over(node.entries())?;
        node.yields(0)
            .for_each(|(next, parameter)| self.next_of[next.id().index()] = Some(parameter.id()));
        self.loops.push((self.at, self.read_log.len()));
        Ok(())
    }

    fn leave_loop(&mut self, node: Node<'a>) -> Result<(), CheckError> {
        self.hand_over(node.yields(0))?;
        self.hand_over(node.exits())?;
        // The host writes the counter before each iteration, so nothing else may be there.
        let counter = node
            .counter()
            .filter(|&counter| self.home(counter) != Home::Nowhere);
        counter.map_or(Ok(()), |counter| self.read(counter))?;
        let (start, logged) = self.loops.pop().unwrap_or_default();
        // The next iteration reads again what this one read from outside.
        for index in logged..self.read_log.len() {
            let value = self.read_log[index];
            if self.holders[value.root().id().index()].is_some_and(|(_, since)| since < Some(start))
            {
                self.require_intact(value)?;
                self.note_use(self.home(value));
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), CheckError> {
        let graph = &*self.plan.graph;
        graph.results().try_for_each(|result| self.read(result))?;
        for (index, state) in graph.states().iter().enumerate() {
            let after = graph.value(state.after.value);
            let stays = after.id() == state.before
                || after.producer().is_some_and(|node| {
                    matches!(node.op(), Op::Append(_)) && node.operand(0).id() == state.before
                });
            let replaces =
                self.home(after) == Home::NextState(index) && after.is_root() && after.is_dense();
            if !stays && !replaces && self.home(after) != Home::Nowhere && !after.is_empty() {
                return Err(CheckError::Misplaced {
                    value: after.name().into(),
                    reason: "it is not in its state".into(),
                });
            }
        }
        Ok(())
    }

    /// Each pair is one value under two names, so a planned one must not have to move.
    fn hand_over(
        &mut self,
        pairs: impl Iterator<Item = (Value<'a>, Value<'a>)> + Clone,
    ) -> Result<(), CheckError> {
        let pairs = pairs.filter(|(_, to)| !to.is_empty());
        pairs.clone().try_for_each(|(from, _)| self.read(from))?;
        let mut moves = Vec::new();
        for (from, to) in pairs {
            if self.home(from) != self.home(to) || !from.is_root() || !from.is_dense() {
                let reason = format!("it is handed to `{}`, which lies elsewhere", to.name());
                return Err(CheckError::Misplaced {
                    value: from.name().into(),
                    reason,
                });
            }
            moves.push((to, self.holders[from.id().index()]));
        }
        for (to, holder) in moves {
            self.holders[to.id().index()] = holder.map(|(tenant, _)| (tenant, Some(self.at)));
        }
        Ok(())
    }

    fn read(&mut self, value: Value<'a>) -> Result<(), CheckError> {
        self.require_intact(value)?;
        self.require_grown(value)?;
        self.is_read[value.root().id().index()] |= !value.is_empty();
        if let Some(index) = self.tenant(value) {
            self.note_use(self.home(value));
            let tenant = &mut self.history.tenants[index];
            if tenant.touchers.last() != Some(&self.at) {
                tenant.touchers.push(self.at);
            }
            self.history.depends_on[self.at]
                .extend(tenant.writer.filter(|&writer| writer < self.at));
            self.history.reads[self.at].push(index);
            self.read_log.push(value);
        }
        Ok(())
    }

    fn write(&mut self, value: Value<'a>, writer: Option<usize>) {
        let Some(place) = self.place(value) else {
            return;
        };
        if writer.is_some() {
            self.note_use(self.home(value));
        }
        let root = value.root().id();
        // What a loop carries, and a state that grows, are written again by design and not by reuse.
        let former = if value.is_root() {
            self.next_of[root.index()]
        } else {
            Some(root)
        };
        let former = former
            .and_then(|former| self.holders[former.index()])
            .map(|(tenant, _)| tenant);
        let tenant = self.settle(value.name().into(), place, writer, former);
        self.holders[root.index()] = Some((tenant, writer));
    }

    fn settle(
        &mut self,
        name: String,
        place: Place,
        writer: Option<usize>,
        former: Option<usize>,
    ) -> usize {
        let History {
            tenants,
            depends_on,
            ..
        } = &mut self.history;
        let new = tenants.len();
        for old in self.labels.cover(&place, new) {
            tenants[old].evicted_by.get_or_insert(new);
            match former {
                Some(former) if former == old => depends_on[self.at]
                    .extend(tenants[old].touchers.iter().filter(|&&at| at < self.at)),
                _ => tenants[old].heirs.push(new),
            }
        }
        tenants.push(Tenant {
            name,
            place,
            writer,
            touchers: writer.into_iter().collect(),
            heirs: Vec::new(),
            evicted_by: None,
        });
        new
    }

    fn note_use(&mut self, home: Home) {
        if let Home::Arena(id) = home {
            self.history.last_uses[id.index()] = Some(self.at);
        }
    }

    /// A state that has grown is a view of the state, which is intact before the new rows are there.
    fn require_grown(&self, value: Value<'_>) -> Result<(), CheckError> {
        if value.root().origin() != Origin::State || value.is_empty() {
            return Ok(());
        }
        let mut source = value.producer();
        while let Some(view) = source.filter(|node| node.is_view()) {
            source = view.operand(0).producer();
        }
        match source {
            Some(append) if append.is_kernel() && !self.has_run[append.id().index()] => {
                Err(self.unwritten(value))
            }
            _ => Ok(()),
        }
    }

    fn unwritten(&self, value: Value<'_>) -> CheckError {
        CheckError::Unwritten {
            command: describe(self.plan, self.at),
            value: value.name().into(),
        }
    }

    fn require_intact(&self, value: Value<'_>) -> Result<(), CheckError> {
        let is_supplied = match self.home(value) {
            Home::Input(_) => true,
            Home::Weight => self
                .plan
                .weights
                .binary_search_by_key(&value.root().id(), |weight| weight.0)
                .is_ok(),
            Home::Nowhere => value.root().origin() != Origin::Parameter || value.root().rank() > 0,
            _ => false,
        };
        match self.tenant(value) {
            Some(tenant) => self.require_tenant(tenant),
            None if is_supplied || value.is_empty() => Ok(()),
            None => Err(self.unwritten(value)),
        }
    }

    fn require_tenant(&self, tenant: usize) -> Result<(), CheckError> {
        let old = &self.history.tenants[tenant];
        let Some(new) = old.evicted_by.map(|new| &self.history.tenants[new]) else {
            return Ok(());
        };
        let (a, b) = (&old.place.bytes, &new.place.bytes);
        Err(CheckError::Overwritten {
            command: describe(self.plan, self.at),
            value: old.name.clone(),
            writer: new
                .writer
                .map_or_else(|| "the caller".into(), |writer| describe(self.plan, writer)),
            by: new.name.clone(),
            bytes: format!(
                "bytes {:?} of {}",
                a.start.max(b.start)..a.end.min(b.end),
                old.place.block
            ),
        })
    }

    fn tenant(&self, value: Value<'_>) -> Option<usize> {
        let has_bytes = !value.is_empty() || value.is_counted();
        self.holders[value.root().id().index()]
            .filter(|_| has_bytes)
            .map(|(tenant, _)| tenant)
    }

    fn home(&self, value: Value<'_>) -> Home {
        self.plan.homes[value.id().index()]
    }

    fn place(&self, value: Value<'_>) -> Option<Place> {
        let block = match self.home(value) {
            Home::Nowhere | Home::Input(_) | Home::Weight => return None,
            Home::Arena(id) => return Some(self.buffer(id)),
            Home::State(index) => Block::State(index),
            Home::NextState(index) => Block::NextState(index),
            Home::Output(index) => Block::Output(index),
            Home::Counted => Block::Counted(value.id().index()),
        };
        Some(Place {
            block,
            bytes: 0..value.root().max_bytes(self.target).unwrap_or(0).max(1),
        })
    }

    fn buffer(&self, id: BufferId) -> Place {
        let buffer = &self.plan.buffers[id.index()];
        Place {
            block: Block::Arena(buffer.arena),
            bytes: buffer.offset..buffer.offset + buffer.interval.size,
        }
    }
}
