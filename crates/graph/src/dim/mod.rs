//! Integer expressions over named symbols, such as `past + seq`.
//!
//! A [`Dim`] is kept as a sorted sum of products, so equal polynomials compare equal. What is not
//! polynomial (`min`, division, a choice) is an atom of that sum. Every symbol carries its range, and each
//! operation uses the ranges to simplify: once `seq` is at most 256, `min(seq, 512)` is `seq`.
//!
//! In a graph, an expression that grows large becomes a [derived] value, which is one atom.

mod arithmetic;
mod bounds;
mod derived;
mod display;
mod functions;
mod substitution;

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

pub(crate) use derived::Derivations;
use derived::Derived;
pub use substitution::Substitution;

/// The most nodes that an expression may have. Past it the expression is invalid, like one that overflows.
const MAX_WEIGHT: u32 = 2048;

/// A named integer: the length of an input's axis, or a number that a run reads from data.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(Arc<SymbolInfo>);

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct SymbolInfo {
    index: usize,
    name: String,
    bounds: (i64, i64),
    run_time: bool,
    /// A second name, which other symbols may share.
    family: Option<String>,
}

impl Symbol {
    pub(crate) fn new(index: usize, name: String, bounds: (i64, i64), run_time: bool) -> Self {
        Self(Arc::new(SymbolInfo {
            index,
            name,
            bounds,
            run_time,
            family: None,
        }))
    }

    /// The length of an input's axis, with a second name that other symbols may share.
    pub(crate) fn in_family(index: usize, name: String, family: String) -> Self {
        let bounds = (0, i64::MAX);
        Self(Arc::new(SymbolInfo {
            index,
            name,
            bounds,
            run_time: false,
            family: Some(family),
        }))
    }

    /// Whether an option that gives `name` a length means this symbol: it is its own name, or that of its
    /// [family](crate::Builder::symbol_in_family).
    pub fn answers_to(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    /// The names that it [answers to](Symbol::answers_to): its own, and then that of its family.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.0.family.as_deref())
    }

    /// Its place in the graph's list of symbols, and in the values given to [`Dim::eval`].
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The most that it may be, if that was stated.
    pub fn limit(&self) -> Option<i64> {
        Some(self.0.bounds.1).filter(|&most| most < i64::MAX)
    }

    /// Whether it is known only during a run, and not from the shapes of the inputs.
    pub fn is_run_time(&self) -> bool {
        self.0.run_time
    }
}

