//! Complete search over the orders of a few consecutive tasks.
//!
//! The bytes alive depend on which tasks have run, not on their order, so the search visits sets.

use std::collections::{HashMap, HashSet};

use super::dag::{Bytes, Dag};
use super::memory::Usage;

/// Tasks of a window, a bit each.
type Set = u128;

/// The search for fewer waves ends when its states times the window's members reach this.
const WAVE_WORK: usize = 1 << 17;

/// A task of a window. Its index there is its bit in a [`Set`].
struct Member {
    parents: Set,
    children: Set,
    created: Bytes,
    /// The size of each block that it touches and that dies in the window.
    frees: Vec<Saving>,
    /// What it saves by overwriting each of those that it may.
    overwrites: Vec<Saving>,
}

/// Bytes that a task saves if it is the last of `users` to run.
struct Saving {
    users: Set,
    bytes: Bytes,
}

/// Running one member from some state.
#[derive(Clone, Copy)]
struct Move {
    member: usize,
    during: Bytes,
    after: Bytes,
}

pub(super) struct Window {
    members: Vec<Member>,
    all: Set,
    initial: Bytes,
}

impl Window {
    pub const MAX_TASKS: usize = Set::BITS as usize;

    /// `initial` bytes are alive before `tasks`, and `dies` tells the blocks that no later task uses.
    pub fn new(dag: &Dag, tasks: &[u32], initial: Bytes, dies: impl Fn(u32) -> bool) -> Self {
        let bits: HashMap<u32, Set> = tasks
            .iter()
            .zip(0..)
            .map(|(&task, member)| (task, 1 << member))
            .collect();
        let set = |tasks: &[u32]| {
            tasks
                .iter()
                .filter_map(|task| bits.get(task))
                .fold(0, |set, bit| set | bit)
        };

        // Only the blocks that die here, since no order of these tasks frees any other.
        let mut users: HashMap<u32, Set> = HashMap::new();
        for task in tasks {
            for &block in &dag.node(*task).touches {
                if dies(block) {
                    *users.entry(block).or_default() |= bits[task];
                }
            }
        }
        let saving = |block: u32, bytes: Bytes| {
            let users = *users.get(&block)?;
            Some(Saving { users, bytes })
        };

        let mut members = Vec::with_capacity(tasks.len());
        for &task in tasks {
            let node = dag.node(task);
            let frees = node
                .touches
                .iter()
                .filter_map(|&block| saving(block, dag.sizes[block as usize]));
            let overwrites = node
                .overwrites
                .iter()
                .filter_map(|it| saving(it.block, it.saved));
            members.push(Member {
                parents: set(&node.parents),
                children: set(&node.children),
                created: node.created,
                frees: frees.collect(),
                overwrites: overwrites.collect(),
            });
        }
        Self {
            members,
            all: set(tasks),
            initial,
        }
    }

    /// A window of all tasks, in which a member's index is the task's own.
    pub fn whole(dag: &Dag) -> Self {
        Self::new(dag, &dag.source(), dag.initial, |_| true)
    }

    fn run(&self, member: usize, done: Set, alive: Bytes) -> Move {
        let task = &self.members[member];
        let mut freed = 0;
        for saving in &task.frees {
            if saving.users & !done == 1 << member {
                freed += saving.bytes;
            }
        }
        let mut overwritten = 0;
        for saving in &task.overwrites {
            if saving.users & !done == 1 << member {
                overwritten = overwritten.max(saving.bytes);
            }
        }
        Move {
            member,
            during: alive + task.created - overwritten,
            after: alive + task.created - freed,
        }
    }

    /// The members that can run next within `limit`.
    fn moves(&self, done: Set, alive: Bytes, limit: Bytes) -> impl Iterator<Item = Move> {
        let ready = indices(self.all & !done)
            .filter(move |&member| self.members[member].parents & !done == 0);
        ready
            .map(move |member| self.run(member, done, alive))
            .filter(move |next| next.during <= limit)
    }

    /// The usage at each position of `order`.
    pub fn profile(&self, order: &[usize]) -> Vec<Usage> {
        let mut done = 0;
        let mut alive = self.initial;
        let mut profile = Vec::with_capacity(order.len());
        for &member in order {
            let next = self.run(member, done, alive);
            profile.push(Usage {
                before: alive,
                during: next.during,
            });
            done |= 1 << member;
            alive = next.after;
        }
        profile
    }

