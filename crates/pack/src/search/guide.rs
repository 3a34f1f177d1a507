//! Decides where the search branches next, and learns from where it fails.
//!
//! Its choices affect only how soon the search ends: any piece at the floor of a valley is a sound one
//! to branch on. Only arithmetic that IEEE 754 defines exactly is used, so that every machine decides alike.

use fastrand::Rng;

use super::model::Model;
use super::state::{DONE, DeadEnd, State};
use crate::greedy::{root, squared};
use crate::instance::Span;

/// Each dead end counts this much more than the one before, so old ones fade.
const BLAME_GROWTH: f64 = 1.005;
/// Blame is scaled down when a single dead end would count this much.
const BLAME_LIMIT: f64 = 1e50;

/// What a lane is good at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Temper {
    /// Targets that leave no slack. Only for those does counting choices pay.
    Tight,
    /// Targets with room to spare.
    Loose,
    /// Proofs, which need one run long enough to exhaust the tree.
    Dogged,
}

/// How to choose among the sections in which a piece can be placed. Blame weighs on each.
#[derive(Clone, Copy)]
enum Focus {
    FewestChoices,
    LeastSlack,
    /// The only focus that is safe when pieces conflict beyond one span.
    LowestFloor,
}

#[derive(Clone)]
pub(super) struct Guide {
    random: Rng,
    temper: Temper,
    focus: Focus,
    /// For each piece, how early it is tried.
    merits: Vec<f64>,
    /// For each section, how often the search has failed there lately.
    blames: Vec<f64>,
    next_blame: f64,
}

impl Guide {
    pub fn new(model: &Model, seed: u64, temper: Temper) -> Self {
        Self {
            random: Rng::with_seed(seed),
            temper,
            focus: Focus::LowestFloor,
            merits: Vec::new(),
            blames: vec![1.0; model.sections],
            next_blame: 1.0,
        }
    }

    /// Draws a new focus and new merits, so that the next run does not repeat the mistakes of the last.
    pub fn vary(&mut self, model: &Model) {
        let is_first = self.merits.is_empty();
        self.focus = if !model.is_plain {
            Focus::LowestFloor
        } else if self.temper == Temper::Tight && !is_first && self.random.bool() {
            Focus::FewestChoices
        } else {
            Focus::LeastSlack
        };

        let mut blame_before = vec![0.0];
        for (section, blame) in self.blames.iter().enumerate() {
            blame_before.push(blame_before[section] + blame);
        }
        let peak = model
            .pieces
            .iter()
            .map(|piece| piece.contention)
            .max()
            .unwrap_or(1) as f64;
        let taste = if is_first { 0 } else { self.random.u32(0..9) };

        self.merits.clear();
        for piece in &model.pieces {
            let length = f64::from(piece.hull.len());
            let size = piece.item.size as f64;
            let blame = (blame_before[piece.hull.end as usize]
                - blame_before[piece.hull.start as usize])
                / blame_before[model.sections];
            let contention = || squared(piece.contention as f64 / peak, 7);
            // Long pieces go first in every taste: once the floor is ragged, they waste the most.
            let merit = match taste {
                0..3 => contention() * length * root(size, 7),
                3..6 => (blame + 1e-3) * root(length, 3) * root(size, 7),
                6..8 => length * root(size, 7),
                _ => contention() * length * size,
            };
            self.merits.push(merit * (1.0 + 0.01 * self.random.f64()));
        }
    }

    pub fn blame(&mut self, DeadEnd(section): DeadEnd) {
        self.blames[section] += self.next_blame;
        self.next_blame *= BLAME_GROWTH;
        if self.next_blame > BLAME_LIMIT {
            for blame in &mut self.blames {
                *blame = (*blame / BLAME_LIMIT).max(1.0 / BLAME_LIMIT);
            }
            self.next_blame /= BLAME_LIMIT;
        }
    }

    pub fn blame_in(&self, span: Span) -> f64 {
        self.blames[span.range()].iter().sum()
    }

    /// A piece of `part` to branch on: one that is not postponed, with no neighbour lower than it.
    pub fn choose(&self, state: &mut State, part: Span) -> Result<usize, DeadEnd> {
        loop {
            let section = self.choose_section(state, part);
            state.work += state.model.members[section].len() as u64;
            let piece = at_floor(state, section)
                .max_by(|&a, &b| {
                    self.precedence(state, a)
                        .total_cmp(&self.precedence(state, b))
                })
                .expect("an unfinished section has a piece at its floor");
            if !state.is_postponed(piece) {
                return Ok(piece);
            }
            state.postpone(piece)?;
        }
    }

    /// A postponed piece comes first: at the floor, it only shows that the floor is out of date.
    fn precedence(&self, state: &State, piece: usize) -> f64 {
        if state.is_postponed(piece) {
            f64::INFINITY
        } else {
            self.merits[piece]
        }
    }

    /// The most urgent section of any valley: a level stretch of floor with none lower beside it.
    ///
    /// A piece at the floor of a valley lies wholly within it, so none of its neighbours is lower.
    /// Any valley will do, and not only the lowest, so the search can go where it fails soonest.
    fn choose_section(&self, state: &mut State, part: Span) -> usize {
        let floors = &state.floors[part.range()];
        let first = part.start as usize;
        let lowest = match self.focus {
            Focus::LowestFloor => floors.iter().copied().min(),
            Focus::FewestChoices | Focus::LeastSlack => None,
        };

        let mut best = 0;
        let mut least_ease = f64::INFINITY;
        let mut work = 2 * floors.len();
        let mut start = 0;
        for level in floors.chunk_by(|a, b| a == b) {
            let floor = level[0];
            let end = start + level.len();
            let is_open = floor != DONE && lowest.is_none_or(|lowest| floor == lowest);
            if is_open
                && (start == 0 || floors[start - 1] > floor)
                && (end == floors.len() || floors[end] > floor)
            {
                for section in first + start..first + end {
                    let ease = self.ease(state, section, &mut work) / self.blames[section];
                    if ease < least_ease {
                        least_ease = ease;
                        best = section;
                    }
                }
            }
            start = end;
        }
        state.work += work as u64;
        best
    }

    /// Lower for a section that is more likely to fail, and so better tried early.
    fn ease(&self, state: &State, section: usize, work: &mut usize) -> f64 {
        let slack = state
            .padded_target
            .saturating_sub(state.brim(section, state.floors[section]));
        *work += 2 + state.model.pinned[section].len();
        match self.focus {
            Focus::FewestChoices => {
                *work += state.model.members[section].len() / 2;
                // With slack, leaving the floor empty is one more choice. A forced move costs no branch.
                let choices = at_floor(state, section).count() + usize::from(slack > 0);
                if choices == 1 { 0.0 } else { choices as f64 }
            }
            Focus::LeastSlack | Focus::LowestFloor => {
                0.01 + slack as f64 / state.padded_target as f64
            }
        }
    }
}

fn at_floor(state: &State, section: usize) -> impl Iterator<Item = usize> {
    let floor = state.floors[section];
    let members = &state.model.members[section];
    members
        .iter()
        .map(|&piece| piece as usize)
        .filter(move |&piece| state.lows[piece] == floor)
}
