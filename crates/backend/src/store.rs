//! Reference-counted values, for whatever no plan can place.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Threads keep to one shard each, so they contend only over values that they share.
const SHARDS: usize = 16;

/// The most freed values that a shard keeps for reuse.
const MAX_IDLE: usize = 32;

/// A kind of value that a [`Store`] can hold.
pub trait Kind: Send {
    /// The memory that it holds.
    fn bytes(&self) -> u64;

    /// Lets go of its contents, but not of memory that the next value could use.
    fn clear(&mut self) {}
}

impl Kind for String {
    fn bytes(&self) -> u64 {
        self.capacity() as u64
    }

    fn clear(&mut self) {
        self.clear();
    }
}

/// Why the store refused a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The value was freed, or is another store's.
    #[error("the handle is stale: its value was freed, or is another store's")]
    StaleHandle,
    /// The values would take more than the limit.
    #[error("values of run-time size need {needed} bytes, but the budget leaves them {limit}")]
    OverBudget {
        /// What they would take.
        needed: u64,
        /// What they may take.
        limit: u64,
    },
}

/// Names a value until its last reference is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    store: u64,
    generation: u64,
    shard: u32,
    index: u32,
}

/// How much a store holds, and the most that it has held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreStats {
    /// The values alive.
    pub live: u64,
    /// What [`Kind::bytes`] gave for them when they were inserted.
    pub live_bytes: u64,
    /// The most values alive at once.
    pub peak: u64,
    /// The most bytes alive at once.
    pub peak_bytes: u64,
}

/// Values of one [`Kind`], each freed when its last reference is released. Threads can share it.
#[derive(Debug)]
pub struct Store<K> {
    id: u64,
    limit: u64,
    shards: [Mutex<Shard<K>>; SHARDS],
    live: AtomicU64,
    live_bytes: AtomicU64,
    idle_bytes: AtomicU64,
    peak: AtomicU64,
    peak_bytes: AtomicU64,
}

#[derive(Debug)]
struct Shard<K> {
    entries: Vec<Entry<K>>,
    vacant: Vec<u32>,
    /// Oldest first.
    idle: Vec<Idle<K>>,
}

impl<K> Shard<K> {
    fn new() -> Self {
        Self {
            entries: Vec::new(),
            vacant: Vec::new(),
            idle: Vec::new(),
        }
    }

    /// The index of an entry without a value.
    fn vacancy(&mut self) -> u32 {
        if let Some(index) = self.vacant.pop() {
            return index;
        }
        self.entries.push(Entry {
            generation: 0,
            references: 0,
            bytes: 0,
            value: None,
        });
        self.entries.len() as u32 - 1
    }
}

/// A freed value that is kept for reuse.
#[derive(Debug)]
struct Idle<K> {
    value: K,
    bytes: u64,
}

#[derive(Debug)]
struct Entry<K> {
    /// Advances when the value is freed, which makes its handles stale.
    generation: u64,
    references: u64,
    bytes: u64,
    value: Option<K>,
}

impl<K: Kind> Store<K> {
    /// An empty store whose values, with those kept for reuse, may take `limit` bytes.
    pub fn new(limit: Option<u64>) -> Self {
        static STORES: AtomicU64 = AtomicU64::new(0);
        Self {
            id: STORES.fetch_add(1, Relaxed),
            limit: limit.unwrap_or(u64::MAX),
            shards: std::array::from_fn(|_| Mutex::new(Shard::new())),
            live: 0.into(),
            live_bytes: 0.into(),
            idle_bytes: 0.into(),
            peak: 0.into(),
            peak_bytes: 0.into(),
        }
    }

    /// Adds a value with one reference, unless it would pass the limit.
    pub fn insert(&self, value: K) -> Result<Handle, StoreError> {
        let bytes = value.bytes();
        self.make_room(bytes)?;

        // Another thread may have taken the room since, so the limit is tested again as the bytes are added.
        let within_limit = |live: u64| live.checked_add(bytes).filter(|&total| total <= self.limit);
        let before = self
            .live_bytes
            .fetch_update(Relaxed, Relaxed, within_limit)
            .map_err(|live| self.over(live, bytes))?;
        self.peak_bytes.fetch_max(before + bytes, Relaxed);
        let live = self.live.fetch_add(1, Relaxed) + 1;
        self.peak.fetch_max(live, Relaxed);

        let own = own_shard();
        let mut shard = self.lock(own);
        let index = shard.vacancy();
        let entry = &mut shard.entries[index as usize];
        entry.references = 1;
        entry.bytes = bytes;
        entry.value = Some(value);
        Ok(Handle {
            store: self.id,
            generation: entry.generation,
            shard: own as u32,
            index,
        })
    }

    /// Adds a reference, which takes one more [`Store::release`] to drop.
    pub fn retain(&self, handle: Handle) -> Result<(), StoreError> {
        let mut shard = self.shard_of(handle)?;
        shard.entries[handle.index as usize].references += 1;
        Ok(())
    }

