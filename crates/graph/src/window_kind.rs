//! How hard a window of a longer tensor is to write.

use crate::node::Node;
use crate::types::{AxisOrder, Layout};
use crate::value::Value;

/// The layouts that a result can have within a longer tensor. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WindowKind {
    /// No window: the result owns its bytes.
    None,
    /// The layout that it would have alone, at any offset.
    Contiguous,
    /// As that, but with a gap of one size after each run along its fastest axis, as between the pixels of some
    /// channels of an image.
    Pitched,
    /// Any strides.
    Strided,
}

impl WindowKind {
    /// That of a range along `axis` of a tensor that is laid out like `whole`.
    pub fn of_rows(whole: Value<'_>, axis: usize) -> Self {
        let axes = whole.axis_order().axes(whole.rank());
        let mut outer = axes.iter().take_while(|&&outer| outer != axis);
        if outer.all(|&outer| whole.dim(outer) == 1) {
            Self::Contiguous
        } else if axes.last() == Some(&axis) {
            Self::Pitched
        } else {
            Self::Strided
        }
    }

    /// That which `node` writes.
    pub fn of_result(node: Node<'_>) -> Self {
        if node.window().is_none() {
            return Self::None;
        }
        let result = node.result(0);
        let order = node.op().definition().order(&node.infos(), &result.shape());
        if result.is_dense_in(order) {
            Self::Contiguous
        } else if is_pitched(result, order) {
            Self::Pitched
        } else {
            Self::Strided
        }
    }
}

/// Whether `value` would be dense in `order` if its fastest axis were longer.
fn is_pitched(value: Value<'_>, order: AxisOrder) -> bool {
    let shape = value.shape();
    let layout = value.layout();
    let mut axes = order.axes(shape.len()).into_iter().rev();
    let (Some(fastest), Some(next)) = (axes.next(), axes.find(|&axis| shape[axis] != 1)) else {
        return false;
    };
    let mut longer = shape.clone();
    longer[fastest] = layout.strides[next].clone();
    layout.steps_like(&Layout::dense(&longer, order), &shape)
}
