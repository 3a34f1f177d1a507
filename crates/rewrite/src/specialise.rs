//! Fits a graph to what the caller knows, whatever the target.

use tenure_graph::{Graph, Symbol};

use crate::edits::Edits;
use crate::error::Error;
use crate::options::{Bound, Options};
use crate::rebuild::{rebuild, rebuild_traced};
use crate::{checks, fold, output_bounds, ports, simplify, take};

/// Applies the options' dimensions, states, and kept and taken values, folds shape arithmetic, and drops dead
/// nodes and empty work. Constants that would make the model larger are left to the run.
pub fn specialise(graph: &Graph, options: &Options) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("specialise").entered();
    let rebuilt = rebuild_traced(graph, &bind(graph, options)?);
    let (bound, in_bound) = rebuilt.map_err(|error| in_terms_of_inputs(error, graph, options))?;
    let (simple, in_simple) = rebuild_traced(&bound, &tidy(&bound))?;
    drop(bound);

    let mut was_constant = vec![false; simple.values().len()];
    for old in graph.values() {
        if old.is_constant()
            && let Some(between) = in_bound[old.id().index()]
            && let Some(new) = in_simple[between.index()]
        {
            was_constant[new.index()] = true;
        }
    }
    let graph = fold::defer_growth(simple, |value| !was_constant[value.id().index()])?;

    if options.states.is_empty() {
        return take::select(graph, options);
    }
    let with_states = rebuild(&graph, &ports::feed_back(&graph, &options.states)?)?;
    take::select(with_states, options)
}

/// A node refuses its operands' shapes, where the user knows only those of the inputs.
fn in_terms_of_inputs(error: Error, graph: &Graph, options: &Options) -> Error {
    let fixed = |symbol: &Symbol| {
        options.dims.iter().find_map(|(name, bound)| match *bound {
            Bound::Exactly(length) if symbol.answers_to(name) => i64::try_from(length).ok(),
            _ => None,
        })
    };
    graph.unmet(fixed).map_or(error, Error::from)
}

fn bind<'g>(graph: &'g Graph, options: &Options) -> Result<Edits<'g>, Error> {
    let mut options = options.clone();
    let bounded_axes = output_bounds::take(graph, &mut options);
    let mut edits = ports::bind(graph, &options)?;
    output_bounds::apply(graph, &bounded_axes, &mut edits)?;
    Ok(edits)
}

fn tidy(graph: &Graph) -> Edits<'_> {
    let mut edits = simplify::edits(graph);
    checks::hoist(graph, &mut edits);
    edits
}
