//! What a front end says of a resizing.

use crate::{Shape, ValueId};

/// The options of [`Builder::resize`](crate::Builder::resize).
#[derive(Clone, Debug)]
pub struct Resize {
    /// The axes that change, distinct and in any order. Sizes, scales and crops follow that order.
    pub axes: Vec<usize>,
    /// How long they become.
    pub size: NewSize,
    /// Where in the operand each element of the result lies.
    pub transform: Transform,
    /// How an element is made from those around that position.
    pub interpolation: Interpolation,
}

/// How long the resized axes become.
#[derive(Clone, Debug)]
pub enum NewSize {
    /// An `f32` vector of positive factors. Each product is rounded down.
    Scales(ValueId),
    /// Lengths that are not negative, and how strictly they apply.
    Lengths(Shape, AspectRatio),
}

/// Whether the resized axes share one scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AspectRatio {
    /// Each axis gets exactly its length.
    Stretch,
    /// All take the smallest scale, so none exceeds its length.
    NotLarger,
    /// All take the largest scale, so none falls short of its length.
    NotSmaller,
}

/// The position in the operand of element `i` of the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    /// `(i + ½) / scale - ½`.
    HalfPixel,
    /// As `HalfPixel`, but with the centres of the two axes aligned where the length was rounded.
    HalfPixelSymmetric,
    /// As `HalfPixel`, but a single element lies at 0.
    PytorchHalfPixel,
    /// `(i + ½) / scale`.
    HalfPixelForNearest,
    /// The first and the last elements of the two axes coincide.
    AlignCorners,
    /// `i / scale`.
    Asymmetric,
    /// As `AlignCorners`, within a part of each axis.
    Crop {
        /// The start of each axis, then the end of each. The whole axis is 0 to 1.
        bounds: ValueId,
        /// The element at any position outside the operand.
        outside: f32,
    },
}

/// How an element is made from those around a position.
#[derive(Clone, Copy, Debug)]
pub enum Interpolation {
    /// It is a copy of one.
    Nearest(Rounding),
    /// It is a weighted sum. Integers are rounded to the nearest, and saturate.
    Filter(Filter),
}

/// Which element counts as the nearest.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    /// The nearest, and of two the earlier.
    HalfDown,
    /// The nearest, and of two the later.
    HalfUp,
    /// The one at or before the position.
    Down,
    /// The one at or after the position.
    Up,
    /// `Down` where an axis grows, and `Up` where it shrinks.
    ByScale,
}

/// The weights of the taps around a position.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    /// The weight of a tap as a function of its distance.
    pub shape: FilterShape,
    /// Whether it widens by as much as the axis shrinks.
    pub antialias: bool,
    /// Whether taps past the ends weigh nothing. If not, they read the end.
    pub exclude_outside: bool,
}

/// The weight of a tap as a function of its distance.
#[derive(Clone, Copy, Debug)]
pub enum FilterShape {
    /// A triangle, over two taps.
    Linear,
    /// Keys's cubic, over four taps.
    Cubic {
        /// The slope at distance 1, usually -0.5 or -0.75.
        slope: f64,
    },
}
