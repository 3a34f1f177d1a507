//! Graphs that compute the same, and that can be cut where the original cannot.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tenure_graph::ops::Combine;
use tenure_graph::{Builder, Graph, Node, NodeId, Substitution, Target, Value, ValueId, Values};
use tenure_rewrite::{Error, Splice, depth_first, splice};

use crate::profile::{Profile, arena_bytes};

/// The most kernels that are run again for one value.
const MAX_RECOMPUTED: usize = 6;
/// The most variants that recompute. Each reaches down to values of half the size.
const MAX_THRESHOLDS: usize = 4;

/// The original, the same with its fused stages apart, and that with more and more of its values recomputed. Last
/// comes the original in another order, if that holds less.
pub(crate) fn of(original: Graph, target: &dyn Target) -> Result<Vec<Graph>, Error> {
    let mut variants = vec![original];
    if variants[0]
        .nodes()
        .iter()
        .any(|node| node.op().stages().is_some())
    {
        let separated = splice(&variants[0], separations(&variants[0]))?;
        variants.push(separated);
    }

    let base = &variants[variants.len() - 1];
    let recipes = recipes(base, target);
    let mut recomputing = Vec::new();
    let mut taken = 0;
    while taken < recipes.len() && recomputing.len() < MAX_THRESHOLDS {
        let threshold = recipes[taken].bytes / 2;
        taken = recipes.partition_point(|recipe| recipe.bytes > threshold);
        recomputing.push(splice(base, recomputations(base, &recipes[..taken]))?);
    }
    variants.extend(recomputing);
    variants.extend(branch_by_branch(&variants[0], target)?);
    Ok(variants)
}

/// The graph with its parallel branches one after the other, if that holds clearly less. Some files take turns
/// between them; but runs cannot overlap, and the planner moves nothing across one.
fn branch_by_branch(graph: &Graph, target: &dyn Target) -> Result<Option<Graph>, Error> {
    let peak = |graph: &Graph| Profile::new(graph, graph.body(), target).peak();
    let mut reordered = Vec::from_iter(depth_first(graph)?);
    let shared = shared_beginnings(graph, target);
    if !reordered.is_empty() && !shared.is_empty() {
        let unshared = splice(graph, recomputations(graph, &shared))?;
        reordered.extend(depth_first(&unshared)?);
    }
    let best = reordered.into_iter().min_by_key(peak);
    Ok(best.filter(|best| peak(best) < peak(graph) / 8 * 7))
}

/// The values that several kernels read, and that one cheap kernel makes from a tensor as large that outlives them.
/// Each branch can make its own, which then waits for no other.
fn shared_beginnings(graph: &Graph, target: &dyn Target) -> Vec<Recipe> {
    let readers = readers_by_root(graph);
    let last_reader = |value: Value<'_>| Some(readers.get(&value.root().id())?.last()?.id());
    let mut recipes = Vec::new();
    for (&root, own) in &readers {
        let value = graph.value(root);
        let Some(maker) = value.producer().filter(|&maker| is_repeatable(maker)) else {
            continue;
        };
        let Some(bytes) = arena_bytes(value, target) else {
            continue;
        };
        let is_at_hand = |operand: Value<'_>| {
            arena_bytes(operand.root(), target) >= Some(bytes)
                && last_reader(operand) > last_reader(value)
        };
        if own.len() > 1
            && own.iter().all(|&reader| is_repeatable(reader))
            && maker.multiply_adds() == 0.0
            && maker.operands().any(is_at_hand)
        {
            recipes.push(Recipe {
                bytes,
                nodes: BTreeSet::from([maker.id()]),
                later_readers: own[1..].iter().map(|reader| reader.id()).collect(),
            });
        }
    }
    recipes
}

/// Splits each node of two stages, such as a convolution that pools. As one, the rows between its bands would be
/// computed for both.
fn separations(graph: &Graph) -> Vec<Splice<'_>> {
    let mut splices = Vec::new();
    for node in graph.nodes().into_iter().filter(|node| !node.is_constant()) {
        let Some((first, second)) = node.op().stages() else {
            continue;
        };
        let build =
            move |builder: &mut Builder, symbols: &Substitution<'_>, operands: &[ValueId]| {
                let between = builder.apply(symbols.op(&first), operands)?;
                builder.suggest_name(
                    between,
                    &format!("{}/{}", node.result(0).name(), first.name()),
                )?;
                builder.apply_all(symbols.op(&second), &[between])
            };
        splices.push(Splice::of(
            node,
            node.operands().map(Value::id).collect(),
            build,
        ));
    }
    splices
}

/// How to compute a large value again from smaller ones, so that it need not wait whole for its later readers.
struct Recipe {
    bytes: u64,
    /// The nodes that make it, and the views through which it is read.
    nodes: BTreeSet<NodeId>,
    later_readers: Vec<NodeId>,
}

