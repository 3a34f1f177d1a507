//! Confirms that the commands are the graph's: each once, in its own region, and between the same fences.
//!
//! A fence sets symbols, or confirms what later shapes rely on, and no operand shows who needs that. So nothing
//! may cross one.

use std::collections::BTreeMap;

use tenure_graph::{NodeId, Op, Region};

use super::{CheckError, describe};
use crate::{Action, Plan};

pub(super) fn check(plan: &Plan) -> Result<(), CheckError> {
    let mut actions = plan.commands.iter().map(|command| command.action);
    region(plan, plan.graph.body(), Action::Return, &mut actions)?;
    actions.next().map_or(Ok(()), |_| {
        Err(CheckError::Mismatch("commands follow the return".into()))
    })
}

fn region(
    plan: &Plan,
    body: &Region,
    end: Action,
    actions: &mut dyn ExactSizeIterator<Item = Action>,
) -> Result<(), CheckError> {
    // Each node that is still to run, with the number of the region's fences that precede it.
    let mut pending: BTreeMap<NodeId, usize> = BTreeMap::new();
    let mut fences = Vec::new();
    for node in body.nodes.iter().map(|&id| plan.graph.node(id)) {
        if node.op().is_control() {
            pending.insert(node.id(), fences.len());
            fences.push(node);
        } else if node.is_kernel() && !node.is_constant() {
            pending.insert(node.id(), fences.len());
        }
    }
    let mut passed = 0;
    loop {
        let action = actions
            .next()
            .ok_or_else(|| CheckError::Mismatch("its commands end early".into()))?;
        if action == end {
            let missing = |&id| {
                CheckError::Mismatch(format!("no command runs `{}`", plan.graph.node(id).name()))
            };
            return pending.keys().next().map(missing).map_or(Ok(()), Err);
        }
        let at = plan.commands.len() - actions.len() - 1;
        let stray = || {
            CheckError::Mismatch(format!(
                "command {at} is repeated, unknown, or not in its region"
            ))
        };
        let (id, preceding) = action
            .node()
            .and_then(|id| pending.remove_entry(&id))
            .ok_or_else(stray)?;
        if preceding != passed {
            let fence = fences[preceding.min(passed)];
            return Err(CheckError::Misordered {
                command: describe(plan, at),
                side: if preceding > passed {
                    "after"
                } else {
                    "before"
                },
                fence: fence.name().into(),
                op: fence.op().name(),
            });
        }
        let node = plan.graph.node(id);
        passed += usize::from(node.op().is_control());
        match (action, node.op()) {
            (Action::If(_), Op::If(_)) => {
                region(plan, &node.regions()[0], Action::Else(id), actions)?;
                region(plan, &node.regions()[1], Action::EndIf(id), actions)?;
            }
            (Action::Loop(_), Op::Loop(_)) => {
                region(plan, &node.regions()[0], Action::EndLoop(id), actions)?
            }
            (Action::Inspect(_), Op::ReadDims(_) | Op::Require(_) | Op::Fail(_)) => {}
            (Action::Launch(_), op) if !op.is_control() => {}
            _ => return Err(stray()),
        }
    }
}
