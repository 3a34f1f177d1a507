use tenure_graph::ops::{Epilogue, Map, MatMul};
use tenure_graph::{Binary, DType, Formula, Step, Term, Unary};

use super::array::Array;
use super::case::{Case, Lay};

/// A formula whose step 0 is the operand, and whose others are `terms`.
fn formula(terms: &[Term]) -> Formula {
    let mut formula = Formula::of([DType::F32]);
    for &term in terms {
        let dtype = DType::F32;
        formula.push(Step { term, dtype }).unwrap();
    }
    formula
}

/// Holds the activation of a product to `expected`, in a whole vector of columns and in a part of one.
fn check(terms: &[Term], expected: fn(f64) -> f64) {
    let mut values = vec![f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e30, -1e30, 0.0];
    values.extend((-240..240).map(|step| f64::from(step) * 0.375));
    let mut case = Case::new();
    let column = Array::from_fn(&[values.len(), 1], |at| values[at[0]]);
    case.operand(DType::F32, &column, Lay::Dense);
    case.operand(DType::F32, &Array::from_fn(&[1, 19], |_| 1.0), Lay::Dense);
    let epilogue = Epilogue {
        activation: Some(formula(terms)),
        ..Epilogue::default()
    };
    let found = case.run(MatMul { epilogue }).unwrap();

    for (&x, row) in values.iter().zip(found.values.chunks(19)) {
        let expected = expected(x);
        for &found in row {
            let is_right = if expected.is_finite() {
                (found - expected).abs() <= 1e-6 * expected.abs() + 1e-36
            } else {
                found == expected || found.is_nan() && expected.is_nan()
            };
            assert!(is_right, "{terms:?} of {x}: {found}, not {expected}");
        }
    }
}

#[test]
fn bounds_let_a_nan_through() {
    check(&[Term::Unary(Unary::Relu, 0)], |x| {
        x.clamp(0.0, f64::INFINITY)
    });
    let terms = [
        Term::Literal(-1.0),
        Term::Binary(Binary::Max, 0, 1),
        Term::Literal(6.0),
        Term::Binary(Binary::Min, 3, 2),
    ];
    check(&terms, |x| x.clamp(-1.0, 6.0));
}

#[test]
fn gates_match_their_formulas() {
    let swish = [
        Term::Unary(Unary::Sigmoid, 0),
        Term::Binary(Binary::Mul, 1, 0),
    ];
    check(&swish, |x| x / (1.0 + (-x).exp()));
    let hard_swish = [
        Term::Literal(0.25),
        Term::Binary(Binary::Mul, 0, 1),
        Term::Literal(0.5),
        Term::Binary(Binary::Add, 2, 3),
        Term::Literal(0.0),
        Term::Binary(Binary::Max, 4, 5),
        Term::Literal(1.0),
        Term::Binary(Binary::Min, 6, 7),
        Term::Binary(Binary::Mul, 0, 8),
    ];
    check(&hard_swish, |x| x * (0.25 * x + 0.5).clamp(0.0, 1.0));
    let leaky = [
        Term::Literal(0.125),
        Term::Binary(Binary::Mul, 0, 1),
        Term::Binary(Binary::Max, 0, 2),
    ];
    check(&leaky, |x| if x < 0.0 { 0.125 * x } else { x });
}

#[test]
fn a_formula_that_only_resembles_one_is_interpreted() {
    let scaled_then_bounded = [
        Term::Literal(2.0),
        Term::Binary(Binary::Mul, 0, 1),
        Term::Literal(0.0),
        Term::Binary(Binary::Max, 2, 3),
        Term::Binary(Binary::Min, 4, 1),
    ];
    check(&scaled_then_bounded, |x| (2.0 * x).clamp(0.0, 2.0));
}

#[test]
fn a_chain_of_tensors_matches_in_every_layout() {
    let terms = [
        Term::Operand(1),
        Term::Binary(Binary::Sub, 0, 1),
        Term::Operand(2),
        Term::Binary(Binary::Mul, 3, 2),
        Term::Operand(3),
        Term::Binary(Binary::Add, 4, 5),
        Term::Unary(Unary::Relu, 6),
    ];
    // The largest is shared among threads, whose parts start within rows.
    for shape in [[2, 3, 16], [3, 2, 83], [3, 29, 211]] {
        for lay in [Lay::Dense, Lay::Transposed] {
            let mut case = Case::new();
            let x = case.random(DType::F32, &shape, lay);
            let mean = case.random(DType::F32, &shape[2..], Lay::Dense);
            let gate = case.random(DType::F32, &[shape[0], 1, shape[2]], Lay::Dense);
            let residual = case.random(DType::F32, &shape, Lay::Dense);
            let expected = Array::from_fn(&shape, |at| {
                (gate.at(at) * (x.at(at) - mean.at(at)) + residual.at(at)).max(0.0)
            });
            let found = case.run(Map(formula(&terms))).unwrap();
            found.assert_close(&expected, 1e-6);
        }
    }
}
