//! Between the file's images, `[batch, height, width, channels]`, and the graph's, `[batch, channels, ...]`.
//!
//! The graph's operators write channels-last, so both ways are views of the same bytes. A chain of them stays in the
//! graph's order throughout, since a tiled run must copy a part where a view stands between its writer and its reader.

use tenure_graph::{Builder, Dim, Op, ValueId};

use crate::error::Result;

pub const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];
pub const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

pub fn channels_first(b: &mut Builder, image: ValueId) -> Result<ValueId> {
    if let Some(view) = b.value(image).producer()
        && matches!(view.op(), Op::Transpose(transpose) if transpose.axes[..] == CHANNELS_LAST)
    {
        return Ok(view.operand(0).id());
    }
    Ok(b.transpose(image, &CHANNELS_FIRST)?)
}

pub fn channels_last(b: &mut Builder, image: ValueId) -> Result<ValueId> {
    Ok(b.transpose(image, &CHANNELS_LAST)?)
}

/// The order in which an operator sees the axes of its operands and its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Axes {
    AsInFile,
    ChannelsFirst,
}

impl Axes {
    /// The one for an operator whose result has `rank`, and that works alike in any.
    pub fn for_rank(rank: usize) -> Self {
        if rank == CHANNELS_FIRST.len() {
            Self::ChannelsFirst
        } else {
            Self::AsInFile
        }
    }

    /// A tensor of the file in this order. One of lower rank broadcasts as it did.
    pub fn enter(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let mut shape = b.value(x).shape();
        if self == Self::AsInFile || shape.is_empty() {
            return Ok(x);
        }
        while shape.len() < CHANNELS_FIRST.len() {
            shape.insert(0, Dim::ONE);
        }
        let image = b.reshape(x, shape)?;
        channels_first(b, image)
    }

    /// A result in the file's order.
    pub fn leave(self, b: &mut Builder, result: ValueId) -> Result<ValueId> {
        match self {
            Self::AsInFile => Ok(result),
            Self::ChannelsFirst => channels_last(b, result),
        }
    }

    /// Where an axis of the file's lies in this order.
    pub fn place_of(self, axis: usize) -> usize {
        match self {
            Self::AsInFile => axis,
            Self::ChannelsFirst => CHANNELS_LAST[axis],
        }
    }
}