    /// The order with the lowest peak under `peak` that is found before `states` runs out.
    pub fn lower_peak(
        &self,
        mut peak: Bytes,
        floor: Bytes,
        states: &mut usize,
    ) -> Option<Vec<usize>> {
        // A set that is a dead end under one limit is one under every lower limit.
        let mut dead_ends = HashSet::new();
        let mut best = None;
        while peak > floor {
            let mut search = PeakSearch {
                window: self,
                limit: peak - 1,
                dead_ends: &mut dead_ends,
                states,
                reversed: Vec::new(),
            };
            let Some(lower) = search.finish(0, self.initial) else {
                break;
            };
            best = Some(search.reversed.into_iter().rev().collect());
            peak = lower;
        }
        best
    }

    /// The order within `limit` bytes with the fewest waves under `waves` that is found.
    pub fn fewer_waves(&self, limit: Bytes, waves: usize, heights: &[usize]) -> Option<Vec<u32>> {
        let mut search = WaveSearch {
            window: self,
            limit,
            heights,
            seen: HashMap::new(),
            work: 0,
            path: Vec::new(),
            best_waves: waves,
            best: None,
        };
        search.visit(0, 0, self.initial, 1);
        search.best
    }
}

/// A depth-first search for an order that keeps `limit`.
struct PeakSearch<'a> {
    window: &'a Window,
    limit: Bytes,
    dead_ends: &'a mut HashSet<Set>,
    /// How many more sets may be visited.
    states: &'a mut usize,
    /// The order that was found, last task first.
    reversed: Vec<usize>,
}

impl PeakSearch<'_> {
    /// Finds an order for the remaining members, and returns its peak.
    fn finish(&mut self, done: Set, alive: Bytes) -> Option<Bytes> {
        if done == self.window.all {
            return Some(0);
        }
        if *self.states == 0 || self.dead_ends.contains(&done) {
            return None;
        }
        *self.states -= 1;
        let mut moves: Vec<Move> = self.window.moves(done, alive, self.limit).collect();
        // A member that fits now and frees what it creates can only help those that follow.
        if let Some(&harmless) = moves.iter().find(|next| next.after <= alive) {
            moves = vec![harmless];
        }
        for next in moves {
            if let Some(peak) = self.finish(done | 1 << next.member, next.after) {
                self.reversed.push(next.member);
                return Some(peak.max(next.during));
            }
        }
        self.dead_ends.insert(done);
        None
    }
}

/// A branch-and-bound search for the order with the fewest waves that keeps `limit`.
struct WaveSearch<'a> {
    window: &'a Window,
    limit: Bytes,
    heights: &'a [usize],
    /// The fewest waves with which each pair of `done` and `blocked` was reached.
    seen: HashMap<(Set, Set), usize>,
    work: usize,
    path: Vec<u32>,
    best_waves: usize,
    best: Option<Vec<u32>>,
}

impl WaveSearch<'_> {
    /// `blocked` holds the children of the current wave, which is number `waves`.
    fn visit(&mut self, done: Set, blocked: Set, alive: Bytes, waves: usize) {
        let is_blocked = |member: usize| blocked >> member & 1 == 1;

        // Each task on a path needs a wave of its own, and only the first can join the current one.
        let further_waves = indices(self.window.all & !done)
            .map(|member| self.heights[member] - usize::from(!is_blocked(member)))
            .max()
            .unwrap_or(0);
        if waves + further_waves >= self.best_waves || self.work >= WAVE_WORK {
            return;
        }
        if let Some(&earlier) = self.seen.get(&(done, blocked))
            && earlier <= waves
        {
            return;
        }
        self.work += self.window.members.len();
        self.seen.insert((done, blocked), waves);
        if done == self.window.all {
            self.best_waves = waves;
            self.best = Some(self.path.clone());
            return;
        }

        // Tasks that join the current wave go first, and one that also adds no bytes is never wrong.
        let mut moves: Vec<Move> = self.window.moves(done, alive, self.limit).collect();
        moves.sort_by_key(|next| is_blocked(next.member));
        if let Some(&harmless) = moves
            .iter()
            .find(|next| next.after <= alive && !is_blocked(next.member))
        {
            moves = vec![harmless];
        }

        for Move { member, after, .. } in moves {
            let done = done | 1 << member;
            let children = self.window.members[member].children;
            self.path.push(member as u32);
            if is_blocked(member) {
                self.visit(done, children, after, waves + 1);
            } else {
                self.visit(done, blocked | children, after, waves);
            }
            self.path.pop();
        }
    }
}

/// The indices in `set`, lowest first.
fn indices(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if set == 0 {
            return None;
        }
        let lowest = set.trailing_zeros() as usize;
        set &= set - 1;
        Some(lowest)
    })
}
