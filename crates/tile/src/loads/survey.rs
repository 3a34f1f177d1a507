//! The kernels of one tiled graph that read weights which could stay in the file.

use std::collections::{BTreeMap, HashSet};

use tenure_graph::ops::Loop;
use tenure_graph::{Graph, Node, NodeId, Op, Region, Target, Value, ValueId};

use super::blocks::{Blocks, Cost, Estimator};
use super::source::{Finder, Streamable, whole};
use crate::profile::{Profile, Stage, element_bytes};

/// How often a loop is taken to run if only its data can tell.
const GUESSED_TRIPS: f64 = 16.0;
/// A constant stays folded if making it takes this many times its own bytes.
const MOST_GROWTH: u64 = 16;

/// A constant that runs read, and that is either resident or streamed.
#[derive(Debug)]
pub(crate) struct Weight {
    pub root: ValueId,
    pub bytes: u64,
}

/// A kernel that reads such weights.
#[derive(Debug)]
pub(crate) struct Site {
    pub node: NodeId,
    /// The arena bytes that are alive while it runs, with all weights resident.
    pub live: u64,
    /// How often a run comes to it.
    pub repeats: f64,
    /// Each of its weights, by its index in the survey, with its share of the time.
    pub shares: Vec<(usize, f64)>,
    /// The operand that blocks are for.
    pub largest: usize,
    /// The ways to stream its operands, from the smallest to the fastest. Without blocks, it takes them whole.
    pub ways: Vec<(Option<Blocks>, Cost)>,
    /// The cost of making them in front of the loops around it, if they are the same in every iteration.
    pub hoisted: Option<Cost>,
}

/// The sites in one loop and its inner loops, or one site that is in no loop.
#[derive(Debug)]
pub(crate) struct Group {
    /// The outermost loop.
    pub head: Option<NodeId>,
    /// The bytes that are alive as it starts, and the most within it.
    pub entry: u64,
    pub peak: u64,
    /// Those that are cheapest to hoist come first, and those that cannot be last.
    pub sites: Vec<Site>,
}

#[derive(Debug)]
pub(crate) struct Survey {
    pub weights: Vec<Weight>,
    pub groups: Vec<Group>,
    /// The estimated arena with all weights resident.
    pub peak: u64,
    /// The bytes of the constants that kernels read and that must be resident.
    pub fixed_bytes: u64,
}

impl Survey {
    pub fn of(graph: &Graph, target: &dyn Target) -> Self {
        let streamable = Streamable::of(graph);
        let mut surveyor = Surveyor {
            graph,
            target,
            finder: Finder::new(&streamable, target, None),
            streamable: &streamable,
            pinned: pinned(graph),
            numbers: BTreeMap::new(),
            fixed: BTreeMap::new(),
            weights: Vec::new(),
            groups: Vec::new(),
        };
        let outermost = Place {
            outer: 0,
            repeats: 1.0,
            group: None,
        };
        let peak = surveyor.region(graph.body(), outermost);
        for group in &mut surveyor.groups {
            let bytes = |site: &Site| site.hoisted.map_or(u64::MAX, |cost| cost.held);
            group.sites.sort_by_key(bytes);
        }
        Self {
            weights: surveyor.weights,
            groups: surveyor.groups,
            peak,
            fixed_bytes: surveyor.fixed.into_values().fold(0, u64::saturating_add),
        }
    }
}

/// The roots that something other than a kernel reads.
fn pinned(graph: &Graph) -> HashSet<ValueId> {
    let mut values: Vec<_> = graph.results().collect();
    for node in graph.nodes() {
        if node.op().is_control() {
            values.extend(node.operands());
        }
        for region in node.regions() {
            values.extend(region.yields.iter().map(|&id| graph.value(id)));
        }
    }
    values.into_iter().map(|value| value.root().id()).collect()
}

/// What lies around a region.
#[derive(Clone, Copy)]
struct Place {
    /// The bytes that outer regions hold.
    outer: u64,
    repeats: f64,
    /// That of the loops around it, unless a branch lies between.
    group: Option<usize>,
}

struct Surveyor<'a> {
    graph: &'a Graph,
    target: &'a dyn Target,
    finder: Finder<'a>,
    streamable: &'a Streamable,
    pinned: HashSet<ValueId>,
    /// By root: its index among the weights, or `None` if it must be resident.
    numbers: BTreeMap<ValueId, Option<usize>>,
    /// The bytes of each constant root that a kernel reads and that must be resident.
    fixed: BTreeMap<ValueId, u64>,
    weights: Vec<Weight>,
    groups: Vec<Group>,
}

impl<'a> Surveyor<'a> {
    /// Returns the most bytes that are alive within the region.
    fn region(&mut self, region: &Region, place: Place) -> u64 {
        let mut peak = place.outer;
        for stage in &Profile::new(self.graph, region, self.target).stages {
            let here = Place {
                outer: place.outer.saturating_add(stage.during),
                ..place
            };
            peak = peak
                .max(here.outer)
                .max(self.inner_regions(stage.node, here));
            if let Some(site) = self.site(stage, here) {
                let group = place
                    .group
                    .unwrap_or_else(|| self.add_group(None, site.live));
                self.groups[group].sites.push(site);
            }
        }
        peak
    }

    fn inner_regions(&mut self, node: Node<'_>, mut place: Place) -> u64 {
        let trips = match node.op() {
            Op::Tiles(tiles) => Some(tiles.trips.upper_bound() as f64),
            Op::Loop(Loop { trips: Some(trips) }) if !trips.is_run_time() => {
                Some(trips.upper_bound() as f64)
            }
            Op::Loop(_) => Some(GUESSED_TRIPS),
            _ => None,
        };
        place.repeats *= trips.unwrap_or(1.0).max(1.0);
        if trips.is_none() {
            place.group = None;
        } else if place.group.is_none() {
            place.group = Some(self.add_group(Some(node.id()), place.outer));
        }

        let mut peak = 0;
        for region in node.regions() {
            peak = peak.max(self.region(region, place));
        }
        if let Some(group) = place.group {
            self.groups[group].peak = self.groups[group].peak.max(peak);
        }
        peak
    }

