//! A schedule as the ordering module sees it.

use tenure_graph::{Node, Origin, Target, ValueId};
use tenure_liveness::{Lifetimes, Schedule};

use crate::order::{Block, Task, Tasks};
use crate::{Action, Reuse};

/// One task for each command, and one block for each buffer of `separate`, in which nothing runs in
/// place.
pub(crate) fn tasks(
    schedule: &Schedule<'_>,
    separate: &Lifetimes,
    target: &dyn Target,
    reuse: Reuse,
) -> Tasks {
    let mut tasks = Vec::with_capacity(schedule.commands().len());
    for (at, command) in schedule.commands().iter().enumerate() {
        let mut task = Task {
            after: command.after.to_vec(),
            ..Task::default()
        };

        // A task's writes are the blocks that it creates. To write one again only keeps it alive.
        for &owner in &command.writes {
            if let Some(block) = block_of(separate, owner)
                && separate.intervals[block as usize].first == at as u32
            {
                task.writes.push(block);
            }
        }
        for &owner in command.reads.iter().chain(&command.writes) {
            if let Some(block) = block_of(separate, owner)
                && !task.writes.contains(&block)
            {
                task.reads.push(block);
            }
        }
        task.reads.sort_unstable();
        task.reads.dedup();

        if let Action::Launch(id) = command.action
            && reuse != Reuse::None
        {
            task.overwrites = overwrites(schedule.graph().node(id), &task, separate, target);
        }
        if let Some(scratch) = separate.scratch[at] {
            task.writes.push(scratch.0);
        }
        tasks.push(task);
    }

    // No block need be pinned: the return reads the outputs, and comes last.
    let blocks = separate.intervals.iter().map(|interval| Block {
        size: interval.size.next_multiple_of(target.alignment()),
        pinned: false,
    });
    Tasks {
        tasks,
        blocks: blocks.collect(),
    }
}

/// The blocks among the reads of `task` that the first result of `node` may take.
fn overwrites(node: Node<'_>, task: &Task, separate: &Lifetimes, target: &dyn Target) -> Vec<u32> {
    let mut blocks = Vec::new();
    let Some(&first) = task.writes.first() else {
        return blocks;
    };
    if block_of(separate, node.result(0).id()) != Some(first) {
        return blocks;
    }

    for (index, operand) in node.operands().enumerate() {
        if let Some(block) = block_of(separate, operand.id())
            && task.reads.binary_search(&block).is_ok()
            && operand.root().origin() != Origin::Input
            && node.may_overwrite(index, target)
        {
            blocks.push(block);
        }
    }
    blocks
}

fn block_of(separate: &Lifetimes, value: ValueId) -> Option<u32> {
    Some(separate.homes[value.index()].buffer()?.0)
}
