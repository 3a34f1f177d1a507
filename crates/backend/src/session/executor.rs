//! All that a run changes, and how it is set up.

use std::sync::Arc;
use std::time::Duration;

use tenure_graph::{Constant, DType, Value};
use tenure_plan::{Action, Home};

use super::canceller::Canceller;
use super::loads::Staging;
use crate::frame::Frame;
use crate::host::{Allowance, Raw, Storage, allowance_of};
use crate::instruction::Instruction;
use crate::shapes::Bindings;
use crate::tables::Slot;
use crate::tensor::Lengths;
use crate::{
    Backend, Elements, Error, Handle, Program, Store, Tensor, TensorId, TensorPool, Wave, Wiring,
};
use tenure_graph::Op;

/// The mutable half of a session. It is apart from the program so that the two can be borrowed at once.
pub(super) struct Executor<'m, B: Backend> {
    pub pool: TensorPool<'m, B>,
    pub queue: B::Queue,
    pub frame: Frame,
    /// By slot.
    pub tensors: Vec<Option<TensorId>>,
    /// By slot.
    pub handles: Vec<Option<Handle>>,
    pub store: Arc<Store<Storage>>,
    /// By state: its shape, unless it is as new.
    pub state_shapes: Vec<Option<Lengths>>,
    /// By output: where it is read back to. Only a device has any.
    pub mirrors: Vec<Tensor>,
    /// Only a device has any.
    pub staging: Staging,
    /// By input: its place in the caller's list for this run.
    pub input_places: Vec<Option<usize>>,
    /// By output: the place of its buffer in the caller's list for this run.
    pub output_places: Vec<Option<usize>>,
    /// By command: how far the loop that starts there has come.
    pub loops: Vec<LoopCounter>,
    pub bindings: Bindings,
    /// The calls of the current wave that have work. It never outgrows its first capacity.
    pub ready: Vec<usize>,
    /// The values that the current marker hands over. It never outgrows its first capacity.
    pub in_transit: Vec<InTransit>,
    /// The counted results that a kernel is writing, which are not in the store yet.
    pub drafts: Vec<(Slot, Storage)>,
    /// The calls of this run that have written over a state and can be undone. It never outgrows its first capacity.
    pub undoable: Vec<usize>,
    /// Whether this run has passed a `Commit`.
    pub is_committed: bool,
    pub canceller: Canceller,
    pub poisons: bool,
    /// By call, while profiling: the time that it has taken.
    pub times: Vec<Duration>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct LoopCounter {
    pub iteration: i64,
    /// The most iterations that it may do.
    pub trips: i64,
}

/// A value that has been read from its source, and not yet written to its destination.
pub(super) struct InTransit {
    pub handle: Option<Handle>,
    pub raw: Raw,
    /// One for each symbol of its move.
    pub lengths: Lengths,
}

impl<'m, B: Backend> Executor<'m, B> {
    /// Allocates all that runs will need, in a `pool` that has adopted the program's plan. States that the pool has
    /// already are left as they are.
    pub fn new(program: &Program<B>, mut pool: TensorPool<'m, B>) -> Result<Self, Error> {
        let _span = tracing::info_span!("session").entered();
        let plan = &program.plan;
        let graph = &plan.graph;
        let tables = &program.tables;

        let tensors = materialise(program, &mut pool)?;
        let frame = frame_over(program, &pool, &tensors)?;

        let planned = plan.arena_bytes() + plan.state_bytes();
        let limit = plan
            .options
            .budget
            .map(|budget| budget.saturating_sub(planned));
        let store = Arc::new(Store::new(limit));
        let mut staging = Staging::default();
        if !program.backend.is_host() {
            staging = Staging::for_loads(graph);
        }
        let mut queue = open_queue(program, &pool, &frame, &tensors, &staging)?;
        if let Some(allowance) = allowance_of::<B>(&mut queue) {
            *allowance = Allowance::of(store.clone());
        }

        let mut mirrors = Vec::new();
        if !program.backend.is_host() {
            for output in graph.outputs() {
                mirrors.push(Tensor::with_room_for(graph.value(output.value))?);
            }
        }

        let most_moves = program
            .instructions
            .iter()
            .map(Instruction::most_moves)
            .max();
        Ok(Self {
            pool,
            queue,
            frame,
            tensors,
            handles: vec![None; tables.slots],
            store,
            state_shapes: vec![None; graph.states().len()],
            mirrors,
            staging,
            input_places: vec![None; graph.inputs().len()],
            output_places: vec![None; graph.outputs().len()],
            loops: vec![LoopCounter::default(); plan.commands.len()],
            bindings: Bindings::new(graph),
            ready: Vec::with_capacity(tables.calls.len()),
            in_transit: Vec::with_capacity(most_moves.unwrap_or(0)),
            drafts: Vec::new(),
            undoable: Vec::with_capacity(tables.calls.iter().filter(|it| it.is_undoable).count()),
            is_committed: false,
            canceller: Canceller::default(),
            poisons: false,
            times: Vec::new(),
        })
    }
}