    /// Drops a reference. At zero the value is cleared, and may be kept for [`Store::recycle`].
    pub fn release(&self, handle: Handle) -> Result<(), StoreError> {
        let mut shard = self.shard_of(handle)?;
        let index = handle.index as usize;
        shard.entries[index].references -= 1;
        if shard.entries[index].references > 0 {
            return Ok(());
        }

        let freed = self.vacate(&mut shard, index);
        // Keeping it locks this thread's shard, which may be the same one.
        drop(shard);
        if let Some(value) = freed {
            self.keep(value);
        }
        Ok(())
    }

    /// Takes the value out, if this is its only reference.
    pub fn take_unique(&self, handle: Handle) -> Result<Option<K>, StoreError> {
        let mut shard = self.shard_of(handle)?;
        let index = handle.index as usize;
        if shard.entries[index].references > 1 {
            return Ok(None);
        }
        Ok(self.vacate(&mut shard, index))
    }

    /// Calls `read` on the value. It must not call the store.
    pub fn read<T>(&self, handle: Handle, read: impl FnOnce(&K) -> T) -> Result<T, StoreError> {
        let shard = self.shard_of(handle)?;
        let value = shard.entries[handle.index as usize].value.as_ref();
        value.map(read).ok_or(StoreError::StaleHandle)
    }

    /// Frees every value, whatever its count.
    pub fn release_all(&self) {
        for shard in 0..SHARDS {
            // Every run starts with this, and nearly always finds nothing to lock a shard for.
            if self.live.load(Relaxed) == 0 {
                return;
            }
            let mut shard = self.lock(shard);
            for index in 0..shard.entries.len() {
                self.vacate(&mut shard, index);
            }
        }
    }

    /// A freed and cleared value that `suits`, to fill and insert again.
    pub fn recycle(&self, suits: impl Fn(&K) -> bool) -> Option<K> {
        let mut shard = self.lock(own_shard());
        let at = shard.idle.iter().rposition(|idle| suits(&idle.value))?;
        let Idle { value, bytes } = shard.idle.remove(at);
        self.idle_bytes.fetch_sub(bytes, Relaxed);
        Some(value)
    }

    /// The bytes that the limit leaves for further values.
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.live_bytes.load(Relaxed))
    }

    /// Confirms that a value of `bytes` would fit, before it is made. Values kept for reuse give way.
    pub fn make_room(&self, bytes: u64) -> Result<(), StoreError> {
        let spare = self
            .room()
            .checked_sub(bytes)
            .ok_or_else(|| self.over(self.live_bytes.load(Relaxed), bytes))?;
        for shard in 0..SHARDS {
            if self.idle_bytes.load(Relaxed) <= spare {
                break;
            }
            for Idle { bytes, .. } in self.lock(shard).idle.drain(..) {
                self.idle_bytes.fetch_sub(bytes, Relaxed);
            }
        }
        Ok(())
    }

    /// How much it holds. The counts are read one by one, so they may disagree while other threads change them.
    pub fn stats(&self) -> StoreStats {
        StoreStats {
            live: self.live.load(Relaxed),
            live_bytes: self.live_bytes.load(Relaxed),
            peak: self.peak.load(Relaxed),
            peak_bytes: self.peak_bytes.load(Relaxed),
        }
    }

    /// Locks the shard that has the entry of `handle`, unless that is stale.
    fn shard_of(&self, handle: Handle) -> Result<MutexGuard<'_, Shard<K>>, StoreError> {
        let shard = self.lock(handle.shard as usize);
        let is_current = handle.store == self.id
            && shard.entries[handle.index as usize].generation == handle.generation;
        if is_current {
            Ok(shard)
        } else {
            Err(StoreError::StaleHandle)
        }
    }

    fn vacate(&self, shard: &mut Shard<K>, index: usize) -> Option<K> {
        let entry = &mut shard.entries[index];
        let value = entry.value.take()?;
        entry.generation += 1;
        self.live.fetch_sub(1, Relaxed);
        self.live_bytes.fetch_sub(entry.bytes, Relaxed);
        shard.vacant.push(index as u32);
        Some(value)
    }

    /// Keeps a freed value for reuse. The oldest make way, so that the idle never outweigh the peak.
    fn keep(&self, mut value: K) {
        value.clear();
        let bytes = value.bytes();
        let mut shard = self.lock(own_shard());
        shard.idle.push(Idle { value, bytes });
        self.idle_bytes.fetch_add(bytes, Relaxed);

        let most = self.peak_bytes.load(Relaxed).min(self.room());
        while !shard.idle.is_empty()
            && (shard.idle.len() > MAX_IDLE || self.idle_bytes.load(Relaxed) > most)
        {
            let oldest = shard.idle.remove(0);
            self.idle_bytes.fetch_sub(oldest.bytes, Relaxed);
        }
    }

    fn lock(&self, shard: usize) -> MutexGuard<'_, Shard<K>> {
        // A reader that panics changes nothing.
        self.shards[shard]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn over(&self, live: u64, bytes: u64) -> StoreError {
        StoreError::OverBudget {
            needed: live.saturating_add(bytes),
            limit: self.limit,
        }
    }
}

fn own_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
    SHARD.with(|&shard| shard)
}
