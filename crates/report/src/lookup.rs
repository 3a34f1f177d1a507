//! From a name as a report shows it to the name that the graph has.

use std::collections::BTreeSet;

use tenure_plan::{BufferId, Plan};

use crate::labels::stands_for;
use crate::printable;

/// The names of tensors, buffers and nodes that `shown` can mean: as it is, in backticks, escaped, or shortened.
///
/// A shortened one means a buffer at the peak before any other buffer, and a buffer before anything else, since that is
/// how likely a report is to show them.
pub fn full_names(plan: &Plan, shown: &str) -> Vec<String> {
    let graph = &plan.graph;
    let buffers: Vec<String> = (0..plan.buffers.len() as u32)
        .map(|id| plan.buffer_name(BufferId(id)))
        .collect();
    let mut others: Vec<String> = graph.values().map(|value| value.name().into()).collect();
    others.extend(graph.outputs().iter().map(|output| output.name.to_string()));
    others.extend(
        graph
            .states()
            .iter()
            .map(|state| state.after.name.to_string()),
    );
    others.extend(graph.nodes().iter().map(|node| node.name().into()));

    let bare = shown.trim().trim_matches('`');
    for text in [shown, bare] {
        if let Some(name) = buffers.iter().chain(&others).find(|name| *name == text) {
            return vec![name.clone()];
        }
    }

    let peak = plan.peak();
    let at_peak = peak.alive.into_iter().map(|alive| alive.name).collect();
    let peak_node = vec![plan.command_name(peak.command).into()];
    for names in [at_peak, peak_node, buffers, others] {
        let meant: BTreeSet<String> = names
            .into_iter()
            .filter(|name| stands_for(bare, &printable(name)))
            .collect();
        if !meant.is_empty() {
            return meant.into_iter().collect();
        }
    }
    Vec::new()
}
