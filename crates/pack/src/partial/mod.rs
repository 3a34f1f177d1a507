//! Packs one arena of buffers that keep some of their bytes during a gap.
//!
//! The other solvers know only rectangles, so they close in from both sides. A layout of the buffers as if they
//! kept all their bytes is a layout, and a proof about their [`Parts`], free to move apart, is a proof. What
//! lies between is left to first fit, and to a search of its own.

mod interlock;
mod parts;

pub(crate) use parts::Parts;

use std::collections::BinaryHeap;

use fastrand::Rng;

use crate::context::Context;
use crate::greedy::{Priority, WORK_PER_ITEM};
use crate::instance::{Instance, Layout};
use crate::minimize::{EAGER_ITEMS, minimize};
use crate::search::{Aim, Model};
use crate::{Effort, bounds};
use interlock::{Answer, Interlock};

/// Each round has this many times the effort of the one before.
const GROWTH: u64 = 4;
/// The whole buffers get all of a round's effort, and each other stage one part in this many.
const SHARE: u64 = 4;
const PRIORITIES: [Priority; 5] = [
    Priority::Largest,
    Priority::Earliest,
    Priority::Area,
    Priority::WeightedDegree,
    Priority::Longest,
];

/// Returns the best layout found, and a height that no layout is below. `whole` has an item for each buffer.
pub(crate) fn minimize_parts(
    parts: &Parts,
    whole: &Instance,
    capacity: Option<u64>,
    effort: Effort,
    context: &mut Context,
) -> (Layout, u64) {
    let mut round = effort.min(Effort::DEFAULT);
    // Whole buffers may well miss a capacity that their parts meet, and their best is still the place to start.
    let whole_capacity = capacity.map(|capacity| capacity.max(bounds::floor(whole)));
    let (best, whole_floor) = minimize(whole, whole_capacity, round, context);
    let mut is_whole_done = best.height <= whole_floor;
    let aim = Aim {
        floor: bounds::floor(&parts.instance),
        capacity,
    };
    let mut packer = Packer {
        parts,
        whole,
        best,
        aim,
        loose_height: u64::MAX,
        random: Rng::with_seed(0),
    };

    // It is not known which side will settle the problem, so each gets a share of rounds that grow.
    packer.try_priorities(context);
    loop {
        packer.raise_floor(Effort(round.0 / SHARE), context);
        packer.search(context.after(round.0 / SHARE), context);
        packer.try_variations(context.after(round.0 / SHARE), context);
        if round == effort || packer.is_done(context) {
            return (packer.best, packer.aim.floor);
        }
        round = effort.min(Effort(round.0.saturating_mul(GROWTH)));
        if !is_whole_done {
            let (layout, whole_floor) = minimize(whole, whole_capacity, round, context);
            is_whole_done = layout.height <= whole_floor;
            let order = rising(whole, &layout);
            packer.offer(layout, context);
            packer.try_order(&order, context);
        }
    }
}

struct Packer<'a> {
    parts: &'a Parts,
    whole: &'a Instance,
    best: Layout,
    aim: Aim,
    /// The parts, free to move apart, are known to fit in this height.
    loose_height: u64,
    random: Rng,
}

