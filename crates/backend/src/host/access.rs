//! What only a [`HostBackend`](crate::HostBackend) can do, in a form that no other back end can claim.

use super::{Allowance, HostMemory};
use crate::Backend;

/// Proof that `B` is a [`HostBackend`](crate::HostBackend), whose memory and queue are this crate's own types.
///
/// Sessions hand such a back end the caller's memory and keep pointers into its blocks. Code that kept a block,
/// or answered with another, could reach freed memory, so only this crate can make the proof.
#[derive(Debug)]
pub struct OnHost<B: Backend> {
    pub(super) wrap: fn(HostMemory) -> B::Memory,
    pub(super) unwrap: fn(&B::Memory) -> &HostMemory,
    pub(super) allowance: fn(&mut B::Queue) -> &mut Allowance,
}

/// Methods of every [`Backend`] that none can override, since the one implementation covers all types.
pub trait HostAccess {
    /// Whether its memory is the host's, so that the caller's tensors are used in place and counted values work.
    fn is_host(&self) -> bool
    where
        Self: Backend,
    {
        Self::ON_HOST.is_some()
    }

    /// Host memory as its own.
    fn from_host(memory: HostMemory) -> Option<<Self as Backend>::Memory>
    where
        Self: Backend,
    {
        Some((Self::ON_HOST?.wrap)(memory))
    }

    /// Its memory as the host's.
    fn as_host(memory: &<Self as Backend>::Memory) -> Option<&HostMemory>
    where
        Self: Backend,
    {
        Some((Self::ON_HOST?.unwrap)(memory))
    }
}

impl<T> HostAccess for T {}

/// What the kernels of a queue charge their counted bytes to, if they run on the host.
pub(crate) fn allowance_of<B: Backend>(queue: &mut B::Queue) -> Option<&mut Allowance> {
    Some((B::ON_HOST?.allowance)(queue))
}
