//! Operators that name elements without moving them.

use super::site::{ensure, one};
use super::{Inferred, Operator, Site};
use crate::types::joined;
use crate::{Dim, Layout, Relation, Shape};

/// The same elements, in row-major order, under another shape. It copies only if no strides can say that.
#[derive(Clone, Debug, PartialEq)]
pub struct Reshape {
    /// The new shape.
    pub shape: Shape,
}

impl Operator for Reshape {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        site.require(&x.elements(), Relation::Equal, &self.shape.iter().product())
            .map_err(|reason| {
                format!(
                    "to become [{}], its element count {reason}",
                    joined(&self.shape)
                )
            })?;
        one(x.dtype(), &self.shape)
    }

    fn view(&self, shape: &[Dim], layout: &Layout) -> Option<Layout> {
        if *shape == *self.shape {
            return Some(layout.clone());
        }
        // Each run of axes that step evenly must be cut into whole new axes, innermost first.
        let mut runs = even_runs(shape, &layout.strides);
        let (mut length, mut step) = runs.pop().unwrap_or((Dim::ONE, Dim::ONE));
        let mut covered = Dim::ONE;
        let mut strides = self.shape.clone();
        for (stride, dim) in strides.iter_mut().zip(&self.shape).rev() {
            if covered == length
                && let Some(run) = runs.pop()
            {
                ((length, step), covered) = (run, Dim::ONE);
            }
            *stride = &step * &covered;
            covered = covered * dim;
        }
        runs.is_empty().then(|| Layout {
            offset: layout.offset.clone(),
            strides,
        })
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.shape.iter_mut().collect()
    }
}

/// The length and the step of each stretch of axes that can be walked as one, outermost first.
fn even_runs(shape: &[Dim], strides: &[Dim]) -> Vec<(Dim, Dim)> {
    let mut runs: Vec<(Dim, Dim)> = Vec::new();
    for (dim, stride) in shape.iter().zip(strides).filter(|(dim, _)| **dim != 1) {
        match runs.last_mut().filter(|(_, step)| *step == stride * dim) {
            Some(run) => *run = (&run.0 * dim, stride.clone()),
            None => runs.push((dim.clone(), stride.clone())),
        }
    }
    runs
}

/// The axes in another order.
#[derive(Clone, Debug, PartialEq)]
pub struct Transpose {
    /// For each axis of the result, the operand's axis.
    pub axes: Vec<usize>,
}

impl Operator for Transpose {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        let is_permutation =
            self.axes.len() == x.rank() && (0..x.rank()).all(|axis| self.axes.contains(&axis));
        ensure(
            is_permutation,
            &format!("{:?} is not an order of its axes", self.axes),
        )?;
        one(x.dtype(), self.axes.iter().map(|&axis| x.dim(axis)))
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        let strides = self
            .axes
            .iter()
            .map(|&axis| layout.strides[axis].clone())
            .collect();
        Some(Layout {
            offset: layout.offset.clone(),
            strides,
        })
    }
}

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
    fn count(&self, length: &Dim) -> Dim {
        if *self == Self::all() {
            return length.clone();
        }
        let steps = |span: Dim, step: Dim| span.ceil_div(step).maximum(0);
        let forward = || steps(self.forward_span(length), self.step.minimum(FAR));
        let backward = || {
            let last = length - 1;
            let span =
                clamped(&self.start, length, 0, &last) - clamped(&self.end, length, -1, &last);
            steps(span, -self.step.maximum(-FAR))
        };
        self.by_direction(forward, backward)
    }

    /// The first position in an axis of `length`. It may be anything if there is none.
    fn first(&self, length: &Dim) -> Dim {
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
        let (start, end) = (self.start.as_const(), self.end.as_const());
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

/// A part of each axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// One for each axis.
    pub cuts: Vec<Cut>,
}

impl Operator for Slice {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(
            self.cuts.len() == x.rank(),
            "it needs one cut for each axis",
        )?;
        ensure(self.cuts.iter().all(|cut| cut.step != 0), "a step is zero")?;
        one(
            x.dtype(),
            self.cuts
                .iter()
                .zip(x.shape())
                .map(|(cut, length)| cut.count(&length)),
        )
    }

    fn view(&self, shape: &[Dim], layout: &Layout) -> Option<Layout> {
        let mut view = layout.clone();
        for ((cut, length), stride) in self.cuts.iter().zip(shape).zip(&mut view.strides) {
            view.offset = view.offset + cut.first(length) * &*stride;
            // A step that is never taken may be too large to multiply.
            if cut.step == -1 && length.as_const().is_none() {
                *stride = -&*stride;
            } else if cut.step != 1 {
                *stride = Dim::ONE.less(cut.count(length)).select(&cut.step, 1) * &*stride;
            }
        }
        Some(view)
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.cuts
            .iter_mut()
            .flat_map(|cut| [&mut cut.start, &mut cut.end, &mut cut.step])
            .collect()
    }
}

/// The operand repeated along its axes of length 1, and along new leading axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Broadcast {
    /// The shape of the result.
    pub shape: Shape,
}

impl Operator for Broadcast {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        site.broadcasts_to(&x.shape(), &self.shape)?;
        one(x.dtype(), &self.shape)
    }

    fn view(&self, shape: &[Dim], layout: &Layout) -> Option<Layout> {
        let mut strides: Shape = self.shape.iter().map(|_| Dim::ZERO).collect();
        let added = self.shape.len() - shape.len();
        for (axis, (dim, stride)) in shape.iter().zip(&layout.strides).enumerate() {
            let repeats = if *dim == self.shape[added + axis] {
                Dim::ZERO
            } else {
                dim.equals(1)
            };
            strides[added + axis] = repeats.select(0, stride);
        }
        Some(Layout {
            offset: layout.offset.clone(),
            strides,
        })
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.shape.iter_mut().collect()
    }
}
