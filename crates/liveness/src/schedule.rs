//! The commands in one order, with what each touches and what it waits for.

use smallvec::SmallVec;
use tenure_graph::{Graph, Node, Op, Region, Value, ValueId, Values};

use crate::{Action, Error, action, owners};

/// One command of a [`Schedule`]. Values are named by their [owners](Schedule::owner).
#[derive(Clone, Debug)]
pub struct ScheduledCommand {
    /// What it does.
    pub action: Action,
    /// Its index in source order, which reordering keeps.
    pub source: u32,
    /// What it reads, sorted. The end of a region counts as reading every outer value that the
    /// region does.
    pub reads: Values,
    /// What it writes, sorted.
    pub writes: Values,
    /// The earlier commands that it must follow wherever the bytes lie, sorted.
    pub after: SmallVec<[u32; 4]>,
}

/// The commands of a graph, in an order that they can run in.
#[derive(Clone, Debug)]
pub struct Schedule<'g> {
    graph: &'g Graph,
    /// By value.
    owners: Vec<ValueId>,
    commands: Vec<ScheduledCommand>,
}

impl<'g> Schedule<'g> {
    /// The commands in the order of the graph's nodes. Views, constants and empty work have none.
    pub fn in_source_order(graph: &'g Graph) -> Result<Self, Error> {
        let _span = tracing::debug_span!("schedule").entered();
        let mut schedule = Self {
            graph,
            owners: owners::owners(graph)?,
            commands: Vec::new(),
        };
        schedule.commands = schedule.with_accesses(action::flatten(graph));
        schedule.link();
        Ok(schedule)
    }

    /// The same commands in `order`, which lists each index once, and after those that it must
    /// follow.
    pub fn reordered(&self, order: &[u32]) -> Self {
        let commands = order.iter().map(|&at| self.commands[at as usize].clone());
        let mut schedule = Self {
            graph: self.graph,
            owners: self.owners.clone(),
            commands: commands.collect(),
        };
        schedule.link();
        schedule
    }

    /// The graph whose nodes and values the commands name.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// The commands in order. The last is always the return.
    pub fn commands(&self) -> &[ScheduledCommand] {
        &self.commands
    }

    /// The earliest value with the same bytes as `value`, through views and hand-overs.
    pub fn owner(&self, value: ValueId) -> ValueId {
        self.owners[value.index()]
    }

    /// Every dependency, as `(earlier, later)`.
    pub fn edges(&self) -> Vec<(u32, u32)> {
        let mut edges = Vec::new();
        for (at, command) in (0..).zip(&self.commands) {
            edges.extend(command.after.iter().map(|&earlier| (earlier, at)));
        }
        edges
    }

    /// Each command's wave when nothing is shared. A new wave starts at a command that waits for
    /// one in the current wave.
    pub fn waves(&self) -> Vec<u32> {
        let mut waves = Vec::with_capacity(self.commands.len());
        let mut wave = 0;
        let mut wave_start = 0;
        for (at, command) in (0..).zip(&self.commands) {
            if command.after.iter().any(|&earlier| earlier >= wave_start) {
                wave += 1;
                wave_start = at;
            }
            waves.push(wave);
        }
        waves
    }

    /// The commands for `actions`, not yet linked.
    fn with_accesses(&self, actions: Vec<Action>) -> Vec<ScheduledCommand> {
        // For each open region, the values from just outside it that are read within.
        let mut captured: Vec<Vec<Value<'g>>> = Vec::new();
        let mut depths = vec![0; self.owners.len()];
        set_depths(self.graph, self.graph.body(), 0, &mut depths);

        let mut commands = Vec::with_capacity(actions.len());
        for (source, action) in (0..).zip(actions) {
            let mut reads = read_by(self.graph, action);
            for &read in &reads {
                if let Some(outer) = captured.get_mut(depths[read.root().id().index()]) {
                    outer.push(read);
                }
            }
            match action {
                Action::If(_) | Action::Loop(_) => captured.push(Vec::new()),
                // Reading them here keeps them alive for every iteration, and for either branch.
                Action::EndIf(_) | Action::EndLoop(_) => {
                    reads.extend(captured.pop().unwrap_or_default())
                }
                _ => {}
            }

            commands.push(ScheduledCommand {
                action,
                source,
                reads: self.distinct_owners(reads),
                writes: self.distinct_owners(written_by(self.graph, action)),
                after: SmallVec::new(),
            });
        }
        commands
    }

