//! The positions that a slice takes along one axis.

use crate::dim::Dim;

/// `start:end:step` along one axis. Negative positions count from the end, and both are clamped to the axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    /// The first position.
    pub start: Dim,
    /// The position to stop before.
    pub end: Dim,
    /// The distance between positions; not zero.
    pub step: Dim,
}

impl Cut {
    /// The whole axis.
    pub fn all() -> Self {
        Self::range(0, i64::MAX)
    }

    /// `start..end`.
    pub fn range(start: impl Into<Dim>, end: impl Into<Dim>) -> Self {
        Self {
            start: start.into(),
            end: end.into(),
            step: Dim::ONE,
        }
    }

    /// The number of positions in an axis of `length`.
    pub(super) fn count(&self, length: &Dim) -> Dim {
        if *self == Self::all() {
            return length.clone();
        }
        let count = self.by_direction(
            || self.forward_count(length),
            || self.backward_count(length),
        );
        // A quotient by a step that is read from data has no bound of its own.
        if count.is_run_time() && count.upper_bound() > length.upper_bound() {
            return count.minimum(length);
        }
        count
    }

    fn forward_count(&self, length: &Dim) -> Dim {
        self.forward_span(length)
            .ceil_div(self.step.minimum(FAR))
            .maximum(0)
    }

    fn backward_count(&self, length: &Dim) -> Dim {
        let last = length - 1;
        let span = clamped(&self.start, length, 0, &last) - clamped(&self.end, length, -1, &last);
        span.ceil_div(-self.step.maximum(-FAR)).maximum(0)
    }

    /// The first position in an axis of `length`. It may be anything if there is none.
    pub(super) fn first(&self, length: &Dim) -> Dim {
        // A start that is left unclamped keeps the offset of a chain of crops constant.
        let forward = || match self.start.as_const() {
            Some(0..NEAR) if length.as_const().is_none() => self.start.clone(),
            _ => clamped(&self.start, length, 0, length),
        };
        self.by_direction(forward, || clamped(&self.start, length, 0, &(length - 1)))
    }

    /// The distance from the start up to the end. It may be anything negative if the end comes first.
    ///
    /// Each end is clamped on one side only, and the start is subtracted before the end is clamped. So `length`
    /// occurs once in most spans, and a window keeps its width as a bound wherever it lies.
    fn forward_span(&self, length: &Dim) -> Dim {
        let start = self.start.as_const();
        let end = self.end.as_const();
        if matches!(start, Some(FAR..)) || end.is_some_and(|end| end <= -FAR) {
            return Dim::ZERO;
        }
        let first = match start {
            Some(start) if start <= -FAR => Dim::ZERO,
            Some(back @ ..0) if matches!(end, Some(FAR..)) => return length.minimum(-back),
            _ => from_front(&self.start, length).maximum(0),
        };
        let rest = length - &first;
        match end {
            Some(FAR..) => rest,
            Some(_) if start.is_some() => rest.minimum(from_front(&self.end, length) - first),
            // Data may hold the extremes of i64, whose difference overflows.
            _ => rest.minimum(from_front(&self.end, length).maximum(0) - first),
        }
    }

    /// Builds both only if the sign of the step depends on symbols.
    fn by_direction(&self, forward: impl FnOnce() -> Dim, backward: impl FnOnce() -> Dim) -> Dim {
        let reversed = self.step.less(0);
        match reversed.as_const() {
            Some(0) => forward(),
            Some(_) => backward(),
            None => reversed.select(backward(), forward()),
        }
    }
}

/// Files say "to the end" with the extremes of i64, which leave no room for arithmetic.
const FAR: i64 = 1 << 62;

/// A position below this can be multiplied by a stride.
const NEAR: i64 = 1 << 20;

fn from_front(position: &Dim, length: &Dim) -> Dim {
    position.less(0).select(position + length, position)
}

/// A position in an axis of `length`, counted from the front and kept within `least..=most`.
fn clamped(position: &Dim, length: &Dim, least: i64, most: &Dim) -> Dim {
    match position.as_const() {
        Some(FAR..) => most.clone(),
        Some(far) if far <= -FAR => most.minimum(least),
        _ => from_front(position, length).maximum(least).minimum(most),
    }
}
