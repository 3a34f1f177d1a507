//! What the caller asks of a rewrite.

/// What is known of a symbol before any run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// The symbol becomes this number, which must be within the model's own limit for it.
    Exactly(u64),
    /// The symbol stays, and no run may pass this number or the model's own limit.
    AtMost(u64),
}

/// How to rewrite.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Symbols, by name, and what is known of them. A bound may also name an output's axis, as `OUTPUT:AXIS` or
    /// as its [file does](tenure_graph::Graph::axis_names).
    pub dims: Vec<(String, Bound)>,
    /// Pairs of an input and the output that is fed back to it. A `*` in both stands for the same text.
    pub states: Vec<(String, String)>,
    /// Intermediate values that become outputs.
    pub keep: Vec<String>,
    /// The only outputs to compute beside those, each as a [`Take`](crate::Take) is written. With none, all are.
    pub take: Vec<String>,
    /// Whether to fuse operators. On by default.
    pub fuse: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dims: Vec::new(),
            states: Vec::new(),
            keep: Vec::new(),
            take: Vec::new(),
            fuse: true,
        }
    }
}
