//! From the syntax tree to the IR: names, scopes, functions and the order of nodes.

mod call;
mod inputs;
mod leaves;
mod survey;
mod unread;

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::{HashMap, HashSet};

use tenure_graph::ops::Opaque;
use tenure_graph::{Builder, MAX_NESTING, ValueId, Values, topological_order};

pub(crate) use call::{Call, takes_vector};
use unread::Needed;

use crate::external::Folder;
use crate::limits::{MAX_DEPTH, MAX_EXPANSION};
use crate::syntax::{Declaration, Declared, Function, Graph, Model, Node, OperatorName, Setting};
use crate::{Error, NEWEST_OPSET, Result, ops};

/// More than the nodes of a real model become, on average.
const VALUES_PER_NODE: usize = 8;

type Functions<'a> = HashMap<OperatorName<'a>, &'a Function<'a>>;
type Declarations<'a> = HashMap<&'a str, &'a Declared<'a>>;

pub(crate) fn import<'a>(
    model: &'a Model<'a>,
    folder: Option<&'a Folder>,
    dims: &[(&str, i64)],
) -> Result<tenure_graph::Graph> {
    let opsets = model
        .functions
        .iter()
        .map(|function| function.opset)
        .chain([model.opset]);
    if let Some(opset) = opsets.flatten().find(|&opset| opset > NEWEST_OPSET) {
        return Err(Error::Opset(opset));
    }
    let graph = &model.graph;
    let functions = model
        .functions
        .iter()
        .map(|function| (function.name, function))
        .collect();
    let survey::Findings {
        expanded: cost,
        written,
        is_network,
    } = survey::survey(model, &functions)?;
    // The body of a loop whose shapes change is imported again for each loop around it.
    let budget = Cell::new((MAX_NESTING + 4) * written + 4 * cost + MAX_EXPANSION);
    let shared = Shared {
        functions,
        folder,
        written,
        is_network,
        budget,
    };
    let frame = Frame {
        shared: &shared,
        opset: model.opset,
        prefix: String::new(),
        settings: HashMap::new(),
    };

    let results = graph.nodes.iter().flat_map(|node| node.outputs).copied();
    let names = results.chain(graph.weights.iter().map(|weight| weight.name));
    let mut b = Builder::with_capacity(
        graph.name,
        cost + graph.inputs.len(),
        2 * names.map(str::len).sum::<usize>(),
    )?;
    dims.iter().for_each(|&(name, length)| b.fix(name, length));
    b.set_source(crate::fingerprint::of(model));
    let mut scope = Scope::new(&frame, None, graph, 0)?;
    for input in parameters(graph) {
        scope.define(input.name, Some(inputs::input(&mut b, input)?))?;
    }
    let results = scope.run(&mut b)?;
    let mut listed = HashSet::new();
    for (output, value) in graph
        .outputs
        .iter()
        .zip(results)
        .filter(|(output, _)| listed.insert(output.name))
    {
        b.output(output.name, value)?;
    }
    Ok(b.finish())
}

/// The inputs that are not weights. Older files list every weight as an input too.
fn parameters<'a>(graph: &'a Graph<'a>) -> Vec<&'a Declaration<'a>> {
    let weights: HashSet<_> = graph.weights.iter().map(|weight| weight.name).collect();
    graph
        .inputs
        .iter()
        .filter(|input| !weights.contains(input.name))
        .collect()
}

fn declarations<'a>(graph: &'a Graph<'a>) -> Declarations<'a> {
    let all = graph.outputs.iter().chain(&graph.intermediates);
    let has_shape =
        |declared: &Declared<'_>| matches!(declared, Declared::Tensor { shape: Some(_), .. });
    all.filter(|it| has_shape(&it.declared))
        .map(|it| (it.name, &it.declared))
        .collect()
}

/// What holds for the whole model.
struct Shared<'a> {
    functions: Functions<'a>,
    folder: Option<&'a Folder>,
    /// The cost of the file's own nodes.
    written: usize,
    is_network: bool,
    budget: Cell<usize>,
}

impl Shared<'_> {
    fn spend(&self, cost: usize) -> Result<()> {
        let spent = Error::Limit {
            what: "nodes from calls of functions and bodies of loops",
            limit: MAX_EXPANSION,
        };
        self.budget
            .set(self.budget.get().checked_sub(cost).ok_or(spent)?);
        Ok(())
    }
}

