//! The commands and their data, for Graphviz.

use std::collections::HashMap;

use petgraph::dot::{Config, Dot};
use petgraph::graph::DiGraph;
use tenure_graph::Value;
use tenure_plan::{Home, Plan, Size};

use crate::printable;

/// The graph without its views and weights, each value with its place.
pub fn dot(plan: &Plan) -> String {
    let graph = &plan.graph;
    let mut picture = DiGraph::<String, &str>::new();
    let mut makers = HashMap::new();
    for port in graph
        .inputs()
        .chain(graph.states().iter().map(|state| graph.value(state.before)))
    {
        makers.insert(port.id(), picture.add_node(label(plan, port)));
    }
    let nodes: Vec<_> = graph
        .nodes()
        .into_iter()
        .filter(|node| !node.is_view() && !node.is_constant())
        .collect();
    let mut drawn = Vec::new();
    for node in &nodes {
        let lines: Vec<_> = [text(&node.op().name())]
            .into_iter()
            .chain(node.results().map(|result| label(plan, result)))
            .collect();
        let index = picture.add_node(lines.join("\n"));
        makers.extend(
            node.results()
                .chain(node.counter())
                .chain(node.carried())
                .map(|value| (value.id(), index)),
        );
        drawn.push(index);
    }
    for (node, &to) in nodes.iter().zip(&drawn) {
        let yielded = node
            .regions()
            .iter()
            .flat_map(|region| &region.yields)
            .map(|&id| graph.value(id));
        for from in node
            .operands()
            .chain(yielded)
            .filter_map(|value| makers.get(&maker(value).id()))
        {
            picture.update_edge(*from, to, "");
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
        text(&format!("{}: {}", value.name(), value.tensor_type()))
    )
}

/// Graphviz decodes entities in labels. Quotes and backslashes are petgraph's to escape.
fn text(text: &str) -> String {
    printable(text).replace('&', "&amp;")
}
