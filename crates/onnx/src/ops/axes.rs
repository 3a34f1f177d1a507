//! Axes and counts as dimensions, so that one rule serves operands that are constant, symbolic or data.

use tenure_graph::{Builder, Dim, MAX_RANK, Relation, Shape, ValueId};

use crate::Result;
use crate::reader::NodeReader;

impl NodeReader<'_, '_> {
    /// Refuses the node, or else any run, in which `left` and `right` do not relate so.
    pub(super) fn require(
        &self,
        b: &mut Builder,
        what: &'static str,
        left: impl Into<Dim>,
        relation: Relation,
        right: impl Into<Dim>,
    ) -> Result<()> {
        self.lowered(b.require_that(what, left, relation, right))
    }

    /// Refuses the node, or else any run, in which `operand` does not have this shape.
    pub(super) fn require_shape(
        &self,
        b: &mut Builder,
        operand: ValueId,
        shape: &[Dim],
    ) -> Result<()> {
        self.lowered(b.require_shape(operand, shape))
    }

    /// `axis` counted from the front.
    pub(super) fn axis_of(&self, axis: i64, rank: usize) -> Result<usize> {
        let from_front = if axis < 0 { axis + rank as i64 } else { axis };
        if !(0..rank as i64).contains(&from_front) {
            return Err(self.refuse(format!("rank {rank} has no axis {axis}")));
        }
        Ok(from_front as usize)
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
        match &b.dims_of(operand)?[..] {
            [number] => Ok(number.clone()),
            _ => Err(self.refuse("a count, axis or bound must be one number")),
        }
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
            let Some(operand) = self.optional(at) else {
                return Ok(None);
            };
            return Ok(Some(b.dims_of(operand)?));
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
            distinct,
            Relation::Equal,
            listed.len(),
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
        let mut lengths = Shape::new();
        for nth in 1..=shape.len() - self.listed.len() {
            // The nth axis that is kept is the first at which the count reaches n.
            lengths.push(pick_where(
                &kept,
                nth,
                |axis| shape[axis].clone(),
                Dim::ZERO,
            ));
        }
        self.symbolize(b, lengths)
    }

    /// `shape` with a 1 at each of these axes.
    pub fn insert_into(&self, b: &mut Builder, shape: &[Dim]) -> Result<Shape> {
        let mut lengths = Shape::new();
        for (mark, kept) in self.marks.iter().zip(self.kept_so_far()) {
            lengths.push(mark.select(1, pick(&(kept - 1), shape)));
        }
        self.symbolize(b, lengths)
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

    /// For each axis, how many up to and including it are not listed.
    fn kept_so_far(&self) -> Shape {
        (1..=self.marks.len())
            .map(|end| Dim::from(end) - self.marks[..end].iter().sum::<Dim>())
            .collect()
    }
}

/// `options[index]`, or zero if there is none.
pub(super) fn pick(index: &Dim, options: &[Dim]) -> Dim {
    let mut picked = Dim::ZERO;
    for (at, option) in options.iter().enumerate().rev() {
        picked = (index - at).select(picked, option);
    }
    picked
}

/// `value` of the first position at which `keys` holds `key`.
fn pick_where(keys: &[Dim], key: usize, value: impl Fn(usize) -> Dim, default: Dim) -> Dim {
    let mut picked = default;
    for (at, own) in keys.iter().enumerate().rev() {
        picked = (own - key).select(picked, value(at));
    }
    picked
}

/// A vector as a tensor of `rank` that broadcasts along every axis but `axis`.
pub(super) fn along(b: &mut Builder, vector: ValueId, axis: usize, rank: usize) -> Result<ValueId> {
    let mut shape = vec![Dim::ONE; rank.saturating_sub(axis)];
    if let Some(first) = shape.first_mut() {
        *first = b.value(vector).elements();
    }
    Ok(b.reshape(vector, shape)?)
}
