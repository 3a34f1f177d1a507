//! Functions of one element from each operand.

use crate::dim::Dim;
use crate::dtype::DType;

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "named after the functions")]
pub enum Unary {
    Abs,
    Neg,
    Relu,
    Ceil,
    Floor,
    /// To the nearest integer, ties to even.
    Round,
    Sqrt,
    Reciprocal,
    Exp,
    /// `exp(x) - 1`, with all its digits near zero.
    Expm1,
    Log,
    /// `log(1 + x)`, with all its digits near zero.
    Log1p,
    Sin,
    Cos,
    Atan,
    Erf,
    Tanh,
    Sigmoid,
    /// `x / 2 * (1 + erf(x / √2))`.
    Gelu,
    /// `x / 2 * (1 + tanh(√(2 / π) * (x + 0.044715 * x³)))`.
    GeluTanh,
    IsNan,
    Not,
    /// The output function of SplitMix64, which makes a counter of type `u64` look random.
    Scramble,
}

impl Unary {
    fn result(self, operand: DType) -> Option<DType> {
        let is_taken = match self {
            Self::Abs | Self::Neg | Self::Relu => operand.is_number(),
            Self::Not => operand == DType::Bool,
            Self::Scramble => operand == DType::U64,
            _ => operand.is_float(),
        };
        let result = if self == Self::IsNan {
            DType::Bool
        } else {
            operand
        };
        is_taken.then_some(result)
    }

    fn fold(self, x: &Dim) -> Option<Dim> {
        match self {
            Self::Abs => Some(x.maximum(-x)),
            Self::Neg => Some(-x),
            Self::Relu => Some(x.maximum(0)),
            Self::Not => Some(Dim::ONE - x),
            _ => None,
        }
    }
}

/// A function of two elements of one type. Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "named after the functions")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round toward zero, and a zero divisor fails the run.
    Div,
    /// Of floats, and exact. It has the sign of the dividend.
    Remainder,
    Pow,
    /// NaN if either is.
    Min,
    /// NaN if either is.
    Max,
    Equal,
    Less,
    LessOrEqual,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    /// A count that is negative or past the type's width shifts all bits out.
    ShiftLeft,
    /// It repeats the sign bit of a signed type. Counts are as for `ShiftLeft`.
    ShiftRight,
    /// One string after the other.
    Join,
}

impl Binary {
    fn result(self, operands: DType) -> Option<DType> {
        match self {
            Self::Equal if operands.is_built_in() => Some(DType::Bool),
            Self::Less | Self::LessOrEqual if operands.is_number() => Some(DType::Bool),
            Self::And | Self::Or if operands == DType::Bool => Some(operands),
            Self::Remainder if operands.is_float() => Some(operands),
            Self::BitAnd | Self::BitOr | Self::BitXor | Self::ShiftLeft | Self::ShiftRight
                if operands.is_integer() =>
            {
                Some(operands)
            }
            Self::Join if operands == DType::String => Some(operands),
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Pow | Self::Min | Self::Max
                if operands.is_number() =>
            {
                Some(operands)
            }
            _ => None,
        }
    }

    fn fold(self, a: &Dim, b: &Dim) -> Option<Dim> {
        Some(match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul | Self::And => a * b,
            // Integers round toward zero, and dimensions round down.
            Self::Div if b.lower_bound() >= 0 => {
                a.less(0).select(-(-a).floor_div(b), a.floor_div(b))
            }
            Self::Min => a.minimum(b),
            Self::Max | Self::Or => a.maximum(b),
            Self::Equal => a.equals(b),
            Self::Less => a.less(b),
            Self::LessOrEqual => Dim::ONE - b.less(a),
            _ => return None,
        })
    }
}

/// What one step of a [`Formula`] computes. Indices other than an operand's name earlier steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// The element of this operand.
    Operand(usize),
    /// A floating-point number that the step's type holds exactly.
    Literal(f64),
    /// A function of one step.
    Unary(Unary, usize),
    /// A function of two steps.
    Binary(Binary, usize, usize),
    /// The second step where the first is true, else the third.
    Select(usize, usize, usize),
    /// A step converted to this step's type. Floats round toward zero to integers, and integers wrap.
    Cast(usize),
}

impl Term {
    /// The same term with each earlier step renumbered.
    pub fn renumbered(self, mut step: impl FnMut(usize) -> usize) -> Self {
        match self {
            Self::Operand(_) | Self::Literal(_) => self,
            Self::Unary(function, x) => Self::Unary(function, step(x)),
            Self::Binary(function, a, b) => Self::Binary(function, step(a), step(b)),
            Self::Select(condition, a, b) => Self::Select(step(condition), step(a), step(b)),
            Self::Cast(x) => Self::Cast(step(x)),
        }
    }
}

