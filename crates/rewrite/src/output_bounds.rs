//! Works back from a bound on an output's axis to limits for the symbols behind it.
//!
//! A symbol's limit is the last value at which the axis can still be within the bound. So a limit refuses only
//! runs that would pass the bound, and a check of the length itself refuses the rest of those.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use tenure_graph::{Dim, Graph, Op, OutputBound, Relation, Requirement, Symbol};

use crate::checks::{Check, Setters};
use crate::edits::Edits;
use crate::error::Error;
use crate::options::{Bound, Options};

/// A length, and what the caller bounds it by.
pub(crate) struct BoundedAxis {
    length: Dim,
    bound: OutputBound,
}

/// Takes the bounds that name axes of outputs out of `options`. The name of an input's axis wins over those.
pub(crate) fn take(graph: &Graph, options: &mut Options) -> Vec<BoundedAxis> {
    let mut axes = Vec::new();
    for (name, bound) in std::mem::take(&mut options.dims) {
        let lengths = lengths_called(graph, &name);
        let is_input = |symbol: &Symbol| symbol.is_input() && symbol.answers_to(&name);
        if let Bound::AtMost(most) = bound
            && !lengths.is_empty()
            && !graph.symbols().iter().any(is_input)
            && graph.sum_named(&name).is_none()
        {
            for length in lengths {
                let bound = OutputBound {
                    axis: name.clone(),
                    most: i64::try_from(most).unwrap_or(i64::MAX),
                };
                axes.push(BoundedAxis { length, bound });
            }
        } else {
            options.dims.push((name, bound));
        }
    }
    axes
}

/// A name for each axis of an output whose length depends on data.
pub(crate) fn names(graph: &Graph) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (index, output) in graph.outputs().iter().enumerate() {
        for (axis, length) in graph.value(output.value).shape().iter().enumerate() {
            if length.is_run_time() {
                names.insert(graph.output_axis_name(index, axis));
            }
        }
    }
    names
}

/// The lengths of the axes of outputs that the file calls `name`, or of the one that it spells as `OUTPUT:AXIS`.
fn lengths_called(graph: &Graph, name: &str) -> Vec<Dim> {
    let length = |output: usize, axis: usize| {
        let value = graph.value(graph.outputs()[output].value);
        value.shape().get(axis).cloned()
    };
    let mut lengths = Vec::new();
    for named in graph.axis_names() {
        if named.name == name {
            lengths.extend(length(named.output, named.axis));
        }
    }
    if let Some((output, axis)) = name.rsplit_once(':')
        && let Some(output) = graph.find_output(output)
        && let Ok(axis) = axis.parse()
    {
        lengths.extend(length(output, axis));
    }
    lengths
}

/// Adds limits and checks for `axes` to `edits`, which has what the caller said of the inputs.
pub(crate) fn apply(
    graph: &Graph,
    axes: &[BoundedAxis],
    edits: &mut Edits<'_>,
) -> Result<(), Error> {
    if axes.is_empty() {
        return Ok(());
    }
    let mut setters = Setters::default();
    for &id in &graph.body().nodes {
        setters.add(graph.node(id));
    }

    for BoundedAxis { length, bound } in axes {
        let least = *length.range_given(&|symbol| range(symbol, edits)).start();
        if least > bound.most {
            let OutputBound { axis, most } = bound;
            return Err(Error::Options(format!(
                "the dimension `{axis}` cannot be at most {most}: it is at least {least}"
            )));
        }
        limit_symbols(length, bound.most, bound, edits);

        let requirement = Requirement {
            left: length.clone(),
            relation: Relation::AtMost,
            right: bound.most.into(),
        };
        let place = setters.last_for(&requirement);
        edits.checks.entry(place).or_default().push(Check {
            name: format!("bound on {}", bound.axis),
            requirement,
        });
    }
    spread(&inequalities(graph), edits);
    Ok(())
}

/// Two lengths of which the first is at most the second in every run that succeeds.
struct Inequality {
    lesser: Dim,
    greater: Dim,
}

