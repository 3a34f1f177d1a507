//! WGSL expressions on single elements.
//!
//! A float of any width is computed as `f32`. An integer or a bool is a `Wide`: two words that hold its value
//! exactly. Drivers drop the high word wherever nothing depends on it.

use tenure_graph::{Binary, DType, Formula, Term, Unary};

use crate::refusal::Refusal;

/// The WGSL type that elements of `dtype` are computed in.
pub fn type_name(dtype: DType) -> &'static str {
    if dtype.is_float() { "f32" } else { "Wide" }
}

/// An element, from the `Wide` that holds its bits.
pub fn decode(dtype: DType, bits: &str) -> String {
    match dtype {
        DType::F32 => format!("float({bits}.x)"),
        DType::F16 => format!("from_f16({bits}.x)"),
        DType::BF16 => format!("from_bf16({bits}.x)"),
        DType::Bool => cast(DType::U8, dtype, bits),
        _ => wrap(dtype, bits),
    }
}

/// A `Wide` whose low bits are those of an element.
pub fn encode(dtype: DType, x: &str) -> String {
    match dtype {
        DType::F32 => format!("Wide(bitcast<u32>({x}), 0u)"),
        DType::F16 | DType::BF16 => format!("Wide(to_{dtype}({x}), 0u)"),
        _ => x.into(),
    }
}

/// By its bits. An infinity or a NaN is hidden from the compiler, which may assume that there are none.
pub fn float(value: f32) -> String {
    let function = if value.is_finite() { "float" } else { "hidden" };
    format!("{function}({:#x}u)", value.to_bits())
}

pub fn integer(value: i64) -> String {
    format!("Wide({:#x}u, {:#x}u)", value as u32, (value >> 32) as u32)
}

/// What leaves any element as it is under `Add`, `Mul`, `Min` or `Max`.
pub fn identity(function: Binary, dtype: DType) -> String {
    if dtype.is_float() {
        return float(match function {
            Binary::Mul => 1.0,
            Binary::Min => f32::INFINITY,
            Binary::Max => f32::NEG_INFINITY,
            _ => 0.0,
        });
    }
    let (least, most) = match dtype.integer_range() {
        Some(range) if dtype != DType::U64 => range,
        // The largest `u64` has the bits of -1.
        _ => (0, -1),
    };
    integer(match function {
        Binary::Mul => 1,
        Binary::Min => most,
        Binary::Max => least,
        _ => 0,
    })
}

/// An integer, wrapped to the width of `dtype`.
fn wrap(dtype: DType, x: &str) -> String {
    let bits = 8 * dtype.bytes();
    match dtype {
        DType::I4 | DType::I8 | DType::I16 | DType::I32 => format!("sign_extend({x}, {bits}u)"),
        DType::U4 | DType::U8 | DType::U16 | DType::U32 => format!("zero_extend({x}, {bits}u)"),
        _ => x.into(),
    }
}

fn signedness(dtype: DType) -> &'static str {
    if dtype == DType::U64 {
        "unsigned"
    } else {
        "signed"
    }
}

pub fn cast(from: DType, to: DType, x: &str) -> String {
    match (from.is_float(), to) {
        (true, DType::Bool) => format!("truth(size_bits({x}) != 0u)"),
        (false, DType::Bool) => format!("truth(any({x} != Wide()))"),
        (true, DType::F32) => x.into(),
        (false, DType::F32) => format!("{}_to_float({x})", signedness(from)),
        (_, DType::F16 | DType::BF16) => {
            format!("from_{to}(to_{to}({}))", cast(from, DType::F32, x))
        }
        (true, _) => wrap(to, &format!("float_to_{}({x})", signedness(to))),
        (false, _) => wrap(to, x),
    }
}

fn unary(function: Unary, dtype: DType, x: &str) -> String {
    let callee = match function {
        Unary::Not => return format!("truth({x}.x == 0u)"),
        Unary::IsNan => return format!("truth(is_nan({x}))"),
        Unary::Relu if dtype.is_float() => "rectified",
        Unary::Relu => return binary(Binary::Max, dtype, x, &identity(Binary::Add, dtype)),
        Unary::Abs if dtype == DType::U64 => return x.into(),
        Unary::Abs if dtype.is_integer() => "magnitude",
        Unary::Neg if dtype.is_integer() => "negate",
        Unary::Abs => "abs",
        Unary::Neg => "-",
        Unary::Reciprocal => return format!("divided(1.0, {x})"),
        Unary::Ceil => "ceil",
        Unary::Floor => "floor",
        Unary::Round => "round",
        Unary::Sqrt => "square_root",
        Unary::Exp => "exponential",
        Unary::Expm1 => "exponential_less_one",
        Unary::Log => "logarithm",
        Unary::Log1p => "logarithm_after_one",
        Unary::Sin => "sine",
        Unary::Cos => "cosine",
        Unary::Atan => "arctangent",
        Unary::Erf => "erf",
        Unary::Tanh => "hyperbolic_tangent",
        Unary::Sigmoid => "sigmoid",
        Unary::Gelu => "gelu",
        Unary::GeluTanh => "gelu_tanh",
        Unary::Scramble => "scramble",
    };
    wrap(dtype, &format!("({callee}({x}))"))
}

