//! Names for large expressions, so that what is built on them stays small.
//!
//! Each layer of a model states its lengths in those of the layer before, often more than once. Spelled out,
//! they would double with every layer. So the builder replaces whatever has grown large by one atom, which keeps
//! its range, and which a run evaluates once.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::{Atom, Dim, Repr, Symbol, Term};
use crate::{Graph, Layout, TensorType};

/// The weight past which a call, such as a `min` with its arguments, gets a name.
const MAX_CALL_WEIGHT: u32 = 32;
/// The weight past which a whole sum gets a name. Its terms then no longer cancel, so this comes second.
const MAX_SUM_WEIGHT: u32 = 64;
/// The same for strides and counts of elements, which are products of several lengths.
const MAX_PRODUCT_WEIGHT: u32 = 768;

/// Stands for a derived value that overflows or divides by zero, which is a fault only where it is read.
const UNDEFINED: i64 = i64::MIN;

/// An expression that others refer to by name. It is identified by its place among those of its graph.
pub(super) struct Derived {
    pub index: usize,
    /// In symbols and in earlier derived values.
    pub definition: Dim,
    /// The symbols that it depends on, through other derived values too.
    pub sources: Vec<Symbol>,
    /// The derived values that the definition names.
    parents: Vec<Arc<Derived>>,
    /// Its place in the values given to [`Dim::eval`]: after the symbols, once their number is known.
    slot: OnceLock<usize>,
}

impl Derived {
    /// Its value, from `values` if they reach past the symbols, and else from the symbols alone.
    pub fn eval(self: &Arc<Self>, values: &[i64]) -> Option<i64> {
        if let Some(&value) = self.slot.get().and_then(|&slot| values.get(slot)) {
            return (value != UNDEFINED).then_some(value);
        }
        let mut known = HashMap::new();
        for (index, derived) in lineage(vec![self.clone()]) {
            let value = derived
                .definition
                .eval_with(values, &|parent| known[&parent.index]);
            known.insert(index, value);
        }
        known[&self.index]
    }
}

/// `pending` and all that they are defined in, each after its parents.
pub(super) fn lineage(mut pending: Vec<Arc<Derived>>) -> BTreeMap<usize, Arc<Derived>> {
    let mut found = BTreeMap::new();
    while let Some(derived) = pending.pop() {
        if found.insert(derived.index, derived.clone()).is_none() {
            pending.extend_from_slice(&derived.parents);
        }
    }
    found
}

impl Drop for Derived {
    /// A chain of definitions is as long as the model is deep, which is too long to drop by recursion.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.parents);
        self.definition = Dim::ZERO;
        while let Some(parent) = pending.pop() {
            if let Some(mut parent) = Arc::into_inner(parent) {
                pending.append(&mut parent.parents);
            }
        }
    }
}

impl PartialEq for Derived {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Derived {}

impl PartialOrd for Derived {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Derived {
    fn cmp(&self, other: &Self) -> Ordering {
        self.index.cmp(&other.index)
    }
}

impl Hash for Derived {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

/// The derived values of one graph, each after those that it is defined in.
#[derive(Default)]
pub(crate) struct Derivations {
    pub(super) list: Vec<Arc<Derived>>,
    by_definition: HashMap<Dim, Dim>,
    /// By symbol: the places in `list` of those that depend on it, in order.
    dependents: Vec<Vec<usize>>,
}

impl Derivations {
    /// `dim` with its large parts replaced by names. Equal parts get the same name.
    pub fn shorten(&mut self, dim: &mut Dim) {
        if dim.weight() <= MAX_CALL_WEIGHT {
            return;
        }
        let mut sum = Dim::ZERO;
        for Term {
            factors,
            coefficient,
        } in dim.terms()
        {
            let mut product = Dim::from(coefficient);
            for atom in factors {
                let mut factor = Dim::from_atom(atom);
                self.name_past(MAX_CALL_WEIGHT, &mut factor);
                product = product * factor;
            }
            sum = sum + product;
        }
        self.name_past(MAX_SUM_WEIGHT, &mut sum);
        *dim = sum;
    }

