//! Finds a graph's inputs, outputs and states in logarithmic time, and without allocating.

use crate::{Graph, Value, ValueId};

/// For each kind of name, the indices of the ports in the order of their names.
#[derive(Debug, Default)]
pub(crate) struct PortsByName {
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    states_before: Vec<usize>,
    states_after: Vec<usize>,
}

impl PortsByName {
    pub fn of(graph: &Graph) -> Self {
        Self {
            inputs: sorted(graph.inputs.len(), |index| graph.input_name(index)),
            outputs: sorted(graph.outputs.len(), |index| &graph.outputs[index].name),
            states_before: sorted(graph.states.len(), |index| graph.state_name(index)),
            states_after: sorted(graph.states.len(), |index| &graph.states[index].after.name),
        }
    }
}

impl Graph {
    /// The input at this place in [`Graph::inputs`].
    pub fn input(&self, index: usize) -> Option<Value<'_>> {
        self.inputs.get(index).map(|&id| self.value(id))
    }

    /// The place in [`Graph::inputs`] of the input called `name`.
    pub fn find_input(&self, name: &str) -> Option<usize> {
        find(&self.ports_by_name.inputs, name, |index| {
            self.input_name(index)
        })
    }

    /// The place in [`Graph::outputs`] of the output called `name`.
    pub fn find_output(&self, name: &str) -> Option<usize> {
        find(&self.ports_by_name.outputs, name, |index| {
            &self.outputs[index].name
        })
    }

    /// The place in [`Graph::states`] of the state that a run finds under `name`.
    pub fn find_state_before(&self, name: &str) -> Option<usize> {
        find(&self.ports_by_name.states_before, name, |index| {
            self.state_name(index)
        })
    }

    /// The place in [`Graph::states`] of the first state that a run leaves under `name`.
    pub fn find_state_after(&self, name: &str) -> Option<usize> {
        find(&self.ports_by_name.states_after, name, |index| {
            &self.states[index].after.name
        })
    }

    /// The place in [`Graph::states`] of the state whose value before a run is `before`.
    pub(crate) fn state_index(&self, before: ValueId) -> Option<usize> {
        // A state is listed when that value is made, so the ids ascend.
        self.states
            .binary_search_by_key(&before, |state| state.before)
            .ok()
    }

    fn input_name(&self, index: usize) -> &str {
        self.value(self.inputs[index]).name()
    }

    fn state_name(&self, index: usize) -> &str {
        self.value(self.states[index].before).name()
    }
}

fn sorted<'g>(count: usize, name_of: impl Fn(usize) -> &'g str) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..count).collect();
    indices.sort_by_cached_key(|&index| name_of(index));
    indices
}

fn find<'g>(sorted: &[usize], name: &str, name_of: impl Fn(usize) -> &'g str) -> Option<usize> {
    let first = sorted.partition_point(|&index| name_of(index) < name);
    sorted
        .get(first)
        .copied()
        .filter(|&index| name_of(index) == name)
}
