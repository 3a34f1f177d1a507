//! The graph's vocabulary in that of the kernels, which cannot depend on it.

use tenure_backend::Fault;
use tenure_graph as graph;
use tenure_kernels::{Binary, DType, Error, Formula, Step, Term, Unary};

const _: () = assert!(graph::MAX_RANK <= tenure_kernels::MAX_RANK);
const _: () = assert!(graph::Formula::MAX_STEPS <= Formula::MAX_STEPS);

/// Maps the listed variants to those of the same name, and then has any other arms.
macro_rules! same_names {
    ($value:expr, $kind:ident: $($name:ident)*; $($other:tt)*) => {
        match $value {
            $(graph::$kind::$name => $kind::$name,)*
            $($other)*
        }
    };
}

/// Strings and objects stand as bytes: kernels only ever work out their positions.
#[inline]
pub fn dtype(dtype: graph::DType) -> DType {
    same_names!(dtype, DType: F32 F16 BF16 F64 I8 I16 I32 I64 U8 U16 U32 U64 Bool;
        graph::DType::I4 => DType::I8,
        graph::DType::U4 | graph::DType::String | graph::DType::Object(_) => DType::U8)
}

fn unary(function: graph::Unary) -> Unary {
    same_names!(function, Unary: Abs Neg Relu Ceil Floor Round Sqrt Reciprocal Exp Expm1 Log Log1p
        Sin Cos Atan Erf Tanh Sigmoid Gelu GeluTanh IsNan Not Scramble;)
}

/// A function of numbers.
pub fn binary(function: graph::Binary) -> Binary {
    same_names!(function, Binary: Add Sub Mul Div Remainder Pow Min Max Equal Less LessOrEqual
        And Or BitAnd BitOr BitXor ShiftLeft ShiftRight;
        graph::Binary::Join => unreachable!("only strings are joined"))
}

/// A step on numbers. Its indices are below [`Formula::MAX_STEPS`], so they fit in bytes.
pub fn step(step: graph::Step) -> Step {
    let term = match step.term {
        graph::Term::Operand(index) => Term::Operand(index as u8),
        graph::Term::Literal(value) => Term::Literal(value),
        graph::Term::Unary(function, x) => Term::Unary(unary(function), x as u8),
        graph::Term::Binary(function, a, b) => Term::Binary(binary(function), a as u8, b as u8),
        graph::Term::Select(condition, a, b) => Term::Select(condition as u8, a as u8, b as u8),
        graph::Term::Cast(x) => Term::Cast(x as u8),
    };
    Step {
        term,
        dtype: dtype(step.dtype),
    }
}

/// A formula without strings or objects.
pub fn formula(formula: &graph::Formula) -> Formula {
    let steps: Vec<_> = formula.steps().iter().copied().map(step).collect();
    Formula::new(&steps)
}

pub fn fault(error: Error) -> Fault {
    match error {
        Error::IndexOutOfRange { index, length } => Fault::IndexOutOfRange { index, length },
        Error::DivisionByZero => Fault::DivisionByZero,
    }
}

/// The most that a length can be.
pub fn most(dim: &graph::Dim) -> usize {
    usize::try_from(dim.upper_bound().max(0)).unwrap_or(usize::MAX)
}

/// The most that some lengths can multiply to.
pub fn most_of(dims: &[graph::Dim]) -> usize {
    dims.iter().map(most).fold(1, usize::saturating_mul)
}
