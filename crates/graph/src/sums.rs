//! Axes that are named as sums, such as `past + seq`.

use crate::dim::{Dim, Symbol};
use crate::graph::Graph;

/// What a name such as `past + seq` or `past + 1` stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sum {
    /// Distinct lengths of inputs, by index. There is at least one.
    pub symbols: Vec<Symbol>,
    /// What is added to them, which is not negative.
    pub constant: i64,
    /// Whether the graph computes this for an output's axis of that name. Otherwise only the name says so.
    pub is_confirmed: bool,
}

impl Sum {
    /// The sum as an expression.
    pub fn dim(&self) -> Dim {
        self.symbols.iter().cloned().map(Dim::from).sum::<Dim>() + self.constant
    }

    /// `None` unless `length` adds lengths of inputs, each once, that are not sums themselves.
    fn of(length: &Dim) -> Option<Self> {
        let mut symbols = Vec::new();
        length.for_each_symbol(&mut |symbol| symbols.push(symbol.clone()));
        symbols.sort();
        symbols.dedup();
        let is_plain = |symbol: &Symbol| symbol.is_input() && !symbol.name().contains('+');
        if symbols.is_empty() || !symbols.iter().all(is_plain) {
            return None;
        }

        let mut sum = Self {
            symbols,
            constant: 0,
            is_confirmed: false,
        };
        sum.constant = (length - sum.dim()).as_const()?;
        (sum.constant >= 0).then_some(sum)
    }
}

impl Graph {
    /// The sum that `name` spells, if its terms are numbers and lengths of inputs.
    ///
    /// Exporters write `past + 1` for an axis that is `past + seq` long. So where an output has an axis of
    /// this name, and the graph adds more to the symbols than the name does, the graph is believed.
    pub fn sum_named(&self, name: &str) -> Option<Sum> {
        let spelled = self.spelled_sum(name)?;
        for (stated, length) in &self.output_sums {
            if stated == name
                && let Some(computed) = Sum::of(length)
                && spelled
                    .symbols
                    .iter()
                    .all(|it| computed.symbols.contains(it))
            {
                return Some(Sum {
                    is_confirmed: true,
                    ..computed
                });
            }
        }
        Some(spelled)
    }

    fn spelled_sum(&self, name: &str) -> Option<Sum> {
        if !name.contains('+') {
            return None;
        }
        let mut length = Dim::ZERO;
        for term in name.split('+').map(str::trim) {
            length = match term.parse::<i64>() {
                Ok(number) => length + number,
                Err(_) => {
                    let symbol = self.symbols.iter().find(|symbol| symbol.name() == term)?;
                    length + Dim::from(symbol.clone())
                }
            };
        }
        Sum::of(&length)
    }
}
