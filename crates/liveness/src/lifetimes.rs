//! An interval for every owner of arena bytes.

use tenure_graph::{Node, NodeId, Origin, Target, Value, ValueId};

use crate::homes::outside_homes;
use crate::{Action, BufferId, Error, Home, Ownership, Schedule};

/// Bytes that are needed from command `first` to command `last`, both included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The values that own the bytes in turn, each taking over from the one before. None for scratch.
    pub values: Vec<ValueId>,
    /// The node whose scratch this is.
    pub scratch_of: Option<NodeId>,
    /// The most bytes needed.
    pub size: u64,
    /// The command that first writes the bytes; 0 for an input.
    pub first: u32,
    /// The last command that touches them, or any view of them.
    pub last: u32,
    /// Every command that touches the bytes, in order.
    pub touches: Vec<u32>,
}

impl Interval {
    /// Whether both are alive at some command. Intervals that touch at one command overlap.
    pub fn overlaps(&self, other: &Interval) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// Where every value lives, and for how long those in the arena do.
#[derive(Clone, Debug)]
pub struct Lifetimes {
    /// By first command, then by the id of the first value, with scratch last.
    pub intervals: Vec<Interval>,
    /// By value. A view has the home of its root.
    pub homes: Vec<Home>,
    /// By command.
    pub scratch: Vec<Option<BufferId>>,
}

impl Lifetimes {
    /// Finds the lifetimes in `schedule`.
    ///
    /// A command runs in place over an operand that dies there if `may_follow(other, command)` holds for
    /// every other command that touches the operand.
    pub fn new(
        schedule: &Schedule<'_>,
        target: &dyn Target,
        ownership: Ownership,
        may_follow: impl Fn(u32, u32) -> bool,
    ) -> Result<Self, Error> {
        let _span = tracing::debug_span!("lifetimes").entered();
        let graph = schedule.graph();
        let mut sweep = Sweep {
            schedule,
            target,
            touches: touches(schedule),
            sizes: sizes(schedule, target),
            homes: outside_homes(schedule, ownership),
            intervals: Vec::new(),
        };
        if ownership.arena_inputs {
            for input in graph.inputs() {
                if input.dtype().is_plain() {
                    sweep.open(input, 0)?;
                }
            }
        }

        let mut scratch = vec![None; schedule.commands().len()];
        for (at, command) in (0..).zip(schedule.commands()) {
            if let Action::Launch(id) = command.action {
                let node = graph.node(id);
                sweep.run_in_place(node, at, &may_follow);
                for &owner in &command.writes {
                    sweep.open_if_homeless(owner, at)?;
                }
                scratch[at as usize] = sweep.open_scratch(node, at);
            } else {
                // A fence writes only a loop's counter, or the rooms that tiles fill. The two
                // markers always touch a counter, so it needs bytes only if a third command does.
                for &owner in &command.writes {
                    if graph.value(owner).is_room() || sweep.touches[owner.index()].len() > 2 {
                        sweep.open_if_homeless(owner, at)?;
                    }
                }
            }
        }

        let home = |value: Value<'_>| {
            sweep.homes[schedule.owner(value.id()).index()].unwrap_or(Home::Nowhere)
        };
        Ok(Self {
            homes: graph.values().map(home).collect(),
            intervals: sweep.intervals,
            scratch,
        })
    }
}

/// Goes through the commands, opening an interval or extending one at each first write.
struct Sweep<'a> {
    schedule: &'a Schedule<'a>,
    target: &'a dyn Target,
    /// By owner: the commands that touch it, in order.
    touches: Vec<Vec<u32>>,
    /// By owner: the most bytes that it needs, if there is a bound.
    sizes: Vec<Option<u64>>,
    /// By owner. None until the sweep reaches its first write.
    homes: Vec<Option<Home>>,
    intervals: Vec<Interval>,
}