pub fn binary(function: Binary, dtype: DType, a: &str, b: &str) -> String {
    if dtype.is_float() {
        float_binary(function, a, b)
    } else {
        integer_binary(function, dtype, a, b)
    }
}

fn float_binary(function: Binary, a: &str, b: &str) -> String {
    match function {
        Binary::Add => format!("({a} + {b})"),
        Binary::Sub => format!("({a} - {b})"),
        Binary::Mul => format!("({a} * {b})"),
        Binary::Div => format!("divided({a}, {b})"),
        Binary::Remainder => format!("float_remainder({a}, {b})"),
        Binary::Pow => format!("power({a}, {b})"),
        Binary::Min => format!("minimum({a}, {b})"),
        Binary::Max => format!("maximum({a}, {b})"),
        Binary::Equal => format!("truth(is_equal({a}, {b}))"),
        Binary::Less => format!("truth(is_less({a}, {b}))"),
        Binary::LessOrEqual => format!("truth(is_at_most({a}, {b}))"),
        _ => unreachable!("{function:?} takes no floats"),
    }
}

fn integer_binary(function: Binary, dtype: DType, a: &str, b: &str) -> String {
    let sign = signedness(dtype);
    match function {
        Binary::Add => wrap(dtype, &format!("add({a}, {b})")),
        Binary::Sub => wrap(dtype, &format!("add({a}, negate({b}))")),
        Binary::Mul => wrap(dtype, &format!("multiply({a}, {b})")),
        Binary::Div => wrap(dtype, &format!("{sign}_divide({a}, nonzero({b}))")),
        Binary::Pow => wrap(dtype, &format!("{sign}_power({a}, {b})")),
        Binary::Min => format!("select({b}, {a}, {sign}_less({a}, {b}))"),
        Binary::Max => format!("select({a}, {b}, {sign}_less({a}, {b}))"),
        Binary::Equal => format!("truth(all({a} == {b}))"),
        Binary::Less => format!("truth({sign}_less({a}, {b}))"),
        Binary::LessOrEqual => format!("truth(!{sign}_less({b}, {a}))"),
        Binary::And | Binary::BitAnd => format!("({a} & {b})"),
        Binary::Or | Binary::BitOr => format!("({a} | {b})"),
        Binary::BitXor => format!("({a} ^ {b})"),
        Binary::ShiftLeft => wrap(dtype, &format!("shift_left({a}, {b})")),
        Binary::ShiftRight => format!("{sign}_shift_right({a}, {b})"),
        Binary::Remainder => unreachable!("only floats have this remainder"),
        Binary::Join => unreachable!("strings are refused first"),
    }
}

/// The body of a function that evaluates `formula`, given an expression for each operand.
pub fn formula(formula: &Formula, operand: impl Fn(usize) -> String) -> Result<String, Refusal> {
    let steps = formula.steps();
    let mut body = String::new();
    for (at, step) in steps.iter().enumerate() {
        require_computable(step.dtype)?;
        let value = match step.term {
            Term::Operand(index) => operand(index),
            Term::Literal(value) => float(value as f32),
            Term::Unary(function, x) => unary(function, steps[x].dtype, &name(x)),
            Term::Binary(function, a, b) => binary(function, steps[a].dtype, &name(a), &name(b)),
            Term::Select(condition, a, b) => {
                format!("select(step{b}, step{a}, step{condition}.x != 0u)")
            }
            Term::Cast(x) => cast(steps[x].dtype, step.dtype, &name(x)),
        };
        body += &format!("let step{at} = {value}; ");
    }
    Ok(format!("{body}return step{};", steps.len() - 1))
}

/// The variable that holds a step's value.
fn name(step: usize) -> String {
    format!("step{step}")
}

pub fn require_computable(dtype: DType) -> Result<(), Refusal> {
    match dtype {
        DType::F64 => Err(Refusal::F64),
        DType::String | DType::Object(_) => Err(Refusal::HostOnly(dtype)),
        _ => Ok(()),
    }
}
