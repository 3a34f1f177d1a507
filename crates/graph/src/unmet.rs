//! A broken requirement in the user's terms: which axis of which input, what it is, and what it must be.

use std::collections::BTreeSet;
use std::fmt;

use crate::{Dim, Graph, Relation, Requirement, Symbol};

/// Lengths that a model takes lie no further apart than this, as the multiples of all its strides do.
const MAX_GAP: i64 = 1024;

/// The length of an axis that the model cannot run with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmet {
    /// The node that needs another.
    pub node: String,
    /// Such as "axis 1 of `ids` (`seq`)".
    pub axis: String,
    /// Its length.
    pub found: i64,
    /// What would do, with all other lengths as they are.
    pub allowed: Allowed,
}

/// The lengths that a model takes for an axis, as seen from one that it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they print as what they mean")]
pub enum Allowed {
    Exactly(i64),
    AtMost(i64),
    AtLeast(i64),
    MultipleOf(i64),
    Nearest(i64, i64),
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exactly(length) => write!(f, "{length}"),
            Self::AtMost(length) => write!(f, "at most {length}"),
            Self::AtLeast(length) => write!(f, "at least {length}"),
            Self::MultipleOf(step) => write!(f, "a multiple of {step}"),
            Self::Nearest(below, above) => write!(f, "a length such as {below} or {above}"),
        }
    }
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            node,
            axis,
            found,
            allowed,
        } = self;
        write!(
            f,
            "the shapes do not suit node `{node}`: {axis} must be {allowed}, but it is {found}"
        )
    }
}

impl std::error::Error for Unmet {}

/// Tries lengths for one symbol, against the requirements that it and the known ones decide.
struct Trial<'g> {
    graph: &'g Graph,
    symbol: &'g Symbol,
    requirements: Vec<&'g Requirement>,
    values: Vec<i64>,
}

impl<'g> Trial<'g> {
    fn new(
        graph: &'g Graph,
        symbol: &'g Symbol,
        length_of: &impl Fn(&Symbol) -> Option<i64>,
    ) -> Self {
        let is_decided = |requirement: &&Requirement| {
            let symbols = symbols_in(requirement);
            symbols.contains(symbol)
                && symbols
                    .iter()
                    .all(|other| other == symbol || length_of(other).is_some())
        };
        let requirements = graph.requirements().map(|(_, requirement)| requirement);
        Self {
            graph,
            symbol,
            requirements: requirements.filter(is_decided).collect(),
            values: graph.symbol_values(|other| length_of(other).unwrap_or(0)),
        }
    }

    fn takes(&mut self, length: i64) -> bool {
        if length < 1 {
            return false;
        }
        self.graph
            .set_symbol_value(&mut self.values, self.symbol.index(), length);
        self.requirements
            .iter()
            .all(|requirement| requirement.holds(&self.values))
    }

    /// The nearest length past `from` in the direction of `step` that it takes, if that is within a gap.
    fn next(&mut self, from: i64, step: i64) -> Option<i64> {
        let mut lengths = (1..=MAX_GAP).map(|distance| from.saturating_add(step * distance));
        lengths.find(|&length| self.takes(length))
    }

    /// The largest length below `end` that it takes, however far off.
    fn last_before(&mut self, end: i64) -> Option<i64> {
        if let Some(near) = self.next(end, -1) {
            return Some(near);
        }
        let mut taken = self.next(0, 1).filter(|&first| first < end)?;
        let mut beyond = end;
        while beyond - taken > 1 {
            let middle = taken.midpoint(beyond);
            match self.next(middle - 1, 1).filter(|&length| length < beyond) {
                Some(length) => taken = length,
                None => beyond = middle,
            }
        }
        Some(taken)
    }

    fn allowed(&mut self, found: i64) -> Option<Allowed> {
        Some(match (self.last_before(found), self.next(found, 1)) {
            (None, None) => return None,
            (Some(most), None) if self.next(most, -1).is_some() => Allowed::AtMost(most),
            (Some(only), None) => Allowed::Exactly(only),
            (None, Some(least)) if self.takes(least + 1) => Allowed::AtLeast(least),
            (None, Some(least)) => match self.next(least, 1) {
                Some(second) if second == 2 * least => Allowed::MultipleOf(least),
                Some(second) => Allowed::Nearest(least, second),
                None => Allowed::Exactly(least),
            },
            (Some(below), Some(above)) => {
                let step = above - below;
                let is_periodic = below % step == 0 && self.next(above, 1) == Some(above + step);
                if is_periodic {
                    Allowed::MultipleOf(step)
                } else {
                    Allowed::Nearest(below, above)
                }
            }
        })
    }
}

fn symbols_in(requirement: &Requirement) -> BTreeSet<Symbol> {
    let mut symbols = BTreeSet::new();
    for side in [&requirement.left, &requirement.right] {
        side.for_each_symbol(&mut |symbol| _ = symbols.insert(symbol.clone()));
    }
    symbols
}

impl Graph {
    /// The first requirement that the known lengths break, if another length of one axis would meet it.
    pub fn unmet(&self, length_of: impl Fn(&Symbol) -> Option<i64>) -> Option<Unmet> {
        let values = self.symbol_values(|symbol| length_of(symbol).unwrap_or(0));
        let (node, broken) = self.requirements().find(|(_, requirement)| {
            symbols_in(requirement)
                .iter()
                .all(|symbol| length_of(symbol).is_some())
                && !requirement.holds(&values)
        })?;

        // An axis that must follow from the others is most often that of a later input, as a mask's is.
        for symbol in symbols_in(broken).iter().rev() {
            let found = length_of(symbol)?;
            if let Some(axis) = self.describe_axis(symbol)
                && let Some(allowed) = Trial::new(self, symbol, &length_of).allowed(found)
            {
                return Some(Unmet {
                    node: node.into(),
                    axis,
                    found,
                    allowed,
                });
            }
        }
        None
    }

    /// The most that `symbol` can be in a run, if the model itself keeps it below its bound.
    pub fn longest_runnable(&self, symbol: &Symbol) -> Option<i64> {
        let bound = symbol.limit()?;
        let mut trial = Trial::new(self, symbol, &|_| None);
        if !trial.takes(bound) && trial.next(bound, 1).is_none() {
            return trial.last_before(bound);
        }
        // A term of a sum is at its longest where the others are at their shortest.
        let sums = self.requirements().filter_map(|(_, requirement)| {
            let limit = requirement.right.as_const()?;
            let others = &requirement.left - Dim::from(symbol.clone());
            let is_term = requirement.relation == Relation::AtMost && others.lower_bound() >= 0;
            is_term.then(|| limit.saturating_sub(others.lower_bound()))
        });
        sums.min().filter(|&most| most < bound)
    }

    fn describe_axis(&self, symbol: &Symbol) -> Option<String> {
        let states = self.states().iter().map(|state| self.value(state.before));
        for port in self.inputs().chain(states) {
            if let Some(axis) = port
                .shape()
                .iter()
                .position(|dim| dim.as_symbol() == Some(symbol))
            {
                return Some(format!(
                    "axis {axis} of `{}` (`{}`)",
                    port.name(),
                    symbol.name()
                ));
            }
        }
        None
    }
}
