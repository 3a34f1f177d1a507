//! A dimension as an expression in Rust.

use std::fmt::Write;

use super::expression::{Atom, Dim, Function, Term, lineage};

impl Dim {
    /// An `i64` expression in Rust for a [valid](Dim::is_valid) dimension.
    ///
    /// It reads symbols from an array `s`, by their indices. It may call `min`, `max`, `floor_div`, `less`,
    /// `broadcast`, `select` and `times_f32`, which the program must define.
    pub fn to_rust(&self) -> String {
        let derived = lineage(self.derived_parts());
        if derived.is_empty() {
            return sum(self);
        }
        let mut block = String::from("{ ");
        for (index, derived) in derived {
            _ = write!(block, "let d{index} = {}; ", sum(&derived.definition));
        }
        block + &sum(self) + " }"
    }
}

fn sum(dim: &Dim) -> String {
    let terms: Vec<String> = dim.terms().iter().map(product).collect();
    if terms.is_empty() {
        return "0".into();
    }
    terms.join(" + ")
}

fn product(term: &Term) -> String {
    let mut factors: Vec<String> = term.factors.iter().map(factor).collect();
    if term.coefficient != 1 || factors.is_empty() {
        factors.insert(0, term.coefficient.to_string());
    }
    factors.join(" * ")
}

fn factor(atom: &Atom) -> String {
    let (function, arguments) = match atom {
        Atom::Symbol(symbol) => return format!("s[{}]", symbol.index()),
        Atom::Derived(derived) => return format!("d{}", derived.index),
        Atom::Function(function, arguments) => (function, arguments),
    };
    let name = match function {
        Function::Min => "min",
        Function::Max => "max",
        Function::FloorDiv => "floor_div",
        Function::Less => "less",
        Function::Broadcast => "broadcast",
        Function::Select => "select",
        Function::TimesF32 => "times_f32",
    };
    let arguments: Vec<String> = arguments.iter().map(sum).collect();
    format!("{name}({})", arguments.join(", "))
}
