//! Which nodes the outputs of a graph depend on.

use std::collections::{HashMap, HashSet};

use crate::syntax::{Graph, Node};

/// The names that the outputs of a graph depend on: its own, and those of the graphs around it.
pub(super) struct Needed<'a>(HashSet<&'a str>);

impl<'a> Needed<'a> {
    pub fn of(graph: &'a Graph<'a>) -> Self {
        let mut producers = HashMap::with_capacity(graph.nodes.len());
        for (at, node) in graph.nodes.iter().enumerate() {
            producers.extend(node.outputs.iter().map(|&name| (name, at)));
        }

        // The search is over names, since those of enclosing graphs have no node here.
        let mut names = HashSet::with_capacity(graph.nodes.len());
        let mut visited = vec![false; graph.nodes.len()];
        let mut pending: Vec<_> = graph.outputs.iter().map(|output| output.name).collect();
        while let Some(name) = pending.pop() {
            if name.is_empty() || !names.insert(name) {
                continue;
            }
            if let Some(&at) = producers.get(name)
                && !visited[at]
            {
                visited[at] = true;
                pending.extend(reads(&graph.nodes[at]));
            }
        }
        Self(names)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    pub fn has_node(&self, node: &Node<'_>) -> bool {
        node.outputs.iter().any(|name| self.has_name(name))
    }
}

/// The operands of a node, then what the outputs of its subgraphs need from outside.
fn reads<'a>(node: &'a Node<'a>) -> Vec<&'a str> {
    let mut reads = node.inputs.to_vec();
    for graph in node.subgraphs() {
        let Needed(mut names) = Needed::of(graph);
        for own in graph.defined_names() {
            names.remove(own);
        }
        reads.extend(names);
    }
    reads
}
