//! Counts bytes against the budget before they exist.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::storage::{Storage, heap_bytes};
use crate::{Fault, Store, StoreError};

/// What a session's budget leaves to the kernels that are running. Threads can share it.
///
/// A kernel charges it before it allocates, so that a run is refused before it is over budget. What a kernel
/// leaves in its results is counted afterwards, charged or not.
#[derive(Debug, Default)]
pub struct Allowance {
    /// Without one, nothing is refused.
    store: Option<Arc<Store<Storage>>>,
    /// The bytes that exist, or are about to, but are not in the store.
    charged: AtomicU64,
}

impl Allowance {
    pub(crate) fn of(store: Arc<Store<Storage>>) -> Self {
        Self {
            store: Some(store),
            charged: AtomicU64::new(0),
        }
    }

    /// Counts `bytes` until the kernel returns, or refuses them and counts nothing.
    pub fn charge(&self, bytes: u64) -> Result<(), StoreError> {
        let Some(store) = &self.store else {
            return Ok(());
        };
        let mut charged = self.charged.load(Relaxed);
        loop {
            let total = charged.saturating_add(bytes);
            store.make_room(total)?;
            match self
                .charged
                .compare_exchange(charged, total, Relaxed, Relaxed)
            {
                Ok(_) => return Ok(()),
                Err(current) => charged = current,
            }
        }
    }

    /// Gives back bytes that were charged, once they are freed.
    pub fn refund(&self, bytes: u64) {
        _ = self.charged.fetch_update(Relaxed, Relaxed, |charged| {
            Some(charged.saturating_sub(bytes))
        });
    }

    /// Sets `text` to `parts`, one after another. It must be a result's, or have been written only by this.
    pub fn write(&self, text: &mut String, parts: &[&str]) -> Result<(), Fault> {
        let length = parts
            .iter()
            .map(|part| part.len())
            .fold(0, usize::saturating_add);
        text.clear();
        if text.capacity() < length {
            self.discard(std::mem::take(text));
            self.charge(heap_bytes(length))?;
            text.try_reserve_exact(length)
                .map_err(|_| Fault::OutOfMemory {
                    bytes: length as u64,
                })?;
        }
        text.extend(parts.iter().copied());
        Ok(())
    }

    /// Frees a string that [`Allowance::write`] wrote.
    pub fn discard(&self, text: String) {
        if text.capacity() > 0 {
            self.refund(heap_bytes(text.capacity()));
        }
    }

    /// The most that can still be charged.
    pub(crate) fn room(&self) -> u64 {
        let room = self.store.as_ref().map_or(u64::MAX, |store| store.room());
        room.saturating_sub(self.charged.load(Relaxed))
    }

    /// Forgets all charges, once what they stood for is in the store or freed.
    pub(crate) fn reset(&mut self) {
        *self.charged.get_mut() = 0;
    }
}
