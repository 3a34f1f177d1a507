//! The median time of any number of runs, in bounded memory.

use std::collections::BTreeMap;
use std::time::Duration;

/// A time keeps this many of its leading bits, which is more than four decimal digits.
const KEPT_BITS: u32 = 15;

/// How many runs took each number of nanoseconds.
#[derive(Default)]
pub(super) struct Times(BTreeMap<u64, u64>);

impl Times {
    pub fn add(&mut self, time: Duration) {
        let nanoseconds = time.as_nanos() as u64;
        let dropped = (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(KEPT_BITS);
        *self.0.entry(nanoseconds >> dropped << dropped).or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    /// Zero if there was no run.
    pub fn median(&self) -> Duration {
        let count = self.count();
        let lower = self.ranked(count.saturating_sub(1) / 2);
        let upper = self.ranked(count / 2);
        Duration::from_nanos(lower.midpoint(upper))
    }

    /// The time that `rank` runs come before.
    fn ranked(&self, rank: u64) -> u64 {
        let mut seen = 0;
        for (&nanoseconds, &count) in &self.0 {
            seen += count;
            if seen > rank {
                return nanoseconds;
            }
        }
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_close_and_its_table_small() {
        let mut times = Times::default();
        for nanoseconds in [7, 1, 100, 3] {
            times.add(Duration::from_nanos(nanoseconds));
        }
        assert_eq!(times.median(), Duration::from_nanos(5));

        for jitter in 0..200_000 {
            times.add(Duration::from_nanos(1_000_000_000 + jitter * 50));
        }
        assert!(times.median().abs_diff(Duration::from_millis(1005)) < Duration::from_micros(100));
        assert_eq!(times.count(), 200_004);
        assert!(times.0.len() < 400);
    }
}
