//! A value of a graph, with all that is known of it.

use std::fmt;

use crate::constant::Constant;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::graph::Graph;
use crate::ids::{Origin, ValueId};
use crate::node::Node;
use crate::ops::Op;
use crate::packing::Packing;
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Layout, Shape, TensorType};

/// A value and the graph that it belongs to.
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: ValueId,
}

impl<'g> Value<'g> {
    /// Valid in this graph only: rewriting numbers the values anew.
    pub fn id(self) -> ValueId {
        self.id
    }

    /// The graph in which its id is valid.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The name that it was given, or else one made from its node's. It need not be unique.
    pub fn name(self) -> &'g str {
        self.info().name()
    }

    /// The type of its elements.
    pub fn dtype(self) -> DType {
        self.info().dtype()
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.info().rank()
    }

    /// The length of each axis.
    pub fn shape(self) -> Shape {
        self.info().shape()
    }

    /// The length of one axis.
    ///
    /// # Panics
    ///
    /// If there is no such axis.
    pub fn dim(self, axis: usize) -> Dim {
        self.info().dim(axis)
    }

    /// Its element type and shape.
    pub fn tensor_type(self) -> TensorType {
        self.info().tensor_type()
    }

    /// The number of elements.
    pub fn elements(self) -> Dim {
        self.info().elements()
    }

    /// Whether it is certain to have no elements.
    pub fn is_empty(self) -> bool {
        self.info().is_empty()
    }

    /// Where its elements lie in the storage of its root.
    pub fn layout(self) -> Layout {
        self.info().layout()
    }

    /// Whether its elements lie without gaps in `order`, at any offset.
    pub fn is_dense_in(self, order: AxisOrder) -> bool {
        if self.is_empty() {
            return true;
        }
        let shape = self.shape();
        self.layout()
            .steps_like(&Layout::dense(&shape, order), &shape)
    }

    /// Whether its elements lie without gaps in row-major order, at any offset.
    pub fn is_dense(self) -> bool {
        self.is_dense_in(AxisOrder::RowMajor)
    }

    /// The value that owns its bytes: itself, unless it is a view.
    pub fn root(self) -> Value<'g> {
        self.graph.value(self.info().root())
    }

    /// Whether it owns its bytes.
    pub fn is_root(self) -> bool {
        self.info().root() == self.id
    }

    /// Where it comes from.
    pub fn origin(self) -> Origin {
        self.info().origin()
    }

    /// The node that computes it.
    pub fn producer(self) -> Option<Node<'g>> {
        if let Origin::Node(node) = self.origin() {
            Some(self.graph.node(node))
        } else {
            None
        }
    }

    /// Whether it is the same in every run: a weight, or computed from weights alone.
    pub fn is_constant(self) -> bool {
        self.info().is_constant()
    }

    /// Whether no plan can place its root, which then lives in a counted store.
    pub fn is_counted(self) -> bool {
        self.graph.table.entry(self.info().root()).counted
    }

    /// Its elements in row-major order, if it is a small integer or bool tensor that shapes determine.
    pub fn contents(self) -> Option<&'g [Dim]> {
        self.info().contents()
    }

    /// Its data, if it is a weight.
    pub fn weight(self) -> Option<&'g Constant> {
        self.graph.constants.get(self.info().constant_index()?)
    }

    /// Its one number, if it is a floating-point weight of one element or a view of such a weight.
    pub fn as_scalar(self) -> Option<f64> {
        let Constant::Bytes(data) = self.root().weight()? else {
            return None;
        };
        if data.len() != self.dtype().bytes() {
            return None;
        }
        self.dtype().read_float(data.bytes())
    }

    /// The back end's own arrangement, if it is the result of [`Pack`](crate::ops::Pack).
    pub fn packing(self) -> Option<Packing> {
        if let Op::Pack(pack) = self.producer()?.op() {
            Some(pack.0)
        } else {
            None
        }
    }

    fn info(self) -> ValueInfo<'g> {
        self.graph.table.info(self.id)
    }

    /// The order in which its elements lie without gaps, or else the one that comes nearest.
    pub fn axis_order(self) -> AxisOrder {
        let orders = [
            AxisOrder::RowMajor,
            AxisOrder::ChannelsLast,
            AxisOrder::HeadsTogether,
        ];
        if let Some(order) = orders.into_iter().find(|&order| self.is_dense_in(order)) {
            order
        } else if self.rank() >= 3 && self.dim(1) != 1 && self.layout().strides[1] == 1 {
            AxisOrder::ChannelsLast
        } else {
            AxisOrder::RowMajor
        }
    }

    /// Whether it is a [`Room`](crate::ops::Room), which is written window by window.
    pub fn is_room(self) -> bool {
        self.producer()
            .is_some_and(|node| matches!(node.op(), Op::Room(_)))
    }
}

impl From<Value<'_>> for ValueId {
    fn from(value: Value<'_>) -> Self {
        value.id
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.tensor_type())
    }
}
