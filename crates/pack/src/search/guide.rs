//! Decides where the search branches next, and learns from where it fails.
//!
//! Only arithmetic that IEEE 754 defines exactly is used, so that every machine decides alike.

use fastrand::Rng;

use super::model::Model;
use super::state::{DONE, DeadEnd, State};
use crate::greedy::{root, squared};
use crate::instance::Span;

/// Each dead end counts this much more than the one before, so old ones fade.
const BLAME_GROWTH: f64 = 1.005;
/// Blame is scaled down when a single dead end would count this much.
const BLAME_LIMIT: f64 = 1e50;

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
    /// Whether its targets leave no slack. Only then does counting choices pay.
    is_tight: bool,
    focus: Focus,
    /// For each piece, how early it is tried.
    merits: Vec<f64>,
    /// For each section, how often the search has failed there lately.
    blames: Vec<f64>,
    next_blame: f64,
}

impl Guide {
    pub fn new(model: &Model, seed: u64, is_tight: bool) -> Self {
        Self {
            random: Rng::with_seed(seed),
            is_tight,
            focus: Focus::LowestFloor,
            merits: Vec::new(),
            blames: vec![1.0; model.sections],
            next_blame: 1.0,
        }
    }

    /// Draws new tastes for the next run.
    pub fn vary(&mut self, model: &Model) {
        let is_first = self.merits.is_empty();
        self.focus = if !model.is_plain {
            Focus::LowestFloor
        } else if self.is_tight && !is_first && self.random.bool() {
            Focus::FewestChoices
        } else {
            Focus::LeastSlack
        };
        let mut blame_before = vec![0.0];
        self.blames
            .iter()
            .for_each(|blame| blame_before.push(blame_before[blame_before.len() - 1] + blame));
        let peak = model
            .pieces
            .iter()
            .map(|piece| piece.contention)
            .max()
            .unwrap_or(1) as f64;
        let taste = if is_first { 0 } else { self.random.u32(0..9) };
        self.merits.clear();
        for piece in &model.pieces {
            let (length, size) = (f64::from(piece.hull.len()), piece.item.size as f64);
            let blame = (blame_before[piece.hull.end as usize]
                - blame_before[piece.hull.start as usize])
                / blame_before[model.sections];
            let contention = || squared(piece.contention as f64 / peak, 7);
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
            self.blames
                .iter_mut()
                .for_each(|blame| *blame = (*blame / BLAME_LIMIT).max(1.0 / BLAME_LIMIT));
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
            // A postponed piece at the floor only shows that the floor is out of date.
            let rank = |&piece: &usize| {
                if state.is_postponed(piece) {
                    f64::INFINITY
                } else {
                    self.merits[piece]
                }
            };
            let piece = at_floor(state, section)
                .max_by(|a, b| rank(a).total_cmp(&rank(b)))
                .expect("an unfinished section has a piece at its floor");
            if !state.is_postponed(piece) {
                return Ok(piece);
            }
            state.postpone(piece)?;
        }
    }

    /// The most urgent section of any valley: a level stretch of floor with none lower beside it.
    fn choose_section(&self, state: &mut State, part: Span) -> usize {
        let floors = &state.floors[part.range()];
        let lowest = match self.focus {
            Focus::LowestFloor => floors.iter().copied().min(),
            _ => None,
        };
        let (mut best, mut start, mut work) = ((f64::INFINITY, 0), 0, 2 * floors.len());
        for level in floors.chunk_by(|a, b| a == b) {
            let (floor, end) = (level[0], start + level.len());
            let is_wall = |index: Option<usize>| {
                index
                    .and_then(|index| floors.get(index))
                    .is_none_or(|&other| other > floor)
            };
            if floor != DONE
                && lowest.is_none_or(|lowest| floor == lowest)
                && is_wall(start.checked_sub(1))
                && is_wall(Some(end))
            {
                for section in part.start as usize + start..part.start as usize + end {
                    let ease = self.ease(state, section, &mut work) / self.blames[section];
                    if ease < best.0 {
                        best = (ease, section);
                    }
                }
            }
            start = end;
        }
        state.work += work as u64;
        best.1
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
    let (floor, members) = (state.floors[section], &state.model.members[section]);
    members
        .iter()
        .map(|&piece| piece as usize)
        .filter(move |&piece| state.lows[piece] == floor)
}
