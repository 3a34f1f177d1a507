use tenure_graph::ops::{Attention, Epilogue, MatMul};
use tenure_graph::{DType, Formula, Step, Term, Unary};

use super::case::{Case, Lay};

/// A scale, a bias, a residual and `function`.
pub fn full_epilogue(function: Unary, dtype: DType) -> Epilogue {
    let mut formula = Formula::of([dtype]);
    formula
        .push(Step {
            term: Term::Unary(function, 0),
            dtype,
        })
        .unwrap();
    Epilogue {
        scale: true,
        bias: true,
        residual: true,
        activation: Some(formula),
    }
}

#[test]
fn products_at_sizes_that_do_not_divide_a_tile() {
    for (dtype, [m, k, n], lays) in [
        (DType::F32, [1, 1, 1], [Lay::Dense; 2]),
        (DType::F32, [1, 1100, 36], [Lay::Dense; 2]),
        (DType::F32, [37, 64, 83], [Lay::Dense, Lay::Transposed]),
        (DType::F32, [13, 0, 20], [Lay::Dense; 2]),
        (DType::F32, [7, 401, 33], [Lay::Sparse; 2]),
        (DType::F32, [19, 21, 10], [Lay::Bounded; 2]),
        (DType::F16, [21, 40, 44], [Lay::Dense; 2]),
        (DType::F16, [5, 12, 7], [Lay::Transposed; 2]),
        (DType::BF16, [9, 8, 12], [Lay::Dense; 2]),
        (DType::I32, [5, 9, 6], [Lay::Sparse, Lay::Dense]),
    ] {
        let mut case = Case::new();
        let left = case.random(dtype, &[m, k], lays[0]);
        let right = case.random(dtype, &[k, n], lays[1]);
        let scale = case.random(dtype, &[], lays[0]);
        let bias = case.random(dtype, &[n], lays[0]);
        let residual = case.random(dtype, &[m, n], lays[0]);
        case.apply(
            MatMul {
                epilogue: full_epilogue(Unary::Abs, dtype),
            },
            &[left, right, scale, bias, residual],
        );
        case.agree();
    }
}

#[test]
fn products_large_enough_for_the_largest_tiles() {
    for rows in [1030, 2100] {
        let mut case = Case::new();
        let operands =
            [[rows, 4], [4, 1028]].map(|shape| case.random(DType::F32, &shape, Lay::Dense));
        case.apply(MatMul::default(), &operands);
        case.agree();
    }
}

#[test]
fn stacks_broadcast() {
    let mut case = Case::new();
    for (left, right) in [
        (&[2, 3, 5, 8][..], &[8, 12][..]),
        (&[2, 1, 5, 8], &[3, 8, 12]),
        (&[3, 5, 8], &[2, 1, 8, 12]),
    ] {
        let operands = [
            case.random(DType::F32, left, Lay::ChannelsLast),
            case.random(DType::F32, right, Lay::Dense),
        ];
        case.apply(MatMul::default(), &operands);
    }
    case.agree();
}

#[test]
fn attention() {
    let op = Attention {
        scale: true,
        fill: Some(-3.0),
        bias: true,
        ..Attention::default()
    };
    for (dtype, lay, [m, n, d, e]) in [
        (DType::F32, Lay::Dense, [1, 530, 64, 64]),
        (DType::F32, Lay::ChannelsLast, [67, 35, 17, 6]),
        (DType::F32, Lay::Dense, [5, 0, 4, 4]),
        (DType::F16, Lay::Dense, [70, 90, 8, 8]),
    ] {
        let mut case = Case::new();
        let queries = case.random(dtype, &[2, 2, m, d], lay);
        let keys = case.random(dtype, &[2, 1, n, d], lay);
        let values = case.random(dtype, &[2, n, e], lay);
        let scale = case.random(dtype, &[], lay);
        let bias = case.random(dtype, &[2, 1, 1, n], lay);
        let keep = case.random(DType::Bool, &[m, n], lay);
        case.apply(op.clone(), &[queries, keys, values, scale, keep, bias]);
        case.agree();
    }
}

#[test]
fn grouped_heads_meet_their_spans_of_keys() {
    let op = Attention {
        fill: Some(f32::NEG_INFINITY),
        adds_fill: true,
        starts: true,
        ends: true,
        group: Some(3),
        masked_as_zero: true,
        ..Attention::default()
    };
    let mut case = Case::new();
    let operands = [
        case.random(DType::F32, &[2, 6, 4, 8], Lay::Dense),
        case.random(DType::F32, &[2, 2, 30, 8], Lay::Dense),
        case.random(DType::F32, &[2, 2, 30, 8], Lay::Dense),
        case.given(&[2, 1, 1, 1], &[true, false]),
        case.given(&[4, 1], &[-2, 3, 9, 20]),
        case.given(&[4, 1], &[1, 17, 9, 40]),
    ];
    case.apply(op, &operands);
    case.agree();
}

#[test]
fn attention_keeps_what_masked_rows_and_nan_do() {
    let m = 5;
    let n = 100;
    // Row 0 is fully masked and row 1 nearly; rows 2 and 3 have a NaN and an infinity.
    let keep: Vec<_> = (0..m * n).map(|at| at >= 2 * n - 3).collect();
    let mut bias = vec![0.0; m * n];
    bias[2 * n + 5] = f32::NAN;
    bias[3 * n + 90] = f32::INFINITY;
    let mut values: Vec<_> = (0..n * 3).map(|at| (at % 7) as f32).collect();
    values[23] = f32::NAN;
    let mut case = Case::new();
    let queries = case.random(DType::F32, &[m, 3], Lay::Dense);
    let keys = case.random(DType::F32, &[n, 3], Lay::Dense);
    let operands = [
        queries,
        keys,
        case.given(&[n, 3], &values),
        case.given(&[m, n], &keep),
        case.given(&[m, n], &bias),
    ];
    for nan_as_zero in [false, true] {
        case.apply(
            Attention {
                scale: false,
                fill: Some(f32::NEG_INFINITY),
                bias: true,
                nan_as_zero,
                ..Attention::default()
            },
            &operands,
        );
    }
    case.agree();
}

#[test]
fn narrow_weights_multiply_single_precision_rows() {
    let mut case = Case::new();
    for (dtype, lay) in [(DType::F16, Lay::Dense), (DType::BF16, Lay::Transposed)] {
        let operands = [
            case.random(DType::F32, &[3, 8], Lay::Dense),
            case.random(dtype, &[8, 12], lay),
        ];
        case.apply(MatMul::default(), &operands);
    }
    case.agree();
}
