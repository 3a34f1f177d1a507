//! Orders the nodes so that one branch of the graph is finished before the next begins.

use std::collections::HashSet;

use tenure_graph::{Graph, Node, NodeId, Value};

use crate::edits::Edits;
use crate::error::Error;
use crate::rebuild::rebuild;

/// The graph with each node of its own region as near to its first reader as can be; or `None` if that moves no
/// kernel. Nothing crosses a fence, or a node that writes into another's bytes.
pub fn depth_first(graph: &Graph) -> Result<Option<Graph>, Error> {
    let nodes = &graph.body().nodes;
    let mut order = Vec::with_capacity(nodes.len());
    for stretch in nodes.split_inclusive(|&id| is_pinned(graph.node(id))) {
        order_stretch(graph, stretch, &mut order);
    }

    let is_command = |id: &&NodeId| graph.node(**id).is_kernel() && !graph.node(**id).is_constant();
    if order
        .iter()
        .filter(is_command)
        .eq(nodes.iter().filter(is_command))
    {
        return Ok(None);
    }
    let mut edits = Edits::none(graph);
    edits.order = Some(order);
    rebuild(graph, &edits).map(Some)
}

fn is_pinned(node: Node<'_>) -> bool {
    node.op().is_control() || node.destination().is_some() || !node.op().is_pure()
}

/// Appends the nodes of `stretch`, of which only the last may be pinned.
fn order_stretch(graph: &Graph, stretch: &[NodeId], order: &mut Vec<NodeId>) {
    let (free, pinned) = match stretch {
        [free @ .., last] if is_pinned(graph.node(*last)) => (free, Some(*last)),
        _ => (stretch, None),
    };
    let read: HashSet<NodeId> = free.iter().flat_map(|&id| producers(graph, id)).collect();
    let mut waiting: HashSet<NodeId> = free.iter().copied().collect();

    // A chain is as long as the model is deep, which is too long to follow by recursion.
    let mut path = Vec::new();
    for &last in free.iter().filter(|id| !read.contains(id)) {
        waiting.remove(&last);
        path.push((last, producers(graph, last)));
        while let Some((id, unvisited)) = path.last_mut() {
            if let Some(next) = unvisited.find(|producer| waiting.remove(producer)) {
                path.push((next, producers(graph, next)));
            } else {
                order.push(*id);
                path.pop();
            }
        }
    }
    order.extend(pinned);
}

fn producers(graph: &Graph, id: NodeId) -> impl Iterator<Item = NodeId> {
    let operands = graph.node(id).operands();
    operands.filter_map(Value::producer).map(Node::id)
}
