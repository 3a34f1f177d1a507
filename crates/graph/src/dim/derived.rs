//! Names for large expressions, so that what is built on them stays small.
//!
//! Each layer of a model states its lengths in those of the layer before, often more than once. Spelled out,
//! they would double with every layer. So the builder replaces whatever has grown large by one atom, which keeps
//! its range, and which a run evaluates once.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::eval::UNDEFINED;
use super::expression::{Atom, Derived, Dim};

/// The weight past which a function, such as a `min` with its arguments, gets a name.
const MAX_FUNCTION_WEIGHT: u32 = 32;
/// The weight past which a whole sum gets a name. Its terms then no longer cancel, so this comes second.
const MAX_SUM_WEIGHT: u32 = 64;
/// The same for strides and counts of elements, which are products of several lengths.
const MAX_PRODUCT_WEIGHT: u32 = 768;
/// The weight of a symbol or a name, which nothing can shorten.
const NAME_WEIGHT: u32 = 2;

/// The derived values of one graph, each after those that it is defined in.
#[derive(Default)]
pub(crate) struct Derivations {
    list: Vec<Arc<Derived>>,
    by_definition: HashMap<Dim, Dim>,
    /// By symbol: the places in `list` of those that depend on it, in order.
    dependents: Vec<Vec<usize>>,
}

impl Derivations {
    /// `dim` with its large parts replaced by names. Equal parts get the same name.
    pub fn shorten(&mut self, dim: &mut Dim) {
        if dim.weight() <= MAX_FUNCTION_WEIGHT {
            return;
        }

        let mut sum = Dim::ZERO;
        for term in dim.terms() {
            let mut product = Dim::from(term.coefficient);
            for atom in term.factors {
                let mut factor = Dim::from_atom(atom);
                self.name_past(MAX_FUNCTION_WEIGHT, &mut factor);
                product = product * factor;
            }
            sum = sum + product;
        }
        self.name_past(MAX_SUM_WEIGHT, &mut sum);
        *dim = sum;
    }

    /// Shortens each length, and further if their product would be large.
    pub fn shorten_shape(&mut self, shape: &mut [Dim]) {
        for dim in shape.iter_mut() {
            self.shorten(dim);
        }

        // A product grows only where it multiplies two sums out.
        let compound = shape.iter().filter(|dim| dim.weight() > NAME_WEIGHT);
        if compound.count() < 2 {
            return;
        }
        let elements: Dim = shape.iter().product();
        if !elements.is_valid() || elements.weight() > MAX_PRODUCT_WEIGHT {
            for dim in shape {
                self.name_past(NAME_WEIGHT, dim);
            }
        }
    }

    /// Shortens the layout of a view, to which each view in a chain adds.
    pub fn shorten_layout(&mut self, offset: &mut Dim, strides: &mut [Dim]) {
        self.shorten(offset);
        for stride in strides {
            self.name_past(MAX_PRODUCT_WEIGHT, stride);
        }
    }

    /// Places the derived values after the `symbols` of the finished graph.
    pub fn finish(&mut self, symbols: usize) {
        self.by_definition = HashMap::new();
        self.dependents = vec![Vec::new(); symbols];
        for derived in &self.list {
            derived.slot.get_or_init(|| symbols + derived.index);
            for source in &derived.sources {
                // A symbol of another builder has no place here, and fails the run that reads it.
                if let Some(dependents) = self.dependents.get_mut(source.index()) {
                    dependents.push(derived.index);
                }
            }
        }
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn get(&self, index: usize) -> &Derived {
        &self.list[index]
    }

    /// The places of the derived values that depend on the symbol with this index, in order.
    pub fn dependents(&self, symbol: usize) -> &[usize] {
        &self.dependents[symbol]
    }

    /// Extends `values`, which has one for each symbol, by the derived values.
    pub fn append_values(&self, values: &mut Vec<i64>) {
        values.resize(values.len() + self.count(), UNDEFINED);
        for index in 0..self.count() {
            self.evaluate(index, values);
        }
    }

    /// Brings `values` up to date after the symbol with this index has changed.
    pub fn update_values(&self, symbol: usize, values: &mut [i64]) {
        for &index in self.dependents(symbol) {
            self.evaluate(index, values);
        }
    }

    fn name_past(&mut self, weight: u32, dim: &mut Dim) {
        if dim.weight() <= weight {
            return;
        }
        if let Some(name) = self.by_definition.get(dim) {
            *dim = name.clone();
            return;
        }

        let derived = Arc::new(Derived {
            index: self.list.len(),
            definition: dim.clone(),
            sources: dim.sources().into_iter().collect(),
            parents: dim.derived_parts(),
            slot: OnceLock::new(),
        });
        self.list.push(derived.clone());
        let name = Dim::from_atom(Atom::Derived(derived));
        let definition = std::mem::replace(dim, name.clone());
        self.by_definition.insert(definition, name);
    }

    fn evaluate(&self, index: usize, values: &mut [i64]) {
        let value = self.list[index].definition.eval(values);
        values[self.dependents.len() + index] = value.unwrap_or(UNDEFINED);
    }
}

impl fmt::Debug for Derivations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.list.iter().map(|derived| &derived.definition))
            .finish()
    }
}
