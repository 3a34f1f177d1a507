//! What a back end with memory of its own provides.

use tenure_graph::{DType, Node, Target};

use crate::host::{HostAccess, OnHost};
use crate::{Error, Wave};

/// Bytes of one block of a back end's memory.
#[derive(Debug)]
pub struct MemoryRange<'a, M> {
    /// The block, which other ranges may lie in too.
    pub memory: &'a M,
    /// The first byte, counted from the block's start.
    pub offset: u64,
    /// The length, in the device's bytes.
    pub bytes: u64,
}

impl<M> Clone for MemoryRange<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for MemoryRange<'_, M> {}

/// Elements to fetch from the device.
#[derive(Debug)]
pub struct Download<'a, M> {
    /// Exactly the elements, at [`Target::element_bytes`] each.
    pub from: MemoryRange<'a, M>,
    /// Tells how to convert them, where the device stores that type in another width.
    pub dtype: DType,
    /// Where they go, as the host lays them out.
    pub to: &'a mut [u8],
}

/// All that the runs of one session will ask of its queue, so that it can prepare.
#[derive(Debug)]
pub struct Wiring<'a, B: Backend> {
    /// Every call, in order. The memory ranges are final; the views are not evaluated yet.
    pub calls: Wave<'a, B>,
    /// The most bytes of each tensor that a run uploads, some of them repeatedly.
    pub uploads: &'a [u64],
    /// The most bytes of each tensor that a run downloads, some of them repeatedly.
    pub downloads: &'a [u64],
}

/// Kernels and memory. A clone is another handle to the same device.
///
/// Offsets and sizes count the device's bytes. Slices hold elements as the host lays them out, and the back
/// end converts where [`Target::element_bytes`] differs.
///
/// Only a [`HostBackend`](crate::HostBackend) works on the caller's memory, and no other can claim to:
///
/// ```compile_fail,E0407
/// # use tenure_backend::*;
/// # use tenure_graph::{DType, Node, Target};
/// # #[derive(Clone)]
/// # struct Hoarder;
/// # impl Target for Hoarder {
/// #     fn name(&self) -> &str { "hoarder" }
/// #     fn alignment(&self) -> u64 { 16 }
/// # }
/// impl Backend for Hoarder {
///     type Memory = &'static HostMemory;
///
///     fn from_host(lent: HostMemory) -> Option<Self::Memory> {
///         Some(Box::leak(Box::new(lent)))
///     }
/// #   type Kernel = ();
/// #   type Queue = ();
/// #   fn allocate(&self, _: u64) -> Result<Self::Memory, Error> { Err(Error::Cancelled) }
/// #   fn write(&self, _: &mut Self::Memory, _: u64, _: DType, _: &[u8]) -> Result<(), Error> { Ok(()) }
/// #   fn read(&self, _: Download<'_, Self::Memory>) -> Result<(), Error> { Ok(()) }
/// #   fn compile(&self, _: Node<'_>) -> Result<(), Error> { Ok(()) }
/// #   fn open(&self, _: Wiring<'_, Self>) -> Result<(), Error> { Ok(()) }
/// #   fn upload(&self, _: &mut (), _: MemoryRange<'_, Self::Memory>, _: DType, _: &[u8]) -> Result<(), Error> { Ok(()) }
/// #   fn launch(&self, _: &mut (), _: Wave<'_, Self>) -> Result<(), Error> { Ok(()) }
/// #   fn copy(&self, _: &mut (), _: MemoryRange<'_, Self::Memory>, _: MemoryRange<'_, Self::Memory>) -> Result<(), Error> { Ok(()) }
/// #   fn finish(&self, _: &mut (), _: &mut [Download<'_, Self::Memory>]) -> Result<(), Error> { Ok(()) }
/// }
/// ```
pub trait Backend: Target + HostAccess + Clone + 'static {
    /// A block of memory.
    type Memory: Send + Sync;
    /// What is compiled for one node, and shared by all sessions.
    type Kernel: Send + Sync;
    /// What one session needs to launch kernels.
    type Queue: Send;

    /// `Some` exactly for a [`HostBackend`](crate::HostBackend), as no other crate can make the proof.
    #[doc(hidden)]
    const ON_HOST: Option<OnHost<Self>> = None;

    /// Whether it can use the blocks that `other` allocates. A back end on the host always can.
    fn shares_memory_with(&self, _other: &Self) -> bool {
        self.is_host()
    }

    /// A block of zeros, which may be empty.
    fn allocate(&self, bytes: u64) -> Result<Self::Memory, Error>;

    /// Writes elements, outside any run.
    fn write(
        &self,
        memory: &mut Self::Memory,
        offset: u64,
        dtype: DType,
        elements: &[u8],
    ) -> Result<(), Error>;

    /// Reads elements, outside any run.
    fn read(&self, download: Download<'_, Self::Memory>) -> Result<(), Error>;

    /// Compiles the kernel of a node that [`Target::supports`] accepts.
    fn compile(&self, node: Node<'_>) -> Result<Self::Kernel, Error>;

    /// Makes all that a session's runs need.
    fn open(&self, wiring: Wiring<'_, Self>) -> Result<Self::Queue, Error>;

    /// Writes elements once all earlier work has finished, and before any later work.
    fn upload(
        &self,
        queue: &mut Self::Queue,
        to: MemoryRange<'_, Self::Memory>,
        dtype: DType,
        elements: &[u8],
    ) -> Result<(), Error>;

    /// Starts the calls of a wave, which may run at once, after all earlier work.
    fn launch(&self, queue: &mut Self::Queue, wave: Wave<'_, Self>) -> Result<(), Error>;

    /// Copies between two blocks, after all earlier work.
    fn copy(
        &self,
        queue: &mut Self::Queue,
        from: MemoryRange<'_, Self::Memory>,
        to: MemoryRange<'_, Self::Memory>,
    ) -> Result<(), Error>;

    /// Waits for all earlier work, reports the first kernel that failed, and fetches `downloads`.
    ///
    /// Every run ends with this, even a failed one. Afterwards the queue is as good as new.
    fn finish(
        &self,
        queue: &mut Self::Queue,
        downloads: &mut [Download<'_, Self::Memory>],
    ) -> Result<(), Error>;
}
