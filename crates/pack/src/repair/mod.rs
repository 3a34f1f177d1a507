//! Local improvement: rearranges the items around the highest one, again and again.

mod attempt;
mod cone;
mod index;
mod subproblem;

use std::collections::BinaryHeap;

use fastrand::Rng;

use crate::context::Context;
use crate::instance::{Instance, Layout};
use crate::search::Aim;
use attempt::Moves;
use index::TimeIndex;
use subproblem::Subproblem;

/// How many items the first subproblem frees. Each failure doubles it...
const FEWEST_FREED: usize = 32;
/// ...up to this many, and then it starts over.
const MOST_FREED: usize = 512;
/// How many cones are tried at once, and so how many threads can help.
const CONES_PER_ROUND: u64 = 8;

/// Cones may fail for this many times as long as subproblems.
const CONE_SHARE: u64 = 8;

pub(crate) struct Repair<'a> {
    instance: &'a Instance,
    index: TimeIndex,
    /// Whether the skyline pass, which cones rely on, suits the instance.
    has_cones: bool,
    /// The work that cones have done since they last gained anything.
    fruitless_cones: u64,
    /// The same for subproblems.
    fruitless_subproblems: u64,
    /// The work that the last cone took.
    cone_work: u64,
    freed: usize,
    random: Rng,
}

impl<'a> Repair<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        let has_cones = instance.conflicts.is_none();
        Self {
            instance,
            index: TimeIndex::new(instance),
            has_cones,
            fruitless_cones: 0,
            fruitless_subproblems: 0,
            cone_work: u64::MAX,
            freed: FEWEST_FREED,
            random: Rng::with_seed(0),
        }
    }

    /// Works until `layout` settles `aim`, or the count of work reaches `until`.
    /// Returns whether anything was lowered.
    pub fn run(
        &mut self,
        layout: &mut Layout,
        aim: &mut Aim,
        until: u64,
        context: &mut Context,
    ) -> bool {
        let instance = self.instance;
        let mut too_high: BinaryHeap<(u64, u32)> = instance
            .movable()
            .map(|item| (instance.top(item as u32, &layout.offsets), item as u32))
            .filter(|&(top, _)| top > aim.goal())
            .collect();

        let mut has_moved = false;
        while let Some(&(height, highest)) = too_high.peek() {
            // An item that moves is pushed again, and leaves its old entry behind.
            if instance.top(highest, &layout.offsets) != height {
                too_high.pop();
                continue;
            }
            context.report(height);
            if aim.is_settled(height) || !context.allows(until) {
                break;
            }

            let Some(moves) = self.lower(highest, &layout.offsets, aim, until, context) else {
                continue;
            };
            for (item, offset) in moves {
                layout.offsets[item as usize] = offset;
                has_moved = true;
                let top = instance.top(item, &layout.offsets);
                if top > aim.goal() {
                    too_high.push((top, item));
                }
            }
        }
        *layout = self.instance.layout(std::mem::take(&mut layout.offsets));
        has_moved
    }

    /// Cones gain more often, so subproblems get their turn only after cones have failed for longer.
    fn lower(
        &mut self,
        highest: u32,
        offsets: &[u64],
        aim: &mut Aim,
        until: u64,
        context: &mut Context,
    ) -> Option<Moves> {
        let by_subproblem =
            !self.has_cones || self.fruitless_cones / CONE_SHARE > self.fruitless_subproblems;
        let before = context.work();
        let moves = if by_subproblem {
            self.try_subproblem(highest, offsets, aim, until, context)
        } else {
            self.try_cones(highest, offsets, until, context)
        };

        let fruitless = if by_subproblem {
            &mut self.fruitless_subproblems
        } else {
            &mut self.fruitless_cones
        };
        *fruitless = if moves.is_some() {
            0
        } else {
            *fruitless + context.work() - before
        };
        tracing::trace!(
            highest,
            by_subproblem,
            lowered = moves.is_some(),
            "tried a repair"
        );
        moves
    }

    fn try_cones(
        &mut self,
        highest: u32,
        offsets: &[u64],
        until: u64,
        context: &mut Context,
    ) -> Option<Moves> {
        let count =
            (until.saturating_sub(context.work()) / self.cone_work).clamp(1, CONES_PER_ROUND);
        let seeds: Vec<u64> = (0..count).map(|_| self.random.u64(..)).collect();
        let restack = |turn: usize| {
            cone::restack(
                self.instance,
                &self.index,
                offsets,
                highest as usize,
                &mut Rng::with_seed(seeds[turn]),
                context,
            )
        };
        let attempts = context.race(seeds.len(), restack, |attempt| attempt.moves.is_some());

        self.cone_work = 1;
        for attempt in &attempts {
            context.spend(attempt.work);
            self.cone_work = self.cone_work.max(attempt.work);
        }
        attempts.into_iter().find_map(|attempt| attempt.moves)
    }

    fn try_subproblem(
        &mut self,
        highest: u32,
        offsets: &[u64],
        aim: &mut Aim,
        until: u64,
        context: &mut Context,
    ) -> Option<Moves> {
        let subproblem = Subproblem::new(
            self.instance,
            &self.index,
            highest,
            self.freed,
            &mut self.random,
        );
        let moves = subproblem.lower(self.instance, offsets, aim.goal(), until, context);
        if moves.is_none() {
            // Items that cannot go lower may be the proof that nothing can.
            if let Some(floor) =
                subproblem.floor(self.instance, offsets, aim.goal(), until, context)
            {
                aim.floor = floor;
            }
            self.freed = if self.freed < MOST_FREED {
                2 * self.freed
            } else {
                FEWEST_FREED
            };
        }
        moves
    }
}
