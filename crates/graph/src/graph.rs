//! The finished graph: tables of values, nodes and regions.

use std::sync::Arc;

use ctx_arena::Context;

use crate::builder::AxisName;
use crate::builder::InputDefault;
use crate::constant::{Constant, borrow_readers};
use crate::dim::{Derivations, Dim, Symbol};
use crate::fingerprint::Fingerprint;
use crate::guard::Guard;
use crate::ids::{NodeId, ValueId, Values};
use crate::node::Node;
use crate::ops::Op;
use crate::ports::{NameIndex, Output, PortsByName, State};
use crate::requirement::Requirement;
use crate::table::ValueTable;
use crate::value::Value;

/// A list of nodes, in an order that they can run in: the graph's own, a branch or a loop body.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// What a loop hands to its body.
    pub parameters: Values,
    /// Each comes after those that make its operands. The nodes of inner regions are not listed.
    pub nodes: Vec<NodeId>,
    /// What the region hands back to the node that owns it.
    pub yields: Values,
}

#[derive(Debug)]
pub(crate) struct NodeEntry {
    pub name: Arc<str>,
    pub op: Op,
    pub operands: Values,
    pub results: Values,
    /// The view of a room that its one result is written to.
    pub window: Option<ValueId>,
    pub regions: Vec<Region>,
    pub is_unread: bool,
}

/// A tensor graph in single-assignment form. A [`Builder`](crate::Builder) makes one.
#[derive(Debug)]
pub struct Graph {
    pub(crate) name: String,
    pub(crate) source: Option<Fingerprint>,
    pub(crate) is_guessed: bool,
    tiled_runs: usize,
    extra_work: f64,
    pub(crate) table: ValueTable,
    pub(crate) constants: Vec<Constant>,

    pub(crate) nodes: Vec<NodeEntry>,
    pub(crate) body: Region,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) derivations: Derivations,
    pub(crate) requirements: Vec<(Arc<str>, Requirement)>,
    pub(crate) inputs: Vec<ValueId>,
    pub(crate) defaults: Vec<InputDefault>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) axis_names: Vec<AxisName>,
    pub(crate) states: Vec<State>,
    pub(crate) guards: Vec<Guard>,
    /// The sums by which the file calls axes of outputs, each with the length that the graph computes.
    pub(crate) output_sums: Vec<(String, Dim)>,
    /// Empty until the builder finishes.
    pub(crate) ports_by_name: PortsByName,
}

impl Graph {
    pub(crate) fn new(name: String, context: Context<'static>) -> Self {
        Self {
            name,
            source: None,
            is_guessed: false,
            tiled_runs: 0,
            extra_work: 0.0,
            table: ValueTable::new(context),
            constants: Vec::new(),
            nodes: Vec::new(),
            body: Region::default(),
            symbols: Vec::new(),
            derivations: Derivations::default(),
            requirements: Vec::new(),
            inputs: Vec::new(),
            defaults: Vec::new(),
            outputs: Vec::new(),
            axis_names: Vec::new(),
            states: Vec::new(),
            guards: Vec::new(),
            output_sums: Vec::new(),
            ports_by_name: PortsByName::default(),
        }
    }

    /// The name that its builder was given, for reports.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it holds only for some values of its symbols, since they choose between branches of different
    /// rank. Building it again with [`Builder::fix`](crate::Builder::fix) takes the right branch.
    pub fn is_guessed(&self) -> bool {
        self.is_guessed
    }

    /// The multiply-adds that it repeats in order to hold less, as a share of those that the model needs.
    pub fn extra_work(&self) -> f64 {
        self.extra_work
    }

    /// How many runs of nodes were made to work in parts.
    pub fn tiled_runs(&self) -> usize {
        self.tiled_runs
    }

    /// Records [`Graph::tiled_runs`] and [`Graph::extra_work`], for reports. A rewrite does not carry them over.
    pub fn record_tiling(&mut self, runs: usize, extra_work: f64) {
        self.tiled_runs = runs;
        self.extra_work = extra_work;
    }