/// What the graph's own region says of lengths that depend on data.
fn inequalities(graph: &Graph) -> Vec<Inequality> {
    let mut found = Vec::new();
    let mut add = |lesser: &Dim, greater: &Dim| {
        found.push(Inequality {
            lesser: lesser.clone(),
            greater: greater.clone(),
        });
    };
    for node in graph.body().nodes.iter().map(|&id| graph.node(id)) {
        match node.op() {
            Op::Require(require) if !node.is_unread() => {
                let Requirement { left, right, .. } = &require.0;
                match require.0.relation {
                    Relation::AtMost => add(left, right),
                    Relation::BroadcastsTo => add(left, &right.maximum(1)),
                    Relation::Equal => {
                        add(left, right);
                        add(right, left);
                    }
                }
            }
            Op::ReadDims(read) => {
                let expressions = node.operand(0).copied_contents().unwrap_or_default();
                for (expression, symbol) in expressions.iter().zip(&read.0) {
                    add(expression, &symbol.clone().into());
                }
            }
            _ => {}
        }
    }
    found
}

/// Passes limits on to symbols that no output's length mentions, but that must agree with one that is limited.
fn spread(inequalities: &[Inequality], edits: &mut Edits<'_>) {
    loop {
        let limited_before = edits.limited.len();
        for Inequality { lesser, greater } in inequalities {
            let is_open = |symbol: &Symbol| {
                symbol.is_run_time() && !edits.limited.contains_key(&symbol.index())
            };
            let cause = symbols_in(greater)
                .iter()
                .find_map(|symbol| edits.limited.get(&symbol.index())?.output_bound().cloned());
            if let Some(cause) = cause
                && symbols_in(lesser).iter().any(is_open)
            {
                let most = *greater.range_given(&|symbol| range(symbol, edits)).end();
                limit_symbols(lesser, most, &cause, edits);
            }
        }
        if edits.limited.len() == limited_before {
            return;
        }
    }
}

/// Limits each symbol that would make `length` pass `most` by growing. The lengths of inputs are limited only
/// where nothing else decides.
fn limit_symbols(length: &Dim, most: i64, cause: &OutputBound, edits: &mut Edits<'_>) {
    for symbol in symbols_in(length) {
        if symbol.is_run_time() != length.is_run_time() {
            continue;
        }
        let Some(limit) = limit_for(&symbol, length, most, edits) else {
            continue;
        };
        if symbol.is_run_time() {
            let limited = symbol.limited(limit, cause.clone());
            edits.limited.insert(symbol.index(), limited);
        } else {
            edits
                .bounds
                .insert(symbol.index(), Bound::AtMost(limit as u64));
        }
    }
}

/// The value of `symbol` past which `length` is certain to pass `most`, if that is less than its limit so far.
fn limit_for(symbol: &Symbol, length: &Dim, most: i64, edits: &Edits<'_>) -> Option<i64> {
    /// No limit above this is of use, and sums of a few such numbers do not overflow.
    const FAR: i64 = 1 << 40;

    let (low, high) = range(symbol, edits).into_inner();
    let passes_from = |start: i64| {
        let assumed = |other: &Symbol| {
            if other == symbol {
                return start..=high;
            }
            // An empty batch would excuse any length, and no plan is made for that alone.
            let (low, high) = range(other, edits).into_inner();
            let least = if other.is_input() { high.min(1) } else { low };
            low.max(least)..=high
        };
        *length.range_given(&assumed).start() > most
    };

    let mut within = low.max(0);
    let mut past = high.min(FAR);
    if within >= past || !passes_from(past) {
        return None;
    }
    while past - within > 1 {
        let middle = within.midpoint(past);
        if passes_from(middle) {
            past = middle;
        } else {
            within = middle;
        }
    }
    Some(within)
}

/// What `symbol` lies within once the edits are made.
fn range(symbol: &Symbol, edits: &Edits<'_>) -> RangeInclusive<i64> {
    let symbol = edits.limited.get(&symbol.index()).unwrap_or(symbol);
    let (low, high) = symbol.range().into_inner();
    match edits.bounds.get(&symbol.index()) {
        Some(&Bound::Exactly(length)) => length as i64..=length as i64,
        Some(&Bound::AtMost(most)) => low..=high.min(most as i64),
        None => low..=high,
    }
}

fn symbols_in(dim: &Dim) -> BTreeSet<Symbol> {
    let mut symbols = BTreeSet::new();
    dim.for_each_symbol(&mut |symbol| _ = symbols.insert(symbol.clone()));
    symbols
}
