//! Tasks with their links in both directions, and without duplicates.

use super::Tasks;

/// Wide enough that no sum or difference of sizes overflows.
pub(super) type Bytes = i128;

#[derive(Clone, Default)]
pub(super) struct Node {
    pub parents: Vec<u32>,
    pub children: Vec<u32>,
    /// The blocks that it reads or writes and that are not pinned.
    pub touches: Vec<u32>,
    /// Blocks that it may overwrite, and the bytes that each would save.
    pub reuses: Vec<(u32, Bytes)>,
    /// The bytes that it creates.
    pub created: Bytes,
    /// The bytes that are alive when it runs, in any order.
    pub footprint: Bytes,
}

pub(super) struct Dag {
    pub nodes: Vec<Node>,
    pub sizes: Vec<Bytes>,
    /// For each block that is not pinned, the tasks that touch it.
    pub users: Vec<Vec<u32>>,
    /// The bytes alive before the first task.
    pub initial: Bytes,
}

impl Dag {
    pub fn new(tasks: &Tasks) -> Self {
        let sizes: Vec<Bytes> = tasks.blocks.iter().map(|block| block.size.into()).collect();
        let size = |block: &u32| sizes[*block as usize];
        let is_mortal = |block: &u32| !tasks.blocks[*block as usize].pinned;
        let mut writers = vec![None; sizes.len()];
        let mut users = vec![Vec::new(); sizes.len()];
        let mut nodes: Vec<Node> = Vec::with_capacity(tasks.tasks.len());
        for (index, task) in (0..).zip(&tasks.tasks) {
            let producers = task
                .reads
                .iter()
                .filter_map(|&block| writers[block as usize]);
            let parents = distinct(producers.chain(task.after.iter().copied()));
            let mut touches = distinct(task.reads.iter().chain(&task.writes).copied());
            let result = task.writes.first().map_or(0, size);
            let overwritable = task
                .overwrites
                .iter()
                .filter(|block| is_mortal(block) && task.reads.contains(block));
            let reuses: Vec<_> = overwritable
                .map(|block| (*block, result.min(size(block))))
                .collect();
            let saved = reuses.iter().map(|reuse| reuse.1).max().unwrap_or(0);
            let footprint = touches.iter().map(size).sum::<Bytes>() - saved;
            touches.retain(is_mortal);
            touches
                .iter()
                .for_each(|&block| users[block as usize].push(index));
            task.writes
                .iter()
                .for_each(|&block| writers[block as usize] = Some(index));
            parents
                .iter()
                .for_each(|&parent| nodes[parent as usize].children.push(index));
            let created = task.writes.iter().map(size).sum();
            nodes.push(Node {
                parents,
                children: Vec::new(),
                touches,
                reuses,
                created,
                footprint,
            });
        }
        let given = (0..sizes.len()).filter(|&block| {
            writers[block].is_none() && (tasks.blocks[block].pinned || !users[block].is_empty())
        });
        let initial = given.map(|block| sizes[block]).sum();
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
            depths[task] = 1 + node
                .parents
                .iter()
                .map(|&parent| depths[parent as usize])
                .max()
                .unwrap_or(0);
        }
        depths
    }

    /// For each task, the length of the longest path that starts with it.
    pub fn heights(&self) -> Vec<usize> {
        let mut heights = vec![0; self.len()];
        for (task, node) in self.nodes.iter().enumerate().rev() {
            heights[task] = 1 + node
                .children
                .iter()
                .map(|&child| heights[child as usize])
                .max()
                .unwrap_or(0);
        }
        heights
    }

    /// No order has fewer waves.
    pub fn depth(&self) -> usize {
        self.depths().into_iter().max().unwrap_or(0)
    }

    pub fn waves(&self, order: &[u32]) -> usize {
        let mut wave_of = vec![0; self.len()];
        let mut waves = usize::from(!order.is_empty());
        for &task in order {
            waves += usize::from(
                self.node(task)
                    .parents
                    .iter()
                    .any(|&parent| wave_of[parent as usize] == waves),
            );
            wave_of[task as usize] = waves;
        }
        waves
    }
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
