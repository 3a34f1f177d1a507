//! Graphs that have no lifetimes.

/// Why a graph's lifetimes cannot be found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value is handed to a branch's result, a loop or a state without owning row-major bytes.
    #[error("`{0}` is handed over without bytes of its own; lower the graph first")]
    NotLowered(String),
    /// A tensor's size has no bound that fits in 64 bits.
    #[error("the size of `{name}`, of type {tensor}, has no bound that fits in 64 bits")]
    Unbounded {
        /// The tensor's name.
        name: String,
        /// Its type.
        tensor: String,
    },
}
