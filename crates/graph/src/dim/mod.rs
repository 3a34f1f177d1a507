//! Integer expressions over named symbols, such as `past + seq`.
//!
//! A [`Dim`] is kept as a sorted sum of products, so equal polynomials compare equal. What is not
//! polynomial (`min`, division, a choice) is an atom of that sum. Every symbol carries its range, and each
//! operation uses the ranges to simplify: once `seq` is at most 256, `min(seq, 512)` is `seq`.
//!
//! In a graph, an expression that grows large becomes a [derived] value, which is one atom.

mod arithmetic;
mod bounds;
mod canonical;
mod code;
mod derived;
mod display;
mod division;
mod eval;
mod expression;
mod functions;
mod interval;
mod substitute;
mod sum_limit;
mod symbol;

pub(crate) use derived::Derivations;
pub use expression::Dim;
pub(crate) use interval::Interval;
pub use sum_limit::SumLimit;
pub(crate) use symbol::SymbolKind;
pub use symbol::{OutputBound, Symbol};

#[cfg(test)]
mod tests;
