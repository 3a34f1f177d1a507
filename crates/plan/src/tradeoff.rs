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

/// One plan on the front of all memory, weights included, against time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TotalTradeoff {
    /// A total budget under which it is made.
    pub total_budget: u64,
    /// See [`Plan::weight_bytes`](crate::Plan::weight_bytes).
    pub weight_bytes: u64,
    /// See [`Plan::streamed_bytes`](crate::Plan::streamed_bytes).
    pub streamed_bytes: u64,
    /// Its estimated time, over that with whole tensors and resident weights.
    pub time: f64,
}
