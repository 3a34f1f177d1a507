//! A [`Reach`] in plain numbers that hold for every size within the bounds.

use tenure_graph::ops::Reach;

/// Margins and factors past this are not worth a tile, and could overflow the arithmetic of one.
const MAX_MAGNITUDE: i64 = 1 << 20;

/// Rows `a..b` of a result need at most rows `span.start(a)..span.end(b)` of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub times: i64,
    pub per: i64,
    pub before: i64,
    pub after: i64,
}

impl Span {
    pub const SAME: Self = Self {
        times: 1,
        per: 1,
        before: 0,
        after: 0,
    };

    /// `None` if the reach has no useful bound.
    pub fn of(reach: &Reach) -> Option<Self> {
        let span = match reach {
            Reach::Shifted(offset) => Self {
                before: offset.lower_bound().checked_neg()?,
                after: offset.upper_bound(),
                ..Self::SAME
            },
            Reach::Fixed => Self::SAME,
            Reach::Window {
                stride,
                before,
                overlap,
            } => Self {
                times: *stride,
                per: 1,
                before: before.upper_bound(),
                after: (overlap - before).upper_bound(),
            },
            &Reach::Scaled { times, per } => Self {
                times,
                per,
                ..Self::SAME
            },
            &Reach::Near {
                times,
                per,
                before,
                after,
            } => Self {
                times,
                per,
                before,
                after,
            },
        };
        let numbers = [span.times, span.per, span.before, span.after];
        let is_modest = numbers
            .iter()
            .all(|number| (-MAX_MAGNITUDE..=MAX_MAGNITUDE).contains(number));
        is_modest.then_some(span)
    }

    /// The first row of the operand that the result needs from `row` on.
    pub fn start(self, row: i64) -> i64 {
        (row * self.times).div_euclid(self.per) - self.before
    }

    /// One past the last row of the operand that the result needs before `row`.
    pub fn end(self, row: i64) -> i64 {
        ceil_div(row * self.times, self.per) + self.after
    }
}

/// How many rows of a value there are for each row of a run's last result, in lowest terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate {
    times: i64,
    per: i64,
}

impl Rate {
    pub const ONE: Self = Self { times: 1, per: 1 };

    /// The rate of an operand that is read through `span`, unless that is extreme.
    pub fn through(self, span: Span) -> Option<Self> {
        let times = self.times * span.times;
        let per = self.per * span.per;
        let common = gcd(times, per);
        let rate = Self {
            times: times / common,
            per: per / common,
        };
        (rate.times.max(rate.per) <= MAX_MAGNITUDE).then_some(rate)
    }

    /// The rows for a `step` that is a multiple of [`Rate::unit`].
    pub fn rows(self, step: i64) -> i64 {
        step / self.per * self.times
    }

    /// The least multiple of `unit` at which the rows are a whole multiple of `granule`, unless that is extreme.
    pub fn unit(self, unit: i64, granule: i64) -> Option<i64> {
        let own = self.per * granule / gcd(self.times, granule);
        let common = unit.checked_mul(own / gcd(unit, own))?;
        (common <= MAX_MAGNITUDE).then_some(common)
    }
}

/// The quotient by a positive divisor, rounded up.
pub(crate) fn ceil_div(dividend: i64, divisor: i64) -> i64 {
    -(-dividend).div_euclid(divisor)
}

/// The least multiple of `unit` that is at least `number`.
pub(crate) fn round_up(number: i64, unit: i64) -> i64 {
    ceil_div(number, unit) * unit
}

pub(crate) fn lcm(a: i64, b: i64) -> i64 {
    (a / gcd(a, b)).saturating_mul(b)
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
