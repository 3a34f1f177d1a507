//! The ways to tile a graph that no other beats in both bytes and time.

use tenure_graph::{Builder, Graph, Target};
use tenure_rewrite::{Error, insert_copies, lower, splice, stage_windows, write_states_in_parts};

use crate::profile::{multiply_adds, time};
use crate::search::{Cut, Search};
use crate::{concat, emit, variants};

/// Each point takes at most this share of the bytes of the one before.
const SPACING: f64 = 0.97;
/// However short a run is here, it may not be on the device that it is exported to. So no point does more than this
/// share of the multiply-adds over again.
const MOST_EXTRA_WORK: f64 = 1.0;

/// How much slower than with whole tensors a point may be, by estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// A share of the time with whole tensors.
    pub share: f64,
    /// The nanoseconds that are allowed however short that time is, so that a small graph can be cut at all.
    pub least: f64,
}

impl Allowance {
    /// No more than is lost in the noise of a measurement.
    pub const FREE: Self = Self {
        share: 0.02,
        least: 0.0,
    };

    /// What memory is worth at the most on `target`.
    pub fn most(target: &dyn Target) -> Self {
        Self {
            share: target.most_slowdown() - 1.0,
            least: 1e6,
        }
    }
}

/// One way to run the graph.
#[derive(Clone, Debug)]
pub struct Point {
    /// The estimated peak of the arena.
    pub bytes: u64,
    /// The estimated time, over that with whole tensors.
    pub time: f64,
    variant: usize,
    cuts: Vec<Cut>,
}

/// A graph that computes the same, in which runs are sought.
#[derive(Debug)]
struct Variant {
    graph: Graph,
    /// Nanoseconds past the time of the original.
    extra_time: f64,
    extra_work: f64,
    /// How many runs of it are tiled already.
    runs: usize,
}

/// The points of one graph on one target.
#[derive(Debug)]
pub struct Front {
    variants: Vec<Variant>,
    points: Vec<Point>,
    whole_time: f64,
    most_extra_time: f64,
    /// Whether every point writes some state in parts.
    has_state_parts: bool,
}

impl Front {
    /// Searches `graph`, which is specialised and fused but not lowered. It has no points if `target` gives no
    /// [costs](Target::costs).
    pub fn new(graph: &Graph, target: &dyn Target, allowance: Allowance) -> Result<Self, Error> {
        let parted = write_states_in_parts(graph)?;
        let mut front = Self::for_streaming(parted.as_ref().unwrap_or(graph), target, allowance)?;
        front.has_state_parts = parted.is_some();
        Ok(front)
    }

    /// The same, with the writes over states left where they are: a load can fail, so they had best follow the last.
    pub fn for_streaming(
        graph: &Graph,
        target: &dyn Target,
        allowance: Allowance,
    ) -> Result<Self, Error> {
        let _span = tracing::info_span!("tile").entered();
        // The copies that lowering will make take memory too, and can be cut like any other node.
        let original = insert_copies(graph, target)?;
        let whole_time = time(&original, target);
        let whole_work = multiply_adds(&original);
        let mut front = Self {
            variants: Vec::new(),
            points: Vec::new(),
            whole_time,
            most_extra_time: allowance.least.max(whole_time * allowance.share),
            has_state_parts: false,
        };
        if whole_time == 0.0 {
            return Ok(front);
        }

        for graph in variants::of(original, target)? {
            let variant = Variant {
                extra_time: time(&graph, target) - whole_time,
                extra_work: (multiply_adds(&graph) - whole_work) / whole_work.max(1.0),
                runs: 0,
                graph,
            };
            front.search(variant, target);
        }
        front.search_within_the_smallest(target)?;
        tracing::debug!(points = front.points.len(), "found the front");
        Ok(front)
    }

    /// From the fastest to the smallest.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// Whether the graph of `point` is any other than the one with whole tensors.
    pub fn changes(&self, point: &Point, target: &dyn Target) -> bool {
        let graph = &self.variants[point.variant].graph;
        self.has_state_parts
            || point.variant > 0
            || !point.cuts.is_empty()
            || !concat::placements(graph, target).is_empty()
    }

