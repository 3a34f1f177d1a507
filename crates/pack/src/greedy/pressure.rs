//! A family of orders that favour the items alive when memory is scarce.

use fastrand::Rng;

use crate::instance::Instance;

/// An item's merit is the pressure summed over its sections, times a root of its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pressure {
    /// A section's pressure is its share of the highest load, squared this many times.
    pub squarings: u32,
    /// How many times the square root of the size is taken.
    pub roots: u32,
    /// Merits are raised at random by up to this share.
    pub noise: f64,
}

impl Pressure {
    pub const fn new(squarings: u32, roots: u32) -> Self {
        Self {
            squarings,
            roots,
            noise: 0.0,
        }
    }

    pub fn draw(random: &mut Rng) -> Self {
        let mut pick = |count: u32| random.u32(0..count) as usize;
        Self {
            squarings: [0, 2, 3, 4, 5, 6][pick(6)],
            roots: [0, 1, 2, 6, 6][pick(5)],
            noise: [0.01, 0.1, 0.5][pick(3)],
        }
    }

    /// The movable items by falling merit, given the load of each section.
    pub fn order(self, instance: &Instance, loads: &[u64], random: &mut Rng) -> Vec<u32> {
        let peak = loads.iter().copied().fold(1, u64::max) as f64;
        let mut before = Vec::with_capacity(loads.len() + 1);
        before.push(0.0);
        for (section, &load) in loads.iter().enumerate() {
            // The constant keeps the calm sections from vanishing in the sum.
            before.push(before[section] + squared(load as f64 / peak, self.squarings) + 1e-6);
        }
        let key = |item: usize| {
            let hull = instance.hull(item);
            let size = instance.items[item].size as f64;
            let merit =
                (before[hull.end as usize] - before[hull.start as usize]) * root(size, self.roots);
            let merit = (merit * (1.0 + self.noise * random.f64())) as f32;
            // The bits of positive floats sort as the floats do.
            u64::from(!merit.to_bits()) << 32 | item as u64
        };
        let mut keys: Vec<u64> = instance.movable().map(key).collect();
        keys.sort_unstable();
        keys.into_iter().map(|key| key as u32).collect()
    }
}

// These two stand in for `powf`, whose last bit, and with it the layout, could differ by machine.

/// The square root, taken `times` times.
pub(crate) fn root(value: f64, times: u32) -> f64 {
    (0..times).fold(value, |value, _| value.sqrt())
}

/// The square, taken `times` times, of a value from 0 to 1.
pub(crate) fn squared(value: f64, times: u32) -> f64 {
    // Staying clear of subnormal numbers keeps this fast.
    (0..times).fold(value.max(0.01), |value, _| value * value)
}
