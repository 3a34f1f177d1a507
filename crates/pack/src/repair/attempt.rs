//! What a repair gives back.

/// Items with their new offsets.
pub(super) type Moves = Vec<(u32, u64)>;

pub(super) struct Attempt {
    /// Absent if the highest item could not be lowered.
    pub moves: Option<Moves>,
    pub work: u64,
}
