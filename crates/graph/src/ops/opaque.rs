//! Operators that Tenure can plan without knowing what they compute.

use super::site::ensure;
use super::{Inferred, Operator, Reshape, Site};
use crate::{Dim, Layout, TensorType};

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
    /// The types of its results.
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
        let result = self
            .results
            .first()
            .filter(|_| self.aliasing == Aliasing::View)?;
        Some(Reshape {
            shape: result.shape.clone(),
        })
    }
}

impl Operator for Opaque {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        ensure(!self.results.is_empty(), "it needs a result")?;
        if let Some(reshape) = self.as_reshape() {
            ensure(
                reshape.infer(site)?[..] == self.results[..],
                "a view has one result, of its operand's type",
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