impl Sweep<'_> {
    fn open_if_homeless(&mut self, owner: ValueId, at: u32) -> Result<(), Error> {
        if self.homes[owner.index()].is_none() {
            self.open(self.schedule.graph().value(owner), at)?;
        }
        Ok(())
    }

    /// Gives `owner` a new interval from command `at`, unless it never has any bytes.
    fn open(&mut self, owner: Value<'_>, at: u32) -> Result<(), Error> {
        let Some(size) = self.sizes[owner.id().index()] else {
            return Err(Error::Unbounded {
                name: owner.name().into(),
                tensor: owner.tensor_type().to_string(),
            });
        };
        self.homes[owner.id().index()] = Some(Home::Nowhere);
        if size > 0 {
            let buffer = self.push(None, size, at);
            self.extend(buffer, owner.id());
        }
        Ok(())
    }

    fn open_scratch(&mut self, node: Node<'_>, at: u32) -> Option<BufferId> {
        let size = self.target.scratch_bytes(node);
        if size == 0 {
            return None;
        }
        Some(self.push(Some(node.id()), size, at))
    }

    fn push(&mut self, scratch_of: Option<NodeId>, size: u64, at: u32) -> BufferId {
        self.intervals.push(Interval {
            values: Vec::new(),
            scratch_of,
            size,
            first: at,
            last: at,
            touches: vec![at],
        });
        BufferId(self.intervals.len() as u32 - 1)
    }

    /// Passes `buffer` to `owner`, and keeps it alive until the last command that touches `owner`.
    fn extend(&mut self, buffer: BufferId, owner: ValueId) {
        let interval = &mut self.intervals[buffer.index()];
        for &at in &self.touches[owner.index()] {
            if at > interval.last {
                interval.touches.push(at);
                interval.last = at;
            }
        }
        interval.values.push(owner);
        self.homes[owner.index()] = Some(Home::Arena(buffer));
    }

    /// Gives the first result of `node` the buffer of the first operand that it may take, if any.
    fn run_in_place(&mut self, node: Node<'_>, at: u32, may_follow: &impl Fn(u32, u32) -> bool) {
        let result = self.schedule.owner(node.result(0).id());
        if self.homes[result.index()].is_some() {
            return;
        }
        for index in 0..node.operands().len() {
            if let Some(buffer) = self.overwritable(node, index, at, may_follow) {
                tracing::trace!(node = node.name(), "runs in place");
                self.extend(buffer, result);
                return;
            }
        }
    }

    /// The buffer of operand `index`, if `node` may write its first result there at command `at`.
    fn overwritable(
        &self,
        node: Node<'_>,
        index: usize,
        at: u32,
        may_follow: &impl Fn(u32, u32) -> bool,
    ) -> Option<BufferId> {
        let operand = node.operand(index);
        let owner = self.schedule.owner(operand.id());
        let buffer = self.homes[owner.index()]?.buffer()?;

        // Inputs are never written, even when they lie in the arena.
        let (&last, others) = self.touches[owner.index()].split_last()?;
        if last != at || operand.root().origin() == Origin::Input || operand.is_empty() {
            return None;
        }
        if !node.may_overwrite(index, self.target) {
            return None;
        }
        let result = self.schedule.owner(node.result(0).id());
        if self.sizes[result.index()]? > self.intervals[buffer.index()].size {
            return None;
        }
        if !others.iter().all(|&other| may_follow(other, at)) {
            return None;
        }
        Some(buffer)
    }
}

/// Finds [`Sweep::touches`].
fn touches(schedule: &Schedule<'_>) -> Vec<Vec<u32>> {
    let mut touches: Vec<Vec<u32>> = vec![Vec::new(); schedule.graph().values().len()];
    for (at, command) in (0..).zip(schedule.commands()) {
        for owner in command.reads.iter().chain(&command.writes) {
            let touchers = &mut touches[owner.index()];
            if touchers.last() != Some(&at) {
                touchers.push(at);
            }
        }
    }
    touches
}

/// Finds [`Sweep::sizes`]. The two sides of a branch may hand over values of different sizes.
fn sizes(schedule: &Schedule<'_>, target: &dyn Target) -> Vec<Option<u64>> {
    let graph = schedule.graph();
    let mut sizes = vec![Some(0); graph.values().len()];
    for root in graph.values().filter(|value| value.is_root()) {
        let size = &mut sizes[schedule.owner(root.id()).index()];
        *size = size.zip(root.max_bytes(target)).map(|(a, b)| a.max(b));
    }
    sizes
}
