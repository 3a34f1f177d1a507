//! Refuses graphs whose sizes are unbounded, or past what the target or the packer can hold.

use std::collections::BTreeSet;

use tenure_graph::{Graph, Target, Value};
use tenure_liveness::Lifetimes;
use tenure_pack::Problem;

use crate::plan::name_of;
use crate::{Error, Plan};

pub(crate) fn require_within(
    blank: &Plan,
    separate: &Lifetimes,
    target: &dyn Target,
) -> Result<(), Error> {
    let (graph, limits) = (&blank.graph, target.limits());
    let ports = graph
        .inputs()
        .chain(graph.results())
        .chain(graph.states().iter().map(|state| graph.value(state.before)));
    let ports = ports
        .filter(|value| !value.is_counted())
        .map(|value| Ok((value.name().into(), bytes_of(value.root(), target)?)));
    let weights = blank
        .weights
        .iter()
        .map(|&(id, bytes)| Ok((graph.value(id).name().into(), bytes)));
    let buffers = separate
        .intervals
        .iter()
        .map(|interval| Ok::<_, Error>((name_of(graph, interval), interval.size)));
    let mut total = 0_u64;
    for tensor in buffers.chain(weights).chain(ports) {
        let (name, bytes) = tensor?;
        for (what, limit) in [("tensor", limits.tensor), ("buffer", limits.arena)] {
            if let Some(limit) = limit.filter(|&limit| bytes > limit) {
                return Err(Error::OverLimit {
                    name,
                    bytes,
                    target: target.name().into(),
                    what,
                    limit,
                });
            }
        }
        total = total
            .saturating_add(bytes)
            .saturating_add(2 * blank.alignment);
        if total > Problem::MAX_BYTES {
            return Err(Error::TooLarge(name));
        }
    }
    Ok(())
}

pub(crate) fn require_bounds(graph: &Graph) -> Result<(), Error> {
    let mut unbound = BTreeSet::new();
    let ports = graph
        .inputs()
        .chain(graph.states().iter().map(|state| graph.value(state.before)));
    for dim in ports.flat_map(Value::shape) {
        dim.for_each_symbol(&mut |symbol| {
            unbound.extend(symbol.limit().is_none().then(|| symbol.clone()))
        });
    }
    if unbound.is_empty() {
        Ok(())
    } else {
        Err(Error::UnboundSymbols(
            unbound.iter().map(|symbol| symbol.name().into()).collect(),
        ))
    }
}

pub(crate) fn bytes_of(root: Value<'_>, target: &dyn Target) -> Result<u64, Error> {
    root.max_bytes(target)
        .ok_or_else(|| Error::TooLarge(root.name().into()))
}
