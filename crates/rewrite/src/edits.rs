//! What a pass wants changed.

use std::collections::{HashMap, HashSet};

use tenure_graph::{Graph, Guard, Node, NodeId, Op, Output, State, Symbol, Value, ValueId};

use crate::checks::Check;
use crate::new_graph::{Built, NewGraph};
use crate::options::Bound;
use crate::splice::Splice;
use crate::sums::Sums;

type Build<'g> = dyn Fn(&mut NewGraph<'_>, &[ValueId]) -> Built + 'g;

/// Another way to compute the one result of a node.
pub(crate) struct Replacement<'g> {
    /// The values of the old graph that it reads. `build` gets their counterparts.
    pub operands: Vec<ValueId>,
    pub build: Box<Build<'g>>,
}

/// A place where a value is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    /// A node, and the index among its operands.
    Operand(NodeId, usize),
    /// The `index`th value that one of a node's regions yields.
    Yield {
        node: NodeId,
        region: usize,
        index: usize,
    },
    /// An index into [`Edits::outputs`].
    Output(usize),
    /// The next value of a state, by its index in [`Edits::states`].
    State(usize),
}

/// What a side of a branch yields in place of a state's next value. Each names the state.
#[derive(Clone, Copy)]
pub(crate) enum StateYield {
    /// The state as it is.
    Kept(ValueId),
    /// The state, once the value is written over it.
    Overwritten(ValueId),
}

/// The differences between a graph and the next. Ids are those of the old graph.
pub(crate) struct Edits<'g> {
    pub replacements: HashMap<NodeId, Replacement<'g>>,
    /// By the node in whose place each is built.
    pub splices: HashMap<NodeId, Splice<'g>>,
    /// By the node before which they are built. They take the place of nothing.
    pub preludes: HashMap<NodeId, Vec<Splice<'g>>>,
    /// The copies and packings that a value passes through, in order, on its way to one use.
    pub conversions: HashMap<Use, Vec<Op>>,
    pub state_yields: HashMap<Use, StateYield>,
    /// The nodes that a `Commit` comes before.
    pub commits: HashSet<NodeId>,
    /// Constant nodes that are left to the run, with all that is computed from them.
    pub deferred: HashSet<NodeId>,
    /// By the symbol's index.
    pub bounds: HashMap<usize, Bound>,
    pub sums: Sums,
    /// Symbols that are read from data, with new limits. By the symbol's index.
    pub limited: HashMap<usize, Symbol>,
    /// By the node that they follow, or `None` for those that come before all nodes.
    pub checks: HashMap<Option<NodeId>, Vec<Check>>,
    /// The nodes of the graph's own region, if their order changes.
    pub order: Option<Vec<NodeId>>,
    /// All the outputs of the new graph.
    pub outputs: Vec<Output>,
    /// All the states of the new graph. An input that is among them becomes a state.
    pub states: Vec<State>,
    /// All the guards of the new graph.
    pub guards: Vec<Guard>,
    /// Whether an output is the result of an [unread](Node::is_unread) node.
    pub keeps_unread: bool,
}

impl<'g> Edits<'g> {
    /// The edits that only drop dead nodes.
    pub fn none(graph: &Graph) -> Self {
        Self {
            replacements: HashMap::new(),
            splices: HashMap::new(),
            preludes: HashMap::new(),
            conversions: HashMap::new(),
            state_yields: HashMap::new(),
            commits: HashSet::new(),
            deferred: HashSet::new(),
            bounds: HashMap::new(),
            sums: Sums::default(),
            limited: HashMap::new(),
            checks: HashMap::new(),
            order: None,
            outputs: graph.outputs().into(),
            states: graph.states().into(),
            guards: graph.guards().into(),
            keeps_unread: false,
        }
    }

    /// Has `build` compute a node's result from the counterparts of `operands`.
    pub fn replace(
        &mut self,
        node: Node<'_>,
        operands: impl IntoIterator<Item = impl Into<ValueId>>,
        build: impl Fn(&mut NewGraph<'_>, &[ValueId]) -> Built + 'g,
    ) {
        let replacement = Replacement {
            operands: operands.into_iter().map(Into::into).collect(),
            build: Box::new(build),
        };
        self.replacements.insert(node.id(), replacement);
    }

    /// Makes a node's result another name for `value`.
    pub fn bypass(&mut self, node: Node<'_>, value: Value<'_>) {
        self.replace(node, [value], |_, operands| Ok(operands[0]));
    }

    /// Passes the value that is read at `place` through `op`, after its earlier conversions.
    pub fn convert(&mut self, place: Use, op: impl Into<Op>) {
        self.conversions.entry(place).or_default().push(op.into());
    }

    pub fn conversions_at(&self, place: Use) -> &[Op] {
        self.conversions.get(&place).map_or(&[], Vec::as_slice)
    }

    /// Whether they leave every node as it is. Bounds, outputs, states and splices do not count.
    pub fn is_empty(&self) -> bool {
        self.replacements.is_empty()
            && self.conversions.is_empty()
            && self.deferred.is_empty()
            && self.commits.is_empty()
    }
}
