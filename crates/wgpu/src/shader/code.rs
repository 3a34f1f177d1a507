//! A finished kernel, and what the host must give it.

use tenure_graph::{DType, Dim};

/// The binding of the uniform buffer, in a kernel that has parameters.
pub const PARAMETERS_BINDING: u32 = 0;

/// The binding of the fault record, in a kernel that can fail.
pub const FAULT_BINDING: u32 = 1;

pub const FIRST_TENSOR_BINDING: u32 = 2;

/// The slot of the result, and its binding among the tensors'.
pub const RESULT: usize = 0;

/// A kernel, complete but for its bindings.
#[derive(Debug)]
pub struct Code {
    pub(super) text: String,
    pub slots: Vec<Slot>,
    /// By operand. Views of one root share a slot.
    pub slot_of: Vec<usize>,
    pub parameters: Vec<Parameter>,
    /// How many workgroups it takes.
    pub groups: Dim,
    /// Whether it has a [`FAULT_BINDING`].
    pub can_fail: bool,
}

/// The storage of one root, as a kernel uses it.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub dtype: DType,
    /// Whether four elements are read or written at once.
    pub has_quads: bool,
}

impl Slot {
    pub fn new(dtype: DType) -> Self {
        Self {
            dtype,
            has_quads: false,
        }
    }
}

/// A number that the host works out for each run.
#[derive(Debug)]
pub enum Parameter {
    /// A length, a stride or an offset, which must fit an `i32`.
    Whole(Dim),
    /// The 32 bits of a number from this one up.
    Word(Dim, u32),
}

/// Which bindings one call's slots lie in.
#[derive(Debug, Default)]
pub struct Placement {
    /// By slot: its binding, counted from [`FIRST_TENSOR_BINDING`], unless it never has elements.
    pub bindings: Vec<Option<usize>>,
    /// By binding: whether it lies in the result's buffer, and so cannot be bound read-only.
    pub writable: Vec<bool>,
}
