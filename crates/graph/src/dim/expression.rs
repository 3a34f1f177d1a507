//! How a [`Dim`] is stored: a sum of products of atoms, which may hold further dimensions.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::interval::Interval;
use super::symbol::Symbol;

/// The most nodes that an expression may have. Past it the expression is invalid, like one that overflows.
pub(super) const MAX_WEIGHT: u32 = 2048;

/// An integer that may depend on [`Symbol`]s.
///
/// Arithmetic never panics: what overflows or grows too complex is [invalid](Dim::is_valid), as is
/// everything computed from it.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(pub(super) Repr);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Repr {
    Const(i64),
    Sum(Arc<Sum>),
    Invalid,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Sum {
    /// In order. None is zero, no two have the same factors, and one at least is not constant.
    pub terms: Vec<Term>,
    pub bounds: Interval,
    /// Its nodes, with a derived value counted as one.
    pub weight: u32,
    /// How deeply functions nest in it, through derived values too.
    pub depth: u32,
    pub run_time: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Term {
    /// In order. A constant has none.
    pub factors: SmallVec<[Atom; 2]>,
    pub coefficient: i64,
}

impl Term {
    pub fn new(factors: SmallVec<[Atom; 2]>, coefficient: i64) -> Self {
        Self {
            factors,
            coefficient,
        }
    }

    pub fn only_factor(&self) -> Option<&Atom> {
        match &self.factors[..] {
            [atom] => Some(atom),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Atom {
    Symbol(Symbol),
    Function(Function, Arc<[Dim]>),
    Derived(Arc<Derived>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Function {
    Min,
    Max,
    FloorDiv,
    Less,
    Broadcast,
    Select,
    /// Its second argument is the bits of an `f32`.
    TimesF32,
}

impl Dim {
    /// The default, and the sum of no dimensions.
    pub const ZERO: Self = Self(Repr::Const(0));
    /// The product of no dimensions, and so the element count of a scalar.
    pub const ONE: Self = Self(Repr::Const(1));
    pub(crate) const INVALID: Self = Self(Repr::Invalid);

    /// The value, if it depends on no symbol.
    pub fn as_const(&self) -> Option<i64> {
        if let Repr::Const(value) = self.0 {
            Some(value)
        } else {
            None
        }
    }

    /// The symbol, if the expression is nothing else.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        if let Atom::Symbol(symbol) = self.as_atom()? {
            Some(symbol)
        } else {
            None
        }
    }

    /// False after an overflow, a division by zero, or growth past what can be simplified quickly.
    pub fn is_valid(&self) -> bool {
        self.0 != Repr::Invalid
    }

    /// Whether it depends on a symbol that is known only during a run.
    pub fn is_run_time(&self) -> bool {
        matches!(&self.0, Repr::Sum(sum) if sum.run_time)
    }

    /// Whether each symbol of its that a run sets from data has an index below `first`.
    pub(crate) fn is_known_before(&self, first: usize) -> bool {
        let mut is_known = true;
        self.for_each_symbol(&mut |symbol| {
            is_known &= !symbol.is_run_time() || symbol.index() < first;
        });
        is_known
    }

    /// Calls `visit` on each mention of a symbol.
    pub fn for_each_symbol(&self, visit: &mut impl FnMut(&Symbol)) {
        for atom in self.atoms() {
            match atom {
                Atom::Symbol(symbol) => visit(symbol),
                Atom::Derived(derived) => {
                    for source in &derived.sources {
                        visit(source);
                    }
                }
                Atom::Function(_, arguments) => {
                    for argument in arguments.iter() {
                        argument.for_each_symbol(visit);
                    }
                }
            }
        }
    }

    /// The symbols that it depends on, through derived values too.
    pub(super) fn sources(&self) -> BTreeSet<Symbol> {
        let mut sources = BTreeSet::new();
        self.for_each_symbol(&mut |symbol| _ = sources.insert(symbol.clone()));
        sources
    }

    /// The derived values that it names itself.
    pub(super) fn derived_parts(&self) -> Vec<Arc<Derived>> {
        let mut parts = Vec::new();
        for atom in self.atoms() {
            match atom {
                Atom::Symbol(_) => {}
                Atom::Derived(derived) => parts.push(derived.clone()),
                Atom::Function(_, arguments) => {
                    parts.extend(arguments.iter().flat_map(Dim::derived_parts))
                }
            }
        }
        parts
    }

    /// The factors of all of its terms.
    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        let terms = match &self.0 {
            Repr::Sum(sum) => &sum.terms[..],
            Repr::Const(_) | Repr::Invalid => &[],
        };
        terms.iter().flat_map(|term| &term.factors)
    }

    pub(super) fn as_atom(&self) -> Option<&Atom> {
        let Repr::Sum(sum) = &self.0 else { return None };
        match &sum.terms[..] {
            [term] if term.coefficient == 1 => term.only_factor(),
            _ => None,
        }
    }

    pub(super) fn terms(&self) -> Vec<Term> {
        match &self.0 {
            Repr::Const(0) | Repr::Invalid => Vec::new(),
            Repr::Const(value) => vec![Term::new(SmallVec::new(), *value)],
            Repr::Sum(sum) => sum.terms.clone(),
        }
    }

    pub(super) fn weight(&self) -> u32 {
        if let Repr::Sum(sum) = &self.0 {
            sum.weight
        } else {
            1
        }
    }

    pub(super) fn depth(&self) -> u32 {
        if let Repr::Sum(sum) = &self.0 {
            sum.depth
        } else {
            0
        }
    }
}

/// The terms in order, with each product of factors once. `None` if a coefficient overflows.
pub(super) fn collect_like_terms(mut unsorted: Vec<Term>) -> Option<Vec<Term>> {
    unsorted.sort_unstable();
    let mut terms: Vec<Term> = Vec::with_capacity(unsorted.len());
    for term in unsorted {
        if let Some(last) = terms.last_mut()
            && last.factors == term.factors
        {
            last.coefficient = last.coefficient.checked_add(term.coefficient)?;
        } else {
            terms.push(term);
        }
    }
    terms.retain(|term| term.coefficient != 0);
    Some(terms)
}

impl Atom {
    pub(super) fn weight(&self) -> u32 {
        match self {
            Self::Symbol(_) | Self::Derived(_) => 1,
            Self::Function(_, arguments) => 1 + arguments.iter().map(Dim::weight).sum::<u32>(),
        }
    }

    pub(super) fn depth(&self) -> u32 {
        match self {
            Self::Symbol(_) => 0,
            Self::Derived(derived) => derived.definition.depth(),
            Self::Function(_, arguments) => 1 + arguments.iter().map(Dim::depth).max().unwrap_or(0),
        }
    }

    pub(super) fn is_run_time(&self) -> bool {
        match self {
            Self::Derived(derived) => derived.definition.is_run_time(),
            Self::Symbol(symbol) => symbol.is_run_time(),
            Self::Function(_, arguments) => arguments.iter().any(Dim::is_run_time),
        }
    }
}

impl Default for Dim {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self(Repr::Const(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        i64::try_from(value).map_or(Self::INVALID, Self::from)
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.0 == Repr::Const(*other)
    }
}

/// An expression that others refer to by name. It is identified by its place among those of its graph.
pub(crate) struct Derived {
    pub index: usize,
    /// In symbols and in earlier derived values.
    pub definition: Dim,
    /// The symbols that it depends on, through other derived values too.
    pub sources: Vec<Symbol>,
    /// The derived values that the definition names.
    pub(super) parents: Vec<Arc<Derived>>,
    /// Its place in the values given to [`Dim::eval`]: after the symbols, once their number is known.
    pub(super) slot: OnceLock<usize>,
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
