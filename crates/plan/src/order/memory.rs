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
        let dying = node
            .reuses
            .iter()
            .filter(|(block, _)| self.users[*block as usize] == 1);
        self.alive + node.created - dying.map(|reuse| reuse.1).max().unwrap_or(0)
    }

    /// Runs `task`, and adds to `changed` the tasks that this makes ready or cheaper.
    pub fn run(&mut self, task: u32, changed: &mut Vec<u32>) {
        self.alive += self.growth(task);
        self.done[task as usize] = true;
        for &child in &self.dag.node(task).children {
            self.waiting[child as usize] -= 1;
            changed.extend(self.is_ready(child).then_some(child));
        }
        for block in self
            .dag
            .node(task)
            .touches
            .iter()
            .map(|&block| block as usize)
        {
            self.users[block] -= 1;
            if self.users[block] == 1
                && let Some(&last) = self.dag.users[block]
                    .iter()
                    .find(|&&user| !self.done[user as usize])
            {
                self.frees[last as usize] += self.dag.sizes[block];
                changed.extend(self.is_ready(last).then_some(last));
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

pub(super) fn profile(dag: &Dag, order: &[u32]) -> Vec<Usage> {
    let (mut memory, mut changed) = (Memory::new(dag), Vec::new());
    let run = |&task: &u32| {
        let usage = Usage {
            before: memory.alive,
            during: memory.during(task),
        };
        memory.run(task, &mut changed);
        changed.clear();
        usage
    };
    order.iter().map(run).collect()
}

pub(super) fn peak(dag: &Dag, order: &[u32]) -> Bytes {
    profile(dag, order)
        .iter()
        .map(|usage| usage.during)
        .fold(dag.initial, Bytes::max)
}
