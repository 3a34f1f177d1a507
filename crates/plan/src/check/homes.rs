//! Confirms that every value lies in bytes of the right kind, aligned, in bounds and large enough.

use tenure_graph::{Origin, Target, Value};

use super::CheckError;
use crate::{Action, Buffer, BufferId, Home, Plan};

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<(), CheckError> {
    check_tables(plan, target)?;
    for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
        check_buffer(plan, buffer, target)
            .map_err(|reason| CheckError::Misplaced { value: plan.buffer_name(id), reason })?;
    }
    let nodes = plan.graph.nodes();
    let made = nodes
        .iter()
        .flat_map(|node| node.operands().chain(node.counter()).chain(node.carried()).chain(node.results()));
    let states = plan.graph.states().iter().map(|state| plan.graph.value(state.before));
    for value in made.chain(plan.graph.inputs()).chain(plan.graph.results()).chain(states) {
        check_value(plan, value, target)
            .map_err(|reason| CheckError::Misplaced { value: value.name().into(), reason })?;
    }
    for (at, command) in plan.commands.iter().enumerate() {
        let needed = if let Action::Launch(node) = command.action {
            target.scratch_bytes(plan.graph.node(node))
        } else {
            0
        };
        let given = command
            .scratch
            .and_then(|id| plan.buffers.get(id.index()))
            .map_or(0, |buffer| buffer.interval.size);
        if given < needed || command.scratch.is_some() != (needed > 0) {
            let reason = format!("it needs {needed} bytes, and has {given}");
            return Err(CheckError::Misplaced {
                value: format!("{}/scratch", plan.command_name(at)),
                reason,
            });
        }
    }
    Ok(())
}

fn check_tables(plan: &Plan, target: &dyn Target) -> Result<(), CheckError> {
    let (graph, values) = (&plan.graph, plan.graph.values().len());
    let is_sane = |Buffer { interval, .. }: &Buffer| {
        interval.values.iter().all(|value| value.index() < values)
            && interval.scratch_of.is_none_or(|node| node.index() < graph.node_count())
            && interval.first <= interval.last
            && (interval.last as usize) < plan.commands.len()
    };
    let fits_state = |(state, size): (&tenure_graph::State, &crate::StateSize)| {
        let doubled = graph.value(state.after.value).root().id() != state.before;
        graph.value(state.before).max_bytes(target) == Some(size.bytes) && size.doubled == doubled
    };
    let fits_arena = |&size: &u64| target.limits().arena.is_none_or(|limit| size <= limit);
    let faults = [
        (plan.homes.len() == values, "it has another number of values"),
        (plan.buffers.iter().all(is_sane), "a buffer names what does not exist"),
        (plan.weights.iter().all(|(value, _)| value.index() < values), "a weight does not exist"),
        (
            plan.states.len() == graph.states().len()
                && graph.states().iter().zip(&plan.states).all(fits_state),
            "its states differ",
        ),
        (plan.alignment == target.alignment(), "it has another alignment than the target"),
        (plan.arenas.iter().all(fits_arena), "an arena is past the target's limit"),
    ];
    faults
        .iter()
        .find(|(holds, _)| !holds)
        .map_or(Ok(()), |(_, fault)| Err(CheckError::Mismatch((*fault).into())))
}

fn check_buffer(plan: &Plan, buffer: &Buffer, target: &dyn Target) -> Result<(), String> {
    let Buffer { interval, arena, offset } = buffer;
    let size = plan.arenas.get(*arena).ok_or_else(|| format!("there is no arena {arena}"))?;
    let alignment = target.alignment().max(if interval.values.is_empty() { 16 } else { 1 });
    if !offset.is_multiple_of(alignment) {
        return Err(format!("offset {offset} is not a multiple of {alignment}"));
    }
    if interval.size == 0 || offset.checked_add(interval.size).is_none_or(|end| end > *size) {
        return Err(format!(
            "{} bytes at offset {offset} do not lie within arena {arena}, of {size} bytes",
            interval.size
        ));
    }
    Ok(())
}

fn check_value(plan: &Plan, value: Value<'_>, target: &dyn Target) -> Result<(), String> {
    let (graph, root, home) = (&plan.graph, value.root(), plan.homes[value.id().index()]);
    let is_home_of = |other: tenure_graph::ValueId| plan.homes[other.index()] == home;
    let computed = matches!(root.origin(), Origin::Node(_) | Origin::Parameter) && !root.is_constant();
    let fits = |size: u64| root.max_bytes(target).is_some_and(|needed| needed <= size);
    let is_right = is_home_of(root.id())
        && root.is_counted() == (home == Home::Counted)
        && match home {
            // The replay refuses to read a counter from nowhere.
            Home::Nowhere => root.is_empty() || root.dtype().is_plain() && fits(0) || is_counter(root),
            Home::Counted => true,
            Home::Weight => root.is_constant(),
            Home::Input(index) => graph.inputs().nth(index) == Some(root),
            Home::State(index) => graph.states().get(index).is_some_and(|state| state.before == root.id()),
            Home::NextState(index) => {
                computed && plan.states.get(index).is_some_and(|state| state.doubled && fits(state.bytes))
            }
            Home::Output(index) => graph.outputs().get(index).is_some_and(|output| {
                let output = graph.value(output.value);
                let is_whole =
                    output.is_dense() && output.layout().offset == 0 && output.elements() == root.elements();
                computed && is_whole && is_home_of(output.id())
            }),
            Home::Arena(id) => {
                let buffer = plan.buffers.get(id.index()).ok_or("its buffer does not exist")?;
                let (size, element) = (buffer.interval.size, target.element_bytes(root.dtype()));
                if !fits(size) || !buffer.offset.is_multiple_of(element) {
                    return Err(format!(
                        "{size} bytes at offset {} cannot hold {}",
                        buffer.offset,
                        root.tensor_type()
                    ));
                }
                computed || root.origin() == Origin::Input
            }
        };
    if is_right { Ok(()) } else { Err(format!("it cannot lie in {home:?}")) }
}

fn is_counter(value: Value<'_>) -> bool {
    value.origin() == Origin::Parameter && value.rank() == 0
}
