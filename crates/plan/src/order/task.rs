//! The ordering problem: commands, and the bytes that they create and read.

/// Bytes that live from the task that writes them to the last that reads them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// Its length in bytes.
    pub size: u64,
    /// Whether it lives to the end, and is never overwritten.
    pub pinned: bool,
}

/// One command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// Tasks that must come earlier. The writers of what it reads are implied.
    pub after: Vec<u32>,
    /// Blocks that it reads.
    pub reads: Vec<u32>,
    /// Blocks that it creates, scratch included.
    pub writes: Vec<u32>,
    /// Blocks among `reads` whose bytes `writes[0]` may take, if this task is their last reader.
    pub overwrites: Vec<u32>,
}

/// Commands in source order, which is topological, and the blocks that they touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tasks {
    /// The commands, which `after` names by index.
    pub tasks: Vec<Task>,
    /// The blocks. One that is read or pinned but never written is alive from the start.
    pub blocks: Vec<Block>,
}
