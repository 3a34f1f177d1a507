//! The first layer of BERT, as ONNX Runtime's optimiser fuses it: three lookups, their sum, and its normalisation.

use smallvec::smallvec;
use tenure_graph::ops::{Cut, Normalize, Reduction};
use tenure_graph::{Builder, DType, Relation, ValueId, Values, chain};

use crate::Result;
use crate::ops::quantization::Scaled;
use crate::reader::NodeReader;

const WORD_IDS: usize = 0;
const SEGMENT_IDS: usize = 1;
const WORDS: usize = 2;
const POSITIONS: usize = 3;
const SEGMENTS: usize = 4;
const GAIN: usize = 5;
const SHIFT: usize = 6;
const MASK: usize = 7;
/// Only beside floats.
const POSITION_IDS: usize = 8;

/// How the operands from [`WORDS`] to [`SHIFT`] are stored.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::ops) enum Tables {
    Floats,
    /// Their five scales follow the mask, and then their zero points.
    Bytes,
}

impl Tables {
    /// The numbers that `stored` stands for, which was taken from operand `at`.
    fn numbers(
        self,
        b: &mut Builder,
        node: &NodeReader<'_, '_>,
        at: usize,
        stored: ValueId,
    ) -> Result<ValueId> {
        if self == Self::Floats {
            return Ok(stored);
        }
        let scale_at = MASK + 1 + (at - WORDS);
        let scaled = Scaled {
            x: stored,
            scale: node.operand(scale_at)?,
            zero: node.optional(scale_at + 5),
        };
        scaled.dequantized(b, node, DType::F32)
    }

    fn rows(
        self,
        b: &mut Builder,
        node: &NodeReader<'_, '_>,
        at: usize,
        ids: ValueId,
    ) -> Result<ValueId> {
        let stored = b.gather(node.operand(at)?, ids, 0)?;
        self.numbers(b, node, at, stored)
    }
}

/// The results are the normalised sum, the count of each item's unmasked tokens, and the sum.
pub(in crate::ops) fn embed_norm(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    tables: Tables,
) -> Result<Values> {
    let ids = node.operand(WORD_IDS)?;
    let [batch, tokens] = node.lowered(b.axes_of(ids))?;
    let words = tables.rows(b, node, WORDS, ids)?;
    let positions = if tables == Tables::Floats
        && let Some(position_ids) = node.optional(POSITION_IDS)
    {
        tables.rows(b, node, POSITIONS, position_ids)?
    } else {
        let table = node.operand(POSITIONS)?;
        let [rows, _] = node.lowered(b.axes_of(table))?;
        node.require(b, "the number of tokens", &tokens, Relation::AtMost, rows)?;
        let first_rows = b.slice(table, 0, Cut::range(0, &tokens))?;
        tables.numbers(b, node, POSITIONS, first_rows)?
    };
    let mut sum = b.add(words, positions)?;
    if let Some(segment_ids) = node.optional(SEGMENT_IDS) {
        sum = chain!(b, sum; Add tables.rows(b, node, SEGMENTS, segment_ids)?);
    }

    let normalize = Normalize {
        centered: true,
        epsilon: node.or("epsilon", 1e-12)?,
    };
    let gain = tables.numbers(b, node, GAIN, node.operand(GAIN)?)?;
    let shift = tables.numbers(b, node, SHIFT, node.operand(SHIFT)?)?;
    let normalized = b.apply(normalize, &[sum, gain, shift])?;

    // It only tells shape inference whether the second result is used.
    node.setting("mask_index_type");
    let counts = match node.optional(MASK) {
        Some(mask) => {
            let is_kept = chain!(b, mask; Equal 1.0);
            let ones = b.cast(is_kept, DType::I32)?;
            let counts = b.reduce(Reduction::Sum, ones, &[1])?;
            b.reshape(counts, [batch])?
        }
        None => {
            let zero = b.zero(DType::I32)?;
            b.broadcast(zero, [batch])?
        }
    };
    Ok(smallvec![normalized, counts, sum])
}
