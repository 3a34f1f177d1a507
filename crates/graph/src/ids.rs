//! The ids of values and nodes, which are dense so that analyses can keep side tables.

use smallvec::SmallVec;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// Its place in a side table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// Names a value of one graph.
    ValueId,
    /// Names a node of one graph.
    NodeId
}

/// A short list of values.
pub type Values = SmallVec<[ValueId; 4]>;

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The caller supplies it for each run.
    Input,
    /// It is stored with the graph.
    Weight,
    /// The previous run left it.
    State,
    /// A loop supplies it to its body.
    Parameter,
    /// A node computes it.
    Node(NodeId),
}

impl Origin {
    /// Whether the value comes to be during a run, within some region.
    pub(crate) fn is_made_by_run(self) -> bool {
        matches!(self, Self::Node(_) | Self::Parameter)
    }
}
