//! Values that persist between runs.

mod corner;
mod undo;

use tenure_graph::{DType, Op, Value};
use tenure_plan::Home;

use super::Session;
use super::executor::Executor;
use crate::shapes::wrong_shape;
use crate::tensor::normalise_bools;
use crate::{Backend, Error, PortError, Program, Tensor, TensorId, TensorView};
use corner::Corner;

impl<B: Backend, E: From<Error>> Session<'_, B, E> {
    /// A copy of a state, by the name of its input or its output.
    pub fn state(&self, name: &str) -> Result<Tensor, E> {
        let (index, port) = self.find_state(name)?;
        let mut state = Tensor::zeros(port.dtype(), &self.shape_of(index, port))?;
        let mut done = 0;
        self.read_state(name, |piece| {
            state.bytes_mut()[done..][..piece.len()].copy_from_slice(piece);
            done += piece.len();
            Ok::<_, E>(())
        })?;
        Ok(state)
    }

    /// The shape that a state has now, by the name of its input or its output.
    pub fn state_shape(&self, name: &str) -> Result<Vec<usize>, E> {
        let (index, port) = self.find_state(name)?;
        Ok(self.shape_of(index, port))
    }

    /// Reads a state without holding a copy of it. `take` is given whole little-endian elements in row-major
    /// order, at most 1 MiB at a time, and its first error ends the reading.
    pub fn read_state<F: From<E>>(
        &self,
        name: &str,
        mut take: impl FnMut(&[u8]) -> Result<(), F>,
    ) -> Result<(), F> {
        let (index, port) = self.find_state(name).map_err(E::from)?;
        let tensor = self.executor.state_tensor(&self.program, index);
        let corner = Corner::of(port, &self.shape_of(index, port));
        let mut dense = Vec::new();
        let mut stored = Vec::new();
        for piece in corner.pieces() {
            stored.resize(piece.stored_bytes(), 0);
            self.executor
                .pool
                .read_from(tensor, piece.first_stored(), &mut stored)
                .map_err(E::from)?;
            dense.clear();
            for row in piece.rows() {
                dense.extend_from_slice(&stored[row]);
            }
            take(&dense)?;
        }
        Ok(())
    }

    /// Replaces a state, by the name of its input or its output.
    pub fn set_state(&mut self, name: &str, state: &TensorView<'_>) -> Result<(), E> {
        let (_, port) = self.find_state(name)?;
        state.check(name, port.dtype()).map_err(Error::from)?;
        self.copy_to_state(name, state.shape(), state.as_bytes().unwrap_or_default())
    }

    /// Replaces a state by one of `shape` that the caller need not hold. `fill` writes whole little-endian
    /// elements in row-major order, at most 1 MiB at a time. A bool that is not zero becomes one.
    pub fn fill_state(
        &mut self,
        name: &str,
        shape: &[usize],
        mut fill: impl FnMut(&mut [u8]),
    ) -> Result<(), E> {
        let (index, _) = self.find_state(name)?;
        let graph = &self.program.plan.graph;
        let port = graph.value(graph.states()[index].before);
        self.executor
            .check_state_shape(port, shape)
            .map_err(Error::from)?;

        let tensor = self.executor.state_tensor(&self.program, index);
        let mut dense = Vec::new();
        let mut stored = Vec::new();
        for piece in Corner::of(port, shape).pieces() {
            dense.resize(piece.dense_bytes(), 0);
            fill(&mut dense);
            if port.dtype() == DType::Bool {
                normalise_bools(&mut dense);
            }

            // The gaps between rows are written as zeros, so that a piece is one transfer.
            stored.clear();
            let mut rest = &dense[..];
            for row in piece.rows() {
                let (elements, later) = rest.split_at(row.len());
                stored.resize(row.start, 0);
                stored.extend_from_slice(elements);
                rest = later;
            }
            self.executor
                .pool
                .write_from(tensor, piece.first_stored(), &stored)?;
        }
        self.executor.state_shapes[index] = Some(shape.into());
        Ok(())
    }

    /// Makes every state as it was in a new session: its [first value](tenure_graph::State::first), zeros, or
    /// empty where its length is its own.
    pub fn reset_state(&mut self) -> Result<(), E> {
        for index in 0..self.executor.state_shapes.len() {
            let tensor = self.executor.state_tensor(&self.program, index);
            self.executor
                .pool
                .queue_fill(tensor, 0.0)
                .map_err(Error::from)?;
        }
        self.executor.state_shapes.fill(None);
        self.executor.pool.flush_fills()?;
        self.start_states()
    }

    /// Cuts every cache back to its first `length` positions, for a retry or to go on from a shared prefix. Nothing
    /// is copied. A cache is a state that runs append to in place, and it is cut along that axis.
    ///
    /// Fails, and changes nothing, if there is no cache or one is shorter than that.
    pub fn truncate_caches(&mut self, length: usize) -> Result<(), E> {
        let graph = &self.program.plan.graph;
        let mut shapes = Vec::new();
        for node in graph.nodes() {
            let Op::Append(append) = node.op() else {
                continue;
            };
            let (index, port) = self.find_state(node.operand(0).name())?;
            let mut shape = self.shape_of(index, port);
            if shape[append.axis] < length {
                return Err(E::from(Error::Port(PortError::CacheTooShort {
                    name: port.name().into(),
                    found: shape[append.axis],
                    wanted: length,
                })));
            }
            shape[append.axis] = length;
            shapes.push((index, shape));
        }
        if shapes.is_empty() {
            return Err(E::from(Error::Port(PortError::NoCache)));
        }
        for (index, shape) in shapes {
            // A new state takes its other lengths from the next run, and must stay so.
            if let Some(old) = &mut self.executor.state_shapes[index] {
                *old = shape.into();
            }
        }
        Ok(())
    }

    /// Writes the first values of the states that have one.
    fn start_states(&mut self) -> Result<(), E> {
        let graph = self.program.plan.graph.clone();
        for (index, state) in graph.states().iter().enumerate() {
            let Some(first) = &state.first else {
                continue;
            };
            let port = graph.value(state.before);
            let bytes = first.to_vec().map_err(Error::from)?;
            self.copy_to_state(port.name(), &self.shape_of(index, port), &bytes)?;
        }
        Ok(())
    }

    fn copy_to_state(&mut self, name: &str, shape: &[usize], bytes: &[u8]) -> Result<(), E> {
        let mut done = 0;
        self.fill_state(name, shape, |piece| {
            piece.copy_from_slice(&bytes[done..][..piece.len()]);
            done += piece.len();
        })
    }

    fn find_state(&self, name: &str) -> Result<(usize, Value<'_>), Error> {
        let graph = &self.program.plan.graph;
        let names = graph
            .states()
            .iter()
            .map(|state| graph.value(state.before).name());
        let index = graph
            .find_state_before(name)
            .or_else(|| graph.find_state_after(name));
        let index = index.ok_or_else(|| PortError::unknown("state", name, names))?;
        Ok((index, graph.value(graph.states()[index].before)))
    }

    fn shape_of(&self, index: usize, port: Value<'_>) -> Vec<usize> {
        match &self.executor.state_shapes[index] {
            Some(shape) => shape.to_vec(),
            None => port
                .shape()
                .iter()
                .map(|dim| dim.as_const().unwrap_or(0) as usize)
                .collect(),
        }
    }
}

