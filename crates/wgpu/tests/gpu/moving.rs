use tenure_backend::{Error, Fault};
use tenure_graph::ops::{Concat, Gather, GatherNd, Resample, Reshape, ScatterNd};
use tenure_graph::{Binary, DType, shape};

use super::case::{Case, Lay};

const KINDS: [(DType, Lay); 4] = [
    (DType::F32, Lay::Bounded),
    (DType::F16, Lay::ChannelsLast),
    (DType::Bool, Lay::Sparse),
    (DType::F64, Lay::Transposed),
];

#[test]
fn gathers() {
    for (dtype, lay) in KINDS {
        let mut case = Case::new();
        let data = case.random(dtype, &[2, 5, 3, 7], lay);
        let wide = case.given(&[2, 2], &[1_i64, -2, -1, 0]);
        let narrow = case.given(&[], &[-1_i32]);
        for (axis, indices) in [(0, wide), (1, narrow), (3, wide)] {
            case.apply(Gather { axis }, &[data, indices]);
        }
        case.apply(GatherNd { batch_axes: 0 }, &[data, wide]);
        let by_batch = case.given(&[2, 2, 2], &[4_i32, 2, -5, 0, 1, 1, 3, -1]);
        case.apply(GatherNd { batch_axes: 1 }, &[data, by_batch]);
        case.agree();
    }
}

#[test]
fn an_index_out_of_range_fails_the_run() {
    for (index, length) in [
        (5, 5),
        (-6, 5),
        (1 << 32, 5),
        (i64::MAX, 5),
        (i64::MIN, 5),
        (0, 0),
    ] {
        let mut case = Case::new();
        let data = case.random(DType::F32, &[length, 3], Lay::Bounded);
        let indices = case.given(&[1], &[index]);
        case.apply(Gather { axis: 0 }, &[data, indices]);
        let Some(result) = case.run() else { return };
        let Err(Error::Kernel { fault, .. }) = result else {
            panic!("{result:?}")
        };
        assert_eq!(fault, Fault::IndexOutOfRange { index, length });
    }
}

#[test]
fn scatters_apply_repeated_indices_in_order() {
    let kinds = [
        (DType::F32, Lay::Dense),
        (DType::I8, Lay::Dense),
        (DType::F16, Lay::Sparse),
    ];
    for (combine, (dtype, lay)) in [Some(Binary::Add), None, Some(Binary::Max)]
        .into_iter()
        .zip(kinds)
    {
        let mut case = Case::new();
        let data = case.random(dtype, &[30, 5, 3], lay);
        let updates = case.random(dtype, &[2, 2, 3], lay);
        let indices = case.given(&[2, 2, 2], &[29_i64, 4, 0, 1, -1, -1, 13, 0]);
        case.apply(ScatterNd { combine }, &[data, indices, updates]);
        case.agree();
    }
}

#[test]
fn concatenations_and_copies() {
    for (dtype, lay) in KINDS {
        let mut case = Case::new();
        let parts = [3, 0, 1, 6].map(|channels| case.random(dtype, &[2, channels, 5, 7], lay));
        case.apply(Concat { axis: 1 }, &parts);
        case.apply(Concat { axis: 3 }, &[parts[0]; 9]);
        let elements = case.b.value(parts[3]).elements();
        case.apply(
            Reshape {
                shape: shape![elements],
            },
            &[parts[3]],
        );
        case.agree();
    }
}

#[test]
fn resampling() {
    for (dtype, lay) in [(DType::F32, Lay::ChannelsLast), (DType::F16, Lay::Bounded)] {
        let mut case = Case::new();
        let x = case.random(dtype, &[2, 3, 4, 5], lay);
        let fill = case.random(dtype, &[], lay);
        let single = case.given(&[6, 1], &[-1_i64, 0, 3, 2, 4, 1 << 32]);
        let double = case.given(&[3, 2], &[0_i64, 1, 2, 3, 3, 9]);
        let weights = case.random(DType::F32, &[3, 2], Lay::Transposed);
        for fills in [false, true] {
            let first = &[x, fill][..1 + usize::from(fills)];
            let op = |weighted| Resample {
                axes: vec![2, 3],
                weighted,
                fill: fills,
                localities: Vec::new(),
            };
            case.apply(op(false), &[first, &[single, single]].concat());
            case.apply(
                op(true),
                &[first, &[double, weights, double, weights]].concat(),
            );
        }
        case.agree();
    }
}
