//! What the caller says about a graph's ends: dimensions, kept values and states.

use std::collections::{HashMap, HashSet};

use tenure_graph::{Dim, Graph, Node, Op, Origin, Output, State, Symbol, Value};

use crate::edits::Edits;
use crate::error::Error;
use crate::options::{Bound, Options};
use crate::output_bounds;
use crate::{in_place, sums};

/// Fixes or bounds symbols, and makes kept values outputs.
pub(crate) fn bind<'g>(graph: &'g Graph, options: &Options) -> Result<Edits<'g>, Error> {
    let mut edits = Edits::none(graph);
    edits.bounds = bounds(graph, &options.dims)?;
    let states = expand(graph, &options.states)?;
    let mut branches = graph.nodes();
    branches.retain(|node| matches!(node.op(), Op::If(_)));
    for (state, output) in &states {
        if let Some(index) = graph.find_output(output) {
            let after = graph.value(graph.outputs()[index].value);
            loosen_growing_lengths(*state, after, &branches, &mut edits.bounds);
        }
    }
    edits.sums = sums::bind(graph, options, &mut edits.bounds)?;
    for (state, _) in states {
        for symbol in state.shape().iter().filter_map(Dim::as_symbol) {
            edits.sums.keep_open(symbol, &mut edits.bounds);
        }
    }
    keep(graph, &options.keep, &mut edits)?;
    Ok(edits)
}

