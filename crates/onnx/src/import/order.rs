//! The order in which the nodes of a graph are imported.

use std::collections::HashMap;

use tenure_graph::topological_order;

use crate::syntax::Node;
use crate::{Error, Result};

/// The file's own order if that is valid, else the nearest that is.
pub(super) fn order(nodes: &[Node<'_>]) -> Result<Vec<usize>> {
    let mut producers = HashMap::with_capacity(nodes.len());
    for (at, node) in nodes.iter().enumerate() {
        for &name in node.outputs {
            if !name.is_empty() && producers.insert(name, at).is_some() {
                return Err(Error::tensor(name, "it is defined twice"));
            }
        }
    }

    let mut edges = Vec::new();
    for (reader, node) in nodes.iter().enumerate() {
        for name in node.reads() {
            if let Some(&producer) = producers.get(name) {
                edges.push((producer, reader));
            }
        }
    }
    let label = |at: usize| nodes[at].label().into();
    Ok(topological_order(nodes.len(), edges, label)?)
}
