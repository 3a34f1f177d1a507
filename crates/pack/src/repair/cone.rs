//! Lifts off everything above some point, and stacks it again in a new order.
//!
//! What rests on a short stretch of time widens upward like a cone. Nothing else lies above any of
//! it, so the skyline pass can rebuild it on the outline of what remains.

use fastrand::Rng;

use super::attempt::Attempt;
use super::index::TimeIndex;
use crate::context::Context;
use crate::greedy::{Pressure, SKYLINE_WORK_PER_ITEM, skyline};
use crate::instance::{Instance, Span};

/// The work of finding and sorting one item near the cone.
const WORK_PER_CANDIDATE: u64 = 30;

/// Tries to bring `highest`, and all that is lifted with it, below its present top.
pub(super) fn restack(
    instance: &Instance,
    index: &TimeIndex,
    offsets: &[u64],
    highest: usize,
    random: &mut Rng,
    context: &Context,
) -> Attempt {
    let hull = instance.hull(highest);
    let top = offsets[highest] + instance.items[highest].size;
    let moment = random.u32(hull.start..hull.end);
    // Waste anywhere beneath the top may be to blame, but lifting less keeps more of what is good.
    let cut = if random.bool() {
        0
    } else {
        random.u64(0..=offsets[highest])
    };
    let tip = Span {
        start: moment,
        end: moment + 1,
    };
    let cone = Cone::new(instance, index, offsets, tip, cut);

    let lifted = cone.instance(instance);
    let ground = cone.ground(instance, offsets);
    let brims: Vec<u64> = ground
        .iter()
        .zip(&lifted.loads)
        .map(|(ground, load)| ground + load)
        .collect();
    let mut work = cone.work + 10 * brims.len() as u64;
    // No order can stack a section lower than its bytes reach.
    if brims.iter().any(|&brim| brim >= top) || context.is_stopped() {
        return Attempt { moves: None, work };
    }

    work += SKYLINE_WORK_PER_ITEM * lifted.len() as u64;
    let order = Pressure::draw(random).order(&lifted, &brims, random);
    let mut placed = 0;
    let go_on = |end| {
        placed += 1;
        end < top && (placed % 1024 != 0 || !context.is_stopped())
    };
    let moves = skyline(&lifted, &order, &ground, go_on)
        .map(|new| cone.lifted.iter().map(|&(_, item)| item).zip(new).collect());
    Attempt { moves, work }
}

struct Cone {
    /// The hull of all that is lifted.
    span: Span,
    lifted: Vec<(Span, u32)>,
    /// The items near the cone that stay.
    beneath: Vec<(Span, u32)>,
    work: u64,
}

impl Cone {
    /// Lifts the items that meet `tip` from offset `cut` up, and whatever may rest on them.
    fn new(instance: &Instance, index: &TimeIndex, offsets: &[u64], tip: Span, cut: u64) -> Self {
        let mut known = tip;
        let mut work = 0;
        loop {
            let margin = 8 * known.len().min(u32::MAX / 16);
            let searched = Span {
                start: known.start.saturating_sub(margin),
                end: (instance.loads.len() as u32).min(known.end + margin),
            };
            let mut near: Vec<(u64, u32, Span)> = index
                .overlapping(searched)
                .map(|(hull, item)| (offsets[item as usize], item, hull))
                .collect();
            near.sort_unstable_by_key(|&(offset, item, _)| (offset, item));
            work += WORK_PER_CANDIDATE * near.len() as u64;
            let mut cone = Self {
                span: tip,
                lifted: Vec::new(),
                beneath: Vec::new(),
                work,
            };
            for (offset, item, hull) in near {
                if offset >= cut
                    && hull.overlaps(cone.span)
                    && instance.items[item as usize].pin().is_none()
                {
                    cone.span = cone.span.hull(hull);
                    cone.lifted.push((hull, item));
                } else {
                    cone.beneath.push((hull, item));
                }
            }
            // A cone that outgrew the search may have missed items, so it is found again.
            if searched.hull(cone.span) == searched {
                return cone;
            }
            known = cone.span;
        }
    }

    /// The part of `hull` within the cone, counted from the cone's start.
    fn localize(&self, hull: Span) -> Span {
        let local = |section: u32| section.clamp(self.span.start, self.span.end) - self.span.start;
        Span {
            start: local(hull.start),
            end: local(hull.end),
        }
    }

    fn instance(&self, whole: &Instance) -> Instance {
        let items = self
            .lifted
            .iter()
            .map(|&(_, item)| whole.items[item as usize])
            .collect();
        Instance::from_sections(
            items,
            self.lifted
                .iter()
                .map(|&(hull, _)| [self.localize(hull)])
                .collect(),
            self.span.len() as usize,
        )
    }

    /// For each section of the cone, where the highest item that stays ends.
    fn ground(&self, instance: &Instance, offsets: &[u64]) -> Vec<u64> {
        // A segment tree: each top is noted in a few nodes, and then handed down to the leaves.
        let leaves = self.span.len() as usize;
        let mut tree = vec![0; 2 * leaves];
        for &(hull, item) in &self.beneath {
            let top = instance.top(item, offsets);
            for node in self.localize(hull).nodes(leaves) {
                tree[node] = tree[node].max(top);
            }
        }
        for node in 2..2 * leaves {
            tree[node] = tree[node].max(tree[node / 2]);
        }
        tree.split_off(leaves)
    }
}
