//! An interval for every owner of arena bytes.

use tenure_graph::{Node, NodeId, Origin, Target, Value, ValueId};

use crate::{Action, Error, Schedule};

/// Names one [`Interval`], and the buffer that a plan makes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

impl BufferId {
    /// Its place in the list of intervals.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a value's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Home {
    /// It has none, or nothing needs them.
    Nowhere,
    /// In the caller's input with this index.
    Input(usize),
    /// With the weights.
    Weight,
    /// In the state with this index.
    State(usize),
    /// In the second copy of that state, which replaces the first when a run succeeds.
    NextState(usize),
    /// In the caller's output with this index.
    Output(usize),
    /// In an arena.
    Arena(BufferId),
    /// In the counted store.
    Counted,
}

/// Which of the caller's tensors lie in the arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ownership {
    /// Inputs are copied into the arena, and are alive from the start.
    pub arena_inputs: bool,
    /// Outputs are written to the caller's memory. One that is only a part of its root still pins that root.
    pub caller_outputs: bool,
}

/// Bytes that are needed from command `first` to command `last`, both included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The values that own the bytes in turn, each taking over from the one before. None for scratch.
    pub values: Vec<ValueId>,
    /// The node whose scratch this is.
    pub scratch_of: Option<NodeId>,
    /// The most bytes needed.
    pub size: u64,
    /// The first command.
    pub first: u32,
    /// The last command.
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
            homes: outside_homes(schedule, ownership),
            intervals: Vec::new(),
        };
        if ownership.arena_inputs {
            graph
                .inputs()
                .filter(|input| input.dtype().is_plain())
                .try_for_each(|input| sweep.open(input, 0))?;
        }
        let mut scratch = Vec::with_capacity(schedule.steps().len());
        for (at, step) in (0..).zip(schedule.steps()) {
            let node = if let Action::Launch(id) = step.action {
                Some(graph.node(id))
            } else {
                None
            };
            if let Some(node) = node {
                sweep.run_in_place(node, at, &may_follow);
            }
            for &owner in &step.writes {
                let is_unread_counter = node.is_none() && sweep.touches[owner.index()].len() <= 2;
                if sweep.homes[owner.index()].is_none() && !is_unread_counter {
                    sweep.open(graph.value(owner), at)?;
                }
            }
            scratch.push(node.and_then(|node| sweep.open_scratch(node, at)));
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
    /// By owner.
    touches: Vec<Vec<u32>>,
    /// By owner.
    homes: Vec<Option<Home>>,
    intervals: Vec<Interval>,
}

impl Sweep<'_> {
    fn open(&mut self, owner: Value<'_>, at: u32) -> Result<(), Error> {
        let unbounded = || Error::Unbounded {
            name: owner.name().into(),
            tensor: owner.tensor_type().to_string(),
        };
        let size = owner.max_bytes(self.target).ok_or_else(unbounded)?;
        self.homes[owner.id().index()] = Some(Home::Nowhere);
        if size > 0 {
            let buffer = self.push(None, size, at);
            self.extend(buffer, owner.id());
        }
        Ok(())
    }

    fn open_scratch(&mut self, node: Node<'_>, at: u32) -> Option<BufferId> {
        let size = self.target.scratch_bytes(node);
        (size > 0).then(|| self.push(Some(node.id()), size, at))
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

    fn extend(&mut self, buffer: BufferId, owner: ValueId) {
        let interval = &mut self.intervals[buffer.index()];
        let since = interval.last;
        interval
            .touches
            .extend(self.touches[owner.index()].iter().filter(|&&at| at > since));
        interval.last = interval.touches.last().copied().unwrap_or(since);
        interval.values.push(owner);
        self.homes[owner.index()] = Some(Home::Arena(buffer));
    }

    fn run_in_place(&mut self, node: Node<'_>, at: u32, may_follow: &impl Fn(u32, u32) -> bool) {
        let result = self.schedule.owner(node.result(0).id());
        if self.homes[result.index()].is_some() {
            return;
        }
        let taken = node.operands().enumerate().find_map(|(index, operand)| {
            let owner = self.schedule.owner(operand.id());
            let Some(Home::Arena(buffer)) = self.homes[owner.index()] else {
                return None;
            };
            let (&last, others) = self.touches[owner.index()].split_last()?;
            let dies_here =
                last == at && operand.root().origin() != Origin::Input && !operand.is_empty();
            let free = dies_here
                && node.may_overwrite(index, self.target)
                && node
                    .result(0)
                    .max_bytes(self.target)
                    .is_some_and(|size| size <= self.intervals[buffer.index()].size)
                && others.iter().all(|&other| may_follow(other, at));
            free.then_some(buffer)
        });
        if let Some(buffer) = taken {
            tracing::trace!(node = node.name(), "runs in place");
            self.extend(buffer, result);
        }
    }
}

fn touches(schedule: &Schedule<'_>) -> Vec<Vec<u32>> {
    let mut touches = vec![Vec::new(); schedule.graph().values().len()];
    for (at, step) in (0..).zip(schedule.steps()) {
        for owner in step.reads.iter().chain(&step.writes) {
            let list: &mut Vec<u32> = &mut touches[owner.index()];
            if list.last() != Some(&at) {
                list.push(at);
            }
        }
    }
    touches
}

/// The homes of the owners that lie outside the arena.
fn outside_homes(schedule: &Schedule<'_>, ownership: Ownership) -> Vec<Option<Home>> {
    let graph = schedule.graph();
    let by_kind = |value: Value<'_>| match value {
        _ if value.is_counted() => Some(Home::Counted),
        _ if value.is_empty() => Some(Home::Nowhere),
        _ => value.is_constant().then_some(Home::Weight),
    };
    let mut homes: Vec<_> = graph.values().map(by_kind).collect();
    let mut claim =
        |value: ValueId, home| _ = homes[schedule.owner(value).index()].get_or_insert(home);
    for (index, input) in graph.inputs().enumerate() {
        claim(input.id(), Home::Input(index));
    }
    for (index, state) in graph.states().iter().enumerate() {
        claim(state.after.value, Home::NextState(index));
    }
    for (index, output) in graph
        .outputs()
        .iter()
        .enumerate()
        .filter(|_| ownership.caller_outputs)
    {
        let value = graph.value(output.value);
        if value.is_dense()
            && value.layout().offset == 0
            && value.elements() == value.root().elements()
        {
            claim(output.value, Home::Output(index));
        }
    }
    // A state that starts empty has a home all the same, to grow in.
    for (index, state) in graph.states().iter().enumerate() {
        homes[state.before.index()] = Some(Home::State(index));
    }
    homes
}
