//! Where a value's bytes can be, and which values lie outside the arena.

use tenure_graph::{Value, ValueId};

use crate::Schedule;

/// Names one [`Interval`](crate::Interval), and the buffer that a plan makes of it.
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

impl Home {
    /// The buffer, if this is in an arena.
    pub fn buffer(self) -> Option<BufferId> {
        match self {
            Self::Arena(id) => Some(id),
            _ => None,
        }
    }
}

/// Which of the caller's tensors lie in the arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ownership {
    /// Inputs are copied into the arena, and are alive from the start.
    pub arena_inputs: bool,
    /// Outputs are written to the caller's memory. One that is only a part of its root still pins that root.
    pub caller_outputs: bool,
}

/// By owner: its home, if that is outside the arena.
pub(crate) fn outside_homes(schedule: &Schedule<'_>, ownership: Ownership) -> Vec<Option<Home>> {
    let graph = schedule.graph();
    let mut homes: Vec<_> = graph.values().map(home_by_kind).collect();

    // A value can have several roles, such as input and output. The first claim wins.
    let mut claim = |value: ValueId, home| {
        homes[schedule.owner(value).index()].get_or_insert(home);
    };
    for (index, input) in graph.inputs().enumerate() {
        claim(input.id(), Home::Input(index));
    }
    for (index, state) in graph.states().iter().enumerate() {
        claim(state.after.value, Home::NextState(index));
    }
    if ownership.caller_outputs {
        for (index, output) in graph.outputs().iter().enumerate() {
            // The caller cannot know how large a buffer to bring for a size that depends on data.
            let value = graph.value(output.value);
            if is_whole_root(value) && !value.elements().is_run_time() {
                claim(output.value, Home::Output(index));
            }
        }
    }

    // A state that starts empty has a home all the same, to grow in.
    for (index, state) in graph.states().iter().enumerate() {
        homes[state.before.index()] = Some(Home::State(index));
    }
    homes
}

fn home_by_kind(value: Value<'_>) -> Option<Home> {
    if value.is_counted() {
        Some(Home::Counted)
    } else if value.is_empty() {
        Some(Home::Nowhere)
    } else if value.is_constant() {
        Some(Home::Weight)
    } else {
        None
    }
}

/// Whether `value` is all of its root, in the same order, so that the root fits the caller's buffer.
fn is_whole_root(value: Value<'_>) -> bool {
    value.is_dense() && value.layout().offset == 0 && value.elements() == value.root().elements()
}
