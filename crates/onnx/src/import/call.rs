//! One node as an operator sees it: its operands and attributes.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::RangeInclusive;

use smallvec::SmallVec;
use tenure_graph::lowering::LoweringError;
use tenure_graph::{Builder, DType, ValueId, Values};

use super::{Scope, leaves, parameters, survey};
use crate::syntax::{Declared, ElementType, Graph, Node, Setting, Tensor};
use crate::{Error, Result};

/// A node with its operands looked up. It notes which attributes were read, so that none is ignored.
pub(crate) struct Call<'s, 'a> {
    scope: &'s Scope<'s, 'a>,
    node: &'a Node<'a>,
    operands: SmallVec<[Option<ValueId>; 4]>,
    settings: SmallVec<[(&'a str, &'a Setting<'a>, Cell<bool>); 4]>,
}

impl<'s, 'a> Call<'s, 'a> {
    pub(super) fn new(scope: &'s Scope<'s, 'a>, node: &'a Node<'a>) -> Result<Self> {
        let mut call = Self {
            scope,
            node,
            operands: SmallVec::new(),
            settings: SmallVec::new(),
        };
        call.operands = node
            .inputs
            .iter()
            .map(|name| call.find(name))
            .collect::<Result<_>>()?;
        for attribute in &node.attributes {
            let setting = match &attribute.value {
                Setting::Reference(name) => match scope.frame.settings.get(name) {
                    Some(Setting::Graph(_)) => {
                        return Err(call.refuse("a function cannot be handed a graph"));
                    }
                    Some(setting) => scope
                        .frame
                        .shared
                        .spend(survey::cost_of_setting(setting))
                        .map(|()| *setting)?,
                    None if scope.frame.prefix.is_empty() => {
                        return Err(
                            call.refuse(format!("`@{name}` means nothing outside a function"))
                        );
                    }
                    None => continue,
                },
                setting => setting,
            };
            if call
                .settings
                .iter()
                .any(|(name, ..)| *name == attribute.name)
            {
                return Err(call.refuse(format!("attribute `{}` is given twice", attribute.name)));
            }
            call.settings
                .push((attribute.name, setting, Cell::new(false)));
        }
        Ok(call)
    }

    pub(super) fn find(&self, name: &str) -> Result<Option<ValueId>> {
        let found = if name.is_empty() {
            Some(None)
        } else {
            self.scope.find(name)
        };
        found.ok_or_else(|| self.refuse(format!("its operand `{name}` is not defined")))
    }

    pub fn label(&self) -> Cow<'a, str> {
        self.scope.frame.qualify(self.node.label())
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
        self.scope.frame.opset.unwrap_or(0)
    }

    /// Whether the model has products or convolutions, so that its plan depends on how tightly lengths are known.
    pub fn is_in_network(&self) -> bool {
        self.scope.frame.shared.is_network
    }

    pub fn check_operands(&self, allowed: RangeInclusive<usize>) -> Result<()> {
        let count = self
            .operands
            .iter()
            .rposition(Option::is_some)
            .map_or(0, |last| last + 1);
        let (bound, limit) = match count {
            _ if allowed.contains(&count) => return Ok(()),
            _ if count < *allowed.start() => ("least", allowed.start()),
            _ => ("most", allowed.end()),
        };
        Err(self.refuse(format!(
            "it has {count} operands, but takes at {bound} {limit}"
        )))
    }

    pub fn check_all_read(&self) -> Result<()> {
        let unread = self.settings.iter().find(|(.., read)| !read.get());
        let refuse = |name| {
            self.refuse(format!(
                "attribute `{name}` is not supported in opset {}",
                self.opset()
            ))
        };
        unread.map_or(Ok(()), |(name, ..)| Err(refuse(name)))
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

    pub fn result_name(&self) -> Cow<'a, str> {
        self.scope
            .frame
            .qualify(self.node.outputs.first().unwrap_or(&""))
    }

    pub fn setting(&self, name: &str) -> Option<&'a Setting<'a>> {
        let (_, setting, read) = self.settings.iter().find(|(own, ..)| *own == name)?;
        read.set(true);
        Some(setting)
    }

    pub fn get<T: FromSetting<'a>>(&self, name: &str) -> Result<Option<T>> {
        let convert = |setting| {
            let found = if let &Setting::Other(kind) = setting {
                format!(", but is {kind}")
            } else {
                String::new()
            };
            T::convert(setting).ok_or_else(|| {
                self.refuse(format!("attribute `{name}` must be {}{found}", T::KIND))
            })
        };
        self.setting(name).map(convert).transpose()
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
        let option = options.iter().find(|(option, _)| *option == chosen);
        option
            .map(|(_, value)| *value)
            .ok_or_else(|| self.refuse(format!("{name} `{chosen}` is not supported")))
    }

