//! What a target could plan but cannot run.

use std::collections::BTreeMap;
use std::fmt;

use tenure_graph::Target;

use crate::Plan;

/// An operator that a target has no kernel for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The operator's name.
    pub op: String,
    /// The first node that uses it.
    pub node: String,
    /// The target's reason.
    pub reason: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, first at node `{}`: {}",
            self.op, self.node, self.reason
        )
    }
}

impl Plan {
    /// The operators of this plan that `target` cannot run, by name.
    pub fn refusals(&self, target: &dyn Target) -> Vec<Refusal> {
        let mut refusals = BTreeMap::new();
        for node in self.graph.nodes() {
            if node.is_kernel()
                && let Err(reason) = target.supports(node)
            {
                let op = node.op().name();
                let node = node.name().into();
                refusals
                    .entry(op.clone())
                    .or_insert(Refusal { op, node, reason });
            }
        }
        refusals.into_values().collect()
    }
}
