//! From the syntax tree to the IR: names, scopes, functions and the order of nodes.

mod defaults;
mod guards;
mod inputs;
mod order;
mod scope;
mod sums;
mod survey;
mod unread;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use tenure_graph::{Builder, MAX_NESTING};

use defaults::Optional;
use scope::Scope;
use survey::Findings;

use crate::external::Folder;
use crate::frame::{Frame, Shared};
use crate::limits::MAX_EXPANSION;
use crate::syntax::{Declared, Functions, Graph, Length, Model};
use crate::{Error, NEWEST_OPSET, Result, fingerprint};

/// The graph of `model`, with `dims` fixed from the start. Runs may supply the `inputs` that have an initializer.
pub(crate) fn import<'a>(
    model: &'a Model<'a>,
    folder: Option<&'a Folder>,
    dims: &[(&str, i64)],
    inputs: &[String],
) -> Result<tenure_graph::Graph> {
    check_opsets(model)?;
    let functions: Functions<'a> = model
        .functions
        .iter()
        .map(|function| (function.name, function))
        .collect();
    let findings = survey::survey(model, &functions)?;
    let build_with = |optional: &[Optional<'a>]| {
        build(model, functions.clone(), &findings, folder, dims, optional)
    };
    let choice = defaults::choose(&model.graph, inputs, findings.is_network);
    match build_with(&choice.asked_for) {
        Ok(graph) => {
            // A size that an input decides is a new symbol.
            let mut wider = choice.wider.iter().filter_map(|set| build_with(set).ok());
            let as_well_planned =
                wider.find(|wider| wider.symbols().len() == graph.symbols().len());
            Ok(as_well_planned.unwrap_or(graph))
        }
        // What a file states of an unknown operator's results is often too vague for the nodes after it.
        Err(error @ (Error::Node { .. } | Error::Graph(_))) if !findings.unknown.is_empty() => {
            tracing::debug!(%error, "the unknown operators cannot be left opaque");
            Err(Error::UnknownOperators(findings.unknown.clone()))
        }
        built => built,
    }
}

fn build<'a>(
    model: &'a Model<'a>,
    functions: Functions<'a>,
    findings: &Findings,
    folder: Option<&'a Folder>,
    dims: &[(&str, i64)],
    optional: &[Optional<'a>],
) -> Result<tenure_graph::Graph> {
    let graph = &model.graph;
    let mut b = builder_for(graph, findings.expanded)?;
    for &(name, length) in dims {
        b.fix(name, length);
    }
    b.set_source(fingerprint::of(model));
    let runs = findings.is_random.then(|| b.count_runs()).transpose()?;

    // The body of a loop whose shapes change is imported again for each loop around it.
    let budget = (MAX_NESTING + 4) * findings.written + 4 * findings.expanded + MAX_EXPANSION;
    let shared = Shared {
        functions,
        folder,
        written: findings.written,
        is_network: findings.is_network,
        has_fixed_lengths: !dims.is_empty(),
        runs,
        budget: Cell::new(budget),
    };
    let frame = Frame {
        shared: &shared,
        opset: model.opset,
        prefix: String::new(),
        settings: HashMap::new(),
    };

    let mut scope = Scope::new(&frame, None, graph, 0)?;
    let mut inputs = HashMap::new();
    for input in graph.parameters() {
        let value = inputs::input(&mut b, input)?;
        scope.define(input.name, Some(value))?;
        inputs.insert(input.name, value);
    }
    for input in optional {
        scope.define(input.name(), Some(input.add(&mut b, folder)?))?;
    }
    let results = scope.run(&mut b)?;
    guards::note(&mut b, graph, &inputs);

    // A file may list an output twice.
    let mut listed = HashSet::new();
    for (output, value) in graph.outputs.iter().zip(results) {
        if listed.insert(output.name) {
            b.output(output.name, value)?;
            sums::note(&mut b, output, value);
            name_axes(&mut b, &output.declared);
        }
    }
    Ok(b.finish())
}

/// Records the names that the file gives to the axes of the latest output.
fn name_axes(b: &mut Builder, declared: &Declared<'_>) {
    let Declared::Tensor { shape, .. } = declared else {
        return;
    };
    for (axis, length) in shape.iter().flatten().enumerate() {
        if let Length::Named(name) = length {
            b.name_output_axis(axis, name);
        }
    }
}

fn check_opsets(model: &Model<'_>) -> Result<()> {
    let of_functions = model.functions.iter().filter_map(|function| function.opset);
    for opset in of_functions.chain(model.opset) {
        if opset > NEWEST_OPSET {
            return Err(Error::Opset(opset));
        }
    }
    Ok(())
}

/// A builder that is unlikely to grow while it takes `graph`, which expands to about so many `nodes`.
fn builder_for(graph: &Graph<'_>, nodes: usize) -> Result<Builder> {
    let results = graph.nodes.iter().flat_map(|node| node.outputs).copied();
    let weights = graph.weights.iter().map(|weight| weight.name);
    let name_bytes: usize = results.chain(weights).map(str::len).sum();
    // A result is named twice: after its node as it is built, and then as the file names it.
    Ok(Builder::with_capacity(
        graph.name,
        nodes + graph.inputs.len(),
        2 * name_bytes,
    )?)
}