impl<B: Backend> Executor<'_, B> {
    /// Makes what a run that has succeeded left in the states count.
    pub(super) fn commit_states(&mut self, program: &Program<B>) -> Result<(), Error> {
        let Program {
            backend,
            tables,
            slots,
            ..
        } = program;
        let states = program.plan.graph.states();
        let mut has_moved = false;
        for index in 0..states.len() {
            // A state that is updated in place has no second home.
            let Some(&next) = slots.get(&Home::NextState(index)) else {
                continue;
            };
            let Some(&now) = slots.get(&Home::State(index)) else {
                continue;
            };
            has_moved = true;
            if backend.is_host() {
                self.frame.raws.swap(now, next);
                self.tensors.swap(now, next);
            } else if let (Some(from), Some(to)) = (self.tensors[next], self.tensors[now]) {
                // A device's kernels are bound to their buffers for good, so these cannot trade places.
                backend.copy(
                    &mut self.queue,
                    self.pool.region(from)?,
                    self.pool.region(to)?,
                )?;
            }
        }
        if has_moved {
            backend.finish(&mut self.queue, &mut [])?;
        }

        for (shape, state) in self.state_shapes.iter_mut().zip(states) {
            *shape = Some(self.frame.view(tables, state.after.value).shape.into());
        }
        Ok(())
    }

    /// Confirms that `shape` suits `port` by itself. The next run compares it with the inputs and other states.
    fn check_state_shape(&mut self, port: Value<'_>, shape: &[usize]) -> Result<(), PortError> {
        let dims = port.shape();
        if port.graph().guard_of(port.id()).is_none() {
            self.bindings.forget(&dims);
            self.bindings.bind(port, &dims, shape)?;
        } else if shape.len() != dims.len() {
            // Any stand-in that fits will do, until a run reads it.
            return Err(wrong_shape(port, shape));
        }
        // Binding passes over compound dimensions, and a row that is too long would run into the next.
        for (dim, &length) in dims.iter().zip(shape) {
            if length as i64 > dim.upper_bound() {
                return Err(wrong_shape(port, shape));
            }
        }
        Ok(())
    }

    fn state_tensor(&self, program: &Program<B>, index: usize) -> TensorId {
        self.tensors[program.slots[&Home::State(index)]]
            .expect("a session materialises every state")
    }
}
