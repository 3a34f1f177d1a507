//! Runs a program, again and again, in memory that is fixed when the session starts.

mod control;
mod counted;
#[allow(
    unsafe_code,
    reason = "it reads and writes single values between waves"
)]
mod host_access;
mod outputs;
mod ports;
mod state;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tenure_graph::{Constant, DType, Node, Value};
use tenure_plan::{Action, Home};

pub use outputs::Outputs;

use crate::frame::Frame;
use crate::host::{Allowance, Counted, Raw, allowance_of};
use crate::program::Step;
use crate::shapes::Bindings;
use crate::tables::Slot;
use crate::tensor::Lengths;
use crate::{
    Backend, Elements, Error, Handle, MemoryRange, OutputBuffer, Program, Store, StoreStats, Tensor,
};
use crate::{TensorId, TensorPool, TensorView, Wave, Wiring};

/// Stops a session's run from another thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Makes the run in progress fail before its next command; or the next run, if there is none.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Takes back a request that no run has seen.
    pub fn withdraw(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    fn check(&self) -> Result<(), Error> {
        if self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

/// One thread's arena and state for a [`Program`].
///
/// On the host a run allocates nothing, except for values that the plan marks as counted. `'m` is how long the
/// caller's arena is lent, if it is. `E` is what its failures become, so that a layer above can give its own error.
pub struct Session<'m, B: Backend, E = Error> {
    program: Arc<Program<B>>,
    machine: Machine<'m, B>,
    error: PhantomData<fn() -> E>,
}

/// All that a run changes. It is apart from the program so that the two can be borrowed at once.
struct Machine<'m, B: Backend> {
    pool: TensorPool<'m, B>,
    queue: B::Queue,
    frame: Frame,
    /// By slot.
    tensors: Vec<Option<TensorId>>,
    /// By slot.
    handles: Vec<Option<Handle>>,
    store: Arc<Store<Counted>>,
    /// By state: its shape, unless it is as new.
    shapes: Vec<Option<Lengths>>,
    /// By output: where it is read back to, on a device.
    mirrors: Vec<Tensor>,
    /// By input and by output: its place in the caller's list for this run.
    given: Vec<Option<usize>>,
    taken: Vec<Option<usize>>,
    /// By command: the iteration that a loop is in, and the most that it may do.
    loops: Vec<(i64, i64)>,
    bindings: Bindings,
    /// Room for the calls of a wave, and for the hand-overs of a marker.
    ready: Vec<usize>,
    moving: Vec<(Option<Handle>, Raw, Lengths)>,
    drafts: Vec<(Slot, Counted)>,
    canceller: Canceller,
    poisons: bool,
    /// By call, while profiling: the time that it has taken.
    times: Vec<Duration>,
}

impl<B: Backend> Session<'static, B> {
    /// A session with arenas of its own.
    pub fn new(program: Arc<Program<B>>) -> Result<Self, Error> {
        let mut pool = TensorPool::new(program.plan.graph.clone(), program.backend.clone());
        pool.adopt(program.plan.clone())?;
        Ok(Self {
            machine: Machine::new(&program, pool)?,
            program,
            error: PhantomData,
        })
    }
}

impl<'m, B: Backend> Session<'m, B> {
    /// A session in the caller's `arena`, which needs [`arena_bytes`](tenure_plan::Plan::arena_bytes) after
    /// its first multiple of 16.
    pub fn in_arena(program: Arc<Program<B>>, arena: &'m mut [u8]) -> Result<Self, Error> {
        let mut pool = TensorPool::new(program.plan.graph.clone(), program.backend.clone());
        pool.adopt_in(program.plan.clone(), arena)?;
        Ok(Self {
            machine: Machine::new(&program, pool)?,
            program,
            error: PhantomData,
        })
    }

    /// The same session, whose failures and those of its outputs become an `E`.
    pub fn with_error<E: From<Error>>(self) -> Session<'m, B, E> {
        Session {
            program: self.program,
            machine: self.machine,
            error: PhantomData,
        }
    }
}

