//! Back ends whose kernels work on slices of the host's memory.

mod access;
mod allowance;
mod backend;
mod counted;
mod elements;
#[allow(
    unsafe_code,
    reason = "it allocates aligned blocks, and borrows the caller's"
)]
mod memory;
#[allow(unsafe_code, reason = "it turns pointers back into slices")]
mod raw;
#[allow(unsafe_code, reason = "it cuts one arena into simultaneous slices")]
mod slices;
mod storage;
#[allow(unsafe_code, reason = "it gives pages back to the system")]
mod trim;

pub(crate) use access::allowance_of;
pub use access::{HostAccess, OnHost};
pub use allowance::Allowance;
pub use backend::{Failure, HostBackend};
pub use elements::{Elements, ElementsMut, Object, ObjectKind};
pub use memory::HostMemory;
pub(crate) use raw::Raw;
pub use slices::{Destination, HostWave, Invocation, Operand, Operands, Results};
pub(crate) use storage::Storage;
pub use trim::release_idle_pages;
pub(crate) use trim::trim_heap;
