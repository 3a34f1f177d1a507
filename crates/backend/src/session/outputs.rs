//! What a run gives back.

use std::marker::PhantomData;

use tenure_graph::Element;
use tenure_plan::{Home, Plan};

use super::executor::Executor;
use crate::frame::Frame;
use crate::host::Storage;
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
    store: &'s Store<Storage>,
    error: PhantomData<fn() -> E>,
}

impl<B: Backend> Executor<'_, B> {
    pub(super) fn outputs<'s, E>(&'s self, program: &'s Program<B>) -> Outputs<'s, E> {
        Outputs {
            tables: &program.tables,
            frame: &self.frame,
            plan: &program.plan,
            mirrors: &self.mirrors,
            handles: &self.handles,
            store: &self.store,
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
        let id = self.plan.graph.outputs()[self.index(name)?].value;
        Ok(self.frame.view(self.tables, id).shape)
    }

    /// Borrows one. Fails for one that the plan puts in the caller's buffer.
    pub fn get(&self, name: &str) -> Result<TensorView<'_>, E> {
        let index = self.index(name)?;
        let id = self.plan.graph.outputs()[index].value;
        if matches!(self.plan.homes[id.index()], Home::Output(_)) {
            return Err(refusal(PortError::WithCaller(name.into())));
        }

        let view = self.frame.view(self.tables, id);
        let data = match self.mirrors.get(index) {
            Some(mirror) => {
                let bytes = mirror.view().as_bytes().unwrap_or_default();
                Elements::Bytes(&bytes[..view.elements() * view.dtype.bytes()])
            }
            None => self.host_elements(id),
        };
        Ok(TensorView {
            dtype: view.dtype,
            shape: view.shape.into(),
            data,
        })
    }

    /// The elements of one, in row-major order. Fails as [`Outputs::get`] does, or if they are not of type `T`.
    pub fn slice<T: Element>(&self, name: &str) -> Result<&[T], E> {
        let tensor = self.get(name)?;
        tensor.slice().ok_or_else(|| {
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
        for output in self.plan.graph.outputs() {
            let slot = self.tables.value(output.value).counted_slot();
            let Some(handle) = slot.and_then(|slot| self.handles[slot]) else {
                continue;
            };
            let released = self.store.release(handle);
            debug_assert!(
                released.is_ok(),
                "the return hands over one reference for each output"
            );
        }
    }
}
