//! What limits the choice of arenas, and what a choice looks like.

use crate::instance::{Instance, Layout};
use crate::lists::Lists;
use crate::{Placement, Problem};

/// A separation, and one of its sets.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Membership {
    pub separation: usize,
    pub set: usize,
}

/// For each of `count` items, the sets that its buffers belong to.
pub(crate) fn memberships(
    problem: &Problem,
    count: usize,
    item_of: impl Fn(usize) -> usize,
) -> Lists<Membership> {
    let mut pairs = Vec::new();
    for (index, separation) in problem.separations.iter().enumerate() {
        // A single set has nothing to lie apart from.
        if separation.sets.iter().filter(|set| !set.is_empty()).count() < 2 {
            continue;
        }
        for (set, buffers) in separation.sets.iter().enumerate() {
            for &buffer in buffers {
                pairs.push((
                    item_of(buffer),
                    Membership {
                        separation: index,
                        set,
                    },
                ));
            }
        }
    }
    Lists::grouped(count, pairs.into_iter())
}

/// Items, and what limits their arenas.
pub(crate) struct Rules<'a> {
    pub(super) instance: &'a Instance,
    /// Absent if there are no separations.
    pub(super) memberships: Option<Lists<Membership>>,
    pub(super) max_arena_size: Option<u64>,
}

impl<'a> Rules<'a> {
    pub fn new(
        problem: &Problem,
        instance: &'a Instance,
        item_of: impl Fn(usize) -> usize,
    ) -> Self {
        let memberships = (!problem.separations.is_empty())
            .then(|| memberships(problem, instance.len(), item_of));
        Self {
            instance,
            memberships: memberships.filter(|lists| !lists.values().is_empty()),
            max_arena_size: problem.max_arena_size,
        }
    }

    /// Whether nothing calls for a second arena, whatever the layout.
    pub fn is_one_arena(&self) -> bool {
        self.memberships.is_none() && self.max_arena_size.is_none()
    }

    pub(super) fn memberships(&self, item: usize) -> &[Membership] {
        self.memberships.as_ref().map_or(&[], |lists| &lists[item])
    }
}

/// A place for every item.
pub(crate) struct Spread {
    pub placements: Vec<Placement>,
    pub heights: Vec<u64>,
}

impl Spread {
    pub fn total(&self) -> u64 {
        self.heights.iter().sum()
    }
}

impl From<Layout> for Spread {
    fn from(layout: Layout) -> Self {
        let placements = layout
            .offsets
            .into_iter()
            .map(|offset| Placement { arena: 0, offset })
            .collect();
        Self {
            placements,
            heights: vec![layout.height],
        }
    }
}