    /// The element type that an attribute names, unless it is absent or zero.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let code = self.get(name)?.filter(|&code| code != 0);
        code.map(|code| {
            ElementType(code)
                .dtype()
                .map_err(|reason| self.refuse(reason))
        })
        .transpose()
    }

    pub fn weight(&self, b: &mut Builder, name: &str, tensor: &Tensor<'_>) -> Result<ValueId> {
        leaves::weight(b, name, tensor, self.scope.frame.shared.folder)
    }

    /// Imports a branch or a body, which sees the names around this node.
    pub fn subgraph(
        &self,
        b: &mut Builder,
        graph: &'a Graph<'a>,
        arguments: &[ValueId],
    ) -> Result<Values> {
        let (frame, inputs) = (self.scope.frame, parameters(graph));
        if inputs.len() != arguments.len() {
            let (name, found, given) = (graph.name, inputs.len(), arguments.len());
            return Err(self.refuse(format!(
                "graph `{name}` has {found} inputs, but is given {given}"
            )));
        }
        let mut scope = Scope::new(frame, Some(self.scope), graph, self.scope.depth + 1)?;
        for (input, &value) in inputs.iter().zip(arguments) {
            b.suggest_name(value, &frame.qualify(input.name))?;
            scope.define(input.name, Some(value))?;
        }
        let results = scope.run(b);
        b.label(&self.label());
        results
    }
}

/// Whether a graph declares an input as a vector.
pub(crate) fn takes_vector(graph: &Graph<'_>, input: usize) -> bool {
    let declared = graph.inputs.get(input).map(|input| &input.declared);
    matches!(declared, Some(Declared::Tensor { shape: Some(shape), .. }) if shape.len() == 1)
}

/// A Rust type that an attribute can be read as.
pub(crate) trait FromSetting<'a>: Sized {
    const KIND: &'static str;
    fn convert(setting: &'a Setting<'a>) -> Option<Self>;
}

macro_rules! from_settings {
    ($($type:ty, $kind:literal: $($pattern:pat => $value:expr),+;)*) => {$(
        impl<'a> FromSetting<'a> for $type {
            const KIND: &'static str = $kind;
            fn convert(setting: &'a Setting<'a>) -> Option<Self> {
                match setting {
                    $($pattern => Some($value),)+
                    _ => None,
                }
            }
        }
    )*};
}

from_settings! {
    i64, "an integer": Setting::Int(number) => *number;
    bool, "0 or 1": Setting::Int(number @ 0..=1) => *number == 1;
    f32, "a number": number @ (Setting::Float(_) | Setting::Int(_)) => number.float()?;
    &'a str, "a string": Setting::Text(text) => text;
    &'a [i64], "a list of integers": Setting::Ints(list) => list;
    Vec<f32>, "a list of numbers":
        Setting::Floats(list) => list.clone(),
        Setting::Ints(list) => list.iter().map(|&number| number as f32).collect();
    &'a [&'a str], "a list of strings": Setting::Texts(list) => list;
    &'a Tensor<'a>, "a tensor": Setting::Tensor(tensor) => tensor;
    &'a Graph<'a>, "a graph": Setting::Graph(graph) => graph;
}
