//! Chooses the runs of a region, and their steps, by dynamic programming over the order of its nodes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tenure_graph::ops::Combine;
use tenure_graph::{Graph, Op, Region, Target};

use crate::estimate::{Surroundings, bytes_of_parts, extra_time};
use crate::profile::Profile;
use crate::run::{Direction, Form, Growth, Member};
use crate::span::{ceil_div, round_up};

/// Runs of up to this many kernels are tried between any two nodes. Longer ones must lie between anchors.
const SHORT_RUN: usize = 32;
/// How many anchors a region has, which keeps the search linear in its length.
const ANCHORS: usize = 24;
/// The most parts of a loop.
pub(crate) const MAX_PARTS: i64 = 4096;
/// The most parts of a run that is unrolled, each of which adds to the plan.
const MAX_UNROLLED_PARTS: i64 = 16;

/// Those of one run, which many points of a front may share.
type Members = Arc<[Member]>;

/// A run, and the rows of each part of its sink.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub members: Members,
    pub step: i64,
}

impl Cut {
    /// Whether it is a loop whose iterations share no rows.
    pub fn is_independent(&self) -> bool {
        self.members
            .last()
            .is_some_and(|first| first.form == Form::Independent)
    }
}

/// One way to run a region.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub peak: u64,
    /// Nanoseconds past the time with whole tensors.
    pub extra_time: f64,
    pub cuts: Vec<Cut>,
}

impl Outcome {
    /// Adds what happens at another time, while `outer` bytes are alive around it.
    fn add(&mut self, other: Outcome, outer: u64) {
        self.peak = self.peak.max(other.peak + outer);
        self.extra_time += other.extra_time;
        self.cuts.extend(other.cuts);
    }
}

/// What a run is [grown](Growth::grow) from.
#[derive(Clone, Copy)]
struct Seed {
    sink: usize,
    /// An index into the sink's [`Direction::all`].
    direction: usize,
    most: usize,
}

/// A prefix of a grown run at one step, with its estimates.
#[derive(Clone, Copy, Debug)]
struct Candidate {
    run: usize,
    members: usize,
    step: i64,
    /// The position of its first member.
    first: usize,
    peak: u64,
    extra_time: f64,
}

/// What a node needs when it runs on whole tensors.
struct Whole<'a> {
    peak: u64,
    /// For a branch or a loop, the searches of its regions, and how often they are taken to run.
    inner: Vec<Search<'a>>,
    repeats: f64,
}

/// All the candidates of a region, from which the best for any limit follows quickly.
pub(crate) struct Search<'a> {
    profile: Profile<'a>,
    target: &'a dyn Target,
    /// By run. The members of all runs would take many MiB, so the few that are chosen are grown again.
    seeds: Vec<Seed>,
    /// Those, by run and length.
    grown: RefCell<HashMap<(usize, usize), Members>>,
    /// By position.
    wholes: Vec<Whole<'a>>,
    /// By the position of the sink.
    candidates: Vec<Vec<Candidate>>,
}

impl<'a> Search<'a> {
    /// Leaves out the candidates that alone add more than `most_time`.
    pub fn new(graph: &'a Graph, region: &Region, target: &'a dyn Target, most_time: f64) -> Self {
        let profile = Profile::new(graph, region, target);
        let anchors = anchors(&profile);
        let mut seeds = Vec::new();
        let mut wholes = Vec::new();
        let mut all_candidates = Vec::new();
        for (sink, stage) in profile.stages.iter().enumerate() {
            let repeats = repeats(stage.node.op());
            let regions = stage.node.regions().iter();
            let inner = regions.map(|inner| Self::new(graph, inner, target, most_time / repeats));
            wholes.push(Whole {
                peak: stage.during,
                inner: inner.collect(),
                repeats,
            });

            let mut candidates = Vec::new();
            if stage.costs.is_some() {
                let most = if anchors[sink] { usize::MAX } else { SHORT_RUN };
                for (index, direction) in Direction::all(stage.node).into_iter().enumerate() {
                    if direction.combine == Some(Combine::Sum) {
                        continue;
                    }
                    let members = Growth::grow(&profile, target, sink, direction, most);
                    for count in lengths_to_try(&members, &anchors) {
                        add_steps(
                            &profile,
                            seeds.len(),
                            &members[..count],
                            most_time,
                            &mut candidates,
                        );
                    }
                    seeds.push(Seed {
                        sink,
                        direction: index,
                        most,
                    });
                }
            }
            all_candidates.push(undominated(candidates));
        }
        Self {
            profile,
            target,
            seeds,
            grown: RefCell::default(),
            wholes,
            candidates: all_candidates,
        }
    }

    /// The fastest way to run the region in at most `limit` bytes.
    pub fn best(&self, limit: u64) -> Option<Outcome> {
        // By the number of nodes done: the least extra time, and the run that ends there, if one does.
        let mut table: Vec<Option<(f64, Option<&Candidate>)>> = vec![Some((0.0, None))];
        let mut inner_outcomes = HashMap::new();
        for (position, whole) in self.wholes.iter().enumerate() {
            let mut best = None;
            if let Some((time, _)) = table[position]
                && let Some(outcome) = whole.best(limit)
            {
                best = Some((time + outcome.extra_time, None));
                inner_outcomes.insert(position, outcome);
            }
            for candidate in &self.candidates[position] {
                if candidate.peak <= limit
                    && let Some((time, _)) = table[candidate.first]
                {
                    let time = time + candidate.extra_time;
                    if best.is_none_or(|(least, _)| time < least) {
                        best = Some((time, Some(candidate)));
                    }
                }
            }
            table.push(best);
        }

        let mut outcome = Outcome::default();
        let mut done = self.wholes.len();
        while done > 0 {
            match table[done]? {
                (_, Some(candidate)) => {
                    outcome.add(self.outcome_of(candidate), 0);
                    done = candidate.first;
                }
                (_, None) => {
                    done -= 1;
                    outcome.add(inner_outcomes.remove(&done)?, 0);
                }
            }
        }
        Some(outcome)
    }

