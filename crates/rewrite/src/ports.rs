//! What the caller says about a graph's ends: dimensions, kept values and states.

use std::collections::{HashMap, HashSet};

use tenure_graph::ops::Append;
use tenure_graph::{Graph, Op, Origin, Output, State, Symbol, Value};

use crate::edits::Edits;
use crate::{Bound, Error, Options};

/// Fixes or bounds symbols, and makes kept values outputs.
pub(crate) fn bind<'g>(graph: &'g Graph, options: &Options) -> Result<Edits<'g>, Error> {
    let mut edits = Edits::none(graph);
    let symbols = || {
        graph
            .symbols()
            .iter()
            .filter(|symbol| !symbol.is_run_time())
    };
    let mut by_name: HashMap<&str, Vec<&Symbol>> = HashMap::new();
    for symbol in symbols() {
        for name in symbol.names() {
            by_name.entry(name).or_default().push(symbol);
        }
    }
    for (name, bound) in &options.dims {
        let named = by_name.get(name.as_str());
        let named =
            named.ok_or_else(|| Error::unknown("dimension", name, symbols().map(Symbol::name)))?;
        for symbol in named {
            let (Bound::Exactly(number) | Bound::AtMost(number)) = *bound;
            let limit = symbol
                .limit()
                .filter(|_| matches!(bound, Bound::Exactly(_)))
                .unwrap_or(i64::MAX - 1);
            if number > limit as u64 {
                return Err(Error::Options(format!(
                    "the dimension `{name}` cannot be {number}: it is at most {limit}"
                )));
            }
            if edits
                .bounds
                .insert(symbol.index(), *bound)
                .is_some_and(|earlier| earlier != *bound)
            {
                return Err(Error::Options(format!(
                    "the dimension `{}` is given twice",
                    symbol.name()
                )));
            }
        }
    }
    keep(graph, &options.keep, &mut edits)?;
    Ok(edits)
}

/// Adds an output for each of `names` that is not one already.
fn keep(graph: &Graph, names: &[String], edits: &mut Edits<'_>) -> Result<(), Error> {
    if names.is_empty() {
        return Ok(());
    }
    let made = graph
        .body()
        .nodes
        .iter()
        .flat_map(|&id| graph.node(id).results());
    let is_leaf =
        |value: &Value<'_>| !matches!(value.origin(), Origin::Node(_) | Origin::Parameter);
    let values = || made.clone().chain(graph.values().filter(is_leaf));
    let mut by_name = HashMap::new();
    for value in values() {
        by_name.entry(value.name()).or_insert(value.id());
    }
    let mut kept = HashSet::new();
    for name in names {
        if graph.find_output(name).is_some() || !kept.insert(name) {
            continue;
        }
        let &value = by_name.get(name.as_str()).ok_or_else(|| {
            Error::unknown(
                "tensor outside a branch or loop called",
                name,
                values().map(Value::name),
            )
        })?;
        edits.keeps_unread |= graph
            .value(value)
            .producer()
            .is_some_and(|node| node.is_unread());
        edits.outputs.push(Output {
            name: name.clone(),
            value,
        });
    }
    Ok(())
}

/// Makes states of pairs of an input and an output. One that grows by a `Concat` then grows in place.
pub(crate) fn feed_back<'g>(
    graph: &'g Graph,
    pairs: &[(String, String)],
) -> Result<Edits<'g>, Error> {
    let mut edits = Edits::none(graph);
    let mut is_state = vec![false; graph.values().len()];
    let mut is_fed_back = vec![false; graph.outputs().len()];
    for (input, name) in expand(graph, pairs)? {
        let index = graph.find_output(&name).ok_or_else(|| {
            Error::unknown(
                "output",
                &name,
                graph.outputs().iter().map(|output| &*output.name),
            )
        })?;
        if is_state[input.id().index()] {
            return Err(Error::Options(format!(
                "the input `{}` is fed back twice",
                input.name()
            )));
        }
        is_state[input.id().index()] = true;
        is_fed_back[index] = true;

        let output = &graph.outputs()[index];
        let after = graph.value(output.value);
        let growth = growth(input, after);
        if let (Some((axis, room)), Some(concat)) = (&growth, after.producer()) {
            let append = Append {
                axis: *axis,
                room: room[*axis],
            };
            tracing::debug!(state = input.name(), "grows in place");
            edits.replace(concat, concat.operands(), move |new, operands| {
                new.apply(append, operands)
            });
        }
        edits.states.push(State {
            before: input.id(),
            after: output.clone(),
            room: growth.map(|(_, room)| room),
            capacity: 0,
        });
    }
    let remaining = graph
        .outputs()
        .iter()
        .zip(is_fed_back)
        .filter(|(_, is_fed_back)| !is_fed_back);
    edits.outputs = remaining.map(|(output, _)| output.clone()).collect();
    Ok(edits)
}

/// The text that the `*` of a state's `pattern` stands for in `name`, if the two match.
pub fn starred<'a>(pattern: &str, name: &'a str) -> Option<&'a str> {
    match pattern.split_once('*') {
        Some((prefix, suffix)) => name.strip_prefix(prefix)?.strip_suffix(suffix),
        None => (name == pattern).then_some(""),
    }
}

/// Each input that a pair names, with the name of its output.
fn expand<'g>(
    graph: &'g Graph,
    pairs: &[(String, String)],
) -> Result<Vec<(Value<'g>, String)>, Error> {
    let mut expanded = Vec::new();
    for (input, output) in pairs {
        let stars = input.matches('*').count();
        if stars > 1 || stars != output.matches('*').count() {
            return Err(Error::Options(format!(
                "`{input}={output}` must have one `*` on each side, or none"
            )));
        }

        let before = expanded.len();
        if stars == 0 {
            let named = graph.find_input(input).and_then(|index| graph.input(index));
            expanded.extend(named.map(|value| (value, output.clone())));
        } else {
            for value in graph.inputs() {
                expanded.extend(
                    starred(input, value.name()).map(|text| (value, output.replace('*', text))),
                );
            }
        }
        if expanded.len() == before {
            return Err(Error::unknown(
                "input",
                input,
                graph.inputs().map(Value::name),
            ));
        }
    }
    Ok(expanded)
}

/// If `after` is `state` with more on its end: that axis, and the largest shape that either can have.
fn growth(state: Value<'_>, after: Value<'_>) -> Option<(usize, Vec<i64>)> {
    let node = after.producer()?;
    let Op::Concat(concat) = node.op() else {
        return None;
    };
    let appends =
        node.operands().len() == 2 && node.operand(0) == state && node.operand(1).root() != state;
    let most = |axis| {
        state
            .dim(axis)
            .upper_bound()
            .max(after.dim(axis).upper_bound())
    };
    let room: Vec<_> = appends.then(|| (0..state.rank()).map(most).collect())?;
    (!room.contains(&i64::MAX)).then_some((concat.axis, room))
}