    /// The context that holds its tensors' metadata.
    pub fn context(&self) -> &Context<'static> {
        &self.table.context
    }

    /// Looks a value up. The id must be from this graph.
    pub fn value(&self, id: ValueId) -> Value<'_> {
        Value { graph: self, id }
    }

    /// Looks a node up. The id must be from this graph.
    pub fn node(&self, id: NodeId) -> Node<'_> {
        Node { graph: self, id }
    }

    /// Every value, by id.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> + DoubleEndedIterator {
        (0..self.table.entries.len() as u32).map(|id| self.value(ValueId(id)))
    }

    /// The length of a side table for nodes.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The outermost region.
    pub fn body(&self) -> &Region {
        &self.body
    }

    /// The nodes of `region` in order, each after the nodes of its own regions.
    pub fn nodes_in(&self, region: &Region) -> Vec<Node<'_>> {
        let mut nodes = Vec::with_capacity(region.nodes.len());
        for node in region.nodes.iter().map(|&id| self.node(id)) {
            for inner in node.regions() {
                nodes.extend(self.nodes_in(inner));
            }
            nodes.push(node);
        }
        nodes
    }

    /// Every node, nested ones too.
    pub fn nodes(&self) -> Vec<Node<'_>> {
        self.nodes_in(&self.body)
    }

    /// The values that the caller supplies.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
        self.inputs.iter().map(|&id| self.value(id))
    }

    /// The values that the caller reads.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The values that survive between runs.
    pub fn states(&self) -> &[State] {
        &self.states
    }

    /// What must be intact when a run ends: the outputs, then the new values of the states.
    pub fn results(&self) -> impl Iterator<Item = Value<'_>> {
        let after = self.states.iter().map(|state| &state.after);
        self.outputs
            .iter()
            .chain(after)
            .map(|output| self.value(output.value))
    }

    /// Each at its [index](Symbol::index): those of the inputs' shapes, and those that a run reads from data.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// What the shapes of the inputs must satisfy, each with the name of the node that needs it.
    pub fn requirements(&self) -> impl Iterator<Item = (&str, &Requirement)> {
        self.requirements
            .iter()
            .map(|(node, requirement)| (&**node, requirement))
    }

    /// The input at this place in [`Graph::inputs`].
    pub fn input(&self, index: usize) -> Option<Value<'_>> {
        self.inputs.get(index).map(|&id| self.value(id))
    }

    /// The place in [`Graph::inputs`] of the input called `name`.
    pub fn find_input(&self, name: &str) -> Option<usize> {
        self.ports_by_name
            .inputs
            .find(name, |index| self.input_name(index))
    }

    /// The place in [`Graph::outputs`] of the output called `name`.
    pub fn find_output(&self, name: &str) -> Option<usize> {
        self.ports_by_name
            .outputs
            .find(name, |index| &self.outputs[index].name)
    }

    /// The place in [`Graph::states`] of the state that a run finds under `name`.
    pub fn find_state_before(&self, name: &str) -> Option<usize> {
        self.ports_by_name
            .states_before
            .find(name, |index| self.state_name(index))
    }

    /// The place in [`Graph::states`] of the first state that a run leaves under `name`.
    pub fn find_state_after(&self, name: &str) -> Option<usize> {
        self.ports_by_name
            .states_after
            .find(name, |index| &self.states[index].after.name)
    }

    /// The value of each of the [symbols](Graph::symbols), followed by the lengths that the graph derives from
    /// them. With these, [`Dim::eval`](crate::Dim::eval) is quick and does not allocate, however deep the graph.
    pub fn symbol_values(&self, value_of: impl FnMut(&Symbol) -> i64) -> Vec<i64> {
        let mut values = self.symbols.iter().map(value_of).collect();
        self.derivations.append_values(&mut values);
        values
    }

    /// Changes one symbol in the result of [`Graph::symbol_values`], and all that is derived from it. It does
    /// not allocate.
    pub fn set_symbol_value(&self, values: &mut [i64], symbol: usize, value: i64) {
        values[symbol] = value;
        self.derivations.update_values(symbol, values);
    }

    /// Stops it from keeping alive the [`Reader`](crate::Reader)s of its weights. They can be read for as long as
    /// something else, such as the graph that this one was rewritten from, does.
    pub fn borrow_weights(&mut self) {
        borrow_readers(&mut self.constants);
    }

    /// The place in [`Graph::states`] of the state whose value before a run is `before`.
    pub(crate) fn state_index(&self, before: ValueId) -> Option<usize> {
        // A state is listed when that value is made, so the ids ascend.
        self.states
            .binary_search_by_key(&before, |state| state.before)
            .ok()
    }

    /// Takes the outermost region, and makes the tables that can only be made once nothing more is added.
    pub(crate) fn finish(&mut self, body: Region) {
        self.body = body;
        // Planning holds many graphs at once, and up to half of each list would be spare.
        self.nodes.shrink_to_fit();
        self.constants.shrink_to_fit();
        self.table.entries.shrink_to_fit();
        self.table.dims.finish();
        self.derivations.finish(self.symbols.len());
        self.ports_by_name = PortsByName {
            inputs: NameIndex::new(self.inputs.len(), |index| self.input_name(index)),
            outputs: NameIndex::new(self.outputs.len(), |index| &self.outputs[index].name),
            states_before: NameIndex::new(self.states.len(), |index| self.state_name(index)),
            states_after: NameIndex::new(self.states.len(), |index| &self.states[index].after.name),
        };
    }

    fn input_name(&self, index: usize) -> &str {
        self.value(self.inputs[index]).name()
    }

    fn state_name(&self, index: usize) -> &str {
        self.value(self.states[index].before).name()
    }
}
