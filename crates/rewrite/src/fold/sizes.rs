//! The largest sizes that constants can have. They saturate, so that an unbounded one is huge.

use tenure_graph::{Data, Origin, Value};

pub(super) fn elements(value: Value<'_>) -> u64 {
    value.tensor_type().max_elements().unwrap_or(u64::MAX)
}

pub(super) fn element_bytes(value: Value<'_>) -> u64 {
    value.dtype().bytes() as u64
}

pub(super) fn bytes(value: Value<'_>) -> u64 {
    elements(value).saturating_mul(element_bytes(value))
}

/// Whether it is no larger than a shape, and so always worth folding.
pub(super) fn is_small(value: Value<'_>) -> bool {
    bytes(value) <= Data::SMALL_BYTES as u64
}

/// Whether it is a stored weight that is quantised, or in 16 bits.
pub(super) fn is_narrow_weight(root: Value<'_>) -> bool {
    root.origin() == Origin::Weight
        && (root.dtype().is_number() || root.dtype().is_nibble())
        && element_bytes(root) <= 2
        && !is_small(root)
}
