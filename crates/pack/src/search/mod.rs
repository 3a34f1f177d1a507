//! Complete search: given the work, it finds the lowest layout and proves that none is lower.
//!
//! Several lanes take turns. Each asks whether the items fit in some target between the goal and
//! the best height so far; a yes lowers the best, and a no raises the floor.

mod guide;
mod lane;
mod model;
mod state;

pub(crate) use model::Model;

use crate::context::Context;
use lane::Temper::{self, Dogged, Loose, Tight};
use lane::{Lane, Verdict};

/// Each lane aims to close `1 / 2^n` of the distance to the goal. Their number must not depend on
/// the number of threads, or the result would.
const LANES: [(u32, Temper); 8] = [
    (0, Tight),
    (1, Loose),
    (2, Loose),
    (0, Tight),
    (3, Loose),
    (4, Loose),
    (2, Loose),
    (63, Dogged),
];
/// The most work in one turn of one lane.
const LONGEST_TURN: u64 = 1 << 21;
/// A lane looks at the clock after this much work.
const WORK_PER_POLL: u64 = 1 << 16;

/// What is known of the lowest height, and what would be good enough.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Aim {
    /// No layout is lower than this.
    pub floor: u64,
    /// A layout this low ends the search, and so does a proof that there is none.
    pub capacity: Option<u64>,
}

impl Aim {
    /// There is no use in going lower than this.
    pub fn goal(self) -> u64 {
        self.floor.max(self.capacity.unwrap_or(0))
    }

    pub fn is_settled(self, height: u64) -> bool {
        height <= self.goal() || self.capacity.is_some_and(|capacity| capacity < self.floor)
    }
}

pub(crate) struct Search<'a> {
    model: &'a Model,
    seed: u64,
    lanes: [Option<Lane<'a>>; LANES.len()],
    /// The lane whose turn is next.
    next: usize,
    turn: u64,
}

impl<'a> Search<'a> {
    pub fn new(model: &'a Model, seed: u64) -> Self {
        let pieces = model.pieces.len() as u64;
        let descent =
            pieces * (100 + 2 * model.sections as u64) + 4 * model.neighbours.values().len() as u64;
        Self {
            model,
            seed,
            lanes: Default::default(),
            next: 0,
            turn: descent.min(LONGEST_TURN),
        }
    }

    /// Gives each lane a turn, up to the first that has an answer. Returns the new height of the
    /// movable items in `offsets`, whose floor `aim` must not have settled yet.
    pub fn round(
        &mut self,
        offsets: &mut [u64],
        aim: &mut Aim,
        until: u64,
        context: &mut Context,
    ) -> u64 {
        let (height, goal) = (self.model.height(offsets), aim.goal());
        let left = until.saturating_sub(context.work()).max(1);
        let (turn, count) = (
            self.turn.min(left),
            (left / self.turn).clamp(1, LANES.len() as u64),
        );
        let run = |position: usize| {
            let index = (self.next + position) % LANES.len();
            let target = height - ((height - goal) >> LANES[index].0).max(1);
            (
                index,
                self.take_turn(
                    index,
                    (target - target % self.model.grain).max(goal),
                    turn,
                    context,
                ),
            )
        };
        for (index, (lane, verdict)) in
            context.race(count as usize, run, |(_, (_, verdict))| verdict.is_some())
        {
            context.spend(
                lane.state.work - self.lanes[index].as_ref().map_or(0, |old| old.state.work),
            );
            match verdict {
                Some(Verdict::Fits) => self
                    .model
                    .pieces
                    .iter()
                    .zip(&lane.state.offsets)
                    .for_each(|(piece, &offset)| offsets[piece.origin] = offset),
                Some(Verdict::CannotFit) => {
                    aim.floor = (lane.state.target + 1).next_multiple_of(self.model.grain)
                }
                None => self.turn = LONGEST_TURN.min(self.turn + self.turn / 16),
            }
            self.lanes[index] = Some(lane);
            // A lane that had an answer keeps the turn, unless it moves only a grain at a time.
            self.next =
                (index + usize::from(verdict.is_none() || LANES[index].1 == Dogged)) % LANES.len();
        }
        self.model.height(offsets)
    }

    /// Works on a copy of the lane, since a turn that ran on speculation may not count.
    fn take_turn(
        &self,
        index: usize,
        target: u64,
        work: u64,
        context: &Context,
    ) -> (Lane<'a>, Option<Verdict>) {
        let fresh = || {
            Lane::new(
                self.model,
                self.seed * LANES.len() as u64 + index as u64,
                LANES[index].1,
            )
        };
        let mut lane = self.lanes[index].clone().unwrap_or_else(fresh);
        let (until, mut verdict) = (lane.state.work + work, None);
        while verdict.is_none() && lane.state.work < until && !context.is_stopped() {
            verdict = lane.advance(target, WORK_PER_POLL.min(until - lane.state.work));
        }
        (lane, verdict)
    }
}
