//! Local improvement: rearranges the items around the highest one, again and again.

mod cone;
mod index;
mod window;

use std::collections::BinaryHeap;

use fastrand::Rng;

use crate::context::Context;
use crate::instance::{Instance, Layout};
use crate::search::Aim;
use index::TimeIndex;
use window::Window;

/// How many items a window frees: the first number, doubled after each failure up to the second.
const WINDOW_ITEMS: (usize, usize) = (32, 512);
/// How many cones are tried at once, and so how many threads can help.
const CONES_PER_ROUND: u64 = 8;

/// Cones may fail for this many times as long as windows.
const CONE_SHARE: u64 = 8;

/// Items with their new offsets.
type Moves = Vec<(u32, u64)>;

struct Attempt {
    moves: Option<Moves>,
    work: u64,
}

pub(crate) struct Repair<'a> {
    instance: &'a Instance,
    index: TimeIndex,
    /// Whether the skyline pass, which cones rely on, suits the instance.
    has_cones: bool,
    /// The work that cones and windows have each done since they last gained anything.
    fruitless: [u64; 2],
    /// The work that the last cone took.
    cone_work: u64,
    window_items: usize,
    random: Rng,
}

impl<'a> Repair<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        let has_cones = instance.conflicts.is_none();
        Self {
            instance,
            index: TimeIndex::new(instance),
            has_cones,
            fruitless: [0; 2],
            cone_work: u64::MAX,
            window_items: WINDOW_ITEMS.0,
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
        let mut has_moved = false;
        let items = &self.instance.items;
        let top = |item: u32, offset: u64| (offset + items[item as usize].size, item);
        let tops = self
            .instance
            .movable()
            .map(|item| top(item as u32, layout.offsets[item]));
        let mut too_high: BinaryHeap<(u64, u32)> =
            tops.filter(|&(top, _)| top > aim.goal()).collect();
        while let Some(&(height, highest)) = too_high.peek() {
            if top(highest, layout.offsets[highest as usize]).0 != height {
                too_high.pop();
                continue;
            }
            context.report(height);
            if aim.is_settled(height) || !context.allows(until) {
                break;
            }
            for (item, offset) in self
                .lower(highest, &layout.offsets, aim, until, context)
                .unwrap_or_default()
            {
                (layout.offsets[item as usize], has_moved) = (offset, true);
                too_high.extend(Some(top(item, offset)).filter(|&(top, _)| top > aim.goal()));
            }
        }
        *layout = self.instance.layout(std::mem::take(&mut layout.offsets));
        has_moved
    }

    /// Cones gain more often, so windows get their turn only after cones have failed for longer.
    fn lower(
        &mut self,
        highest: u32,
        offsets: &[u64],
        aim: &mut Aim,
        until: u64,
        context: &mut Context,
    ) -> Option<Moves> {
        let [cones, windows] = self.fruitless;
        let by_window = !self.has_cones || cones / CONE_SHARE > windows;
        let before = context.work();
        let moves = if by_window {
            self.try_window(highest, offsets, aim, until, context)
        } else {
            self.try_cones(highest, offsets, until, context)
        };
        let fruitless = &mut self.fruitless[usize::from(by_window)];
        *fruitless = if moves.is_some() {
            0
        } else {
            *fruitless + context.work() - before
        };
        tracing::trace!(
            highest,
            by_window,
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
        attempts
            .iter()
            .for_each(|attempt| context.spend(attempt.work));
        self.cone_work = attempts
            .iter()
            .map(|attempt| attempt.work)
            .fold(1, u64::max);
        attempts.into_iter().find_map(|attempt| attempt.moves)
    }

    fn try_window(
        &mut self,
        highest: u32,
        offsets: &[u64],
        aim: &mut Aim,
        until: u64,
        context: &mut Context,
    ) -> Option<Moves> {
        let window = Window::new(
            self.instance,
            &self.index,
            highest,
            self.window_items,
            &mut self.random,
        );
        let moves = window.lower(self.instance, offsets, aim.goal(), until, context);
        if moves.is_none() {
            aim.floor = window
                .floor(self.instance, offsets, aim.goal(), until, context)
                .unwrap_or(aim.floor);
            self.window_items = if self.window_items < WINDOW_ITEMS.1 {
                2 * self.window_items
            } else {
                WINDOW_ITEMS.0
            };
        }
        moves
    }
}
