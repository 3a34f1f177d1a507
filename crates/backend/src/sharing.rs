//! Finds the weights that another program holds already.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use tenure_graph::{Constant, Data, Fingerprint, Graph, Value};
use tenure_plan::CheckedPlan;

use crate::{Backend, Error, Program, setup};

/// A weight's memory. Programs count their references to this, and sessions theirs to the block within.
pub(crate) struct Weight<B: Backend>(pub Arc<B::Memory>);

/// For each of the plan's weights its memory, which is that of one of `others` wherever they have the same weight.
pub(crate) fn weights<B: Backend>(
    plan: &CheckedPlan,
    backend: &B,
    others: &[Arc<Program<B>>],
) -> Result<Vec<Option<Arc<Weight<B>>>>, Error> {
    let mut held = HashMap::new();
    for other in others {
        if !backend.shares_memory_with(&other.backend) {
            continue;
        }
        let recipes = recipes(&other.plan.graph);
        for (&(id, bytes), memory) in other.plan.weights.iter().zip(&other.weights) {
            if let Some((recipe, memory)) = recipes[id.index()].zip(memory.as_ref()) {
                held.insert((recipe, bytes), memory);
            }
        }
    }

    let mut weights = vec![None; plan.weights.len()];
    if !held.is_empty() {
        let recipes = recipes(&plan.graph);
        for (weight, &(id, bytes)) in weights.iter_mut().zip(&plan.weights) {
            let found = recipes[id.index()].and_then(|recipe| held.get(&(recipe, bytes)));
            *weight = found.map(|&memory| memory.clone());
        }
    }

    let missing: Vec<_> = (0..weights.len())
        .filter(|&at| weights[at].is_none())
        .collect();
    let values = missing
        .iter()
        .map(|&at| plan.graph.value(plan.weights[at].0));
    let made = setup::weights(plan, backend, values.collect())?;
    for (at, memory) in missing.into_iter().zip(made) {
        weights[at] = memory.map(|memory| Arc::new(Weight(memory)));
    }
    Ok(weights)
}

/// By constant: a digest of how it comes from stored bytes. Equal digests mean equal bytes, for as long as both
/// graphs live, since large data is known by its address.
fn recipes(graph: &Graph) -> Vec<Option<Fingerprint>> {
    let mut recipes = Vec::with_capacity(graph.values().len());
    for value in graph.values() {
        recipes.push(recipe(value, &recipes));
    }
    recipes
}

/// `earlier` has the recipes of all values before this one.
fn recipe(value: Value<'_>, earlier: &[Option<Fingerprint>]) -> Option<Fingerprint> {
    if !value.is_constant() {
        return None;
    }
    let mut digest = Fingerprint::default();
    write!(digest, "{} {:?}", value.tensor_type(), value.layout()).ok()?;
    match (value.weight(), value.producer()) {
        (Some(Constant::Bytes(data)), _) if data.len() <= Data::SMALL_BYTES => {
            digest.add(data.in_memory()?);
        }
        (Some(Constant::Bytes(data)), _) => write!(digest, "at {:?}", data.identity()).ok()?,
        (None, Some(node)) => {
            let place = node.results().position(|result| result == value)?;
            write!(digest, "result {place} of {:?}", node.op()).ok()?;
            for operand in node.operands() {
                write!(digest, " {}", earlier[operand.id().index()]?).ok()?;
            }
        }
        _ => return None,
    }
    Some(digest)
}
