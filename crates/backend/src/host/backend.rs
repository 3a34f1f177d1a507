//! Makes a [`Backend`] of kernels that work on slices.

use std::ops::Range;

use tenure_graph::{DType, Node, Target};

use super::{Allowance, HostMemory, HostWave, OnHost};
use crate::{Backend, Download, Error, Fault, MemoryRange, Wave, Wiring};

/// A fault, and the call of a wave that it happened in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The call's place in the wave.
    pub call: usize,
    /// The run's error adds the node's name to it.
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

    const ON_HOST: Option<OnHost<Self>> = Some(OnHost {
        wrap: |memory| memory,
        unwrap: |memory| memory,
        allowance: |allowance| allowance,
    });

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
        let block = memory.bytes_mut().ok_or_else(out_of_bounds)?;
        let to = block
            .get_mut(span(offset, elements.len()))
            .ok_or_else(out_of_bounds)?;
        to.copy_from_slice(elements);
        Ok(())
    }

    fn read(&self, Download { from, to, .. }: Download<'_, HostMemory>) -> Result<(), Error> {
        let block = from.memory.bytes();
        let elements = block
            .get(span(from.offset, to.len()))
            .ok_or_else(out_of_bounds)?;
        to.copy_from_slice(elements);
        Ok(())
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
        let node = wave.calls().nth(call).map_or("", |call| call.node().name());
        Err(Error::of_kernel(node, fault))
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

/// The end saturates, and no block is as long as that.
fn span(offset: u64, length: usize) -> Range<usize> {
    let start = offset as usize;
    start..start.saturating_add(length)
}

fn out_of_bounds() -> Error {
    Error::Device("the bytes are out of bounds or read-only".into())
}

fn no_transfers() -> Error {
    Error::Device("a run uses host memory in place, and transfers nothing".into())
}
