//! Shapes, tensor types and layouts.

use std::fmt::{self, Display};

use smallvec::SmallVec;

use crate::dim::Dim;
use crate::dtype::DType;
use crate::text::joined;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 12;

/// One [`Dim`] for each axis.
pub type Shape = SmallVec<[Dim; 4]>;

/// A [`Shape`] from integers and [`Dim`]s: `shape![&batch, 384]`.
#[macro_export]
macro_rules! shape {
    ($($dim:expr),* $(,)?) => {{
        let dims: [$crate::Dim; _] = [$($crate::Dim::from($dim)),*];
        $crate::Shape::from_iter(dims)
    }};
}

/// An element type and a shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Shape,
}

impl TensorType {
    /// A tensor of `dtype` and `shape`.
    pub fn new(dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        Self {
            dtype,
            shape: shape.into_iter().map(Into::into).collect(),
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn elements(&self) -> Dim {
        self.shape.iter().product()
    }

    /// The shape, if it depends on no symbol.
    pub fn fixed_shape(&self) -> Option<SmallVec<[usize; 4]>> {
        self.shape
            .iter()
            .map(|dim| dim.as_const()?.try_into().ok())
            .collect()
    }

    /// The most elements that it can have, if there is a bound.
    pub fn max_elements(&self) -> Option<u64> {
        // Each is a bound, and either can be the lower: the product sees terms cancel, but not signs.
        let by_axis = self
            .shape
            .iter()
            .map(|dim| dim.upper_bound().max(0))
            .fold(1, i64::saturating_mul);
        let most = by_axis.min(self.elements().upper_bound());
        (most < i64::MAX).then_some(most.max(0) as u64)
    }

    /// Whether a plan can give it bytes, once the lengths of the inputs are bounded. Anything else is counted.
    pub fn is_placeable(&self) -> bool {
        /// The largest bound that is planned for where data decides the size. One that large is mostly far from
        /// any real run: the range of an `i32`, or the product of two counts.
        const MAX_BYTES_BY_DATA: u64 = 1 << 30;

        if !self.dtype.is_plain() {
            return false;
        }
        if !self.shape.iter().any(Dim::is_run_time) {
            return true;
        }
        self.max_elements()
            .is_some_and(|most| most.saturating_mul(self.dtype.bytes() as u64) <= MAX_BYTES_BY_DATA)
    }
}

impl Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.dtype, joined(&self.shape))
    }
}

/// Where a tensor's elements lie in the storage of its root, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The position of the first element.
    pub offset: Dim,
    /// The step along each axis: zero where it is broadcast, negative where it is reversed.
    pub strides: Shape,
}

impl Layout {
    /// The layout of `shape` without gaps, its axes nested as `order` says.
    pub fn dense(shape: &[Dim], order: AxisOrder) -> Self {
        let mut strides: Shape = shape.iter().map(|_| Dim::ZERO).collect();
        let mut stride = Dim::ONE;
        for axis in order.axes(shape.len()).into_iter().rev() {
            strides[axis] = stride.clone();
            stride = stride * &shape[axis];
        }
        Self {
            offset: Dim::ZERO,
            strides,
        }
    }

    /// Whether both take the same steps through a tensor of `shape`.
    pub fn steps_like(&self, other: &Layout, shape: &[Dim]) -> bool {
        (0..shape.len()).all(|axis| shape[axis] == 1 || self.strides[axis] == other.strides[axis])
    }

    /// The same steps, from position `start` of `axis` on.
    pub fn from(&self, axis: usize, start: &Dim) -> Self {
        Self {
            offset: &self.offset + start * &self.strides[axis],
            strides: self.strides.clone(),
        }
    }
}

/// How the axes of a tensor that owns its bytes are nested in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AxisOrder {
    /// The last axis varies fastest.
    RowMajor,
    /// Axis 1 varies fastest, so that the channels of a pixel lie together.
    ChannelsLast,
    /// The two axes before the last trade places, so that the heads of a token lie together.
    HeadsTogether,
}

impl AxisOrder {
    /// The axes from the slowest to the fastest.
    pub fn axes(self, rank: usize) -> SmallVec<[usize; MAX_RANK]> {
        let mut axes: SmallVec<_> = (0..rank).collect();
        match self {
            Self::ChannelsLast if rank >= 3 => axes[1..].rotate_left(1),
            Self::HeadsTogether if rank >= 4 => axes.swap(rank - 3, rank - 2),
            _ => {}
        }
        axes
    }
}
