//! The commands and their data, for Graphviz.

use std::collections::HashMap;

use petgraph::dot::{Config, Dot};
use petgraph::graph::DiGraph;
use tenure_graph::Value;
use tenure_plan::{Home, Plan, Size};

use crate::printable;
use crate::tiles::type_of;

/// The graph without its views and weights, each value with its place.
pub fn dot(plan: &Plan) -> String {
    let graph = &plan.graph;
    let mut picture = DiGraph::<String, &str>::new();
    // By value: the box that its arrows leave from.
    let mut makers = HashMap::new();
    let states = graph.states().iter().map(|state| graph.value(state.before));
    for value in graph.inputs().chain(states) {
        makers.insert(value.id(), picture.add_node(label(plan, value)));
    }

    let mut drawn = Vec::new();
    for node in graph.nodes() {
        if node.is_view() || node.is_constant() {
            continue;
        }
        let mut lines = vec![text(&node.op().name())];
        lines.extend(node.results().map(|result| label(plan, result)));
        let index = picture.add_node(lines.join("\n"));
        for value in node.results().chain(node.counter()).chain(node.carried()) {
            makers.insert(value.id(), index);
        }
        drawn.push((node, index));
    }

    // Arrows wait until every box is there, since a branch or a loop takes yields from its regions.
    for (node, to) in drawn {
        let yields = node.regions().iter().flat_map(|region| &region.yields);
        for value in node.operands().chain(yields.map(|&id| graph.value(id))) {
            if let Some(&from) = makers.get(&maker(value).id()) {
                picture.update_edge(from, to, "");
            }
        }
    }

    let body = Dot::with_config(&picture, &[Config::EdgeNoLabel, Config::GraphContentOnly]);
    format!("digraph {{\n    node [shape = box, fontname = monospace]\n{body}}}\n")
}

/// The value behind a chain of views: its root, or the append that last wrote that.
fn maker(mut value: Value<'_>) -> Value<'_> {
    while let Some(view) = value.producer().filter(|node| node.is_view()) {
        value = view.operand(0);
    }
    value
}

fn label(plan: &Plan, value: Value<'_>) -> String {
    let place = match plan.homes[value.id().index()] {
        Home::Arena(id) => {
            let buffer = &plan.buffers[id.index()];
            format!(
                "{} at offset {} of arena {}",
                Size(buffer.interval.size),
                buffer.offset,
                buffer.arena
            )
        }
        Home::Input(_) => "input".into(),
        Home::Output(_) => "the caller's output".into(),
        Home::State(_) | Home::NextState(_) => "state".into(),
        Home::Counted => "counted".into(),
        Home::Nowhere | Home::Weight => "no bytes".into(),
    };
    format!(
        "{}\n{place}",
        text(&format!("{}: {}", value.name(), type_of(value)))
    )
}

/// Graphviz decodes entities in labels. Quotes and backslashes are petgraph's to escape.
fn text(text: &str) -> String {
    printable(text).replace('&', "&amp;")
}
