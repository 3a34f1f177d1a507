use tenure_graph::ops::Map;
use tenure_graph::{Binary, DType, Formula, Step, Term, Unary};

use super::array::Array;
use super::case::{Case, Lay, tolerance};
use tenure_backend::Fault;

/// Steps without a type of their own get the first operand's.
fn formula(operands: &[DType], terms: &[Term]) -> Map {
    let mut formula = Formula::of(operands.iter().copied());
    for &term in terms {
        formula
            .push(Step {
                term,
                dtype: formula.type_of(term).unwrap_or(operands[0]),
            })
            .unwrap();
    }
    Map(formula)
}

#[test]
fn a_chain_matches_on_broadcast_operands_of_every_type() {
    use Term::{Binary as Of, Select};
    let terms = [
        Of(Binary::Mul, 0, 1),
        Of(Binary::Max, 3, 2),
        Of(Binary::Less, 0, 1),
        Select(5, 4, 0),
        Of(Binary::Add, 6, 2),
    ];
    for dtype in DType::BUILT_IN
        .into_iter()
        .filter(|dtype| dtype.is_number())
    {
        let long = if dtype == DType::F32 { 2500 } else { 150 };
        for (shape, lay) in [
            ([1, 1, 1], Lay::Sparse),
            ([2, 3, 5], Lay::ChannelsLast),
            ([2, 3, long], Lay::Dense),
        ] {
            let mut case = Case::new();
            let [a, b, c] =
                [&shape[..], &[shape[1], 1], &[]].map(|shape| case.random(dtype, shape, lay));
            let expected = Array::from_fn(&shape, |at| {
                let a = a.at(at);
                let b = b.at(at);
                let c = c.at(at);
                c + if a < b { (a * b).max(c) } else { a }
            });
            case.run(formula(&[dtype; 3], &terms))
                .unwrap()
                .assert_close(&expected, tolerance(dtype));
        }
    }
}

#[test]
fn small_sums_of_integers_broadcast() {
    for lay in [Lay::Dense, Lay::ChannelsLast, Lay::Sparse] {
        for other in [[2, 3, 5], [1, 3, 1]] {
            let mut case = Case::new();
            let a = case.random(DType::I32, &[2, 3, 5], lay);
            let b = case.random(DType::I32, &other, Lay::Dense);
            let expected = Array::from_fn(&[2, 3, 5], |at| a.at(at) + b.at(at));
            let add = formula(&[DType::I32; 2], &[Term::Binary(Binary::Add, 0, 1)]);
            case.run(add).unwrap().assert_close(&expected, 0.0);
        }
    }
}

fn binary(function: Binary, dtype: DType, a: f64, b: f64) -> Result<f64, Fault> {
    let mut case = Case::new();
    for value in [a, b] {
        case.operand(dtype, &Array::new(&[], &[value]), Lay::Dense);
    }
    Ok(case
        .run(formula(&[dtype; 2], &[Term::Binary(function, 0, 1)]))?
        .values[0])
}

#[test]
fn arithmetic_at_its_edges() {
    use {Binary::*, DType::*};
    for (function, dtype, a, b, expected) in [
        (Add, I8, 127.0, 1.0, -128.0),
        (Sub, U16, 0.0, 1.0, 65535.0),
        (Div, I32, -7.0, 2.0, -3.0),
        (Div, I64, i64::MIN as f64, -1.0, i64::MIN as f64),
        (Div, U64, 1e19, 10.0, 1e18),
        (Less, U64, 1.0, 1e19, 1.0),
        (Pow, I32, -1.0, -3.0, -1.0),
        (Pow, I32, 2.0, -1.0, 0.0),
        (Pow, I64, 3.0, 5.0, 243.0),
        (Pow, F32, -2.0, 3.0, -8.0),
        (Pow, F32, 9.0, 0.5, 3.0),
        (Or, Bool, 0.0, 1.0, 1.0),
        (Equal, F32, f64::NAN, f64::NAN, 0.0),
    ] {
        assert_eq!(
            binary(function, dtype, a, b).unwrap(),
            expected,
            "{function:?} of {dtype}"
        );
    }
    assert!(
        binary(Min, F32, f64::NAN, 0.0).unwrap().is_nan()
            && binary(Max, F64, 0.0, f64::NAN).unwrap().is_nan()
    );
    assert!(matches!(
        binary(Div, U8, 1.0, 0.0),
        Err(Fault::DivisionByZero)
    ));
}

