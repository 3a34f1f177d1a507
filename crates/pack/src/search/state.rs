//! A partial layout, what follows from it, and how to take it back.
//!
//! If any layout fits, then so does one with the least sum of size times offset, and in that one
//! no piece could drop. Every deduction here holds for such layouts, which keeps the search complete.
//!
//! The search builds from the bottom up. It takes a piece that no neighbour can lie below, and either
//! [places](State::place) it at its lowest offset or [refuses](State::refuse) it that offset. Both
//! only ever raise the lowest offsets of the others, until a piece or a section no longer fits.

use super::model::{Model, Piece};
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

/// An entry of the trail: the values that a change overwrote.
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
    /// A count of elementary operations. It stands in for the clock, so that results can be repeated.
    pub work: u64,
}

impl<'a> State<'a> {
    pub fn new(model: &'a Model) -> Self {
        let lows: Vec<u64> = (0..model.pieces.len())
            .map(|piece| model.settle(piece, 0))
            .collect();
        let mut footings = Vec::with_capacity(lows.len());
        for &rest in &lows {
            footings.push(Footing {
                rest,
                postponed: false,
            });
        }

        let mut floors = vec![DONE; model.sections];
        let mut witnesses = vec![0; model.sections];
        for section in 0..model.sections {
            for &piece in &model.members[section] {
                if lows[piece as usize] < floors[section] {
                    floors[section] = lows[piece as usize];
                    witnesses[section] = piece;
                }
            }
        }

        let mut state = Self {
            model,
            target: 0,
            padded_target: 0,
            footings,
            offsets: vec![0; lows.len()],
            lows,
            floors,
            witnesses,
            remaining: vec![0; model.sections],
            ties: vec![0; model.sections],
            trail: Vec::new(),
            work: 0,
        };
        for piece in 0..model.pieces.len() {
            state.put_back(piece);
        }
        state
    }

