//! What options say of sums of lengths, and what the axes that are named as sums become.

use std::collections::HashMap;

use tenure_graph::{Dim, Graph, Relation, Requirement, Sum, SumLimit, Symbol};

use crate::error::Error;
use crate::options::{Bound, Options};

/// What the next graph learns about sums. Dimensions and indices are in the old graph's symbols.
#[derive(Default)]
pub(crate) struct Sums {
    /// By symbol: the limits that it comes to share with others.
    pub limits: HashMap<usize, Vec<SumLimit>>,
    /// By symbol, for those that are named as sums and not fixed.
    pub axes: HashMap<usize, SumAxis>,
    /// The sums that are fixed, each with its name.
    pub requirements: Vec<(String, Requirement)>,
}

/// What becomes of a symbol that is named as a sum.
pub(crate) enum SumAxis {
    /// The sum takes its place.
    Equal(Dim),
    /// The name may lie, so the symbol stays, and only takes the sum's bound.
    Within(Dim),
}

/// Applies the options that name sums. `bounds` has those that name symbols, and is tightened.
pub(crate) fn bind(
    graph: &Graph,
    options: &Options,
    bounds: &mut HashMap<usize, Bound>,
) -> Result<Sums, Error> {
    let mut sums = Sums::default();
    for (name, bound) in &options.dims {
        let Some(sum) = graph.sum_named(name) else {
            continue;
        };
        match *bound {
            Bound::AtMost(most) => sums.limit(&Remainder::of(name, &sum, most, bounds)?, bounds),
            Bound::Exactly(length) => {
                // An axis of this name is fixed already. If its terms have options too, the name need not be true.
                let is_axis = graph.symbols().iter().any(|it| it.name() == name);
                let has_option = |symbol: &Symbol| bounds.contains_key(&symbol.index());
                if is_axis && sum.symbols.iter().all(has_option) {
                    continue;
                }
                let remainder = Remainder::of(name, &sum, length, bounds)?;
                sums.fix(&remainder, options, bounds);
                let requirement = Requirement {
                    left: sum.dim(),
                    relation: Relation::Equal,
                    right: (length as i64).into(),
                };
                sums.requirements.push((name.clone(), requirement));
            }
        }
    }

    for symbol in graph.symbols().iter().filter(|symbol| symbol.is_input()) {
        let Some(sum) = graph.sum_named(symbol.name()) else {
            continue;
        };
        let axis = match bounds.get(&symbol.index()) {
            None | Some(Bound::AtMost(_)) if sum.is_confirmed => SumAxis::Equal(sum.dim()),
            None => SumAxis::Within(sum.dim()),
            Some(_) => continue,
        };
        sums.axes.insert(symbol.index(), axis);
    }
    Ok(sums)
}

/// The terms of a sum that are not fixed, and how much of its length is left for them.
struct Remainder<'a> {
    symbols: Vec<&'a Symbol>,
    length: u64,
}

impl<'a> Remainder<'a> {
    fn of(
        name: &str,
        sum: &'a Sum,
        length: u64,
        bounds: &HashMap<usize, Bound>,
    ) -> Result<Self, Error> {
        let mut symbols = Vec::new();
        let mut fixed = sum.constant as u64;
        for symbol in &sum.symbols {
            match bounds.get(&symbol.index()) {
                Some(&Bound::Exactly(own)) => fixed = fixed.saturating_add(own),
                _ => symbols.push(symbol),
            }
        }
        let Some(left) = length.checked_sub(fixed) else {
            return Err(Error::Options(format!(
                "the dimension `{name}` cannot be {length}: its fixed terms add up to {fixed}"
            )));
        };
        Ok(Self {
            symbols,
            length: left,
        })
    }
}

impl Sums {
    /// Keeps a state's length from becoming a constant where its bound is 0, as when a prompt fills the context: a
    /// state cannot grow along a constant. The bound then holds as that of a sum with this one term.
    pub fn keep_open(&mut self, symbol: &Symbol, bounds: &mut HashMap<usize, Bound>) {
        if let Some(Bound::AtMost(most @ 0)) = bounds.get_mut(&symbol.index()) {
            *most = 1;
            let limit = SumLimit {
                name: symbol.name().into(),
                most: 0,
            };
            let limits = self.limits.entry(symbol.index()).or_default();
            limits.insert(0, limit);
        }
    }

    fn limit(&mut self, remainder: &Remainder<'_>, bounds: &mut HashMap<usize, Bound>) {
        let names: Vec<_> = remainder.symbols.iter().map(|it| it.name()).collect();
        let limit = SumLimit {
            name: names.join(" + "),
            most: remainder.length as i64,
        };
        for symbol in &remainder.symbols {
            let most = match bounds.get(&symbol.index()) {
                Some(&Bound::AtMost(own)) => own.min(remainder.length),
                _ => remainder.length,
            };
            bounds.insert(symbol.index(), Bound::AtMost(most));

            let limits = self.limits.entry(symbol.index()).or_default();
            if names.len() > 1 && !limits.contains(&limit) {
                limits.push(limit.clone());
            }
        }
    }

    fn fix(
        &mut self,
        remainder: &Remainder<'_>,
        options: &Options,
        bounds: &mut HashMap<usize, Bound>,
    ) {
        // A state cannot grow along a fixed length.
        if let [last] = remainder.symbols[..]
            && options.states.is_empty()
            && !bounds.contains_key(&last.index())
            && last.allows(remainder.length as i64)
        {
            bounds.insert(last.index(), Bound::Exactly(remainder.length));
        } else {
            self.limit(remainder, bounds);
        }
    }
}
