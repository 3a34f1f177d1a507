//! The automatic padding of sliding windows.

use crate::Dim;
use crate::ops::Window;

/// How the padding of a sliding window is chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    /// The window's own padding stands.
    Explicit,
    /// As much as makes the stride alone decide the length, with any odd element at the end.
    SameUpper,
    /// The same, with any odd element at the start.
    SameLower,
}

impl Padding {
    /// Pads `window` for an axis of `length`. Its stride must be positive.
    pub fn fit(self, window: &mut Window, length: &Dim) {
        if self == Self::Explicit {
            return;
        }
        let covered = (length.ceil_div(window.stride) - 1) * window.stride + window.extent();
        let total = covered - length;
        // Only windows with gaps between them can stop short of the end.
        let has_gaps = !Dim::from(window.stride).is_at_most(&window.extent());
        self.divide(window, if has_gaps { total.maximum(0) } else { total });
    }

    /// Divides `total` padding between the two ends of `window`.
    pub(super) fn divide(self, window: &mut Window, total: Dim) {
        let half = total.floor_div(2);
        window.before = if self == Self::SameUpper {
            half
        } else {
            &total - half
        };
        window.after = total - &window.before;
    }
}
