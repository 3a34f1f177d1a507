//! A walk over the model before anything is built: what it will expand to, and which operators are unknown.

use std::collections::{BTreeSet, HashMap};

use super::{Functions, Needed, declarations};
use crate::limits::{MAX_DEPTH, MAX_EXPANSION};
use crate::syntax::{Declared, Function, Graph, Length, Model, Node, OperatorName, Setting};
use crate::{Error, Result, ops};

/// The operators that make a model a network.
const PRODUCTS: [&str; 5] = ["Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger"];

pub(super) struct Findings {
    /// Its size in typical nodes, with each function counted once.
    pub written: usize,
    /// The same with each call counted as the function's body.
    pub expanded: usize,
    /// Whether its outputs depend on a product or a convolution.
    pub is_network: bool,
}

/// Refuses a model that cannot be planned or expands too far.
pub(super) fn survey<'a>(model: &'a Model<'a>, functions: &Functions<'a>) -> Result<Findings> {
    let mut survey = Survey {
        functions,
        costs: HashMap::new(),
        written: 0,
        unknown: BTreeSet::new(),
        lacks_shapes: false,
        is_network: false,
    };
    let cost = survey.graph(&model.graph, 0)?;
    if survey.lacks_shapes {
        return Err(Error::UnknownOperators(
            survey.unknown.into_iter().collect(),
        ));
    }
    Error::unless_within(
        cost.saturating_sub(survey.written),
        MAX_EXPANSION,
        "nodes from calls of functions",
    )?;
    Ok(Findings {
        written: survey.written,
        expanded: cost,
        is_network: survey.is_network,
    })
}

/// The work of importing a node, in units of a typical one.
pub(super) fn cost(node: &Node<'_>, prefix: &str) -> usize {
    let listed = node
        .attributes
        .iter()
        .map(|attribute| cost_of_setting(&attribute.value));
    let names = node.inputs.iter().chain(node.outputs).chain([&node.name]);
    1 + (names
        .map(|name| 16 + name.len() + prefix.len())
        .sum::<usize>()
        / 512)
        + listed.sum::<usize>()
}

/// What a long list adds to the cost of a node.
pub(super) fn cost_of_setting(setting: &Setting<'_>) -> usize {
    let bytes = match setting {
        Setting::Ints(list) => 8 * list.len(),
        Setting::Floats(list) => 4 * list.len(),
        Setting::Text(text) => text.len(),
        Setting::Texts(list) => list.iter().map(|text| 24 + text.len()).sum(),
        _ => 0,
    };
    bytes / 512
}

/// The work of entering a graph, without its nodes.
pub(super) fn cost_of_entry(graph: &Graph<'_>) -> usize {
    graph.weights.len()
        + (graph.inputs.len() + graph.outputs.len() + graph.intermediates.len()) / 16
}

struct Survey<'s, 'a> {
    functions: &'s Functions<'a>,
    costs: HashMap<OperatorName<'a>, usize>,
    written: usize,
    unknown: BTreeSet<String>,
    lacks_shapes: bool,
    is_network: bool,
}

impl<'a> Survey<'_, 'a> {
    fn graph(&mut self, graph: &'a Graph<'a>, depth: usize) -> Result<usize> {
        Error::unless_within(
            depth,
            MAX_DEPTH,
            "levels of nesting, as when a function calls itself",
        )?;
        let mut declared = None;
        let mut total =
            cost_of_entry(graph) + graph.nodes.iter().map(|node| cost(node, "")).sum::<usize>();
        self.written += total;
        let needed = Needed::of(graph);
        for node in graph.nodes.iter().filter(|node| needed.has_node(node)) {
            for subgraph in node.subgraphs() {
                total = total.saturating_add(self.graph(subgraph, depth + 1)?);
            }
            if ops::find(node.op).is_some() {
                self.is_network |= PRODUCTS.contains(&node.op.name);
                continue;
            }
            if let Some(function) = self.functions.get(&node.op) {
                total = total.saturating_add(self.function(function, depth + 1)?);
                continue;
            }
            let declared = declared.get_or_insert_with(|| declarations(graph));
            let is_given = |name: &&str| {
                name.is_empty() || declared.get(name).is_some_and(|it| is_complete(it))
            };
            self.lacks_shapes |= !node.outputs.iter().all(is_given);
            self.unknown.insert(node.op.to_string());
        }
        Ok(total)
    }

    fn function(&mut self, function: &'a Function<'a>, depth: usize) -> Result<usize> {
        if !self.costs.contains_key(&function.name) {
            let cost = self.graph(&function.body, depth)?;
            self.costs.insert(function.name, cost);
        }
        Ok(self.costs[&function.name])
    }
}

fn is_complete(declared: &Declared<'_>) -> bool {
    matches!(declared, Declared::Tensor { element, shape: Some(shape) }
        if element.dtype().is_ok() && !shape.iter().any(|length| matches!(length, Length::Unknown)))
}
