use fastrand::Rng;

use super::*;

/// Task `t` writes block `t`. Two more blocks are inputs, and the rest are scratch.
fn random_tasks(random: &mut Rng, count: u32, reach: u32) -> Tasks {
    let block = |random: &mut Rng| Block {
        size: random.u64(1..20),
        pinned: random.u32(0..count.max(8)) == 0,
    };
    let mut tasks = Tasks {
        tasks: Vec::new(),
        blocks: (0..count + 2).map(|_| block(random)).collect(),
    };
    for index in 0..count {
        let after: Vec<u32> = (0..random.u32(0..3).min(index))
            .map(|_| random.u32(index.saturating_sub(reach)..index))
            .collect();
        let mut task = Task {
            reads: after.clone(),
            after,
            writes: vec![index],
            overwrites: Vec::new(),
        };
        if random.u8(0..4) == 0 {
            task.reads.push(count + random.u32(0..2));
        }
        task.overwrites = task
            .reads
            .iter()
            .copied()
            .filter(|_| random.u8(0..3) == 0)
            .collect();
        if random.u8(0..4) == 0 {
            task.writes.push(tasks.blocks.len() as u32);
            tasks.blocks.push(Block {
                size: random.u64(1..20),
                pinned: false,
            });
        }
        tasks.tasks.push(task);
    }
    tasks
}

/// The peak, straight from its definition.
fn plain_peak(tasks: &Tasks, order: &[u32]) -> u64 {
    let ordered: Vec<&Task> = order
        .iter()
        .map(|&task| &tasks.tasks[task as usize])
        .collect();
    let size = |block: u32| tasks.blocks[block as usize].size;
    let needed_from = |block: u32, time: usize| {
        tasks.blocks[block as usize].pinned
            || ordered[time..]
                .iter()
                .any(|task| task.reads.contains(&block) || task.writes.contains(&block))
    };
    let during = |time: usize| {
        let born = |block: &u32| {
            !ordered[time + 1..]
                .iter()
                .any(|task| task.writes.contains(block))
        };
        let alive =
            (0..tasks.blocks.len() as u32).filter(|block| born(block) && needed_from(*block, time));
        let dying = ordered[time]
            .overwrites
            .iter()
            .filter(|&&block| !needed_from(block, time + 1));
        let saved = dying
            .map(|&block| size(block).min(size(ordered[time].writes[0])))
            .max();
        alive.map(size).sum::<u64>() - saved.unwrap_or(0)
    };
    (0..order.len()).map(during).max().unwrap_or(0)
}

fn all_orders(tasks: &Tasks, prefix: &mut Vec<u32>, visit: &mut impl FnMut(&[u32])) {
    if prefix.len() == tasks.tasks.len() {
        visit(prefix);
    }
    for (index, task) in (0..).zip(&tasks.tasks) {
        if !prefix.contains(&index) && task.after.iter().all(|parent| prefix.contains(parent)) {
            prefix.push(index);
            all_orders(tasks, prefix, visit);
            prefix.pop();
        }
    }
}

/// The peak and waves of an order, which must be complete and topological.
fn rate(tasks: &Tasks, order: &[u32]) -> (u64, usize) {
    let mut done = vec![false; tasks.tasks.len()];
    for &task in order {
        assert!(
            tasks.tasks[task as usize]
                .after
                .iter()
                .all(|&parent| done[parent as usize])
        );
        assert!(!std::mem::replace(&mut done[task as usize], true));
    }
    assert_eq!(order.len(), tasks.tasks.len());
    (peak(tasks, order), waves(tasks, order))
}

fn source(tasks: &Tasks) -> Vec<u32> {
    (0..tasks.tasks.len() as u32).collect()
}

#[test]
fn small_graphs_get_the_best_of_all_orders() {
    for seed in 0..160 {
        let tasks = random_tasks(&mut Rng::with_seed(seed), 1 + seed as u32 % 8, 4);
        let dag = Dag::new(&tasks);
        let mut best = (u64::MAX, 0);
        let mut fewest = usize::MAX;
        all_orders(&tasks, &mut Vec::new(), &mut |order| {
            best = best.min((memory::peak(&dag, order) as u64, dag.waves(order)));
            fewest = fewest.min(dag.waves(order));
        });
        let lowest = lowest_peak(&tasks);
        let both = balanced(&tasks);
        let as_written = source(&tasks);
        assert_eq!(rate(&tasks, &lowest).0, best.0, "seed {seed}");
        assert_eq!(rate(&tasks, &both), best, "seed {seed}");
        assert_eq!(rate(&tasks, &fewest_waves(&tasks)).1, fewest, "seed {seed}");
        assert_eq!(
            lowest == as_written,
            peak(&tasks, &as_written) == best.0,
            "seed {seed}"
        );
        assert_eq!(
            both == as_written,
            rate(&tasks, &as_written) == best,
            "seed {seed}"
        );
        assert_eq!(plain_peak(&tasks, &both), best.0, "seed {seed}");
    }
}

#[test]
fn larger_graphs_never_get_worse() {
    for seed in 0..8 {
        let tasks = random_tasks(
            &mut Rng::with_seed(seed),
            20 + 40 * seed as u32,
            3 + 2 * seed as u32,
        );
        let lowest = rate(&tasks, &lowest_peak(&tasks));
        let both = rate(&tasks, &balanced(&tasks));
        assert!(lowest.0 <= peak(&tasks, &source(&tasks)));
        assert!(both.0 <= lowest.0 && both.1 <= lowest.1);
    }
}

/// Branches that each widen to 100 bytes and narrow to 1, written level by level, and a join.
fn fan(branches: u32) -> Tasks {
    let task = |index: u32| {
        let after: Vec<u32> = match index / branches {
            0 => Vec::new(),
            1 | 2 => vec![index - branches],
            _ => (2 * branches..3 * branches).collect(),
        };
        Task {
            reads: after.clone(),
            after,
            writes: vec![index],
            overwrites: Vec::new(),
        }
    };
    let block = |index: u32| Block {
        size: if index < 2 * branches { 100 } else { 1 },
        pinned: false,
    };
    Tasks {
        tasks: (0..=3 * branches).map(task).collect(),
        blocks: (0..=3 * branches).map(block).collect(),
    }
}

#[test]
fn a_wide_graph_runs_branch_by_branch() {
    let tasks = fan(2_000);
    assert_eq!(rate(&tasks, &balanced(&tasks)).0, 200 + 1_999);
    assert_eq!(rate(&tasks, &fewest_waves(&tasks)).1, 4);
}

#[test]
fn spare_room_is_spent_on_fewer_waves() {
    let mut tasks = fan(100);
    tasks.blocks[300].size = 1 << 20;
    let branch_by_branch: Vec<u32> = (0..100)
        .flat_map(|branch| [branch, branch + 100, branch + 200])
        .chain([300])
        .collect();
    let dag = Dag::new(&tasks);
    let order = hoist::hoist(&dag, &branch_by_branch, dag.peak_floor());
    assert_eq!(rate(&tasks, &order), ((1 << 20) + 100, 4));
}

#[test]
fn no_tasks_give_an_empty_order() {
    let tasks = Tasks::default();
    assert!(
        lowest_peak(&tasks).is_empty()
            && balanced(&tasks).is_empty()
            && fewest_waves(&tasks).is_empty()
    );
}
