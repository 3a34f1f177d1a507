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
    power_of_two(wanted.min(most) * 2 - 1, most)
}

/// The constants of `tiled_product.wgsl`.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub rows: i64,
    pub quads: i64,
    pub across: i64,
    pub down: i64,
    pub slices: i64,
}

pub fn knob(name: &str, default: i64) -> i64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

impl Tiling {
    /// For a product of at most these sizes, whose depth takes `steps` turns of the inner loop.
    pub fn choose(tuning: Tuning, batch: i64, rows: i64, columns: i64, steps: i64) -> Self {
        let quads = columns.saturating_add(3) / 4;
        if tuning == Tuning::Software {
            let across = covering(quads, knob("K_ACROSS", 8));
            let wide = covering(quads / across, knob("K_QUADS", 1));
            return Self {
                rows: covering(rows, knob("K_ROWS", 16)),
                quads: wide,
                across,
                down: 1,
                slices: 1,
            };
        }
        let sums = batch.saturating_mul(rows).saturating_mul(quads);
        let busy = knob("K_BUSY", BUSY_THREADS);
        let (tall, wide) = match sums / busy {
            16.. => (8, 2),
            8.. => (8, 1),
            _ => (knob("K_ROWS", 4), 1),
        };
        let (tall, across) = (covering(rows, tall), covering(quads, knob("K_ACROSS", 8)));
        let wide = power_of_two(quads / across, wide);
        let room = power_of_two(MAX_SHARED_BYTES / (16 * tall * wide), MAX_THREADS);
        let slices = covering(busy / (sums / (tall * wide)).max(1), power_of_two(steps / 2, room / across));
        let down =
            covering((rows - 1) / tall + 1, power_of_two(room.min(128) / (across * slices), MAX_THREADS));
        let down = if slices == 1 { covering((rows - 1) / tall + 1, 128 / across) } else { down };
        Self { rows: tall, quads: wide, across, down, slices }
    }

    pub fn threads(self) -> i64 {
        self.across * self.down * self.slices
    }
}
