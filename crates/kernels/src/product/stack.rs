//! Operands whose leading axes broadcast, as a series of products.

use super::matrix::Matrix;
use crate::tensor::{Source, Tensor};
use crate::walk::Walk;

/// The operands as `layers` products.
pub struct Stack<'a> {
    pub layers: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: Source<'a>,
    /// Where each row of the left operand starts, over all layers, and the step along it.
    pub starts: Walk,
    pub stride: isize,
    /// The right operand, and where each of its layers starts.
    right: Matrix<'a>,
    corners: Walk,
}

impl<'a> Stack<'a> {
    /// `shape` is that of the result. `right_side` is the right operand and whatever goes with it. If all layers
    /// share those, they count as one tall product, which reads the weights once.
    pub fn new(left: &Tensor<'a>, right_side: &[Tensor<'a>], shape: &[usize]) -> Self {
        let last = shape.len() - 1;
        let right = &right_side[0];
        let corners = right.broadcast(shape, 0..last - 1);
        let starts = left.broadcast(shape, 0..last);
        let is_shared = corners.is_uniform()
            && right_side[1..]
                .iter()
                .all(|tensor| tensor.broadcast(shape, 0..last - 1).is_uniform());
        let layers = if is_shared { 1 } else { corners.count() };
        let inner = left.axis(left.rank() - 1);
        Self {
            layers,
            rows: starts.count() / layers,
            depth: inner.length,
            columns: shape[last],
            left: left.source,
            starts,
            stride: inner.stride,
            right: Matrix::last_axes_of(right),
            corners,
        }
    }

    /// The right operand of one layer, if it is not packed.
    pub fn right(&self, layer: usize) -> Matrix<'a> {
        Matrix {
            offset: self.corners.at(layer),
            ..self.right
        }
    }
}
