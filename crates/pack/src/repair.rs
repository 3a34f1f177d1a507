//! Lowers a layout that is too large to search whole, one stretch of time after another.
//!
//! The items around the highest point are searched as a small problem in which all others are pinned.

use std::collections::BinaryHeap;

use fastrand::Rng;

use crate::context::Context;
use crate::instance::{Instance, Layout, Span};
use crate::search::{Aim, Model, Search};

/// How many items the first window frees. It doubles after each failure, up to the second number.
const WINDOW_ITEMS: (usize, usize) = (64, 2048);
/// A window is left after this many times its model's cost without progress.
const PATIENCE: u64 = 24;
/// Items are skipped in blocks of this many when looking for those in a span.
const BLOCK: usize = 256;

pub(crate) struct Repair<'a> {
    instance: &'a Instance,
    grain: u64,
    /// The items that hold bytes, by first section.
    by_start: Vec<(Span, u32)>,
    /// For each block of `by_start`, the latest end.
    block_ends: Vec<u32>,
    window_items: usize,
    random: Rng,
}

impl<'a> Repair<'a> {
    pub fn new(instance: &'a Instance, grain: u64) -> Self {
        let hulls = (0..instance.len()).map(|item| (instance.hull(item), item as u32));
        let mut by_start: Vec<(Span, u32)> = hulls.filter(|(hull, _)| hull.len() > 0).collect();
        by_start.sort_unstable();
        let block_ends = by_start
            .chunks(BLOCK)
            .map(|block| block.iter().map(|(hull, _)| hull.end).fold(0, u32::max))
            .collect();
        Self {
            instance,
            grain,
            by_start,
            block_ends,
            window_items: WINDOW_ITEMS.0,
            random: Rng::with_seed(0),
        }
    }

    /// Works until `layout` is no higher than `goal`, or the count of work reaches `until`.
    pub fn run(&mut self, layout: &mut Layout, goal: u64, until: u64, context: &mut Context) {
        let instance = self.instance;
        let top =
            |offsets: &[u64], item: u32| (offsets[item as usize] + instance.items[item as usize].size, item);
        let tops = instance.movable().map(|item| top(&layout.offsets, item as u32));
        let mut too_high: BinaryHeap<(u64, u32)> = tops.filter(|&(top, _)| top > goal).collect();
        while let Some(&(height, highest)) = too_high.peek() {
            if top(&layout.offsets, highest).0 != height {
                too_high.pop();
                continue;
            }
            context.report(height);
            if !context.allows(until) {
                break;
            }
            let free = self.window(highest);
            if self.lower(&free, &mut layout.offsets, goal, until, context) {
                too_high.extend(
                    free.iter().map(|&item| top(&layout.offsets, item)).filter(|&(top, _)| top > goal),
                );
            } else {
                self.window_items =
                    if self.window_items < WINDOW_ITEMS.1 { 2 * self.window_items } else { WINDOW_ITEMS.0 };
            }
        }
        *layout = instance.layout(std::mem::take(&mut layout.offsets));
    }

    /// `highest` and the movable items that start nearest to it and end nearby, sorted.
    fn window(&mut self, highest: u32) -> Vec<u32> {
        let hull = self.instance.hull(highest as usize);
        let moment = self.random.u32(hull.start..hull.end);
        let middle = self.by_start.partition_point(|(hull, _)| hull.start <= moment);
        let near = &self.by_start
            [middle.saturating_sub(self.window_items)..self.by_start.len().min(middle + self.window_items)];
        let mut near: Vec<_> = near
            .iter()
            .filter(|&&(_, item)| self.instance.items[item as usize].pin.is_none() && item != highest)
            .collect();
        near.sort_by_key(|(hull, _)| hull.start.abs_diff(moment).max(moment.abs_diff(hull.end - 1)));
        let mut free: Vec<u32> =
            near.iter().take(self.window_items).map(|&&(_, item)| item).chain([highest]).collect();
        free.sort_unstable();
        free
    }

    /// `free` and all that they may conflict with, sorted.
    fn surroundings(&self, free: &[u32]) -> Vec<u32> {
        let mut members = free.to_vec();
        if let Some(conflicts) = &self.instance.conflicts {
            members.extend(free.iter().flat_map(|&item| &conflicts[item as usize]));
        } else if let Some(span) =
            free.iter().map(|&item| self.instance.hull(item as usize)).reduce(Span::hull)
        {
            let started = &self.by_start[..self.by_start.partition_point(|(hull, _)| hull.start < span.end)];
            let blocks = started.chunks(BLOCK).zip(&self.block_ends).filter(|&(_, &end)| end > span.start);
            members.extend(
                blocks
                    .flat_map(|(block, _)| block)
                    .filter(|(hull, _)| hull.overlaps(span))
                    .map(|&(_, item)| item),
            );
        }
        members.sort_unstable();
        members.dedup();
        members
    }

    /// Tries to lower the highest of `free`, moving only them.
    fn lower(
        &mut self,
        free: &[u32],
        offsets: &mut [u64],
        goal: u64,
        until: u64,
        context: &mut Context,
    ) -> bool {
        let members = self.surroundings(free);
        let mut local: Vec<u64> = members.iter().map(|&item| offsets[item as usize]).collect();
        let mut window = self.instance.subset(&members);
        for ((item, member), &offset) in window.items.iter_mut().zip(&members).zip(&local) {
            item.pin = free.binary_search(member).is_err().then_some(offset);
        }
        let cost = Model::cost(&window);
        context.spend(100 * members.len() as u64);
        if cost > Model::MAX_COST || context.after(cost) > until {
            return false;
        }
        context.spend(cost);
        let model = Model::new(&window);
        let mut search = Search::new(&model, self.grain, self.random.u32(..).into());
        let (before, mut aim) = (model.height(&local), Aim { floor: goal, capacity: None });
        let (mut height, mut give_up) = (before, until.min(context.after(PATIENCE * cost)));
        while !aim.is_settled(height) && context.allows(give_up) {
            let lower = search.round(&mut local, &mut aim, give_up, context);
            if std::mem::replace(&mut height, lower) > lower {
                give_up = give_up.max(until.min(context.after(PATIENCE * cost / 4)));
            }
        }
        tracing::debug!(items = free.len(), before, height, "searched a window");
        members.iter().zip(local).for_each(|(&item, offset)| offsets[item as usize] = offset);
        height < before
    }
}
