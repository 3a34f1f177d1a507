use tenure_graph::ops::{Epilogue, MatMul};
use tenure_graph::{DType, Formula, Step, Term, Unary};

use super::array::{Array, dot};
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

/// With the kernels' `wide-tiles` feature, these are also all the tiles of AVX-512.
#[test]
fn every_shape_of_tile_matches() {
    for m in 1..=17 {
        for n in [4, 8, 11, 21, 32, 48, 57, 64, 85] {
            let mut case = Case::new();
            let a = case.random(DType::F32, &[m, 7], Lay::Dense);
            let b = case.random(DType::F32, &[7, n], Lay::Dense);
            case.run(MatMul::default())
                .unwrap()
                .assert_close(&product(&a, &b, &[m, n]), 1e-5);
        }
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
