//! The finished graph: tables of values, nodes and regions.

use std::sync::Arc;

use ctx_arena::{Context, TensorHandle};
use smallvec::SmallVec;

use crate::dim::Derivations;
use crate::ports::PortsByName;
use crate::{Constant, Dim, Fingerprint, Node, Op, Requirement, Symbol, Value};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// Its place in a side table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// Names a value of one graph.
    ValueId,
    /// Names a node of one graph.
    NodeId
}

/// A short list of values.
pub type Values = SmallVec<[ValueId; 4]>;

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The caller supplies it for each run.
    Input,
    /// It is stored with the graph.
    Weight,
    /// The previous run left it.
    State,
    /// A loop supplies it to its body.
    Parameter,
    /// A node computes it.
    Node(NodeId),
}

/// A list of nodes, in an order that they can run in: the graph's own, a branch or a loop body.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// What a loop hands to its body.
    pub parameters: Values,
    /// The nodes.
    pub nodes: Vec<NodeId>,
    /// What the region hands back to the node that owns it.
    pub yields: Values,
}

/// A value that the caller reads after a run.
#[derive(Clone, Debug)]
pub struct Output {
    /// The name that the caller uses.
    pub name: String,
    /// The value.
    pub value: ValueId,
}

/// A value that survives between runs.
#[derive(Clone, Debug)]
pub struct State {
    /// The value as a run finds it.
    pub before: ValueId,
    /// The value as a run leaves it.
    pub after: Output,
    /// The shape that it is laid out as a corner of, if it has room to grow in place.
    pub room: Option<Vec<i64>>,
    /// The most elements that its storage must hold.
    pub capacity: u64,
}

#[derive(Debug)]
pub(crate) struct ValueEntry {
    pub record: TensorHandle,
    pub origin: Origin,
    pub root: ValueId,
    pub constant: bool,
    pub counted: bool,
    pub contents: Option<Arc<[Dim]>>,
}

#[derive(Debug)]
pub(crate) struct NodeEntry {
    pub name: Arc<str>,
    pub op: Op,
    pub operands: Values,
    pub results: Values,
    pub regions: Vec<Region>,
    pub is_unread: bool,
}

/// A tensor graph in single-assignment form. A [`Builder`](crate::Builder) makes one.
#[derive(Debug)]
pub struct Graph {
    pub(crate) name: String,
    pub(crate) source: Option<Fingerprint>,
    pub(crate) is_guessed: bool,
    /// Holds each value's name, type, shape, layout, root and the index of its constant.
    pub(crate) context: Context<'static>,
    /// Records hold a dimension as itself if it is a constant of at least zero, else as `!index` in here.
    pub(crate) dims: Vec<Dim>,
    pub(crate) constants: Vec<Constant>,
    pub(crate) values: Vec<ValueEntry>,
    pub(crate) nodes: Vec<NodeEntry>,
    pub(crate) body: Region,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) derivations: Derivations,
    pub(crate) requirements: Vec<(Arc<str>, Requirement)>,
    pub(crate) inputs: Vec<ValueId>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) states: Vec<State>,
    /// Empty until the builder finishes.
    pub(crate) ports_by_name: PortsByName,
}

impl Graph {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it holds only for some values of its symbols, since they choose between branches of different
    /// rank. Building it again with [`Builder::fix`](crate::Builder::fix) takes the right branch.
    pub fn is_guessed(&self) -> bool {
        self.is_guessed
    }

    /// The context that holds its tensors' metadata.
    pub fn context(&self) -> &Context<'static> {
        &self.context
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
        (0..self.values.len() as u32).map(|id| self.value(ValueId(id)))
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
            nodes.extend(node.regions().iter().flat_map(|inner| self.nodes_in(inner)));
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

    /// The symbols, by index.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// What the shapes of the inputs must satisfy, each with the name of the node that needs it.
    pub fn requirements(&self) -> impl Iterator<Item = (&str, &Requirement)> {
        self.requirements
            .iter()
            .map(|(node, requirement)| (&**node, requirement))
    }

    pub(crate) fn dim(&self, word: i64) -> Dim {
        if word >= 0 {
            word.into()
        } else {
            self.dims[!word as usize].clone()
        }
    }
}