/// An integer that may depend on [`Symbol`]s.
///
/// Arithmetic never panics: what overflows or grows too complex is [invalid](Dim::is_valid), as is
/// everything computed from it.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Const(i64),
    Sum(Arc<Sum>),
    Invalid,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Sum {
    terms: Vec<Term>,
    bounds: (i64, i64),
    /// Its nodes, with a derived value counted as one.
    weight: u32,
    /// How deeply calls nest in it, through derived values too.
    depth: u32,
    run_time: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    factors: SmallVec<[Atom; 2]>,
    coefficient: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Atom {
    Symbol(Symbol),
    Call(Function, Arc<[Dim]>),
    Derived(Arc<Derived>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Function {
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
    /// Zero.
    pub const ZERO: Self = Self(Repr::Const(0));
    /// One.
    pub const ONE: Self = Self(Repr::Const(1));
    const INVALID: Self = Self(Repr::Invalid);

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

    /// The value for the given symbols, or `None` on overflow or division by zero.
    ///
    /// Given the result of [`Graph::symbol_values`](crate::Graph::symbol_values), as kernels are, it does not
    /// allocate.
    pub fn eval(&self, symbols: &[i64]) -> Option<i64> {
        match self.0 {
            Repr::Const(value) => Some(value),
            _ => self.eval_with(symbols, &|derived| derived.eval(symbols)),
        }
    }

    fn eval_with(
        &self,
        symbols: &[i64],
        derived: &impl Fn(&Arc<Derived>) -> Option<i64>,
    ) -> Option<i64> {
        match &self.0 {
            Repr::Const(value) => Some(*value),
            Repr::Invalid => None,
            Repr::Sum(sum) => sum.terms.iter().try_fold(0_i64, |total, term| {
                let mut factors = term.factors.iter();
                total.checked_add(factors.try_fold(term.coefficient, |p, f| {
                    p.checked_mul(f.eval(symbols, derived)?)
                })?)
            }),
        }
    }

    /// Calls `visit` on each mention of a symbol.
    pub fn for_each_symbol(&self, visit: &mut impl FnMut(&Symbol)) {
        let Repr::Sum(sum) = &self.0 else { return };
        for atom in sum.terms.iter().flat_map(|term| &term.factors) {
            match atom {
                Atom::Symbol(symbol) => visit(symbol),
                Atom::Derived(derived) => derived.sources.iter().for_each(&mut *visit),
                Atom::Call(_, arguments) => {
                    arguments.iter().for_each(|dim| dim.for_each_symbol(visit))
                }
            }
        }
    }

    fn as_atom(&self) -> Option<&Atom> {
        let Repr::Sum(sum) = &self.0 else { return None };
        match &sum.terms[..] {
            [
                Term {
                    factors,
                    coefficient: 1,
                },
            ] if factors.len() == 1 => Some(&factors[0]),
            _ => None,
        }
    }

    fn from_atom(atom: Atom) -> Self {
        Self::from_terms(vec![Term {
            factors: smallvec![atom],
            coefficient: 1,
        }])
    }

    fn terms(&self) -> Vec<Term> {
        match &self.0 {
            Repr::Const(0) | Repr::Invalid => Vec::new(),
            Repr::Const(value) => vec![Term {
                factors: SmallVec::new(),
                coefficient: *value,
            }],
            Repr::Sum(sum) => sum.terms.clone(),
        }
    }

    fn weight(&self) -> u32 {
        if let Repr::Sum(sum) = &self.0 {
            sum.weight
        } else {
            1
        }
    }

    fn depth(&self) -> u32 {
        if let Repr::Sum(sum) = &self.0 {
            sum.depth
        } else {
            0
        }
    }

    /// Brings a sum to its one canonical form.
    fn from_terms(unsorted: Vec<Term>) -> Self {
        let Some(terms) = collect_like_terms(unsorted) else {
            return Self::INVALID;
        };
        if terms.iter().all(|term| term.factors.is_empty()) {
            return terms.first().map_or(0, |term| term.coefficient).into();
        }
        let atoms = || terms.iter().flat_map(|term| &term.factors);
        let weight = atoms()
            .map(Atom::weight)
            .fold(terms.len() as u32, u32::saturating_add);
        if weight > MAX_WEIGHT {
            return Self::INVALID;
        }
        let bounds = bounds::of_sum(&terms, weight);
        if bounds.0 == bounds.1 && bounds.0.unsigned_abs() < i64::MAX as u64 {
            return bounds.0.into();
        }
        let depth = atoms().map(Atom::depth).max().unwrap_or(0);
        let run_time = atoms().any(Atom::is_run_time);
        Self(Repr::Sum(Arc::new(Sum {
            terms,
            bounds,
            weight,
            depth,
            run_time,
        })))
    }
}

/// The terms in order, with each product of factors once. `None` if a coefficient overflows.
fn collect_like_terms(mut unsorted: Vec<Term>) -> Option<Vec<Term>> {
    unsorted.sort_unstable();
    let mut terms: Vec<Term> = Vec::with_capacity(unsorted.len());
    for term in unsorted {
        match terms.last_mut().filter(|last| last.factors == term.factors) {
            Some(last) => last.coefficient = last.coefficient.checked_add(term.coefficient)?,
            None => terms.push(term),
        }
    }
    terms.retain(|term| term.coefficient != 0);
    Some(terms)
}

impl Atom {
    fn eval(
        &self,
        symbols: &[i64],
        derived: &impl Fn(&Arc<Derived>) -> Option<i64>,
    ) -> Option<i64> {
        match self {
            Self::Derived(own) => derived(own),
            Self::Symbol(symbol) => symbols.get(symbol.index()).copied(),
            Self::Call(function, arguments) => {
                function.eval(|index| arguments[index].eval_with(symbols, derived))
            }
        }
    }

    fn weight(&self) -> u32 {
        match self {
            Self::Symbol(_) | Self::Derived(_) => 1,
            Self::Call(_, arguments) => 1 + arguments.iter().map(Dim::weight).sum::<u32>(),
        }
    }

    fn depth(&self) -> u32 {
        match self {
            Self::Symbol(_) => 0,
            Self::Derived(derived) => derived.definition.depth(),
            Self::Call(_, arguments) => 1 + arguments.iter().map(Dim::depth).max().unwrap_or(0),
        }
    }

    fn is_run_time(&self) -> bool {
        match self {
            Self::Derived(derived) => derived.definition.is_run_time(),
            Self::Symbol(symbol) => symbol.is_run_time(),
            Self::Call(_, arguments) => arguments.iter().any(Dim::is_run_time),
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

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        Self::from_atom(Atom::Symbol(symbol))
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.0 == Repr::Const(*other)
    }
}

#[cfg(test)]
mod tests;
