//! The three kinds of element that the host's tensors hold: plain bytes, strings and objects.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

/// A user's own kind of value: an element of a tensor of [`DType::Object`](tenure_graph::DType::Object).
pub trait ObjectKind: Any + Debug + Send + Sync {
    /// The memory that it holds, which counts against the budget.
    fn bytes(&self) -> u64;
}

/// An element of a tensor of objects. It is `None` until a kernel sets it.
pub type Object = Option<Arc<dyn ObjectKind>>;

/// The storage that an operand's view lies in.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'a> {
    /// Numbers or bools, aligned for their type.
    Bytes(&'a [u8]),
    /// One for each element of a tensor of strings.
    Strings(&'a [String]),
    /// One for each element of a tensor of the user's own kind.
    Objects(&'a [Object]),
    /// The first result's: the operand is there already, under the result's strides.
    InResult,
}

/// The storage that a result's view lies in. Bytes start as garbage, and strings as empty.
#[derive(Debug)]
pub enum ElementsMut<'a> {
    /// Numbers or bools, aligned for their type.
    Bytes(&'a mut [u8]),
    /// One for each element of a tensor of strings.
    Strings(&'a mut [String]),
    /// One for each element of a tensor of the user's own kind.
    Objects(&'a mut [Object]),
}
