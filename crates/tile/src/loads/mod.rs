//! Leaves weights in the model's file, and reads each into the arena when a kernel needs it.
//!
//! A [`Survey`] of a tiled graph lists the kernels that read weights, with the [blocks](blocks) that each could take
//! them in. A limit on the arena picks one way for each, and the memory that is left holds resident weights.

pub(crate) mod blocks;
pub(crate) mod division;
mod prepare;
pub(crate) mod source;
mod survey;

use std::collections::HashSet;
use std::ops::RangeBounds;

use tenure_graph::{Graph, Target};
use tenure_rewrite::{Error, insert_copies, lower, splice};

use self::division::Timing;
pub use self::prepare::prepare_for_streaming;
use self::source::Streamable;
use self::survey::Survey;
use crate::emit::loads::Loader;
use crate::front::{Front, Point};
use crate::profile::time;

/// The most points of a front that are surveyed.
const MAX_POINTS: usize = 8;
/// The smallest schemes may take this many times as long as the fastest that streams everything...
const MOST_SLOWDOWN: f64 = 2.0;
/// ...and this many nanoseconds more, so that a small graph can be cut at all.
const LEAST_ALLOWANCE: f64 = 1e6;
/// They take still longer where keeping to that time would cost more bytes than this.
const MOST_BYTES_FOR_TIME: u64 = 1 << 20;

/// One way to divide memory between the arena and resident weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scheme {
    /// The estimated bytes of the arena and of the weights that it chooses to keep.
    pub bytes: u64,
    /// The arena's share of those.
    pub arena_bytes: u64,
    /// The estimated time, over that with whole tensors and resident weights.
    pub time: f64,
    tiling: usize,
    /// `None` if all weights are resident.
    streaming: Option<Limits>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Limits {
    arena: u64,
    timing: Timing,
    residents: u64,
}

impl Scheme {
    /// Whether it has room to read the next weights while a kernel runs.
    pub fn reads_ahead(&self) -> bool {
        self.streaming.is_some_and(|it| it.timing == Timing::Ahead)
    }
}

/// A tiled graph, which is built again when it is chosen.
#[derive(Debug)]
struct Tiling<'a> {
    /// `None` for whole tensors.
    point: Option<(&'a Front, &'a Point)>,
    survey: Survey,
}

/// The schemes of one graph on one target.
pub struct Schemes<'a> {
    graph: &'a Graph,
    target: &'a dyn Target,
    tilings: Vec<Tiling<'a>>,
    whole_time: f64,
}

impl<'a> Schemes<'a> {
    /// Surveys `graph`, which is specialised and fused but not lowered, with whole tensors.
    pub fn new(graph: &'a Graph, target: &'a dyn Target) -> Result<Self, Error> {
        let whole = insert_copies(graph, target)?;
        let tiling = Tiling {
            point: None,
            survey: Survey::of(&whole, target),
        };
        Ok(Self {
            graph,
            target,
            tilings: vec![tiling],
            whole_time: time(&whole, target).max(1.0),
        })
    }

    /// Surveys some points of the graph's `front` too, the smallest among them, as far as their [times](Point::time) are
    /// among `times`.
    pub fn add_front(
        &mut self,
        front: &'a Front,
        times: impl RangeBounds<f64>,
    ) -> Result<(), Error> {
        let _span = tracing::info_span!("survey").entered();
        let points = front.points();
        let spacing = points.len().div_ceil(MAX_POINTS - 1).max(1);
        for (index, point) in points.iter().enumerate() {
            let is_chosen = index.is_multiple_of(spacing) || index + 1 == points.len();
            if is_chosen && times.contains(&point.time) && front.changes(point, self.target) {
                self.tilings.push(Tiling {
                    point: Some((front, point)),
                    survey: Survey::of(&front.placed(point, self.target)?, self.target),
                });
            }
        }
        Ok(())
    }

    /// The bytes of the weights that can stay in the file.
    pub fn streamable_bytes(&self) -> u64 {
        self.tilings[0].streamable_bytes()
    }

