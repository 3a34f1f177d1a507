//! Importing the nodes of one graph: the main one, a branch, or the body of a loop or a function.

use std::cell::OnceCell;
use std::collections::HashMap;

use tenure_graph::ops::Opaque;
use tenure_graph::{Builder, ValueId, Values};

use super::order::order;
use super::unread::Needed;
use crate::frame::Frame;
use crate::limits::{MAX_DEPTH, MAX_EXPANSION};
use crate::reader::{Environment, NodeReader};
use crate::syntax::{Declarations, Declared, Function, Graph, Node};
use crate::{Error, Result, cost, leaves, ops};

/// More than the nodes of a real model become, on average.
const VALUES_PER_NODE: usize = 8;

/// One graph that is being imported, and the names that it can see.
pub(super) struct Scope<'s, 'a> {
    frame: &'s Frame<'s, 'a>,
    /// The graph around a branch or a loop's body. A function sees none.
    outer: Option<&'s Scope<'s, 'a>>,
    graph: &'a Graph<'a>,
    depth: usize,
    /// `None` is an optional operand that the caller of a function left out.
    values: HashMap<&'a str, Option<ValueId>>,
    /// Few operators need these.
    declared: OnceCell<Declarations<'a>>,
    needed: Needed<'a>,
}

impl<'s, 'a> Scope<'s, 'a> {
    pub fn new(
        frame: &'s Frame<'s, 'a>,
        outer: Option<&'s Self>,
        graph: &'a Graph<'a>,
        depth: usize,
    ) -> Result<Self> {
        Error::unless_within(depth, MAX_DEPTH, "levels of nesting")?;
        frame.shared.spend(cost::of_entry(graph))?;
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

    pub fn define(&mut self, name: &'a str, value: Option<ValueId>) -> Result<()> {
        if self.values.insert(name, value).is_some() {
            return Err(Error::tensor(name, "it is defined twice"));
        }
        Ok(())
    }

    /// Imports the weights and the nodes, and returns the outputs.
    pub fn run(mut self, b: &mut Builder) -> Result<Values> {
        let graph = self.graph;
        self.weights(b)?;
        for at in order(&graph.nodes)? {
            let node = &graph.nodes[at];
            if self.needed.has_node(node) {
                self.node(b, node)?;
            } else if self.outer.is_none() {
                self.unread_node(b, node)?;
            }
        }

        let mut outputs = Values::new();
        for output in &graph.outputs {
            let Some(Some(value)) = self.find(output.name) else {
                let reason = "it is an output, but nothing computes it";
                return Err(Error::tensor(output.name, reason));
            };
            outputs.push(value);
        }
        Ok(outputs)
    }

    fn weights(&mut self, b: &mut Builder) -> Result<()> {
        for weight in self.graph.distinct_weights() {
            // It is the default of an input.
            if self.values.contains_key(weight.name) {
                continue;
            }
            let name = self.frame.qualify(weight.name);
            match leaves::weight(b, &name, weight, self.frame.shared.folder) {
                Ok(value) => self.define(weight.name, Some(value))?,
                Err(error) if self.needed.has_name(weight.name) => return Err(error),
                Err(error) => tracing::debug!(%error, "a weight that nothing reads is left out"),
            }
        }
        Ok(())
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
        let frame = self.frame;
        frame.shared.spend(cost::of_node(node, &frame.prefix))?;
        let label = frame.qualify(node.label());
        b.label(&label);
        let results = self.results(b, node)?;
        if frame.is_function() {
            self.check_growth(&results)?;
        }

        // The nodes of a function have set labels of their own.
        b.label(&label);
        for (name, value) in node.outputs.iter().zip(results) {
            if !name.is_empty() {
                let named = named(b, value, &frame.qualify(name))?;
                self.define(name, Some(named))?;
            }
        }
        Ok(())
    }

    /// Builds `node`, as an operator, a call of a function, or else an opaque node.
    fn results(&self, b: &mut Builder, node: &'a Node<'a>) -> Result<Values> {
        let reader = NodeReader::new(self.frame, self, node)?;
        let results = if let Some(operator) = ops::find(node.op) {
            operator.import(b, &reader)?
        } else if let Some(function) = self.frame.shared.functions.get(&node.op) {
            self.inline(b, function, &reader)?
        } else {
            self.opaque(b, node, &reader)?
        };

        for (at, name) in node.outputs.iter().enumerate().skip(results.len()) {
            // Exporters name the indices of a MaxPool whether or not anything reads them.
            let is_unread_indices = node.op.name == "MaxPool" && !self.needed.has_name(name);
            if !name.is_empty() && !is_unread_indices {
                return Err(reader.refuse(format!("result {} is not supported", at + 1)));
            }
        }
        Ok(results)
    }

    /// One node can become a hundred values, which the survey does not foresee.
    fn check_growth(&self, results: &[ValueId]) -> Result<()> {
        let built = results.iter().map(|value| value.index()).max().unwrap_or(0);
        let added = built.saturating_sub(self.frame.shared.written * VALUES_PER_NODE);
        Error::unless_within(added, MAX_EXPANSION, "values from calls of functions")
    }

    fn inline(
        &self,
        b: &mut Builder,
        function: &'a Function<'a>,
        caller: &NodeReader<'_, 'a>,
    ) -> Result<Values> {
        let shared = self.frame.shared;
        let body = &function.body;
        shared.spend(cost::of_declarations(function.parameters.len()))?;

        let mut settings = HashMap::new();
        for default in &function.defaults {
            settings.insert(
                default.name,
                caller.setting(default.name).unwrap_or(&default.value),
            );
        }
        for &name in &function.parameters {
            if let Some(setting) = caller.setting(name) {
                settings.insert(name, setting);
            }
        }
        caller.check_all_read()?;
        caller.check_operands(0..=body.inputs.len())?;

        let frame = Frame {
            shared,
            opset: function.opset.or(self.frame.opset),
            prefix: format!("{}/", caller.label()),
            settings,
        };
        let mut scope = Scope::new(&frame, None, body, self.depth + 1)?;
        for (at, input) in body.inputs.iter().enumerate() {
            scope.define(input.name, caller.optional(at))?;
        }
        scope.run(b)
    }

    fn opaque(
        &self,
        b: &mut Builder,
        node: &'a Node<'a>,
        reader: &NodeReader<'_, 'a>,
    ) -> Result<Values> {
        tracing::debug!(node = node.label(), op = %node.op, "an unknown operator is opaque");
        let mut types = Vec::new();
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            let stated = self.declared(name).unwrap_or(&Declared::Nothing);
            types.push(leaves::stated_type(b, name, stated)?);
        }

        let is_needed = self.needed.has_node(node);
        let mut operands = Values::new();
        for name in node.reads() {
            // What only an unread part of a subgraph takes from outside may have been left out.
            if !is_needed || self.needed.has_name(name) {
                operands.extend(reader.find(name)?);
            }
        }
        let built = b.apply_all(Opaque::new(node.op.to_string(), types), &operands)?;

        // The place of a result that is left out is never read, so any value can fill it.
        let mut named = built.iter().copied();
        let mut results = Values::new();
        for name in node.outputs {
            if name.is_empty() {
                results.push(built[0]);
            } else {
                results.extend(named.next());
            }
        }
        Ok(results)
    }
}

impl<'a> Environment<'a> for Scope<'_, 'a> {
    fn find(&self, name: &str) -> Option<Option<ValueId>> {
        match self.values.get(name) {
            Some(value) => Some(*value),
            None => self.outer?.find(name),
        }
    }

    fn declared(&self, name: &str) -> Option<&'a Declared<'a>> {
        let declared = self.declared.get_or_init(|| self.graph.declarations());
        declared.get(name).copied()
    }

    fn import_subgraph(
        &self,
        b: &mut Builder,
        graph: &'a Graph<'a>,
        arguments: &[(&'a str, ValueId)],
    ) -> Result<Values> {
        let mut scope = Scope::new(self.frame, Some(self), graph, self.depth + 1)?;
        for &(name, value) in arguments {
            b.suggest_name(value, &self.frame.qualify(name))?;
            scope.define(name, Some(value))?;
        }
        scope.run(b)
    }
}

/// `value` under `name`. The weight of a `Constant` has that name already, and needs no view.
fn named(b: &mut Builder, value: ValueId, name: &str) -> Result<ValueId> {
    if b.value(value).name() == name && b.value(value).producer().is_none() {
        return Ok(value);
    }
    Ok(b.name(value, name)?)
}
