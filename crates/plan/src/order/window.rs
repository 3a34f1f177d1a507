//! Complete search over the orders of a few consecutive tasks.
//!
//! The bytes alive depend on which tasks have run, not on their order, so the search visits sets.

use std::collections::{HashMap, HashSet};

use super::dag::{Bytes, Dag};
use super::memory::Usage;

/// Tasks of a window, a bit each.
type Set = u128;

/// The search for fewer waves ends when its states times the window's steps reach this.
const WAVE_WORK: usize = 1 << 17;

#[derive(Default)]
struct Step {
    parents: Set,
    children: Set,
    created: Bytes,
    /// For each block that it touches and that dies in the window: the users, and the size.
    frees: Vec<(Set, Bytes)>,
    /// Likewise for the blocks that it may overwrite, with the bytes saved.
    reuses: Vec<(Set, Bytes)>,
}

/// Running one step from some state.
#[derive(Clone, Copy)]
struct Move {
    step: usize,
    during: Bytes,
    after: Bytes,
}

pub(super) struct Window {
    steps: Vec<Step>,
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
            .map(|(&task, step)| (task, 1 << step))
            .collect();
        let set = |tasks: &[u32]| {
            tasks
                .iter()
                .filter_map(|task| bits.get(task))
                .fold(0, |set, bit| set | bit)
        };
        let mut users: HashMap<u32, Set> = HashMap::new();
        for task in tasks {
            for &block in dag.node(*task).touches.iter().filter(|&&block| dies(block)) {
                *users.entry(block).or_default() |= bits[task];
            }
        }
        let dying = |(block, bytes): (u32, Bytes)| Some((*users.get(&block)?, bytes));
        let steps = tasks.iter().map(|&task| dag.node(task)).map(|node| Step {
            parents: set(&node.parents),
            children: set(&node.children),
            created: node.created,
            frees: node
                .touches
                .iter()
                .filter_map(|&block| dying((block, dag.sizes[block as usize])))
                .collect(),
            reuses: node.reuses.iter().copied().filter_map(dying).collect(),
        });
        Self {
            steps: steps.collect(),
            all: set(tasks),
            initial,
        }
    }

    pub fn whole(dag: &Dag) -> Self {
        Self::new(dag, &dag.source(), dag.initial, |_| true)
    }

    fn run(&self, step: usize, done: Set, alive: Bytes) -> Move {
        let Step {
            created,
            frees,
            reuses,
            ..
        } = &self.steps[step];
        let if_last =
            |&(users, bytes): &(Set, Bytes)| (users & !done == 1 << step).then_some(bytes);
        Move {
            step,
            during: alive + created - reuses.iter().filter_map(if_last).max().unwrap_or(0),
            after: alive + created - frees.iter().filter_map(if_last).sum::<Bytes>(),
        }
    }

    /// The steps that can run next within `limit`.
    fn moves(&self, done: Set, alive: Bytes, limit: Bytes) -> impl Iterator<Item = Move> {
        let ready =
            members(self.all & !done).filter(move |&step| self.steps[step].parents & !done == 0);
        ready
            .map(move |step| self.run(step, done, alive))
            .filter(move |next| next.during <= limit)
    }

    /// The usage at each position of `order`.
    pub fn profile(&self, order: &[usize]) -> Vec<Usage> {
        let (mut done, mut alive) = (0, self.initial);
        let run = |&step: &usize| {
            let (before, next) = (alive, self.run(step, done, alive));
            (done, alive) = (done | 1 << step, next.after);
            Usage {
                before,
                during: next.during,
            }
        };
        order.iter().map(run).collect()
    }

    /// The order with the lowest peak under `peak` that is found before `states` runs out.
    pub fn lower_peak(
        &self,
        mut peak: Bytes,
        floor: Bytes,
        states: &mut usize,
    ) -> Option<Vec<usize>> {
        // A set that is a dead end under one limit is one under every lower limit.
        let (mut dead_ends, mut best) = (HashSet::new(), None);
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

struct PeakSearch<'a> {
    window: &'a Window,
    limit: Bytes,
    dead_ends: &'a mut HashSet<Set>,
    states: &'a mut usize,
    reversed: Vec<usize>,
}

impl PeakSearch<'_> {
    /// Finds an order for the remaining steps, and returns its peak.
    fn finish(&mut self, done: Set, alive: Bytes) -> Option<Bytes> {
        if done == self.window.all {
            return Some(0);
        }
        if *self.states == 0 || self.dead_ends.contains(&done) {
            return None;
        }
        *self.states -= 1;
        let mut moves: Vec<Move> = self.window.moves(done, alive, self.limit).collect();
        // A step that fits now and frees what it creates can only help those that follow.
        if let Some(&harmless) = moves.iter().find(|next| next.after <= alive) {
            moves = vec![harmless];
        }
        for next in moves {
            if let Some(peak) = self.finish(done | 1 << next.step, next.after) {
                self.reversed.push(next.step);
                return Some(peak.max(next.during));
            }
        }
        self.dead_ends.insert(done);
        None
    }
}

struct WaveSearch<'a> {
    window: &'a Window,
    limit: Bytes,
    heights: &'a [usize],
    /// The fewest waves with which each state was reached.
    seen: HashMap<(Set, Set), usize>,
    work: usize,
    path: Vec<u32>,
    best_waves: usize,
    best: Option<Vec<u32>>,
}

impl WaveSearch<'_> {
    /// `blocked` holds the children of the current wave, which is number `waves`.
    fn visit(&mut self, done: Set, blocked: Set, alive: Bytes, waves: usize) {
        let is_blocked = |step: usize| blocked >> step & 1 == 1;
        let more = members(self.window.all & !done)
            .map(|step| self.heights[step] - usize::from(!is_blocked(step)))
            .max();
        let is_stale = self
            .seen
            .get(&(done, blocked))
            .is_some_and(|&earlier| earlier <= waves);
        if waves + more.unwrap_or(0) >= self.best_waves || is_stale || self.work >= WAVE_WORK {
            return;
        }
        self.work += self.window.steps.len();
        self.seen.insert((done, blocked), waves);
        if more.is_none() {
            (self.best_waves, self.best) = (waves, Some(self.path.clone()));
        }
        let mut moves: Vec<Move> = self.window.moves(done, alive, self.limit).collect();
        moves.sort_by_key(|next| is_blocked(next.step));
        if let Some(&harmless) = moves
            .iter()
            .find(|next| next.after <= alive && !is_blocked(next.step))
        {
            moves = vec![harmless];
        }
        for Move { step, after, .. } in moves {
            let (still_blocked, waves) = if is_blocked(step) {
                (0, waves + 1)
            } else {
                (blocked, waves)
            };
            self.path.push(step as u32);
            self.visit(
                done | 1 << step,
                still_blocked | self.window.steps[step].children,
                after,
                waves,
            );
            self.path.pop();
        }
    }
}

fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}
