//! Sums of floats in `f64`.

use super::lane::Real;
use crate::simd::WIDTH;

/// The sum of `term` over `x`, in registers.
#[inline(always)]
pub fn sum_of<L: Real>(x: &[L], term: impl Fn(f64) -> f64) -> f64 {
    let (lines, rest) = x.as_chunks::<WIDTH>();
    // A sum for each lane, since the compiler may not reorder one sum of floats.
    let mut sums = [0.0; WIDTH];
    for line in lines {
        for lane in 0..WIDTH {
            sums[lane] += term(line[lane].into());
        }
    }
    let mut quarters = [0.0; 4];
    for lane in 0..4 {
        quarters[lane] = (sums[lane] + sums[lane + 4]) + (sums[lane + 8] + sums[lane + 12]);
    }
    let mut total = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
    for &x in rest {
        total += term(x.into());
    }
    total
}