impl<'m, B: Backend, E: From<Error>> Session<'m, B, E> {
    /// Runs the program on `inputs`, by name. A run that fails leaves the state as it was.
    pub fn run(&mut self, inputs: &[(&str, TensorView<'_>)]) -> Result<Outputs<'_, E>, E> {
        self.run_into(inputs, &mut [])
    }

    /// As [`Session::run`], and writes the named outputs to the caller's buffers. That takes no copy for the
    /// outputs that the plan puts outside the arena, and those must be named.
    pub fn run_into(
        &mut self,
        inputs: &[(&str, TensorView<'_>)],
        outputs: &mut [(&str, OutputBuffer<'_>)],
    ) -> Result<Outputs<'_, E>, E> {
        let (program, machine) = (&*self.program, &mut self.machine);
        // Outputs that were leaked, or a kernel that panicked, may have left some.
        machine.release_counted();
        let ran = machine.run(program, inputs, outputs);
        if ran.is_err() {
            machine.release_counted();
            // The first failure is the one to report.
            _ = program.backend.finish(&mut machine.queue, &mut []);
        }
        ran?;
        Ok(machine.outputs(program))
    }

    /// The program.
    pub fn program(&self) -> &Arc<Program<B>> {
        &self.program
    }

    /// The pool that holds its memory.
    pub fn pool(&self) -> &TensorPool<'m, B> {
        &self.machine.pool
    }

    /// The counts of the values that no plan can place, with their peaks over all runs.
    pub fn counted(&self) -> StoreStats {
        self.machine.store.stats()
    }

    /// A handle that cancels this session's runs.
    pub fn canceller(&self) -> Canceller {
        self.machine.canceller.clone()
    }

    /// Times each kernel from now on. They then run one at a time, so runs are slower.
    pub fn start_profile(&mut self) {
        self.machine.times = vec![Duration::ZERO; self.program.kernels.len()];
    }

    /// The time that each kernel has taken since [`Session::start_profile`].
    pub fn profile(&self) -> impl Iterator<Item = (Node<'_>, Duration)> {
        let nodes = self
            .program
            .tables
            .calls
            .iter()
            .map(|call| self.program.plan.graph.node(call.node));
        nodes.zip(self.machine.times.iter().copied())
    }

    /// Whether to fill each buffer on the host with NaNs once it is dead, so that a stale read shows.
    pub fn poison_dead_bytes(&mut self, poisons: bool) {
        self.machine.poisons = poisons;
    }
}

impl<B: Backend, E> fmt::Debug for Session<'_, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({:?}, {:?})", self.program, self.machine.pool)
    }
}

impl<'m, B: Backend> Machine<'m, B> {
    fn new(program: &Program<B>, mut pool: TensorPool<'m, B>) -> Result<Self, Error> {
        let _span = tracing::info_span!("session").entered();
        let Program {
            backend,
            plan,
            tables,
            ..
        } = program;
        let (graph, mut frame) = (&plan.graph, Frame::new(tables));
        let tensors = materialise(program, &mut pool, &mut frame)?;
        let mirror =
            |output: &tenure_graph::Output| Tensor::with_room_for(graph.value(output.value));
        let widest = |step: &Step| match step {
            Step::Else { moves, .. } | Step::EndIf { moves } | Step::Loop { moves, .. } => {
                moves.len()
            }
            Step::EndLoop { moves, exits, .. } => moves.len().max(exits.len()),
            _ => 0,
        };
        let limit = plan
            .options
            .budget
            .map(|budget| budget.saturating_sub(plan.arena_bytes() + plan.state_bytes()));
        let store = Arc::new(Store::new(limit));
        let mut queue = open_queue(program, &pool, &frame, &tensors)?;
        if let Some(allowance) = allowance_of::<B>(&mut queue) {
            *allowance = Allowance::of(store.clone());
        }
        Ok(Self {
            queue,
            pool,
            frame,
            tensors,
            handles: vec![None; tables.slots],
            store,
            shapes: vec![None; graph.states().len()],
            mirrors: graph
                .outputs()
                .iter()
                .filter(|_| !backend.is_host())
                .map(mirror)
                .collect::<Result<_, _>>()?,
            given: vec![None; graph.inputs().len()],
            taken: vec![None; graph.outputs().len()],
            loops: vec![(0, 0); plan.commands.len()],
            bindings: Bindings::new(graph),
            ready: Vec::with_capacity(tables.calls.len()),
            moving: Vec::with_capacity(program.steps.iter().map(widest).max().unwrap_or(0)),
            drafts: Vec::new(),
            canceller: Canceller::default(),
            poisons: false,
            times: Vec::new(),
        })
    }

    fn run(
        &mut self,
        program: &Program<B>,
        inputs: &[(&str, TensorView<'_>)],
        outputs: &mut [(&str, OutputBuffer<'_>)],
    ) -> Result<(), Error> {
        self.bind_shapes(program, inputs)?;
        self.accept_buffers(program, outputs)?;
        self.accept_inputs(program, inputs)?;
        self.execute(program)?;
        self.deliver(program, outputs)?;
        self.commit_states(program)
    }
}

/// Gives every slot its tensor, but for those that each run fills: the caller's on the host, and counted ones.
fn materialise<B: Backend>(
    program: &Program<B>,
    pool: &mut TensorPool<'_, B>,
    frame: &mut Frame,
) -> Result<Vec<Option<TensorId>>, Error> {
    let Program {
        backend,
        plan,
        tables,
        ..
    } = program;
    let (graph, mut tensors) = (&plan.graph, vec![None; tables.slots]);
    for (&(id, bytes), memory) in plan.weights.iter().zip(&program.weights) {
        match (tables.value(id).slot, memory, graph.value(id).weight()) {
            (Some(slot), Some(memory), _) => {
                tensors[slot] = Some(pool.bind(id, memory.clone(), bytes)?)
            }
            (Some(slot), _, Some(Constant::Strings(strings))) => {
                frame.place(slot, Raw::shared(Elements::Strings(strings)))
            }
            _ => {}
        }
    }
    for root in graph.values().filter(|value| value.is_root()) {
        let Some(slot) = tables
            .value(root.id())
            .slot
            .filter(|&slot| tensors[slot].is_none())
        else {
            continue;
        };
        tensors[slot] = match plan.homes[root.id().index()] {
            Home::Nowhere | Home::Weight | Home::Counted => None,
            Home::Input(_) | Home::Output(_) if backend.is_host() => None,
            Home::NextState(state) => Some(pool.allocate(root.dtype(), plan.states[state].bytes)?),
            _ => Some(pool.materialise(root.id())?),
        };
    }
    for call in &tables.calls {
        if let Some(slot) = call.scratch {
            tensors[slot] = Some(pool.scratch(call.node, 0, 0)?);
        }
    }
    for state in graph.states() {
        pool.queue_fill(pool.lookup(state.before)?, 0.0)?;
    }
    pool.flush_fills()?;
    for (slot, tensor) in tensors.iter().enumerate() {
        let Some(MemoryRange {
            memory,
            offset,
            bytes,
        }) = tensor.map(|tensor| pool.region(tensor)).transpose()?
        else {
            continue;
        };
        frame.raws[slot] = B::as_host(memory).map_or(Raw::NONE, |host| host.raw(offset, bytes));
        frame.room[slot] = bytes;
    }
    // Other sessions read these blocks at the same time.
    for slot in plan
        .weights
        .iter()
        .filter_map(|&(id, _)| tables.value(id).slot)
    {
        frame.raws[slot] = frame.raws[slot].read_only();
    }
    Ok(tensors)
}

fn open_queue<B: Backend>(
    program: &Program<B>,
    pool: &TensorPool<'_, B>,
    frame: &Frame,
    tensors: &[Option<TensorId>],
) -> Result<B::Queue, Error> {
    let Program {
        backend,
        plan,
        tables,
        kernels,
        ..
    } = program;
    let graph = &plan.graph;
    let size = |value: Value<'_>| {
        value.tensor_type().max_elements().unwrap_or(0) * backend.element_bytes(value.dtype())
    };
    let mut uploads: Vec<_> = graph.inputs().map(size).collect();
    let mut downloads: Vec<_> = graph
        .outputs()
        .iter()
        .map(|output| size(graph.value(output.value)))
        .collect();
    for command in &plan.commands {
        if let Action::If(node) | Action::Loop(node) | Action::Inspect(node) = command.action {
            downloads.extend(graph.node(node).operands().take(1).map(size));
            uploads.extend(
                graph
                    .node(node)
                    .counter()
                    .map(|_| backend.element_bytes(DType::I64)),
            );
        }
    }
    let calls: Vec<_> = (0..tables.calls.len()).collect();
    let regions = |slot: Slot| pool.region(tensors[slot]?).ok();
    let calls = Wave {
        tables,
        frame,
        kernels,
        calls: &calls,
        regions: &regions,
    };
    backend.open(Wiring {
        calls,
        uploads: &uploads,
        downloads: &downloads,
    })
}
