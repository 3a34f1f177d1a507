//! Cuts the computation of a large constant into small graphs, each of which gives the next of its bytes.

use std::ops::Range;

use super::cutter::Cutter;
use crate::graph::Graph;
use crate::node::Node;
use crate::target::Target;
use crate::value::Value;

/// What all tensors of one piece should take together.
const PIECE_BYTES: u64 = 2 << 20;

/// The most that the thinnest possible piece may take.
const MAX_PIECE_BYTES: u64 = 16 << 20;

/// The most that each piece may compute again, because it does not run along the axis that is cut.
const MAX_REPEATED_BYTES: u64 = 1 << 20;

/// The most granules that the thinnest possible piece may have.
const MAX_GRANULES: usize = 128;

/// A constant as a sequence of graphs. The bytes of their outputs, one after another, are its bytes.
#[derive(Debug)]
pub struct Pieces<'g> {
    weight: Value<'g>,
    axis: usize,
    /// The length of `axis`.
    length: usize,
    /// How much of it each piece takes.
    thickness: usize,
    stored: Vec<Value<'g>>,
}

struct Piece<'g> {
    graph: Graph,
    /// The stored weights that it reads.
    stored: Vec<Value<'g>>,
}

impl<'g> Pieces<'g> {
    /// `None` if a part of `weight` depends on all of something large, or if `target` could not run a piece.
    pub(super) fn of(weight: Value<'g>, target: &dyn Target) -> Option<Self> {
        let shape = weight.tensor_type().fixed_shape()?;
        let (axis, granule) = match weight.packing() {
            Some(packing) => target.packing_cut(weight, packing)?,
            // Four elements end on a whole word, which a device needs to write the next piece.
            None => (shape.iter().position(|&length| length > 1)?, 4),
        };
        let length = shape[axis];

        // A reshape on the way may allow only thicker slices.
        let mut multiples = (1..=MAX_GRANULES).map(|count| count * granule);
        let (granule, probe) = multiples.find_map(|thickness| {
            let mut probe = Cutter::new();
            let is_part = thickness == granule || thickness < length;
            if !is_part {
                return None;
            }
            probe.slice(weight, axis, 0..thickness.min(length))?;
            Some((thickness, probe))
        })?;
        let bytes = probe.sliced_bytes(target);
        if bytes > MAX_PIECE_BYTES || probe.repeated_bytes(target) > MAX_REPEATED_BYTES {
            return None;
        }
        let thickness = granule * (PIECE_BYTES / bytes.max(1)).max(1) as usize;

        let mut pieces = Self {
            weight,
            axis,
            length,
            thickness,
            stored: Vec::new(),
        };

        // Every piece is tried now, so that none can turn out impossible once loading has begun.
        let mut stored = Vec::new();
        for range in pieces.ranges() {
            let piece = pieces.cut(range)?;
            for node in piece.graph.nodes() {
                if node.is_kernel() && !can_run(node, target) {
                    return None;
                }
            }
            stored.extend(piece.stored);
        }
        stored.sort_by_key(|value| value.id());
        stored.dedup();
        pieces.stored = stored;
        Some(pieces)
    }

    /// The graphs, in order. Each has no inputs, and one output, which is constant and owns its bytes.
    pub fn graphs(&self) -> impl Iterator<Item = Graph> {
        self.ranges().map(|range| {
            self.cut(range)
                .expect("each piece was built once already")
                .graph
        })
    }

    /// The stored weights that the pieces read.
    pub fn stored(&self) -> &[Value<'g>] {
        &self.stored
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.length)
            .step_by(self.thickness)
            .map(|start| start..self.length.min(start + self.thickness))
    }

    /// `None` unless the piece's bytes are those of `range` as the weight lays them out.
    fn cut(&self, range: Range<usize>) -> Option<Piece<'g>> {
        let mut cutter = Cutter::new();
        let id = cutter.slice(self.weight, self.axis, range)?;
        let result = cutter.builder.value(id);
        let has_same_layout = result.packing().is_some()
            || result
                .layout()
                .steps_like(&self.weight.layout(), &result.shape());
        if !has_same_layout || !result.is_root() || !result.is_constant() {
            return None;
        }

        cutter.builder.output(self.weight.name(), id).ok()?;
        Some(Piece {
            graph: cutter.builder.finish(),
            stored: cutter.stored,
        })
    }
}

fn can_run(node: Node<'_>, target: &dyn Target) -> bool {
    if target.supports(node).is_err() {
        return false;
    }
    let mut operands = node.operands().enumerate();
    operands.all(|(index, operand)| {
        operand.is_dense() || operand.packing().is_some() || target.takes_strides(node, index)
    })
}
