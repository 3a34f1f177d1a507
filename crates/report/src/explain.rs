//! Why one tensor lies where it does.

use std::ops::Range;

use tenure_graph::{Node, Origin, Target, Value};
use tenure_plan::{Action, Buffer, BufferId, Home, Plan, Reuse, Size};

use crate::{Table, printable};

/// Why the tensor called `name` lives as long as it does, whose bytes it took, and why it does or does not
/// run in place. `None` if the plan's graph has no such tensor.
pub fn explain(plan: &Plan, target: &dyn Target, name: &str) -> Option<String> {
    let graph = &plan.graph;
    let output = graph
        .outputs()
        .iter()
        .chain(graph.states().iter().map(|state| &state.after))
        .find(|output| output.name == name);
    let has_home = |value: &Value<'_>| plan.homes[value.id().index()] != Home::Nowhere;
    let named = graph
        .values()
        .filter(|value| value.name() == name)
        .max_by_key(has_home);
    let value = output.map(|output| graph.value(output.value)).or(named)?;

    let mut facts = Table::new("<<");
    if !value.is_root() {
        facts.row(&[
            &"view",
            &format!(
                "of `{}`, whose bytes these are; reading a view keeps its root alive",
                value.root().name()
            ),
        ]);
    }
    match plan.homes[value.id().index()] {
        Home::Arena(id) => in_arena(&mut facts, plan, target, value.root(), id),
        home => facts.row(&[&"where", &outside(home)]),
    }
    Some(format!(
        "`{}`: {}\n\n{facts}",
        printable(name),
        printable(&value.tensor_type().to_string())
    ))
}

fn outside(home: Home) -> &'static str {
    match home {
        Home::Input(_) => "in the caller's input, which is borrowed for the run and never written",
        Home::Weight => "with the weights: it is the same in every run, so it takes no arena bytes",
        Home::State(_) => "in the state, which outlives the run",
        Home::NextState(_) => {
            "in the state's second copy, which replaces the first when a run succeeds"
        }
        Home::Output(_) => "in the caller's buffer for this output",
        Home::Counted => {
            "in the counted store: its size is known only at run time, and it is freed after its last use"
        }
        Home::Nowhere | Home::Arena(_) => "nowhere: it has no elements, or nothing reads it",
    }
}

fn in_arena(facts: &mut Table, plan: &Plan, target: &dyn Target, root: Value<'_>, id: BufferId) {
    let buffer = &plan.buffers[id.index()];
    let interval = &buffer.interval;
    let step = |at: u32| format!("command {at}, `{}`", plan.command_name(at as usize));
    facts.row(&[
        &"where",
        &format!(
            "{} at bytes {:?} of arena {}",
            Size(interval.size),
            bytes(buffer),
            buffer.arena
        ),
    ]);
    let sharers: Vec<_> = interval
        .values
        .iter()
        .map(|&value| format!("`{}`", plan.graph.value(value).name()))
        .collect();
    if sharers.len() > 1 {
        facts.row(&[&"buffer", &format!("held in turn by {}", some_of(sharers))]);
    }
    let (first, last) = (
        command_of(plan, root).unwrap_or(interval.first),
        last_command(plan, id, root),
    );
    facts.row(&[
        &"from",
        &if root.origin() == Origin::Input {
            "the start, as an input".into()
        } else {
            step(first)
        },
    ]);
    let why = match plan.commands[last as usize].action {
        _ if successor(plan, id, root).is_some() => {
            "that is the last to read it, and runs in place over it"
        }
        Action::Return => "the caller reads it after the run",
        Action::EndLoop(_) => "every iteration of that loop needs it",
        Action::EndIf(_) => "a branch reads it, and the whole region counts as one command",
        _ if first == last => "nothing reads it",
        _ => "that is the last to read it, or a view of it",
    };
    facts.row(&[&"until", &format!("{}: {why}", step(last))]);
    let before = interval.values.windows(2).find(|pair| pair[1] == root.id());
    let taken = before.map(|pair| format!("the bytes of `{}`", plan.graph.value(pair[0]).name()));
    facts.row(&[&"took", &taken.unwrap_or_else(|| former_tenants(plan, id))]);
    if let Some(node) = root
        .producer()
        .filter(|node| node.is_kernel() && node.result(0) == root)
    {
        let verdicts = in_place(plan, target, node);
        verdicts.iter().enumerate().for_each(|(index, verdict)| {
            facts.row(&[&if index == 0 { "in place" } else { "" }, verdict])
        });
    }
}

