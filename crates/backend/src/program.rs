//! A checked plan with its kernels and weights.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use tenure_graph::{Node, Value, ValueId};
use tenure_plan::{Action, CheckedPlan, Command, Counts, Home};

use crate::tables::{Slot, Tables};
use crate::{Backend, Error, setup};

/// All that the sessions of one model share. It is `Send + Sync`.
pub struct Program<B: Backend> {
    pub(crate) backend: B,
    pub(crate) plan: Arc<CheckedPlan>,
    pub(crate) tables: Tables,
    pub(crate) kernels: Vec<B::Kernel>,
    pub(crate) weights: Vec<Option<Arc<B::Memory>>>,
    /// One for each command of the plan.
    pub(crate) steps: Vec<Step>,
    /// The slot of each home, but for weights and counted values, which have one each.
    pub(crate) slots: HashMap<Home, Slot>,
}

/// What carrying out a command needs, beyond the plan.
#[derive(Debug)]
pub(crate) enum Step {
    /// This command and the next few, as one wave of calls.
    Wave(Range<usize>),
    /// A call with counted arguments, which runs alone.
    Counted(usize),
    Inspect,
    If {
        otherwise: usize,
    },
    Else {
        end: usize,
        moves: Vec<Move>,
    },
    EndIf {
        moves: Vec<Move>,
    },
    Loop {
        end: usize,
        moves: Vec<Move>,
    },
    /// Unless `tests`, the condition never changes.
    EndLoop {
        start: usize,
        moves: Vec<Move>,
        exits: Vec<Move>,
        tests: bool,
    },
    Return,
}

/// A hand-over that takes more than renaming: of a reference, and of lengths to symbols.
#[derive(Debug)]
pub(crate) struct Move {
    pub from: ValueId,
    pub to: ValueId,
    /// Axes of `from`, each with the symbol that takes its length.
    pub symbols: Vec<(usize, usize)>,
}

impl<B: Backend> Program<B> {
    /// Compiles the kernels and loads the weights.
    pub fn new(plan: CheckedPlan, backend: B) -> Result<Self, Error> {
        let _span = tracing::info_span!("compile", backend = backend.name()).entered();
        let graph = plan.graph.clone();
        check_fit(&plan, &backend)?;
        let (mut slots, mut own_slots, mut count) = (HashMap::new(), HashMap::new(), 0..);
        let mut slot_of = |home: Home, root: Option<ValueId>| match home {
            Home::Nowhere => None,
            Home::Weight | Home::Counted => Some(
                *own_slots
                    .entry(root)
                    .or_insert_with(|| count.next().unwrap_or(0)),
            ),
            _ => Some(
                *slots
                    .entry(home)
                    .or_insert_with(|| count.next().unwrap_or(0)),
            ),
        };
        let mut tables = Tables::new(graph.clone(), &backend, |value| {
            let has_storage = !value.is_empty() || value.is_counted() || value.is_root();
            slot_of(plan.homes[value.id().index()], Some(value.root().id())).filter(|_| has_storage)
        });
        let mut kernels = Vec::new();
        for command in &plan.commands {
            if let Action::Launch(id) = command.action {
                kernels.push(compile(&backend, graph.node(id))?);
                tables.add_call(
                    graph.node(id),
                    command
                        .scratch
                        .and_then(|buffer| slot_of(Home::Arena(buffer), None)),
                );
            }
        }
        tables.slots = count.start;
        let (steps, weights) = (steps(&plan), setup::weights(&plan, &backend)?);
        Ok(Self {
            backend,
            plan: Arc::new(plan),
            tables,
            kernels,
            weights,
            steps,
            slots,
        })
    }

    /// The plan.
    pub fn plan(&self) -> &CheckedPlan {
        &self.plan
    }

    /// The back end.
    pub fn backend(&self) -> &B {
        &self.backend
    }
}

impl<B: Backend> fmt::Debug for Program<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Program(`{}` on {})",
            self.plan.graph.name(),
            self.backend.name()
        )
    }
}

pub(crate) fn compile<B: Backend>(backend: &B, node: Node<'_>) -> Result<B::Kernel, Error> {
    let refuse = |reason| Error::unsupported(backend.name(), node, reason);
    backend.supports(node).map_err(refuse)?;
    for (index, operand) in node
        .operands()
        .enumerate()
        .filter(|(_, operand)| operand.packing().is_none())
    {
        let needs_packing = backend
            .packing(node, index)
            .is_some_and(|packing| packing.required);
        if needs_packing || !operand.is_dense() && !backend.takes_strides(node, index) {
            return Err(refuse(format!(
                "`{}` is not laid out for it; lower the graph first",
                operand.name()
            )));
        }
    }
    backend.compile(node)
}

