//! A walk over the model before anything is built: what it will expand to, and which operators are unknown.

use std::collections::{BTreeSet, HashMap};

use super::unread::Needed;
use crate::limits::{MAX_DEPTH, MAX_EXPANSION};
use crate::syntax::{
    Declarations, Declared, Function, Functions, Graph, Length, Model, Node, OperatorName,
};
use crate::{Error, Result, cost, ops};

/// The operators that make a model a network.
const PRODUCTS: &[&str] = &[
    "GRU",
    "LSTM",
    "RNN",
    "Einsum",
    "Conv",
    "ConvTranspose",
    "Gemm",
    "MatMul",
    "MatMulInteger",
    "ConvInteger",
    "QLinearConv",
    "QLinearMatMul",
    "QGemm",
    "DynamicQuantizeMatMul",
    "MatMulIntegerToFloat",
    "MatMulNBits",
];

pub(super) struct Findings {
    /// Its size in typical nodes, with each function counted once.
    pub written: usize,
    /// The same with each call counted as the function's body.
    pub expanded: usize,
    /// Whether its outputs depend on a product or a convolution.
    pub is_network: bool,
    /// Whether its outputs depend on random numbers.
    pub is_random: bool,
    /// The operators that will be opaque, sorted.
    pub unknown: Vec<String>,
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
        is_random: false,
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
        is_random: survey.is_random,
        unknown: survey.unknown.into_iter().collect(),
    })
}

struct Survey<'s, 'a> {
    functions: &'s Functions<'a>,
    /// The expanded cost of each function seen so far.
    costs: HashMap<OperatorName<'a>, usize>,
    written: usize,
    unknown: BTreeSet<String>,
    lacks_shapes: bool,
    is_network: bool,
    is_random: bool,
}

impl<'a> Survey<'_, 'a> {
    /// The cost of `graph` with its calls expanded.
    fn graph(&mut self, graph: &'a Graph<'a>, depth: usize) -> Result<usize> {
        Error::unless_within(
            depth,
            MAX_DEPTH,
            "levels of nesting, as when a function calls itself",
        )?;
        let mut declared = None;
        let nodes: usize = graph.nodes.iter().map(|node| cost::of_node(node, "")).sum();
        let mut total = cost::of_entry(graph) + nodes;
        self.written += total;

        let needed = Needed::of(graph);
        for node in graph.nodes.iter().filter(|node| needed.has_node(node)) {
            for subgraph in node.subgraphs() {
                total = total.saturating_add(self.graph(subgraph, depth + 1)?);
            }
            if ops::find(node.op).is_some() {
                self.is_network |= PRODUCTS.contains(&node.op.name);
                self.is_random |= ops::RANDOM.contains(&node.op.name);
                continue;
            }
            if let Some(function) = self.functions.get(&node.op) {
                total = total.saturating_add(self.function(function, depth + 1)?);
                continue;
            }
            let declared = declared.get_or_insert_with(|| graph.declarations());
            self.lacks_shapes |= !has_stated_results(node, declared);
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

/// Whether the file says enough of an unknown operator's results to plan it.
fn has_stated_results(node: &Node<'_>, declared: &Declarations<'_>) -> bool {
    let mut named = node.outputs.iter().filter(|name| !name.is_empty());
    named.all(|name| declared.get(name).copied().is_some_and(is_complete))
}

fn is_complete(declared: &Declared<'_>) -> bool {
    let Declared::Tensor {
        element,
        shape: Some(shape),
    } = declared
    else {
        return false;
    };
    element.dtype().is_ok() && !shape.iter().any(|length| matches!(length, Length::Unknown))
}
