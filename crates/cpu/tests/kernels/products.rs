use tenure_graph::ops::{Attention, Epilogue, MatMul};
use tenure_graph::{DType, Formula, Step, Term, Unary};

use super::array::{Array, dot, softmax};
use super::case::{Case, Lay, tolerance};

pub fn activation(function: Unary, dtype: DType) -> Option<Formula> {
    let mut formula = Formula::of([dtype]);
    formula
        .push(Step {
            term: Term::Unary(function, 0),
            dtype,
        })
        .map(|_| formula)
}

fn product(a: &Array, b: &Array, shape: &[usize]) -> Array {
    Array::from_fn(shape, |index| dot(&a.line(index, 1), &b.line(index, 2)))
}

#[test]
fn products_match_for_every_path_and_stride() {
    let sizes = [
        (1, 1, 1),
        (1, 1100, 37),
        (3, 50, 83),
        (7, 401, 33),
        (151, 19, 48),
        (13, 0, 20),
        (5, 9, 16),
    ];
    for (m, k, n) in sizes {
        for (left, right) in [
            (Lay::Dense, Lay::Dense),
            (Lay::Transposed, Lay::Transposed),
            (Lay::Sparse, Lay::Sparse),
        ] {
            for dtype in [DType::F32, DType::F16] {
                let mut case = Case::new();
                let expected = product(
                    &case.random(dtype, &[m, k], left),
                    &case.random(dtype, &[k, n], right),
                    &[m, n],
                );
                for packs in [false, true] {
                    case.run_packing(MatMul::default().into(), packs)
                        .unwrap()
                        .assert_close(&expected, tolerance(dtype));
                }
            }
        }
    }
}

#[test]
fn every_tile_height_matches() {
    for m in 1..=13 {
        let mut case = Case::new();
        let a = case.random(DType::F32, &[m, 7], Lay::Dense);
        let b = case.random(DType::F32, &[7, 21], Lay::Dense);
        case.run(MatMul::default())
            .unwrap()
            .assert_close(&product(&a, &b, &[m, 21]), 1e-5);
    }
}

#[test]
fn stacks_broadcast() {
    for (left, right) in [
        (&[2, 3, 5, 9][..], &[9, 18][..]),
        (&[2, 1, 5, 9], &[3, 9, 18]),
        (&[5, 9], &[2, 3, 9, 18]),
    ] {
        for dtype in [DType::F32, DType::BF16, DType::F64, DType::I32] {
            let mut case = Case::new();
            let a = case.random(dtype, left, Lay::HeadsTogether);
            let b = case.random(dtype, right, Lay::Dense);
            case.run(MatMul::default())
                .unwrap()
                .assert_close(&product(&a, &b, &[2, 3, 5, 18]), tolerance(dtype));
        }
    }
}

#[test]
fn epilogues_follow_the_whole_sum() {
    let types = [DType::F32, DType::F16, DType::F64, DType::I64];
    for (dtype, (m, k, n)) in types.into_iter().flat_map(|dtype| {
        [(1, 30, 1030), (8, 400, 35), (50, 3, 270), (6, 0, 5)].map(|size| (dtype, size))
    }) {
        for (function, lay) in [(Unary::Relu, Lay::Dense), (Unary::Abs, Lay::Sparse)] {
            let mut case = Case::new();
            let [a, b] = [[m, k], [k, n]].map(|shape| case.random(dtype, &shape, Lay::Dense));
            let [scale, bias, residual] =
                [&[][..], &[n], &[m, n]].map(|shape| case.random(dtype, shape, lay));
            let sums = product(&a, &b, &[m, n]);
            let expected = Array::from_fn(&[m, n], |at| {
                let sum = scale.at(at) * sums.at(at) + bias.at(at) + residual.at(at);
                if function == Unary::Relu {
                    sum.max(0.0)
                } else {
                    sum.abs()
                }
            });
            let epilogue = Epilogue {
                scale: true,
                bias: true,
                residual: true,
                activation: activation(function, dtype),
            };
            case.run(MatMul { epilogue })
                .unwrap()
                .assert_close(&expected, tolerance(dtype));
        }
    }
}

