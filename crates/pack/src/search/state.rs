//! A partial layout, what follows from it, and how to take it back.
//!
//! If any layout fits, then so does one with the least sum of size times offset, and in that one
//! no piece could drop. Every deduction here holds for such layouts, which keeps the search complete.

use super::model::Model;
use crate::instance::Span;

/// Above every real offset: marks a placed piece, and a section with nothing left to place.
pub(super) const DONE: u64 = u64::MAX / 2;

/// The section in which it turned out that no layout can follow.
pub(super) struct DeadEnd(pub usize);

/// What is known of an unplaced piece, beside its lowest possible offset.
#[derive(Clone, Copy)]
struct Footing {
    /// The lowest offset above all its placed neighbours.
    rest: u64,
    /// It does not lie at `rest`, so some unplaced neighbour must come beneath it.
    postponed: bool,
}

#[derive(Clone, Copy)]
enum Change {
    Piece {
        piece: u32,
        low: u64,
        footing: Footing,
    },
    Floor {
        section: u32,
        floor: u64,
        witness: u32,
    },
    Placed {
        piece: u32,
    },
}

#[derive(Clone)]
pub(super) struct State<'a> {
    pub model: &'a Model,
    /// The height to stay within.
    pub target: u64,
    /// The same, rounded up to the common alignment.
    pub padded_target: u64,
    /// For each piece, its lowest possible offset.
    pub lows: Vec<u64>,
    footings: Vec<Footing>,
    /// For each placed piece, its offset.
    pub offsets: Vec<u64>,
    /// For each section, the lowest of its pieces' `lows`.
    pub floors: Vec<u64>,
    /// For each section, a piece whose low is the floor. While that stays so, the floor is current.
    witnesses: Vec<u32>,
    /// For each section, the padded bytes left to place.
    pub remaining: Vec<u64>,
    /// For each section, the unplaced pieces that tie it to the one before.
    pub ties: Vec<u32>,
    trail: Vec<Change>,
    pub work: u64,
}

impl<'a> State<'a> {
    pub fn new(model: &'a Model) -> Self {
        let lows: Vec<u64> = (0..model.pieces.len())
            .map(|piece| model.settle(piece, 0))
            .collect();
        let lowest = |section: usize| {
            model.members[section]
                .iter()
                .map(|&piece| (lows[piece as usize], piece))
                .min_by_key(|lowest| lowest.0)
        };
        let (floors, witnesses) = (0..model.sections)
            .map(|section| lowest(section).unwrap_or((DONE, 0)))
            .unzip();
        let mut state = Self {
            model,
            target: 0,
            padded_target: 0,
            footings: lows
                .iter()
                .map(|&rest| Footing {
                    rest,
                    postponed: false,
                })
                .collect(),
            offsets: vec![0; lows.len()],
            lows,
            floors,
            witnesses,
            remaining: vec![0; model.sections],
            ties: vec![0; model.sections],
            trail: Vec::new(),
            work: 0,
        };
        (0..model.pieces.len()).for_each(|piece| state.put_back(piece));
        state
    }

    /// Starts afresh, with a new height to stay within.
    pub fn reset(&mut self, target: u64) -> Result<(), DeadEnd> {
        self.undo(0);
        (self.target, self.padded_target) = (target, target.next_multiple_of(self.model.unit));
        self.work += (self.lows.len() + self.floors.len()) as u64;
        (0..self.lows.len()).try_for_each(|piece| self.check_piece(piece, self.lows[piece]))?;
        (0..self.floors.len())
            .try_for_each(|section| self.check_section(section, self.floors[section]))
    }

    /// A point to [`undo`](Self::undo) to.
    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    pub fn undo(&mut self, mark: usize) {
        while self.trail.len() > mark
            && let Some(change) = self.trail.pop()
        {
            match change {
                Change::Piece {
                    piece,
                    low,
                    footing,
                } => (self.lows[piece as usize], self.footings[piece as usize]) = (low, footing),
                Change::Floor {
                    section,
                    floor,
                    witness,
                } => {
                    (
                        self.floors[section as usize],
                        self.witnesses[section as usize],
                    ) = (floor, witness)
                }
                Change::Placed { piece } => self.put_back(piece as usize),
            }
        }
    }

    fn put_back(&mut self, piece: usize) {
        let (padded, reach) = (
            self.model.pieces[piece].padded,
            self.model.pieces[piece].reach,
        );
        for span in &self.model.spans[piece] {
            self.remaining[span.range()]
                .iter_mut()
                .for_each(|bytes| *bytes += padded);
        }
        self.ties[reach.range()][1..]
            .iter_mut()
            .for_each(|ties| *ties += 1);
    }

    fn take_out(&mut self, piece: usize) {
        let (padded, reach) = (
            self.model.pieces[piece].padded,
            self.model.pieces[piece].reach,
        );
        for span in &self.model.spans[piece] {
            self.remaining[span.range()]
                .iter_mut()
                .for_each(|bytes| *bytes -= padded);
        }
        self.ties[reach.range()][1..]
            .iter_mut()
            .for_each(|ties| *ties -= 1);
        self.trail.push(Change::Placed {
            piece: piece as u32,
        });
    }

    fn update(&mut self, piece: usize, low: u64, footing: Footing) {
        self.trail.push(Change::Piece {
            piece: piece as u32,
            low: self.lows[piece],
            footing: self.footings[piece],
        });
        (self.lows[piece], self.footings[piece]) = (low, footing);
    }

