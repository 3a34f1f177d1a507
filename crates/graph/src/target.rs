//! What the planner may ask about a back end, without a device.

use crate::{DType, Node, Value};

/// When two commands may not run at once, beyond their data dependencies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hazards {
    /// When one writes bytes that the other touches.
    #[default]
    ByRange,
    /// When one writes anywhere in an arena that the other touches.
    ByArena,
}

/// The largest things that a device can hold, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// One arena.
    pub arena: Option<u64>,
    /// One tensor.
    pub tensor: Option<u64>,
}

/// A back end's own arrangement of an operand, such as the panels of a matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    /// The back end's code for the arrangement.
    pub format: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether the kernel needs it. Otherwise only weights are packed, and only if no second copy remains.
    pub required: bool,
}

/// A back end as the planner sees it. The defaults describe one that runs anything, on any strides.
pub trait Target: Send + Sync {
    /// Its name in reports and errors.
    fn name(&self) -> &str;

    /// What every buffer's offset must be a multiple of: a power of two.
    fn alignment(&self) -> u64;

    /// Its size limits.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Its hazard rule.
    fn hazards(&self) -> Hazards {
        Hazards::ByRange
    }

    /// The bytes that one element takes on the device.
    fn element_bytes(&self, dtype: DType) -> u64 {
        dtype.bytes() as u64
    }

    /// Whether it has a kernel for `node`, and if not, why. Fusion asks too, before it commits.
    fn supports(&self, _node: Node<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Whether the kernel reads this operand as it is laid out. If not, it gets a row-major copy.
    fn takes_strides(&self, _node: Node<'_>, _operand: usize) -> bool {
        true
    }

    /// Whether the kernel can write its result over this operand, given that the operator allows it.
    fn works_in_place(&self, _node: Node<'_>, _operand: usize) -> bool {
        true
    }

    /// The scratch bytes that the kernel needs on all threads together, for any shapes within the bounds.
    fn scratch_bytes(&self, _node: Node<'_>) -> u64 {
        0
    }

    /// How the kernel would like this operand arranged.
    fn packing(&self, _node: Node<'_>, _operand: usize) -> Option<Packing> {
        None
    }

    /// An axis of `value` and a length, if slices of any multiples of that length, each packed by itself and
    /// laid end to end, give the bytes of the whole. A large weight is then packed a piece at a time.
    fn packing_cut(&self, _value: Value<'_>, _packing: Packing) -> Option<(usize, usize)> {
        None
    }
}

/// A target with nothing but an alignment, for planning graphs that something else will run.
#[derive(Clone, Copy, Debug)]
pub struct Aligned(pub u64);

impl Target for Aligned {
    fn name(&self) -> &str {
        "generic"
    }

    fn alignment(&self) -> u64 {
        self.0
    }
}
