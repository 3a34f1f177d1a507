use tenure_graph::DType;
use tenure_graph::ops::{Normalize, NormalizeGroups, Reduce, Reduction, Softmax};

use super::array::{Array, dot, indices, softmax};
use super::case::{Case, Lay, tolerance};

const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::F64];

#[test]
fn softmax_matches_along_any_axis() {
    for (shape, axis) in [
        (&[2, 531][..], 1),
        (&[3, 5, 19], 1),
        (&[2, 520], 0),
        (&[4, 1], 1),
    ] {
        for (dtype, log) in FLOATS
            .into_iter()
            .flat_map(|dtype| [(dtype, false), (dtype, true)])
        {
            let mut case = Case::new();
            let x = case.random(dtype, shape, if log { Lay::Sparse } else { Lay::Dense });
            let weight = |at: &[usize]| softmax(&x.line(at, shape.len() - axis))[at[axis]];
            let expected =
                Array::from_fn(shape, |at| if log { weight(at).ln() } else { weight(at) });
            case.run(Softmax { axis, log })
                .unwrap()
                .assert_close(&expected, tolerance(dtype));
        }
    }
}

#[test]
fn softmax_of_what_is_not_finite() {
    let infinity = f64::INFINITY;
    let nan = f64::NAN;
    let x = Array::new(
        &[4, 2],
        &[
            -infinity, -infinity, -infinity, 1e30, nan, 0.0, infinity, 0.0,
        ],
    );
    let mut case = Case::new();
    case.operand(DType::F32, &x, Lay::Dense);
    let expected = Array::new(&[4, 2], &[nan, nan, 0.0, 1.0, nan, nan, nan, nan]);
    case.run(Softmax {
        axis: 1,
        log: false,
    })
    .unwrap()
    .assert_close(&expected, 0.0);
}

#[test]
fn normalisation_matches() {
    for (dtype, length) in FLOATS
        .into_iter()
        .flat_map(|dtype| [(dtype, 5), (dtype, 531)])
    {
        for (centered, lay) in [(true, Lay::Dense), (false, Lay::Sparse)] {
            let mut case = Case::new();
            let [x, scale, bias] = [&[2, length][..], &[length], &[length]]
                .map(|shape| case.random(dtype, shape, lay));
            let expected = Array::from_fn(&x.shape, |at| {
                let row = x.line(at, 1);
                let mean = if centered {
                    row.iter().sum::<f64>() / length as f64
                } else {
                    0.0
                };
                let row: Vec<_> = row.iter().map(|x| x - mean).collect();
                row[at[1]] / (dot(&row, &row) / length as f64 + 0.25).sqrt() * scale.at(at)
                    + bias.at(at)
            });
            case.run(Normalize {
                centered,
                epsilon: 0.25,
            })
            .unwrap()
            .assert_close(&expected, tolerance(dtype));
        }
    }
}

#[test]
fn a_channels_last_image_is_normalised_where_it_lies() {
    for shape in [[2, 3, 7], [1, 150, 90], [3, 16, 2]] {
        for centered in [true, false] {
            let mut case = Case::new();
            let x = case.random(DType::F32, &shape, Lay::ChannelsLast);
            let length = shape[2] as f64;
            let expected = Array::from_fn(&shape, |at| {
                let mut row = x.line(at, 1);
                if centered {
                    let mean = row.iter().sum::<f64>() / length;
                    row = row.iter().map(|x| x - mean).collect();
                }
                row[at[2]] / (dot(&row, &row) / length + 0.25).sqrt()
            });
            let op = Normalize {
                centered,
                epsilon: 0.25,
            };
            let found = case.run(op).unwrap();
            found.assert_close(&expected, tolerance(DType::F32));
        }
    }
}

#[test]
fn groups_of_channels_are_normalised_together() {
    let cases = [
        ([2, 12, 7], 4),
        ([1, 150, 90], 7),
        ([1, 290, 33], 145),
        ([2, 6, 1], 6),
    ];
    for (shape, members) in cases {
        for (centered, lay) in [(true, Lay::ChannelsLast), (false, Lay::Dense)] {
            let mut case = Case::new();
            let x = case.random(DType::F32, &shape, lay);
            let groups = shape[1].div_ceil(members);
            // The mean that is subtracted, and the mean square.
            let moments = Array::from_fn(&[shape[0], groups, 2], |at| {
                let channels = at[1] * members..shape[1].min((at[1] + 1) * members);
                let group: Vec<_> = channels
                    .flat_map(|channel| x.line(&[at[0], channel, 0], 1))
                    .collect();
                let sum = match at[2] {
                    0 if centered => group.iter().sum(),
                    0 => 0.0,
                    _ => dot(&group, &group),
                };
                sum / group.len() as f64
            });
            let expected = Array::from_fn(&shape, |at| {
                let [mean, square] =
                    [0, 1].map(|which| moments.at(&[at[0], at[1] / members, which]));
                (x.at(at) - mean) / (square - mean * mean + 0.25).sqrt()
            });
            let op = NormalizeGroups {
                normalize: Normalize {
                    centered,
                    epsilon: 0.25,
                },
                members: members.try_into().unwrap(),
            };
            let found = case.run(op).unwrap();
            found.assert_close(&expected, tolerance(DType::F32));
        }
    }
}