/// The main graph, or one call of a function.
struct Frame<'s, 'a> {
    shared: &'s Shared<'a>,
    opset: Option<i64>,
    /// What tells the names of this call from those of another.
    prefix: String,
    settings: HashMap<&'a str, &'a Setting<'a>>,
}

impl Frame<'_, '_> {
    fn qualify<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.prefix.is_empty() {
            name.into()
        } else {
            format!("{}{name}", self.prefix).into()
        }
    }
}

/// One graph that is being imported, and the names that it can see.
struct Scope<'s, 'a> {
    frame: &'s Frame<'s, 'a>,
    outer: Option<&'s Scope<'s, 'a>>,
    graph: &'a Graph<'a>,
    depth: usize,
    /// `None` is an optional operand that the caller of a function left out.
    values: HashMap<&'a str, Option<ValueId>>,
    declared: OnceCell<Declarations<'a>>,
    needed: Needed<'a>,
}

impl<'s, 'a> Scope<'s, 'a> {
    fn new(
        frame: &'s Frame<'s, 'a>,
        outer: Option<&'s Self>,
        graph: &'a Graph<'a>,
        depth: usize,
    ) -> Result<Self> {
        Error::unless_within(depth, MAX_DEPTH, "levels of nesting")?;
        frame.shared.spend(survey::cost_of_entry(graph))?;
        let values = HashMap::with_capacity(graph.nodes.len() + graph.weights.len());
        Ok(Self {
            frame,
            outer,
            graph,
            depth,
            values,
            declared: OnceCell::new(),
            needed: Needed::of(graph),
        })
    }

    /// Imports the weights and the nodes, and returns the outputs.
    fn run(mut self, b: &mut Builder) -> Result<Values> {
        let graph = self.graph;
        for weight in graph.distinct_weights() {
            match leaves::weight(
                b,
                &self.frame.qualify(weight.name),
                weight,
                self.frame.shared.folder,
            ) {
                Ok(value) => self.define(weight.name, Some(value))?,
                Err(error) if self.needed.has_name(weight.name) => return Err(error),
                Err(error) => tracing::debug!(%error, "a weight that nothing reads is left out"),
            }
        }
        for at in order(&graph.nodes)? {
            let node = &graph.nodes[at];
            if self.needed.has_node(node) {
                self.node(b, node)?;
            } else if self.outer.is_none() {
                self.unread_node(b, node)?;
            }
        }
        let missing = |name| Error::tensor(name, "it is an output, but nothing computes it");
        graph
            .outputs
            .iter()
            .map(|it| self.find(it.name).flatten().ok_or_else(|| missing(it.name)))
            .collect()
    }

    /// Imports a node that no output depends on, if that is possible, since a caller may ask to keep its results.
    fn unread_node(&mut self, b: &mut Builder, node: &'a Node<'a>) -> Result<()> {
        match b.unread(|b| self.node(b, node)) {
            Err(limit @ Error::Limit { .. }) => return Err(limit),
            Err(error) => {
                tracing::debug!(node = node.label(), %error, "a node that nothing reads is left out")
            }
            Ok(()) => {}
        }
        Ok(())
    }

    fn node(&mut self, b: &mut Builder, node: &'a Node<'a>) -> Result<()> {
        self.frame
            .shared
            .spend(survey::cost(node, &self.frame.prefix))?;
        let label = self.frame.qualify(node.label());
        b.label(&label);
        let call = Call::new(self, node)?;
        let results = if let Some(operator) = ops::find(node.op) {
            operator.import(b, &call)?
        } else if let Some(function) = self.frame.shared.functions.get(&node.op) {
            self.inline(b, function, &call)?
        } else {
            self.opaque(b, node, &call)?
        };
        let is_missed = |name: &&str| {
            let may_be_left_out = node.op.name == "MaxPool" && !self.needed.has_name(name);
            !name.is_empty() && !may_be_left_out
        };
        if let Some(extra) = node.outputs.iter().skip(results.len()).position(is_missed) {
            return Err(call.refuse(format!(
                "result {} is not supported",
                results.len() + extra + 1
            )));
        }
        drop(call);
        if !self.frame.prefix.is_empty() {
            // One node can become a hundred values, which the survey does not foresee.
            let built = results.iter().map(|value| value.index()).max().unwrap_or(0);
            let added = built.saturating_sub(self.frame.shared.written * VALUES_PER_NODE);
            Error::unless_within(added, MAX_EXPANSION, "values from calls of functions")?;
        }
        b.label(&label);
        for (name, value) in node
            .outputs
            .iter()
            .zip(results)
            .filter(|(name, _)| !name.is_empty())
        {
            let qualified = self.frame.qualify(name);
            let value = if b.value(value).name() == qualified && b.value(value).producer().is_none()
            {
                value
            } else {
                b.name(value, &qualified)?
            };
            self.define(name, Some(value))?;
        }
        Ok(())
    }

