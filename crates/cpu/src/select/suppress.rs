//! The method for non-maximum suppression.

use tenure_graph::{Node, ops};
use tenure_kernels::NonMaxSuppression;

use crate::convert::most;

/// The most boxes that scratch is planned for, since their number need not have a bound.
const MAX_HELD: usize = 1 << 15;

pub fn suppression(op: &ops::NonMaxSuppression, node: Node<'_>) -> NonMaxSuppression {
    let boxes = most(&node.operand(1).dim(2));
    NonMaxSuppression {
        centred: op.centred,
        // The room holds twice this many, and is thinned out only once it is full.
        candidates: boxes.min(MAX_HELD) / 2 + 1,
        kept: most(&op.most).min(MAX_HELD),
    }
}
