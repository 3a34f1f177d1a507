//! Where the elements of a state lie in its room, cut into pieces that are small enough to copy.

use std::ops::Range;

use tenure_graph::Value;

use crate::tensor::element_count;

/// The most of the room that one piece spans. Each piece is one transfer, so on a device rows share them.
const PIECE_BYTES: usize = 1 << 20;

/// A row-major tensor that lies in the corner of a larger one.
pub(super) struct Corner {
    /// The axes that have gaps along them, innermost first.
    outer: Vec<Axis>,
    /// How many elements lie side by side.
    row: usize,
    elements: usize,
    element_bytes: usize,
}

struct Axis {
    length: usize,
    stride: usize,
}

/// Elements that follow one another in row-major order. There is at least one.
pub(super) struct Piece<'a> {
    corner: &'a Corner,
    elements: Range<usize>,
}

impl Corner {
    /// The state `port` while it has `shape`, which must be within its bounds.
    pub fn of(port: Value<'_>, shape: &[usize]) -> Self {
        let elements = element_count(shape);
        let element_bytes = port.dtype().bytes();
        let strides: Option<Vec<_>> = port
            .layout()
            .strides
            .iter()
            .map(|stride| stride.as_const())
            .collect();
        // Only a layout with room has gaps, and its strides are constants.
        let Some(strides) = strides else {
            return Self {
                outer: Vec::new(),
                row: elements,
                elements,
                element_bytes,
            };
        };
        let mut outer = Vec::new();
        let mut row = 1;
        for (&length, &stride) in shape.iter().zip(&strides).rev() {
            let stride = stride as usize;
            if outer.is_empty() && stride == row {
                row *= length;
            } else {
                outer.push(Axis { length, stride });
            }
        }
        Self {
            outer,
            row,
            elements,
            element_bytes,
        }
    }

    /// All elements, in order.
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let start = done;
            if start == self.elements {
                return None;
            }
            let limit = self.position(start) + PIECE_BYTES / self.element_bytes;
            while done < self.elements && self.position(done) < limit {
                done += self.rest_of_row(done).min(limit - self.position(done));
            }
            Some(Piece {
                corner: self,
                elements: start..done,
            })
        })
    }

    /// The index in the room of the element with this row-major index.
    fn position(&self, element: usize) -> usize {
        let mut position = element % self.row;
        let mut rest = element / self.row;
        for axis in &self.outer {
            position += rest % axis.length * axis.stride;
            rest /= axis.length;
        }
        position
    }

    fn rest_of_row(&self, element: usize) -> usize {
        self.row - element % self.row
    }
}

impl Piece<'_> {
    /// The index in the room of its first element.
    pub fn first_stored(&self) -> usize {
        self.corner.position(self.elements.start)
    }

    /// From its first element to its last in the room, gaps included.
    pub fn stored_bytes(&self) -> usize {
        (self.corner.position(self.elements.end - 1) + 1 - self.first_stored())
            * self.corner.element_bytes
    }

    /// Its elements alone.
    pub fn dense_bytes(&self) -> usize {
        self.elements.len() * self.corner.element_bytes
    }

    /// The parts of its stored bytes that hold elements, in order.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        let corner = self.corner;
        let first = self.first_stored();
        let mut left = self.elements.clone();
        std::iter::from_fn(move || {
            if left.is_empty() {
                return None;
            }
            let start = corner.position(left.start) - first;
            let length = corner.rest_of_row(left.start).min(left.len());
            left.start += length;
            Some(start * corner.element_bytes..(start + length) * corner.element_bytes)
        })
    }
}
