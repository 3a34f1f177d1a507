//! Why one tensor lies where it does.

use std::ops::Range;

use tenure_graph::{Node, Origin, Target, Value};
use tenure_plan::{Action, Buffer, BufferId, Home, Plan, Reuse, Size};

use crate::{Table, printable, tiles};

/// Why the tensor called `name` lives as long as it does, whose bytes it took, and why it does or does not
/// run in place. `None` if the plan's graph has no such tensor.
pub fn explain(plan: &Plan, target: &dyn Target, name: &str) -> Option<String> {
    let Some(value) = find(plan, name) else {
        return scratch(plan, name);
    };
    let mut facts = Table::new("<<");
    for (index, fact) in tiles::explanation(plan, value).iter().enumerate() {
        let heading = if index == 0 { "tiled" } else { "" };
        facts.row(&[&heading, fact]);
    }
    if !value.is_root() && !value.root().is_room() {
        let root = value.root().name();
        let view =
            format!("of `{root}`, whose bytes these are; reading a view keeps its root alive");
        facts.row(&[&"view", &view]);
    }
    match home(plan, value) {
        Home::Arena(id) => in_arena(&mut facts, plan, target, value.root(), id),
        home => facts.row(&[&"where", &outside(home)]),
    }

    let tensor = printable(&tiles::type_of(value));
    Some(format!("`{}`: {tensor}\n\n{facts}", printable(name)))
}

fn scratch(plan: &Plan, name: &str) -> Option<String> {
    let ids = (0..plan.buffers.len() as u32).map(BufferId);
    let named = ids.filter(|&id| plan.buffer_name(id) == name);
    let id = named.max_by_key(|id| plan.buffers[id.index()].interval.size)?;
    let buffer = &plan.buffers[id.index()];
    let mut facts = Table::new("<<");
    facts.row(&[&"where", &place(buffer)]);
    facts.row(&[
        &"lives",
        &format!(
            "while command {} runs, whose kernel alone uses it",
            buffer.interval.first
        ),
    ]);
    facts.row(&[&"took", &former_tenants(plan, id)]);
    Some(format!("`{}`: scratch\n\n{facts}", printable(name)))
}

fn place(buffer: &Buffer) -> String {
    format!(
        "{} at bytes {:?} of arena {}",
        Size(buffer.interval.size),
        bytes(buffer),
        buffer.arena
    )
}

/// The output called `name`, or else a value of that name, or else the result of a node of that name.
fn find<'p>(plan: &'p Plan, name: &str) -> Option<Value<'p>> {
    let graph = &plan.graph;
    let next_states = graph.states().iter().map(|state| &state.after);
    for output in graph.outputs().iter().chain(next_states) {
        if output.name == name {
            return Some(graph.value(output.value));
        }
    }

    // Names need not be unique, and one that has bytes is more likely the one that is meant. Of the
    // parts of a tiled tensor, that is the largest that owns its bytes.
    let named = graph.values().filter(|value| value.name() == name);
    let likeliest = named.max_by_key(|&value| {
        let has_bytes = home(plan, value) != Home::Nowhere;
        (
            has_bytes,
            value.is_root(),
            value.tensor_type().max_elements(),
        )
    });
    likeliest.or_else(|| {
        let nodes = graph.nodes().into_iter();
        nodes
            .filter(|node| node.name() == name && node.is_kernel())
            .find_map(|node| node.results().next())
    })
}

fn home(plan: &Plan, value: Value<'_>) -> Home {
    plan.homes[value.id().index()]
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
    facts.row(&[&"where", &place(buffer)]);

    if interval.values.len() > 1 {
        let values = interval.values.iter().map(|&value| plan.graph.value(value));
        let names = values.map(|value| format!("`{}`", value.name())).collect();
        facts.row(&[&"buffer", &format!("held in turn by {}", some_of(names))]);
    }

    lifetime_rows(facts, plan, root, id);

    let taken = match interval.values.windows(2).find(|pair| pair[1] == root.id()) {
        Some(pair) => format!("the bytes of `{}`", plan.graph.value(pair[0]).name()),
        None => former_tenants(plan, id),
    };
    facts.row(&[&"took", &taken]);

    // Only a kernel's first result can run in place.
    if let Some(node) = root.producer()
        && node.is_kernel()
        && node.result(0) == root
    {
        for (index, verdict) in in_place(plan, target, node).iter().enumerate() {
            let heading = if index == 0 { "in place" } else { "" };
            facts.row(&[&heading, verdict]);
        }
    }
}