    /// The estimated bytes of the weights that cannot, and that no scheme counts.
    pub fn fixed_bytes(&self) -> u64 {
        self.tilings[0].survey.fixed_bytes
    }

    /// The `count` smallest that take not much more time than they must, from the smallest up. Each keeps no weight
    /// that it need not, and has an arena of at most `arena_bytes`.
    pub fn smallest(&self, count: usize, arena_bytes: u64) -> Vec<Scheme> {
        let mut schemes = self.streaming(Timing::InTurn, arena_bytes, |_| 0);
        let fastest = self.time_to_stream_all();
        let slowdown = MOST_SLOWDOWN.max(self.target.most_slowdown());
        let most_time = fastest * slowdown + LEAST_ALLOWANCE / self.whole_time;
        // A weight that is slow to read in any blocks must not leave the floor at its whole size.
        let least = schemes.iter().map(|it| it.bytes).min().unwrap_or(0);
        let near = schemes
            .iter()
            .filter(|it| it.bytes - least <= MOST_BYTES_FOR_TIME);
        let most_time = most_time.max(near.map(|it| it.time).fold(f64::MAX, f64::min));

        schemes.retain(|scheme| scheme.time <= most_time);
        schemes.sort_by(|a, b| a.bytes.cmp(&b.bytes).then(a.time.total_cmp(&b.time)));
        schemes.dedup_by_key(|scheme| (scheme.tiling, scheme.bytes));
        schemes.truncate(count);
        schemes
    }

    /// With whole tensors, and with all the arena that is of use.
    fn time_to_stream_all(&self) -> f64 {
        let limits = Limits {
            arena: u64::MAX,
            timing: Timing::InTurn,
            residents: 0,
        };
        self.scheme(0, limits, |_| 0).map_or(1.0, |it| it.time)
    }

    /// The fastest within `bytes`, of which the arena takes at most `arena_bytes`.
    ///
    /// All that is tried for some bytes is tried for more, so more never gives a longer estimate.
    pub fn fastest(&self, bytes: u64, arena_bytes: u64) -> Option<Scheme> {
        let mut schemes = Vec::new();
        for (index, tiling) in self.tilings.iter().enumerate() {
            let arena = tiling.survey.peak;
            if arena <= arena_bytes {
                schemes.push(Scheme {
                    bytes: arena.saturating_add(tiling.streamable_bytes()),
                    arena_bytes: arena,
                    time: tiling.time(),
                    tiling: index,
                    streaming: None,
                });
            }
        }
        let room = |arena: u64| bytes.saturating_sub(arena);
        schemes.extend(self.streaming(Timing::InTurn, arena_bytes, room));
        if self.target.read_costs().overlaps {
            schemes.extend(self.streaming(Timing::Ahead, arena_bytes, room));
        }
        schemes.retain(|scheme| scheme.bytes <= bytes);
        schemes.into_iter().min_by(|a, b| a.time.total_cmp(&b.time))
    }

    /// `scheme` with as many resident weights as fit in `bytes` beside its arena, if it fits at all.
    pub fn filled(&self, scheme: &Scheme, bytes: u64) -> Option<Scheme> {
        let room = |arena: u64| bytes.saturating_sub(arena);
        let filled = self.scheme(scheme.tiling, scheme.streaming?, room)?;
        (filled.bytes <= bytes).then_some(filled)
    }

    /// The smallest estimate of an arena.
    pub fn least_arena_bytes(&self) -> u64 {
        let peaks = self.tilings.iter().map(|tiling| tiling.survey.peak);
        peaks.min().unwrap_or(0)
    }

    /// The [time](Point::time) past which no tiling can give a faster scheme than `rival` within `bytes`, even if it
    /// needed no arena at all.
    pub fn most_tiling_time(&self, bytes: u64, rival: &Scheme) -> f64 {
        let mut timings = vec![Timing::InTurn];
        if self.target.read_costs().overlaps {
            timings.push(Timing::Ahead);
        }
        let survey = &self.tilings[0].survey;
        let divisions = timings
            .into_iter()
            .filter_map(|timing| survey.divide(u64::MAX, timing));
        let reading = divisions.map(|division| survey.residents(&division, bytes).time);
        rival.time - reading.reduce(f64::min).unwrap_or(0.0) / self.whole_time
    }

