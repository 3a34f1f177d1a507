//! Random edits of a plan.

use std::sync::Arc;

use fastrand::Rng;
use tenure_runtime::graph::{Graph, NodeId, ValueId};
use tenure_runtime::plan::{
    Action, Buffer, BufferId, Command, Count, Home, Interval, Plan, Reason,
};
use tenure_runtime::{Cpu, Order, Reuse};

/// Scratch of any alignment, and buffers that lie close together.
pub fn cpu() -> Cpu {
    Cpu::default().with_alignment(8)
}

/// Edits plans at random. Most edits are near misses, since wild ones are easy to refuse.
pub struct Mutator {
    pub rng: Rng,
    /// Another graph, to stand in for the plan's and to take foreign ids from.
    pub stranger: Arc<Graph>,
}

impl Mutator {
    /// Edits one field, and returns its name. The patterns have no `..`, so a new field must be added here.
    pub fn plan(&mut self, plan: &mut Plan) -> &'static str {
        let Plan {
            graph,
            target,
            alignment,
            options,
            reuse,
            reason,
            order,
            commands,
            buffers,
            arenas,
            homes,
            weights,
            states,
            barrier_floor,
            optimal,
        } = plan;
        let value = self.value(graph);
        let other = self.value(graph);
        match self.rng.u8(..66) {
            0 => edit("graph", graph, self.stranger.clone()),
            1 => edit("target", target, "another".into()),
            2 => edit("alignment", alignment, self.number(*alignment)),
            3 => edit(
                "budget",
                &mut options.budget,
                Some(self.number(arenas.first().map_or(0, |&size| size))),
            ),
            4 => edit(
                "ownership",
                &mut options.ownership.caller_outputs,
                self.rng.bool(),
            ),
            5 => edit(
                "reuse",
                reuse,
                Reuse::ALL[self.rng.usize(..Reuse::ALL.len())],
            ),
            6 => edit("reason", reason, Reason::FitsBudget),
            7 => edit("order", order, Order::Barriers),
            8 => edit("barrier_floor", barrier_floor, self.index(*barrier_floor)),
            9 => edit("optimal", optimal, !*optimal),
            10 => self.list("arenas", arenas),
            11 => {
                arenas.push(self.number(0));
                "more arenas"
            }
            12 => self.item(arenas).map_or("nothing", |size| {
                edit("arena size", size, self.number(*size))
            }),
            13 => self.list("weights", weights),
            14 | 15 => {
                let known = graph.values().nth(value.index());
                weights.push((
                    value,
                    known.and_then(|value| value.max_bytes(&cpu())).unwrap_or(8),
                ));
                weights.sort();
                "more weights"
            }
            16 => self.item(weights).map_or("nothing", |(_, size)| {
                edit("weight size", size, self.number(*size))
            }),
            17 => self.list("states", states),
            18 => match self.item(states) {
                None => "nothing",
                Some(state) if self.rng.bool() => {
                    edit("state size", &mut state.bytes, self.number(8))
                }
                Some(state) => edit("doubled", &mut state.doubled, self.rng.bool()),
            },
            19 => self.list("homes", homes),
            20..28 => {
                // A view has the home of its root, so mostly they move together.
                let home = self.home(homes.get(other.index()).copied(), buffers.len());
                let with_views = self.rng.u8(..8) > 0;
                for (known, place) in graph.values().zip(homes) {
                    if known.id() == value || with_views && known.root().id() == value {
                        *place = home;
                    }
                }
                "home"
            }
            28..30 => {
                let old = homes.get(value.index()).copied();
                let new = self.home(homes.get(other.index()).copied(), buffers.len());
                for home in homes {
                    if Some(*home) == old {
                        *home = new;
                    }
                }
                "shared home"
            }
            30 => self.list("buffers", buffers),
            31..41 => {
                let neighbour = self.item(buffers).map_or(0, |buffer| buffer.offset);
                self.item(buffers)
                    .map_or("nothing", |buffer| self.buffer(buffer, neighbour, graph))
            }
            41 => self.list("commands", commands),
            42..50 if !commands.is_empty() => {
                let from = self.rng.usize(..commands.len());
                let command = commands.remove(from);
                commands.insert(
                    (from + self.rng.usize(..7))
                        .saturating_sub(3)
                        .min(commands.len()),
                    command,
                );
                "order of commands"
            }
            50..53 => self.delay_release(commands),
            53..56 => self.add_balanced_counts(commands, graph),
            56..58 => {
                let releasing = commands
                    .iter_mut()
                    .filter(|command| !command.counts.after.is_empty());
                let Some(command) = self.rng.choice(releasing.collect::<Vec<_>>()) else {
                    return "nothing";
                };
                command.extends = !command.extends;
                "extends"
            }
            _ => self.item(commands).map_or("nothing", |command| {
                self.command(command, graph, buffers.len())
            }),
        }
    }

    fn buffer(&mut self, buffer: &mut Buffer, neighbour: u64, graph: &Graph) -> &'static str {
        let Buffer {
            interval,
            arena,
            offset,
        } = buffer;
        let Interval {
            values,
            scratch_of,
            size,
            first,
            last,
            touches,
        } = interval;
        match self.rng.u8(..14) {
            0 => edit("arena", arena, self.index(*arena)),
            1 => edit(
                "values",
                values,
                vec![self.value(graph); self.rng.usize(..2)],
            ),
            2 => edit("scratch_of", scratch_of, self.node(graph)),
            3 | 4 => edit("size", size, self.number(*size)),
            5 => edit("first", first, self.index(*first as usize) as u32),
            6 | 7 => edit("last", last, self.index(*last as usize) as u32),
            8 => edit("touches", touches, vec![self.index(*last as usize) as u32]),
            9 | 10 => edit("offset", offset, self.number(*offset)),
            _ => edit("offset", offset, neighbour),
        }
    }

    fn command(&mut self, command: &mut Command, graph: &Graph, buffers: usize) -> &'static str {
        let Command {
            action,
            source,
            starts_wave,
            scratch,
            counts,
            extends,
        } = command;
        let side = if self.rng.bool() {
            &mut counts.before
        } else {
            &mut counts.after
        };
        let value = self.value(graph);
        match self.rng.u8(..8) {
            0 => {
                let kinds = [
                    Action::Launch,
                    Action::Inspect,
                    Action::If,
                    Action::Else,
                    Action::EndLoop,
                ];
                let kind = kinds[self.rng.usize(..kinds.len())];
                edit(
                    "action",
                    action,
                    self.node(graph).map_or(Action::Return, kind),
                )
            }
            1 => edit("source", source, self.index(*source as usize) as u32),
            2 => edit("starts_wave", starts_wave, !*starts_wave),
            3 => edit(
                "scratch",
                scratch,
                self.rng
                    .bool()
                    .then(|| BufferId(self.rng.u32(..=buffers as u32))),
            ),
            4 => self.list("counts", side),
            5 => {
                side.push(if self.rng.bool() {
                    Count::Retain(value)
                } else {
                    Count::Release(value)
                });
                "more counts"
            }
            _ => edit("extends", extends, !*extends),
        }
    }

    /// Adds a retain and a release of a counted operand, and may claim that its command extends it.
    fn add_balanced_counts(&mut self, commands: &mut [Command], graph: &Graph) -> &'static str {
        let with_operand = |command: &Command| {
            let node = command
                .action
                .node()
                .filter(|node| node.index() < graph.node_count())?;
            Some(
                graph
                    .node(node)
                    .operands()
                    .find(|operand| operand.is_counted())?
                    .root()
                    .id(),
            )
        };
        let readers: Vec<_> = commands
            .iter_mut()
            .filter_map(|command| Some((with_operand(command)?, command)))
            .collect();
        let Some((value, command)) = self.rng.choice(readers) else {
            return "nothing";
        };
        let counts = &mut command.counts;
        let side = if self.rng.bool() {
            &mut counts.before
        } else {
            &mut counts.after
        };
        side.insert(0, Count::Retain(value));
        counts.after.push(Count::Release(value));
        command.extends |= self.rng.u8(..4) == 0;
        "balanced counts"
    }

    /// Frees a counted value at a later command than its own.
    fn delay_release(&mut self, commands: &mut [Command]) -> &'static str {
        let releasing = (1..commands.len()).filter(|at| !commands[at - 1].counts.after.is_empty());
        let Some(at) = self.rng.choice(releasing.collect::<Vec<_>>()) else {
            return "nothing";
        };
        let delayed = commands[at - 1].counts.after.pop();
        commands[at].counts.after.extend(delayed);
        "place of a release"
    }

    fn list<T: Clone>(&mut self, name: &'static str, items: &mut Vec<T>) -> &'static str {
        if items.is_empty() {
            return "nothing";
        }
        let from = self.rng.usize(..items.len());
        let to = self.rng.usize(..items.len());
        match self.rng.u8(..4) {
            0 => drop(items.remove(from)),
            1 => items.insert(to, items[from].clone()),
            2 => items.push(items[from].clone()),
            _ => items.swap(from, to),
        }
        name
    }

    fn item<'a, T>(&mut self, items: &'a mut [T]) -> Option<&'a mut T> {
        self.rng.choice(items)
    }

    fn home(&mut self, neighbour: Option<Home>, buffers: usize) -> Home {
        let index = self.rng.usize(..4);
        match self.rng.u8(..14) {
            0 => Home::Nowhere,
            1 => Home::Input(index),
            2 => Home::Weight,
            3 => Home::State(index),
            4 => Home::NextState(index),
            5 => Home::Output(index),
            6 => Home::Counted,
            7..11 => Home::Arena(BufferId(self.rng.u32(..=buffers as u32))),
            _ => neighbour.unwrap_or(Home::Nowhere),
        }
    }

    fn value(&mut self, graph: &Graph) -> ValueId {
        let graph = if self.rng.u8(..16) == 0 {
            &self.stranger
        } else {
            graph
        };
        self.rng
            .choice(graph.values())
            .expect("every graph has an input")
            .id()
    }

    fn node(&mut self, graph: &Graph) -> Option<NodeId> {
        let graph = if self.rng.u8(..4) == 0 {
            &self.stranger
        } else {
            graph
        };
        self.rng.choice(graph.nodes()).map(|node| node.id())
    }

    /// A size or an offset near `old`, or one at which sums wrap.
    fn number(&mut self, old: u64) -> u64 {
        let step: u64 = [1, 8, 8, 64][self.rng.usize(..4)];
        match self.rng.u8(..6) {
            0 => 0,
            1 => step.wrapping_neg(),
            2 | 3 => old.wrapping_sub(step),
            _ => old.wrapping_add(step),
        }
    }

    fn index(&mut self, old: usize) -> usize {
        old.wrapping_add_signed(self.rng.isize(-3..=3))
    }
}

fn edit<T>(name: &'static str, field: &mut T, value: T) -> &'static str {
    *field = value;
    name
}
