use tenure_backend::{Error, Fault, Tensor};
use tenure_graph::ops::{Dims, Iota};
use tenure_graph::{Binary, DType, Dim, Unary, ValueId};

use super::case::{Case, Lay};

const INTEGERS: [DType; 8] = {
    use DType::*;
    [I8, I16, I32, I64, U8, U16, U32, U64]
};

/// Both signs of sizes at which functions change their method, or stop being finite.
fn floats() -> Vec<f32> {
    let sizes = [
        0.0, 1e-6, 0.1, 0.21, 0.26, 0.5, 0.76, 0.99, 1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 7.3, 20.0,
        300.7, 65519.0,
    ];
    let sizes = sizes
        .into_iter()
        .chain([65520.0, 3e9, 1e19, 2e19, 1e30, f32::INFINITY, f32::NAN]);
    sizes.flat_map(|size| [size, -size]).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Zero {
    Included,
    Excluded,
}

/// Numbers on both sides of every carry, wrapped to `dtype`.
fn integers(case: &mut Case, dtype: DType, zero: Zero) -> ValueId {
    let small = [
        1,
        -1,
        2,
        3,
        -7,
        127,
        -128,
        255,
        65_535,
        16_777_217,
        (1 << 40) + (1 << 16) + 1,
    ];
    let large = [
        i32::MAX.into(),
        i32::MIN.into(),
        u32::MAX.into(),
        0x1234_5678_9abc_def1,
        i64::MAX,
        i64::MIN,
        0,
    ];
    let mut elements = Vec::new();
    for number in small.into_iter().chain(large) {
        let bytes = i64::to_le_bytes(number)[..dtype.bytes()].to_vec();
        if zero == Zero::Included || bytes.iter().any(|&byte| byte != 0) {
            elements.push(bytes);
        }
    }
    let tensor = Tensor::from_bytes(dtype, &[elements.len()], &elements.concat()).unwrap();
    case.input(tensor, Lay::Dense)
}

fn column(case: &mut Case, x: ValueId) -> ValueId {
    let length = case.b.value(x).dim(0);
    case.b.reshape(x, [length, Dim::ONE]).unwrap()
}

#[test]
fn functions_of_one_float() {
    use Unary::*;
    let exact = [
        Abs, Neg, Relu, Ceil, Floor, Round, Sqrt, Reciprocal, Exp, Log, Erf, Tanh, IsNan, Expm1,
        Log1p, Atan,
    ];
    for (functions, floor) in [
        (&exact[..], 1e-30),
        (&[Sin, Cos, Sigmoid, Gelu, GeluTanh], 0.05),
    ] {
        let mut case = Case::new();
        let x = case.given(&[floats().len()], &floats());
        for &function in functions {
            let y = case.b.unary(function, x).unwrap();
            case.output(y);
        }
        case.agree_each(floor);
    }
}

#[test]
fn functions_of_two_floats() {
    use Binary::*;
    let mut case = Case::new();
    let x = case.given(&[floats().len()], &floats());
    let other = column(&mut case, x);
    for function in [
        Add,
        Sub,
        Mul,
        Div,
        Remainder,
        Pow,
        Min,
        Max,
        Equal,
        Less,
        LessOrEqual,
    ] {
        let y = case.b.binary(function, x, other).unwrap();
        case.output(y);
    }
    case.agree_each(1e-30);
}

#[test]
fn bits_are_exact() {
    use Binary::*;
    for dtype in [DType::I8, DType::U16, DType::I32, DType::I64, DType::U64] {
        let mut case = Case::new();
        let x = integers(&mut case, dtype, Zero::Included);
        let other = column(&mut case, x);
        let counts = case.b.positions(&Dim::from(70), 0, 1).unwrap();
        let counts = case.b.cast(counts, dtype).unwrap();
        for function in [BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight] {
            for right in [x, counts] {
                let y = case.b.binary(function, other, right).unwrap();
                case.output(y);
            }
        }
        let wide = case.b.cast(x, DType::U64).unwrap();
        let y = case.b.unary(Unary::Scramble, wide).unwrap();
        case.output(y);
        case.agree();
    }
}

#[test]
fn integer_arithmetic_is_exact_and_wraps() {
    use Binary::*;
    for dtype in [DType::I8, DType::U16, DType::I32, DType::I64, DType::U64] {
        let mut case = Case::new();
        let x = integers(&mut case, dtype, Zero::Included);
        let divisors = integers(&mut case, dtype, Zero::Excluded);
        let other = column(&mut case, x);
        for function in [Add, Sub, Mul, Div, Pow, Min, Max, Equal, Less, LessOrEqual] {
            let y = case
                .b
                .binary(function, other, if function == Div { divisors } else { x })
                .unwrap();
            case.output(y);
        }
        for function in [Unary::Abs, Unary::Neg, Unary::Relu] {
            let y = case.b.unary(function, x).unwrap();
            case.output(y);
        }
        case.agree();
    }
}

#[test]
fn casts_round_and_wrap_to_the_bit() {
    let mut case = Case::new();
    let mut reals = floats();
    // Ties and subnormals of f16 and bf16.
    reals.extend([2049.0, 2051.0, 257.0, 259.0, 6.0e-8, 2.9e-8, 3.1e-8, 6.1e-5]);
    let reals = case.given(&[reals.len()], &reals);
    let signed = integers(&mut case, DType::I64, Zero::Included);
    let unsigned = integers(&mut case, DType::U64, Zero::Included);
    for dtype in INTEGERS
        .into_iter()
        .chain([DType::F32, DType::F16, DType::BF16, DType::Bool])
    {
        for x in [reals, signed, unsigned] {
            let there = case.b.cast(x, dtype).unwrap();
            let back = case.b.cast(there, case.b.value(x).dtype()).unwrap();
            case.output(back);
        }
    }
    case.agree_each(0.0);
}

#[test]
fn operands_broadcast_in_any_layout() {
    for (dtype, lay) in [
        (DType::F32, Lay::ChannelsLast),
        (DType::F16, Lay::Sparse),
        (DType::I8, Lay::Bounded),
    ] {
        let mut case = Case::new();
        let a = case.random(dtype, &[2, 3, 5, 7], lay);
        let b = case.random(dtype, &[3, 1, 7], lay);
        let p = case.random(DType::Bool, &[5, 1], lay);
        let q = case.random(DType::Bool, &[2, 1, 1, 7], lay);
        let either = case.b.binary(Binary::Or, p, q).unwrap();
        let not_q = case.b.unary(Unary::Not, q).unwrap();
        let condition = case.b.binary(Binary::And, either, not_q).unwrap();
        let y = case.b.select(condition, a, b).unwrap();
        case.output(y);
        case.agree();
    }
}

#[test]
fn dimensions_become_tensors() {
    let mut case = Case::new();
    let x = case.random(DType::F32, &[300], Lay::Bounded);
    let length = case.b.value(x).dim(0);
    case.apply(
        Dims(vec![
            length.clone(),
            &length * (-1_i64 << 40),
            i64::MAX.into(),
            7.into(),
        ]),
        &[],
    );
    case.apply(Iota { length }, &[]);
    case.agree();
}

#[test]
fn division_by_zero_fails_the_run() {
    let mut case = Case::new();
    let x = integers(&mut case, DType::I64, Zero::Included);
    let y = case.b.binary(Binary::Div, x, x).unwrap();
    case.output(y);
    let Some(result) = case.run() else { return };
    assert!(
        matches!(
            result,
            Err(Error::Kernel {
                fault: Fault::DivisionByZero,
                ..
            })
        ),
        "{result:?}"
    );
}
