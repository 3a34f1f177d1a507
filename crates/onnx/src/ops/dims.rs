//! Axes and lengths as dimensions, so that one rule serves operands that are constant, symbolic or data.

use tenure_graph::{Builder, Dim, MAX_RANK, Relation, Shape, ValueId};

use crate::Result;
use crate::import::Call;

impl Call<'_, '_> {
    /// Refuses the node, or else any run, in which `left` and `right` do not relate so.
    pub(super) fn require(
        &self,
        b: &mut Builder,
        what: &'static str,
        (left, relation, right): (impl Into<Dim>, Relation, impl Into<Dim>),
    ) -> Result<()> {
        self.lowered(b.require_that(what, left, relation, right))
    }

    /// `axis` counted from the front.
    pub(super) fn axis_of(&self, axis: i64, rank: usize) -> Result<usize> {
        let from_front = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
        from_front
            .filter(|&axis| axis < rank)
            .ok_or_else(|| self.refuse(format!("rank {rank} has no axis {axis}")))
    }

    pub(super) fn axes_of(&self, listed: &[i64], rank: usize) -> Result<Vec<usize>> {
        listed
            .iter()
            .map(|&axis| self.axis_of(axis, rank))
            .collect()
    }

    /// The attribute `axis`, counted from the front.
    pub(super) fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        self.axis_of(self.or("axis", default)?, rank)
    }

    /// The one integer of an operand.
    pub(super) fn number(&self, b: &mut Builder, operand: ValueId) -> Result<Dim> {
        let numbers = <[Dim; 1]>::try_from(b.dims_of(operand)?);
        numbers
            .map(|[number]| number)
            .map_err(|_| self.refuse("a count, axis or bound must be one number"))
    }

    /// Integers that were an attribute until `opset` made them an operand.
    pub(super) fn integers(
        &self,
        b: &mut Builder,
        name: &str,
        opset: i64,
        at: usize,
    ) -> Result<Option<Vec<Dim>>> {
        if self.opset() >= opset {
            return Ok(self
                .optional(at)
                .map(|operand| b.dims_of(operand))
                .transpose()?);
        }
        self.check_operands(0..=1)?;
        Ok(self
            .get::<&[i64]>(name)?
            .map(|list| list.iter().copied().map(Dim::from).collect()))
    }

    /// Distinct axes of a tensor of `rank`.
    pub(super) fn axes(&self, b: &mut Builder, listed: &[Dim], rank: usize) -> Result<Axes> {
        self.ensure(rank <= MAX_RANK, "the result has too many axes")?;
        self.ensure(listed.len() <= rank, "it lists more axes than there are")?;
        let mut axes = Shape::new();
        for axis in listed {
            axes.push(match axis.as_const() {
                Some(axis) => self.axis_of(axis, rank)?.into(),
                None => axis.less(0).select(axis + rank, axis),
            });
        }
        let listed = b.symbolize(axes)?;
        let marks: Shape = (0..rank)
            .map(|axis| pick_where(&listed, axis, |_| Dim::ONE, Dim::ZERO))
            .collect();
        let marks = b.symbolize(marks)?;
        let distinct = marks.iter().sum::<Dim>();
        self.require(
            b,
            "the number of distinct axes in range",
            (distinct, Relation::Equal, listed.len()),
        )?;
        Ok(Axes { listed, marks })
    }

    /// An operand as a shape.
    pub(super) fn lengths(&self, b: &mut Builder, operand: ValueId) -> Result<Shape> {
        self.lowered(b.lengths_of(operand))
    }
}

/// Some of the axes of a tensor. Which ones may depend on data, but not how many.
pub(super) struct Axes {
    /// Counted from the front.
    pub listed: Shape,
    /// For each axis of the tensor, 1 if it is listed and else 0.
    pub marks: Shape,
}

impl Axes {
    pub fn is_fixed(&self) -> bool {
        self.listed.iter().all(|axis| axis.as_const().is_some())
    }

    /// The entry of `entries` that goes with `axis`, or `default` if that is not listed.
    pub fn entry(&self, axis: usize, entries: &[Dim], default: impl Into<Dim>) -> Dim {
        pick_where(&self.listed, axis, |at| entries[at].clone(), default.into())
    }

    /// `shape` without these axes.
    pub fn remove_from(&self, b: &mut Builder, shape: &[Dim]) -> Result<Shape> {
        let kept = self.kept_so_far();
        let length = |nth| pick_where(&kept, nth, |axis| shape[axis].clone(), Dim::ZERO);
        self.symbolize(
            b,
            (1..=shape.len() - self.listed.len()).map(length).collect(),
        )
    }

    /// `shape` with a 1 at each of these axes.
    pub fn insert_into(&self, b: &mut Builder, shape: &[Dim]) -> Result<Shape> {
        let length = |(mark, kept): (&Dim, Dim)| mark.select(1, pick(&(kept - 1), shape));
        self.symbolize(
            b,
            self.marks
                .iter()
                .zip(self.kept_so_far())
                .map(length)
                .collect(),
        )
    }

    /// `shape` with the length of these axes set to 1.
    pub fn collapse(&self, shape: &[Dim]) -> Shape {
        self.marks
            .iter()
            .zip(shape)
            .map(|(mark, length)| mark.select(1, length))
            .collect()
    }

    fn symbolize(&self, b: &mut Builder, shape: Shape) -> Result<Shape> {
        if self.is_fixed() {
            Ok(shape)
        } else {
            Ok(b.symbolize_lengths(shape)?)
        }
    }

    fn kept_so_far(&self) -> Shape {
        (1..=self.marks.len())
            .map(|end| Dim::from(end) - self.marks[..end].iter().sum::<Dim>())
            .collect()
    }
}

/// `options[index]`, or zero if there is none.
pub(super) fn pick(index: &Dim, options: &[Dim]) -> Dim {
    options
        .iter()
        .enumerate()
        .rfold(Dim::ZERO, |rest, (at, option)| {
            (index - at).select(rest, option)
        })
}

/// `value` of the first position at which `keys` holds `key`.
fn pick_where(keys: &[Dim], key: usize, value: impl Fn(usize) -> Dim, default: Dim) -> Dim {
    keys.iter().enumerate().rfold(default, |rest, (at, own)| {
        (own - key).select(rest, value(at))
    })
}

/// A vector as a tensor of `rank` that broadcasts along every axis but `axis`.
pub(super) fn along(b: &mut Builder, vector: ValueId, axis: usize, rank: usize) -> Result<ValueId> {
    let length = b.value(vector).elements();
    Ok(b.reshape(
        vector,
        (axis..rank).map(|at| if at == axis { length.clone() } else { Dim::ONE }),
    )?)
}