/// The values that are worth computing again, largest first. Those are the ones that take no multiply-adds, such as
/// masks, and the ones that are reduced first and read again, which no run could otherwise span.
fn recipes(graph: &Graph, target: &dyn Target) -> Vec<Recipe> {
    let mut views: HashMap<ValueId, Vec<NodeId>> = HashMap::new();
    for node in graph.nodes() {
        if node.is_view() {
            views
                .entry(node.result(0).root().id())
                .or_default()
                .push(node.id());
        }
    }

    let mut recipes = Vec::new();
    for (root, readers) in readers_by_root(graph) {
        let value = graph.value(root);
        if readers.len() < 2 || !readers.iter().all(|&reader| is_repeatable(reader)) {
            continue;
        }
        let Some(bytes) = arena_bytes(value, target).filter(|&bytes| bytes > 0) else {
            continue;
        };
        let Some(mut nodes) = makers(value, bytes, target) else {
            continue;
        };
        let is_cheap = nodes
            .iter()
            .all(|&id| graph.node(id).multiply_adds() == 0.0);
        let mut reductions = readers[0].accumulations().into_iter();
        if is_cheap
            || reductions.any(|accumulation| {
                matches!(accumulation.combine, Combine::Binary(_) | Combine::Mean)
            })
        {
            nodes.extend(views.remove(&root).unwrap_or_default());
            recipes.push(Recipe {
                bytes,
                nodes,
                later_readers: readers[1..].iter().map(|reader| reader.id()).collect(),
            });
        }
    }
    recipes.sort_by_key(|recipe| std::cmp::Reverse(recipe.bytes));
    recipes
}

/// The nodes that read each root or a view of it, in order.
fn readers_by_root(graph: &Graph) -> BTreeMap<ValueId, Vec<Node<'_>>> {
    let mut readers: BTreeMap<ValueId, Vec<Node<'_>>> = BTreeMap::new();
    for node in graph.nodes().into_iter().filter(|node| !node.is_view()) {
        for operand in node.operands() {
            let readers = readers.entry(operand.root().id()).or_default();
            if readers.last().is_none_or(|last| last.id() != node.id()) {
                readers.push(node);
            }
        }
    }
    readers
}

/// The nodes that make `value` from tensors that are clearly smaller than its `bytes`, if they are few.
fn makers(value: Value<'_>, bytes: u64, target: &dyn Target) -> Option<BTreeSet<NodeId>> {
    let mut nodes = BTreeSet::new();
    let mut kernels = 0;
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        let node = value.producer()?;
        if !nodes.insert(node.id()) {
            continue;
        }
        kernels += usize::from(!node.is_view());
        if kernels > MAX_RECOMPUTED || !(node.is_view() || is_repeatable(node)) {
            return None;
        }
        for operand in node.operands() {
            if arena_bytes(operand.root(), target).is_some_and(|own| own > bytes / 4 * 3) {
                pending.push(operand);
            }
        }
    }
    Some(nodes)
}

/// Whether the node is a kernel that gives the same result whenever it runs.
fn is_repeatable(node: Node<'_>) -> bool {
    node.is_kernel()
        && node.results().len() == 1
        && node.destination().is_none()
        && node.op().is_pure()
}

/// Gives each later reader its own copy of the nodes that make what it reads.
fn recomputations<'g>(graph: &'g Graph, recipes: &[Recipe]) -> Vec<Splice<'g>> {
    let mut allowed: BTreeMap<NodeId, BTreeSet<NodeId>> = BTreeMap::new();
    for recipe in recipes {
        for &reader in &recipe.later_readers {
            allowed.entry(reader).or_default().extend(&recipe.nodes);
        }
    }
    let copies = allowed.into_iter();
    copies
        .map(|(reader, allowed)| recomputation(graph.node(reader), &allowed))
        .collect()
}

/// Builds `reader` after a new copy of each of its ancestors that it reaches through `allowed` nodes alone.
fn recomputation<'g>(reader: Node<'g>, allowed: &BTreeSet<NodeId>) -> Splice<'g> {
    let graph = reader.graph();
    let mut nodes = BTreeSet::from([reader.id()]);
    let mut sources = Vec::new();
    let mut pending: Vec<_> = reader.operands().collect();
    while let Some(value) = pending.pop() {
        match value.producer().filter(|node| allowed.contains(&node.id())) {
            Some(node) if nodes.insert(node.id()) => pending.extend(node.operands()),
            Some(_) => {}
            None => sources.push(value.id()),
        }
    }

    let old_sources = sources.clone();
    let build =
        move |builder: &mut Builder, symbols: &Substitution<'_>, new_sources: &[ValueId]| {
            let mut values: HashMap<_, _> = old_sources
                .iter()
                .copied()
                .zip(new_sources.iter().copied())
                .collect();
            // Ids rise from each node to its readers, so the last is `reader`.
            let mut results = Values::new();
            for node in nodes.iter().map(|&id| graph.node(id)) {
                let operands: Values = node
                    .operands()
                    .map(|operand| values[&operand.id()])
                    .collect();
                builder.label(node.name());
                results = builder.apply_all(symbols.op(node.op()), &operands)?;
                builder.suggest_name(results[0], node.result(0).name())?;
                values.insert(node.result(0).id(), results[0]);
            }
            Ok(results)
        };
    Splice::of(reader, sources, build)
}
