//! Which of the inputs that have an initializer a run may supply.
//!
//! The others are weights, and only those can be packed, fused and folded into shapes. Older exporters list every
//! weight as an input, so a listing alone does not show that anyone means to supply it.

use std::collections::{HashMap, HashSet};

use tenure_graph::{Builder, ValueId};

use super::inputs;
use crate::external::Folder;
use crate::syntax::{Declaration, Declared, Graph, Tensor};
use crate::{Result, leaves};

/// A network that lists more elements than this is listing weights.
const MOST_ELEMENTS: i64 = 4096;

/// An input with its initializer.
#[derive(Clone, Copy)]
pub(super) struct Optional<'a> {
    input: &'a Declaration<'a>,
    default: &'a Tensor<'a>,
    /// Whether the caller has asked for it, and so may give it any shape that the file allows.
    is_asked_for: bool,
}

impl<'a> Optional<'a> {
    pub fn name(&self) -> &'a str {
        self.input.name
    }

    pub fn add(&self, b: &mut Builder, folder: Option<&Folder>) -> Result<ValueId> {
        let default = leaves::weight(b, &format!("{}/default", self.name()), self.default, folder)?;
        let has_shape = matches!(self.input.declared, Declared::Tensor { shape: Some(_), .. });
        let input = if self.is_asked_for && has_shape {
            inputs::input(b, self.input)?
        } else {
            let tensor = b.value(default).tensor_type();
            b.input(self.name(), tensor.dtype, tensor.shape)?
        };
        b.default_to(input, default)?;
        Ok(input)
    }

    fn elements(&self) -> i64 {
        self.default
            .shape
            .iter()
            .copied()
            .fold(1, i64::saturating_mul)
    }

    fn is_float(&self) -> bool {
        self.default
            .element
            .dtype()
            .is_ok_and(|dtype| dtype.is_float())
    }
}

/// The optional inputs of a model.
pub(super) struct Choice<'a> {
    /// Those that the caller has named.
    pub asked_for: Vec<Optional<'a>>,
    /// Larger sets, the largest first, that are better unless they make a size depend on data.
    pub wider: Vec<Vec<Optional<'a>>>,
}

pub(super) fn choose<'a>(graph: &'a Graph<'a>, names: &[String], is_network: bool) -> Choice<'a> {
    let inputs: HashMap<_, _> = graph
        .inputs
        .iter()
        .map(|input| (input.name, input))
        .collect();
    let names: HashSet<_> = names.iter().map(String::as_str).collect();
    let mut listed = Vec::new();
    let mut lists_all = true;
    for default in graph.distinct_weights() {
        match inputs.get(default.name) {
            Some(input) => listed.push(Optional {
                input,
                default,
                is_asked_for: names.contains(default.name),
            }),
            None => lists_all = false,
        }
    }

    let subset =
        |is_in: fn(&Optional<'_>) -> bool| listed.iter().copied().filter(is_in).collect::<Vec<_>>();
    let asked_for = subset(|optional| optional.is_asked_for);
    let elements = listed
        .iter()
        .map(Optional::elements)
        .fold(0, i64::saturating_add);
    let mut wider = Vec::new();
    if !is_network || !lists_all && elements <= MOST_ELEMENTS {
        // It is mostly integers that decide shapes.
        wider.push(listed.clone());
        wider.push(subset(|optional| {
            optional.is_asked_for || optional.is_float()
        }));
        wider.dedup_by_key(|set| set.len());
        wider.retain(|set| set.len() > asked_for.len());
    }
    Choice { asked_for, wider }
}
