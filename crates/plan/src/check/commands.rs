//! Confirms that the commands are the graph's: each once, and in its own region.

use std::collections::BTreeSet;

use tenure_graph::{NodeId, Op, Region};

use super::CheckError;
use crate::{Action, Plan};

pub(super) fn check(plan: &Plan) -> Result<(), CheckError> {
    let mut actions = plan.commands.iter().map(|command| command.action);
    region(plan, plan.graph.body(), Action::Return, &mut actions)?;
    actions.next().map_or(Ok(()), |_| Err(CheckError::Mismatch("commands follow the return".into())))
}

fn region(
    plan: &Plan,
    body: &Region,
    end: Action,
    actions: &mut dyn ExactSizeIterator<Item = Action>,
) -> Result<(), CheckError> {
    let runs = |&id: &NodeId| {
        let node = plan.graph.node(id);
        node.op().is_control() || node.is_kernel() && !node.is_constant()
    };
    let mut pending: BTreeSet<NodeId> = body.nodes.iter().copied().filter(runs).collect();
    loop {
        let action = actions.next().ok_or_else(|| CheckError::Mismatch("its commands end early".into()))?;
        if action == end {
            let missing =
                |&id| CheckError::Mismatch(format!("no command runs `{}`", plan.graph.node(id).name()));
            return pending.first().map(missing).map_or(Ok(()), Err);
        }
        let at = plan.commands.len() - actions.len() - 1;
        let stray =
            || CheckError::Mismatch(format!("command {at} is repeated, unknown, or not in its region"));
        let id = action.node().filter(|id| pending.remove(id)).ok_or_else(stray)?;
        let node = plan.graph.node(id);
        match (action, node.op()) {
            (Action::If(_), Op::If(_)) => {
                region(plan, &node.regions()[0], Action::Else(id), actions)?;
                region(plan, &node.regions()[1], Action::EndIf(id), actions)?;
            }
            (Action::Loop(_), Op::Loop(_)) => region(plan, &node.regions()[0], Action::EndLoop(id), actions)?,
            (Action::Inspect(_), Op::ReadDims(_) | Op::Require(_) | Op::Fail(_)) => {}
            (Action::Launch(_), op) if !op.is_control() => {}
            _ => return Err(stray()),
        }
    }
}
