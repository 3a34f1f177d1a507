//! Follows the bytes alive as tasks run.

use super::dag::{Bytes, Dag};

/// The state after some tasks have run.
pub(super) struct Memory<'a> {
    dag: &'a Dag,
    pub alive: Bytes,
    pub done: Vec<bool>,
    /// For each task, its parents that have not run.
    waiting: Vec<usize>,
    /// For each block, its users that have not run.
    users: Vec<usize>,
    /// For each task, the bytes of which it is the only user left.
    frees: Vec<Bytes>,
}

impl<'a> Memory<'a> {
    pub fn new(dag: &'a Dag) -> Self {
        let mut frees = vec![0; dag.len()];
        for (users, size) in dag.users.iter().zip(&dag.sizes) {
            if let &[only] = users.as_slice() {
                frees[only as usize] += size;
            }
        }
        let waiting = dag.nodes.iter().map(|node| node.parents.len()).collect();
        let users = dag.users.iter().map(Vec::len).collect();
        Self {
            dag,
            alive: dag.initial,
            done: vec![false; dag.len()],
            waiting,
            users,
            frees,
        }
    }

    pub fn is_ready(&self, task: u32) -> bool {
        self.waiting[task as usize] == 0 && !self.done[task as usize]
    }

    /// How many more bytes would be alive after `task`, were it to run now.
    pub fn growth(&self, task: u32) -> Bytes {
        self.dag.node(task).created - self.frees[task as usize]
    }

    /// The bytes that would be alive during `task`, were it to run now.
    pub fn during(&self, task: u32) -> Bytes {
        let node = self.dag.node(task);
        let mut saved = 0;
        for overwrite in &node.overwrites {
            if self.users[overwrite.block as usize] == 1 {
                saved = saved.max(overwrite.saved);
            }
        }
        self.alive + node.created - saved
    }

    /// Runs `task`, and adds to `changed` the tasks that this makes ready or cheaper.
    pub fn run(&mut self, task: u32, changed: &mut Vec<u32>) {
        self.alive += self.growth(task);
        self.done[task as usize] = true;

        let node = self.dag.node(task);
        for &child in &node.children {
            self.waiting[child as usize] -= 1;
            if self.is_ready(child) {
                changed.push(child);
            }
        }
        for &block in &node.touches {
            let block = block as usize;
            self.users[block] -= 1;
            if self.users[block] != 1 {
                continue;
            }

            // The one user that is left will free it.
            let users = &self.dag.users[block];
            if let Some(&last) = users.iter().find(|&&user| !self.done[user as usize]) {
                self.frees[last as usize] += self.dag.sizes[block];
                if self.is_ready(last) {
                    changed.push(last);
                }
            }
        }
    }
}

/// The bytes alive just before a task, and while it runs.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub before: Bytes,
    pub during: Bytes,
}

/// The usage at each position of `order`.
pub(super) fn profile(dag: &Dag, order: &[u32]) -> Vec<Usage> {
    let mut memory = Memory::new(dag);
    let mut changed = Vec::new();
    let mut profile = Vec::with_capacity(order.len());
    for &task in order {
        profile.push(Usage {
            before: memory.alive,
            during: memory.during(task),
        });
        memory.run(task, &mut changed);
        changed.clear();
    }
    profile
}

pub(super) fn peak(dag: &Dag, order: &[u32]) -> Bytes {
    profile(dag, order)
        .iter()
        .map(|usage| usage.during)
        .fold(dag.initial, Bytes::max)
}