fn attention(
    op: &Attention,
    [queries, keys, values, scale, keep, bias]: [&Array; 6],
    shape: &[usize],
) -> Array {
    let last = shape.len() - 1;
    let mut weights = Vec::new();
    Array::from_fn(shape, |index| {
        if index[last] == 0 {
            let score = |key| {
                let at = [&index[..last], &[key]].concat();
                let row = [&index[..last - 1], &[key, 0]].concat();
                let score = scale.at(&[]) * dot(&queries.line(index, 1), &keys.line(&row, 1));
                bias.at(&at)
                    + if keep.at(&at) == 0.0 {
                        op.fill.unwrap().into()
                    } else {
                        score
                    }
            };
            weights = softmax(
                &(0..keys.shape[keys.shape.len() - 2])
                    .map(score)
                    .collect::<Vec<_>>(),
            );
            for weight in &mut weights {
                if op.nan_as_zero && weight.is_nan() {
                    *weight = 0.0;
                }
            }
        }
        dot(&weights, &values.line(index, 2))
    })
}

#[test]
fn attention_matches_the_unfused_graph() {
    let op = Attention {
        scale: true,
        fill: Some(-3.0),
        bias: true,
        nan_as_zero: false,
    };
    for (m, n, d, e) in [
        (1, 530, 20, 20),
        (67, 35, 17, 17),
        (7, 270, 5, 33),
        (5, 3, 390, 260),
        (5, 0, 4, 4),
    ] {
        for (dtype, lay) in [
            (DType::F32, Lay::HeadsTogether),
            (DType::F32, Lay::Sparse),
            (DType::F16, Lay::HeadsTogether),
        ] {
            let mut case = Case::new();
            let shapes = [&[2, 2, m, d][..], &[2, 1, n, d], &[2, n, e], &[]];
            let [queries, keys, values, scale] = shapes.map(|shape| case.random(dtype, shape, lay));
            let keep = case.random(DType::Bool, &[m, n], lay);
            let bias = case.random(dtype, &[2, 1, 1, n], lay);
            let expected = attention(
                &op,
                [&queries, &keys, &values, &scale, &keep, &bias],
                &[2, 2, m, e],
            );
            case.run(op.clone())
                .unwrap()
                .assert_close(&expected, tolerance(dtype));
        }
    }
}

#[test]
fn attention_keeps_what_masked_rows_and_nan_do() {
    let m = 6;
    let n = 300;
    // Row 0 is fully masked, row 1 only in its first block of keys; rows 2 and 3 have a NaN and an infinity.
    let keep = Array::from_fn(&[m, n], |at| {
        (at[0] > 1 || at[0] == 1 && at[1] > 280).into()
    });
    let bias = Array::from_fn(&[m, n], |at| match at {
        [2, 5] => f64::NAN,
        [3, 290] => f64::INFINITY,
        _ => 0.0,
    });
    let values = Array::from_fn(&[n, 3], |at| {
        if at == [7, 2] {
            f64::NAN
        } else {
            (at[0] % 5) as f64
        }
    });
    for nan_as_zero in [false, true] {
        let op = Attention {
            scale: true,
            fill: Some(f32::NEG_INFINITY),
            bias: true,
            nan_as_zero,
        };
        let mut case = Case::new();
        let [queries, keys] =
            [[m, 3], [n, 3]].map(|shape| case.random(DType::F32, &shape, Lay::Dense));
        case.operand(DType::F32, &values, Lay::Dense);
        let scale = case.random(DType::F32, &[], Lay::Dense);
        case.operand(DType::Bool, &keep, Lay::Dense);
        case.operand(DType::F32, &bias, Lay::Dense);
        let expected = attention(
            &op,
            [&queries, &keys, &values, &scale, &keep, &bias],
            &[m, 3],
        );
        assert_eq!(expected.at(&[0, 0]).is_nan(), !nan_as_zero);
        case.run(op).unwrap().assert_close(&expected, 1e-5);
    }
}
