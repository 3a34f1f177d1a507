//! Non-maximum suppression.

use super::operator::Operator;
use super::site::{Inferred, Site, ensure, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;

/// For each image and class, the boxes that overlap no better box that is kept.
///
/// The operands are `f32`: boxes `[images, boxes, 4]`, scores `[images, classes, boxes]`, the intersection over
/// union above which a box is suppressed, and optionally the score that a box must exceed. Those two are scalars.
///
/// The result is `i64[images, classes, most]`: the positions of the kept boxes, best first, and then -1. Of equal
/// scores the earlier is better, and a box whose score is NaN is never kept.
#[derive(Clone, Debug, PartialEq)]
pub struct NonMaxSuppression {
    /// The most that are kept of one class: at most the number of boxes.
    pub most: Dim,
    /// Whether a box is its centre and then its sides, and not two opposite corners.
    pub centred: bool,
}

impl Operator for NonMaxSuppression {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let operands = site.operands;
        ensure(matches!(operands.len(), 3 | 4), Refusal::OperandCount(4))?;
        let are_single = operands.iter().all(|it| it.dtype() == DType::F32);
        ensure(are_single, Refusal::NotFloats)?;
        for threshold in &operands[2..] {
            site.same_shape(&threshold.shape(), &[])?;
        }

        let scores = operands[1].shape();
        let [images, classes, boxes] = &scores[..] else {
            return Err(Refusal::UnequalRanks(scores.len(), 3));
        };
        let expected = [images.clone(), boxes.clone(), Dim::from(4)];
        site.same_shape(&operands[0].shape(), &expected)?;
        one(DType::I64, [images, classes, &self.most])
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        vec![&mut self.most]
    }
}
