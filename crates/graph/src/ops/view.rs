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
            .map_err(|reason| format!("to become [{}], its element count {reason}", joined(&self.shape)))?;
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
        runs.is_empty().then(|| Layout { offset: layout.offset.clone(), strides })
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
        ensure(is_permutation, &format!("{:?} is not an order of its axes", self.axes))?;
        one(x.dtype(), self.axes.iter().map(|&axis| x.dim(axis)))
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        let strides = self.axes.iter().map(|&axis| layout.strides[axis].clone()).collect();
        Some(Layout { offset: layout.offset.clone(), strides })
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
        Self { start: start.into(), end: end.into(), step: Dim::ONE }
    }

    /// The first position and the number of positions in an axis of `length`.
    fn resolve(&self, length: &Dim) -> (Dim, Dim) {
        // Files say "to the end" with the extremes of i64, which leave no room for arithmetic.
        const FAR: i64 = 1 << 62;
        let clamp = |position: &Dim, least: i64, most: &Dim| match position.as_const() {
            Some(FAR..) => most.clone(),
            Some(far) if far <= -FAR => most.minimum(least),
            _ => position.less(0).select(position + length, position).maximum(least).minimum(most),
        };
        let count = |span: Dim, step: Dim| span.ceil_div(step).maximum(0);
        let last = length - 1;
        let (up, down) = (clamp(&self.start, 0, length), clamp(&self.start, 0, &last));
        let forward = count(clamp(&self.end, 0, length) - &up, self.step.minimum(FAR));
        let backward = count(&down - clamp(&self.end, -1, &last), -self.step.maximum(-FAR));
        let reversed = self.step.less(0);
        (reversed.select(down, up), reversed.select(backward, forward))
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
        ensure(self.cuts.len() == x.rank(), "it needs one cut for each axis")?;
        ensure(self.cuts.iter().all(|cut| cut.step != 0), "a step is zero")?;
        one(x.dtype(), self.cuts.iter().zip(x.shape()).map(|(cut, length)| cut.resolve(&length).1))
    }

    fn view(&self, shape: &[Dim], layout: &Layout) -> Option<Layout> {
        let mut view = layout.clone();
        for ((cut, length), stride) in self.cuts.iter().zip(shape).zip(&mut view.strides) {
            let (start, count) = cut.resolve(length);
            view.offset = view.offset + start * &*stride;
            // A step that is never taken may be too large to multiply.
            if cut.step != 1 {
                *stride = Dim::ONE.less(count).select(&cut.step, 1) * &*stride;
            }
        }
        Some(view)
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.cuts.iter_mut().flat_map(|cut| [&mut cut.start, &mut cut.end, &mut cut.step]).collect()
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
            let repeats = if *dim == self.shape[added + axis] { Dim::ZERO } else { dim.equals(1) };
            strides[added + axis] = repeats.select(0, stride);
        }
        Some(Layout { offset: layout.offset.clone(), strides })
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.shape.iter_mut().collect()
    }
}
