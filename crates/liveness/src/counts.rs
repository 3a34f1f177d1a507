//! Retains and releases for the values that no plan can place.
//!
//! There is one rule: every hand-over consumes one reference. A region owns one reference to each value that
//! it makes or is given. At a value's last use that reference goes to a hand-over, if there is one, or into
//! both branches of an `If`, or is released. Every other hand-over is paid for by a retain.

use std::collections::{BTreeMap, BTreeSet};

use tenure_graph::{Graph, NodeId, Value, ValueId};

use crate::Action;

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

type Owned = BTreeSet<ValueId>;

struct Pass<'a> {
    graph: &'a Graph,
    actions: &'a [Action],
    counts: Vec<Counts>,
}

impl Pass<'_> {
    /// Handles the region that starts at command `start` and owns `owned`. Returns the marker that ends it.
    fn region(&mut self, start: usize, owned: Owned) -> usize {
        let (last_use, end) = self.last_uses(start);
        let mut dying: BTreeMap<usize, Owned> = BTreeMap::new();
        let mut born = (start.saturating_sub(1), owned);
        let mut at = start;
        loop {
            for value in born.1 {
                match last_use.get(&value).filter(|&&last| last >= at) {
                    Some(&last) => _ = dying.entry(last).or_default().insert(value),
                    None => self.counts[born.0].after.push(Count::Release(value)),
                }
            }
            let dies = dying.remove(&at).unwrap_or_default();
            if at == end {
                let unspent = self.hand_over(at, dies, &Owned::new());
                debug_assert!(
                    unspent.is_empty(),
                    "the end of a region uses only what it hands over"
                );
                return end;
            }
            let last = self.command(at, dies);
            let results = self.actions[at]
                .node()
                .into_iter()
                .flat_map(|id| self.graph.node(id).results());
            born = (last, counted(results).collect());
            at = last + 1;
        }
    }

    /// Handles one command, with its regions. Returns the last index that it covers.
    fn command(&mut self, at: usize, dies: Owned) -> usize {
        let (end, unspent) = match self.actions[at] {
            Action::If(_) => {
                let middle = self.region(at + 1, dies.clone());
                (self.region(middle + 1, dies), Owned::new())
            }
            Action::Loop(id) => {
                let borrowed = self.last_uses(at + 1).0.into_keys().collect();
                let unspent = self.hand_over(at, dies, &borrowed);
                (
                    self.region(at + 1, counted(self.graph.node(id).carried()).collect()),
                    unspent,
                )
            }
            _ => (at, dies),
        };
        self.counts[end]
            .after
            .extend(unspent.into_iter().map(Count::Release));
        end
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

    /// For each value used from `start` to the end of its region, the last command of that region that uses it
    /// or whose regions do. Also the marker at that end.
    fn last_uses(&self, start: usize) -> (BTreeMap<ValueId, usize>, usize) {
        let mut last_use = BTreeMap::new();
        let (mut depth, mut outermost, mut at) = (0, start, start);
        loop {
            if depth == 0 {
                outermost = at;
            }
            last_use.extend(self.used_by(at).into_iter().map(|value| (value, outermost)));
            match self.actions[at] {
                Action::If(_) | Action::Loop(_) => depth += 1,
                Action::Launch(_) | Action::Inspect(_) => {}
                _ if depth == 0 => return (last_use, at),
                Action::Else(_) => {}
                _ => depth -= 1,
            }
            at += 1;
        }
    }

    /// The counted values that a command reads or hands over, as often as it does.
    fn used_by(&self, at: usize) -> Vec<ValueId> {
        let yielded = |id: NodeId, region| {
            counted(self.graph.node(id).yields(region).map(|(from, _)| from)).collect()
        };
        match self.actions[at] {
            Action::Else(id) | Action::EndLoop(id) => yielded(id, 0),
            Action::EndIf(id) => yielded(id, 1),
            Action::Return => counted(self.graph.results()).collect(),
            Action::Launch(id) | Action::Inspect(id) | Action::If(id) | Action::Loop(id) => {
                counted(self.graph.node(id).operands()).collect()
            }
        }
    }
}

fn counted<'g>(values: impl Iterator<Item = Value<'g>>) -> impl Iterator<Item = ValueId> {
    values
        .filter(|value| value.is_counted())
        .map(|value| value.root().id())
}
