//! Sessions in memory that exists already: the caller's, or that of a session of another plan.

use std::sync::Arc;

use tenure_plan::{Home, Plan};

use super::Session;
use super::executor::Executor;
use crate::{Backend, Error, PoolError, Program, TensorPool};

/// Memory of the caller's for a session. What is left out, the session allocates.
///
/// Each part is used from its first address that is a multiple of 16, and may hold anything at first.
#[derive(Debug, Default)]
pub struct SessionMemory<'m> {
    /// It needs the plan's [`arena_bytes`](Plan::arena_bytes).
    pub arena: Option<&'m mut [u8]>,
    /// It needs the plan's [`state_bytes`](Plan::state_bytes).
    pub state: Option<&'m mut [u8]>,
}

impl<'m, B: Backend> Session<'m, B> {
    /// A session in the caller's `memory`. Only a back end on the host can use any.
    pub fn in_memory(program: Arc<Program<B>>, memory: SessionMemory<'m>) -> Result<Self, Error> {
        let plan = program.plan.clone();
        let mut pool = TensorPool::new(plan.graph.clone(), program.backend.clone());
        match memory.arena {
            Some(arena) => pool.adopt_in(plan.clone(), arena)?,
            None => pool.adopt(plan.clone())?,
        }
        if let Some(state) = memory.state {
            pool.lend_states(&plan, state)?;
        }
        Self::in_pool(program, pool)
    }
}

impl<B: Backend, E: From<Error>> Session<'_, B, E> {
    /// Runs `program` from now on, with the states as they are and where they are.
    ///
    /// An arena of its own is replaced, and the caller's is used again. Fails, and changes nothing, if that is too
    /// small or the two plans lay their states out differently.
    pub fn switch_to(&mut self, program: Arc<Program<B>>) -> Result<(), E> {
        let old = &self.executor;
        if !program.backend.shares_memory_with(&self.program.backend) {
            return Err(E::from(PoolError::OtherDevice.into()));
        }
        let sources = matching_states(&program.plan, &self.program.plan).map_err(Error::from)?;

        let graph = &program.plan.graph;
        let mut pool = TensorPool::new(graph.clone(), program.backend.clone());
        pool.adopt_after(program.plan.clone(), &old.pool)?;
        for (state, &source) in graph.states().iter().zip(&sources) {
            let copies = [
                (state.before, Home::State(source)),
                (state.after.value, Home::NextState(source)),
            ];
            for (value, home) in copies {
                let slot = self.program.slots.get(&home);
                if let Some(tensor) = slot.and_then(|&slot| old.tensors[slot]) {
                    pool.bind_from(value, &old.pool, tensor)?;
                }
            }
        }

        let mut executor = Executor::new(&program, pool)?;
        for (shape, &source) in executor.state_shapes.iter_mut().zip(&sources) {
            shape.clone_from(&old.state_shapes[source]);
        }
        executor.canceller = old.canceller.clone();
        executor.poisons = old.poisons;
        self.executor = executor;
        self.program = program;
        Ok(())
    }
}

/// For each state of `new`, the index of the one in `old` that has its name and its layout. None may be left over.
fn matching_states(new: &Plan, old: &Plan) -> Result<Vec<usize>, PoolError> {
    let name_of = |plan: &Plan, index: usize| {
        let graph = &plan.graph;
        graph.value(graph.states()[index].before).name().to_owned()
    };
    let differs = |name: String| PoolError::OtherState {
        held: storage_of(old, &name),
        needed: storage_of(new, &name),
        name,
    };

    let mut sources = Vec::new();
    for index in 0..new.states.len() {
        let name = name_of(new, index);
        match old.graph.find_state_before(&name) {
            Some(source) if storage_of(old, &name) == storage_of(new, &name) => {
                sources.push(source)
            }
            _ => return Err(differs(name)),
        }
    }
    let mut names = (0..old.states.len()).map(|index| name_of(old, index));
    match names.find(|name| new.graph.find_state_before(name).is_none()) {
        Some(name) => Err(differs(name)),
        None => Ok(sources),
    }
}

/// All that decides where the elements of the state called `name` lie, in words.
fn storage_of(plan: &Plan, name: &str) -> String {
    let Some(index) = plan.graph.find_state_before(name) else {
        return "no storage".into();
    };
    let state = &plan.graph.states()[index];
    let dtype = plan.graph.value(state.before).dtype();
    let size = plan.states[index];
    let copies = if size.doubled {
        "two copies"
    } else {
        "one copy"
    };
    match &state.room {
        Some(room) => format!("{copies} of {dtype}{room:?}"),
        None => format!("{copies} of {} bytes of {dtype}", size.bytes),
    }
}
