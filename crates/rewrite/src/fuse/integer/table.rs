//! Elementwise functions of one tensor of bytes, which a table of their 256 results can stand for.

use std::collections::HashMap;

use tenure_graph::{Node, Op, Value, ValueId};

use super::dequantized::is_bytes;
use crate::new_graph::{Built, NewGraph};

/// It bounds the search.
const MAX_NODES: usize = 48;

/// Nodes that compute a value from `bytes` and single numbers alone.
pub(super) struct Function<'g> {
    pub bytes: Value<'g>,
    /// The constants of one element.
    pub numbers: Vec<Value<'g>>,
    /// In the order of the graph.
    nodes: Vec<Node<'g>>,
}

impl<'g> Function<'g> {
    pub fn of(result: Value<'g>) -> Option<Self> {
        let mut bytes = None;
        let mut numbers = Vec::new();
        let mut nodes: Vec<Node<'g>> = Vec::new();
        let mut pending = vec![result];
        while let Some(value) = pending.pop() {
            if value.is_constant() && value.elements() == 1 {
                numbers.push(value);
            } else if is_bytes(value) {
                if *bytes.get_or_insert(value) != value {
                    return None;
                }
            } else if !nodes.iter().any(|node| node.result(0) == value) {
                // The table has entries that no run may need, and arithmetic on integers could fail on those.
                let node = value.producer()?;
                let is_safe = matches!(node.op(), Op::Map(map) if map.0.as_single().is_some())
                    && !value.dtype().is_integer()
                    && value.dtype().is_plain();
                if !is_safe || nodes.len() == MAX_NODES {
                    return None;
                }
                nodes.push(node);
                pending.extend(node.operands());
            }
        }
        nodes.sort_by_key(|node| node.id());
        let bytes = bytes.filter(|bytes| bytes.shape() == result.shape())?;
        Some(Self {
            bytes,
            numbers,
            nodes,
        })
    }

    /// Its result for each byte in rising order, as a constant. `given` has the counterparts of the numbers.
    pub fn results(&self, new: &mut NewGraph<'_>, given: &HashMap<ValueId, ValueId>) -> Built {
        let dtype = self.bytes.dtype();
        let mut last = new.builder.byte_table(dtype, dtype, |byte| byte)?;
        let mut built = HashMap::from([(self.bytes.id(), last)]);
        for node in &self.nodes {
            let counterpart =
                |old: Value<'_>| *built.get(&old.id()).unwrap_or_else(|| &given[&old.id()]);
            let operands: Vec<_> = node.operands().map(counterpart).collect();
            last = new.apply(node.op().clone(), &operands)?;
            built.insert(node.result(0).id(), last);
        }
        new.flatten(last)
    }
}