#[test]
fn a_flat_group_gives_zeros_and_a_huge_one_stays_finite() {
    let mut case = Case::new();
    let values = [[1e30; 6], [3e38, 3e38, 3e38, -3e38, -3e38, -3e38]];
    case.operand(
        DType::F32,
        &Array::new(&[1, 4, 3], values.as_flattened()),
        Lay::ChannelsLast,
    );
    let op = NormalizeGroups {
        normalize: Normalize {
            centered: true,
            epsilon: 1e-5,
        },
        members: 2.try_into().unwrap(),
    };
    let expected = [[0.0; 6], [1.0, 1.0, 1.0, -1.0, -1.0, -1.0]];
    case.run(op)
        .unwrap()
        .assert_close(&Array::new(&[1, 4, 3], expected.as_flattened()), 0.0);
}

#[test]
fn reductions_match_over_any_axes() {
    use Reduction::*;
    let shapes = [
        ([2, 3, 530], [2, 3, 1]),
        ([17, 2, 19], [1, 2, 19]),
        ([5, 3, 7], [1, 3, 1]),
        ([2, 0, 3], [2, 1, 3]),
        // Shared among threads, whose parts start within rows.
        ([70, 2, 300], [1, 2, 300]),
    ];
    for ((from, to), reduction) in shapes
        .into_iter()
        .flat_map(|shape| [Sum, Mean, Min, Max, Count].map(|how| (shape, how)))
    {
        for (dtype, lay) in [
            (DType::F32, Lay::Dense),
            (DType::F16, Lay::Sparse),
            (DType::I32, Lay::Transposed),
        ] {
            let mut case = Case::new();
            let x = case.random(dtype, &from, lay);
            let (least, most) = dtype
                .integer_range()
                .map_or((f64::NEG_INFINITY, f64::INFINITY), |(a, b)| {
                    (a as f64, b as f64)
                });
            let group_shape = [0, 1, 2].map(|axis| if to[axis] == 1 { from[axis] } else { 1 });
            let expected = Array::from_fn(&to, |at| {
                let group: Vec<_> = indices(&group_shape)
                    .map(|index| x.at(&[0, 1, 2].map(|axis| at[axis] + index[axis])))
                    .collect();
                let sum = group.iter().sum::<f64>();
                let count = group.len() as f64;
                match reduction {
                    Mean if dtype.is_float() => sum / count,
                    Mean => (sum / count.max(1.0)).trunc(),
                    Min => group.into_iter().fold(most, f64::min),
                    Max => group.into_iter().fold(least, f64::max),
                    Count => group.iter().filter(|&&x| x != 0.0).count() as f64,
                    _ => sum,
                }
            });
            let op = Reduce {
                reduction,
                shape: to.into_iter().map(Into::into).collect(),
            };
            case.run(op)
                .unwrap()
                .assert_close(&expected, tolerance(dtype));
        }
    }
}

#[test]
fn products_wrap_and_extremes_keep_nan() {
    let total = |reduction, dtype, values: &[f64]| {
        let mut case = Case::new();
        case.operand(dtype, &Array::new(&[values.len()], values), Lay::Dense);
        case.run(Reduce {
            reduction,
            shape: tenure_graph::shape![1],
        })
        .unwrap()
        .values[0]
    };
    assert_eq!(total(Reduction::Product, DType::U8, &[20.0, 13.0]), 4.0);
    assert_eq!(total(Reduction::Max, DType::U64, &[1.0, 1e19]), 1e19);
    assert_eq!(total(Reduction::Min, DType::Bool, &[1.0, 0.0]), 0.0);
    assert!(total(Reduction::Max, DType::F32, &[1.0, f64::NAN, 2.0]).is_nan());
}

#[test]
fn the_logarithm_of_a_probability_near_one_keeps_its_digits() {
    let mut case = Case::new();
    case.operand(
        DType::F32,
        &Array::new(&[2, 2], &[0.0, -20.0, -20.0, 0.0]),
        Lay::Dense,
    );
    for axis in [0, 1] {
        let found = case.run(Softmax { axis, log: true }).unwrap().values[0];
        assert!((found / (-20.0_f64).exp() + 1.0).abs() < 1e-6, "{found}");
    }
}
