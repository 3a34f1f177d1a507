//! Rule 1: the commands are the graph's.
//!
//! - 1a. Each node that does work has its command exactly once, in its own region, and the return
//!   comes last.
//! - 1b. No command has crossed a fence. A fence sets symbols, or confirms what later shapes rely
//!   on, and no operand shows who needs that.
//!
//! After this, every node that a command names exists, and the markers of regions nest properly.

use std::collections::BTreeMap;

use tenure_graph::{Node, NodeId, Op, Region};

use super::error::{CheckError, Mismatch, Side, describe};
use crate::{Action, Plan};

/// Rule 1a, for the plan as a whole.
pub(super) fn check(plan: &Plan) -> Result<(), CheckError> {
    let after_return = check_region(plan, plan.graph.body(), 0, Action::Return)?;
    if after_return < plan.commands.len() {
        return Err(Mismatch::CommandsAfterReturn.into());
    }
    Ok(())
}

/// Rule 1a: the commands from `start` up to the marker `end` are those of `region`. Returns the
/// index that follows that marker.
fn check_region(
    plan: &Plan,
    region: &Region,
    start: usize,
    end: Action,
) -> Result<usize, CheckError> {
    // Each node that is still to run, with the number of the region's fences that precede it.
    let mut pending: BTreeMap<NodeId, usize> = BTreeMap::new();
    let mut fences = Vec::new();
    for &id in &region.nodes {
        let node = plan.graph.node(id);
        if node.op().is_control() {
            pending.insert(id, fences.len());
            fences.push(node);
        } else if node.is_kernel() && !node.is_constant() {
            pending.insert(id, fences.len());
        }
    }

    let mut at = start;
    let mut fences_passed = 0;
    loop {
        let command = plan.commands.get(at).ok_or(Mismatch::CommandsEndEarly)?;
        if command.action == end {
            break;
        }

        let found = command
            .action
            .node()
            .and_then(|id| pending.remove_entry(&id));
        let Some((id, fences_before)) = found else {
            return Err(Mismatch::StrayCommand { command: at }.into());
        };
        if fences_before > fences_passed {
            return Err(crossed(plan, at, Side::After, fences[fences_passed]));
        }
        if fences_before < fences_passed {
            return Err(crossed(plan, at, Side::Before, fences[fences_before]));
        }

        let node = plan.graph.node(id);
        if node.op().is_control() {
            fences_passed += 1;
        }
        at = check_node(plan, node, at)?;
    }

    if let Some(&id) = pending.keys().next() {
        let node = plan.graph.node(id).name().into();
        return Err(Mismatch::MissingCommand { node }.into());
    }
    Ok(at + 1)
}

/// Rule 1a: command `at` is of the kind that `node` needs, and the node's regions follow it.
/// Returns the index that follows them.
fn check_node(plan: &Plan, node: Node<'_>, at: usize) -> Result<usize, CheckError> {
    let regions = node.regions();
    match (plan.commands[at].action, node.op()) {
        (Action::If(id), Op::If(_)) => {
            let second = check_region(plan, &regions[0], at + 1, Action::Else(id))?;
            check_region(plan, &regions[1], second, Action::EndIf(id))
        }
        (Action::Loop(id), Op::Loop(_) | Op::Tiles(_)) => {
            check_region(plan, &regions[0], at + 1, Action::EndLoop(id))
        }
        (Action::Inspect(_), Op::ReadDims(_) | Op::Require(_) | Op::Fail(_) | Op::Commit(_)) => {
            Ok(at + 1)
        }
        (Action::Launch(_), op) if !op.is_control() => Ok(at + 1),
        _ => Err(Mismatch::StrayCommand { command: at }.into()),
    }
}

/// The breach of rule 1b: command `at` belongs on `side` of `fence`, and is on the other.
fn crossed(plan: &Plan, at: usize, side: Side, fence: Node<'_>) -> CheckError {
    CheckError::Misordered {
        command: describe(plan, at),
        side,
        fence: fence.name().into(),
        op: fence.op().name(),
    }
}
