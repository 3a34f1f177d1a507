//! Operators that move elements.
//!
//! Indices are `i32` or `i64`. A negative one counts from the end, and one out of range fails the run.

use super::layout::order_of_images;
use super::operator::Operator;
use super::parts::{Need, Needs};
use super::site::{Inferred, Site, common_dtype, ensure, has_axis, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::Binary;
use crate::ids::Origin;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Layout, Shape};
use smallvec::smallvec;

fn are_indices(value: ValueInfo<'_>) -> Result<(), Refusal> {
    ensure(
        matches!(value.dtype(), DType::I32 | DType::I64),
        Refusal::IndexType,
    )
}

/// The slices of the first operand that the second names along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gather {
    /// The axis of the first operand that the axes of the indices take the place of.
    pub axis: usize,
}

impl Gather {
    /// The result for row-major `data` of this shape. `None` if an index is not constant or is out of range.
    pub(crate) fn pick<T: Clone>(
        &self,
        data: &[T],
        shape: &[usize],
        indices: &[Dim],
    ) -> Option<Vec<T>> {
        let length = shape[self.axis];
        let inner: usize = shape[self.axis + 1..].iter().product();

        let mut result = Vec::new();
        for block in data.chunks((length * inner).max(1)) {
            for index in indices {
                let mut index = index.as_const()?;
                if index < 0 {
                    index += length as i64;
                }
                let slice = block.chunks(inner).nth(usize::try_from(index).ok()?)?;
                result.extend_from_slice(slice);
            }
        }
        Some(result)
    }
}

impl Operator for Gather {
    fn can_fail(&self) -> bool {
        true
    }

    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [data, indices] = site.exactly()?;
        has_axis(data, self.axis)?;
        are_indices(indices)?;

        let mut shape = data.shape();
        shape.remove(self.axis);
        shape.insert_many(self.axis, indices.shape());
        one(data.dtype(), shape)
    }

    fn fold(&self, operands: &[ValueInfo<'_>], _: &[usize]) -> Option<Vec<Dim>> {
        let data = operands[0].contents()?;
        let shape = operands[0].tensor_type().fixed_shape()?;
        self.pick(data, &shape, operands[1].contents()?)
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        let index_axes = operands[1].rank();
        Some(if axis < self.axis {
            smallvec![Need::same(axis), Need::Whole]
        } else if axis < self.axis + index_axes {
            smallvec![Need::Whole, Need::same(axis - self.axis)]
        } else {
            smallvec![Need::same(axis + 1 - index_axes), Need::Whole]
        })
    }
}

/// The shape of the slices of `data` that the rows of `indices` name, laid out as the rows are.
fn slices(
    site: &mut Site<'_>,
    data: ValueInfo<'_>,
    indices: ValueInfo<'_>,
    batch: usize,
) -> Result<Shape, Refusal> {
    are_indices(indices)?;
    let data = data.shape();
    let mut shape = indices.shape();
    let Some(depth) = shape.pop().as_ref().and_then(Dim::as_const) else {
        return Err(Refusal::IndexLengthVaries);
    };

    let named = batch.saturating_add(depth as usize);
    ensure(
        named <= data.len() && batch <= shape.len(),
        Refusal::IndexTooLong,
    )?;
    site.same_shape(&data[..batch], &shape[..batch])?;
    shape.extend(data[named..].iter().cloned());
    Ok(shape)
}

/// The slices of the first operand that the last axis of the second gives the coordinates of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GatherNd {
    /// How many leading axes the two share.
    pub batch_axes: usize,
}

impl Operator for GatherNd {
    fn can_fail(&self) -> bool {
        true
    }

    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [data, indices] = site.exactly()?;
        one(data.dtype(), slices(site, data, indices, self.batch_axes)?)
    }
}

/// The first operand, with the slices that the second names updated from the third, in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScatterNd {
    /// `Add`, `Mul`, `Min` or `Max` to combine an update with what is there; `None` to replace it.
    pub combine: Option<Binary>,
}

impl Operator for ScatterNd {
    fn can_fail(&self) -> bool {
        true
    }

    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [data, indices, updates] = site.exactly()?;
        let dtype = common_dtype(&[data, updates])?;
        if let Some(function) = self.combine {
            let combines = matches!(
                function,
                Binary::Add | Binary::Mul | Binary::Min | Binary::Max
            );
            ensure(combines && dtype.is_number(), Refusal::Combination)?;
        }
        let shape = slices(site, data, indices, 0)?;
        site.same_shape(&updates.shape(), &shape)?;
        one(dtype, data.shape())
    }

    fn overwrites(&self, operand: usize) -> bool {
        operand == 0
    }
}

/// The operands one after another along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Concat {
    /// The one axis along which the operands' lengths may differ.
    pub axis: usize,
}

impl Concat {
    /// The elements of a result of this shape, from those of its row-major parts.
    pub(crate) fn join<T: Clone>(&self, parts: &[&[T]], result: &[usize]) -> Vec<T> {
        let blocks: usize = result[..self.axis].iter().product();
        let mut joined = Vec::new();
        for block in 0..blocks {
            for part in parts {
                let length = part.len() / blocks;
                joined.extend_from_slice(&part[block * length..][..length]);
            }
        }
        joined
    }
}

impl Operator for Concat {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let operands = site.operands;
        let dtype = common_dtype(operands)?;
        has_axis(operands[0], self.axis)?;
        let mut shape = operands[0].shape();
        for operand in &operands[1..] {
            ensure(operand.rank() == shape.len(), Refusal::RanksDiffer)?;
            for (axis, (dim, other)) in shape.iter_mut().zip(operand.shape()).enumerate() {
                *dim = if axis == self.axis {
                    &*dim + other
                } else {
                    site.equal(dim, &other)?
                };
            }
        }
        one(dtype, shape)
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        // Only a row-major result can grow in place.
        let may_grow = self.axis == 0 && result[0].is_run_time();
        if may_grow {
            AxisOrder::RowMajor
        } else {
            order_of_images(operands, result)
        }
    }

    fn fold(&self, operands: &[ValueInfo<'_>], result: &[usize]) -> Option<Vec<Dim>> {
        let parts: Option<Vec<&[Dim]>> =
            operands.iter().map(|operand| operand.contents()).collect();
        Some(self.join(&parts?, result))
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        (axis != self.axis).then(|| Needs::from_elem(Need::same(axis), operands.len()))
    }
}

/// A [`Concat`] of a state and one more operand, written into the room that the state's layout leaves.
///
/// The result lies in the state's storage, and the state's own elements are not touched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Append {
    /// The axis along which the state grows.
    pub axis: usize,
    /// The length that the state has room for along it.
    pub room: i64,
}

impl Operator for Append {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [state, added] = site.exactly()?;
        ensure(
            state.origin() == Origin::State && added.root() != state.id(),
            Refusal::NotAppendable,
        )?;
        let types = Concat { axis: self.axis }.infer(site)?;
        site.require(
            &types[0].shape[self.axis],
            Relation::AtMost,
            &self.room.into(),
        )?;
        Ok(types)
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        Some(layout.clone())
    }

    fn destination(&self) -> Option<usize> {
        Some(0)
    }
}

/// The coordinates of the elements that are not zero, as `i64[rank, count]`.
#[derive(Clone, Debug, PartialEq)]
pub struct NonZero {
    /// How many there are, as [`Reduction::Count`](super::Reduction::Count) found.
    pub count: Dim,
}

impl Operator for NonZero {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(x.dtype().is_plain(), Refusal::NotPlain)?;
        one(DType::I64, [x.rank().into(), self.count.clone()])
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        vec![&mut self.count]
    }
}
