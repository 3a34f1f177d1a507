//! The commands in one order, with what each touches and what it waits for.

use smallvec::SmallVec;
use tenure_graph::{Graph, Op, Value, ValueId, Values};

use crate::{Action, Error, action, owners};

/// One command of a [`Schedule`]. Values are named by their [owners](Schedule::owner).
#[derive(Clone, Debug)]
pub struct Step {
    /// What it does.
    pub action: Action,
    /// Its place in source order.
    pub source: u32,
    /// What it reads. The end of a region counts as reading every outer value that the region does.
    pub reads: Values,
    /// What it writes.
    pub writes: Values,
    /// The earlier commands that it must follow, wherever the bytes lie.
    pub after: SmallVec<[u32; 4]>,
}

/// The commands of a graph, in an order that they can run in.
#[derive(Clone, Debug)]
pub struct Schedule<'g> {
    graph: &'g Graph,
    owners: Vec<ValueId>,
    steps: Vec<Step>,
}

impl<'g> Schedule<'g> {
    /// The commands in the order of the graph's nodes. Views, constants and empty work have none.
    pub fn in_source_order(graph: &'g Graph) -> Result<Self, Error> {
        let _span = tracing::debug_span!("schedule").entered();
        let mut schedule = Self {
            graph,
            owners: owners::owners(graph)?,
            steps: Vec::new(),
        };
        schedule.steps = schedule.accesses(action::flatten(graph));
        schedule.link();
        Ok(schedule)
    }

    /// The same commands in `order`, which lists each index once, and after those that it must follow.
    pub fn reordered(&self, order: &[u32]) -> Self {
        let steps = order
            .iter()
            .map(|&index| self.steps[index as usize].clone())
            .collect();
        let mut schedule = Self {
            graph: self.graph,
            owners: self.owners.clone(),
            steps,
        };
        schedule.link();
        schedule
    }

    /// The graph.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// The commands.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The earliest value with the same bytes as `value`, through views and hand-overs.
    pub fn owner(&self, value: ValueId) -> ValueId {
        self.owners[value.index()]
    }

    /// Every dependency, as `(earlier, later)`.
    pub fn edges(&self) -> Vec<(u32, u32)> {
        (0..)
            .zip(&self.steps)
            .flat_map(|(at, step)| step.after.iter().map(move |&earlier| (earlier, at)))
            .collect()
    }

    /// Each command's wave when nothing is shared: a new one starts at a command that waits for the current.
    pub fn waves(&self) -> Vec<u32> {
        let (mut wave, mut start) = (0, 0);
        let place = |(at, step): (u32, &Step)| {
            if step.after.iter().any(|&earlier| earlier >= start) {
                (wave, start) = (wave + 1, at);
            }
            wave
        };
        (0..).zip(&self.steps).map(place).collect()
    }

    fn accesses(&self, actions: Vec<Action>) -> Vec<Step> {
        // For each open region, the values from just outside it that are read within.
        let mut captured: Vec<Vec<Value<'g>>> = Vec::new();
        let mut depth_of = vec![0; self.owners.len()];
        let step = |(source, action)| {
            let (mut reads, writes) = self.touched_by(action);
            for read in &reads {
                captured
                    .get_mut(depth_of[read.root().id().index()])
                    .into_iter()
                    .for_each(|outer| outer.push(*read));
            }
            match action {
                Action::If(_) | Action::Loop(_) => captured.push(Vec::new()),
                Action::EndIf(_) | Action::EndLoop(_) => {
                    reads.extend(captured.pop().unwrap_or_default())
                }
                _ => {}
            }
            self.defined_by(action)
                .for_each(|value| depth_of[value.id().index()] = captured.len());
            Step {
                action,
                source,
                reads: self.distinct_owners(reads),
                writes: self.distinct_owners(writes),
                after: SmallVec::new(),
            }
        };
        (0..).zip(actions).map(step).collect()
    }

    fn touched_by(&self, action: Action) -> (Vec<Value<'g>>, Vec<Value<'g>>) {
        let Some(node) = action.node().map(|id| self.graph.node(id)) else {
            return (self.graph.results().collect(), Vec::new());
        };
        let yielded = |region| node.yields(region).map(|(from, _)| from);
        match action {
            Action::Else(_) => (yielded(0).collect(), Vec::new()),
            Action::EndIf(_) => (yielded(1).collect(), Vec::new()),
            Action::EndLoop(_) => (yielded(0).collect(), node.counter().into_iter().collect()),
            Action::Loop(_) => (
                node.operands().collect(),
                node.counter().into_iter().collect(),
            ),
            Action::Launch(_) => (node.operands().collect(), node.results().collect()),
            _ => (node.operands().collect(), Vec::new()),
        }
    }

    fn defined_by(&self, action: Action) -> impl Iterator<Item = Value<'g>> + use<'g> {
        let node = action.node().map(|id| self.graph.node(id));
        let opens = matches!(action, Action::Loop(_));
        node.into_iter().flat_map(move |node| {
            let parameters = node
                .counter()
                .into_iter()
                .chain(node.carried())
                .filter(move |_| opens);
            parameters.chain(
                node.results()
                    .filter(move |_| !opens && !matches!(node.op(), Op::Append(_))),
            )
        })
    }

    /// An empty tensor carries no bytes, so it keeps nothing alive and orders nothing.
    fn distinct_owners(&self, values: Vec<Value<'_>>) -> Values {
        let with_bytes = values
            .into_iter()
            .filter(|value| !value.is_empty() || value.is_counted());
        let mut owners: Values = with_bytes.map(|value| self.owner(value.id())).collect();
        owners.sort_unstable();
        owners.dedup();
        owners
    }

    /// Finds what each command follows: the writer of what it touches, the readers of what it writes again
    /// (a carried value or a growing state), and the fences around it.
    fn link(&mut self) {
        let mut writer: Vec<Option<u32>> = vec![None; self.owners.len()];
        let mut readers: Vec<Vec<u32>> = vec![Vec::new(); self.owners.len()];
        let mut fence = None;
        for (at, step) in (0..).zip(&mut self.steps) {
            step.after = step
                .reads
                .iter()
                .chain(&step.writes)
                .filter_map(|owner| writer[owner.index()])
                .collect();
            for owner in &step.writes {
                step.after.extend(readers[owner.index()].drain(..));
                writer[owner.index()] = Some(at);
            }
            step.reads
                .iter()
                .for_each(|owner| readers[owner.index()].push(at));
            if step.action.is_fence() {
                step.after = (fence.replace(at).unwrap_or(0)..at).collect();
            } else if let Some(fence) = fence {
                step.after.retain(|earlier| *earlier > fence);
                step.after.push(fence);
            }
            step.after.sort_unstable();
            step.after.dedup();
        }
    }
}
