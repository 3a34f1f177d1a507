//! Operators that the host carries out. The builder has a method for each, and `apply` takes none of them.
//!
//! Where a value is handed to a result or a parameter whose dimension differs from its own, that dimension
//! is a run-time symbol, and the hand-over sets it.

use super::operator::Operator;
use super::site::{Inferred, Site};
use crate::dim::{Dim, Symbol};
use crate::refusal::Refusal;
use crate::requirement::Requirement;

/// Runs its first region if its operand, a bool scalar, is true, and else its second. The results are what
/// that region yields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct If;

impl Operator for If {
    fn infer(&self, _: &mut Site<'_>) -> Inferred {
        Err(Refusal::MadeByMethod("branch"))
    }
}

/// Runs its region while a condition holds.
///
/// The operands are the first values of what the loop carries, starting with the condition, a bool scalar.
/// The parameters are the iteration's number, an `i64` scalar, and the carried values. The region yields their
/// next values, and the results are their last.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// The most iterations. With `None`, only the condition ends the loop.
    pub trips: Option<Dim>,
}

impl Operator for Loop {
    fn infer(&self, _: &mut Site<'_>) -> Inferred {
        Err(Refusal::MadeByMethod("repeat"))
    }
}

/// Sets run-time symbols to the elements of its operand, a row-major integer or bool tensor. It fails the run if
/// one is outside the range of its symbol, for which buffers are sized.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadDims(pub Vec<Symbol>);

impl Operator for ReadDims {
    fn infer(&self, _: &mut Site<'_>) -> Inferred {
        Err(Refusal::MadeByMethod("dims_of"))
    }
}

/// Fails the run unless a requirement holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Require(pub Requirement);

impl Operator for Require {
    fn infer(&self, _: &mut Site<'_>) -> Inferred {
        Err(Refusal::MadeByMethod("require"))
    }
}

/// Fails the run with this message. It stands for a region that cannot work with the dimensions that were given.
#[derive(Clone, Debug, PartialEq)]
pub struct Fail(pub String);

impl Operator for Fail {
    fn infer(&self, _: &mut Site<'_>) -> Inferred {
        Err(Refusal::MadeByMethod("fail"))
    }
}
