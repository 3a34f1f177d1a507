//! A plan as plain data, and the figures that follow from it.

use std::fmt;
use std::sync::Arc;

use tenure_graph::{Graph, ValueId};

use crate::{Action, BufferId, Counts, Home, Interval, Options, Order, Reuse, Size};

/// One command of a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// What it does.
    pub action: Action,
    /// Its place among the commands in source order.
    pub source: u32,
    /// Whether it must wait for all earlier commands. The commands up to the next such one may run at once.
    pub starts_wave: bool,
    /// Its kernel's scratch, if it is a launch that needs any.
    pub scratch: Option<BufferId>,
    /// The retains and releases around it.
    pub counts: Counts,
    /// Whether its first result takes over the block of its first operand, a counted value that dies here, in
    /// runs where nothing else holds that block.
    pub extends: bool,
}

/// Bytes of an arena.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// What it holds, how large it is, and when.
    pub interval: Interval,
    /// An index into [`Plan::arenas`].
    pub arena: usize,
    /// Its first byte in that arena.
    pub offset: u64,
}

/// The storage of one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateSize {
    /// The size of one copy.
    pub bytes: u64,
    /// Whether runs write a second copy. If not, they append to the first or leave it alone.
    pub doubled: bool,
}

/// Why a plan has its reuse mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the arena sizes in those modes")]
pub enum Reason {
    /// The caller chose it.
    Requested,
    /// It was read from a saved plan.
    Restored,
    /// The guard costs little.
    GuardIsCheap { tight: u64 },
    /// The arena is too large to try the guard.
    ArenaIsLarge { tight: u64, waves: u64 },
    /// The guard costs too much.
    GuardIsCostly {
        guarded: u64,
        tight: u64,
        waves: u64,
    },
    /// It is the first of guarded, waves and tight that fits the budget.
    FitsBudget,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Requested => f.write_str("as requested"),
            Self::Restored => f.write_str("as saved"),
            Self::FitsBudget => {
                f.write_str("the first of guarded, waves and tight that fits the budget")
            }
            Self::GuardIsCheap { tight } => {
                write!(f, "the guard is cheap: tight takes {}", Size(tight))
            }
            Self::ArenaIsLarge { tight, waves } => {
                f.write_str("the arena is too large to guard")?;
                write_cost_of_waves(f, tight, waves)
            }
            Self::GuardIsCostly {
                guarded,
                tight,
                waves,
            } => {
                write!(f, "guarded would take {}", Size(guarded))?;
                write_cost_of_waves(f, tight, waves)
            }
        }
    }
}

fn write_cost_of_waves(f: &mut fmt::Formatter<'_>, tight: u64, waves: u64) -> fmt::Result {
    if waves <= tight {
        f.write_str(", and waves cost nothing")
    } else {
        write!(f, ", and waves would take {}", Size(waves))
    }
}

/// The command at which the most bytes are alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peak {
    /// An index into [`Plan::commands`].
    pub command: usize,
    /// The buffers alive there, largest first.
    pub alive: Vec<Alive>,
}

/// A buffer, as it is at one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alive {
    /// The name of what it holds then.
    pub name: String,
    /// That value; none for scratch.
    pub value: Option<ValueId>,
    /// In bytes, without padding.
    pub size: u64,
}

/// Where every value of a graph lies, and the order in which the commands run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The lowered graph, whose nodes and values all else here names.
    pub graph: Arc<Graph>,
    /// The name of the target.
    pub target: String,
    /// What every offset, and every arena's size, is a multiple of.
    pub alignment: u64,
    /// What was asked for.
    pub options: Options,
    /// The mode whose promise it keeps; never [`Reuse::Auto`].
    pub reuse: Reuse,
    /// Why that mode.
    pub reason: Reason,
    /// The order that was used: [`Order::Source`] wherever no other was better.
    pub order: Order,
    /// The commands in the order that they run. The last is the return.
    pub commands: Vec<Command>,
    /// The buffers, by first command.
    pub buffers: Vec<Buffer>,
    /// The size of each arena.
    pub arenas: Vec<u64>,
    /// Where each value lies, by its id. A view has the home of its root.
    pub homes: Vec<Home>,
    /// The constant values that runs read, and the bytes that the back end holds for each.
    pub weights: Vec<(ValueId, u64)>,
    /// The storage of each state.
    pub states: Vec<StateSize>,
    /// The barriers that this order needs with nothing shared.
    pub barrier_floor: usize,
    /// Whether it is proved that no layout for this order and mode is smaller.
    pub optimal: bool,
}

impl Plan {
    /// All arenas: activations, outputs and scratch. Counted values are not in it.
    pub fn arena_bytes(&self) -> u64 {
        total(self.arenas.iter().copied())
    }

