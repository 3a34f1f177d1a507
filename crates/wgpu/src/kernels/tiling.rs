//! How the work of a product is divided among threads.

use crate::limits::{MAX_SHARED_BYTES, MAX_THREADS};

/// About how many threads it takes to keep a large GPU busy.
pub const BUSY_THREADS: i64 = 1 << 15;

/// The kind of device that kernels divide their work for. Either is right on any device, and plans are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    /// Thousands of threads at once, so small products are split along their depth too.
    Hardware,
    /// A driver that runs on the CPU, where only loads that a whole workgroup shares are cheap.
    Software,
}

/// The largest power of two from 1 to `most` that is at most `wanted`.
pub fn power_of_two(wanted: i64, most: i64) -> i64 {
    1 << wanted.min(most).max(1).ilog2()
}

/// The smallest power of two that is at least `wanted`, or `most` if that is less.
pub fn covering(wanted: i64, most: i64) -> i64 {
    power_of_two(wanted.min(most).max(1) * 2 - 1, most)
}

/// The threads of a workgroup, unless slices make it larger.
const THREADS: i64 = 128;

/// Eight quads are a whole cache line of `f32`, and one vector of threads on a CPU.
const ACROSS: i64 = 8;

/// The bytes of four `f32`.
const QUAD_BYTES: i64 = 16;

/// The most that each size of a product can be.
#[derive(Clone, Copy, Debug)]
pub struct Extents {
    pub batch: i64,
    pub rows: i64,
    pub columns: i64,
    /// The iterations of the inner loop, along the depth.
    pub iterations: i64,
}

/// The constants of `tiled_product.wgsl`.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The rows of one thread's tile.
    pub rows: i64,
    /// Its columns, in fours.
    pub quads: i64,
    /// The tiles of a workgroup along the columns.
    pub across: i64,
    /// And along the rows.
    pub down: i64,
    /// The threads that divide the depth of one tile.
    pub slices: i64,
}

impl Tiling {
    pub fn choose(tuning: Tuning, extents: Extents) -> Self {
        let Extents {
            batch,
            rows,
            columns,
            iterations,
        } = extents;
        let quads = columns.saturating_add(3) / 4;
        let across = covering(quads, ACROSS);
        if tuning == Tuning::Software {
            // All threads have the same rows, so only the right operand is loaded thread by thread.
            return Self {
                rows: covering(rows, 16),
                quads: 1,
                across,
                down: 1,
                slices: 1,
            };
        }

        // A larger tile loads less for each multiplication, but leaves fewer threads.
        let sums = batch.saturating_mul(rows).saturating_mul(quads);
        let sums_per_thread = sums / BUSY_THREADS;
        let tall = covering(rows, if sums_per_thread >= 8 { 8 } else { 4 });
        let wide = power_of_two(quads / across, if sums_per_thread >= 16 { 2 } else { 1 });

        // Too few tiles are sliced along the depth. Their threads then add up whole tiles through
        // workgroup memory, which limits how many a workgroup can have.
        let sharing = power_of_two(MAX_SHARED_BYTES / (QUAD_BYTES * tall * wide), MAX_THREADS);
        let tiles = (sums / (tall * wide)).max(1);
        let useful = power_of_two(iterations / 2, sharing / across);
        let slices = covering(BUSY_THREADS / tiles, useful);

        let threads = if slices == 1 {
            THREADS
        } else {
            THREADS.min(sharing)
        };
        let row_tiles = rows.saturating_add(tall - 1) / tall;
        Self {
            rows: tall,
            quads: wide,
            across,
            down: covering(row_tiles, threads / (across * slices)),
            slices,
        }
    }

    /// The quads of sums that each thread puts in workgroup memory.
    pub fn shared_sums(self) -> i64 {
        if self.slices > 1 {
            self.rows * self.quads
        } else {
            0
        }
    }

    /// The threads of one workgroup.
    pub fn threads(self) -> i64 {
        self.across * self.down * self.slices
    }
}
