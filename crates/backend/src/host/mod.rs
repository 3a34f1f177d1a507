//! Back ends whose kernels work on slices of the host's memory.

mod access;
mod allowance;
mod counted;
#[allow(
    unsafe_code,
    reason = "it allocates aligned blocks, and borrows the caller's"
)]
mod memory;
#[allow(unsafe_code, reason = "it cuts one arena into simultaneous slices")]
mod slices;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use tenure_graph::{DType, Node, Target};

pub(crate) use access::allowance_of;
pub use access::{HostAccess, OnHost};
pub use allowance::Allowance;
pub(crate) use counted::Counted;
pub use memory::HostMemory;
pub(crate) use slices::Raw;
pub use slices::{
    Destination, Elements, ElementsMut, HostWave, Invocation, Operand, Operands, Results,
};

use crate::{Backend, Download, Error, Fault, MemoryRange, Wave, Wiring};

/// A user's own kind of value: an element of a tensor of [`DType::Object`].
pub trait ObjectKind: Any + Debug + Send + Sync {
    /// The memory that it holds, which counts against the budget.
    fn bytes(&self) -> u64;
}

/// An element of a tensor of objects. It is `None` until a kernel sets it.
pub type Object = Option<Arc<dyn ObjectKind>>;

/// A fault, and the call of a wave that it happened in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The call's place in the wave.
    pub call: usize,
    /// What went wrong.
    pub fault: Fault,
}

/// Kernels that work on slices. That is all it takes to be a [`Backend`].
pub trait HostBackend: Target + Clone + 'static {
    /// What is compiled for one node, and shared by all sessions.
    type Kernel: Send + Sync;

    /// Compiles the kernel of a node that [`Target::supports`] accepts.
    fn compile(&self, node: Node<'_>) -> Result<Self::Kernel, Error>;

    /// Runs every call of the wave, in any order or at once.
    fn run(&self, wave: HostWave<'_, Self::Kernel>) -> Result<(), Failure>;
}

impl<B: HostBackend> Backend for B {
    type Memory = HostMemory;
    type Kernel = <B as HostBackend>::Kernel;
    type Queue = Allowance;

    const ON_HOST: Option<OnHost<Self>> = Some(OnHost::PROOF);

    fn allocate(&self, bytes: u64) -> Result<HostMemory, Error> {
        HostMemory::zeroed(bytes, self.alignment())
    }

    fn write(
        &self,
        memory: &mut HostMemory,
        offset: u64,
        _: DType,
        elements: &[u8],
    ) -> Result<(), Error> {
        let bytes = memory
            .bytes_mut()
            .and_then(|bytes| bytes.get_mut(offset as usize..)?.get_mut(..elements.len()));
        bytes
            .ok_or_else(out_of_bounds)
            .map(|bytes| bytes.copy_from_slice(elements))
    }

    fn read(&self, Download { from, to, .. }: Download<'_, HostMemory>) -> Result<(), Error> {
        let bytes = from
            .memory
            .bytes()
            .get(from.offset as usize..)
            .and_then(|bytes| bytes.get(..to.len()));
        bytes
            .ok_or_else(out_of_bounds)
            .map(|bytes| to.copy_from_slice(bytes))
    }

    fn compile(&self, node: Node<'_>) -> Result<Self::Kernel, Error> {
        HostBackend::compile(self, node)
    }

    fn open(&self, _: Wiring<'_, Self>) -> Result<Allowance, Error> {
        Ok(Allowance::default())
    }

    fn upload(
        &self,
        _: &mut Allowance,
        _: MemoryRange<'_, HostMemory>,
        _: DType,
        _: &[u8],
    ) -> Result<(), Error> {
        Err(no_transfers())
    }

    fn launch(&self, allowance: &mut Allowance, wave: Wave<'_, Self>) -> Result<(), Error> {
        let outcome = self.run(HostWave::new(&wave, allowance));
        allowance.reset();
        let Err(Failure { call, fault }) = outcome else {
            return Ok(());
        };
        Err(match fault {
            Fault::OutOfMemory { bytes } => Error::OutOfMemory { bytes },
            Fault::Store(error) => Error::Store(error),
            fault => {
                let node = wave.calls().nth(call).map_or("", |call| call.node().name());
                Error::Kernel {
                    node: node.into(),
                    fault,
                }
            }
        })
    }

    fn copy(
        &self,
        _: &mut Allowance,
        _: MemoryRange<'_, HostMemory>,
        _: MemoryRange<'_, HostMemory>,
    ) -> Result<(), Error> {
        Err(no_transfers())
    }

    fn finish(
        &self,
        _: &mut Allowance,
        downloads: &mut [Download<'_, HostMemory>],
    ) -> Result<(), Error> {
        if downloads.is_empty() {
            Ok(())
        } else {
            Err(no_transfers())
        }
    }
}

fn out_of_bounds() -> Error {
    Error::Device("the bytes are out of bounds or read-only".into())
}

fn no_transfers() -> Error {
    Error::Device("a run uses host memory in place, and transfers nothing".into())
}
