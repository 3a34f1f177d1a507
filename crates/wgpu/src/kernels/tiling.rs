//! How the work of a product is divided among threads.

use crate::shader::{MAX_SHARED_BYTES, MAX_THREADS};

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

/// The constants of `tiled_product.wgsl`.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub rows: i64,
    pub quads: i64,
    pub across: i64,
    pub down: i64,
    pub slices: i64,
}

impl Tiling {
    /// For a product of at most these sizes, whose depth takes `steps` turns of the inner loop.
    pub fn choose(tuning: Tuning, batch: i64, rows: i64, columns: i64, steps: i64) -> Self {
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
        let (tall, wide) = match sums / BUSY_THREADS {
            16.. => (8, 2),
            8.. => (8, 1),
            _ => (4, 1),
        };
        let (tall, wide) = (covering(rows, tall), power_of_two(quads / across, wide));
        let sharing = power_of_two(MAX_SHARED_BYTES / (16 * tall * wide), MAX_THREADS);
        let tiles = (sums / (tall * wide)).max(1);
        let slices = covering(
            BUSY_THREADS / tiles,
            power_of_two(steps / 2, sharing / across),
        );
        let threads = if slices == 1 {
            THREADS
        } else {
            THREADS.min(sharing)
        };
        let down = covering(
            rows.saturating_add(tall - 1) / tall,
            threads / (across * slices),
        );
        Self {
            rows: tall,
            quads: wide,
            across,
            down,
            slices,
        }
    }

    pub fn threads(self) -> i64 {
        self.across * self.down * self.slices
    }
}
