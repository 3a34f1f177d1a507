//! Operators that name elements without moving them.

use super::cut::Cut;
use super::operator::Operator;
use super::parts::{Need, Needs, Piece, Reach, whole_ratio};
use super::site::{Inferred, Site, ensure, one};
use crate::dim::Dim;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::table::ValueInfo;
use crate::types::{Layout, Shape};
use smallvec::smallvec;

/// The same elements, in row-major order, under another shape. It copies only if no strides can say that.
#[derive(Clone, Debug, PartialEq)]
pub struct Reshape {
    /// It must have as many elements as the operand.
    pub shape: Shape,
}

impl Operator for Reshape {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        let elements = self.shape.iter().product();
        if let Err(cause) = site.require(&x.elements(), Relation::Equal, &elements) {
            return Err(Refusal::ElementCount {
                shape: self.shape[..].into(),
                cause: Box::new(cause),
            });
        }
        one(x.dtype(), &self.shape)
    }

    fn view(&self, shape: &[Dim], layout: &Layout) -> Option<Layout> {
        if *shape == *self.shape {
            return Some(layout.clone());
        }

        // Each run of axes that step evenly must be cut into whole new axes, innermost first.
        let mut runs = even_runs(shape, &layout.strides);
        let mut run = runs.pop().unwrap_or(EvenRun {
            length: Dim::ONE,
            stride: Dim::ONE,
        });
        let mut covered = Dim::ONE;
        let mut strides = self.shape.clone();
        for (stride, dim) in strides.iter_mut().zip(&self.shape).rev() {
            if covered == run.length
                && let Some(outer) = runs.pop()
            {
                run = outer;
                covered = Dim::ONE;
            }
            *stride = &run.stride * &covered;
            covered = covered * dim;
        }

        // A run is left over if a new axis straddles two.
        if !runs.is_empty() {
            return None;
        }
        Some(Layout {
            offset: layout.offset.clone(),
            strides,
        })
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.shape.iter_mut().collect()
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        // An axis of the operand matches if as many elements lie before it. The two then differ only in what they hold.
        let shape = operands[0].shape();
        let outer: Dim = result[..axis].iter().product();
        let starts_alike =
            |&own: &usize| shape[own] != 1 && shape[..own].iter().product::<Dim>() == outer;
        let own = (0..shape.len()).find(starts_alike)?;

        let reach = if shape[own] == result[axis] {
            Reach::SAME
        } else if let Some(times) = whole_ratio(&shape[own], &result[axis]) {
            Reach::Scaled { times, per: 1 }
        } else {
            let per = whole_ratio(&result[axis], &shape[own])?;
            Reach::Scaled { times: 1, per }
        };
        Some(smallvec![Need::Part { axis: own, reach }])
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        self.shape[piece.axis] = piece.length.clone();
    }
}

/// Neighbouring axes that can be walked as one.
struct EvenRun {
    length: Dim,
    stride: Dim,
}

/// The longest runs that the axes form, outermost first.
fn even_runs(shape: &[Dim], strides: &[Dim]) -> Vec<EvenRun> {
    let mut runs: Vec<EvenRun> = Vec::new();
    for (dim, stride) in shape.iter().zip(strides) {
        // Its stride is never taken.
        if *dim == 1 {
            continue;
        }
        if let Some(run) = runs.last_mut()
            && run.stride == stride * dim
        {
            run.length = &run.length * dim;
            run.stride = stride.clone();
        } else {
            runs.push(EvenRun {
                length: dim.clone(),
                stride: stride.clone(),
            });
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
        if !is_permutation {
            return Err(Refusal::NotPermutation(self.axes[..].into()));
        }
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

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        Some(smallvec![Need::same(self.axes[axis])])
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
        ensure(self.cuts.len() == x.rank(), Refusal::CutCount)?;
        ensure(self.cuts.iter().all(|cut| cut.step != 0), Refusal::ZeroStep)?;

        let mut shape = x.shape();
        for (length, cut) in shape.iter_mut().zip(&self.cuts) {
            *length = cut.count(length);
        }
        one(x.dtype(), shape)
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

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        let cut = &self.cuts[axis];
        let start = cut.first(&operands[0].dim(axis));
        let reach = Reach::Shifted(start);
        (cut.step == 1).then(|| smallvec![Need::Part { axis, reach }])
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        self.cuts[piece.axis] = Cut::all();
    }
}

/// The operand repeated along its axes of length 1, and along new leading axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Broadcast {
    /// Its last axes line up with those of the operand, each of which must equal its own or be 1.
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

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        Some(smallvec![Need::broadcast(operands[0], result, axis)?])
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        self.shape[piece.axis] = piece.length.clone();
    }
}