    /// One for each tiling and each limit on the arena up to `arena_bytes`.
    fn streaming(
        &self,
        timing: Timing,
        arena_bytes: u64,
        room: impl Fn(u64) -> u64,
    ) -> Vec<Scheme> {
        let mut schemes = Vec::new();
        for (index, tiling) in self.tilings.iter().enumerate() {
            let mut arenas = tiling.survey.limits(timing);
            for arena in &mut arenas {
                *arena = arena_bytes.min(*arena);
            }
            arenas.dedup();
            for arena in arenas.into_iter().filter(|&it| it >= tiling.survey.peak) {
                let limits = Limits {
                    arena,
                    timing,
                    residents: 0,
                };
                schemes.extend(self.scheme(index, limits, &room));
            }
        }
        schemes
    }

    /// `room` gives the bytes for residents beside an arena. Forced ones may take more.
    fn scheme(&self, index: usize, limits: Limits, room: impl Fn(u64) -> u64) -> Option<Scheme> {
        let tiling = &self.tilings[index];
        let division = tiling.survey.divide(limits.arena, limits.timing)?;
        let room = room(division.arena);
        let residents = tiling.survey.residents(&division, room);
        Some(Scheme {
            bytes: division.arena.saturating_add(residents.bytes),
            arena_bytes: division.arena,
            time: tiling.time() + residents.time / self.whole_time,
            tiling: index,
            streaming: Some(Limits {
                residents: room,
                ..limits
            }),
        })
    }

    /// The graph of one of its schemes, lowered.
    pub fn build(&self, scheme: &Scheme) -> Result<Graph, Error> {
        tracing::debug!(?scheme, "builds");
        let tiling = &self.tilings[scheme.tiling];
        let mut graph = match tiling.point {
            Some((front, point)) => front.placed(point, self.target)?,
            None => insert_copies(self.graph, self.target)?,
        };
        if let Some(limits) = scheme.streaming {
            graph = self.with_loads(&graph, &tiling.survey, limits)?;
            // A block has no use for some of the operands that are made for it.
            graph = splice(&graph, Vec::new())?;
        }
        let mut graph = lower(graph, self.target)?;
        if let Some((front, point)) = tiling.point {
            front.record(point, &mut graph);
        }
        Ok(graph)
    }

    fn with_loads(&self, graph: &Graph, survey: &Survey, limits: Limits) -> Result<Graph, Error> {
        let division = survey
            .divide(limits.arena, limits.timing)
            .expect("a scheme's limit has a division");
        let residents = survey.residents(&division, limits.residents);
        let mut streamed = HashSet::new();
        for (weight, &is_resident) in survey.weights.iter().zip(&residents.is_resident) {
            if !is_resident {
                streamed.insert(weight.root);
            }
        }
        tracing::debug!(
            arena = division.arena,
            resident_bytes = residents.bytes,
            streamed = streamed.len(),
            "streams weights"
        );

        let loader = Loader {
            target: self.target,
            streamable: Streamable::of(graph),
            streamed,
            timing: limits.timing,
        };
        let mut splices = Vec::new();
        for &(site, supply, _) in &division.supplies {
            splices.extend(loader.splices(graph.node(site.node), site.largest, supply));
        }
        splice(graph, splices)
    }
}

impl Tiling<'_> {
    fn time(&self) -> f64 {
        self.point.map_or(1.0, |(_, point)| point.time)
    }

    fn streamable_bytes(&self) -> u64 {
        let weights = self.survey.weights.iter();
        weights.map(|it| it.bytes).fold(0, u64::saturating_add)
    }
}

impl std::fmt::Debug for Schemes<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Schemes({} tilings)", self.tilings.len())
    }
}
