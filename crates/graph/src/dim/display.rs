//! Dimensions as text.

use std::fmt::{self, Display, Formatter};

use super::expression::{Atom, Dim, Function, Repr};
use super::symbol::Symbol;
use crate::text::joined;

/// The weight past which an expression is shown only as a function of its symbols: `f(height, width)`.
const MAX_SHOWN_WEIGHT: u32 = 40;
const MAX_SHOWN_SYMBOLS: usize = 4;

impl Display for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let sum = match &self.0 {
            Repr::Const(value) => return write!(f, "{value}"),
            Repr::Invalid => return f.write_str("overflow"),
            Repr::Sum(sum) if sum.weight > MAX_SHOWN_WEIGHT => {
                return write!(f, "f({})", names(&Vec::from_iter(self.sources())));
            }
            Repr::Sum(sum) => sum,
        };

        // As people write it: what is subtracted last, and a constant after the symbols.
        let mut terms: Vec<_> = sum.terms.iter().collect();
        terms.sort_by_key(|term| (term.coefficient < 0, term.factors.is_empty()));
        for (index, term) in terms.into_iter().enumerate() {
            f.write_str(match (index, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let mut parts: Vec<_> = term.factors.iter().map(Atom::to_string).collect();
            if term.coefficient.unsigned_abs() != 1 || parts.is_empty() {
                parts.insert(0, term.coefficient.unsigned_abs().to_string());
            }
            f.write_str(&parts.join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (function, arguments) = match self {
            Self::Symbol(symbol) => return f.write_str(symbol.name()),
            Self::Derived(derived) => {
                return write!(f, "f{}({})", derived.index, names(&derived.sources));
            }
            Self::Function(function, arguments) => (function, arguments),
        };
        let name = match function {
            Function::Min => "min",
            Function::Max => "max",
            Function::FloorDiv => "div",
            Function::Less => "less",
            Function::Broadcast => "broadcast",
            Function::Select => "select",
            Function::TimesF32 => {
                let factor = f32::from_bits(arguments[1].upper_bound() as u32);
                return write!(f, "scale({}, {factor})", arguments[0]);
            }
        };
        write!(f, "{name}({})", joined(arguments.iter()))
    }
}

fn names(symbols: &[Symbol]) -> String {
    let mut names: Vec<&str> = symbols.iter().map(Symbol::name).collect();
    if names.len() > MAX_SHOWN_SYMBOLS {
        names.truncate(MAX_SHOWN_SYMBOLS);
        names.push("...");
    }
    joined(names)
}
