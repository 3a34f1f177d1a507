//! Complete search: given the work, it finds the lowest layout and proves that none is lower.
//!
//! Several lanes take turns. Each asks whether the items fit in some target between the goal and
//! the best height so far; a yes lowers the best, and a no raises the floor. Bold targets gain most
//! when they succeed, and timid ones succeed most often, so no single target suits every problem.
//!
//! `model` holds the facts, `state` the deductions, `guide` the heuristics and `lane` the tree walk.

mod guide;
mod lane;
mod model;
mod state;

pub(crate) use model::Model;

use crate::context::Context;
use guide::Temper::{self, Dogged, Loose, Tight};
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
/// The most work in one turn of one lane, so that a lane with a hopeless target cannot hold up the rest.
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

/// What came of one lane's turn.
struct Turn<'a> {
    index: usize,
    lane: Lane<'a>,
    verdict: Option<Verdict>,
    work: u64,
}

pub(crate) struct Search<'a> {
    model: &'a Model,
    seed: u64,
    /// Each is made at its first turn, since most searches end before all have had one.
    lanes: [Option<Lane<'a>>; LANES.len()],
    /// The lane whose turn is next.
    next: usize,
    /// The work allowed to one turn. It starts at about one descent, and grows while turns give no answer.
    turn_work: u64,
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
            turn_work: descent.min(LONGEST_TURN),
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
        let height = self.model.height(offsets);
        let goal = aim.goal();
        let left = until.saturating_sub(context.work()).max(1);
        let work = self.turn_work.min(left);
        let count = (left / self.turn_work).clamp(1, LANES.len() as u64);

        let run = |position: usize| {
            let index = (self.next + position) % LANES.len();
            self.take_turn(index, self.target(index, height, goal), work, context)
        };
        for turn in context.race(count as usize, run, |turn| turn.verdict.is_some()) {
            context.spend(turn.work);
            self.accept(turn, offsets, aim);
        }
        self.model.height(offsets)
    }

    /// The height that lane `index` tries for: below `height`, and no lower than `goal`.
    fn target(&self, index: usize, height: u64, goal: u64) -> u64 {
        let (halvings, _) = LANES[index];
        let target = height - ((height - goal) >> halvings).max(1);
        // The lowest height is a multiple of the grain, so rounding down loses no answer.
        (target - target % self.model.grain).max(goal)
    }

    /// Takes over a turn's layout or proof, and decides whose turn is next.
    fn accept(&mut self, turn: Turn<'a>, offsets: &mut [u64], aim: &mut Aim) {
        let state = &turn.lane.state;
        match turn.verdict {
            Some(Verdict::Fits) => {
                for (piece, &offset) in self.model.pieces.iter().zip(&state.offsets) {
                    offsets[piece.origin] = offset;
                }
            }
            Some(Verdict::CannotFit) => {
                aim.floor = (state.target + 1).next_multiple_of(self.model.grain)
            }
            None => self.turn_work = LONGEST_TURN.min(self.turn_work + self.turn_work / 16),
        }
        self.lanes[turn.index] = Some(turn.lane);

        // A lane that had an answer keeps the turn, unless it moves only a grain at a time.
        let (_, temper) = LANES[turn.index];
        self.next = if turn.verdict.is_some() && temper != Dogged {
            turn.index
        } else {
            (turn.index + 1) % LANES.len()
        };
    }

    /// Works on a copy of the lane, since a turn that ran on speculation may not count.
    fn take_turn(&self, index: usize, target: u64, work: u64, context: &Context) -> Turn<'a> {
        let (_, temper) = LANES[index];
        let seed = self.seed * LANES.len() as u64 + index as u64;
        let mut lane = match &self.lanes[index] {
            Some(lane) => lane.clone(),
            None => Lane::new(self.model, seed, temper),
        };

        let started = lane.state.work;
        let until = started + work;
        let mut verdict = None;
        while verdict.is_none() && lane.state.work < until && !context.is_stopped() {
            verdict = lane.advance(target, WORK_PER_POLL.min(until - lane.state.work));
        }
        Turn {
            index,
            work: lane.state.work - started,
            lane,
            verdict,
        }
    }
}