/// The checker may have been given another target, so this repeats what depends on that.
fn check_fit<B: Backend>(plan: &CheckedPlan, backend: &B) -> Result<(), Error> {
    let graph = &plan.graph;
    if plan.target != backend.name() {
        return Err(Error::WrongPlan(format!(
            "it is for {}, not {}",
            plan.target,
            backend.name()
        )));
    }
    for command in &plan.commands {
        let scratch = command
            .scratch
            .map_or(0, |buffer| plan.buffers[buffer.index()].interval.size);
        if matches!(command.action, Action::Launch(node) if backend.scratch_bytes(graph.node(node)) > scratch)
        {
            return Err(Error::WrongPlan(
                "it has too little scratch, as when planned for fewer threads".into(),
            ));
        }
    }
    if let Some(output) = graph.outputs().iter().find(|output| {
        let value = graph.value(output.value);
        let is_lent = matches!(
            plan.homes[value.id().index()],
            Home::Input(_) | Home::State(_) | Home::NextState(_)
        );
        !value.is_dense() || is_lent && !value.is_empty()
    }) {
        return Err(Error::WrongPlan(format!(
            "output `{}` has no row-major bytes of its own; lower the graph first",
            output.name
        )));
    }
    let needs_host = |value: &Value<'_>| value.is_counted() || !value.dtype().is_plain();
    let made = graph
        .nodes()
        .into_iter()
        .flat_map(|node| node.results().map(move |result| (node, result)));
    let ports = graph.inputs().chain(graph.results());
    match (
        made.into_iter().find(|(_, result)| needs_host(result)),
        ports.into_iter().find(needs_host),
    ) {
        _ if backend.is_host() => Ok(()),
        (Some((node, value)), _) => {
            let reason = format!(
                "`{}` is {}, but the device holds only numbers of a size known before the run",
                value.name(),
                value.tensor_type()
            );
            Err(Error::unsupported(backend.name(), node, reason))
        }
        (None, Some(port)) => Err(Error::WrongPlan(format!(
            "`{}` holds {}, which stay on the host",
            port.name(),
            port.dtype()
        ))),
        (None, None) => Ok(()),
    }
}

fn steps(plan: &CheckedPlan) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::with_capacity(plan.commands.len());
    // The markers whose regions are open, and the first command of the wave that is.
    let (mut open, mut wave, mut calls) = (Vec::new(), None, 0);
    for (at, command) in plan.commands.iter().enumerate() {
        let Some(node) = command.action.node().map(|id| plan.graph.node(id)) else {
            break;
        };
        let closes = matches!(
            command.action,
            Action::Else(_) | Action::EndIf(_) | Action::EndLoop(_)
        );
        let start = closes.then(|| open.pop()).flatten().unwrap_or(at);
        if let Some(Step::If { otherwise: end } | Step::Else { end, .. } | Step::Loop { end, .. }) =
            steps.get_mut(start)
        {
            *end = at;
        }
        let step = match command.action {
            Action::Launch(_) => call(node, calls, command),
            Action::If(_) => Step::If { otherwise: at },
            Action::Else(_) => Step::Else {
                end: at,
                moves: moves(node.yields(0)),
            },
            Action::EndIf(_) => Step::EndIf {
                moves: moves(node.yields(1)),
            },
            Action::Loop(_) => Step::Loop {
                end: at,
                moves: moves(node.entries()),
            },
            Action::EndLoop(_) => {
                let tests = node
                    .yields(0)
                    .take(1)
                    .any(|(next, condition)| next != condition);
                Step::EndLoop {
                    start,
                    moves: moves(node.yields(0)),
                    exits: moves(node.exits()),
                    tests,
                }
            }
            Action::Inspect(_) | Action::Return => Step::Inspect,
        };
        calls += usize::from(!command.action.is_fence());
        open.extend(
            matches!(
                step,
                Step::If { .. } | Step::Else { .. } | Step::Loop { .. }
            )
            .then_some(at),
        );
        wave = matches!(step, Step::Wave(_))
            .then(|| wave.filter(|_| !command.starts_wave).unwrap_or(at));
        steps.push(step);
        if let Some(Step::Wave(members)) = wave.map(|first| &mut steps[first]) {
            members.end = calls;
        }
    }
    steps.push(Step::Return);
    steps
}

fn call(node: Node<'_>, call: usize, command: &Command) -> Step {
    let is_counted = node.operands().chain(node.results()).any(Value::is_counted);
    if is_counted || command.counts != Counts::default() {
        Step::Counted(call)
    } else {
        Step::Wave(call..call + 1)
    }
}

fn moves<'g>(pairs: impl Iterator<Item = (Value<'g>, Value<'g>)>) -> Vec<Move> {
    let describe = |(from, to): (Value<'_>, Value<'_>)| {
        let differing = (0..to.rank()).filter(|&axis| from.dim(axis) != to.dim(axis));
        let symbols: Vec<_> = differing
            .filter_map(|axis| Some((axis, to.dim(axis).as_symbol()?.index())))
            .collect();
        (to.is_counted() || !symbols.is_empty()).then(|| Move {
            from: from.id(),
            to: to.id(),
            symbols,
        })
    };
    pairs.filter_map(describe).collect()
}
