//! Inputs that only some runs read.

use crate::graph::Graph;
use crate::ids::ValueId;

/// Says that an input or a state is read, its shape included, only while a flag among the inputs has one value.
///
/// Other runs take any shape for it. That is how callers fill the place of a cache that does not exist yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    /// The input or the state.
    pub port: ValueId,
    /// An input of one bool.
    pub flag: ValueId,
    /// What the flag is in the runs that read the port.
    pub is_read_if: bool,
}

impl Graph {
    /// In the order of their ports. No port has two.
    pub fn guards(&self) -> &[Guard] {
        &self.guards
    }

    /// The guard of an input or a state, if it has one.
    pub fn guard_of(&self, port: ValueId) -> Option<Guard> {
        let at = self.guards.binary_search_by_key(&port, |guard| guard.port);
        Some(self.guards[at.ok()?])
    }
}
