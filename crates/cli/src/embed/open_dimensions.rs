//! Chooses lengths for the dimensions that no option mentions, from the inputs of the runs so far.

use std::collections::{BTreeMap, HashSet};

use tenure_runtime::Bound;
use tenure_runtime::graph::Graph;

use crate::settings::Settings;

/// The dimensions of the inputs that have neither a length nor a bound.
pub(super) fn open_in(graph: &Graph) -> HashSet<String> {
    let symbols = graph.symbols().iter();
    symbols
        .filter(|symbol| symbol.is_input() && symbol.limit().is_none())
        .map(|symbol| symbol.name().to_owned())
        .collect()
}

/// What a plan allows each open dimension.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Choice(BTreeMap<String, Bound>);

impl Choice {
    pub fn exactly(lengths: &[(&str, u64)]) -> Self {
        let bounds = lengths
            .iter()
            .map(|&(name, length)| (name.into(), Bound::Exactly(length)));
        Self(bounds.collect())
    }

    pub fn admits(&self, lengths: &[(&str, u64)]) -> bool {
        lengths
            .iter()
            .all(|&(name, length)| match self.0.get(name) {
                Some(&Bound::Exactly(fixed)) => length == fixed,
                Some(&Bound::AtMost(most)) => length <= most,
                None => false,
            })
    }

    /// One that admits `lengths` too. A dimension that has varied is bounded by a power of two, so that one that
    /// grows in every run is planned again only a few times.
    pub fn widened(&self, lengths: &[(&str, u64)]) -> Self {
        let mut widened = self.clone();
        for &(name, length) in lengths {
            let bound = match self.0.get(name) {
                None => Bound::Exactly(length),
                Some(&Bound::Exactly(fixed)) if fixed == length => continue,
                Some(&(Bound::Exactly(earlier) | Bound::AtMost(earlier))) => {
                    Bound::AtMost(earlier.max(length).next_power_of_two())
                }
            };
            widened.0.insert(name.into(), bound);
        }
        widened
    }

    /// `settings` with these as more options.
    pub fn added_to(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        for (name, bound) in &self.0 {
            match *bound {
                Bound::Exactly(length) => settings.dim.push((name.clone(), length)),
                Bound::AtMost(most) => settings.max.push((name.clone(), most)),
            }
        }
        settings
    }
}
