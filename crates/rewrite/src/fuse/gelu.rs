//! Recognises GELU in a formula, however its products are bracketed.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tenure_graph::{Binary, DType, Formula, Step, Term, Unary};

/// The formula as one step if it is GELU of its one operand, else as it is.
pub(super) fn condense(formula: Formula) -> Formula {
    let condensed = |dtype| {
        let function = Reader {
            steps: formula.steps(),
            dtype,
        }
        .gelu()?;
        let mut short = Formula::of([dtype]);
        short
            .push(Step {
                term: Term::Unary(function, 0),
                dtype,
            })
            .map(|_| short)
    };
    formula
        .dtype()
        .filter(|&dtype| formula.steps().iter().all(|step| step.dtype == dtype))
        .and_then(condensed)
        .unwrap_or(formula)
}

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

impl Reader<'_> {
    fn gelu(&self) -> Option<Unary> {
        let sum = self.scaled(self.steps.len() - 1, 0.5, 1)??;
        let curve = self
            .terms(sum)
            .find_map(|(one, curve)| self.is(one, 1.0, 0).then_some(curve))?;
        match self.steps[curve].term {
            Term::Unary(Unary::Erf, argument) => {
                self.is(argument, FRAC_1_SQRT_2, 1).then_some(Unary::Gelu)
            }
            Term::Unary(Unary::Tanh, argument) => {
                let mut terms = self.terms(self.scaled(argument, FRAC_2_PI.sqrt(), 0)??);
                terms
                    .any(|(x, cube)| self.is(x, 1.0, 1) && self.is(cube, 0.044715, 3))
                    .then_some(Unary::GeluTanh)
            }
            _ => None,
        }
    }

    /// The two terms of a sum, both ways round.
    fn terms(&self, step: usize) -> impl Iterator<Item = (usize, usize)> {
        let sum = if let Term::Binary(Binary::Add, a, b) = self.steps[step].term {
            Some([(a, b), (b, a)])
        } else {
            None
        };
        sum.into_iter().flatten()
    }

    fn is(&self, step: usize, coefficient: f64, power: u32) -> bool {
        self.scaled(step, coefficient, power) == Some(None)
    }

    /// What is left of a step that has the factor `coefficient * x^power`, as far as its type can tell.
    fn scaled(&self, step: usize, coefficient: f64, power: u32) -> Option<Option<usize>> {
        let tolerance = match self.dtype {
            DType::BF16 => 4e-3,
            DType::F16 => 5e-4,
            DType::F32 => 1e-6,
            _ => 1e-14,
        };
        let product = self.product(step, 0)?;
        (product.power == power && (product.coefficient / coefficient - 1.0).abs() <= tolerance)
            .then_some(product.rest)
    }

    fn product(&self, step: usize, depth: usize) -> Option<Product> {
        const MAX_DEPTH: usize = 6;
        let of = |step| self.product(step, depth + 1);
        let constant = |step: usize| {
            if let Term::Literal(number) = self.steps[step].term {
                Some(number)
            } else {
                None
            }
        };
        let plain = |coefficient, power| {
            Some(Product {
                coefficient,
                power,
                rest: None,
            })
        };
        match self.steps[step].term {
            _ if depth > MAX_DEPTH => None,
            Term::Operand(0) => plain(1.0, 1),
            Term::Literal(number) => plain(number, 0),
            Term::Binary(Binary::Pow, base, exponent)
                if self.steps[base].term == Term::Operand(0) && constant(exponent) == Some(3.0) =>
            {
                plain(1.0, 3)
            }
            Term::Binary(Binary::Div, a, b) => of(a).zip(constant(b)).map(|(a, b)| Product {
                coefficient: a.coefficient / b,
                ..a
            }),
            Term::Binary(Binary::Mul, a, b) => {
                let (a, b) = of(a)
                    .zip(of(b))
                    .filter(|(a, b)| a.rest.is_none() || b.rest.is_none())?;
                Some(Product {
                    coefficient: a.coefficient * b.coefficient,
                    power: a.power + b.power,
                    rest: a.rest.or(b.rest),
                })
            }
            _ => Some(Product {
                coefficient: 1.0,
                power: 0,
                rest: Some(step),
            }),
        }
    }
}
