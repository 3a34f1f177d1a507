//! The dimensions that `tenure run` must not fix, although no option names them.

use std::collections::HashSet;

use tenure_runtime::graph::{Graph, Symbol};

use crate::settings::Settings;

/// Where the inputs of a run come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Given,
    Seeded,
}

/// The symbols that take their lengths or bounds from a sum.
pub(crate) fn following_sums(
    graph: &Graph,
    settings: &Settings,
    source: Source,
) -> HashSet<Symbol> {
    let stated = settings.lengths();
    let is_state = settings.state_matcher();
    let mut of_states = HashSet::new();
    for input in graph.inputs().filter(|input| is_state(input.name())) {
        of_states.extend(
            input
                .shape()
                .iter()
                .filter_map(|dim| dim.as_symbol().cloned()),
        );
    }

    let mut open = HashSet::new();
    for mut sum in stated.keys().filter_map(|name| graph.sum_named(name)) {
        sum.symbols.retain(|term| !stated.contains_key(term.name()));
        // A state needs its term to grow along.
        let growing = sum.symbols.iter().rfind(|term| of_states.contains(*term));
        // Seeded inputs are as long as the options allow, so one term takes what the others leave.
        let filling = sum.symbols.last().filter(|_| source == Source::Seeded);
        open.extend(growing.or(filling).cloned());
    }

    if source == Source::Seeded {
        let is_sum = |symbol: &&Symbol| graph.sum_named(symbol.name()).is_some();
        open.extend(graph.symbols().iter().filter(is_sum).cloned());
    }
    open
}