#[test]
fn a_cast_within_a_chain_rounds_and_wraps() {
    use DType::*;
    for (through, x, expected) in [
        (F16, 2049.0, 2048.0),
        (I8, 200.9, -56.0),
        (U64, 1e19, 1e19),
        (Bool, -0.5, 1.0),
        (I32, -2.7, -2.0),
    ] {
        let mut case = Case::new();
        let mut formula = Formula::of([F64]);
        formula
            .push(Step {
                term: Term::Cast(0),
                dtype: through,
            })
            .unwrap();
        formula
            .push(Step {
                term: Term::Cast(1),
                dtype: F64,
            })
            .unwrap();
        case.operand(F64, &Array::new(&[2], &[x; 2]), Lay::Dense);
        assert_eq!(
            case.run(Map(formula)).unwrap().values,
            [expected; 2],
            "{through}"
        );
    }
}

/// The bounds are those of `docs/cpu.md`.
#[test]
fn vector_functions_keep_their_error_bounds() {
    let sweep = (0..10_000)
        .map(|step| step as f32 / 997.0)
        .chain((0..0x7f80_0000).step_by(400_009).map(f32::from_bits));
    let x: Vec<_> = sweep
        .chain([f32::MAX, f32::INFINITY, f32::NAN, 88.72, 88.73])
        .flat_map(|x| [x, -x])
        .map(f64::from)
        .collect();
    let apply = |function, dtype| {
        let mut case = Case::new();
        case.operand(dtype, &Array::new(&[x.len()], &x), Lay::Dense);
        case.run(formula(&[dtype], &[Term::Unary(function, 0)]))
            .unwrap()
            .values
    };
    for (function, bound) in [
        (Unary::Exp, 1.5e-7),
        (Unary::Sin, 2.5e-7),
        (Unary::Cos, 2.5e-7),
        (Unary::Erf, 4e-7),
        (Unary::Tanh, 4e-7),
        (Unary::Sigmoid, 2.5e-7),
        (Unary::Gelu, 3e-7),
        (Unary::GeluTanh, 3e-7),
    ] {
        for ((&x, found), exact) in x
            .iter()
            .zip(apply(function, DType::F32))
            .zip(apply(function, DType::F64))
        {
            let scale = if matches!(function, Unary::Gelu | Unary::GeluTanh) {
                x
            } else {
                exact
            };
            let is_close =
                exact.is_finite() && (found - exact).abs() <= bound * scale.abs() + 1.3e-38;
            assert!(
                is_close || found as f32 == exact as f32 || found.is_nan() && exact.is_nan(),
                "{function:?}({x}): {found}, not {exact}"
            );
        }
    }
}

#[test]
fn gelu_keeps_its_digits_in_the_negative_tail() {
    let mut b = tenure_graph::Builder::new("");
    let x = b.input("x", DType::F32, [2]).unwrap();
    let gelu = b
        .gelu(x)
        .map(|y| b.value(y).producer().unwrap().op().clone())
        .unwrap();
    let mut case = Case::new();
    case.operand(DType::F32, &Array::new(&[2], &[-4.0, -5.0]), Lay::Dense);
    for (found, exact) in case
        .run(gelu)
        .unwrap()
        .values
        .into_iter()
        .zip([-1.266_849_67e-4, -1.433_257_86e-6])
    {
        assert!((found / exact - 1.0).abs() < 1e-3, "{found}, not {exact}");
    }
}