    fn add_group(&mut self, head: Option<NodeId>, entry: u64) -> usize {
        self.groups.push(Group {
            head,
            entry,
            peak: entry,
            // Most groups are one site outside any loop.
            sites: Vec::with_capacity(1),
        });
        self.groups.len() - 1
    }

    fn site(&mut self, stage: &Stage<'a>, place: Place) -> Option<Site> {
        let node = stage.node;
        if !node.is_kernel() {
            return None;
        }
        let estimator = Estimator {
            finder: self.finder,
            target: self.target,
            node,
            costs: stage.costs.unwrap_or_default(),
            reads: self.target.read_costs(),
        };
        let mut streamed = Vec::new();
        let mut shares = Vec::new();
        let mut uncut = Cost::default();
        for (index, operand) in node.operands().enumerate() {
            if let Some(weight) = self.number(operand, &estimator) {
                let cost = estimator.operand(index, whole(operand));
                streamed.push((index, cost.held));
                shares.push((weight, cost.time));
                uncut.then(cost);
            } else if operand.root().is_constant() {
                let root = operand.root();
                self.fixed
                    .insert(root.id(), root.max_bytes(self.target).unwrap_or(0));
            }
        }
        let &(largest, _) = streamed.iter().max_by_key(|&&(_, bytes)| bytes)?;
        let streamed: Vec<_> = streamed.into_iter().map(|(index, _)| index).collect();
        for (_, share) in &mut shares {
            *share /= uncut.time.max(1.0);
        }

        let mut site = Site {
            node: node.id(),
            live: place.outer,
            repeats: place.repeats,
            shares,
            largest,
            ways: vec![(None, uncut)],
            hoisted: None,
        };
        if let Some(axis) = self.finder.lookup_axis(node).filter(|_| streamed[0] == 0) {
            let result = node.result(0);
            let mut cost = estimator.source(&self.finder.lookup(node, axis, whole(result)));
            // The rows are the node's result, which is counted already.
            if node.window().is_none() {
                cost.peak = cost.peak.saturating_sub(element_bytes(result, self.target));
            }
            site.ways = vec![(None, cost)];
            return Some(site);
        }

        if stage.costs.is_some() {
            let cuts = estimator.cuts(&streamed, largest).into_iter();
            site.ways
                .extend(cuts.map(|(blocks, cost)| (Some(blocks), cost)));
        }
        site.ways = self.unbeaten(site.ways);
        let head = place.group.and_then(|group| self.groups[group].head);
        if head.is_some_and(|head| self.can_hoist(node, &streamed, head)) && self.allows(uncut) {
            site.hoisted = Some(uncut);
        }
        Some(site)
    }

    /// The index among the weights of the root of `operand`, unless it must be resident.
    fn number(&mut self, operand: Value<'_>, estimator: &Estimator<'_, '_>) -> Option<usize> {
        let root = operand.root();
        if !self.streamable.has(operand) || self.pinned.contains(&root.id()) {
            return None;
        }
        *self.numbers.entry(root.id()).or_insert_with(|| {
            let bytes = root.max_bytes(self.target)?;
            let cost = estimator.source(&self.finder.find(root, whole(root)));
            if cost.peak / MOST_GROWTH > bytes {
                return None;
            }
            let root = root.id();
            self.weights.push(Weight { root, bytes });
            Some(self.weights.len() - 1)
        })
    }

    /// Whether these operands of `node` are made only from what exists before the loop `head` starts.
    fn can_hoist(&self, node: Node<'_>, streamed: &[usize], head: NodeId) -> bool {
        let mut given = Vec::new();
        for &index in streamed {
            let operand = node.operand(index);
            if !operand.is_constant() {
                return false;
            }
            let source = self.finder.find(operand, whole(operand));
            source.list_given(&mut given);
        }
        let body = &self.graph.node(head).regions()[0];
        let mut makers = given.iter().filter_map(|value| value.producer());
        makers.all(|maker| maker.id() < first_node(self.graph, body).unwrap_or(head))
    }

    /// Whether the target can hold tensors of this size.
    fn allows(&self, cost: Cost) -> bool {
        let limits = self.target.limits();
        let mut limits = [limits.tensor, limits.arena].into_iter().flatten();
        limits.all(|limit| cost.held <= limit)
    }

    /// The smallest way, and each larger one that is faster.
    fn unbeaten(&self, mut ways: Vec<(Option<Blocks>, Cost)>) -> Vec<(Option<Blocks>, Cost)> {
        ways.sort_by(|(_, a), (_, b)| a.peak.cmp(&b.peak).then(a.time.total_cmp(&b.time)));
        let mut kept: Vec<(Option<Blocks>, Cost)> = Vec::new();
        for (blocks, cost) in ways {
            let is_better = |(_, last): &(_, Cost)| cost.time < last.time && self.allows(cost);
            if kept.last().is_none_or(is_better) {
                kept.push((blocks, cost));
            }
        }
        kept.shrink_to_fit();
        kept
    }
}

/// The node of `region` with the lowest id. Those of a node's own regions come before it.
fn first_node(graph: &Graph, region: &Region) -> Option<NodeId> {
    let first = graph.node(*region.nodes.first()?);
    let mut inner = first.regions().iter();
    inner
        .find_map(|inner| first_node(graph, inner))
        .or(Some(first.id()))
}
