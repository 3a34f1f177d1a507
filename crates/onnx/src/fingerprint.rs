//! The digest of a model's structure that saved plans carry.
//!
//! It is taken from what the file states, not from the imported graph, and must never change: plans that users
//! have saved are matched to their models by it.

use tenure_graph::{Constant, Fingerprint};

use crate::syntax::{Attribute, Declared, Graph, Length, Model, Setting, Storage, Tensor};

/// Integer weights up to this size are shapes, axes and bounds, and so part of the structure.
const MAX_STRUCTURAL_BYTES: usize = 512;

// The decoders hold those in memory.
const _: () = assert!(MAX_STRUCTURAL_BYTES <= tenure_graph::Data::SMALL_BYTES);

pub(crate) fn of(model: &Model<'_>) -> Fingerprint {
    let mut digest = Fingerprint::default();
    digest.add_number(model.opset.unwrap_or(0));
    graph(&mut digest, &model.graph);
    for function in &model.functions {
        digest.add(function.name.to_string());
        attributes(&mut digest, &function.defaults);
        graph(&mut digest, &function.body);
    }
    digest
}

fn graph(digest: &mut Fingerprint, graph: &Graph<'_>) {
    for input in &graph.inputs {
        digest.add(input.name);
        let Declared::Tensor { element, shape } = &input.declared else {
            continue;
        };
        digest.add_number(element.0);
        for length in shape.iter().flatten() {
            match *length {
                Length::Fixed(length) => digest.add_number(length),
                Length::Named(name) => digest.add(name),
                Length::Unknown => digest.add("?"),
            }
        }
    }
    for weight in &graph.weights {
        digest.add(weight.name);
        tensor(digest, weight);
    }
    for node in &graph.nodes {
        digest.add(node.op.to_string());
        texts(digest, node.inputs);
        digest.add("->");
        texts(digest, node.outputs);
        attributes(digest, &node.attributes);
    }
    for output in &graph.outputs {
        digest.add(output.name);
    }
}

fn attributes(digest: &mut Fingerprint, attributes: &[Attribute<'_>]) {
    for attribute in attributes {
        digest.add(attribute.name);
        match &attribute.value {
            Setting::Int(number) => digest.add_number(*number),
            Setting::Float(number) => digest.add(number.to_le_bytes()),
            Setting::Text(text) | Setting::Reference(text) => digest.add(text),
            Setting::Ints(list) => integers(digest, list),
            Setting::Floats(list) => {
                for number in list {
                    digest.add(number.to_le_bytes());
                }
            }
            Setting::Texts(list) => texts(digest, list),
            Setting::Tensor(value) => tensor(digest, value),
            Setting::Graph(inner) => graph(digest, inner),
            Setting::Other(_) => {}
        }
    }
}

fn tensor(digest: &mut Fingerprint, tensor: &Tensor<'_>) {
    digest.add_number(tensor.element.0);
    integers(digest, &tensor.shape);
    if let Storage::Inline(Constant::Bytes(data)) = &tensor.storage
        && tensor.element.dtype() == Ok(tenure_graph::DType::I64)
        && data.len() <= MAX_STRUCTURAL_BYTES
    {
        digest.add(data.bytes());
    }
}

fn integers(digest: &mut Fingerprint, list: &[i64]) {
    for &number in list {
        digest.add_number(number);
    }
}

fn texts(digest: &mut Fingerprint, list: &[&str]) {
    for text in list {
        digest.add(text);
    }
}
