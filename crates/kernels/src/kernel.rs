//! What every method does, and what it is given.

use crate::error::Error;
use crate::team::{ScratchSize, Team};
use crate::tensor::{Output, Tensor};

/// A way to compute one operator.
pub trait Kernel: Copy {
    /// Writes the result, which must have at least one element.
    ///
    /// The shapes and types are trusted to suit the operator, and to be within the bounds that its scratch was
    /// sized for. Where they do not, it panics or writes wrong numbers, but stays inside its slices.
    fn run(&self, arguments: Arguments<'_>) -> Result<(), Error>;

    /// The scratch that [`Kernel::run`] takes on each thread.
    fn scratch(&self) -> ScratchSize {
        ScratchSize::NONE
    }
}

/// The memory and the threads of one run of a [`Kernel`].
#[derive(Debug)]
pub struct Arguments<'a> {
    /// In the order that the method documents.
    pub operands: &'a [Tensor<'a>],
    /// It may hold garbage, unless an operand [lies in it](Tensor::in_result).
    pub result: Output<'a>,
    /// With at least [`Kernel::scratch`] for each thread.
    pub team: Team<'a>,
}
