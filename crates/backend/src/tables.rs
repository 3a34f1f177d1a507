//! What a run needs to know of values and calls, decoded once so that it need not allocate.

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
    pub slot: Option<Slot>,
    /// Where its axes start in a frame's lists of lengths and strides.
    pub first_axis: usize,
    /// The target's bytes for one element, or 1 for strings and objects.
    pub unit: u64,
    pub run_time: bool,
    pub packed: bool,
    pub counted: bool,
}

#[derive(Debug)]
pub(crate) struct CallSpec {
    pub node: NodeId,
    pub operands: Values,
    pub results: Values,
    pub scratch: Option<Slot>,
}

#[derive(Debug)]
pub(crate) struct Tables {
    pub graph: Arc<Graph>,
    pub values: Vec<ValueSpec>,
    pub calls: Vec<CallSpec>,
    pub slots: usize,
}

impl Tables {
    pub fn new(
        graph: Arc<Graph>,
        target: &dyn Target,
        mut slot_of: impl FnMut(Value<'_>) -> Option<Slot>,
    ) -> Self {
        let mut axes = 0;
        let spec = |value: Value<'_>| {
            let (shape, layout) = (value.shape(), value.layout());
            let run_time = shape
                .iter()
                .chain(&layout.strides)
                .chain([&layout.offset])
                .any(Dim::is_run_time);
            axes += shape.len();
            ValueSpec {
                dtype: value.dtype(),
                slot: slot_of(value),
                first_axis: axes - shape.len(),
                unit: if value.dtype().is_plain() {
                    target.element_bytes(value.dtype()).max(1)
                } else {
                    1
                },
                run_time,
                packed: value.packing().is_some(),
                counted: value.is_counted(),
                shape,
                layout,
            }
        };
        let values: Vec<_> = graph.values().map(spec).collect();
        let slots = values
            .iter()
            .filter_map(|value| value.slot)
            .max()
            .map_or(0, |last| last + 1);
        Self {
            graph,
            values,
            calls: Vec::new(),
            slots,
        }
    }

    /// Adds the call of `node`, and returns its index.
    pub fn add_call(&mut self, node: Node<'_>, scratch: Option<Slot>) -> usize {
        let (operands, results) = (
            node.operands().map(Value::id).collect(),
            node.results().map(Value::id).collect(),
        );
        self.slots = self.slots.max(scratch.map_or(0, |slot| slot + 1));
        self.calls.push(CallSpec {
            node: node.id(),
            operands,
            results,
            scratch,
        });
        self.calls.len() - 1
    }

    pub fn value(&self, id: ValueId) -> &ValueSpec {
        &self.values[id.index()]
    }
}
