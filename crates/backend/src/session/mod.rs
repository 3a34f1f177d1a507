//! Runs a program, again and again, in memory that is fixed when the session starts.

mod canceller;
mod control;
mod counted;
mod executor;
#[allow(
    unsafe_code,
    reason = "it reads and writes single values between waves"
)]
mod host_access;
mod loads;
mod memory;
mod outputs;
mod ports;
mod state;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use tenure_graph::Node;

pub use canceller::Canceller;
pub use memory::SessionMemory;
pub use outputs::Outputs;

use crate::{Backend, Error, OutputBuffer, Program, StoreStats, TensorPool, TensorView};
use executor::Executor;

/// One thread's arena and state for a [`Program`].
///
/// On the host a run allocates nothing, except for values that the plan marks as counted. `'m` is how long the
/// caller's memory is lent, if it is. `E` is what its failures become, so that a layer above can give its own error.
pub struct Session<'m, B: Backend, E = Error> {
    program: Arc<Program<B>>,
    executor: Executor<'m, B>,
    error: PhantomData<fn() -> E>,
}

impl<B: Backend> Session<'static, B> {
    /// A session with arenas of its own.
    pub fn new(program: Arc<Program<B>>) -> Result<Self, Error> {
        Self::in_memory(program, SessionMemory::default())
    }
}

impl<'m, B: Backend> Session<'m, B> {
    /// A session in the caller's `arena`, which needs [`arena_bytes`](tenure_plan::Plan::arena_bytes) after
    /// its first multiple of 16.
    pub fn in_arena(program: Arc<Program<B>>, arena: &'m mut [u8]) -> Result<Self, Error> {
        let memory = SessionMemory {
            arena: Some(arena),
            state: None,
        };
        Self::in_memory(program, memory)
    }

    fn in_pool(program: Arc<Program<B>>, pool: TensorPool<'m, B>) -> Result<Self, Error> {
        let mut session = Self {
            executor: Executor::new(&program, pool)?,
            program,
            error: PhantomData,
        };
        session.reset_state()?;
        Ok(session)
    }

    /// The same session, whose failures and those of its outputs become an `E`.
    pub fn with_error<E: From<Error>>(self) -> Session<'m, B, E> {
        Session {
            program: self.program,
            executor: self.executor,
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
        let program = &*self.program;
        let executor = &mut self.executor;

        // Outputs that were leaked, or a kernel that panicked, may have left some.
        executor.release_counted();
        executor.undoable.clear();
        executor.is_committed = false;
        if let Err(error) = run(executor, program, inputs, outputs) {
            executor.release_counted();
            // The first failure is the one to report.
            _ = program.backend.finish(&mut executor.queue, &mut []);
            // Unless the states are lost as well, which only a broken device brings about.
            executor.roll_back(program)?;
            return Err(error.into());
        }
        Ok(executor.outputs(program))
    }

    /// What it shares with the other sessions of its model.
    pub fn program(&self) -> &Arc<Program<B>> {
        &self.program
    }

    /// The pool that holds its memory.
    pub fn pool(&self) -> &TensorPool<'m, B> {
        &self.executor.pool
    }

    /// The counts of the values that no plan can place, with their peaks over all runs.
    pub fn counted(&self) -> StoreStats {
        self.executor.store.stats()
    }

    /// A handle that cancels this session's runs.
    pub fn canceller(&self) -> Canceller {
        self.executor.canceller.clone()
    }

    /// Times each kernel from now on. They then run one at a time, so runs are slower.
    pub fn start_profile(&mut self) {
        self.executor.times = vec![Duration::ZERO; self.program.kernels.len()];
    }

    /// The time that each kernel has taken since [`Session::start_profile`].
    pub fn profile(&self) -> impl Iterator<Item = (Node<'_>, Duration)> {
        let graph = &self.program.plan.graph;
        let nodes = self
            .program
            .tables
            .calls
            .iter()
            .map(|call| graph.node(call.node));
        nodes.zip(self.executor.times.iter().copied())
    }

    /// Whether to fill each buffer on the host with NaNs once it is dead, so that a stale read shows.
    pub fn poison_dead_bytes(&mut self, poisons: bool) {
        self.executor.poisons = poisons;
    }
}

impl<B: Backend, E> fmt::Debug for Session<'_, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({:?}, {:?})", self.program, self.executor.pool)
    }
}

fn run<B: Backend>(
    executor: &mut Executor<'_, B>,
    program: &Program<B>,
    inputs: &[(&str, TensorView<'_>)],
    outputs: &mut [(&str, OutputBuffer<'_>)],
) -> Result<(), Error> {
    executor.bind_shapes(program, inputs)?;
    executor.accept_buffers(program, outputs)?;
    executor.accept_inputs(program, inputs)?;
    executor.execute(program)?;
    executor.deliver(program, outputs)?;
    // This comes last, so that a failure above leaves the states as they were.
    executor.commit_states(program)
}
