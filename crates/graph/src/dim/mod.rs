//! Integer expressions over named symbols, such as `past + seq`.
//!
//! A [`Dim`] is kept as a sorted sum of products, so equal polynomials compare equal. What is not
//! polynomial (`min`, division, a choice) is an atom of that sum. Every symbol carries its range, and each
//! operation uses the ranges to simplify: once `seq` is at most 256, `min(seq, 512)` is `seq`.

mod arithmetic;
mod bounds;
mod display;
mod functions;

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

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
}

impl Symbol {
    pub(crate) fn new(index: usize, name: String, bounds: (i64, i64), run_time: bool) -> Self {
        Self(Arc::new(SymbolInfo { index, name, bounds, run_time }))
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
    weight: u32,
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
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Function {
    Min,
    Max,
    FloorDiv,
    Less,
    Broadcast,
    Select,
}

impl Dim {
    /// Zero.
    pub const ZERO: Self = Self(Repr::Const(0));
    /// One.
    pub const ONE: Self = Self(Repr::Const(1));
    const INVALID: Self = Self(Repr::Invalid);

    /// The value, if it depends on no symbol.
    pub fn as_const(&self) -> Option<i64> {
        if let Repr::Const(value) = self.0 { Some(value) } else { None }
    }

    /// The symbol, if the expression is nothing else.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        if let Atom::Symbol(symbol) = self.as_atom()? { Some(symbol) } else { None }
    }

    /// False after an overflow, a division by zero, or growth past what can be simplified quickly.
    pub fn is_valid(&self) -> bool {
        self.0 != Repr::Invalid
    }

    /// Whether it depends on a symbol that is known only during a run.
    pub fn is_run_time(&self) -> bool {
        matches!(&self.0, Repr::Sum(sum) if sum.run_time)
    }

    /// The value for the given symbols, or `None` on overflow or division by zero. It does not allocate.
    pub fn eval(&self, symbols: &[i64]) -> Option<i64> {
        match &self.0 {
            Repr::Const(value) => Some(*value),
            Repr::Invalid => None,
            Repr::Sum(sum) => sum.terms.iter().try_fold(0_i64, |total, term| {
                let mut factors = term.factors.iter();
                total.checked_add(factors.try_fold(term.coefficient, |p, f| p.checked_mul(f.eval(symbols)?))?)
            }),
        }
    }

    /// Replaces every symbol, and simplifies.
    pub fn substitute(&self, replace: &impl Fn(&Symbol) -> Dim) -> Dim {
        let Repr::Sum(sum) = &self.0 else { return self.clone() };
        let factor = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => replace(symbol),
            Atom::Call(function, arguments) => {
                function.apply(&arguments.iter().map(|dim| dim.substitute(replace)).collect::<Vec<_>>())
            }
        };
        sum.terms.iter().map(|term| term.factors.iter().map(factor).product::<Dim>() * term.coefficient).sum()
    }

    /// Calls `visit` on each mention of a symbol.
    pub fn for_each_symbol(&self, visit: &mut impl FnMut(&Symbol)) {
        let Repr::Sum(sum) = &self.0 else { return };
        for atom in sum.terms.iter().flat_map(|term| &term.factors) {
            match atom {
                Atom::Symbol(symbol) => visit(symbol),
                Atom::Call(_, arguments) => arguments.iter().for_each(|dim| dim.for_each_symbol(visit)),
            }
        }
    }

    fn as_atom(&self) -> Option<&Atom> {
        let Repr::Sum(sum) = &self.0 else { return None };
        match &sum.terms[..] {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 => Some(&factors[0]),
            _ => None,
        }
    }

    fn from_atom(atom: Atom) -> Self {
        Self::from_terms(vec![Term { factors: smallvec![atom], coefficient: 1 }])
    }

    fn terms(&self) -> Vec<Term> {
        match &self.0 {
            Repr::Const(0) | Repr::Invalid => Vec::new(),
            Repr::Const(value) => vec![Term { factors: SmallVec::new(), coefficient: *value }],
            Repr::Sum(sum) => sum.terms.clone(),
        }
    }

    fn weight(&self) -> u32 {
        if let Repr::Sum(sum) = &self.0 { sum.weight } else { 1 }
    }

    /// Brings a sum to its one canonical form.
    fn from_terms(mut unsorted: Vec<Term>) -> Self {
        unsorted.sort_unstable();
        let mut terms: Vec<Term> = Vec::with_capacity(unsorted.len());
        for term in unsorted {
            match terms.last_mut().filter(|last| last.factors == term.factors) {
                Some(last) => match last.coefficient.checked_add(term.coefficient) {
                    Some(sum) => last.coefficient = sum,
                    None => return Self::INVALID,
                },
                None => terms.push(term),
            }
        }
        terms.retain(|term| term.coefficient != 0);
        if terms.iter().all(|term| term.factors.is_empty()) {
            return terms.first().map_or(0, |term| term.coefficient).into();
        }
        let atoms = || terms.iter().flat_map(|term| &term.factors);
        let weight = atoms().map(Atom::weight).fold(terms.len() as u32, u32::saturating_add);
        if weight > MAX_WEIGHT {
            return Self::INVALID;
        }
        let (bounds, run_time) = (bounds::of_sum(&terms, weight), atoms().any(Atom::is_run_time));
        if bounds.0 == bounds.1 && bounds.0.unsigned_abs() < i64::MAX as u64 {
            return bounds.0.into();
        }
        Self(Repr::Sum(Arc::new(Sum { terms, bounds, weight, run_time })))
    }
}

impl Atom {
    fn eval(&self, symbols: &[i64]) -> Option<i64> {
        match self {
            Self::Symbol(symbol) => symbols.get(symbol.index()).copied(),
            Self::Call(function, arguments) => function.eval(|index| arguments[index].eval(symbols)),
        }
    }

    fn weight(&self) -> u32 {
        match self {
            Self::Symbol(_) => 1,
            Self::Call(_, arguments) => 1 + arguments.iter().map(Dim::weight).sum::<u32>(),
        }
    }

    fn is_run_time(&self) -> bool {
        match self {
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