    /// Starts afresh, with a new height to stay within.
    pub fn reset(&mut self, target: u64) -> Result<(), DeadEnd> {
        self.undo(0);
        self.target = target;
        self.padded_target = target.next_multiple_of(self.model.unit);
        self.work += (self.lows.len() + self.floors.len()) as u64;

        for (piece, &low) in self.lows.iter().enumerate() {
            self.check_piece(piece, low)?;
        }
        for (section, &floor) in self.floors.iter().enumerate() {
            self.check_section(section, floor)?;
        }
        Ok(())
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
                } => {
                    self.lows[piece as usize] = low;
                    self.footings[piece as usize] = footing;
                }
                Change::Floor {
                    section,
                    floor,
                    witness,
                } => {
                    self.floors[section as usize] = floor;
                    self.witnesses[section as usize] = witness;
                }
                Change::Placed { piece } => self.put_back(piece as usize),
            }
        }
    }

    /// Counts `piece` as unplaced in `remaining` and `ties`.
    fn put_back(&mut self, piece: usize) {
        let Piece {
            padded,
            extended_hull,
            ..
        } = self.model.pieces[piece];
        for span in &self.model.spans[piece] {
            for bytes in &mut self.remaining[span.range()] {
                *bytes += padded;
            }
        }
        for ties in &mut self.ties[extended_hull.range()][1..] {
            *ties += 1;
        }
    }

    /// The reverse of [`put_back`](Self::put_back).
    fn take_out(&mut self, piece: usize) {
        let Piece {
            padded,
            extended_hull,
            ..
        } = self.model.pieces[piece];
        for span in &self.model.spans[piece] {
            for bytes in &mut self.remaining[span.range()] {
                *bytes -= padded;
            }
        }
        for ties in &mut self.ties[extended_hull.range()][1..] {
            *ties -= 1;
        }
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
        self.lows[piece] = low;
        self.footings[piece] = footing;
    }

    pub fn is_postponed(&self, piece: usize) -> bool {
        self.footings[piece].postponed
    }

    /// Fixes `piece` at its low. No neighbour may have a lower one, so all of them go above it.
    pub fn place(&mut self, piece: usize) -> Result<(), DeadEnd> {
        let model = self.model;
        let offset = self.lows[piece];
        let mut touched = model.pieces[piece].hull;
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

        for &other in &model.neighbours[piece] {
            let other = other as usize;
            let old = self.footings[other];
            // It is placed, or something placed holds it higher already.
            if old.rest >= top {
                continue;
            }

            let rest = model.settle(other, top);
            let low = rest.max(self.lows[other]);
            // Directly on `piece` it could swap with it, into the place that was ruled out for it.
            // So a stack of pieces with one lifetime is tried in one order, and not in every one.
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

    /// Records that `piece` does not lie at its low.
    ///
    /// Then neither do its twins, since one that did could trade names with it. Without this rule, a
    /// failure among `n` equal pieces would be found again for each of them.
    pub fn refuse(&mut self, piece: usize) -> Result<(), DeadEnd> {
        let model = self.model;
        let refused = &model.pieces[piece];
        let low = self.lows[piece];
        // Twins share all their sections, so the members of any one include them all, and `piece` itself.
        for &other in &model.members[refused.hull.start as usize] {
            let other = other as usize;
            let candidate = &model.pieces[other];
            if self.lows[other] == low
                && candidate.shape == refused.shape
                && candidate.item == refused.item
            {
                self.postpone(other)?;
            }
        }
        Ok(())
    }

    /// Lifts `piece` onto the lowest neighbour that could keep it from dropping to its rest.
    ///
    /// It does not lie at its rest and cannot drop, so an unplaced neighbour must take some of the
    /// bytes there, and it lies above that one. This skips every offset in between at once.
    pub fn postpone(&mut self, piece: usize) -> Result<(), DeadEnd> {
        let model = self.model;
        let rest = self.footings[piece].rest;
        let hull = model.pieces[piece].hull;
        let size = model.pieces[piece].item.size;
        self.work += model.neighbours[piece].len() as u64;

        let mut support = u64::MAX;
        for &other in &model.neighbours[piece] {
            let low = self.lows[other as usize];
            if low < rest + size {
                support = support.min(low + model.pieces[other as usize].item.size);
            }
        }
        if support == u64::MAX {
            return Err(DeadEnd(hull.start as usize));
        }

        let low = model.settle(piece, support).max(self.lows[piece]);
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

    /// Brings the floors of `span` up to date, and checks each section whose witness has risen.
    fn raise_floors(&mut self, span: Span) -> Result<(), DeadEnd> {
        self.work += u64::from(span.len());
        for section in span.range() {
            let old = self.floors[section];
            let witness = self.witnesses[section];
            // The witness spares most sections a scan of their members.
            if self.lows[witness as usize] == old || old == DONE {
                continue;
            }

            let mut floor = DONE;
            let mut lowest = witness;
            for &piece in &self.model.members[section] {
                self.work += 1;
                if self.lows[piece as usize] < floor {
                    floor = self.lows[piece as usize];
                    lowest = piece;
                    // Lows only rise, so nothing is below the old floor.
                    if floor == old {
                        break;
                    }
                }
            }

            self.work += 2 + self.model.pinned[section].len() as u64;
            self.check_section(section, floor)?;
            self.trail.push(Change::Floor {
                section: section as u32,
                floor: old,
                witness,
            });
            self.floors[section] = floor;
            self.witnesses[section] = lowest;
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
        for pinned in &self.model.pinned[section] {
            if pinned.end <= floor {
                continue;
            }
            if pinned.start >= brim {
                break;
            }
            brim += pinned.end - pinned.start.max(floor);
        }
        brim
    }

    /// The unplaced pieces of a section all conflict, and none lies below its floor, so they must fit
    /// between that and the target. This finds a dead end as soon as the bytes wasted beneath the floor
    /// exceed the section's slack, long before any one piece sticks out.
    fn check_section(&self, section: usize, floor: u64) -> Result<(), DeadEnd> {
        let excess = self.brim(section, floor).saturating_sub(self.target);
        if floor == DONE || excess == 0 {
            return Ok(());
        }

        // The brim counts every piece as padded, but the highest needs no padding.
        if excess < self.model.unit {
            for &member in &self.model.members[section] {
                let piece = &self.model.pieces[member as usize];
                if self.lows[member as usize] != DONE && piece.padded - piece.item.size >= excess {
                    return Ok(());
                }
            }
        }
        Err(DeadEnd(section))
    }
}
