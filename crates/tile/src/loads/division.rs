//! Divides memory between the arena and resident weights, for one tiled graph.

use tenure_graph::NodeId;

use super::blocks::{Blocks, Cost};
use super::survey::{Group, Site, Survey, Weight};

/// The share of a load's time that is taken to remain once it runs beside the kernel before it.
const OVERLAPPED_SHARE: f64 = 0.75;
/// How many counts of hoisted sites are tried for one loop.
const HOIST_TRIALS: usize = 8;
/// The arena limits that are tried lie this far above the least, and then half as far again each time.
const FIRST_MARGIN: u64 = 1 << 10;
/// Blocks past this are no faster, but a loop may have more weights to hoist.
const LAST_MARGIN: u64 = 1 << 30;

/// When the next weights are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    /// Once the kernel before has finished.
    InTurn,
    /// While the kernel before runs, which takes room for both.
    Ahead,
}

impl Timing {
    fn adjust(self, cost: Cost) -> Cost {
        match self {
            Self::InTurn => cost,
            Self::Ahead => Cost {
                held: cost.held,
                peak: cost.peak.saturating_mul(2),
                time: cost.time * OVERLAPPED_SHARE,
            },
        }
    }
}

/// How one kernel gets its streamed operands.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Supply {
    Whole,
    InBlocks(Blocks),
    /// Once, in front of this loop.
    Before(NodeId),
}

/// A supply for every site, within some limit on the arena.
pub(crate) struct Division<'s> {
    /// Each with its time in one run.
    pub supplies: Vec<(&'s Site, Supply, f64)>,
    /// The weights that must be resident, since some site has no room for them. One may be listed twice.
    pub forced: Vec<usize>,
    /// The estimated arena.
    pub arena: u64,
}

/// Which weights are resident.
pub(crate) struct Residents {
    /// By weight of the survey.
    pub is_resident: Vec<bool>,
    pub bytes: u64,
    /// The time that the others take to stream.
    pub time: f64,
}

impl Survey {
    /// The arena limits that are worth trying, rising.
    pub fn limits(&self, timing: Timing) -> Vec<u64> {
        let mut least = self.peak;
        for site in self.groups.iter().flat_map(|group| &group.sites) {
            least = least.max(site.live.saturating_add(timing.adjust(site.ways[0].1).peak));
        }
        let most = self.divide(u64::MAX, timing).map_or(least, |it| it.arena);

        // Below `least`, some weights are forced to be resident.
        let mut limits = Vec::new();
        for range in [self.peak..least, least..most] {
            let mut margin = 0;
            while range.start.saturating_add(margin) < range.end && margin < LAST_MARGIN {
                limits.push(range.start + margin);
                margin = FIRST_MARGIN.max(margin + margin / 2);
            }
        }
        limits.push(most);
        limits
    }

    /// The fastest supplies that keep the arena within `limit`.
    pub fn divide(&self, limit: u64, timing: Timing) -> Option<Division<'_>> {
        let mut division = Division {
            supplies: Vec::new(),
            forced: Vec::new(),
            arena: self.peak,
        };
        for group in &self.groups {
            let part = group.divide(limit, timing, &self.weights)?;
            division.arena = division.arena.max(part.arena);
            division.supplies.extend(part.supplies);
            division.forced.extend(part.forced);
        }
        Some(division)
    }

    /// Keeps the forced weights, and in what they leave of `room` those that save most time for their size.
    ///
    /// More room never saves less: the first weight that only it holds saves more than all that this displaces.
    pub fn residents(&self, division: &Division<'_>, room: u64) -> Residents {
        let mut times = vec![0.0; self.weights.len()];
        for (site, _, time) in &division.supplies {
            for &(weight, share) in &site.shares {
                times[weight] += share * time;
            }
        }
        let worth = |weight: usize| times[weight] / self.weights[weight].bytes as f64;
        let mut order: Vec<_> = (0..times.len()).collect();
        order.sort_by(|&a, &b| worth(b).total_cmp(&worth(a)));

        let mut residents = Residents {
            is_resident: vec![false; times.len()],
            bytes: 0,
            time: 0.0,
        };
        for &weight in &division.forced {
            if !std::mem::replace(&mut residents.is_resident[weight], true) {
                residents.bytes += self.weights[weight].bytes;
            }
        }
        order.retain(|&weight| !residents.is_resident[weight]);
        for weight in order {
            let bytes = self.weights[weight].bytes;
            if bytes <= room.saturating_sub(residents.bytes) {
                residents.is_resident[weight] = true;
                residents.bytes += bytes;
            } else {
                residents.time += times[weight];
            }
        }
        residents
    }
}

impl Division<'_> {
    fn forced_bytes(&self, weights: &[Weight]) -> u64 {
        self.forced
            .iter()
            .map(|&weight| weights[weight].bytes)
            .sum()
    }

    /// With no other weight resident.
    fn time(&self) -> f64 {
        self.supplies.iter().map(|&(_, _, time)| time).sum()
    }
}

impl Group {
    fn divide(&self, limit: u64, timing: Timing, weights: &[Weight]) -> Option<Division<'_>> {
        let most = self.sites.partition_point(|site| site.hoisted.is_some());
        let all = self.with_hoisted(most, limit, timing);
        if all.as_ref().is_some_and(|all| all.forced.is_empty()) {
            return all;
        }
        let counts = (0..most).step_by(most.div_ceil(HOIST_TRIALS).max(1));
        counts
            .filter_map(|count| self.with_hoisted(count, limit, timing))
            .chain(all)
            .min_by(|a, b| {
                let by_bytes = a.forced_bytes(weights).cmp(&b.forced_bytes(weights));
                by_bytes.then(a.time().total_cmp(&b.time()))
            })
    }

    /// The supplies if the first `count` sites have their operands made in front of the loop.
    fn with_hoisted(&self, count: usize, limit: u64, timing: Timing) -> Option<Division<'_>> {
        let mut supplies = Vec::new();
        let mut forced = Vec::new();
        let mut hoisted = Cost::default();
        // The largest go first, while there is most room for what they are made from.
        for site in self.sites[..count].iter().rev() {
            let cost = site.hoisted?;
            hoisted.then(cost);
            supplies.push((site, Supply::Before(self.head?), cost.time));
        }
        let at_entry = self.entry.saturating_add(hoisted.peak);
        let mut arena = at_entry.max(self.peak.saturating_add(hoisted.held));

        for site in &self.sites[count..] {
            let live = site.live.saturating_add(hoisted.held);
            let room = limit.checked_sub(live)?;
            let mut ways = site
                .ways
                .iter()
                .map(|&(blocks, cost)| (blocks, timing.adjust(cost)));
            let Some((blocks, cost)) = ways.rfind(|(_, cost)| cost.peak <= room) else {
                forced.extend(site.shares.iter().map(|&(weight, _)| weight));
                continue;
            };
            arena = arena.max(live + cost.peak);
            let supply = blocks.map_or(Supply::Whole, Supply::InBlocks);
            supplies.push((site, supply, cost.time * site.repeats));
        }
        (arena <= limit).then_some(Division {
            supplies,
            forced,
            arena,
        })
    }
}
