//! Arrangements of operands that only a back end understands.

/// A back end's own arrangement of an operand, such as the panels of a matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    /// The back end's code for the arrangement.
    pub format: u64,
    /// The size of the whole operand once it is packed, padding included.
    pub bytes: u64,
    /// Whether the kernel needs it. Otherwise only weights are packed, and only if no second copy remains.
    pub required: bool,
}
