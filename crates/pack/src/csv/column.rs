//! The columns in which a buffer is written.

use crate::{Buffer, Holding};

#[derive(Clone, Copy)]
pub(super) enum Column {
    Lower,
    Upper,
    Size,
    Alignment,
    Gaps,
    Offset,
}

impl Column {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::Size => "size",
            Self::Alignment => "alignment",
            Self::Gaps => "gaps",
            Self::Offset => "offset",
        }
    }

    /// Whether `buffer` could not be read back without this column.
    pub fn is_needed(self, buffer: &Buffer) -> bool {
        match self {
            Self::Lower | Self::Upper | Self::Size => true,
            Self::Alignment => buffer.alignment != 1,
            Self::Gaps => !buffer.gaps.is_empty() || !buffer.partial_gaps.is_empty(),
            Self::Offset => buffer.pin.is_some(),
        }
    }

    pub fn cell(self, buffer: &Buffer) -> String {
        match self {
            Self::Lower => buffer.lower.to_string(),
            Self::Upper => buffer.upper.to_string(),
            Self::Size => buffer.size.to_string(),
            Self::Alignment => buffer.alignment.to_string(),
            Self::Gaps => gaps(buffer),
            Self::Offset => buffer.pin.map(|pin| pin.to_string()).unwrap_or_default(),
        }
    }
}

fn gaps(buffer: &Buffer) -> String {
    let mut gaps = Vec::new();
    for gap in &buffer.gaps {
        gaps.push(format!("{}-{}", gap.start, gap.end));
    }
    for Holding { time, bytes } in &buffer.partial_gaps {
        gaps.push(format!(
            "{}-{}@{}:{}",
            time.start, time.end, bytes.start, bytes.end
        ));
    }
    gaps.join(" ")
}
