//! Runs a session on the same tensors again and again.

use std::time::{Duration, Instant};

use anyhow::Result;
use tenure_runtime::backend::Error;
use tenure_runtime::plan::Home;
use tenure_runtime::{Backend, CheckedPlan, Outputs, Session, Tensor, TensorView};

use crate::failure::note;

type Named<'a, T> = Vec<(&'a str, T)>;

pub(super) struct Runner<'a, B: Backend> {
    session: &'a mut Session<'static, B>,
    plan: &'a CheckedPlan,
    inputs: Named<'a, TensorView<'a>>,
    given_states: Named<'a, TensorView<'a>>,
    /// The outputs that the plan puts in the caller's memory.
    outside: Named<'a, Tensor>,
    /// The runs since the state was given.
    runs: usize,
    has_restarted: bool,
}

impl<'a, B: Backend> Runner<'a, B> {
    pub fn new(
        session: &'a mut Session<'static, B>,
        plan: &'a CheckedPlan,
        tensors: Named<'a, TensorView<'a>>,
    ) -> Result<Self> {
        let graph = &plan.graph;
        let is_state =
            |name: &str| graph.states().iter().any(|state| graph.value(state.before).name() == name);
        let (given_states, inputs) = tensors.into_iter().partition(|(name, _)| is_state(name));
        let mut outside = Vec::new();
        for output in graph
            .outputs()
            .iter()
            .filter(|output| matches!(plan.homes[output.value.index()], Home::Output(_)))
        {
            outside.push((&*output.name, Tensor::with_room_for(graph.value(output.value))?));
        }
        let mut runner = Self { session, plan, inputs, given_states, outside, runs: 0, has_restarted: false };
        runner.set_states()?;
        Ok(runner)
    }

    pub fn run(&mut self) -> Result<Duration> {
        self.run_then(|_, _| Ok(())).map(|(time, ())| time)
    }

    /// Runs, and hands the outputs and then the states to `deliver`.
    pub fn run_last(
        &mut self,
        deliver: impl FnOnce(&[(&str, TensorView<'_>)]) -> Result<()>,
    ) -> Result<Duration> {
        let graph = &self.plan.graph;
        // Without states to add, the outputs go straight from the arena, and are not held twice.
        if graph.states().is_empty() {
            return self
                .run_then(|outputs, outside| deliver(&gather(outputs, outside)?))
                .map(|(time, ())| time);
        }
        let copy = |(name, view): &(&str, TensorView<'_>)| anyhow::Ok((name.to_string(), view.to_tensor()?));
        let (time, mut results) = self.run_then(|outputs, outside| {
            gather(outputs, outside)?.iter().map(copy).collect::<Result<Vec<_>>>()
        })?;
        for state in graph.states() {
            if results.iter().all(|(name, _)| *name != state.after.name) {
                results
                    .push((state.after.name.clone(), self.session.state(graph.value(state.before).name())?));
            }
        }
        deliver(&results.iter().map(|(name, tensor)| (name.as_str(), tensor.view())).collect::<Vec<_>>())?;
        Ok(time)
    }

    fn run_then<T>(
        &mut self,
        read: impl FnOnce(&Outputs<'_>, &Named<'a, Tensor>) -> Result<T>,
    ) -> Result<(Duration, T)> {
        let mut buffers: Vec<_> =
            self.outside.iter_mut().map(|(name, tensor)| (*name, tensor.as_buffer())).collect();
        let start = Instant::now();
        let error = match self.session.run_into(&self.inputs, &mut buffers) {
            Ok(outputs) => {
                self.runs += 1;
                return Ok((start.elapsed(), read(&outputs, &self.outside)?));
            }
            Err(error) => error,
        };
        // A given state with room for one step only is a step to be timed, so each repeat takes that step.
        if !matches!(error, Error::Port(_) | Error::Requirement { .. })
            || self.given_states.is_empty()
            || self.runs != 1
        {
            return Err(error.into());
        }
        if !std::mem::replace(&mut self.has_restarted, true) {
            note("note: the given state has room for one step only, so each repeat starts from it");
        }
        self.session.reset_state()?;
        self.set_states()?;
        self.run_then(read)
    }

    fn set_states(&mut self) -> Result<(), Error> {
        self.runs = 0;
        self.given_states.iter().try_for_each(|(name, state)| self.session.set_state(name, state))
    }
}

fn gather<'a>(outputs: &'a Outputs<'_>, outside: &'a Named<'_, Tensor>) -> Result<Named<'a, TensorView<'a>>> {
    let view = |name| match outside.iter().find(|(known, _)| *known == name) {
        Some((_, buffer)) => Ok((name, buffer.view().start(outputs.shape(name)?))),
        None => Ok((name, outputs.get(name)?)),
    };
    outputs.names().map(view).collect()
}