impl Packer<'_> {
    fn is_done(&self, context: &Context) -> bool {
        self.aim.is_settled(self.best.height) || context.is_stopped()
    }

    /// The height that the next layout must keep to, or the next proof rule out.
    fn target(&self) -> u64 {
        self.aim.capacity.unwrap_or(self.best.height - 1)
    }

    fn offer(&mut self, layout: Layout, context: &mut Context) {
        if layout.height <= self.best.height {
            context.report(layout.height);
            self.best = layout;
        }
    }

    fn try_order(&mut self, order: &[u32], context: &mut Context) {
        if self.is_done(context) {
            return;
        }
        let limit = WORK_PER_ITEM * self.parts.instance.spans.values().len() as u64;
        let mut spent = 0;
        let offsets = self.parts.first_fit(self.whole, order, |work| {
            spent = work;
            work <= limit && !context.is_stopped()
        });
        context.spend(spent + self.parts.instance.len() as u64);
        if let Some(offsets) = offsets {
            self.offer(self.whole.layout(offsets), context);
        }
    }

    /// Lets the buffers of the best layout drop into each other's gaps, and then tries the usual orders.
    fn try_priorities(&mut self, context: &mut Context) {
        self.try_order(&rising(self.whole, &self.best), context);
        for priority in PRIORITIES
            .into_iter()
            .take(EAGER_ITEMS / self.parts.instance.len())
        {
            self.try_order(&priority.order(self.whole), context);
        }
    }

    /// Places the best layout again, with its highest buffer and one other at an earlier turn.
    fn try_variations(&mut self, until: u64, context: &mut Context) {
        while context.allows(until) && !self.is_done(context) {
            let mut order = rising(self.whole, &self.best);
            let top = |buffer: u32| self.whole.top(buffer, &self.best.offsets);
            let Some(highest) = (0..order.len()).max_by_key(|&turn| top(order[turn])) else {
                return;
            };
            for turn in [highest, self.draw(order.len())] {
                let earlier = self.draw(turn + 1);
                order[earlier..=turn].rotate_right(1);
            }
            self.try_order(&order, context);
        }
    }

    /// The same on every machine, which a draw of `usize` is not.
    fn draw(&mut self, count: usize) -> usize {
        self.random.u32(0..count as u32) as usize
    }

    fn raise_floor(&mut self, effort: Effort, context: &mut Context) {
        if self.is_done(context) || self.loose_height <= self.target() {
            return;
        }
        // What it finds are no layouts of the buffers, so none may be reported.
        let ceiling = std::mem::replace(&mut context.ceiling, 0);
        let (loose, floor) = minimize(&self.parts.instance, Some(self.target()), effort, context);
        context.ceiling = ceiling;
        self.loose_height = self.loose_height.min(loose.height);
        self.aim.floor = self.aim.floor.max(floor);
    }

    /// Lowers the highest group again and again, until one cannot go lower.
    fn search(&mut self, until: u64, context: &mut Context) {
        let groups = groups(self.whole);
        let mut by_height: BinaryHeap<_> = groups
            .iter()
            .map(|group| (self.height(group), group))
            .collect();
        // Buffers that never hold a byte are in no group, and lie below the floor.
        while let Some((height, group)) = by_height.pop()
            && !self.aim.is_settled(height)
        {
            let cost = Interlock::cost(self.parts, group);
            if cost > Model::MAX_COST || !context.allows(until.saturating_sub(cost)) {
                break;
            }
            context.spend(cost);
            let target = self.aim.capacity.unwrap_or(height - 1);
            match Interlock::new(self.parts, self.whole, group, target).search(until, context) {
                Answer::Fits(offsets) => {
                    for (&buffer, offset) in group.iter().zip(offsets) {
                        self.best.offsets[buffer as usize] = offset;
                    }
                    by_height.push((self.height(group), group));
                }
                Answer::CannotFit => self.aim.floor = target + 1,
                Answer::Unknown => break,
            }
        }
        self.best = self.whole.layout(std::mem::take(&mut self.best.offsets));
        context.report(self.best.height);
    }

    fn height(&self, group: &[u32]) -> u64 {
        let top = |&buffer: &u32| self.whole.top(buffer, &self.best.offsets);
        group.iter().map(top).max().unwrap_or(0)
    }
}

/// The movable buffers from the bottom of `layout` up.
fn rising(whole: &Instance, layout: &Layout) -> Vec<u32> {
    let mut order: Vec<u32> = whole.movable().map(|buffer| buffer as u32).collect();
    order.sort_by_key(|&buffer| layout.offsets[buffer as usize]);
    order
}

/// The buffers that hold bytes, in groups that are apart in time.
fn groups(whole: &Instance) -> Vec<Vec<u32>> {
    let mut hulls: Vec<_> = (0..whole.len())
        .map(|buffer| (whole.hull(buffer), buffer as u32))
        .collect();
    hulls.retain(|(hull, _)| hull.len() > 0);
    hulls.sort_unstable();
    let mut groups: Vec<Vec<u32>> = Vec::new();
    let mut end = 0;
    for (hull, buffer) in hulls {
        match groups.last_mut() {
            Some(group) if hull.start < end => group.push(buffer),
            _ => groups.push(vec![buffer]),
        }
        end = end.max(hull.end);
    }
    groups
}
