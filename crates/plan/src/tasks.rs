//! A schedule as the ordering module sees it.

use tenure_graph::{Origin, Target, ValueId};
use tenure_liveness::{Lifetimes, Schedule};

use crate::order::{Block, Task, Tasks};
use crate::{Action, Home, Options, Reuse};

/// One block for each buffer of `separate`, in which nothing runs in place.
pub(crate) fn tasks(
    schedule: &Schedule<'_>,
    separate: &Lifetimes,
    target: &dyn Target,
    options: &Options,
) -> Tasks {
    let graph = schedule.graph();
    let block = |value: ValueId| {
        if let Home::Arena(id) = separate.homes[value.index()] {
            Some(id.0)
        } else {
            None
        }
    };
    let task = |(at, step): (usize, &tenure_liveness::Step)| {
        let creates = |&owner: &ValueId| {
            block(owner).filter(|&id| separate.intervals[id as usize].first == at as u32)
        };
        let mut writes: Vec<_> = step.writes.iter().filter_map(creates).collect();
        let mut reads: Vec<_> = step
            .reads
            .iter()
            .chain(&step.writes)
            .filter_map(|&owner| block(owner))
            .collect();
        reads.retain(|id| !writes.contains(id));
        reads.sort_unstable();
        reads.dedup();
        let mut overwrites = Vec::new();
        if let Action::Launch(id) = step.action
            && let node = graph.node(id)
            && options.reuse != Reuse::None
            && writes
                .first()
                .copied()
                .is_some_and(|first| block(node.result(0).id()) == Some(first))
        {
            let may = |&index: &usize| {
                node.operand(index).root().origin() != Origin::Input
                    && node.may_overwrite(index, target)
            };
            overwrites.extend(
                (0..node.operands().len())
                    .filter(may)
                    .filter_map(|index| block(node.operand(index).id())),
            );
            overwrites.retain(|id| reads.binary_search(id).is_ok());
        }
        writes.extend(separate.scratch[at].map(|id| id.0));
        Task {
            after: step.after.to_vec(),
            reads,
            writes,
            overwrites,
        }
    };
    // The return reads the outputs and comes last, which pins them.
    let blocks = separate.intervals.iter().map(|it| Block {
        size: it.size.next_multiple_of(target.alignment()),
        pinned: false,
    });
    Tasks {
        tasks: schedule.steps().iter().enumerate().map(task).collect(),
        blocks: blocks.collect(),
    }
}