    fn members_of(&self, candidate: &Candidate) -> Members {
        let grow = || {
            let seed = self.seeds[candidate.run];
            let node = self.profile.stages[seed.sink].node;
            let direction = Direction::all(node).swap_remove(seed.direction);
            let mut members =
                Growth::grow(&self.profile, self.target, seed.sink, direction, seed.most);
            members.truncate(candidate.members);
            members.into()
        };
        let key = (candidate.run, candidate.members);
        self.grown
            .borrow_mut()
            .entry(key)
            .or_insert_with(grow)
            .clone()
    }

    fn outcome_of(&self, candidate: &Candidate) -> Outcome {
        let cut = Cut {
            members: self.members_of(candidate),
            step: candidate.step,
        };
        Outcome {
            peak: candidate.peak,
            extra_time: candidate.extra_time,
            cuts: vec![cut],
        }
    }
}

impl Whole<'_> {
    fn best(&self, limit: u64) -> Option<Outcome> {
        let room = limit.checked_sub(self.peak)?;
        let mut outcome = Outcome {
            peak: self.peak,
            ..Outcome::default()
        };
        for search in &self.inner {
            outcome.add(search.best(room)?, self.peak);
        }
        outcome.extra_time *= self.repeats;
        Some(outcome)
    }
}

/// How often the regions of an operator run. A loop of the model's own counts once, as it does in the whole time.
fn repeats(op: &Op) -> f64 {
    match op {
        Op::Tiles(tiles) => tiles.trips.upper_bound().max(1) as f64,
        _ => 1.0,
    }
}

/// By position: whether a long run may start or end there. Those are the two ends of the region, and in each
/// stretch of it the kernel that leaves least alive, with the kernel after it.
fn anchors(profile: &Profile<'_>) -> Vec<bool> {
    let stages = &profile.stages;
    let kernels: Vec<_> = (0..stages.len())
        .filter(|&at| stages[at].costs.is_some())
        .collect();
    let mut anchors = vec![false; stages.len()];
    let stretch = kernels.len().div_ceil(ANCHORS).max(1);
    for start in (0..kernels.len()).step_by(stretch) {
        let indices = start..kernels.len().min(start + stretch);
        let narrowest = indices
            .min_by_key(|&index| stages[kernels[index]].after)
            .unwrap_or(start);
        for &position in kernels.iter().skip(narrowest).take(2) {
            anchors[position] = true;
        }
    }
    for &position in kernels.first().into_iter().chain(kernels.last()) {
        anchors[position] = true;
    }
    anchors
}

/// The numbers of members at which a run is worth an estimate.
fn lengths_to_try(members: &[Member], anchors: &[bool]) -> Vec<usize> {
    let longest = members.iter().rposition(|member| member.kernel.is_some());
    let mut lengths = Vec::new();
    let mut kernels = 0;
    for (index, member) in members.iter().enumerate() {
        if member.kernel.is_none() {
            continue;
        }
        kernels += 1;
        // One kernel in parts holds all that it would hold whole.
        let is_short = (2..=SHORT_RUN).contains(&kernels);
        if is_short || kernels > 1 && (anchors[member.position] || Some(index) == longest) {
            lengths.push(index + 1);
        }
    }
    lengths
}

/// Adds a candidate for each of a series of ever smaller steps.
fn add_steps(
    profile: &Profile<'_>,
    run: usize,
    members: &[Member],
    most_time: f64,
    candidates: &mut Vec<Candidate>,
) {
    let sink = &members[0];
    let first = &members[members.len() - 1];
    let stages = &profile.stages[first.position..=sink.position];
    // The regions of a branch between two members would be left out of the search.
    if stages.iter().any(|stage| !stage.node.regions().is_empty()) {
        return;
    }
    let whole_peak = stages.iter().map(|stage| stage.during).max().unwrap_or(0);
    let surroundings = Surroundings::of(profile, members);
    if surroundings.before.max(surroundings.during) >= whole_peak {
        return;
    }

    let most_parts = if first.form == Form::Unrolled {
        MAX_UNROLLED_PARTS
    } else {
        MAX_PARTS
    };
    let mut parts = 2;
    let mut previous = sink.length;
    while parts <= most_parts && previous > first.unit {
        let step = round_up(ceil_div(sink.length, parts), first.unit);
        parts += (parts / 3).max(1);
        if step >= previous {
            continue;
        }
        previous = step;

        let extra_time = extra_time(members, step);
        // A smaller part may be cheaper again, once it fits the cache.
        if extra_time > most_time {
            continue;
        }
        let peak = surroundings
            .before
            .max(surroundings.during + bytes_of_parts(members, step));
        if peak < whole_peak {
            candidates.push(Candidate {
                run,
                members: members.len(),
                step,
                first: first.position,
                peak,
                extra_time,
            });
        }
    }
}

/// Drops each candidate that another over the same nodes beats in both bytes and time.
fn undominated(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| (candidate.first, candidate.peak));
    let mut kept: Vec<Candidate> = Vec::new();
    for candidate in candidates {
        let is_beaten = |smaller: &Candidate| {
            smaller.first == candidate.first && smaller.extra_time <= candidate.extra_time
        };
        if !kept.last().is_some_and(is_beaten) {
            kept.push(candidate);
        }
    }
    kept.shrink_to_fit();
    kept
}
