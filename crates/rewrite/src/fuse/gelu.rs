//! Recognises GELU in a formula, however its products are bracketed.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tenure_graph::{Binary, DType, Formula, Step, Term, Unary};

/// How many steps deep a product is followed. Each may have two operands, so this bounds the work.
const MAX_DEPTH: usize = 6;

/// The formula as one step if it is GELU of its one operand, else as it is.
pub(super) fn condense(formula: Formula) -> Formula {
    as_one_step(&formula).unwrap_or(formula)
}

fn as_one_step(formula: &Formula) -> Option<Formula> {
    let dtype = formula.dtype()?;
    let steps = formula.steps();
    if steps.iter().any(|step| step.dtype != dtype) {
        return None;
    }
    let term = Term::Unary(Reader { steps, dtype }.gelu()?, 0);

    let mut short = Formula::of([dtype]);
    short.push(Step { term, dtype })?;
    Some(short)
}

/// Reads the steps of a formula, which all have one type, as algebra in its operand `x`.
struct Reader<'a> {
    steps: &'a [Step],
    dtype: DType,
}

/// `coefficient * x^power`, times at most one step of another kind.
#[derive(Clone, Copy)]
struct Product {
    coefficient: f64,
    power: u32,
    rest: Option<usize>,
}

impl Product {
    fn monomial(coefficient: f64, power: u32) -> Self {
        Self {
            coefficient,
            power,
            rest: None,
        }
    }

    /// `None` if both have a step of another kind.
    fn times(self, other: Self) -> Option<Self> {
        if self.rest.is_some() && other.rest.is_some() {
            return None;
        }
        Some(Self {
            coefficient: self.coefficient * other.coefficient,
            power: self.power + other.power,
            rest: self.rest.or(other.rest),
        })
    }
}

impl Reader<'_> {
    /// Matches `x/2 * (1 + curve)`, where the curve is `erf(x/√2)` or
    /// `tanh(√(2/π) * (x + 0.044715 x³))`.
    fn gelu(&self) -> Option<Unary> {
        let sum = self.with_factor(self.steps.len() - 1, 0.5, 1)?.rest?;
        let (_, curve) = self
            .terms(sum)?
            .into_iter()
            .find(|&(one, _)| self.is_monomial(one, 1.0, 0))?;
        match self.steps[curve].term {
            Term::Unary(Unary::Erf, argument) if self.is_monomial(argument, FRAC_1_SQRT_2, 1) => {
                Some(Unary::Gelu)
            }
            Term::Unary(Unary::Tanh, argument) => {
                let polynomial = self.with_factor(argument, FRAC_2_PI.sqrt(), 0)?.rest?;
                for (x, cube) in self.terms(polynomial)? {
                    if self.is_monomial(x, 1.0, 1) && self.is_monomial(cube, 0.044715, 3) {
                        return Some(Unary::GeluTanh);
                    }
                }
                None
            }
            _ => None,
        }
    }

    /// The two terms of a sum, both ways round.
    fn terms(&self, step: usize) -> Option<[(usize, usize); 2]> {
        match self.steps[step].term {
            Term::Binary(Binary::Add, a, b) => Some([(a, b), (b, a)]),
            _ => None,
        }
    }

    fn is_monomial(&self, step: usize, coefficient: f64, power: u32) -> bool {
        let product = self.with_factor(step, coefficient, power);
        product.is_some_and(|product| product.rest.is_none())
    }

    /// The step as a product, if it has this coefficient and power, as far as its type can tell.
    fn with_factor(&self, step: usize, coefficient: f64, power: u32) -> Option<Product> {
        let tolerance = match self.dtype {
            DType::BF16 => 4e-3,
            DType::F16 => 5e-4,
            DType::F32 => 1e-6,
            _ => 1e-14,
        };
        let product = self.product(step, 0)?;
        let error = (product.coefficient / coefficient - 1.0).abs();
        (product.power == power && error <= tolerance).then_some(product)
    }

    fn product(&self, step: usize, depth: usize) -> Option<Product> {
        if depth > MAX_DEPTH {
            return None;
        }
        match self.steps[step].term {
            Term::Operand(0) => Some(Product::monomial(1.0, 1)),
            Term::Literal(number) => Some(Product::monomial(number, 0)),
            Term::Binary(Binary::Pow, base, exponent)
                if self.steps[base].term == Term::Operand(0)
                    && self.literal(exponent) == Some(3.0) =>
            {
                Some(Product::monomial(1.0, 3))
            }
            Term::Binary(Binary::Div, dividend, divisor) => {
                let mut product = self.product(dividend, depth + 1)?;
                product.coefficient /= self.literal(divisor)?;
                Some(product)
            }
            Term::Binary(Binary::Mul, a, b) => {
                let left = self.product(a, depth + 1)?;
                left.times(self.product(b, depth + 1)?)
            }
            _ => Some(Product {
                coefficient: 1.0,
                power: 0,
                rest: Some(step),
            }),
        }
    }

    fn literal(&self, step: usize) -> Option<f64> {
        match self.steps[step].term {
            Term::Literal(number) => Some(number),
            _ => None,
        }
    }
}
