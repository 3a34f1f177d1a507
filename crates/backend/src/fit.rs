//! Confirms that a plan suits a back end.
//!
//! The checker may have been given another target, so this repeats what depends on that.

use tenure_graph::{Graph, Node, Value};
use tenure_plan::{Action, CheckedPlan, Home};

use crate::{Backend, Error};
use tenure_graph::WindowKind;

pub(crate) fn check<B: Backend>(plan: &CheckedPlan, backend: &B) -> Result<(), Error> {
    if plan.target != backend.name() {
        let reason = format!("it is for {}, not {}", plan.target, backend.name());
        return Err(Error::WrongPlan(reason));
    }
    check_scratch(plan, backend)?;
    check_outputs(plan)?;
    if !backend.is_host() {
        check_device_values(&plan.graph, backend)?;
    }
    Ok(())
}

/// Compiles the kernel of `node`, unless the back end lacks one or cannot read its operands as they lie.
pub(crate) fn compile<B: Backend>(backend: &B, node: Node<'_>) -> Result<B::Kernel, Error> {
    if let Err(reason) = backend.supports(node) {
        return Err(Error::unsupported(backend.name(), node, reason));
    }
    check_layouts(backend, node)?;
    backend.compile(node)
}

/// Fails unless the back end can read the operands of `node` as they lie, and write its window.
pub(crate) fn check_layouts<B: Backend>(backend: &B, node: Node<'_>) -> Result<(), Error> {
    for (index, operand) in node.operands().enumerate() {
        if operand.packing().is_some() {
            continue;
        }
        let needs_packing = backend
            .packing(node, index)
            .is_some_and(|packing| packing.required);
        let is_readable = operand.is_dense() || node.takes_strides(index, backend);
        if needs_packing || !is_readable {
            let name = operand.name();
            let reason = format!("`{name}` is not laid out for it; lower the graph first");
            return Err(Error::unsupported(backend.name(), node, reason));
        }
    }
    if WindowKind::of_result(node) > backend.writes_windows(node) {
        let reason = "it cannot write that window; lower the graph first";
        return Err(Error::unsupported(backend.name(), node, reason));
    }
    Ok(())
}

fn check_scratch<B: Backend>(plan: &CheckedPlan, backend: &B) -> Result<(), Error> {
    for command in &plan.commands {
        let Action::Launch(node) = command.action else {
            continue;
        };
        let planned = match command.scratch {
            Some(buffer) => plan.buffers[buffer.index()].interval.size,
            None => 0,
        };
        if backend.scratch_bytes(plan.graph.node(node)) > planned {
            let reason = "it has too little scratch, as when planned for fewer threads";
            return Err(Error::WrongPlan(reason.into()));
        }
    }
    Ok(())
}

/// The caller reads an output as one slice, after the inputs have gone and the states have moved on.
fn check_outputs(plan: &CheckedPlan) -> Result<(), Error> {
    for output in plan.graph.outputs() {
        let value = plan.graph.value(output.value);
        let home = plan.homes[value.id().index()];
        let is_lent = matches!(home, Home::Input(_) | Home::State(_) | Home::NextState(_));
        if !value.is_dense() || (is_lent && !value.is_empty()) {
            return Err(Error::WrongPlan(format!(
                "output `{}` has no row-major bytes of its own; lower the graph first",
                output.name
            )));
        }
    }
    Ok(())
}

fn check_device_values<B: Backend>(graph: &Graph, backend: &B) -> Result<(), Error> {
    for node in graph.nodes() {
        if let Some(result) = node.results().find(needs_host) {
            let reason = format!(
                "`{}` is {}, but the device holds only numbers of a size known before the run",
                result.name(),
                result.tensor_type()
            );
            return Err(Error::unsupported(backend.name(), node, reason));
        }
    }
    if let Some(port) = graph.inputs().chain(graph.results()).find(needs_host) {
        let reason = format!(
            "`{}` holds {}, which stay on the host",
            port.name(),
            port.dtype()
        );
        return Err(Error::WrongPlan(reason));
    }
    Ok(())
}

fn needs_host(value: &Value<'_>) -> bool {
    value.is_counted() || !value.dtype().is_plain()
}
