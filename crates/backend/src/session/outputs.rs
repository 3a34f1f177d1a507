//! What a run gives back.

use std::marker::PhantomData;

use tenure_plan::{Home, Plan};

use super::Machine;
use crate::frame::Frame;
use crate::host::Counted;
use crate::tables::Tables;
use crate::{Backend, Elements, Error, Handle, PortError, Program, Store, Tensor, TensorView};

/// The outputs and kept values of a run, borrowed from its session. Dropping it frees the counted ones.
#[derive(Debug)]
pub struct Outputs<'s, E = Error> {
    pub(super) tables: &'s Tables,
    pub(super) frame: &'s Frame,
    plan: &'s Plan,
    mirrors: &'s [Tensor],
    handles: &'s [Option<Handle>],
    store: &'s Store<Counted>,
    error: PhantomData<fn() -> E>,
}

impl<B: Backend> Machine<'_, B> {
    pub(super) fn outputs<'s, E>(&'s self, program: &'s Program<B>) -> Outputs<'s, E> {
        let Self {
            frame,
            mirrors,
            handles,
            store,
            ..
        } = self;
        Outputs {
            tables: &program.tables,
            frame,
            plan: &program.plan,
            mirrors,
            handles,
            store,
            error: PhantomData,
        }
    }
}

impl<E: From<Error>> Outputs<'_, E> {
    /// Their names, in the model's order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.plan.graph.outputs().iter().map(|output| &*output.name)
    }

    /// The shape of one, wherever it was written.
    pub fn shape(&self, name: &str) -> Result<&[usize], E> {
        Ok(self
            .frame
            .view(
                self.tables,
                self.plan.graph.outputs()[self.index(name)?].value,
            )
            .shape)
    }

    /// One that the session holds.
    pub fn get(&self, name: &str) -> Result<TensorView<'_>, E> {
        let index = self.index(name)?;
        let id = self.plan.graph.outputs()[index].value;
        let view = self.frame.view(self.tables, id);
        let data = match (self.plan.homes[id.index()], self.mirrors.get(index)) {
            (Home::Output(_), _) => return Err(refusal(PortError::WithCaller(name.into()))),
            (_, Some(mirror)) => Elements::Bytes(
                &mirror.view().as_bytes().unwrap_or_default()
                    [..view.elements() * view.dtype.bytes()],
            ),
            (_, None) => self.host_elements(id),
        };
        Ok(TensorView {
            dtype: view.dtype,
            shape: view.shape.into(),
            data,
        })
    }

    /// The elements of one that the session holds, in row-major order.
    pub fn slice<T: tenure_graph::Element>(&self, name: &str) -> Result<&[T], E> {
        let tensor = self.get(name)?;
        tensor.as_slice().ok_or_else(|| {
            refusal(PortError::Type {
                name: name.into(),
                found: tensor.dtype,
                expected: T::DTYPE,
            })
        })
    }

    fn index(&self, name: &str) -> Result<usize, E> {
        self.plan
            .graph
            .find_output(name)
            .ok_or_else(|| refusal(PortError::unknown("output", name, self.names())))
    }
}

fn refusal<E: From<Error>>(cause: PortError) -> E {
    Error::Port(cause).into()
}

impl<E> Drop for Outputs<'_, E> {
    fn drop(&mut self) {
        let values = self
            .plan
            .graph
            .outputs()
            .iter()
            .map(|output| self.tables.value(output.value));
        for handle in values
            .filter(|value| value.counted)
            .filter_map(|value| self.handles[value.slot?])
        {
            let released = self.store.release(handle);
            debug_assert!(
                released.is_ok(),
                "the return hands over one reference for each output"
            );
        }
    }
}
