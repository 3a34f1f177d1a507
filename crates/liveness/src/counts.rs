//! Retains and releases for the values that no plan can place.
//!
//! There is one rule: every hand-over consumes one reference. A region owns one reference to each value that
//! it makes or is given. At a value's last use that reference goes to a hand-over, if there is one, or into
//! both branches of an `If`, or is released. Every other hand-over is paid for by a retain.

use std::collections::{BTreeMap, BTreeSet};

use tenure_graph::{Graph, Value, ValueId};

use crate::Action;
use crate::schedule::read_by;

/// A change to the number of references to a counted value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// One more.
    Retain(ValueId),
    /// One fewer. The value is freed at zero.
    Release(ValueId),
}

/// The counts around one command.
///
/// For a marker, `before` runs when control reaches it from above, and `after` when control goes on to the
/// command below it, from wherever it comes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// What precedes it.
    pub before: Vec<Count>,
    /// What follows it.
    pub after: Vec<Count>,
}

/// The counts for each of `actions`, which free every counted value right after its last use on each path.
pub fn count_references(graph: &Graph, actions: &[Action]) -> Vec<Counts> {
    let mut pass = Pass {
        graph,
        actions,
        counts: vec![Counts::default(); actions.len()],
    };
    if graph.values().any(Value::is_counted) {
        pass.region(0, Owned::new());
    }
    pass.counts
}

/// The roots to which a region holds one reference each.
type Owned = BTreeSet<ValueId>;

/// What one region uses.
struct Uses {
    /// For each value, the last command of the region that uses it, or whose own regions do.
    last: BTreeMap<ValueId, usize>,
    /// The marker that ends the region.
    end: usize,
}

struct Pass<'a> {
    graph: &'a Graph,
    actions: &'a [Action],
    counts: Vec<Counts>,
}

impl Pass<'_> {
    /// Handles the region that starts at command `start` and owns `owned`. Returns the marker that
    /// ends it.
    fn region(&mut self, start: usize, owned: Owned) -> usize {
        let uses = self.uses(start);
        // By command: the values whose last use it is.
        let mut dying: BTreeMap<usize, Owned> = BTreeMap::new();
        // The references that the command before `at` gave this region.
        let mut received = owned;
        let mut at = start;
        loop {
            for value in received {
                match uses.last.get(&value) {
                    Some(&last) if last >= at => {
                        dying.entry(last).or_default().insert(value);
                    }
                    // Nothing uses it, so it goes at once.
                    _ => self.counts[at - 1].after.push(Count::Release(value)),
                }
            }

            let dies = dying.remove(&at).unwrap_or_default();
            if at == uses.end {
                let unspent = self.hand_over(at, dies, &Owned::new());
                debug_assert!(
                    unspent.is_empty(),
                    "the end of a region uses only what it hands over"
                );
                return at;
            }

            received = match self.actions[at].node() {
                Some(id) => counted(self.graph.node(id).results()).collect(),
                None => Owned::new(),
            };
            at = self.command(at, dies) + 1;
        }
    }

    /// Handles one command, with its regions. Returns the last index that it covers.
    fn command(&mut self, at: usize, dies: Owned) -> usize {
        match self.actions[at] {
            // Only one branch runs, so each may own what dies in either.
            Action::If(_) => {
                let middle = self.region(at + 1, dies.clone());
                self.region(middle + 1, dies)
            }
            // A body runs many times, so it only borrows outer values, and they die after the loop.
            Action::Loop(id) => {
                let borrowed = self.uses(at + 1).last.into_keys().collect();
                let unspent = self.hand_over(at, dies, &borrowed);
                let carried = counted(self.graph.node(id).carried()).collect();
                let end = self.region(at + 1, carried);
                self.release_after(end, unspent);
                end
            }
            _ => {
                self.release_after(at, dies);
                at
            }
        }
    }

    fn release_after(&mut self, at: usize, values: Owned) {
        let releases = values.into_iter().map(Count::Release);
        self.counts[at].after.extend(releases);
    }

    /// Pays for the hand-overs of command `at`. Returns the dying references that it did not spend.
    fn hand_over(&mut self, at: usize, mut dies: Owned, still_needed: &Owned) -> Owned {
        for value in self.used_by(at) {
            if still_needed.contains(&value) || !dies.remove(&value) {
                self.counts[at].before.push(Count::Retain(value));
            }
        }
        dies
    }

    /// What is used from command `start` to the end of its region.
    fn uses(&self, start: usize) -> Uses {
        let mut last = BTreeMap::new();
        let mut depth = 0;
        // The command of this region itself that `at` is, or lies within.
        let mut outermost = start;
        let mut at = start;
        loop {
            if depth == 0 {
                outermost = at;
            }
            for value in self.used_by(at) {
                last.insert(value, outermost);
            }
            match self.actions[at] {
                Action::If(_) | Action::Loop(_) => depth += 1,
                Action::Launch(_) | Action::Inspect(_) => {}
                _ if depth == 0 => return Uses { last, end: at },
                Action::Else(_) => {}
                _ => depth -= 1,
            }
            at += 1;
        }
    }

    /// The counted values that a command reads or hands over, as often as it does.
    fn used_by(&self, at: usize) -> Vec<ValueId> {
        counted(read_by(self.graph, self.actions[at]).into_iter()).collect()
    }
}

/// The roots of those `values` that are counted.
fn counted<'g>(values: impl Iterator<Item = Value<'g>>) -> impl Iterator<Item = ValueId> {
    values
        .filter(|value| value.is_counted())
        .map(|value| value.root().id())
}
