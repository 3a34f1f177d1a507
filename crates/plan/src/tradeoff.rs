//! Memory against time.

/// One plan on the front of memory against time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tradeoff {
    /// The least budget under which it is made: its arenas and state.
    pub budget: u64,
    /// Its estimated time, over that with whole tensors.
    pub time: f64,
    /// See [`Graph::extra_work`](tenure_graph::Graph::extra_work).
    pub extra_work: f64,
}
