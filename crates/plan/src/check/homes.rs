//! Rule 3: every value lies in bytes of the right kind, aligned, in bounds and large enough.
//!
//! - 3a. Each buffer is aligned, is not empty, and lies within its arena.
//! - 3b. A view has the home of its root.
//! - 3c. A root in an arena fits its buffer at every shape within the bounds.
//! - 3d. A root's home is of a kind that suits it: no run writes an input or a weight, say.
//! - 3e. Each kernel has the scratch that it asks for, and no other command has any.
//!
//! Whether two values may share bytes is a question of time, and is left to rules 4 to 6.

use tenure_graph::{Origin, Target, Value};

use super::error::{CheckError, Misplacement};
use crate::{Action, Buffer, BufferId, Command, Home, Plan};

/// What kernels are promised of their scratch.
const SCRATCH_ALIGNMENT: u64 = 16;

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<(), CheckError> {
    let homes = Homes {
        plan,
        target,
        is_used: used_roots(plan),
    };
    for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
        if let Err(fault) = homes.check_buffer(buffer) {
            return Err(fault.for_value(plan.buffer_name(id)));
        }
    }
    for value in plan.graph.values() {
        if let Err(fault) = homes.check_value(value) {
            return Err(fault.for_value(value.name()));
        }
    }
    for (at, command) in plan.commands.iter().enumerate() {
        if let Err(fault) = homes.check_scratch(command) {
            return Err(fault.for_value(format!("{}/scratch", plan.command_name(at))));
        }
    }
    Ok(())
}

struct Homes<'a> {
    plan: &'a Plan,
    target: &'a dyn Target,
    /// By root: whether a node, an input, an output or a state names it. The builder made the rest
    /// and then dropped them.
    is_used: Vec<bool>,
}