    fn inline(
        &self,
        b: &mut Builder,
        function: &'a Function<'a>,
        call: &Call<'_, 'a>,
    ) -> Result<Values> {
        let (shared, body) = (self.frame.shared, &function.body);
        shared.spend(function.parameters.len() / 16)?;
        let mut settings: HashMap<_, _> = function
            .defaults
            .iter()
            .map(|it| (it.name, &it.value))
            .collect();
        for name in function
            .defaults
            .iter()
            .map(|it| it.name)
            .chain(function.parameters.iter().copied())
        {
            settings.extend(call.setting(name).map(|setting| (name, setting)));
        }
        call.check_all_read()?;
        call.check_operands(0..=body.inputs.len())?;
        let prefix = format!("{}/", call.label());
        let frame = Frame {
            shared,
            opset: function.opset.or(self.frame.opset),
            prefix,
            settings,
        };
        let mut scope = Scope::new(&frame, None, body, self.depth + 1)?;
        for (at, input) in body.inputs.iter().enumerate() {
            scope.define(input.name, call.optional(at))?;
        }
        scope.run(b)
    }

    fn opaque(&self, b: &mut Builder, node: &'a Node<'a>, call: &Call<'_, 'a>) -> Result<Values> {
        tracing::debug!(node = node.label(), op = %node.op, "an unknown operator is opaque");
        let declared = self.declared.get_or_init(|| declarations(self.graph));
        let wanted = || node.outputs.iter().filter(|name| !name.is_empty());
        let stated = |name: &&str| {
            leaves::stated_type(b, name, declared.get(name).unwrap_or(&&Declared::Nothing))
        };
        let types = wanted().map(stated).collect::<Result<Vec<_>>>()?;
        // What only an unread part of a subgraph takes from outside may have been left out.
        let needed = node
            .reads()
            .filter(|name| self.needed.has_name(name) || !self.needed.has_node(node));
        let operands = needed
            .filter_map(|name| call.find(name).transpose())
            .collect::<Result<Values>>()?;
        let results = b.apply_all(Opaque::new(node.op.to_string(), types), &operands)?;
        // The place of a result that is left out is never read.
        let mut next = results.iter().copied();
        Ok(node
            .outputs
            .iter()
            .filter_map(|name| {
                if name.is_empty() {
                    Some(results[0])
                } else {
                    next.next()
                }
            })
            .collect())
    }

    fn define(&mut self, name: &'a str, value: Option<ValueId>) -> Result<()> {
        self.values
            .insert(name, value)
            .map_or(Ok(()), |_| Err(Error::tensor(name, "it is defined twice")))
    }

    fn find(&self, name: &str) -> Option<Option<ValueId>> {
        self.values
            .get(name)
            .copied()
            .or_else(|| self.outer?.find(name))
    }
}

/// The file's own order if that is valid, else the nearest that is.
fn order(nodes: &[Node<'_>]) -> Result<Vec<usize>> {
    let mut producers = HashMap::with_capacity(nodes.len());
    for (at, node) in nodes.iter().enumerate() {
        for &name in node.outputs.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name, at).is_some() {
                return Err(Error::tensor(name, "it is defined twice"));
            }
        }
    }
    let producers = &producers;
    let edges = nodes.iter().enumerate().flat_map(|(to, node)| {
        node.reads()
            .filter_map(move |name| producers.get(name).map(|&from| (from, to)))
    });
    Ok(topological_order(nodes.len(), edges, |at| {
        nodes[at].label().into()
    })?)
}
