//! Where the buffers went.

/// Where one buffer lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// An index into [`Solution::arenas`].
    pub arena: usize,
    /// The buffer's first byte in that arena.
    pub offset: u64,
}

/// A layout, and how good it is known to be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Solution {
    /// One for each buffer of the problem.
    pub placements: Vec<Placement>,
    /// The size of each arena: where its highest buffer ends. Empty only if there are no buffers.
    pub arenas: Vec<u64>,
    /// The most bytes alive at once. No layout is smaller.
    pub lower_bound: u64,
    /// Whether it is proved that no layout has a smaller [`total`](Self::total).
    pub optimal: bool,
}

impl Solution {
    /// The sum of the arenas.
    pub fn total(&self) -> u64 {
        self.arenas.iter().sum()
    }
}
