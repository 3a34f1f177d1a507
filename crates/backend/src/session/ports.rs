//! Takes in the caller's tensors, and gives back the outputs.

use tenure_graph::{Graph, Value};
use tenure_plan::Home;

use super::executor::Executor;
use super::host_access::dense_range;
use crate::host::Raw;
use crate::shapes::{is_read, wrong_shape};
use crate::tensor::Lengths;
use crate::{
    Backend, Download, ElementsMut, Error, OutputBuffer, PortError, Program, Tensor, TensorView,
};

impl<B: Backend> Executor<'_, B> {
    /// Sets the symbols from the shapes of the inputs and states, and refuses all that would not fit the plan.
    pub(super) fn bind_shapes(
        &mut self,
        program: &Program<B>,
        inputs: &[(&str, TensorView<'_>)],
    ) -> Result<(), Error> {
        let graph = &program.plan.graph;
        let tables = &program.tables;
        match_names(
            "input",
            graph.inputs().map(Value::name),
            |name| graph.find_input(name),
            inputs.iter().map(|(name, _)| *name),
            &mut self.input_places,
        )?;

        for ((port, &place), default) in graph
            .inputs()
            .zip(&self.input_places)
            .zip(&program.defaults)
        {
            match place {
                Some(place) => inputs[place].1.check(port.name(), port.dtype())?,
                None if default.is_some() => {}
                None => return Err(missing("input", port.name())),
            }
        }

        let ports = || {
            let sources = self.input_places.iter().zip(&program.defaults);
            let shapes = sources.filter_map(|(place, default)| match place {
                Some(place) => Some(inputs[*place].1.shape()),
                None => default.as_ref().map(Tensor::shape),
            });
            let states = written_states(graph, &self.state_shapes);
            graph.inputs().zip(shapes).chain(states)
        };
        self.bindings.clear();
        for (port, shape) in ports().filter(|&(port, _)| is_read(port, inputs)) {
            self.bindings
                .bind(port, &tables.value(port.id()).shape, shape)?;
        }
        for (port, shape) in ports().filter(|&(port, _)| !is_read(port, inputs)) {
            self.bindings
                .suggest(port, &tables.value(port.id()).shape, shape);
        }

        for symbol in graph.symbols() {
            if symbol.is_input() {
                // What only a new state mentions is zero, so that a cache starts empty.
                let length = self.bindings.get(symbol.index()).unwrap_or(0);
                self.frame.set_symbol(tables, symbol.index(), length);
            }
        }

        // Binding passes over compound dimensions, which can be compared only now that the symbols are set.
        for (port, shape) in ports().filter(|&(port, _)| is_read(port, inputs)) {
            self.frame.evaluate(tables, port.id())?;
            if self.frame.view(tables, port.id()).shape != shape {
                return Err(wrong_shape(port, shape).into());
            }
        }

        for (node, requirement) in graph.requirements() {
            let met = self.frame.require(node, requirement);
            met.map_err(|error| self.in_terms_of_inputs(error, graph))?;
        }
        Ok(())
    }

    /// The error for a broken requirement, by the axis that is at fault if one alone is.
    fn in_terms_of_inputs(&self, error: Error, graph: &Graph) -> Error {
        let lengths = self.frame.symbols();
        let Some(unmet) = graph.unmet(|symbol| symbol.is_input().then(|| lengths[symbol.index()]))
        else {
            return error;
        };
        Error::Requirement {
            node: unmet.node,
            requirement: format!("{} must be {}", unmet.axis, unmet.allowed),
            symbols: format!("it is {}", unmet.found),
        }
    }

    /// Copies each input that has a tensor in the pool, and borrows the others for the run.
    pub(super) fn accept_inputs(
        &mut self,
        program: &Program<B>,
        inputs: &[(&str, TensorView<'_>)],
    ) -> Result<(), Error> {
        for (index, port) in program.plan.graph.inputs().enumerate() {
            let Some(slot) = program.tables.value(port.id()).slot else {
                continue;
            };
            let tensor = match (self.input_places[index], &program.defaults[index]) {
                (Some(place), _) => inputs[place].1.clone(),
                (None, Some(default)) => default.view(),
                (None, None) => continue,
            };
            if self.tensors[slot].is_none() {
                self.frame.place(slot, Raw::shared(tensor.data));
            } else if is_read(port, inputs) {
                self.put(program, port.id(), tensor.as_bytes().unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// Refuses buffers that do not suit their outputs, and borrows those that kernels write to directly.
    pub(super) fn accept_buffers(
        &mut self,
        program: &Program<B>,
        buffers: &mut [(&str, OutputBuffer<'_>)],
    ) -> Result<(), Error> {
        let plan = &program.plan;
        let tables = &program.tables;
        let ports = plan.graph.outputs();
        match_names(
            "output",
            ports.iter().map(|port| &*port.name),
            |name| plan.graph.find_output(name),
            buffers.iter().map(|(name, _)| *name),
            &mut self.output_places,
        )?;

        for (index, port) in ports.iter().enumerate() {
            let is_outside = plan.homes[port.value.index()] == Home::Output(index);
            let buffer = match self.output_places[index] {
                Some(place) => &mut buffers[place].1,
                None if is_outside => return Err(missing("a buffer for output", &port.name)),
                None => continue,
            };

            let spec = tables.value(port.value);
            if buffer.dtype != spec.dtype {
                return Err(Error::Port(PortError::Type {
                    name: port.name.clone(),
                    found: buffer.dtype,
                    expected: spec.dtype,
                }));
            }
            // A length that the run decides is checked on delivery.
            if !spec.run_time {
                self.frame.evaluate(tables, port.value)?;
                let needed = self.frame.view(tables, port.value).elements();
                check_length(&port.name, buffer, needed)?;
            }

            if is_outside
                && program.backend.is_host()
                && let Some(slot) = spec.slot
            {
                self.frame
                    .place(slot, Raw::unique(ElementsMut::Bytes(buffer.bytes)));
            }
        }
        Ok(())
    }

    /// Waits for the run, and brings the outputs to where the caller reads them.
    pub(super) fn deliver(
        &mut self,
        program: &Program<B>,
        buffers: &mut [(&str, OutputBuffer<'_>)],
    ) -> Result<(), Error> {
        let plan = &program.plan;
        for result in plan.graph.results() {
            self.frame.confirm(&program.tables, result.id())?;
        }
        self.finish_and_download(program)?;

        for (index, port) in plan.graph.outputs().iter().enumerate() {
            let Some(place) = self.output_places[index] else {
                continue;
            };
            let (_, buffer) = &mut buffers[place];
            let view = self.frame.view(&program.tables, port.value);
            check_length(&port.name, buffer, view.elements())?;

            if let Some(mirror) = self.mirrors.get_mut(index) {
                let bytes = view.elements() * view.dtype.bytes();
                buffer.bytes[..bytes].copy_from_slice(&mirror.bytes_mut()[..bytes]);
            } else if plan.homes[port.value.index()] != Home::Output(index) {
                self.copy_output(program, port.value, buffer.bytes);
            }
        }
        Ok(())
    }

    /// Waits for all work, and reads a device's outputs into their mirrors.
    fn finish_and_download(&mut self, program: &Program<B>) -> Result<(), Error> {
        let tables = &program.tables;
        // The host has no mirrors, so there the list stays empty and allocates nothing.
        let mut downloads = Vec::new();
        for (port, mirror) in program.plan.graph.outputs().iter().zip(&mut self.mirrors) {
            let view = self.frame.view(tables, port.value);
            let to = &mut mirror.bytes_mut()[..view.elements() * view.dtype.bytes()];
            if let Some(from) =
                dense_range(&self.pool, &self.tensors, &self.frame, tables, port.value)
            {
                downloads.push(Download {
                    from,
                    dtype: view.dtype,
                    to,
                });
            }
        }
        program.backend.finish(&mut self.queue, &mut downloads)
    }
}

/// The states that a run or the caller has written, each with its shape.
fn written_states<'a>(
    graph: &'a Graph,
    shapes: &'a [Option<Lengths>],
) -> impl Iterator<Item = (Value<'a>, &'a [usize])> {
    let states = graph.states().iter().zip(shapes);
    states.filter_map(|(state, shape)| Some((graph.value(state.before), shape.as_deref()?)))
}

/// Sets `places[i]` to the position among `given` of the `i`th of `known`, whose index `find` tells.
fn match_names<'a>(
    kind: &'static str,
    known: impl Iterator<Item = &'a str>,
    find: impl Fn(&str) -> Option<usize>,
    given: impl Iterator<Item = &'a str>,
    places: &mut [Option<usize>],
) -> Result<(), PortError> {
    places.fill(None);
    for (place, name) in given.enumerate() {
        let Some(index) = find(name) else {
            return Err(PortError::unknown(kind, name, known));
        };
        if places[index].is_some() {
            return Err(PortError::Repeated(name.into()));
        }
        places[index] = Some(place);
    }
    Ok(())
}

fn check_length(name: &str, buffer: &OutputBuffer<'_>, needed: usize) -> Result<(), PortError> {
    let found = buffer.bytes.len() / buffer.dtype.bytes().max(1);
    if found < needed {
        return Err(PortError::Length {
            name: name.into(),
            found,
            needed,
        });
    }
    Ok(())
}

fn missing(kind: &'static str, name: &str) -> Error {
    Error::Port(PortError::Missing {
        kind,
        name: name.into(),
    })
}