impl Homes<'_> {
    /// Rule 3a.
    fn check_buffer(&self, buffer: &Buffer) -> Result<(), Misplacement> {
        let Buffer { arena, offset, .. } = *buffer;
        let Some(&arena_size) = self.plan.arenas.get(arena) else {
            return Err(Misplacement::NoArena { arena });
        };
        require_aligned(offset, self.target.alignment())?;

        let size = buffer.interval.size;
        let is_inside = offset
            .checked_add(size)
            .is_some_and(|end| end <= arena_size);
        if size == 0 || !is_inside {
            return Err(Misplacement::OutOfBounds {
                size,
                offset,
                arena,
                arena_size,
            });
        }
        Ok(())
    }

    /// Rule 3b for a view, and rules 3c and 3d for a root.
    fn check_value(&self, value: Value<'_>) -> Result<(), Misplacement> {
        let home = self.home(value);
        let is_right = if !value.is_root() {
            home == self.home(value.root())
        } else if self.is_used[value.id().index()] {
            if let Home::Arena(id) = home {
                self.check_fit(value, id)?;
            }
            self.suits(value, home)
        } else {
            // Only these homes need no set-up. Any other would get its type and size from a value
            // that no rule looks at.
            matches!(home, Home::Nowhere | Home::Weight | Home::Counted)
        };
        if !is_right {
            return Err(Misplacement::WrongHome(home));
        }
        Ok(())
    }

    /// Rule 3c.
    fn check_fit(&self, root: Value<'_>, id: BufferId) -> Result<(), Misplacement> {
        let Some(buffer) = self.plan.buffers.get(id.index()) else {
            return Err(Misplacement::NoBuffer);
        };
        let size = buffer.interval.size;
        let offset = buffer.offset;

        // The target's alignment may be smaller than one element.
        if self.fits(root, size) && offset.is_multiple_of(self.target.element_bytes(root.dtype())) {
            return Ok(());
        }
        let tensor = root.tensor_type().to_string();
        Err(Misplacement::CannotHold {
            size,
            offset,
            tensor,
        })
    }

    /// Rule 3d.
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
            // A loop's counter needs no bytes if nothing reads it, which rule 4a confirms.
            Home::Nowhere => self.fits(root, 0) || may_be_counter(root),
            // Rule 4a confirms that each weight that is read is in the table.
            Home::Weight => root.is_constant(),
            // Runs go by the home, so an input is safe here or in an arena, whichever was asked for.
            Home::Input(index) => graph.input(index) == Some(root),
            Home::NextState(index) => is_computed && self.suits_next_state(root, index),
            Home::Output(index) => is_computed && self.suits_output(root, index),
            Home::Arena(_) => is_computed || root.origin() == Origin::Input,
        }
    }

    /// Rule 3d, for a state's second copy, which has the type and size of the first.
    fn suits_next_state(&self, root: Value<'_>, index: usize) -> bool {
        let graph = &self.plan.graph;
        let Some(size) = self.plan.states.get(index) else {
            return false;
        };
        let state = graph.value(graph.states()[index].before);
        size.doubled && root.dtype() == state.dtype() && self.fits(root, size.bytes)
    }

    /// Rule 3d, for the caller's buffer, which has room and alignment only for the output itself.
    fn suits_output(&self, root: Value<'_>, index: usize) -> bool {
        let graph = &self.plan.graph;
        let Some(output) = graph.outputs().get(index) else {
            return false;
        };
        let output = graph.value(output.value);
        let is_whole = output.is_dense() && output.layout().offset == 0;
        let is_alike = output.dtype() == root.dtype() && output.elements() == root.elements();
        let is_there = self.home(output) == self.home(root);
        self.plan.options.ownership.caller_outputs && is_whole && is_alike && is_there
    }

    /// Rule 3e.
    fn check_scratch(&self, command: &Command) -> Result<(), Misplacement> {
        let needed = match command.action {
            Action::Launch(node) => self.target.scratch_bytes(self.plan.graph.node(node)),
            _ => 0,
        };
        let buffer = command
            .scratch
            .and_then(|id| self.plan.buffers.get(id.index()));
        let given = buffer.map_or(0, |buffer| buffer.interval.size);
        let is_unasked = needed == 0 && command.scratch.is_some();
        if given < needed || is_unasked {
            return Err(Misplacement::Scratch { needed, given });
        }

        if let Some(buffer) = buffer {
            require_aligned(buffer.offset, SCRATCH_ALIGNMENT)?;
        }
        Ok(())
    }

    /// Whether `size` bytes hold `root` at its largest. Strings and objects fit nowhere.
    fn fits(&self, root: Value<'_>, size: u64) -> bool {
        root.dtype().is_plain()
            && root
                .max_bytes(self.target)
                .is_some_and(|needed| needed <= size)
    }

    fn home(&self, value: Value<'_>) -> Home {
        self.plan.homes[value.id().index()]
    }
}

/// Whether `root` is a scalar parameter of a loop, as a counter is. Rule 3d lets these lie nowhere,
/// and rule 4a then refuses to read them. So the test need not be exact: a parameter that is never
/// read needs no bytes either.
pub(super) fn may_be_counter(root: Value<'_>) -> bool {
    root.origin() == Origin::Parameter && root.rank() == 0
}

fn require_aligned(offset: u64, alignment: u64) -> Result<(), Misplacement> {
    if !offset.is_multiple_of(alignment) {
        return Err(Misplacement::Misaligned { offset, alignment });
    }
    Ok(())
}

/// Finds [`Homes::is_used`].
fn used_roots(plan: &Plan) -> Vec<bool> {
    let graph = &plan.graph;
    let mut is_used = vec![false; plan.homes.len()];
    for node in graph.nodes() {
        let parameters = node.counter().into_iter().chain(node.carried());
        for value in node.operands().chain(parameters).chain(node.results()) {
            is_used[value.root().id().index()] = true;
        }
    }

    let states = graph.states().iter().map(|state| graph.value(state.before));
    for value in graph.inputs().chain(graph.results()).chain(states) {
        is_used[value.root().id().index()] = true;
    }
    is_used
}