/// Gives every slot its tensor, but for those that each run fills: the caller's on the host, and counted ones.
fn materialise<B: Backend>(
    program: &Program<B>,
    pool: &mut TensorPool<'_, B>,
) -> Result<Vec<Option<TensorId>>, Error> {
    let plan = &program.plan;
    let tables = &program.tables;
    let mut tensors = vec![None; tables.slots];

    for (&(id, bytes), memory) in plan.weights.iter().zip(&program.weights) {
        if let (Some(slot), Some(memory)) = (tables.value(id).slot, memory) {
            tensors[slot] = Some(pool.bind(id, memory.0.clone(), bytes)?);
        }
    }

    for root in plan.graph.values().filter(|value| value.is_root()) {
        let Some(slot) = tables.value(root.id()).slot else {
            continue;
        };
        if tensors[slot].is_some() {
            continue;
        }
        tensors[slot] = match plan.homes[root.id().index()] {
            Home::Nowhere | Home::Weight | Home::Counted => None,
            Home::Input(_) | Home::Output(_) if program.backend.is_host() => None,
            Home::NextState(state) => match pool.lookup(plan.graph.states()[state].after.value) {
                Ok(given) => Some(given),
                Err(_) => Some(pool.allocate(root.dtype(), plan.states[state].bytes)?),
            },
            _ => Some(pool.materialise(root.id())?),
        };
    }

    for call in &tables.calls {
        if let Some(slot) = call.scratch {
            tensors[slot] = Some(pool.scratch(call.node, 0, 0)?);
        }
    }
    Ok(tensors)
}

/// A frame whose slots point to `tensors` and to the weights.
fn frame_over<B: Backend>(
    program: &Program<B>,
    pool: &TensorPool<'_, B>,
    tensors: &[Option<TensorId>],
) -> Result<Frame, Error> {
    let mut frame = Frame::new(&program.tables);
    for (slot, &tensor) in tensors.iter().enumerate() {
        if let Some(tensor) = tensor {
            let range = pool.region(tensor)?;
            frame.place_block(slot, B::as_host(range.memory), range.offset, range.bytes);
        }
    }

    for &(id, _) in &program.plan.weights {
        let Some(slot) = program.tables.value(id).slot else {
            continue;
        };
        if let Some(Constant::Strings(strings)) = program.plan.graph.value(id).weight() {
            frame.place(slot, Raw::shared(Elements::Strings(strings)));
        }
        // Other sessions read these blocks at the same time.
        frame.raws[slot] = frame.raws[slot].read_only();
    }
    Ok(frame)
}

fn open_queue<B: Backend>(
    program: &Program<B>,
    pool: &TensorPool<'_, B>,
    frame: &Frame,
    tensors: &[Option<TensorId>],
    staging: &Staging,
) -> Result<B::Queue, Error> {
    let backend = &program.backend;
    let graph = &program.plan.graph;
    let max_bytes = |value: Value<'_>| {
        value.tensor_type().max_elements().unwrap_or(0) * backend.element_bytes(value.dtype())
    };

    let mut uploads: Vec<_> = graph.inputs().map(max_bytes).collect();
    let mut downloads = Vec::new();
    for output in graph.outputs() {
        downloads.push(max_bytes(graph.value(output.value)));
    }
    if !staging.piece.is_empty() {
        uploads.push(staging.piece.len() as u64);
        downloads.push(staging.indices.len() as u64);
    }
    // Control flow runs on the host, which reads conditions and dimensions, and writes the counters of loops.
    for command in &program.plan.commands {
        let (Action::If(id) | Action::Loop(id) | Action::Inspect(id)) = command.action else {
            continue;
        };
        let node = graph.node(id);
        // The operands of tiles are their rooms, which stay on the device.
        if let Some(operand) = node.operands().next()
            && !matches!(node.op(), Op::Tiles(_))
        {
            downloads.push(max_bytes(operand));
        }
        if node.counter().is_some() {
            uploads.push(backend.element_bytes(DType::I64));
        }
    }

    let all_calls: Vec<_> = (0..program.tables.calls.len()).collect();
    let range_of = |slot: Slot| pool.region(tensors[slot]?).ok();
    let calls = Wave {
        tables: &program.tables,
        frame,
        kernels: &program.kernels,
        calls: &all_calls,
        range_of: &range_of,
    };
    backend.open(Wiring {
        calls,
        uploads: &uploads,
        downloads: &downloads,
    })
}