    /// The graph of one of [`Front::points`], lowered for the same `target`.
    pub fn build(&self, point: &Point, target: &dyn Target) -> Result<Graph, Error> {
        let mut graph = lower(self.placed(point, target)?, target)?;
        self.record(point, &mut graph);
        Ok(graph)
    }

    /// The graph of `point`, before it is lowered.
    pub(crate) fn placed(&self, point: &Point, target: &dyn Target) -> Result<Graph, Error> {
        let tiled = self.cut(point)?;
        splice(&tiled, concat::placements(&tiled, target))
    }

    /// Notes in the finished `graph` of `point` how it is tiled.
    pub(crate) fn record(&self, point: &Point, graph: &mut Graph) {
        let variant = &self.variants[point.variant];
        graph.record_tiling(variant.runs + point.cuts.len(), variant.extra_work);
    }

    fn cut(&self, point: &Point) -> Result<Graph, Error> {
        let graph = &self.variants[point.variant].graph;
        splice(
            graph,
            point
                .cuts
                .iter()
                .map(|cut| emit::splice(graph, cut))
                .collect(),
        )
    }

    /// Adds the points of `variant`, by asking for ever fewer bytes.
    fn search(&mut self, variant: Variant, target: &dyn Target) {
        let time_left = self.most_extra_time - variant.extra_time;
        if time_left < 0.0 || variant.extra_work > MOST_EXTRA_WORK {
            return;
        }
        let search = Search::new(&variant.graph, variant.graph.body(), target, time_left);
        let mut limit = u64::MAX;
        while let Some(outcome) = search.best(limit)
            && outcome.extra_time <= time_left
        {
            tracing::debug!(
                variant = self.variants.len(),
                bytes = outcome.peak,
                runs = outcome.cuts.len(),
                extra_time = outcome.extra_time,
                "found a point"
            );
            self.points.push(Point {
                bytes: outcome.peak,
                time: 1.0 + (variant.extra_time + outcome.extra_time) / self.whole_time,
                variant: self.variants.len(),
                cuts: outcome.cuts,
            });
            if outcome.peak == 0 {
                break;
            }
            limit = (outcome.peak as f64 * SPACING) as u64;
        }
        drop(search);
        self.variants.push(variant);
        self.drop_beaten_points();
        self.drop_unused_graphs();
    }

    /// Looks for runs inside the loops of the smallest point that has independent parts, such as bands within one
    /// item of a batch.
    fn search_within_the_smallest(&mut self, target: &dyn Target) -> Result<(), Error> {
        let has_loops = |point: &&Point| point.cuts.iter().any(Cut::is_independent);
        let Some(smallest) = self.points.iter().rfind(has_loops) else {
            return Ok(());
        };
        let looped = Variant {
            graph: self.cut(smallest)?,
            extra_time: (smallest.time - 1.0) * self.whole_time,
            extra_work: self.variants[smallest.variant].extra_work,
            runs: smallest.cuts.len(),
        };
        // A kernel that writes a window is in no run, so the last of each loop can be cut only if a copy follows it.
        let staged = stage_windows(&looped.graph)?.map(|graph| Variant {
            extra_time: looped.extra_time + (time(&graph, target) - time(&looped.graph, target)),
            graph,
            ..looped
        });
        self.search(looped, target);
        if let Some(staged) = staged {
            self.search(staged, target);
        }
        Ok(())
    }

    /// Frees the graphs that no point is made from any more. Their variants stay, since points number them.
    fn drop_unused_graphs(&mut self) {
        for (index, variant) in self.variants.iter_mut().enumerate() {
            if self.points.iter().all(|point| point.variant != index) {
                variant.graph = Builder::new("unused").finish();
            }
        }
    }

    fn drop_beaten_points(&mut self) {
        self.points
            .sort_by(|a, b| a.time.total_cmp(&b.time).then(a.bytes.cmp(&b.bytes)));
        let mut limit = u64::MAX;
        self.points.retain(|point| {
            let is_smaller = point.bytes < limit;
            if is_smaller {
                limit = (point.bytes as f64 * SPACING) as u64 + 1;
            }
            is_smaller
        });
    }
}
