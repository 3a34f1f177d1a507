//! One node as an operator sees it: its operands and attributes.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::RangeInclusive;

use smallvec::SmallVec;
use tenure_graph::lowering::LoweringError;
use tenure_graph::{Builder, DType, ValueId, Values};

use crate::frame::Frame;
use crate::settings::FromSetting;
use crate::syntax::{Attribute, Declared, ElementType, Graph, Length, Node, Setting, Tensor};
use crate::{Error, Result, cost, leaves};

/// The graph around a node. It is a trait because graphs import operators, and some operators import graphs.
pub(crate) trait Environment<'a> {
    /// `None` if `name` is not defined, and `Some(None)` if it is an operand that a function's caller left out.
    fn find(&self, name: &str) -> Option<Option<ValueId>>;

    /// What the file says of the tensor called `name`, if anything.
    fn declared(&self, name: &str) -> Option<&'a Declared<'a>>;

    /// Imports a branch or a body, which sees these names and the `arguments`, and returns its outputs.
    fn import_subgraph(
        &self,
        b: &mut Builder,
        graph: &'a Graph<'a>,
        arguments: &[(&'a str, ValueId)],
    ) -> Result<Values>;
}

/// A node with its operands looked up. It notes which attributes were read, so that none is ignored.
pub(crate) struct NodeReader<'s, 'a> {
    frame: &'s Frame<'s, 'a>,
    environment: &'s dyn Environment<'a>,
    node: &'a Node<'a>,
    /// `None` is an operand that is left out.
    operands: SmallVec<[Option<ValueId>; 4]>,
    attributes: SmallVec<[TrackedAttribute<'a>; 4]>,
}

struct TrackedAttribute<'a> {
    name: &'a str,
    /// Never a reference to a function's attribute.
    setting: &'a Setting<'a>,
    is_read: Cell<bool>,
}

impl<'s, 'a> NodeReader<'s, 'a> {
    pub fn new(
        frame: &'s Frame<'s, 'a>,
        environment: &'s dyn Environment<'a>,
        node: &'a Node<'a>,
    ) -> Result<Self> {
        let mut reader = Self {
            frame,
            environment,
            node,
            operands: SmallVec::new(),
            attributes: SmallVec::new(),
        };
        for name in node.inputs {
            let operand = reader.find(name)?;
            reader.operands.push(operand);
        }
        for Attribute { name, value } in &node.attributes {
            let Some(setting) = reader.resolve(value)? else {
                continue;
            };
            if reader.attribute(name).is_some() {
                return Err(reader.refuse(format!("attribute `{name}` is given twice")));
            }
            reader.attributes.push(TrackedAttribute {
                name,
                setting,
                is_read: Cell::new(false),
            });
        }
        Ok(reader)
    }

    /// Follows a reference to an attribute of the enclosing function. `None` if the caller gave no such attribute.
    fn resolve(&self, setting: &'a Setting<'a>) -> Result<Option<&'a Setting<'a>>> {
        let Setting::Reference(name) = setting else {
            return Ok(Some(setting));
        };
        match self.frame.settings.get(name) {
            Some(Setting::Graph(_)) => Err(self.refuse("a function cannot be handed a graph")),
            Some(given) => {
                self.frame.shared.spend(cost::of_setting(given))?;
                Ok(Some(given))
            }
            None if self.frame.is_function() => Ok(None),
            None => Err(self.refuse(format!("`@{name}` means nothing outside a function"))),
        }
    }

    fn attribute(&self, name: &str) -> Option<&TrackedAttribute<'a>> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == name)
    }

    /// The value of a name that the node reads, or `None` if it stands for an operand that is left out.
    pub fn find(&self, name: &str) -> Result<Option<ValueId>> {
        if name.is_empty() {
            return Ok(None);
        }
        self.environment
            .find(name)
            .ok_or_else(|| self.refuse(format!("its operand `{name}` is not defined")))
    }

    pub fn label(&self) -> Cow<'a, str> {
        self.frame.qualify(self.node.label())
    }

    pub fn refuse(&self, reason: impl Into<String>) -> Error {
        Error::Node {
            node: self.label().into(),
            op: self.node.op.to_string(),
            reason: reason.into(),
        }
    }

    pub fn ensure(&self, holds: bool, reason: &str) -> Result<()> {
        if holds {
            Ok(())
        } else {
            Err(self.refuse(reason))
        }
    }

    /// The result of a lowering, with this node named in its refusal.
    pub fn lowered<T>(&self, result: Result<T, LoweringError>) -> Result<T> {
        result.map_err(|error| match error {
            LoweringError::Graph(error) => error.into(),
            refusal => self.refuse(refusal.to_string()),
        })
    }

    /// The version of the default operator set, or 0 if the model does not import it.
    pub fn opset(&self) -> i64 {
        self.frame.opset.unwrap_or(0)
    }

    /// Whether the model has products or convolutions, so that its plan depends on how tightly lengths are known.
    pub fn is_in_network(&self) -> bool {
        self.frame.shared.is_network
    }

    /// Whether the caller has fixed some lengths of the inputs.
    pub fn has_fixed_lengths(&self) -> bool {
        self.frame.shared.has_fixed_lengths
    }

    /// How many runs came before, if the outputs of the model depend on random numbers.
    pub fn run_counter(&self) -> Option<ValueId> {
        self.frame.shared.runs
    }

    pub fn check_operands(&self, allowed: RangeInclusive<usize>) -> Result<()> {
        // Operands that are left out at the end do not count.
        let count = match self.operands.iter().rposition(Option::is_some) {
            Some(last) => last + 1,
            None => 0,
        };
        if allowed.contains(&count) {
            return Ok(());
        }
        let limit = if count < *allowed.start() {
            format!("at least {}", allowed.start())
        } else {
            format!("at most {}", allowed.end())
        };
        Err(self.refuse(format!("it has {count} operands, but takes {limit}")))
    }

    /// Refuses an attribute that the operator's rule never asked for.
    pub fn check_all_read(&self) -> Result<()> {
        for TrackedAttribute { name, is_read, .. } in &self.attributes {
            if !is_read.get() {
                let opset = self.opset();
                let reason = format!("attribute `{name}` is not supported in opset {opset}");
                return Err(self.refuse(reason));
            }
        }
        Ok(())
    }

    pub fn optional(&self, at: usize) -> Option<ValueId> {
        self.operands.get(at).copied().flatten()
    }

    /// As [`Self::optional`], where an empty tensor also stands for an operand that is left out.
    pub fn non_empty(&self, b: &Builder, at: usize) -> Option<ValueId> {
        self.optional(at)
            .filter(|&operand| !b.value(operand).is_empty())
    }

    pub fn operand(&self, at: usize) -> Result<ValueId> {
        self.optional(at)
            .ok_or_else(|| self.refuse(format!("operand {} is missing", at + 1)))
    }

    pub fn float_operand(&self, b: &Builder, at: usize) -> Result<ValueId> {
        let operand = self.operand(at)?;
        let is_float = b.value(operand).dtype().is_float();
        self.ensure(is_float, "it takes floating-point numbers")?;
        Ok(operand)
    }

    pub fn operands_from(&self, first: usize) -> Result<Values> {
        (first..self.operands.len())
            .map(|at| self.operand(at))
            .collect()
    }

    pub fn result_count(&self) -> usize {
        self.node.outputs.len()
    }

    /// Whether the node names this result or a later one.
    pub fn wants(&self, result: usize) -> bool {
        self.node
            .outputs
            .iter()
            .skip(result)
            .any(|name| !name.is_empty())
    }

    /// The length that the file states for an axis of a result.
    pub fn stated_length(&self, result: usize, axis: usize) -> Option<Length<'a>> {
        match self.environment.declared(self.node.outputs.get(result)?)? {
            Declared::Tensor { shape, .. } => shape.as_ref()?.get(axis).copied(),
            _ => None,
        }
    }

    pub fn result_name(&self) -> Cow<'a, str> {
        self.frame.qualify(self.node.outputs.first().unwrap_or(&""))
    }

    /// The value of an attribute, which counts as read from now on.
    pub fn setting(&self, name: &str) -> Option<&'a Setting<'a>> {
        let attribute = self.attribute(name)?;
        attribute.is_read.set(true);
        Some(attribute.setting)
    }

    /// `None` if the attribute is absent, and an error if it is of another kind.
    pub fn get<T: FromSetting<'a>>(&self, name: &str) -> Result<Option<T>> {
        let Some(setting) = self.setting(name) else {
            return Ok(None);
        };
        if let Some(value) = T::convert(setting) {
            return Ok(Some(value));
        }
        let mut reason = format!("attribute `{name}` must be {}", T::KIND);
        if let Setting::Other(kind) = setting {
            reason += &format!(", but is {kind}");
        }
        Err(self.refuse(reason))
    }

    pub fn or<T: FromSetting<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub fn required<T: FromSetting<'a>>(&self, name: &str) -> Result<T> {
        self.get(name)?
            .ok_or_else(|| self.refuse(format!("attribute `{name}` is missing")))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.or(name, false)
    }

    /// A list attribute of `count` integers, each `default` if it is absent or empty.
    pub fn list(&self, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
        match self.get::<&[i64]>(name)? {
            None | Some([]) => Ok(vec![default; count]),
            Some(list) if list.len() == count => Ok(list.into()),
            Some(list) => {
                let found = list.len();
                Err(self.refuse(format!(
                    "attribute `{name}` has {found} entries, not {count}"
                )))
            }
        }
    }

    /// The option that a string attribute names. The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let chosen = self.get::<&str>(name)?.unwrap_or(options[0].0);
        match options.iter().find(|(option, _)| *option == chosen) {
            Some(&(_, value)) => Ok(value),
            None => Err(self.refuse(format!("{name} `{chosen}` is not supported"))),
        }
    }

    /// The element type that an attribute names, unless it is absent or zero.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let code = self.or(name, 0)?;
        if code == 0 {
            return Ok(None);
        }
        match ElementType(code).dtype() {
            Ok(dtype) => Ok(Some(dtype)),
            Err(error) => Err(self.refuse(error.to_string())),
        }
    }

    pub fn weight(&self, b: &mut Builder, name: &str, tensor: &Tensor<'_>) -> Result<ValueId> {
        leaves::weight(b, name, tensor, self.frame.shared.folder)
    }

    /// Imports a branch or a body, which sees the names around this node.
    pub fn subgraph(
        &self,
        b: &mut Builder,
        graph: &'a Graph<'a>,
        arguments: &[ValueId],
    ) -> Result<Values> {
        let inputs = graph.parameters();
        if inputs.len() != arguments.len() {
            let name = graph.name;
            let found = inputs.len();
            let given = arguments.len();
            return Err(self.refuse(format!(
                "graph `{name}` has {found} inputs, but is given {given}"
            )));
        }

        let names = inputs.iter().map(|input| input.name);
        let arguments: Vec<_> = names.zip(arguments.iter().copied()).collect();
        let results = self.environment.import_subgraph(b, graph, &arguments);
        // The nodes of the subgraph have set labels of their own.
        b.label(&self.label());
        results
    }
}
