//! Recognises the activations that have a faster form than their formula.

use tenure_graph::{Binary, Formula, Step, Term, Unary};
use tenure_kernels::{Activation, Curve};

use crate::convert;

/// The fastest way to apply `formula`, which has one operand and one type.
pub fn activation(formula: &Formula) -> Activation {
    let steps = formula.steps();
    let result = Expression {
        steps,
        index: steps.len() - 1,
    };
    if result.function_of_operand() == Some(Unary::Relu) {
        return Activation::Relu;
    }
    if convert::dtype(steps[0].dtype).is_single() {
        if let Some((x, low, high)) = result.clamp()
            && x.is_operand()
        {
            return Activation::Clamp { low, high };
        }
        if let Some(curve) = curve(result) {
            return Activation::Curve(curve);
        }
    }
    Activation::Formula(convert::formula(formula))
}

fn curve(result: Expression<'_>) -> Option<Curve> {
    match result.function_of_operand() {
        Some(Unary::Sigmoid) => return Some(Curve::Sigmoid),
        Some(Unary::Tanh) => return Some(Curve::Tanh),
        Some(Unary::Gelu) => return Some(Curve::Gelu),
        Some(Unary::GeluTanh) => return Some(Curve::GeluTanh),
        _ => {}
    }
    if let Some(scaled) = result.beside_operand(Binary::Max) {
        let slope = scaled.factor_of_operand()?;
        // With any other, the product could be NaN or be a number where the operand is not.
        return (slope.is_finite() && slope != 0.0).then_some(Curve::Leaky { slope });
    }

    let gate = result.beside_operand(Binary::Mul)?;
    if gate.function_of_operand() == Some(Unary::Sigmoid) {
        return Some(Curve::Swish);
    }
    let (ramp, 0.0, 1.0) = gate.clamp()? else {
        return None;
    };
    let (scaled, offset) = ramp.with_literal(Binary::Add)?;
    let slope = scaled.factor_of_operand()?;
    Some(Curve::HardSwish { slope, offset })
}

/// One step of a formula, with those that it reads.
#[derive(Clone, Copy)]
struct Expression<'a> {
    steps: &'a [Step],
    index: usize,
}

impl Expression<'_> {
    fn term(self) -> Term {
        self.steps[self.index].term
    }

    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    fn is_operand(self) -> bool {
        matches!(self.term(), Term::Operand(_))
    }

    fn function_of_operand(self) -> Option<Unary> {
        match self.term() {
            Term::Unary(function, x) if self.at(x).is_operand() => Some(function),
            _ => None,
        }
    }

    /// Its arguments in both orders, if it applies `function`.
    fn arguments(self, function: Binary) -> Option<[(Self, Self); 2]> {
        match self.term() {
            Term::Binary(found, a, b) if found == function => {
                Some([(self.at(a), self.at(b)), (self.at(b), self.at(a))])
            }
            _ => None,
        }
    }

    /// What `function` joins with the operand.
    fn beside_operand(self, function: Binary) -> Option<Self> {
        let (_, other) = self
            .arguments(function)?
            .into_iter()
            .find(|(x, _)| x.is_operand())?;
        Some(other)
    }

    /// What `function` joins with a number, and that number.
    fn with_literal(self, function: Binary) -> Option<(Self, f32)> {
        for (x, other) in self.arguments(function)? {
            if let Term::Literal(number) = other.term()
                && !number.is_nan()
            {
                return Some((x, number as f32));
            }
        }
        None
    }

    fn factor_of_operand(self) -> Option<f32> {
        let (x, factor) = self.with_literal(Binary::Mul)?;
        x.is_operand().then_some(factor)
    }

    /// Matches `min(max(x, low), high)`.
    fn clamp(self) -> Option<(Self, f32, f32)> {
        let (raised, high) = self.with_literal(Binary::Min)?;
        let (x, low) = raised.with_literal(Binary::Max)?;
        Some((x, low, high))
    }
}
