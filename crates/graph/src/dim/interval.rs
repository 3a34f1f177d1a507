//! Ranges of integers, and arithmetic on them.

/// The integers from `low` to `high`, both included. `i64::MIN` and `i64::MAX` stand for no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);
    /// What a [hull](Self::hull) starts from.
    pub const EMPTY: Self = Self::new(i64::MAX, i64::MIN);
    /// Any length of an axis.
    pub const LENGTH: Self = Self::new(0, i64::MAX);

    pub const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    pub const fn point(value: i64) -> Self {
        Self::new(value, value)
    }

    pub fn intersect(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// The least interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn minimum(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.min(other.high))
    }

    pub fn maximum(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.max(other.high))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(
            add_ends(self.low, other.low, i64::MIN),
            add_ends(self.high, other.high, i64::MAX),
        )
    }

    pub fn times(self, other: Self) -> Self {
        let mut product = Self::EMPTY;
        for a in [self.low, self.high] {
            for b in [other.low, other.high] {
                product = product.hull(Self::point(multiply_ends(a, b)));
            }
        }
        product
    }

    /// Holds each quotient, rounded down, that is defined.
    pub fn floor_div(self, divisor: Self) -> Self {
        if divisor.low < 0 {
            // Whatever its sign, a whole divisor makes nothing larger.
            return self.times(Self::new(-1, 1));
        }
        let least = divisor.low.max(1);
        let most = divisor.high.max(1);

        // An end that saturated on its far side says only that the quotient has that sign.
        let low = match self.low {
            i64::MIN => i64::MIN,
            i64::MAX => 0,
            low => low.div_euclid(least).min(low.div_euclid(most)),
        };
        let high = match self.high {
            i64::MAX => i64::MAX,
            i64::MIN => 0,
            high => high.div_euclid(least).max(high.div_euclid(most)),
        };
        Self::new(low, high)
    }

    /// The integers that lie in it once they are multiplied by `scale`, which is positive.
    pub fn exact_div(self, scale: i64) -> Self {
        let low = match self.low {
            i64::MIN => i64::MIN,
            low => (low - 1).div_euclid(scale) + 1,
        };
        let high = match self.high {
            i64::MAX => i64::MAX,
            high => high.div_euclid(scale),
        };
        Self::new(low, high)
    }
}

fn add_ends(a: i64, b: i64, unbounded: i64) -> i64 {
    if a == unbounded || b == unbounded {
        unbounded
    } else {
        a.saturating_add(b)
    }
}

fn multiply_ends(a: i64, b: i64) -> i64 {
    let product = a.saturating_mul(b);
    // The one product that saturation gets wrong: `i64::MAX * -1` would be a bound, and must be none.
    if product == -i64::MAX && (a == -1 || b == -1) {
        i64::MIN
    } else {
        product
    }
}