    /// Shortens each length, and further if their product would be large.
    pub fn shorten_shape(&mut self, tensor: &mut TensorType) {
        tensor.shape.iter_mut().for_each(|dim| self.shorten(dim));
        if tensor.shape.iter().filter(|dim| dim.weight() > 2).count() < 2 {
            return;
        }
        let elements = tensor.elements();
        if !elements.is_valid() || elements.weight() > MAX_PRODUCT_WEIGHT {
            tensor
                .shape
                .iter_mut()
                .for_each(|dim| self.name_past(2, dim));
        }
    }

    /// Shortens the layout of a view, to which each view in a chain adds.
    pub fn shorten_layout(&mut self, layout: &mut Layout) {
        self.shorten(&mut layout.offset);
        layout
            .strides
            .iter_mut()
            .for_each(|stride| self.name_past(MAX_PRODUCT_WEIGHT, stride));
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

    fn name_past(&mut self, weight: u32, dim: &mut Dim) {
        if dim.weight() <= weight {
            return;
        }
        let name = self.by_definition.entry(dim.clone()).or_insert_with(|| {
            let derived = Arc::new(Derived {
                index: self.list.len(),
                definition: dim.clone(),
                sources: dim.sources().into_iter().collect(),
                parents: dim.derived_parts(),
                slot: OnceLock::new(),
            });
            self.list.push(derived.clone());
            Dim::from_atom(Atom::Derived(derived))
        });
        *dim = name.clone();
    }

    fn evaluate(&self, index: usize, values: &mut [i64]) {
        let value = self.list[index].definition.eval(values);
        values[self.dependents.len() + index] = value.unwrap_or(UNDEFINED);
    }
}

impl std::fmt::Debug for Derivations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.list.iter().map(|derived| &derived.definition))
            .finish()
    }
}

impl Graph {
    /// The value of each of the [symbols](Graph::symbols), followed by the lengths that the graph derives from
    /// them. With these, [`Dim::eval`] is quick and does not allocate, however deep the graph.
    pub fn symbol_values(&self, value_of: impl FnMut(&Symbol) -> i64) -> Vec<i64> {
        let count = self.derivations.list.len();
        let mut values: Vec<_> = self.symbols.iter().map(value_of).collect();
        values.resize(self.symbols.len() + count, UNDEFINED);
        for index in 0..count {
            self.derivations.evaluate(index, &mut values);
        }
        values
    }

    /// Changes one symbol in the result of [`Graph::symbol_values`], and all that is derived from it. It does
    /// not allocate.
    pub fn set_symbol_value(&self, values: &mut [i64], symbol: usize, value: i64) {
        values[symbol] = value;
        for &index in &self.derivations.dependents[symbol] {
            self.derivations.evaluate(index, values);
        }
    }

    /// The places of the derived values that depend on `symbol`, in order.
    pub(super) fn dependents(&self, symbol: &Symbol) -> &[usize] {
        &self.derivations.dependents[symbol.index()]
    }
}

impl Dim {
    /// The symbols that it depends on.
    pub(crate) fn sources(&self) -> BTreeSet<Symbol> {
        let mut sources = BTreeSet::new();
        self.for_each_symbol(&mut |symbol| _ = sources.insert(symbol.clone()));
        sources
    }

    /// The same value, with the definitions of those of its factors that name a product of lengths.
    pub(super) fn with_products_spelled_out(&self) -> Dim {
        let is_product = |dim: &Dim| dim.terms().iter().any(|term| term.factors.len() > 1);
        let spelled_out = |atom: Atom| match atom {
            Atom::Derived(derived) if is_product(&derived.definition) => derived.definition.clone(),
            atom => Dim::from_atom(atom),
        };
        let product = |term: Term| {
            term.factors.into_iter().map(spelled_out).product::<Dim>() * term.coefficient
        };
        self.terms().into_iter().map(product).sum()
    }

    /// The derived values that it names itself.
    pub(super) fn derived_parts(&self) -> Vec<Arc<Derived>> {
        let Repr::Sum(sum) = &self.0 else {
            return Vec::new();
        };
        let mut parts = Vec::new();
        for atom in sum.terms.iter().flat_map(|term| &term.factors) {
            match atom {
                Atom::Symbol(_) => {}
                Atom::Derived(derived) => parts.push(derived.clone()),
                Atom::Call(_, arguments) => {
                    parts.extend(arguments.iter().flat_map(Dim::derived_parts))
                }
            }
        }
        parts
    }
}
