//! Refuses graphs whose sizes are unbounded, or past what the target or the packer can hold.

use std::collections::BTreeSet;

use tenure_graph::{Graph, Target, Value};
use tenure_liveness::Lifetimes;
use tenure_pack::Problem;

use crate::plan::name_of;
use crate::{Error, Plan};

/// Refuses inputs and states whose shapes have a symbol with no bound.
pub(crate) fn require_bounds(graph: &Graph) -> Result<(), Error> {
    let mut unbound = BTreeSet::new();
    for dim in graph.inputs().chain(states(graph)).flat_map(Value::shape) {
        dim.for_each_symbol(&mut |symbol| {
            if symbol.limit().is_none() {
                unbound.insert(symbol.clone());
            }
        });
    }
    if unbound.is_empty() {
        return Ok(());
    }
    let names = unbound.iter().map(|symbol| symbol.name().into());
    Err(Error::UnboundSymbols(names.collect()))
}

/// Refuses a tensor that is past a limit of the target, and sizes whose sum could overflow.
pub(crate) fn require_within(
    blank: &Plan,
    separate: &Lifetimes,
    target: &dyn Target,
) -> Result<(), Error> {
    let graph = &blank.graph;
    let mut tally = Tally { target, total: 0 };
    for interval in &separate.intervals {
        tally.add(&name_of(graph, interval), interval.size)?;
    }
    for &(id, bytes) in &blank.weights {
        tally.add(graph.value(id).name(), bytes)?;
    }
    for value in graph.inputs().chain(graph.results()).chain(states(graph)) {
        if !value.is_counted() {
            tally.add(value.name(), bytes_of(value.root(), target)?)?;
        }
    }
    Ok(())
}

/// The bytes of `root` at its largest shape.
pub(crate) fn bytes_of(root: Value<'_>, target: &dyn Target) -> Result<u64, Error> {
    root.max_bytes(target)
        .ok_or_else(|| Error::TooLarge(root.name().into()))
}

fn states(graph: &Graph) -> impl Iterator<Item = Value<'_>> {
    graph.states().iter().map(|state| graph.value(state.before))
}

struct Tally<'a> {
    target: &'a dyn Target,
    total: u64,
}

impl Tally<'_> {
    fn add(&mut self, name: &str, bytes: u64) -> Result<(), Error> {
        let limits = self.target.limits();
        for (what, limit) in [("tensor", limits.tensor), ("buffer", limits.arena)] {
            if let Some(limit) = limit
                && bytes > limit
            {
                return Err(Error::OverLimit {
                    name: name.into(),
                    bytes,
                    target: self.target.name().into(),
                    what,
                    limit,
                });
            }
        }

        // Both its offset and its size may be rounded up.
        let padding = 2 * self.target.alignment();
        self.total = self.total.saturating_add(bytes).saturating_add(padding);
        if self.total > Problem::MAX_BYTES {
            return Err(Error::TooLarge(name.into()));
        }
        Ok(())
    }
}
