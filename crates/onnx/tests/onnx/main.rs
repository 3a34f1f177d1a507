//! What files import to, and how bad ones are refused. The results of operators are tested where they can run.

mod binary;
mod external;
mod limits;
mod operators;
mod structure;
mod text;
mod wire;

use tenure_graph::Graph;

/// Imports a graph in the text syntax under one opset.
fn import_at(opset: i64, graph: &str) -> Result<Graph, tenure_onnx::Error> {
    let text = format!("<ir_version: 10, opset_import: [\"\" : {opset}]> {graph}");
    tenure_onnx::from_text(&text)
}

/// The types of the outputs.
fn types(graph: &Graph) -> String {
    graph
        .results()
        .map(|value| value.tensor_type().to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The bytes of the first output, which is a weight.
fn weight(graph: &Graph) -> &[u8] {
    match graph.results().next().unwrap().weight().unwrap() {
        tenure_graph::Constant::Bytes(data) => data.bytes(),
        strings => panic!("{strings:?}"),
    }
}

#[track_caller]
fn check(graph: &str, expected: &str) {
    assert_eq!(types(&import_at(21, graph).unwrap()), expected);
}

#[track_caller]
fn assert_refused(imported: Result<Graph, impl ToString>, expected: &str) {
    let message = imported.map(|graph| types(&graph)).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[track_caller]
fn refuses(graph: &str, expected: &str) {
    assert_refused(import_at(21, graph), expected);
}
