//! Finds the inputs that only one side of a branch mentions, where another input chooses the side.

use std::collections::HashMap;

use tenure_graph::{Builder, Guard, ValueId};

use crate::syntax::{Graph, Setting};

/// `inputs` are the graph's, by name. It must have been imported, so that its branches are known to be valid.
///
/// This looks at the file, since the imported graph no longer shows who reads a shape.
pub(super) fn note(b: &mut Builder, graph: &Graph<'_>, inputs: &HashMap<&str, ValueId>) {
    let mut guards = Vec::new();
    for node in graph.nodes.iter().filter(|node| node.op.name == "If") {
        let Some(&flag) = node.inputs.first().and_then(|name| inputs.get(name)) else {
            continue;
        };
        if !node.op.domain.is_empty() {
            continue;
        }
        for attribute in &node.attributes {
            let Setting::Graph(side) = attribute.value else {
                continue;
            };
            for name in side.captures() {
                if let Some(&port) = inputs.get(name) {
                    let is_read_if = attribute.name == "then_branch";
                    let guard = Guard {
                        port,
                        flag,
                        is_read_if,
                    };
                    guards.push((name, guard));
                }
            }
        }
    }
    if guards.is_empty() {
        return;
    }

    // A branch mentions a name once for each side that reads it.
    let mut mentions: HashMap<&str, usize> = HashMap::new();
    let outputs = graph.outputs.iter().map(|output| output.name);
    for name in graph
        .nodes
        .iter()
        .flat_map(|node| node.reads())
        .chain(outputs)
    {
        *mentions.entry(name).or_default() += 1;
    }
    for (name, guard) in guards {
        if mentions[name] == 1 {
            b.guard(guard);
        }
    }
}
