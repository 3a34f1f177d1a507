use tenure_graph::DType;
use tenure_graph::ops::{CumSum, LocalNorm, TopK};

use super::array::{Array, dot};
use super::case::{Case, Lay, tolerance};

#[test]
fn ranking_matches_a_stable_sort() {
    for (dtype, lay) in [
        (DType::F32, Lay::Dense),
        (DType::I8, Lay::Sparse),
        (DType::F16, Lay::Transposed),
    ] {
        for (count, largest) in [(1, true), (1, false), (6, true), (301, false)] {
            let mut case = Case::new();
            let x = case.random(dtype, &[2, 301], lay);
            let sorted = |row: &[f64]| {
                let mut order: Vec<_> = (0..row.len()).collect();
                order.sort_by(|&a, &b| {
                    if largest {
                        row[b].total_cmp(&row[a])
                    } else {
                        row[a].total_cmp(&row[b])
                    }
                });
                order.into_iter().take(count).map(|index| index as f64)
            };
            let expected = Array::new(
                &[2, count],
                &x.values.chunks(301).flat_map(sorted).collect::<Vec<_>>(),
            );
            case.run(TopK {
                count: count.into(),
                largest,
            })
            .unwrap()
            .assert_close(&expected, 0.0);
        }
    }
}

#[test]
fn nan_ranks_above_every_number() {
    let mut case = Case::new();
    case.operand(
        DType::F32,
        &Array::new(&[4], &[1.0, f64::NAN, f64::INFINITY, f64::NAN]),
        Lay::Dense,
    );
    assert_eq!(
        case.run(TopK {
            count: 3.into(),
            largest: true
        })
        .unwrap()
        .values,
        [1.0, 3.0, 2.0]
    );
}

#[test]
fn running_sums_match_along_any_axis() {
    for (shape, axis) in [(&[2, 531][..], 1), (&[2, 100, 3], 1), (&[3, 520], 0)] {
        for (dtype, lay, exclusive) in [
            (DType::F32, Lay::Dense, false),
            (DType::I32, Lay::Sparse, true),
            (DType::F16, Lay::Transposed, true),
        ] {
            let mut case = Case::new();
            let x = case.random(dtype, shape, lay);
            let sum = |at: &[usize]| {
                x.line(at, shape.len() - axis)[..at[axis] + usize::from(!exclusive)]
                    .iter()
                    .sum()
            };
            case.run(CumSum { axis, exclusive })
                .unwrap()
                .assert_close(&Array::from_fn(shape, sum), tolerance(dtype));
        }
    }
}

#[test]
fn local_normalisation_matches_for_any_window() {
    for (channels, size) in [(259, 5), (259, 12), (3, 40), (4, 1)] {
        for (dtype, lay) in [(DType::F32, Lay::ChannelsLast), (DType::F16, Lay::Dense)] {
            let mut case = Case::new();
            let x = case.random(dtype, &[1, channels, 2], lay);
            let expected = Array::from_fn(&x.shape, |at| {
                let near = &x.line(at, 2)
                    [at[1].saturating_sub((size - 1) / 2)..channels.min(at[1] + size / 2 + 1)];
                x.at(at) / (2.0 + 0.5 * dot(near, near)).powf(0.75)
            });
            let found = case
                .run(LocalNorm {
                    size,
                    bias: 2.0,
                    scale: 0.5,
                    power: 0.75,
                })
                .unwrap();
            found.assert_close(&expected, tolerance(dtype));
        }
    }
}
