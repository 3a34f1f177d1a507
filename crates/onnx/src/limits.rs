//! What keeps a small file from costing much. [`tenure_graph`] also limits ranks and the nesting of regions.

/// The most bytes in the name of a tensor, node, symbol or operator.
pub const MAX_NAME_BYTES: usize = 4096;

/// The most attributes of one node.
pub const MAX_ATTRIBUTES: usize = 64;

/// The deepest that graphs, types and calls of functions may nest.
pub const MAX_DEPTH: usize = 48;

/// The most nodes that calls of functions may add to those in the file, and the most values of the IR that they
/// may become. A node with many operands or long names counts as several.
pub const MAX_EXPANSION: usize = 1 << 17;
