//! Operators that move elements.
//!
//! Indices are `i32` or `i64`. A negative one counts from the end, and one out of range fails the run.

use super::site::{common_dtype, ensure, has_axis, one};
use super::{Inferred, Operator, Site, order_of_images};
use crate::{AxisOrder, Binary, DType, Dim, Layout, Origin, Relation, Shape, Value};

fn are_indices(value: Value<'_>) -> Result<(), String> {
    ensure(
        matches!(value.dtype(), DType::I32 | DType::I64),
        "indices must be i32 or i64",
    )
}

/// The slices of the first operand that the second names along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gather {
    /// The axis.
    pub axis: usize,
}

impl Operator for Gather {
    fn can_fail(&self) -> bool {
        true
    }

    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [data, indices] = site.exactly()?;
        has_axis(data, self.axis)?;
        are_indices(indices)?;
        let shape = data.shape();
        one(
            data.dtype(),
            [
                &shape[..self.axis],
                &indices.shape(),
                &shape[self.axis + 1..],
            ]
            .concat(),
        )
    }

    fn fold(&self, operands: &[Value<'_>], _: &[usize]) -> Option<Vec<Dim>> {
        let (data, shape) = (
            operands[0].contents()?,
            operands[0].tensor_type().fixed_shape()?,
        );
        let (length, inner) = (
            shape[self.axis],
            shape[self.axis + 1..].iter().product::<usize>(),
        );
        let mut result = Vec::new();
        for block in data.chunks((length * inner).max(1)) {
            for index in operands[1].contents()? {
                let index = index.as_const()?;
                let index = usize::try_from(if index < 0 {
                    index + length as i64
                } else {
                    index
                })
                .ok()?;
                result.extend_from_slice(block.chunks(inner).nth(index)?);
            }
        }
        Some(result)
    }
}

/// The shape of the slices of `data` that the rows of `indices` name, laid out as the rows are.
fn slices(
    site: &mut Site<'_>,
    data: Value<'_>,
    indices: Value<'_>,
    batch: usize,
) -> Result<Shape, String> {
    are_indices(indices)?;
    let (data, mut shape) = (data.shape(), indices.shape());
    let depth = shape
        .pop()
        .and_then(|depth| depth.as_const())
        .ok_or("an index must have a fixed length")?;
    let named = batch.saturating_add(depth as usize);
    ensure(
        named <= data.len() && batch <= shape.len(),
        "the indices name more axes than there are",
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
        let combines = |function| {
            matches!(
                function,
                Binary::Add | Binary::Mul | Binary::Min | Binary::Max
            )
        };
        ensure(
            self.combine
                .is_none_or(|function| combines(function) && dtype.is_number()),
            "it cannot combine so",
        )?;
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
    /// The axis.
    pub axis: usize,
}

impl Operator for Concat {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let operands = site.operands;
        let dtype = common_dtype(operands)?;
        has_axis(operands[0], self.axis)?;
        let mut shape = operands[0].shape();
        for operand in &operands[1..] {
            ensure(operand.rank() == shape.len(), "the ranks differ")?;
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

    fn order(&self, operands: &[Value<'_>], result: &[Dim]) -> AxisOrder {
        // Only a row-major result can grow in place.
        let may_grow = self.axis == 0 && result[0].is_run_time();
        if may_grow {
            AxisOrder::RowMajor
        } else {
            order_of_images(operands, result)
        }
    }

    fn fold(&self, operands: &[Value<'_>], result: &[usize]) -> Option<Vec<Dim>> {
        let parts: Vec<_> = operands
            .iter()
            .map(|operand| operand.contents())
            .collect::<Option<_>>()?;
        let blocks: usize = result[..self.axis].iter().product();
        let block = |at| {
            parts
                .iter()
                .flat_map(move |part| &part[part.len() / blocks * at..][..part.len() / blocks])
        };
        Some((0..blocks).flat_map(block).cloned().collect())
    }
}

/// A [`Concat`] of a state and one more operand, written into the room that the state's layout leaves.
///
/// The result lies in the state's storage, and the state's own elements are not touched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Append {
    /// The axis.
    pub axis: usize,
    /// The length that the state has room for along it.
    pub room: i64,
}

impl Operator for Append {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [state, added] = site.exactly()?;
        ensure(
            state.origin() == Origin::State && added.root() != state,
            "it adds other elements to a state",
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
        ensure(x.dtype().is_plain(), "it takes numbers or bools")?;
        one(DType::I64, [x.rank().into(), self.count.clone()])
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        vec![&mut self.count]
    }
}