    fn distinct_owners(&self, values: Vec<Value<'_>>) -> Values {
        let mut owners = Values::new();
        for value in values {
            // An empty tensor carries no bytes, so it keeps nothing alive and orders nothing.
            if !value.is_empty() || value.is_counted() {
                owners.push(self.owner(value.id()));
            }
        }
        owners.sort_unstable();
        owners.dedup();
        owners
    }

    /// Finds what each command follows: the writer of what it touches, the readers of what it
    /// writes again (a carried value, a room or a growing state), and the fences around it.
    fn link(&mut self) {
        let mut writer: Vec<Option<u32>> = vec![None; self.owners.len()];
        let mut readers: Vec<Vec<u32>> = vec![Vec::new(); self.owners.len()];
        let mut last_fence = None;

        for (at, command) in (0..).zip(&mut self.commands) {
            let touched = command.reads.iter().chain(&command.writes);
            command.after = touched.filter_map(|owner| writer[owner.index()]).collect();
            for owner in &command.writes {
                command.after.extend(readers[owner.index()].drain(..));
                writer[owner.index()] = Some(at);
            }
            for owner in &command.reads {
                readers[owner.index()].push(at);
            }

            // All before the last fence is implied by that fence.
            if command.action.is_fence() {
                command.after = (last_fence.unwrap_or(0)..at).collect();
                last_fence = Some(at);
            } else if let Some(fence) = last_fence {
                command.after.retain(|earlier| *earlier > fence);
                command.after.push(fence);
            }
            command.after.sort_unstable();
            command.after.dedup();
        }
    }
}

/// The values that a command reads or hands over, as often as it does.
pub(crate) fn read_by(graph: &Graph, action: Action) -> Vec<Value<'_>> {
    match action {
        Action::Launch(id) | Action::Inspect(id) | Action::If(id) | Action::Loop(id) => {
            graph.node(id).operands().collect()
        }
        // The rooms of tiles last from the first iteration to the end of the last.
        Action::EndLoop(id) if is_tiles(graph.node(id)) => graph.node(id).operands().collect(),
        Action::Else(id) | Action::EndLoop(id) => yielded(graph.node(id), 0),
        Action::EndIf(id) => yielded(graph.node(id), 1),
        Action::Return => graph.results().chain(graph.undo_values()).collect(),
    }
}

fn is_tiles(node: Node<'_>) -> bool {
    matches!(node.op(), Op::Tiles(_))
}

fn yielded(node: Node<'_>, region: usize) -> Vec<Value<'_>> {
    node.yields(region).map(|(from, _)| from).collect()
}

/// The values whose bytes a command writes. A hand-over moves none.
fn written_by(graph: &Graph, action: Action) -> Vec<Value<'_>> {
    match action {
        Action::Launch(id) => graph.node(id).results().collect(),
        Action::Loop(id) if is_tiles(graph.node(id)) => graph.node(id).results().collect(),
        Action::Loop(id) | Action::EndLoop(id) => graph.node(id).counter().into_iter().collect(),
        _ => Vec::new(),
    }
}

/// Records, by value, how many regions lie around the one that defines it.
fn set_depths(graph: &Graph, region: &Region, depth: usize, depths: &mut [usize]) {
    for parameter in &region.parameters {
        depths[parameter.index()] = depth;
    }
    for node in region.nodes.iter().map(|&id| graph.node(id)) {
        for result in node.results() {
            depths[result.id().index()] = depth;
        }
        for inner in node.regions() {
            set_depths(graph, inner, depth + 1, depths);
        }
    }
}
