//! What a run needs to know of values and calls, decoded once so that it need not allocate.

use std::ops::Range;
use std::sync::Arc;

use tenure_graph::{
    DType, Dim, Graph, Layout, Node, NodeId, Shape, Target, Value, ValueId, Values,
};

/// Names one stretch of storage: a buffer, a weight, an input, a counted value and so on.
pub(crate) type Slot = usize;

#[derive(Debug)]
pub(crate) struct ValueSpec {
    pub dtype: DType,
    pub shape: Shape,
    pub layout: Layout,
    /// Its root's storage, unless it never has elements.
    pub slot: Option<Slot>,
    /// Where its axes start in a frame's lists of lengths and strides.
    pub first_axis: usize,
    /// The target's bytes for one element, or 1 for strings and objects.
    pub unit: u64,
    /// Whether its view depends on a symbol that the run itself sets.
    pub run_time: bool,
    pub packed: bool,
    pub counted: bool,
}

impl ValueSpec {
    fn new(value: Value<'_>, target: &dyn Target, slot: Option<Slot>, first_axis: usize) -> Self {
        let dtype = value.dtype();
        let shape = value.shape();
        let layout = value.layout();
        let mut dims = shape.iter().chain(&layout.strides);
        let run_time = dims.any(Dim::is_run_time) || layout.offset.is_run_time();
        let unit = if dtype.is_plain() {
            target.element_bytes(dtype).max(1)
        } else {
            1
        };
        Self {
            dtype,
            shape,
            layout,
            slot,
            first_axis,
            unit,
            run_time,
            packed: value.packing().is_some(),
            counted: value.is_counted(),
        }
    }

    /// Its part of a frame's lists of lengths and strides.
    pub fn axes(&self) -> Range<usize> {
        self.first_axis..self.first_axis + self.shape.len()
    }

    /// Its slot, if that holds a reference into the counted store.
    pub fn counted_slot(&self) -> Option<Slot> {
        if self.counted { self.slot } else { None }
    }
}

#[derive(Debug)]
pub(crate) struct CallSpec {
    pub node: NodeId,
    pub operands: Values,
    pub results: Values,
    pub scratch: Option<Slot>,
    /// Whether it writes over a state, and a run that fails must take that back.
    pub is_undoable: bool,
}

#[derive(Debug)]
pub(crate) struct Tables {
    pub graph: Arc<Graph>,
    pub values: Vec<ValueSpec>,
    pub calls: Vec<CallSpec>,
    /// How many slots there are. Whoever numbers them sets it.
    pub slots: usize,
}

impl Tables {
    pub fn new(
        graph: Arc<Graph>,
        target: &dyn Target,
        mut slot_of: impl FnMut(Value<'_>) -> Option<Slot>,
    ) -> Self {
        let mut values = Vec::with_capacity(graph.values().len());
        let mut first_axis = 0;
        for value in graph.values() {
            let spec = ValueSpec::new(value, target, slot_of(value), first_axis);
            first_axis = spec.axes().end;
            values.push(spec);
        }
        Self {
            graph,
            values,
            calls: Vec::new(),
            slots: 0,
        }
    }

    pub fn add_call(&mut self, node: Node<'_>, scratch: Option<Slot>) {
        self.calls.push(CallSpec {
            node: node.id(),
            operands: node.operands().map(Value::id).collect(),
            results: node.results().map(Value::id).collect(),
            scratch,
            is_undoable: node.undo().is_some(),
        });
    }

    pub fn value(&self, id: ValueId) -> &ValueSpec {
        &self.values[id.index()]
    }
}