    /// The most bytes alive at once in this order, each buffer padded to the alignment.
    pub fn lower_bound_bytes(&self) -> u64 {
        self.live_bytes().into_iter().max().unwrap_or(0)
    }

    /// The same buffers at one aligned allocation each.
    pub fn unpacked_bytes(&self) -> u64 {
        total(self.buffers.iter().map(|buffer| self.padded(buffer)))
    }

    /// The weights as the back end holds them.
    pub fn weight_bytes(&self) -> u64 {
        total(self.weights.iter().map(|&(_, bytes)| bytes))
    }

    /// Every copy of every state.
    pub fn state_bytes(&self) -> u64 {
        total(
            self.states
                .iter()
                .map(|state| state.bytes.saturating_mul(1 + u64::from(state.doubled))),
        )
    }

    /// Arenas, weights and state.
    pub fn total_bytes(&self) -> u64 {
        total([self.arena_bytes(), self.weight_bytes(), self.state_bytes()])
    }

    /// The barriers between kernels, counting each branch and loop body once.
    pub fn barriers(&self) -> usize {
        let kernels = self.commands.iter().filter(|it| !it.action.is_fence());
        let waves = kernels.filter(|kernel| kernel.starts_wave).count();
        waves.saturating_sub(1)
    }

    /// The values that lie in the counted store.
    pub fn counted(&self) -> impl Iterator<Item = tenure_graph::Value<'_>> {
        let nodes = self.graph.nodes().into_iter();
        nodes
            .flat_map(|node| node.carried().chain(node.results()))
            .filter(|value| value.is_root() && value.is_counted())
    }

    /// The padded bytes alive at each command.
    pub fn live_bytes(&self) -> Vec<u64> {
        let mut changes = vec![0_i128; self.commands.len() + 1];
        for buffer in &self.buffers {
            changes[buffer.interval.first as usize] += i128::from(self.padded(buffer));
            changes[buffer.interval.last as usize + 1] -= i128::from(self.padded(buffer));
        }

        let mut live = Vec::with_capacity(self.commands.len());
        let mut alive = 0;
        for change in &changes[..self.commands.len()] {
            alive += change;
            live.push(u64::try_from(alive).unwrap_or(u64::MAX));
        }
        live
    }

    /// The first command at which the most bytes are alive.
    pub fn peak(&self) -> Peak {
        // Of equal maxima, `max_by_key` takes the last that it sees.
        let live = self.live_bytes();
        let command = (0..live.len())
            .rev()
            .max_by_key(|&at| live[at])
            .unwrap_or(0);

        let mut alive = Vec::new();
        for (buffer, value) in self.buffers.iter().zip(self.held_at(command)) {
            let interval = &buffer.interval;
            if !(interval.first..=interval.last).contains(&(command as u32)) {
                continue;
            }
            let name = match value {
                Some(value) => self.graph.value(value).name().into(),
                None => name_of(&self.graph, interval),
            };
            alive.push(Alive {
                name,
                value,
                size: interval.size,
            });
        }
        alive.sort_by_key(|alive| std::cmp::Reverse(alive.size));
        Peak { command, alive }
    }

    /// By buffer: the value that it holds once `command` has run. None for scratch.
    fn held_at(&self, command: usize) -> Vec<Option<ValueId>> {
        let first_value = |buffer: &Buffer| buffer.interval.values.first().copied();
        let mut held: Vec<_> = self.buffers.iter().map(first_value).collect();
        for command in &self.commands[..=command] {
            let Action::Launch(node) = command.action else {
                continue;
            };
            for result in self.graph.node(node).results() {
                if let Home::Arena(id) = self.homes[result.id().index()] {
                    held[id.index()] = Some(result.root().id());
                }
            }
        }
        held
    }

    /// The name of a buffer's first value, or of its node for scratch.
    pub fn buffer_name(&self, id: BufferId) -> String {
        name_of(&self.graph, &self.buffers[id.index()].interval)
    }

    /// The name of a command's node, or `return`.
    pub fn command_name(&self, command: usize) -> &str {
        match self.commands[command].action.node() {
            Some(node) => self.graph.node(node).name(),
            None => "return",
        }
    }

    fn padded(&self, buffer: &Buffer) -> u64 {
        padded(buffer.interval.size, self.alignment)
    }
}

/// `size` rounded up to `alignment`. It saturates, since an edited plan may hold any size.
pub(crate) fn padded(size: u64, alignment: u64) -> u64 {
    size.checked_next_multiple_of(alignment).unwrap_or(u64::MAX)
}

pub(crate) fn name_of(graph: &Graph, interval: &Interval) -> String {
    if let Some(&value) = interval.values.first() {
        return graph.value(value).name().into();
    }
    let node = interval.scratch_of.map_or("", |id| graph.node(id).name());
    format!("{node}/scratch")
}

fn total(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(0, u64::saturating_add)
}
