//! The caller's host memory in a pool.

use std::cmp::Reverse;
use std::sync::Arc;

use tenure_graph::{Element, ValueId};
use tenure_plan::{CheckedPlan, Plan};

use super::{ArenaStart, PoolError, TensorId, TensorPool};
use crate::{Backend, Error, HostMemory};

/// Enough for any element and for scratch, and what allocators give anyway.
const ARENA_ALIGNMENT: usize = 16;

impl<'m, B: Backend> TensorPool<'m, B> {
    /// As [`TensorPool::adopt`], with the arenas in the caller's `memory`.
    ///
    /// It needs [`arena_bytes`](tenure_plan::Plan::arena_bytes), after its first multiple of 16.
    pub fn adopt_in(&mut self, plan: Arc<CheckedPlan>, memory: &'m mut [u8]) -> Result<(), Error> {
        self.adopt_block(plan, Self::borrow(memory)?)
    }

    /// As [`TensorPool::adopt`], for a pool that is about to replace `old`. If the caller has lent that one its
    /// arenas, this has its own in the same bytes.
    pub(crate) fn adopt_after(&mut self, plan: Arc<CheckedPlan>, old: &Self) -> Result<(), Error> {
        match old.lent_arena {
            Some(block) => self.adopt_block(plan, old.blocks[block].clone()),
            None => self.adopt(plan),
        }
    }

    /// Gives `value` the block that `tensor` has to itself in `old`, which this pool is about to replace.
    pub(crate) fn bind_from(
        &mut self,
        value: ValueId,
        old: &Self,
        tensor: TensorId,
    ) -> Result<(), Error> {
        let tensor = old.tensor(tensor)?;
        let block = &old.blocks[tensor.block];
        self.bind(value, block.clone(), tensor.bytes)?;
        if !B::as_host(block).is_some_and(HostMemory::is_lent) {
            self.own_bytes += tensor.bytes;
        }
        Ok(())
    }

    /// Puts every copy of every state of `plan` in the caller's `memory`, after its first multiple of 16.
    pub(crate) fn lend_states(&mut self, plan: &Plan, memory: &'m mut [u8]) -> Result<(), Error> {
        let skipped = padding(memory, plan.state_bytes());
        require_length(memory, skipped.saturating_add(plan.state_bytes()))?;

        let mut copies = Vec::new();
        for (state, size) in plan.graph.states().iter().zip(&plan.states) {
            copies.push((state.before, size.bytes));
            if size.doubled {
                copies.push((state.after.value, size.bytes));
            }
        }
        // With the widest elements first, each copy is aligned without any padding.
        copies.sort_by_key(|&(value, _)| Reverse(plan.graph.value(value).dtype().bytes()));

        let mut rest = &mut memory[skipped as usize..];
        for (value, bytes) in copies {
            let (copy, later) = rest.split_at_mut(bytes as usize);
            rest = later;
            self.bind(value, Self::borrow(copy)?, bytes)?;
        }
        Ok(())
    }

    fn adopt_block(&mut self, plan: Arc<CheckedPlan>, block: Arc<B::Memory>) -> Result<(), Error> {
        self.may_adopt(&plan)?;
        let memory = B::as_host(&block).ok_or(PoolError::NotHost)?.bytes();
        let skipped = padding(memory, plan.arena_bytes());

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
        require_length(memory, skipped.saturating_add(used))?;

        let block = self.add_block(block);
        self.lent_arena = Some(block);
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
        // SAFETY: only this pool, and then one of the same `'m` that replaces it, holds the block. They hand out
        // nothing but borrows of it, and cannot be used after `'m`. No back end's own code sees the block, since none can override `from_host`.
        B::from_host(unsafe { HostMemory::lent(bytes) })
            .map(Arc::new)
            .ok_or(PoolError::NotHost)
    }
}

/// The bytes of `memory` that are passed over to align what needs `bytes`.
fn padding(memory: &[u8], bytes: u64) -> u64 {
    if bytes == 0 {
        return 0;
    }
    (memory.as_ptr().addr().wrapping_neg() % ARENA_ALIGNMENT) as u64
}

fn require_length(memory: &[u8], needed: u64) -> Result<(), PoolError> {
    let given = memory.len() as u64;
    if given < needed {
        return Err(PoolError::TooSmall { given, needed });
    }
    Ok(())
}
