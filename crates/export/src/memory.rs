//! Where each value lies, among the blocks that an exported run is given.

use std::collections::HashMap;
use std::fmt;

use tenure_graph::{Value, ValueId};
use tenure_plan::{BufferId, Home, Plan};

use crate::Error;
use crate::ports::fixed_shape;

/// The widest element. Weights and states start at multiples of it.
const ELEMENT_ALIGNMENT: u64 = 8;

/// A `Place` of the exported crate. It prints as the expression that makes one.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    block: usize,
    start: u64,
    size: u64,
}

impl Place {
    pub const NOWHERE: Self = Self {
        block: 0,
        start: 0,
        size: 0,
    };
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NOWHERE {
            return f.write_str("Place::NOWHERE");
        }
        write!(
            f,
            "Place::new({}, {}, {})",
            self.block, self.start, self.size
        )
    }
}

/// The blocks are the weights, each input, each arena, the state and each output, in that order.
pub struct Memory<'p> {
    plan: &'p Plan,
    weights: HashMap<ValueId, Place>,
    pub weight_bytes: u64,
    /// By state: where it lies, and where its second copy does if it has one.
    states: Vec<(Place, Option<Place>)>,
    pub state_bytes: u64,
}

/// Lays things out one after another in a block.
struct Shelf {
    block: usize,
    end: u64,
}

impl Shelf {
    fn add(&mut self, size: u64) -> Place {
        let start = self.end.next_multiple_of(ELEMENT_ALIGNMENT);
        self.end = start + size;
        Place {
            block: self.block,
            start,
            size,
        }
    }
}

impl<'p> Memory<'p> {
    pub fn new(plan: &'p Plan) -> Result<Self, Error> {
        let mut shelf = Shelf { block: 0, end: 0 };
        let mut memory = Self {
            plan,
            weights: plan
                .weights
                .iter()
                .map(|&(id, bytes)| (id, shelf.add(bytes)))
                .collect(),
            weight_bytes: shelf.end,
            states: Vec::new(),
            state_bytes: 0,
        };

        let mut shelf = Shelf {
            block: memory.read_blocks() + plan.arenas.len(),
            end: 0,
        };
        for (state, size) in plan.graph.states().iter().zip(&plan.states) {
            let before = plan.graph.value(state.before);
            fixed_shape(before.name(), before)?;
            fixed_shape(&state.after.name, plan.graph.value(state.after.value))?;
            let now = shelf.add(size.bytes);
            memory
                .states
                .push((now, size.doubled.then(|| shelf.add(size.bytes))));
        }
        memory.state_bytes = shelf.end;
        Ok(memory)
    }

    pub fn read_blocks(&self) -> usize {
        1 + self.plan.graph.inputs().len()
    }

    pub fn written_blocks(&self) -> usize {
        self.plan.arenas.len() + 1 + self.plan.graph.outputs().len()
    }

    /// The place of the root of `value`.
    pub fn of(&self, value: Value<'_>) -> Place {
        match self.plan.homes[value.id().index()] {
            Home::Nowhere | Home::Counted => Place::NOWHERE,
            Home::Weight => self
                .weights
                .get(&value.root().id())
                .copied()
                .unwrap_or(Place::NOWHERE),
            Home::Input(index) => self.whole(1 + index, value.root()),
            Home::Output(index) => self.output(index),
            Home::State(index) => self.states[index].0,
            Home::NextState(index) => self.states[index].1.unwrap_or(Place::NOWHERE),
            Home::Arena(id) => self.buffer(id),
        }
    }

    pub fn buffer(&self, id: BufferId) -> Place {
        let buffer = &self.plan.buffers[id.index()];
        Place {
            block: self.read_blocks() + buffer.arena,
            start: buffer.offset,
            size: buffer.interval.size,
        }
    }

    /// The caller's memory for an output.
    pub fn output(&self, index: usize) -> Place {
        let graph = &self.plan.graph;
        let block = self.read_blocks() + self.plan.arenas.len() + 1 + index;
        self.whole(block, graph.value(graph.outputs()[index].value))
    }

    fn whole(&self, block: usize, value: Value<'_>) -> Place {
        let elements = value.tensor_type().max_elements().unwrap_or(0);
        Place {
            block,
            start: 0,
            size: elements * value.dtype().bytes() as u64,
        }
    }

    /// For each state that has a second copy: that copy, and the first, which it replaces after a run.
    pub fn state_copies(&self) -> impl Iterator<Item = (Place, Place)> {
        self.states
            .iter()
            .filter_map(|&(now, next)| Some((next?, now)))
    }

    /// The block of weights, from the bytes of each in the plan's order.
    pub fn join_weights(&self, weights: Vec<Vec<u8>>) -> Vec<u8> {
        let mut block = vec![0; self.weight_bytes as usize];
        for ((id, _), bytes) in self.plan.weights.iter().zip(weights) {
            block[self.weights[id].start as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        block
    }

    /// The block of states, before the first run.
    pub fn first_state(&self) -> Result<Vec<u8>, Error> {
        let mut block = vec![0; self.state_bytes as usize];
        for (state, (place, _)) in self.plan.graph.states().iter().zip(&self.states) {
            if let Some(first) = &state.first {
                first.read(0, &mut block[place.start as usize..][..first.len()])?;
            }
        }
        Ok(block)
    }
}