/// Makes a bound of each fixed length that `state` grows along: it is then the longest that a run may find.
fn loosen_growing_lengths(
    state: Value<'_>,
    after: Value<'_>,
    branches: &[Node<'_>],
    bounds: &mut HashMap<usize, Bound>,
) {
    if state.rank() != after.rank() {
        return;
    }
    for (axis, length) in state.shape().iter().enumerate() {
        if let Some(symbol) = length.as_symbol()
            && let Some(&Bound::Exactly(most)) = bounds.get(&symbol.index())
            && adds_to(&after.dim(axis), axis, symbol, branches)
        {
            bounds.insert(symbol.index(), Bound::AtMost(most));
        }
    }
}

/// Whether `length`, on `axis` of some value, is `symbol` and something more on some path through `branches`.
fn adds_to(length: &Dim, axis: usize, symbol: &Symbol, branches: &[Node<'_>]) -> bool {
    let added = length - Dim::from(symbol.clone());
    if !mentions(&added, symbol) {
        return added.upper_bound() > 0;
    }
    // Where the sides of a branch differ in a length, the result has a symbol of its own for it.
    for (at, branch) in branches.iter().enumerate() {
        for (from, to) in branch.yields(0).chain(branch.yields(1)) {
            let Some((side, chosen)) = from
                .shape()
                .get(axis)
                .cloned()
                .zip(to.shape().get(axis).cloned())
            else {
                continue;
            };
            let is_term = chosen.as_symbol().is_some_and(|it| mentions(length, it));
            if side != chosen
                && is_term
                && adds_to(&(length - chosen + side), axis, symbol, &branches[..at])
            {
                return true;
            }
        }
    }
    false
}

fn mentions(length: &Dim, symbol: &Symbol) -> bool {
    let mut is_found = false;
    length.for_each_symbol(&mut |it| is_found |= it == symbol);
    is_found
}

/// The bound of each symbol that `dims` names, by the symbol's index.
fn bounds(graph: &Graph, dims: &[(String, Bound)]) -> Result<HashMap<usize, Bound>, Error> {
    let symbols = graph.symbols().iter().filter(|it| !it.is_run_time());
    let mut by_name: HashMap<&str, Vec<&Symbol>> = HashMap::new();
    for symbol in symbols.clone() {
        for name in symbol.names() {
            by_name.entry(name).or_default().push(symbol);
        }
    }

    let mut bounds = HashMap::new();
    for (name, bound) in dims {
        let Some(named) = by_name.get(name.as_str()) else {
            if graph.sum_named(name).is_some() {
                check_limit(None, name, *bound)?;
                continue;
            }
            let of_outputs = output_bounds::names(graph);
            let known = symbols.map(Symbol::name);
            let known = known.chain(of_outputs.iter().map(String::as_str));
            return Err(Error::unknown("dimension", name, known));
        };
        for symbol in named {
            check_limit(symbol.limit(), name, *bound)?;
            if let Some(earlier) = bounds.insert(symbol.index(), *bound)
                && earlier != *bound
            {
                let message = format!("the dimension `{}` is given twice", symbol.name());
                return Err(Error::Options(message));
            }
        }
    }
    Ok(bounds)
}

fn check_limit(own_limit: Option<i64>, name: &str, bound: Bound) -> Result<(), Error> {
    // `i64::MAX` itself stands for no bound.
    const LARGEST: i64 = i64::MAX - 1;
    let (number, limit) = match bound {
        Bound::Exactly(number) => (number, own_limit.unwrap_or(LARGEST)),
        // The model's own limit still holds under a looser bound.
        Bound::AtMost(number) => (number, LARGEST),
    };
    if number > limit as u64 {
        let message = format!("the dimension `{name}` cannot be {number}: it is at most {limit}");
        return Err(Error::Options(message));
    }
    Ok(())
}

/// Adds an output for each of `names` that is not one already.
fn keep(graph: &Graph, names: &[String], edits: &mut Edits<'_>) -> Result<(), Error> {
    if names.is_empty() {
        return Ok(());
    }
    let values = outer_values(graph);
    let mut by_name = HashMap::new();
    for &value in &values {
        by_name.entry(value.name()).or_insert(value);
    }

    let mut kept = HashSet::new();
    for name in names {
        if graph.find_output(name).is_some() || !kept.insert(name) {
            continue;
        }
        let Some(value) = by_name.get(name.as_str()) else {
            let kind = "tensor outside a branch or loop called";
            return Err(Error::unknown(
                kind,
                name,
                values.into_iter().map(Value::name),
            ));
        };
        edits.keeps_unread |= value.producer().is_some_and(Node::is_unread);
        edits.outputs.push(Output {
            name: name.clone(),
            value: value.id(),
        });
    }
    Ok(())
}

/// The values outside all branches and loops. Computed ones come first, and so win a shared name.
fn outer_values(graph: &Graph) -> Vec<Value<'_>> {
    let mut values = Vec::new();
    for &id in &graph.body().nodes {
        values.extend(graph.node(id).results());
    }
    for value in graph.values() {
        if !matches!(value.origin(), Origin::Node(_) | Origin::Parameter) {
            values.push(value);
        }
    }
    values
}

/// Makes states of pairs of an input and an output. Those that can be are then updated in place.
pub(crate) fn feed_back<'g>(
    graph: &'g Graph,
    pairs: &[(String, String)],
) -> Result<Edits<'g>, Error> {
    let mut edits = Edits::none(graph);
    let mut is_state = vec![false; graph.values().len()];
    let mut is_fed_back = vec![false; graph.outputs().len()];
    for (input, name) in expand(graph, pairs)? {
        let Some(index) = graph.find_output(&name) else {
            let known = graph.outputs().iter().map(|output| &*output.name);
            return Err(Error::unknown("output", &name, known));
        };
        if is_state[input.id().index()] {
            let message = format!("the input `{}` is fed back twice", input.name());
            return Err(Error::Options(message));
        }
        is_state[input.id().index()] = true;
        is_fed_back[index] = true;

        let output = &graph.outputs()[index];
        edits.states.push(State {
            before: input.id(),
            after: output.clone(),
            room: None,
            capacity: 0,
            first: graph
                .default_of(input.name())
                .map(|default| default.data.clone()),
        });
    }

    // A session looks at a flag before the run, and only among the inputs.
    edits.guards.retain(|guard| !is_state[guard.flag.index()]);
    in_place::update_states(graph, &mut edits);

    edits.outputs.clear();
    for (output, is_fed_back) in graph.outputs().iter().zip(is_fed_back) {
        if !is_fed_back {
            edits.outputs.push(output.clone());
        }
    }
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
            if let Some(index) = graph.find_input(input)
                && let Some(value) = graph.input(index)
            {
                expanded.push((value, output.clone()));
            }
        } else {
            for value in graph.inputs() {
                if let Some(text) = starred(input, value.name()) {
                    expanded.push((value, output.replace('*', text)));
                }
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
