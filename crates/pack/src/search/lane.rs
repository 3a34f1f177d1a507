//! One depth-first search with restarts, which can be paused and resumed.
//!
//! A bad early choice can take exponential time to refute, so a run is cut short after some dead
//! ends. The runs grow without bound, so one of them exhausts the tree: the search stays complete.

use super::guide::{Guide, Temper};
use super::model::Model;
use super::state::{DeadEnd, State};
use crate::instance::Span;

/// The dead ends allowed to the shortest run between restarts.
const DEAD_ENDS_PER_RUN: u64 = 50;

/// The answer for one target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Fits,
    CannotFit,
}

/// A piece that was placed, and can still be refused instead.
#[derive(Clone, Copy)]
struct Choice {
    piece: usize,
    part: Span,
    mark: usize,
}

/// Sections whose unplaced pieces conflict with no others.
#[derive(Clone, Copy)]
struct Part {
    span: Span,
    /// How many choices had been made when it came apart. Later ones have no bearing on it.
    depth: usize,
}

#[derive(Clone)]
pub(super) struct Lane<'a> {
    pub state: State<'a>,
    guide: Guide,
    choices: Vec<Choice>,
    agenda: Vec<Part>,
    temper: Temper,
    runs: u64,
    /// The dead ends left to this run. At 0, the next step restarts.
    patience: u64,
}

impl<'a> Lane<'a> {
    pub fn new(model: &'a Model, seed: u64, temper: Temper) -> Self {
        Self {
            state: State::new(model),
            guide: Guide::new(model, seed, temper),
            choices: Vec::new(),
            agenda: Vec::new(),
            temper,
            runs: 0,
            patience: 0,
        }
    }

    /// Searches for a layout within `target`, for about `work`.
    pub fn advance(&mut self, target: u64, work: u64) -> Option<Verdict> {
        if target != self.state.target {
            self.patience = 0;
        }
        let until = self.state.work + work;
        while self.state.work < until {
            // A run that has ended, or was for another target, has no patience left.
            let verdict = if self.patience == 0 {
                self.restart(target)
            } else {
                self.step()
            };
            if verdict.is_some() {
                self.patience = 0;
                return verdict;
            }
        }
        None
    }

    /// Begins a new run. Only the guide's blames carry over, and steer it to where the last one failed.
    fn restart(&mut self, target: u64) -> Option<Verdict> {
        let model = self.state.model;
        self.runs += 1;
        let length = if self.temper == Temper::Dogged {
            1 << self.runs.min(48)
        } else {
            luby(self.runs)
        };
        self.patience = DEAD_ENDS_PER_RUN * length;

        self.choices.clear();
        self.agenda.clear();
        if self.state.reset(target).is_err() {
            return Some(Verdict::CannotFit);
        }

        self.guide.vary(model);
        self.state.work += 16 * model.pieces.len() as u64;
        self.split(Span {
            start: 0,
            end: model.sections as u32,
        });
        None
    }

    /// Places one piece, and backtracks until the state is consistent again.
    fn step(&mut self) -> Option<Verdict> {
        let Some(Part {
            span: mut part,
            depth,
        }) = self.agenda.pop()
        else {
            return Some(Verdict::Fits);
        };
        // The parts solved since this one came apart share no conflict with it. If it fails, no other
        // layout of theirs can help, so their choices are dropped: parts cost their sum, not their product.
        self.choices.truncate(depth);
        self.state.work += 30;

        let mut outcome = self.branch(part);
        while let Err(dead_end) = outcome {
            self.guide.blame(dead_end);
            self.patience = self.patience.saturating_sub(1);
            // With no choice left to refuse, both sides of every branch have failed.
            let Some(choice) = self.choices.pop() else {
                return Some(Verdict::CannotFit);
            };

            // Parts that came apart after that choice are joined again by undoing it.
            let made = self.choices.len();
            while self.agenda.pop_if(|part| part.depth > made).is_some() {}
            self.state.undo(choice.mark);
            part = choice.part;
            outcome = self.state.refuse(choice.piece);
        }
        self.split(part);
        None
    }

    /// Tries placing a piece first: that leads toward a layout, and refusing it is left for a failure.
    fn branch(&mut self, part: Span) -> Result<(), DeadEnd> {
        let piece = self.guide.choose(&mut self.state, part)?;
        self.choices.push(Choice {
            piece,
            part,
            mark: self.state.mark(),
        });
        self.state.place(piece)
    }

    /// Puts the independent parts of `span` on the agenda, with the one that fails most on top.
    fn split(&mut self, span: Span) {
        let first = self.agenda.len();
        let mut start = span.start;
        for tied in self.state.ties[span.range()].chunk_by(|_, &ties| ties > 0) {
            let end = start + tied.len() as u32;
            if self.state.remaining[start as usize] > 0 {
                self.agenda.push(Part {
                    span: Span { start, end },
                    depth: self.choices.len(),
                });
            }
            start = end;
        }

        // A part that cannot fit is best found before work goes into the others.
        // Sums of blame are positive, so their bits sort as they do.
        self.agenda[first..].sort_by_cached_key(|part| self.guide.blame_in(part.span).to_bits());
    }
}

/// Term `index` of 1, 1, 2, 1, 1, 2, 4, ...: the restart schedule of Luby, Sinclair and Zuckerman.
fn luby(mut index: u64) -> u64 {
    while !(index + 1).is_power_of_two() {
        index -= (1 << index.ilog2()) - 1;
    }
    index.div_ceil(2)
}