/// When `root` takes buffer `id`, when it gives it up, and why then.
fn lifetime_rows(facts: &mut Table, plan: &Plan, root: Value<'_>, id: BufferId) {
    let command = |at: u32| format!("command {at}, `{}`", plan.command_name(at as usize));
    let first = command_of(plan, root).unwrap_or(plan.buffers[id.index()].interval.first);
    if root.origin() == Origin::Input {
        facts.row(&[&"from", &"the start, as an input"]);
    } else {
        facts.row(&[&"from", &command(first)]);
    }

    let last = last_command(plan, id, root);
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
    facts.row(&[&"until", &format!("{}: {why}", command(last))]);
}

/// The launch that computes `value`, if a kernel does.
fn command_of(plan: &Plan, value: Value<'_>) -> Option<u32> {
    let launch = Action::Launch(value.producer()?.id());
    let at = plan.commands.iter().position(|it| it.action == launch)?;
    Some(at as u32)
}

/// The command that writes the next value of a buffer over `value`.
fn successor(plan: &Plan, id: BufferId, value: Value<'_>) -> Option<u32> {
    let values = &plan.buffers[id.index()].interval.values;
    let position = values.iter().position(|&other| other == value.id())?;
    command_of(plan, plan.graph.value(*values.get(position + 1)?))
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

    // Latest first, so a buffer is named only if it held a byte that no later one did.
    let mut unclaimed = vec![bytes(own)];
    let mut names = Vec::new();
    for (other_id, other) in earlier {
        let held = bytes(other);
        if !unclaimed
            .iter()
            .any(|free| free.start < held.end && held.start < free.end)
        {
            continue;
        }
        let name = match other.interval.values.last() {
            Some(&value) => plan.graph.value(value).name().into(),
            None => plan.buffer_name(other_id),
        };
        names.push(format!(
            "`{name}` (dead after command {})",
            other.interval.last
        ));
        unclaimed = without(&unclaimed, &held);
    }

    if names.is_empty() {
        "bytes that nothing held before".into()
    } else {
        format!("the bytes of {}", some_of(names))
    }
}

/// What is left of `ranges` outside `hole`.
fn without(ranges: &[Range<u64>], hole: &Range<u64>) -> Vec<Range<u64>> {
    let mut rest = Vec::new();
    for range in ranges {
        rest.push(range.start..range.end.min(hole.start));
        rest.push(range.start.max(hole.end)..range.end);
    }
    rest.retain(|range| !range.is_empty());
    rest
}

/// The operand that `node` runs in place over, or for each operand why it does not.
fn in_place(plan: &Plan, target: &dyn Target, node: Node<'_>) -> Vec<String> {
    let destination = home(plan, node.result(0));
    for operand in node.operands() {
        if home(plan, operand) == destination {
            return vec![format!("yes, over `{}`", operand.name())];
        }
    }

    let mut verdicts = Vec::new();
    for (index, operand) in node.operands().enumerate() {
        if home(plan, operand) != Home::Weight {
            let obstacle = obstacle(plan, target, node, index);
            verdicts.push(format!("not over `{}`: {obstacle}", operand.name()));
        }
    }
    if verdicts.is_empty() {
        verdicts.push("no: it reads nothing but weights".into());
    }
    verdicts
}

/// The first reason why `node` does not run in place over operand `index`.
fn obstacle(plan: &Plan, target: &dyn Target, node: Node<'_>, index: usize) -> String {
    let operand = node.operand(index);
    if plan.reuse == Reuse::None {
        return "reuse is `none`".into();
    }
    if operand.root().origin() == Origin::Input {
        return "inputs are never written".into();
    }
    let Home::Arena(id) = home(plan, operand) else {
        return "it is not in the arena".into();
    };
    if !node.op().overwrites(index) {
        return format!("{} still needs it while it writes", node.op().name());
    }
    if !node.may_overwrite(index, target) {
        return "the result has another shape, element size or layout".into();
    }

    let at = command_of(plan, node.result(0)).unwrap_or(0) as usize;
    let last = last_command(plan, id, operand.root()) as usize;
    if plan.commands[last].action == Action::Return {
        "it is an output".into()
    } else if last > at {
        format!("`{}` reads it later", plan.command_name(last))
    } else if plan.reuse == Reuse::Tight {
        "a branch or a loop decides where the result lies".into()
    } else {
        format!(
            "another command that reads it might still be running, which `{}` forbids",
            plan.reuse
        )
    }
}

/// The first few `items`, and how many more there are.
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
