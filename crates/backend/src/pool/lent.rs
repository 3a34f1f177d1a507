//! The caller's host memory in a pool.

use std::sync::Arc;

use tenure_graph::{Element, ValueId};
use tenure_plan::CheckedPlan;

use super::{ArenaStart, PoolError, TensorId, TensorPool};
use crate::{Backend, Error, HostMemory};

/// Enough for any element and for scratch, and what allocators give anyway.
const ARENA_ALIGNMENT: usize = 16;

impl<'m, B: Backend> TensorPool<'m, B> {
    /// As [`TensorPool::adopt`], with the arenas in the caller's `memory`.
    ///
    /// It needs [`arena_bytes`](tenure_plan::Plan::arena_bytes), after its first multiple of 16.
    pub fn adopt_in(&mut self, plan: Arc<CheckedPlan>, memory: &'m mut [u8]) -> Result<(), Error> {
        self.may_adopt(&plan)?;
        let skipped = if plan.arena_bytes() == 0 {
            0
        } else {
            memory.as_ptr().addr().wrapping_neg() % ARENA_ALIGNMENT
        };
        let skipped = skipped as u64;

        // Sums saturate, and no memory is as long as that.
        let mut used = 0_u64;
        let mut starts = Vec::new();
        for &bytes in &plan.arenas {
            let start = used
                .checked_next_multiple_of(ARENA_ALIGNMENT as u64)
                .unwrap_or(u64::MAX);
            starts.push(skipped.saturating_add(start));
            used = start.saturating_add(bytes);
        }
        let end = skipped.saturating_add(used);
        if end > memory.len() as u64 {
            return Err(PoolError::TooSmall {
                given: memory.len() as u64,
                needed: end,
            }
            .into());
        }

        let memory = Self::borrow(memory)?;
        let block = self.add_block(memory);
        let arenas = starts
            .into_iter()
            .map(|offset| ArenaStart { block, offset });
        self.follow(plan, arenas.collect());
        Ok(())
    }

    /// As [`TensorPool::bind`], with the caller's own `elements`.
    pub fn bind_slice<T: Element + bytemuck::Pod>(
        &mut self,
        value: ValueId,
        elements: &'m mut [T],
    ) -> Result<TensorId, Error> {
        let bytes = size_of_val(elements) as u64;
        self.may_bind(value, Some(T::DTYPE), bytes)?;
        let memory = Self::borrow(bytemuck::cast_slice_mut(elements))?;
        self.bind(value, memory, bytes)
    }

    fn borrow(bytes: &'m mut [u8]) -> Result<Arc<B::Memory>, PoolError> {
        // SAFETY: only this pool holds the block, it hands out nothing but borrows of it, and it cannot be
        // used after `'m`. No back end's own code sees the block, since none can override `from_host`.
        B::from_host(unsafe { HostMemory::lent(bytes) })
            .map(Arc::new)
            .ok_or(PoolError::NotHost)
    }
}
