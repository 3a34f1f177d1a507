//! Operators that the host carries out. The builder has a method for each, and `apply` takes none of them.
//!
//! Where a value is handed to a result or a parameter whose dimension differs from its own, that dimension
//! is a run-time symbol, and the hand-over sets it.

use super::{Inferred, Operator, Site};
use crate::{Dim, Requirement, Symbol};

/// Runs its first region if its operand, a bool scalar, is true, and else its second. The results are what
/// that region yields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct If;

/// Runs its region while a condition holds.
///
/// The operands are the first values of what the loop carries, starting with the condition, a bool scalar.
/// The parameters are the iteration's number, an `i64` scalar, and the carried values. The region yields their
/// next values, and the results are their last.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// The most iterations.
    pub trips: Option<Dim>,
}

/// Sets run-time symbols to the elements of its operand, a row-major integer or bool tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadDims(pub Vec<Symbol>);

/// Fails the run unless a requirement holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Require(pub Requirement);

/// Fails the run with this message. It stands for a region that cannot work with the dimensions that were given.
#[derive(Clone, Debug, PartialEq)]
pub struct Fail(pub String);

macro_rules! built_apart {
    ($($name:ident => $method:literal),*) => {
        $(impl Operator for $name {
            fn infer(&self, _: &mut Site<'_>) -> Inferred {
                Err(concat!("it is made by `Builder::", $method, "`").into())
            }
        })*
    };
}

built_apart!(If => "branch", Loop => "repeat", ReadDims => "dims_of", Require => "require", Fail => "fail");
