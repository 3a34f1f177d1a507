//! A value of a graph, with all that is known of it.

use std::fmt;

use crate::graph::ValueEntry;
use crate::{
    AxisOrder, Constant, DType, Dim, Graph, Layout, Node, Op, Origin, Packing, Shape, Target,
};
use crate::{TensorType, ValueId};

/// A value and the graph that it belongs to.
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: ValueId,
}

impl<'g> Value<'g> {
    /// Its id.
    pub fn id(self) -> ValueId {
        self.id
    }

    /// The graph.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// Its name.
    pub fn name(self) -> &'g str {
        self.record().name()
    }

    /// The type of its elements.
    pub fn dtype(self) -> DType {
        DType::from_code(self.record().dtype)
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.record().shape.len()
    }

    /// The length of each axis.
    pub fn shape(self) -> Shape {
        self.record()
            .shape
            .iter()
            .map(|&word| self.graph.dim(word))
            .collect()
    }

    /// The length of one axis.
    pub fn dim(self, axis: usize) -> Dim {
        self.graph.dim(self.record().shape[axis])
    }

    /// Its element type and shape.
    pub fn tensor_type(self) -> TensorType {
        TensorType {
            dtype: self.dtype(),
            shape: self.shape(),
        }
    }

    /// The number of elements.
    pub fn elements(self) -> Dim {
        self.shape().into_iter().product()
    }

    /// Whether it is certain to have no elements.
    pub fn is_empty(self) -> bool {
        self.record()
            .shape
            .iter()
            .any(|&word| self.graph.dim(word).upper_bound() <= 0)
    }

    /// Where its elements lie in the storage of its root.
    pub fn layout(self) -> Layout {
        let record = self.record();
        let strides = record
            .strides
            .iter()
            .map(|&word| self.graph.dim(word))
            .collect();
        Layout {
            offset: self.graph.dim(record.offset),
            strides,
        }
    }

    /// Whether its elements lie without gaps in `order`, at any offset.
    pub fn is_dense_in(self, order: AxisOrder) -> bool {
        let shape = self.shape();
        self.is_empty()
            || self
                .layout()
                .steps_like(&Layout::dense(&shape, order), &shape)
    }

    /// Whether its elements lie without gaps in row-major order, at any offset.
    pub fn is_dense(self) -> bool {
        self.is_dense_in(AxisOrder::RowMajor)
    }

    /// The value that owns its bytes: itself, unless it is a view.
    pub fn root(self) -> Value<'g> {
        self.graph.value(self.entry().root)
    }

    /// Whether it owns its bytes.
    pub fn is_root(self) -> bool {
        self.entry().root == self.id
    }

    /// Where it comes from.
    pub fn origin(self) -> Origin {
        self.entry().origin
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
        self.entry().constant
    }

    /// Whether no plan can place its root, which then lives in a counted store.
    pub fn is_counted(self) -> bool {
        self.root().entry().counted
    }

    /// Its elements in row-major order, if it is a small integer or bool tensor that shapes determine.
    pub fn contents(self) -> Option<&'g [Dim]> {
        self.entry().contents.as_deref()
    }

    /// Its data, if it is a weight.
    pub fn weight(self) -> Option<&'g Constant> {
        match self.record().data {
            ctx_arena::Data::External(index) => self.graph.constants.get(index as usize),
            _ => None,
        }
    }

    /// Its one number, if it is a floating-point weight of one element or a view of such a weight.
    pub fn as_scalar(self) -> Option<f64> {
        let Constant::Bytes(data) = self.root().weight()? else {
            return None;
        };
        (data.len() == self.dtype().bytes()).then(|| self.dtype().read_float(data.bytes()))?
    }

    /// The back end's own arrangement, if it is the result of [`Pack`](crate::ops::Pack).
    pub fn packing(self) -> Option<Packing> {
        if let Op::Pack(pack) = self.producer()?.op() {
            Some(pack.0)
        } else {
            None
        }
    }

    /// The most bytes that the storage of this root needs on `target`, if there is a bound.
    pub fn max_bytes(self, target: &dyn Target) -> Option<u64> {
        if let Some(packing) = self.packing() {
            return Some(packing.bytes);
        }
        let capacity = self
            .graph
            .state_index(self.id)
            .map(|index| self.graph.states[index].capacity);
        let elements = capacity.or_else(|| self.tensor_type().max_elements())?;
        elements.checked_mul(target.element_bytes(self.dtype()))
    }

    fn entry(self) -> &'g ValueEntry {
        &self.graph.values[self.id.index()]
    }

    fn record(self) -> ctx_arena::Tensor<'g> {
        self.graph
            .context
            .tensor(self.entry().record)
            .expect("a graph never resets its context")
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
