//! Operators that Tenure can plan without knowing what they compute.

use super::operator::Operator;
use super::site::{Inferred, Site, ensure};
use super::view::Reshape;
use crate::dim::Dim;
use crate::refusal::Refusal;
use crate::types::{Layout, TensorType};

/// How the first result of an [`Opaque`] relates to the bytes of its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aliasing {
    /// It needs bytes of its own.
    #[default]
    None,
    /// It may be written over this operand.
    Overwrites(usize),
    /// It is the first operand's elements under another shape, and the only result.
    View,
}

/// An operator described only by what the planner needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Opaque {
    /// The name that a kernel is registered under.
    pub name: String,
    /// The types of its results, of which there is one at least.
    pub results: Vec<TensorType>,
    /// Whose bytes its first result may use.
    pub aliasing: Aliasing,
}

impl Opaque {
    /// An operator whose results have bytes of their own.
    pub fn new(name: impl Into<String>, results: impl IntoIterator<Item = TensorType>) -> Self {
        Self {
            name: name.into(),
            results: results.into_iter().collect(),
            aliasing: Aliasing::None,
        }
    }

    /// The same operator with other aliasing.
    pub fn with(self, aliasing: Aliasing) -> Self {
        Self { aliasing, ..self }
    }

    fn as_reshape(&self) -> Option<Reshape> {
        if self.aliasing != Aliasing::View {
            return None;
        }
        let shape = self.results.first()?.shape.clone();
        Some(Reshape { shape })
    }
}

impl Operator for Opaque {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        ensure(!self.results.is_empty(), Refusal::NoResult)?;
        if let Some(reshape) = self.as_reshape() {
            ensure(
                reshape.infer(site)?[..] == self.results[..],
                Refusal::ViewResults,
            )?;
        }
        Ok(self.results.iter().cloned().collect())
    }

    fn name(&self) -> Option<String> {
        Some(self.name.clone())
    }

    fn view(&self, shape: &[Dim], layout: &Layout) -> Option<Layout> {
        self.as_reshape()?.view(shape, layout)
    }

    fn overwrites(&self, operand: usize) -> bool {
        self.aliasing == Aliasing::Overwrites(operand)
    }

    // Nothing says that it gives the same result twice.
    fn is_foldable(&self) -> bool {
        self.aliasing == Aliasing::View
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.results
            .iter_mut()
            .flat_map(|result| &mut result.shape)
            .collect()
    }
}