fn command_of(plan: &Plan, value: Value<'_>) -> Option<u32> {
    let launch = Action::Launch(value.producer()?.id());
    plan.commands
        .iter()
        .position(|command| command.action == launch)
        .map(|at| at as u32)
}

/// The command that writes the next value of a buffer over `value`.
fn successor(plan: &Plan, id: BufferId, value: Value<'_>) -> Option<u32> {
    let mut later = plan.buffers[id.index()]
        .interval
        .values
        .iter()
        .skip_while(|&&other| other != value.id());
    command_of(plan, plan.graph.value(*later.nth(1)?))
}

fn last_command(plan: &Plan, id: BufferId, value: Value<'_>) -> u32 {
    successor(plan, id, value).unwrap_or(plan.buffers[id.index()].interval.last)
}

fn bytes(buffer: &Buffer) -> Range<u64> {
    buffer.offset..buffer.offset + buffer.interval.size
}

/// The buffers that last held some of these bytes.
fn former_tenants(plan: &Plan, id: BufferId) -> String {
    let own = &plan.buffers[id.index()];
    let mut earlier: Vec<_> = (0..)
        .map(BufferId)
        .zip(&plan.buffers)
        .filter(|(_, other)| other.arena == own.arena && other.interval.last < own.interval.first)
        .collect();
    earlier.sort_by_key(|(_, other)| std::cmp::Reverse(other.interval.last));
    let (mut unclaimed, mut names) = (vec![bytes(own)], Vec::new());
    for (other_id, other) in earlier {
        let held = bytes(other);
        if unclaimed
            .iter()
            .any(|free| free.start < held.end && held.start < free.end)
        {
            let last = other
                .interval
                .values
                .last()
                .map(|&value| plan.graph.value(value).name().to_owned());
            let name = last.unwrap_or_else(|| plan.buffer_name(other_id));
            names.push(format!(
                "`{name}` (dead after command {})",
                other.interval.last
            ));
            let around = |free: &Range<u64>| {
                [
                    free.start..free.end.min(held.start),
                    free.start.max(held.end)..free.end,
                ]
            };
            unclaimed = unclaimed
                .iter()
                .flat_map(around)
                .filter(|free| !free.is_empty())
                .collect();
        }
    }
    if names.is_empty() {
        "bytes that nothing held before".into()
    } else {
        format!("the bytes of {}", some_of(names))
    }
}

fn in_place(plan: &Plan, target: &dyn Target, node: Node<'_>) -> Vec<String> {
    let home = |value: Value<'_>| plan.homes[value.id().index()];
    if let Some(operand) = node
        .operands()
        .find(|&operand| home(operand) == home(node.result(0)))
    {
        return vec![format!("yes, over `{}`", operand.name())];
    }
    let at = command_of(plan, node.result(0)).unwrap_or(0) as usize;
    let obstacle = |index: usize, operand: Value<'_>| match home(operand) {
        _ if plan.reuse == Reuse::None => "reuse is `none`".into(),
        _ if operand.root().origin() == Origin::Input => "inputs are never written".into(),
        Home::Arena(_) if !node.op().overwrites(index) => {
            format!("{} still needs it while it writes", node.op().name())
        }
        Home::Arena(_) if !node.may_overwrite(index, target) => {
            "the result has another shape, element size or layout".into()
        }
        Home::Arena(id) => match last_command(plan, id, operand.root()) as usize {
            last if plan.commands[last].action == Action::Return => "it is an output".into(),
            last if last > at => format!("`{}` reads it later", plan.command_name(last)),
            _ if plan.reuse == Reuse::Tight => {
                "a branch or a loop decides where the result lies".into()
            }
            _ => format!(
                "another command that reads it might still be running, which `{}` forbids",
                plan.reuse
            ),
        },
        _ => "it is not in the arena".to_string(),
    };
    let operands = node
        .operands()
        .enumerate()
        .filter(|(_, operand)| home(*operand) != Home::Weight);
    let verdicts: Vec<_> = operands
        .map(|(index, operand)| {
            format!(
                "not over `{}`: {}",
                operand.name(),
                obstacle(index, operand)
            )
        })
        .collect();
    if verdicts.is_empty() {
        vec!["no: it reads nothing but weights".into()]
    } else {
        verdicts
    }
}

fn some_of(mut items: Vec<String>) -> String {
    const SHOWN: usize = 4;
    let rest = items.len().saturating_sub(SHOWN);
    items.truncate(SHOWN);
    if rest == 0 {
        items.join(", ")
    } else {
        format!("{} and {rest} more", items.join(", "))
    }
}