    pub fn is_postponed(&self, piece: usize) -> bool {
        self.footings[piece].postponed
    }

    /// Fixes `piece` at its low. No neighbour may have a lower one, so all of them go above it.
    pub fn place(&mut self, piece: usize) -> Result<(), DeadEnd> {
        let model = self.model;
        let (offset, mut touched) = (self.lows[piece], model.pieces[piece].hull);
        let top = offset + model.pieces[piece].item.size;
        self.offsets[piece] = offset;
        self.update(
            piece,
            DONE,
            Footing {
                rest: DONE,
                postponed: false,
            },
        );
        self.take_out(piece);
        self.work += model.neighbours[piece].len() as u64 + u64::from(touched.len());
        for other in model.neighbours[piece].iter().map(|&other| other as usize) {
            let old = self.footings[other];
            if old.rest >= top {
                continue;
            }
            let rest = model.settle(other, top);
            let low = rest.max(self.lows[other]);
            // Directly on `piece` it could swap with it, into the place that was ruled out for it.
            let is_mirror =
                old.postponed && old.rest == offset && rest == top && model.can_swap(piece, other);
            self.check_piece(other, low)?;
            self.update(
                other,
                low,
                Footing {
                    rest,
                    postponed: low > rest || is_mirror,
                },
            );
            touched = touched.hull(model.pieces[other].hull);
            self.work += 3 + model.obstacles[other].len() as u64 / 2;
        }
        self.raise_floors(touched)
    }

    /// Records that `piece` does not lie at its low. Then neither do its twins.
    pub fn refuse(&mut self, piece: usize) -> Result<(), DeadEnd> {
        let (model, refused) = (self.model, &self.model.pieces[piece]);
        let low = self.lows[piece];
        for other in model.members[refused.hull.start as usize]
            .iter()
            .map(|&other| other as usize)
        {
            if self.lows[other] == low
                && (model.pieces[other].shape, model.pieces[other].item)
                    == (refused.shape, refused.item)
            {
                self.postpone(other)?;
            }
        }
        Ok(())
    }

    /// Lifts `piece` onto the lowest neighbour that could keep it from dropping to its rest.
    pub fn postpone(&mut self, piece: usize) -> Result<(), DeadEnd> {
        let (model, rest) = (self.model, self.footings[piece].rest);
        let (hull, size) = (model.pieces[piece].hull, model.pieces[piece].item.size);
        self.work += model.neighbours[piece].len() as u64;
        let supports = model.neighbours[piece]
            .iter()
            .map(|&other| other as usize)
            .filter(|&other| self.lows[other] < rest + size);
        let support = supports
            .map(|other| self.lows[other] + model.pieces[other].item.size)
            .min();
        let low = model
            .settle(piece, support.ok_or(DeadEnd(hull.start as usize))?)
            .max(self.lows[piece]);
        self.check_piece(piece, low)?;
        self.update(
            piece,
            low,
            Footing {
                rest,
                postponed: true,
            },
        );
        self.raise_floors(hull)
    }

    fn raise_floors(&mut self, span: Span) -> Result<(), DeadEnd> {
        self.work += u64::from(span.len());
        for section in span.range() {
            let (old, witness) = (self.floors[section], self.witnesses[section]);
            if self.lows[witness as usize] == old || old == DONE {
                continue;
            }
            let mut lowest = (DONE, witness);
            for &piece in &self.model.members[section] {
                self.work += 1;
                if self.lows[piece as usize] < lowest.0 {
                    lowest = (self.lows[piece as usize], piece);
                    if lowest.0 == old {
                        break;
                    }
                }
            }
            self.work += 2 + self.model.pinned[section].len() as u64;
            self.check_section(section, lowest.0)?;
            self.trail.push(Change::Floor {
                section: section as u32,
                floor: old,
                witness,
            });
            (self.floors[section], self.witnesses[section]) = lowest;
        }
        Ok(())
    }

    fn check_piece(&self, piece: usize, low: u64) -> Result<(), DeadEnd> {
        let piece = &self.model.pieces[piece];
        if low + piece.item.size <= self.target {
            Ok(())
        } else {
            Err(DeadEnd(piece.hull.start as usize))
        }
    }

    /// The lowest that the remaining pieces of `section` could end, were they poured in from `floor`.
    pub fn brim(&self, section: usize, floor: u64) -> u64 {
        let mut brim = floor + self.remaining[section];
        for pinned in self.model.pinned[section]
            .iter()
            .filter(|pinned| pinned.end > floor)
        {
            if pinned.start >= brim {
                break;
            }
            brim += pinned.end - pinned.start.max(floor);
        }
        brim
    }

    fn check_section(&self, section: usize, floor: u64) -> Result<(), DeadEnd> {
        let excess = self.brim(section, floor).saturating_sub(self.target);
        // The highest piece needs no padding.
        let is_spared = |&piece: &u32| {
            let spared = self.model.pieces[piece as usize].padded
                - self.model.pieces[piece as usize].item.size;
            self.lows[piece as usize] != DONE && spared >= excess
        };
        let fits = floor == DONE
            || excess == 0
            || (excess < self.model.unit && self.model.members[section].iter().any(is_spared));
        if fits { Ok(()) } else { Err(DeadEnd(section)) }
    }
}