/// One step of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// It reads only operands and earlier steps.
    pub term: Term,
    /// The type of the result.
    pub dtype: DType,
}

/// A well-typed straight-line program over one element of each operand. Its last step is its result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Formula {
    steps: Vec<Step>,
}

impl Formula {
    /// The most steps, so that kernels can keep them all on the stack.
    pub const MAX_STEPS: usize = 24;

    /// A formula whose first steps read operands of these types, in order.
    pub fn of(operands: impl IntoIterator<Item = DType>) -> Self {
        let step = |(index, dtype)| Step {
            term: Term::Operand(index),
            dtype,
        };
        Self {
            steps: operands.into_iter().enumerate().map(step).collect(),
        }
    }

    /// In the order of evaluation, so each reads only those before it.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The type of the result. It is `None` only for a formula without steps.
    pub fn dtype(&self) -> Option<DType> {
        self.steps.last().map(|step| step.dtype)
    }

    /// The type that `term` would have as the next step, where its arguments decide that.
    pub fn type_of(&self, term: Term) -> Option<DType> {
        match term {
            Term::Operand(_) | Term::Literal(_) | Term::Cast(_) => None,
            Term::Unary(function, x) => function.result(self.dtype_at(x)?),
            Term::Binary(function, a, b) => function.result(self.shared_dtype(a, b)?),
            Term::Select(condition, a, b) => match self.dtype_at(condition)? {
                DType::Bool => self.shared_dtype(a, b),
                _ => None,
            },
        }
    }

    fn dtype_at(&self, step: usize) -> Option<DType> {
        Some(self.steps.get(step)?.dtype)
    }

    fn shared_dtype(&self, a: usize, b: usize) -> Option<DType> {
        let dtype = self.dtype_at(a)?;
        (dtype == self.dtype_at(b)?).then_some(dtype)
    }

    /// Appends `step` and returns its index, unless it is ill-typed or one too many.
    pub fn push(&mut self, step: Step) -> Option<usize> {
        let well_typed = match step.term {
            Term::Operand(_) => true,
            Term::Literal(_) => step.dtype.is_float(),
            Term::Cast(x) => self.dtype_at(x)?.is_built_in() && step.dtype.is_built_in(),
            term => self.type_of(term) == Some(step.dtype),
        };
        if !well_typed || self.steps.len() >= Self::MAX_STEPS {
            return None;
        }
        self.steps.push(step);
        Some(self.steps.len() - 1)
    }

    /// Its one operation, if it has just one, applied to the operands in order.
    pub fn as_single(&self) -> Option<Term> {
        let (last, operands) = self.steps.split_last()?;
        let plain = operands
            .iter()
            .enumerate()
            .all(|(index, step)| step.term == Term::Operand(index));
        let arity = match last.term {
            Term::Unary(_, 0) | Term::Cast(0) => 1,
            Term::Binary(_, 0, 1) => 2,
            Term::Select(0, 1, 2) => 3,
            _ => return None,
        };
        (plain && arity == operands.len()).then_some(last.term)
    }

    /// The names of its operations, joined by `+`.
    pub fn name(&self) -> String {
        let names = self.steps.iter().filter_map(|step| match step.term {
            Term::Operand(_) | Term::Literal(_) => None,
            Term::Unary(function, _) => Some(format!("{function:?}")),
            Term::Binary(function, ..) => Some(format!("{function:?}")),
            Term::Select(..) => Some("Where".into()),
            Term::Cast(_) => Some("Cast".into()),
        });
        names.collect::<Vec<_>>().join("+")
    }

    /// Evaluates it on integers that shapes determine. `None` leaves the work to a kernel.
    pub(crate) fn fold(&self, operands: &[&Dim]) -> Option<Dim> {
        let mut results: Vec<Dim> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let (least, most) = step.dtype.integer_range()?;
            let result = match step.term {
                Term::Operand(index) => operands[index].clone(),
                Term::Literal(_) => return None,
                Term::Unary(function, x) => function.fold(&results[x])?,
                Term::Binary(function, a, b) => function.fold(&results[a], &results[b])?,
                Term::Select(condition, a, b) => {
                    results[condition].select(&results[a], &results[b])
                }
                Term::Cast(x) if step.dtype == DType::Bool => Dim::ONE - results[x].equals(0),
                Term::Cast(x) => results[x].clone(),
            };
            // Exporters compute shapes in i32 too, and no axis comes near its range.
            let is_length =
                result.as_const().is_none() && matches!(step.dtype, DType::I32 | DType::Bool);
            let fits = least <= result.lower_bound() && result.upper_bound() <= most;
            if !result.is_valid() || !(fits || is_length) {
                return None;
            }
            results.push(result);
        }
        results.pop()
    }
}
