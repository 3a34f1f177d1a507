//! Takes in the caller's tensors, and gives back the outputs.

use tenure_graph::Value;
use tenure_plan::Home;

use super::Machine;
use super::host_access::dense_region;
use crate::host::Raw;
use crate::shapes::wrong_shape;
use crate::{Backend, Download, ElementsMut, Error, OutputBuffer, PortError, Program, TensorView};

impl<B: Backend> Machine<'_, B> {
    /// Sets the symbols from the shapes of the inputs and states, and refuses all that would not fit the plan.
    pub(super) fn bind_shapes(
        &mut self,
        program: &Program<B>,
        inputs: &[(&str, TensorView<'_>)],
    ) -> Result<(), Error> {
        let (graph, tables) = (&program.plan.graph, &program.tables);
        match_names(
            "input",
            graph.inputs().map(Value::name),
            |name| graph.find_input(name),
            inputs.iter().map(|input| input.0),
            &mut self.given,
        )?;
        self.bindings.clear();
        for (port, given) in graph.inputs().zip(&self.given) {
            let tensor = &inputs[given.ok_or_else(|| PortError::Missing {
                kind: "input",
                name: port.name().into(),
            })?]
            .1;
            tensor.check(port.name(), port.dtype())?;
            self.bindings
                .bind(port, &tables.value(port.id()).shape, tensor.shape())?;
        }
        let states = graph.states().iter().zip(&self.shapes);
        let states = states
            .filter_map(|(state, shape)| Some((graph.value(state.before), &shape.as_ref()?[..])));
        for (port, shape) in states.clone() {
            self.bindings
                .bind(port, &tables.value(port.id()).shape, shape)?;
        }
        // What only a new state mentions is zero, so that a cache starts empty.
        for symbol in graph
            .symbols()
            .iter()
            .filter(|symbol| !symbol.is_run_time())
        {
            self.frame.set_symbol(
                tables,
                symbol.index(),
                self.bindings.get(symbol.index()).unwrap_or(0),
            );
        }
        let given = graph
            .inputs()
            .zip(self.given.iter().flatten())
            .map(|(port, &at)| (port, inputs[at].1.shape()));
        for (port, shape) in given.chain(states) {
            self.frame.evaluate(tables, port.id())?;
            if self.frame.view(tables, port.id()).shape != shape {
                return Err(wrong_shape(port, shape).into());
            }
        }
        graph
            .requirements()
            .try_for_each(|(node, requirement)| self.frame.require(node, requirement))
    }

    pub(super) fn accept_inputs(
        &mut self,
        program: &Program<B>,
        inputs: &[(&str, TensorView<'_>)],
    ) -> Result<(), Error> {
        for (index, port) in program.plan.graph.inputs().enumerate() {
            let (Some(slot), Some(at)) = (program.tables.value(port.id()).slot, self.given[index])
            else {
                continue;
            };
            match self.tensors[slot] {
                Some(_) => self.put(
                    program,
                    port.id(),
                    inputs[at].1.as_bytes().unwrap_or_default(),
                )?,
                None => self.frame.place(slot, Raw::shared(inputs[at].1.data)),
            }
        }
        Ok(())
    }

    pub(super) fn accept_buffers(
        &mut self,
        program: &Program<B>,
        buffers: &mut [(&str, OutputBuffer<'_>)],
    ) -> Result<(), Error> {
        let (plan, tables) = (&program.plan, &program.tables);
        let ports = plan.graph.outputs();
        match_names(
            "output",
            ports.iter().map(|port| &*port.name),
            |name| plan.graph.find_output(name),
            buffers.iter().map(|buffer| buffer.0),
            &mut self.taken,
        )?;
        for (index, port) in ports.iter().enumerate() {
            let (spec, is_outside) = (
                tables.value(port.value),
                plan.homes[port.value.index()] == Home::Output(index),
            );
            let name = || port.name.clone();
            let buffer = match self.taken[index] {
                Some(at) => &mut buffers[at].1,
                None if is_outside => {
                    return Err(PortError::Missing {
                        kind: "a buffer for output",
                        name: name(),
                    }
                    .into());
                }
                None => continue,
            };
            if buffer.dtype != spec.dtype {
                return Err(PortError::Type {
                    name: name(),
                    found: buffer.dtype,
                    expected: spec.dtype,
                }
                .into());
            }
            if !spec.run_time {
                self.frame.evaluate(tables, port.value)?;
                check_length(
                    &port.name,
                    buffer,
                    self.frame.view(tables, port.value).elements(),
                )?;
            }
            if let Some(slot) = spec
                .slot
                .filter(|_| is_outside && program.backend.is_host())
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
        let Program {
            backend,
            plan,
            tables,
            ..
        } = program;
        let ports = plan.graph.outputs();
        plan.graph
            .results()
            .try_for_each(|result| self.frame.confirm(tables, result.id()).map(drop))?;
        let mut downloads = Vec::new();
        for (port, mirror) in ports.iter().zip(&mut self.mirrors) {
            let view = self.frame.view(tables, port.value);
            let to = &mut mirror.bytes_mut()[..view.elements() * view.dtype.bytes()];
            let from = dense_region(&self.pool, &self.tensors, &self.frame, tables, port.value);
            downloads.extend(from.map(|from| Download {
                from,
                dtype: view.dtype,
                to,
            }));
        }
        backend.finish(&mut self.queue, &mut downloads)?;

        for (index, port) in ports.iter().enumerate() {
            let Some(at) = self.taken[index] else {
                continue;
            };
            let (view, buffer) = (self.frame.view(tables, port.value), &mut buffers[at].1);
            check_length(&port.name, buffer, view.elements())?;
            match self.mirrors.get_mut(index) {
                Some(mirror) => {
                    let bytes = view.elements() * view.dtype.bytes();
                    buffer.bytes[..bytes].copy_from_slice(&mirror.bytes_mut()[..bytes]);
                }
                None if plan.homes[port.value.index()] == Home::Output(index) => {}
                None => self.copy_output(program, port.value, buffer.bytes),
            }
        }
        Ok(())
    }
}

/// Sets `places[i]` to the position among `given` of the `i`th of `known`, whose index `find` tells.
fn match_names<'a>(
    kind: &'static str,
    known: impl Iterator<Item = &'a str> + Clone,
    find: impl Fn(&str) -> Option<usize>,
    given: impl Iterator<Item = &'a str>,
    places: &mut [Option<usize>],
) -> Result<(), PortError> {
    places.fill(None);
    for (at, name) in given.enumerate() {
        let index = find(name).ok_or_else(|| PortError::unknown(kind, name, known.clone()))?;
        if places[index].replace(at).is_some() {
            return Err(PortError::Repeated(name.into()));
        }
    }
    Ok(())
}

fn check_length(name: &str, buffer: &OutputBuffer<'_>, needed: usize) -> Result<(), PortError> {
    let found = buffer.bytes.len() / buffer.dtype.bytes().max(1);
    if found >= needed {
        Ok(())
    } else {
        Err(PortError::Length {
            name: name.into(),
            found,
            needed,
        })
    }
}
