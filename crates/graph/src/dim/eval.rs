//! The value of an expression, given those of its symbols.

use std::collections::HashMap;
use std::sync::Arc;

use super::expression::{Atom, Derived, Dim, Function, Repr, lineage};

/// Stands for a derived value that overflows or divides by zero, which is a fault only where it is read.
pub(super) const UNDEFINED: i64 = i64::MIN;

impl Dim {
    /// The value for the given symbols, or `None` on overflow or division by zero.
    ///
    /// Given the result of [`Graph::symbol_values`](crate::Graph::symbol_values), as kernels are, it does not
    /// allocate.
    pub fn eval(&self, symbols: &[i64]) -> Option<i64> {
        match self.0 {
            Repr::Const(value) => Some(value),
            _ => self.eval_with(symbols, &|derived| derived.eval(symbols)),
        }
    }

    fn eval_with(
        &self,
        symbols: &[i64],
        derived: &impl Fn(&Arc<Derived>) -> Option<i64>,
    ) -> Option<i64> {
        let sum = match &self.0 {
            Repr::Const(value) => return Some(*value),
            Repr::Invalid => return None,
            Repr::Sum(sum) => sum,
        };

        let mut total = 0_i64;
        for term in &sum.terms {
            let mut product = term.coefficient;
            for factor in &term.factors {
                product = product.checked_mul(factor.eval(symbols, derived)?)?;
            }
            total = total.checked_add(product)?;
        }
        Some(total)
    }
}

impl Atom {
    fn eval(
        &self,
        symbols: &[i64],
        derived: &impl Fn(&Arc<Derived>) -> Option<i64>,
    ) -> Option<i64> {
        match self {
            Self::Derived(own) => derived(own),
            Self::Symbol(symbol) => symbols.get(symbol.index()).copied(),
            Self::Function(function, arguments) => {
                function.eval(|index| arguments[index].eval_with(symbols, derived))
            }
        }
    }
}

impl Derived {
    /// Its value, from `values` if they reach past the symbols, and else from the symbols alone.
    fn eval(self: &Arc<Self>, values: &[i64]) -> Option<i64> {
        if let Some(&slot) = self.slot.get()
            && let Some(&value) = values.get(slot)
        {
            return (value != UNDEFINED).then_some(value);
        }

        // Parents go first, since a chain of definitions is too long to follow by recursion.
        let mut known = HashMap::new();
        for (index, derived) in lineage(vec![self.clone()]) {
            let value = derived
                .definition
                .eval_with(values, &|parent| known[&parent.index]);
            known.insert(index, value);
        }
        known[&self.index]
    }
}

impl Function {
    /// Asks only for the arguments that decide the result, so the others may be undefined.
    pub(super) fn eval(self, argument: impl Fn(usize) -> Option<i64>) -> Option<i64> {
        let a = argument(0)?;
        match self {
            Self::Min => Some(a.min(argument(1)?)),
            Self::Max => Some(a.max(argument(1)?)),
            Self::Less => Some((a < argument(1)?).into()),
            Self::Broadcast if a == 1 => argument(1),
            Self::Broadcast => Some(a),
            Self::Select if a != 0 => argument(1),
            Self::Select => argument(2),
            Self::TimesF32 => times_f32(a, argument(1)?),
            Self::FloorDiv => floor_div(a, argument(1)?),
        }
    }
}

fn floor_div(dividend: i64, divisor: i64) -> Option<i64> {
    let truncated = dividend.checked_div(divisor)?;
    let was_rounded_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
    Some(truncated - i64::from(was_rounded_up))
}

/// `number` times the `f32` with these `bits`, rounded toward zero. `None` if it does not fit.
pub(super) fn times_f32(number: i64, bits: i64) -> Option<i64> {
    let product = number as f32 * f32::from_bits(bits as u32);
    (product.abs() < i64::MAX as f32).then_some(product as i64)
}
