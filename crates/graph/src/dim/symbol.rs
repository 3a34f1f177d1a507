//! The named integers that dimensions are made of.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::interval::Interval;
use super::sum_limit::SumLimit;

/// What gives a [`Symbol`] its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum SymbolKind {
    /// The shape of an input or a state, before the run starts.
    Input,
    /// Data, during the run.
    RunTime,
    /// Each iteration of a loop over tiles.
    Tile,
}

/// A caller's bound on the length of an output's axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OutputBound {
    /// What the caller calls the axis.
    pub axis: String,
    /// The most that its length may be.
    pub most: i64,
}

/// A named integer: the length of an input's axis, a number that a run reads from data, or the size or place of a tile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(Arc<SymbolInfo>);

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct SymbolInfo {
    index: usize,
    name: String,
    bounds: Interval,
    kind: SymbolKind,
    /// A second name, which other symbols may share.
    family: Option<String>,
    sum_limits: Vec<SumLimit>,
    output_bound: Option<OutputBound>,
}

impl Symbol {
    pub(crate) fn new(index: usize, name: String, bounds: Interval, kind: SymbolKind) -> Self {
        Self(Arc::new(SymbolInfo {
            index,
            name,
            bounds,
            kind,
            family: None,
            sum_limits: Vec::new(),
            output_bound: None,
        }))
    }

    /// The length of an input's axis, with a second name that other symbols may share.
    pub(crate) fn in_family(index: usize, name: String, family: String) -> Self {
        Self(Arc::new(SymbolInfo {
            index,
            name,
            bounds: Interval::LENGTH,
            kind: SymbolKind::Input,
            family: Some(family),
            sum_limits: Vec::new(),
            output_bound: None,
        }))
    }

    /// The length of an input's axis, within a `limit` of its own and those of `sums`.
    pub(crate) fn in_sums(index: usize, name: String, limit: i64, sums: &[SumLimit]) -> Self {
        Self(Arc::new(SymbolInfo {
            index,
            name,
            bounds: Interval::new(0, limit.max(0)),
            kind: SymbolKind::Input,
            family: None,
            sum_limits: sums.into(),
            output_bound: None,
        }))
    }

    /// The limits that it shares with other symbols.
    pub fn sum_limits(&self) -> &[SumLimit] {
        &self.0.sum_limits
    }

    /// A number that a run reads from data.
    pub(crate) fn from_data(
        index: usize,
        name: String,
        bounds: Interval,
        output_bound: Option<OutputBound>,
    ) -> Self {
        Self(Arc::new(SymbolInfo {
            index,
            name,
            bounds,
            kind: SymbolKind::RunTime,
            family: None,
            sum_limits: Vec::new(),
            output_bound,
        }))
    }

    /// This symbol, which is read from data, with the `limit` that follows from a bound on an output. It is for
    /// [`Builder::dims_like`](crate::Builder::dims_like).
    pub fn limited(&self, limit: i64, cause: OutputBound) -> Self {
        let bounds = self.bounds().intersect(Interval::new(i64::MIN, limit));
        Self::from_data(self.index(), self.name().into(), bounds, Some(cause))
    }

    /// The bound that a run would pass if this symbol passed its limit, if that is where the limit comes from.
    pub fn output_bound(&self) -> Option<&OutputBound> {
        self.0.output_bound.as_ref()
    }

    /// Whether an option that gives `name` a length means this symbol: it is its own name, or that of its
    /// [family](crate::Builder::symbol_in_family).
    pub fn answers_to(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    /// The names that it [answers to](Symbol::answers_to): its own, and then that of its family.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.0.family.as_deref())
    }

    /// Its place in the graph's list of symbols, and in the values given to [`Dim::eval`](crate::Dim::eval).
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// What messages call it. Two symbols that are read from data may have one name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The most that it may be, if there is a bound.
    pub fn limit(&self) -> Option<i64> {
        let most = self.0.bounds.high;
        (most < i64::MAX).then_some(most)
    }

    /// Whether it is known only during a run, and not from the shapes of the inputs.
    pub fn is_run_time(&self) -> bool {
        self.0.kind == SymbolKind::RunTime
    }

    /// Whether the shape of an input or a state gives it its value.
    pub fn is_input(&self) -> bool {
        self.0.kind == SymbolKind::Input
    }

    /// Whether `value` lies in its range.
    pub fn allows(&self, value: i64) -> bool {
        self.range().contains(&value)
    }

    /// The values that it may have. The extremes of `i64` stand for no bound.
    pub fn range(&self) -> RangeInclusive<i64> {
        self.0.bounds.low..=self.0.bounds.high
    }

    pub(crate) fn bounds(&self) -> Interval {
        self.0.bounds
    }

    /// A symbol like this one that has other bounds.
    pub(super) fn within(&self, bounds: Interval) -> Self {
        Self::new(self.index(), self.name().into(), bounds, self.0.kind)
    }
}
