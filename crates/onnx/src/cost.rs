//! The work of importing, in units of a typical node. Counting it keeps a small file from taking for ever.

use crate::syntax::{Graph, Node, Setting};

/// Handling this many bytes of names or lists takes about as long as a node.
const BYTES_PER_UNIT: usize = 512;
/// The same for declarations and the parameters of functions.
const DECLARATIONS_PER_UNIT: usize = 16;

/// The work of a node whose names all get `prefix`, without its subgraphs.
pub(crate) fn of_node(node: &Node<'_>, prefix: &str) -> usize {
    let names = node.inputs.iter().chain(node.outputs).chain([&node.name]);
    let name_bytes: usize = names.map(|name| 16 + name.len() + prefix.len()).sum();
    let lists: usize = node
        .attributes
        .iter()
        .map(|attribute| of_setting(&attribute.value))
        .sum();
    1 + name_bytes / BYTES_PER_UNIT + lists
}

/// What a long list adds to the cost of a node.
pub(crate) fn of_setting(setting: &Setting<'_>) -> usize {
    let bytes = match setting {
        Setting::Ints(list) => 8 * list.len(),
        Setting::Floats(list) => 4 * list.len(),
        Setting::Text(text) => text.len(),
        Setting::Texts(list) => list.iter().map(|text| 24 + text.len()).sum(),
        _ => 0,
    };
    bytes / BYTES_PER_UNIT
}

/// The work of entering a graph, without its nodes.
pub(crate) fn of_entry(graph: &Graph<'_>) -> usize {
    let declarations = graph.inputs.len() + graph.outputs.len() + graph.intermediates.len();
    graph.weights.len() + of_declarations(declarations)
}

pub(crate) fn of_declarations(count: usize) -> usize {
    count / DECLARATIONS_PER_UNIT
}
