//! Values that persist between runs.

use tenure_graph::{Graph, Value};
use tenure_plan::Home;

use super::{Machine, Session};
use crate::shapes::Bindings;
use crate::{Backend, Error, PortError, Program, Tensor, TensorId, TensorView};

impl<B: Backend> Session<'_, B> {
    /// A copy of a state, by the name of its input or its output.
    pub fn state(&self, name: &str) -> Result<Tensor, Error> {
        let (index, port, tensor) = self.find_state(name)?;
        let as_new = || port.shape().iter().map(|dim| dim.as_const().unwrap_or(0) as usize).collect();
        let shape = self.machine.shapes[index].clone().unwrap_or_else(as_new);
        let mut state = Tensor::zeros(port.dtype(), &shape)?;
        let rows = Rows::of(port, &shape);
        let mut stored = Tensor::zeros(port.dtype(), &[rows.reach])?;
        self.machine.pool.read(tensor, stored.bytes_mut())?;
        let (to, from) = (state.bytes_mut(), stored.bytes_mut());
        rows.for_each(|dense, roomy| to[dense].copy_from_slice(&from[roomy]));
        Ok(state)
    }

    /// Replaces a state, by the name of its input or its output.
    pub fn set_state(&mut self, name: &str, state: &TensorView<'_>) -> Result<(), Error> {
        let (index, port, tensor) = self.find_state(name)?;
        state.check(name, port.dtype())?;
        Bindings::new(port.graph()).bind(port, &port.shape(), state.shape())?;
        let rows = Rows::of(port, state.shape());
        let mut stored = Tensor::zeros(port.dtype(), &[rows.reach])?;
        let (to, from) = (stored.bytes_mut(), state.as_bytes().unwrap_or_default());
        rows.for_each(|dense, roomy| to[roomy].copy_from_slice(&from[dense]));
        self.machine.pool.write(tensor, to)?;
        self.machine.shapes[index] = Some(state.shape().into());
        Ok(())
    }

    /// Makes every state as it was in a new session: zeros, or empty where its length is its own.
    pub fn reset_state(&mut self) -> Result<(), Error> {
        for index in 0..self.machine.shapes.len() {
            let tensor = self.machine.state_tensor(&self.program, index);
            self.machine.pool.queue_fill(tensor, 0.0)?;
        }
        self.machine.shapes.fill(None);
        self.machine.pool.flush_fills().map(drop)
    }

    fn find_state(&self, name: &str) -> Result<(usize, Value<'_>, TensorId), PortError> {
        let graph: &Graph = &self.program.plan.graph;
        let names = graph.states().iter().map(|state| graph.value(state.before).name());
        let index = names.clone().position(|known| known == name);
        let index = index.or_else(|| graph.states().iter().position(|state| state.after.name == name));
        let index = index.ok_or_else(|| PortError::unknown("state", name, names))?;
        Ok((
            index,
            graph.value(graph.states()[index].before),
            self.machine.state_tensor(&self.program, index),
        ))
    }
}

impl<B: Backend> Machine<'_, B> {
    /// Makes what a run that has succeeded left in the states count.
    pub(super) fn commit_states(&mut self, program: &Program<B>) -> Result<(), Error> {
        let Program { backend, tables, slots, .. } = program;
        let states = program.plan.graph.states();
        let pairs = (0..states.len()).filter_map(|index| {
            Some((*slots.get(&Home::State(index))?, *slots.get(&Home::NextState(index))?))
        });
        for (now, next) in pairs.clone() {
            if backend.is_host() {
                self.frame.raws.swap(now, next);
                self.tensors.swap(now, next);
            } else if let (Some(from), Some(to)) = (self.tensors[next], self.tensors[now]) {
                // A device's kernels are bound to their buffers for good, so these cannot trade places.
                backend.copy(&mut self.queue, self.pool.region(from)?, self.pool.region(to)?)?;
            }
        }
        if pairs.count() > 0 {
            backend.finish(&mut self.queue, &mut [])?;
        }
        for (shape, state) in self.shapes.iter_mut().zip(states) {
            *shape = Some(self.frame.view(tables, state.after.value).shape.into());
        }
        Ok(())
    }

    fn state_tensor(&self, program: &Program<B>, index: usize) -> TensorId {
        self.tensors[program.slots[&Home::State(index)]].expect("a session materialises every state")
    }
}

/// The rows of a state, as byte ranges in a row-major tensor and in the state's own layout.
struct Rows {
    starts: Vec<usize>,
    bytes: usize,
    /// The elements of the layout up to the end of the last row.
    reach: usize,
}

impl Rows {
    fn of(port: Value<'_>, shape: &[usize]) -> Self {
        let unit = port.dtype().bytes();
        let count: usize = if shape.contains(&0) { 0 } else { shape.iter().product() };
        let strides: Option<Vec<_>> = port.layout().strides.iter().map(|stride| stride.as_const()).collect();
        // Only a layout with room has gaps, and its strides are constants.
        let Some((strides, (&length, outer))) = strides.zip(shape.split_last()).filter(|_| count > 0) else {
            return Self { starts: vec![0], bytes: count * unit, reach: count };
        };
        let spread = |starts: Vec<usize>, (&length, &stride): (&usize, &i64)| {
            starts
                .into_iter()
                .flat_map(|start| (0..length).map(move |index| start + index * stride as usize * unit))
                .collect()
        };
        let starts = outer.iter().zip(&strides).fold(vec![0], spread);
        Self { reach: starts.last().map_or(0, |last| last / unit + length), starts, bytes: length * unit }
    }

    fn for_each(&self, mut copy: impl FnMut(std::ops::Range<usize>, std::ops::Range<usize>)) {
        for (row, &start) in self.starts.iter().enumerate() {
            copy(row * self.bytes..(row + 1) * self.bytes, start..start + self.bytes);
        }
    }
}
