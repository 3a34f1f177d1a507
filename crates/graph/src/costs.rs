//! The cost model by which parts are chosen.

/// What one kernel's time is estimated from, in nanoseconds. Only the ratios matter, so the figures of one machine
/// serve for all of its kind, and a plan does not depend on where it is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// Starting it, however little it then does.
    pub launch: f64,
    /// One of its multiply-adds.
    pub multiply_add: f64,
    /// Reading or writing a byte of a tensor that fits the cache.
    pub cached_byte: f64,
    /// The same for a tensor that does not.
    pub uncached_byte: f64,
    /// The size of that cache: one core's share of the last level.
    pub cache_bytes: u64,
    /// Fetching and preparing a byte of its weights, which it does once for each block of rows.
    pub weight_byte: f64,
    /// The most rows in such a block.
    pub block_rows: f64,
    /// What a part of its weights should be a multiple of, in columns.
    pub lanes: i64,
    /// The least scratch that it takes, if its scratch shrinks in step with its parts.
    pub least_scratch: Option<u64>,
}

impl Costs {
    /// The time for each byte of a tensor of this size.
    pub fn per_byte(&self, tensor_bytes: u64) -> f64 {
        if tensor_bytes <= self.cache_bytes {
            self.cached_byte
        } else {
            self.uncached_byte
        }
    }
}

impl Default for Costs {
    /// One core with vector instructions.
    fn default() -> Self {
        Self {
            launch: 600.0,
            multiply_add: 0.025,
            cached_byte: 0.03,
            uncached_byte: 0.06,
            cache_bytes: 8 << 20,
            weight_byte: 0.04,
            block_rows: 144.0,
            lanes: 16,
            least_scratch: None,
        }
    }
}

/// What the time to [load](crate::ops::Load) weights during a run is estimated from, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReadCosts {
    /// One read, however short.
    pub read: f64,
    /// One of its bytes.
    pub byte: f64,
    /// [Packing](crate::ops::Pack) a byte that has just been read.
    pub packed_byte: f64,
    /// Whether a load runs beside the kernels of its wave.
    pub overlaps: bool,
}

impl Default for ReadCosts {
    /// One core, and a file that the system has in its cache.
    fn default() -> Self {
        Self {
            read: 800.0,
            byte: 0.1,
            packed_byte: 0.08,
            overlaps: false,
        }
    }
}
