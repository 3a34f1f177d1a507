//! Confirms that every value lies in bytes of the right kind, aligned, in bounds and large enough.

use tenure_graph::{Origin, Target, Value};

use super::CheckError;
use crate::{Action, Buffer, BufferId, Command, Home, Plan};

/// What kernels are promised of their scratch.
const SCRATCH_ALIGNMENT: u64 = 16;

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<(), CheckError> {
    for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
        check_buffer(plan, buffer, target).map_err(|reason| CheckError::Misplaced {
            value: plan.buffer_name(id),
            reason,
        })?;
    }
    let homes = Homes {
        plan,
        target,
        is_used: used_roots(plan),
    };
    for value in plan.graph.values() {
        homes.check(value).map_err(|reason| CheckError::Misplaced {
            value: value.name().into(),
            reason,
        })?;
    }
    for (at, command) in plan.commands.iter().enumerate() {
        check_scratch(plan, command, target).map_err(|reason| CheckError::Misplaced {
            value: format!("{}/scratch", plan.command_name(at)),
            reason,
        })?;
    }
    Ok(())
}

fn check_buffer(plan: &Plan, buffer: &Buffer, target: &dyn Target) -> Result<(), String> {
    let Buffer {
        interval,
        arena,
        offset,
    } = buffer;
    let size = plan
        .arenas
        .get(*arena)
        .ok_or_else(|| format!("there is no arena {arena}"))?;
    require_aligned(*offset, target.alignment())?;
    if interval.size == 0
        || offset
            .checked_add(interval.size)
            .is_none_or(|end| end > *size)
    {
        return Err(format!(
            "{} bytes at offset {offset} do not lie within arena {arena}, of {size} bytes",
            interval.size
        ));
    }
    Ok(())
}

fn check_scratch(plan: &Plan, command: &Command, target: &dyn Target) -> Result<(), String> {
    let needed = match command.action {
        Action::Launch(node) => target.scratch_bytes(plan.graph.node(node)),
        _ => 0,
    };
    let buffer = command.scratch.and_then(|id| plan.buffers.get(id.index()));
    let given = buffer.map_or(0, |buffer| buffer.interval.size);
    if given < needed || command.scratch.is_some() != (needed > 0) {
        return Err(format!("it needs {needed} bytes, and has {given}"));
    }
    buffer.map_or(Ok(()), |buffer| {
        require_aligned(buffer.offset, SCRATCH_ALIGNMENT)
    })
}

fn require_aligned(offset: u64, alignment: u64) -> Result<(), String> {
    if offset.is_multiple_of(alignment) {
        Ok(())
    } else {
        Err(format!("offset {offset} is not a multiple of {alignment}"))
    }
}

/// By root: whether a node or a port names it. The rest are leftovers, as of a loop body that was built again.
fn used_roots(plan: &Plan) -> Vec<bool> {
    let graph = &plan.graph;
    let nodes = graph.nodes();
    let of_nodes = nodes.iter().flat_map(|node| {
        node.operands()
            .chain(node.counter())
            .chain(node.carried())
            .chain(node.results())
    });
    let states = graph.states().iter().map(|state| graph.value(state.before));
    let mut is_used = vec![false; plan.homes.len()];
    for value in of_nodes
        .chain(graph.inputs())
        .chain(graph.results())
        .chain(states)
    {
        is_used[value.root().id().index()] = true;
    }
    is_used
}

struct Homes<'a> {
    plan: &'a Plan,
    target: &'a dyn Target,
    is_used: Vec<bool>,
}

impl Homes<'_> {
    fn check(&self, value: Value<'_>) -> Result<(), String> {
        let home = self.of(value);
        let is_right = if !value.is_root() {
            home == self.of(value.root())
        } else if self.is_used[value.id().index()] {
            self.check_room(value, home)?;
            self.suits(value, home)
        } else {
            // A session would set up any other home, and take its type and size from the leftover.
            matches!(home, Home::Nowhere | Home::Weight | Home::Counted)
        };
        if is_right {
            Ok(())
        } else {
            Err(format!("it cannot lie in {home:?}"))
        }
    }

    fn check_room(&self, root: Value<'_>, home: Home) -> Result<(), String> {
        let Home::Arena(id) = home else { return Ok(()) };
        let buffer = self
            .plan
            .buffers
            .get(id.index())
            .ok_or("its buffer does not exist")?;
        let size = buffer.interval.size;
        if self.fits(root, size)
            && buffer
                .offset
                .is_multiple_of(self.target.element_bytes(root.dtype()))
        {
            return Ok(());
        }
        Err(format!(
            "{size} bytes at offset {} cannot hold {}",
            buffer.offset,
            root.tensor_type()
        ))
    }

    fn suits(&self, root: Value<'_>, home: Home) -> bool {
        let graph = &self.plan.graph;
        if root.origin() == Origin::State {
            let Home::State(index) = home else {
                return false;
            };
            return graph
                .states()
                .get(index)
                .is_some_and(|state| state.before == root.id());
        }
        if root.is_counted() {
            return home == Home::Counted;
        }
        // The replay passes over empty values, so they must not have bytes that they could share.
        if root.is_empty() {
            return home == Home::Nowhere;
        }
        let is_computed =
            matches!(root.origin(), Origin::Node(_) | Origin::Parameter) && !root.is_constant();
        match home {
            Home::State(_) | Home::Counted => false,
            // The replay refuses to read a counter from nowhere.
            Home::Nowhere => self.fits(root, 0) || is_counter(root),
            Home::Weight => root.is_constant(),
            Home::Input(index) => graph.input(index) == Some(root),
            Home::NextState(index) => is_computed && self.suits_next_state(root, index),
            Home::Output(index) => is_computed && self.suits_output(root, index),
            Home::Arena(_) => is_computed || root.origin() == Origin::Input,
        }
    }

    fn suits_next_state(&self, root: Value<'_>, index: usize) -> bool {
        let graph = &self.plan.graph;
        let Some(size) = self.plan.states.get(index) else {
            return false;
        };
        let state = graph.value(graph.states()[index].before);
        size.doubled && root.dtype() == state.dtype() && self.fits(root, size.bytes)
    }

    /// The caller's buffer need only have room and alignment for the output itself.
    fn suits_output(&self, root: Value<'_>, index: usize) -> bool {
        let graph = &self.plan.graph;
        let Some(output) = graph.outputs().get(index) else {
            return false;
        };
        let output = graph.value(output.value);
        let is_whole = output.is_dense() && output.layout().offset == 0;
        let is_alike = output.dtype() == root.dtype() && output.elements() == root.elements();
        self.plan.options.ownership.caller_outputs
            && is_whole
            && is_alike
            && self.of(output) == self.of(root)
    }

    /// Strings and objects are not bytes, and fit nowhere.
    fn fits(&self, root: Value<'_>, size: u64) -> bool {
        root.dtype().is_plain()
            && root
                .max_bytes(self.target)
                .is_some_and(|needed| needed <= size)
    }

    fn of(&self, value: Value<'_>) -> Home {
        self.plan.homes[value.id().index()]
    }
}

fn is_counter(value: Value<'_>) -> bool {
    value.origin() == Origin::Parameter && value.rank() == 0
}
