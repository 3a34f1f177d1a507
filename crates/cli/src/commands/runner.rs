//! Runs a session on the same tensors again and again.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use tenure_runtime::graph::lowering::RUN_COUNTER;
use tenure_runtime::{Backend, CheckedPlan, Error, Outputs, Session, TensorView, backend};

use crate::failure::note;
use crate::outside::OutsideBuffers;
use crate::results::Results;
use crate::seeded::Seeder;

type Named<'a, T> = Vec<(&'a str, T)>;

/// What the states hold before the first run. Any that this leaves out is as in a new session.
pub(super) enum FirstStates<'a> {
    Given(Named<'a, TensorView<'a>>),
    Seeded(Seeder<'a>),
}

impl FirstStates<'_> {
    fn is_empty(&self) -> bool {
        match self {
            Self::Given(states) => states.is_empty(),
            Self::Seeded(seeder) => seeder.growing_states().next().is_none(),
        }
    }

    fn set<B: Backend>(&self, session: &mut Session<'_, B>) -> Result<()> {
        match self {
            Self::Given(states) => {
                for (name, state) in states {
                    session.set_state(name, state)?;
                }
                Ok(())
            }
            Self::Seeded(seeder) => seeder.set_states(session),
        }
    }
}

pub(super) struct Runner<'a, B: Backend> {
    session: &'a mut Session<'static, B>,
    plan: &'a CheckedPlan,
    inputs: Named<'a, TensorView<'a>>,
    first_states: FirstStates<'a>,
    outside: OutsideBuffers,
    /// The runs since the states were set.
    runs: usize,
    has_restarted: bool,
}

impl<'a, B: Backend> Runner<'a, B> {
    pub fn new(
        session: &'a mut Session<'static, B>,
        plan: &'a CheckedPlan,
        inputs: Named<'a, TensorView<'a>>,
        first_states: FirstStates<'a>,
    ) -> Result<Self> {
        let outside = OutsideBuffers::new(plan)?;
        first_states.set(session)?;
        Ok(Self {
            session,
            plan,
            inputs,
            first_states,
            outside,
            runs: 0,
            has_restarted: false,
        })
    }

    pub fn run(&mut self) -> Result<Duration> {
        let (time, ()) = self.run_then(|_, _| Ok(()))?;
        Ok(time)
    }

    /// Runs, and if that succeeds, adds the outputs and then the states to what `open` makes.
    pub fn run_last<R: Results>(
        &mut self,
        open: impl FnOnce() -> Result<R>,
    ) -> Result<(Duration, R)> {
        let (time, mut results) = self.run_then(|outputs, outside| {
            let mut results = open()?;
            for name in outputs.names() {
                results.add(name, &outside.output(outputs, name)?)?;
            }
            Ok(results)
        })?;
        self.add_states(&mut results)?;
        Ok((time, results))
    }

    fn add_states(&self, results: &mut impl Results) -> Result<()> {
        let graph = &self.plan.graph;
        // One output may feed several states, and be kept as well.
        let mut added: HashSet<&str> = graph.outputs().iter().map(|output| &*output.name).collect();
        // It is no tensor of the model's own.
        added.insert(RUN_COUNTER);
        for state in graph.states() {
            if added.insert(&state.after.name) {
                let port = graph.value(state.before);
                results.begin(
                    &state.after.name,
                    port.dtype(),
                    &self.session.state_shape(port.name())?,
                )?;
                self.session
                    .read_state(port.name(), |piece| results.extend(piece))?;
            }
        }
        Ok(())
    }

    fn run_then<T>(
        &mut self,
        read: impl FnOnce(&Outputs<'_>, &OutsideBuffers) -> Result<T>,
    ) -> Result<(Duration, T)> {
        let mut buffers = self.outside.lend();
        let start = Instant::now();
        let error = match self.session.run_into(&self.inputs, &mut buffers) {
            Ok(outputs) => {
                self.runs += 1;
                return Ok((start.elapsed(), read(&outputs, &self.outside)?));
            }
            Err(error) => error,
        };

        // A given state with room for one step only is a step to be timed, so each repeat takes that step.
        let is_out_of_room = matches!(
            error,
            Error::Backend(backend::Error::Port(_) | backend::Error::Requirement { .. })
        );
        if !is_out_of_room || self.first_states.is_empty() || self.runs != 1 {
            return Err(error.into());
        }
        if !self.has_restarted {
            self.has_restarted = true;
            note("note: the given state has room for one step only, so each repeat starts from it");
        }
        self.session.reset_state()?;
        self.first_states.set(self.session)?;
        self.runs = 0;
        self.run_then(read)
    }
}
