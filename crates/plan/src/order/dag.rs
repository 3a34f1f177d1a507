//! Tasks with their links in both directions, and without duplicates.
//!
//! Task indices are a topological order already, so nothing here sorts or searches: each figure
//! takes one pass over the tasks.

use super::task::{Task, Tasks};

/// Wide enough that no sum or difference of sizes overflows.
pub(super) type Bytes = i128;

/// A block that a task may overwrite.
#[derive(Clone, Copy)]
pub(super) struct Overwrite {
    pub block: u32,
    /// The bytes that the task then does not need to create.
    pub saved: Bytes,
}

/// What the searches need to know of one task.
#[derive(Clone, Default)]
pub(super) struct Node {
    pub parents: Vec<u32>,
    pub children: Vec<u32>,
    /// The blocks that it reads or writes and that are not pinned.
    pub touches: Vec<u32>,
    pub overwrites: Vec<Overwrite>,
    /// The bytes that it creates.
    pub created: Bytes,
    /// The bytes that are alive when it runs, in any order.
    pub footprint: Bytes,
}

impl Node {
    /// The node of `task`, as yet without its links.
    fn unlinked(task: &Task, tasks: &Tasks) -> Self {
        let size = |block: u32| Bytes::from(tasks.blocks[block as usize].size);
        let is_pinned = |block: u32| tasks.blocks[block as usize].pinned;

        let mut overwrites = Vec::new();
        let mut most_saved = 0;
        if let Some(&result) = task.writes.first() {
            for &block in &task.overwrites {
                if !is_pinned(block) && task.reads.contains(&block) {
                    let saved = size(result).min(size(block));
                    most_saved = most_saved.max(saved);
                    overwrites.push(Overwrite { block, saved });
                }
            }
        }

        let mut touches = distinct(task.reads.iter().chain(&task.writes).copied());
        let touched: Bytes = touches.iter().copied().map(size).sum();
        touches.retain(|&block| !is_pinned(block));
        Self {
            touches,
            overwrites,
            created: task.writes.iter().copied().map(size).sum(),
            footprint: touched - most_saved,
            ..Self::default()
        }
    }
}

pub(super) struct Dag {
    /// By task.
    pub nodes: Vec<Node>,
    /// By block.
    pub sizes: Vec<Bytes>,
    /// For each block that is not pinned, the tasks that touch it.
    pub users: Vec<Vec<u32>>,
    /// The bytes alive before the first task.
    pub initial: Bytes,
}

impl Dag {
    pub fn new(tasks: &Tasks) -> Self {
        let sizes: Vec<Bytes> = tasks.blocks.iter().map(|block| block.size.into()).collect();
        let mut writers = vec![None; sizes.len()];
        let mut users = vec![Vec::new(); sizes.len()];
        let mut nodes: Vec<Node> = Vec::with_capacity(tasks.tasks.len());
        for (index, task) in (0..).zip(&tasks.tasks) {
            let mut node = Node::unlinked(task, tasks);
            let producers = task
                .reads
                .iter()
                .filter_map(|&block| writers[block as usize]);
            node.parents = distinct(producers.chain(task.after.iter().copied()));

            for &parent in &node.parents {
                nodes[parent as usize].children.push(index);
            }
            for &block in &node.touches {
                users[block as usize].push(index);
            }
            for &block in &task.writes {
                writers[block as usize] = Some(index);
            }
            nodes.push(node);
        }

        let mut initial = 0;
        for (index, block) in tasks.blocks.iter().enumerate() {
            let is_needed = block.pinned || !users[index].is_empty();
            if is_needed && writers[index].is_none() {
                initial += sizes[index];
            }
        }
        Self {
            nodes,
            sizes,
            users,
            initial,
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, task: u32) -> &Node {
        &self.nodes[task as usize]
    }

    pub fn source(&self) -> Vec<u32> {
        (0..self.len() as u32).collect()
    }

    /// No order has a lower peak.
    pub fn peak_floor(&self) -> Bytes {
        self.nodes
            .iter()
            .map(|node| node.footprint)
            .fold(self.initial, Bytes::max)
    }

    /// For each task, the length of the longest path that ends with it.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.len()];
        for (task, node) in self.nodes.iter().enumerate() {
            depths[task] = 1 + longest(&depths, &node.parents);
        }
        depths
    }

    /// For each task, the length of the longest path that starts with it.
    pub fn heights(&self) -> Vec<usize> {
        let mut heights = vec![0; self.len()];
        for (task, node) in self.nodes.iter().enumerate().rev() {
            heights[task] = 1 + longest(&heights, &node.children);
        }
        heights
    }

    /// No order has fewer waves.
    pub fn depth(&self) -> usize {
        self.depths().into_iter().max().unwrap_or(0)
    }

    /// The number of waves in `order`.
    pub fn waves(&self, order: &[u32]) -> usize {
        if order.is_empty() {
            return 0;
        }
        let mut wave_of = vec![0; self.len()];
        let mut wave = 1;
        for &task in order {
            let parents = &self.node(task).parents;
            if parents
                .iter()
                .any(|&parent| wave_of[parent as usize] == wave)
            {
                wave += 1;
            }
            wave_of[task as usize] = wave;
        }
        wave
    }
}

fn longest(lengths: &[usize], tasks: &[u32]) -> usize {
    let lengths = tasks.iter().map(|&task| lengths[task as usize]);
    lengths.max().unwrap_or(0)
}

/// For each task, its position in `order`.
pub(super) fn positions(order: &[u32]) -> Vec<usize> {
    let mut positions = vec![0; order.len()];
    for (position, &task) in order.iter().enumerate() {
        positions[task as usize] = position;
    }
    positions
}

fn distinct(values: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut values: Vec<u32> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}
