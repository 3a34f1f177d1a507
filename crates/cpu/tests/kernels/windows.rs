use tenure_graph::ops::{Conv, Epilogue, Pool, Pooling, Window};
use tenure_graph::{DType, Unary};

use super::array::{Array, indices};
use super::case::{Case, Lay, tolerance};
use super::products::activation;

pub fn window(size: i64, stride: i64, dilation: i64, before: i64, after: i64) -> Window {
    Window {
        size,
        stride,
        dilation,
        before: before.into(),
        after: after.into(),
    }
}

fn slid(image: &[usize], channels: usize, windows: &[Window], ceil: bool) -> Vec<usize> {
    let places = |(window, &length): (&Window, &usize)| {
        window.places(&length.into(), ceil).as_const().unwrap() as usize
    };
    [image[0], channels]
        .into_iter()
        .chain(windows.iter().zip(&image[2..]).map(places))
        .collect()
}

/// Each tap of the window at `place`, with the coordinates under it.
fn taps(windows: &[Window], place: &[usize]) -> Vec<(Vec<usize>, Vec<i64>)> {
    let under = |tap: &[usize]| {
        let axes = windows.iter().zip(place).zip(tap);
        axes.map(|((w, &place), &tap)| {
            place as i64 * w.stride + tap as i64 * w.dilation - w.before.as_const().unwrap()
        })
        .collect()
    };
    let sizes: Vec<_> = windows.iter().map(|window| window.size as usize).collect();
    indices(&sizes)
        .map(|tap| (tap.clone(), under(&tap)))
        .collect()
}

/// The index of a pixel, unless it is padding.
fn pixel(x: &Array, image: usize, coordinates: &[i64]) -> Option<Vec<usize>> {
    let inside = coordinates
        .iter()
        .zip(&x.shape[2..])
        .map(|(&at, &length)| usize::try_from(at).ok().filter(|&at| at < length));
    [Some(image), Some(0)].into_iter().chain(inside).collect()
}

pub fn convolved(x: &Array, filters: &Array, windows: &[Window], groups: usize) -> Array {
    let outputs = filters.shape[0];
    let channels = filters.shape[1];
    Array::from_fn(&slid(&x.shape, outputs, windows, false), |at| {
        let mut sum = 0.0;
        for (tap, coordinates) in taps(windows, &at[2..]) {
            let Some(mut pixel) = pixel(x, at[0], &coordinates) else {
                continue;
            };
            let mut weight = [&[at[1], 0], &tap[..]].concat();
            for channel in 0..channels {
                (pixel[1], weight[1]) = (at[1] / (outputs / groups) * channels + channel, channel);
                sum += x.at(&pixel) * filters.at(&weight);
            }
        }
        sum
    })
}

pub fn pooled(x: &Array, op: &Pool) -> Array {
    Array::from_fn(&slid(&x.shape, x.shape[1], &op.windows, op.ceil), |at| {
        let taps = taps(&op.windows, &at[2..]);
        let value = |pixel: Vec<usize>| x.at(&[&at[..2], &pixel[2..]].concat());
        let values: Vec<_> = taps
            .iter()
            .filter_map(|(_, under)| pixel(x, at[0], under))
            .map(value)
            .collect();
        let is_padded = |under: &[i64]| {
            (under.iter().zip(&op.windows).zip(&x.shape[2..]))
                .all(|((&at, w), &length)| at < length as i64 + w.after.as_const().unwrap())
        };
        match op.pooling {
            Pooling::Max => values.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            Pooling::Average => values.iter().sum::<f64>() / values.len() as f64,
            Pooling::PaddedAverage => {
                values.iter().sum::<f64>()
                    / taps.iter().filter(|(_, under)| is_padded(under)).count() as f64
            }
        }
    })
}

#[test]
fn convolutions_match_for_every_path() {
    let same = window(3, 1, 1, 1, 1);
    let cases: [(&[usize], usize, usize, Vec<Window>); 31] = [
        (&[1, 70, 2, 5], 280, 70, vec![same.clone(), same.clone()]),
        (&[2, 12, 6], 6, 6, vec![same.clone()]),
        (&[1, 21, 3, 3], 42, 21, vec![same.clone(), same.clone()]),
        (&[1, 19, 9, 14], 19, 19, vec![window(13, 1, 1, 6, 6); 2]),
        (&[1, 88, 3, 9], 88, 22, vec![same.clone(), same.clone()]),
        (&[2, 20, 9], 20, 5, vec![window(3, 2, 1, 1, 1)]),
        (&[1, 30, 2, 8], 30, 15, vec![same.clone(), same.clone()]),
        (&[1, 4, 7], 4, 2, vec![same.clone()]),
        (&[1, 8, 170], 8, 2, vec![window(165, 1, 1, 0, 0)]),
        (&[2, 40, 1, 1], 35, 1, vec![window(1, 1, 1, 0, 0); 2]),
        (&[1, 16, 12], 16, 16, vec![same.clone()]),
        (&[1, 11, 9], 11, 11, vec![same.clone()]),
        (&[1, 88, 4], 88, 88, vec![same.clone()]),
        (&[1, 2, 2, 17], 150, 1, vec![same.clone(), same.clone()]),
        (&[1, 400, 3], 50, 50, vec![same.clone()]),
        (
            &[1, 37, 3, 15],
            37,
            37,
            vec![same.clone(), window(3, 1, 1, 1, 1)],
        ),
        (&[1, 16, 3, 4], 16, 16, vec![window(5, 1, 1, 2, 2); 2]),
        (&[1, 16, 29], 16, 16, vec![window(3, 2, 3, 4, 9)]),
        (&[2, 24, 3, 5], 24, 3, vec![same.clone(), same.clone()]),
        (&[2, 17, 5, 6], 21, 1, vec![same.clone(), same.clone()]),
        (&[1, 3, 13, 21], 16, 1, vec![window(7, 2, 1, 3, 3); 2]),
        (
            &[1, 50, 4, 5],
            5,
            1,
            vec![window(3, 2, 1, 0, 2), window(4, 1, 2, 3, 1)],
        ),
        (&[1, 401, 4], 17, 1, vec![window(2, 1, 1, 1, 0)]),
        (&[1, 16, 160], 3, 1, vec![window(1, 1, 1, 0, 0)]),
        (
            &[1, 32, 4, 3],
            40,
            2,
            vec![same.clone(), window(1, 3, 1, 2, 2)],
        ),
        (
            &[2, 19, 5, 4],
            19,
            19,
            vec![same.clone(), window(3, 2, 1, 1, 1)],
        ),
        (
            &[1, 15, 7, 6],
            2,
            1,
            vec![window(6, 1, 1, 1, 0), window(5, 1, 1, 0, 1)],
        ),
        (&[1, 5, 9], 5, 5, vec![same.clone()]),
        (&[1, 3, 9], 6, 3, vec![window(11, 1, 1, 5, 5)]),
        (
            &[1, 2, 3, 4, 5],
            3,
            1,
            vec![same.clone(), window(2, 2, 1, 0, 1), same],
        ),
        (&[1, 0, 3], 2, 1, vec![window(2, 1, 1, 0, 0)]),
    ];
    for (shape, outputs, groups, windows) in cases {
        for (dtype, lay) in [
            (DType::F32, Lay::ChannelsLast),
            (DType::F32, Lay::Dense),
            (DType::F32, Lay::Sparse),
            (DType::F16, Lay::ChannelsLast),
        ] {
            check_convolution(shape, outputs, groups, &windows, dtype, lay, true);
        }
    }
}

/// These take dot products, by whole and by half vectors, but for the last two: too many taps, and too deep.
#[test]
fn convolutions_to_few_channels_match() {
    let same = window(3, 1, 1, 1, 1);
    let cases: [(&[usize], usize, Vec<Window>); 8] = [
        (&[1, 8, 5, 17], 1, vec![same.clone(); 2]),
        (&[2, 48, 13, 14], 3, vec![same.clone(); 2]),
        (&[1, 24, 31], 4, vec![window(7, 2, 2, 6, 1)]),
        (&[1, 32, 3, 7], 2, vec![window(1, 1, 1, 0, 0); 2]),
        (&[1, 16, 4], 1, vec![window(2, 1, 1, 4, 3)]),
        (&[1, 8, 3, 4, 9], 2, vec![same.clone(); 3]),
        (&[1, 8, 170], 1, vec![window(161, 1, 1, 0, 0)]),
        (&[1, 520, 5], 4, vec![same]),
    ];
    for (shape, outputs, windows) in cases {
        for has_residual in [false, true] {
            let lay = Lay::ChannelsLast;
            check_convolution(shape, outputs, 1, &windows, DType::F32, lay, has_residual);
        }
    }
}

/// A pass takes a part of a tap, a tap or several. Some lines have none on the image, in the first and the last too.
#[test]
fn widely_dilated_convolutions_match() {
    let cases: [(&[usize], Vec<Window>); 5] = [
        (&[1, 400, 4, 3], vec![window(3, 1, 3, 3, 3); 2]),
        (&[3, 200, 5, 2], vec![window(3, 1, 2, 2, 2); 2]),
        (
            &[2, 100, 7, 11],
            vec![window(3, 1, 5, 5, 5), window(3, 2, 6, 6, 6)],
        ),
        (
            &[2, 24, 3, 4],
            vec![window(2, 1, 5, 7, 6), window(5, 1, 1, 2, 2)],
        ),
        (&[1, 72, 3, 2, 3], vec![window(3, 1, 2, 2, 2); 3]),
    ];
    for (shape, windows) in cases {
        for has_residual in [false, true] {
            let lay = Lay::ChannelsLast;
            check_convolution(shape, 19, 1, &windows, DType::F32, lay, has_residual);
        }
    }
}

/// A convolution with a bias and a ReLU.
pub fn check_convolution(
    shape: &[usize],
    outputs: usize,
    groups: usize,
    windows: &[Window],
    dtype: DType,
    lay: Lay,
    has_residual: bool,
) {
    let mut case = Case::new();
    let filters: Vec<_> = [outputs, shape[1] / groups]
        .into_iter()
        .chain(windows.iter().map(|w| w.size as usize))
        .collect();
    let sums = convolved(
        &case.random(dtype, shape, lay),
        &case.random(dtype, &filters, Lay::Dense),
        windows,
        groups,
    );
    let bias = case.random(dtype, &[outputs], lay);
    let mut residual = Array::new(&[], &[0.0]);
    if has_residual {
        residual = case.random(dtype, &sums.shape, lay);
    }
    let expected = Array::from_fn(&sums.shape, |at| {
        (sums.at(at) + bias.at(&at[1..2]) + residual.at(at)).max(0.0)
    });
    let epilogue = Epilogue {
        scale: false,
        bias: true,
        residual: has_residual,
        activation: activation(Unary::Relu, dtype),
    };
    let op = Conv {
        windows: windows.to_vec(),
        groups: groups as i64,
        epilogue,
        pool: None,
    };
    case.run(op)
        .unwrap()
        .assert_close(&expected, tolerance(dtype));
}

/// These shapes take Winograd's method: dilated, with a partial tile, in two strips, two bands and two passes.
#[test]
fn filters_three_wide_match() {
    let same = window(3, 1, 1, 1, 1);
    let cases: [(&[usize], Vec<Window>); 7] = [
        (&[1, 16, 13, 19], vec![window(3, 1, 2, 2, 1); 2]),
        (
            &[1, 16, 21, 26],
            vec![window(3, 1, 9, 0, 3), window(3, 1, 5, 4, 1)],
        ),
        (&[1, 16, 250], vec![window(3, 1, 3, 3, 3)]),
        (&[2, 32, 6, 7], vec![same.clone(), same.clone()]),
        (
            &[1, 16, 43, 8],
            vec![window(2, 1, 1, 0, 1), window(3, 1, 1, 0, 0)],
        ),
        (&[1, 80, 58], vec![window(3, 1, 1, 3, 0)]),
        (&[1, 32, 5, 9], vec![window(1, 1, 1, 0, 0), same]),
    ];
    for ((shape, windows), outputs) in cases
        .into_iter()
        .zip([16, 48, 12, 32, 41].into_iter().cycle())
    {
        let mut case = Case::new();
        let filters: Vec<_> = [outputs, shape[1]]
            .into_iter()
            .chain(windows.iter().map(|w| w.size as usize))
            .collect();
        let x = case.random(DType::F32, shape, Lay::ChannelsLast);
        let sums = convolved(
            &x,
            &case.random(DType::F32, &filters, Lay::Dense),
            &windows,
            1,
        );
        let [bias, residual] = [&[outputs][..], &sums.shape]
            .map(|shape| case.random(DType::F32, shape, Lay::ChannelsLast));
        let expected = Array::from_fn(&sums.shape, |at| {
            (sums.at(at) + bias.at(&at[1..2]) + residual.at(at)).max(0.0)
        });
        let activation = activation(Unary::Relu, DType::F32);
        let epilogue = Epilogue {
            scale: false,
            bias: true,
            residual: true,
            activation,
        };
        case.run(Conv {
            epilogue,
            ..Conv::new(windows)
        })
        .unwrap()
        .assert_close(&expected, 1e-5);
    }
}

#[test]
fn an_infinity_reaches_only_the_windows_that_hold_it() {
    let mut case = Case::new();
    let windows = vec![window(3, 1, 1, 1, 1)];
    let x = Array::from_fn(&[1, 32, 41], |at| {
        if at == [0, 5, 9] { f64::INFINITY } else { 1.0 }
    });
    case.operand(DType::F32, &x, Lay::ChannelsLast);
    let expected = convolved(
        &x,
        &case.random(DType::F32, &[32, 32, 3], Lay::Dense),
        &windows,
        1,
    );
    case.run(Conv::new(windows))
        .unwrap()
        .assert_close(&expected, 1e-5);
}

/// Convolves by Winograd's shapes, and holds each result to the products in its own window.
fn check_each_window(x: &Array, filters: &Array) {
    for dilation in [1, 2] {
        check_each_dilated_window(x, filters, dilation);
    }
}

fn check_each_dilated_window(x: &Array, filters: &Array, dilation: i64) {
    let windows = vec![window(3, 1, dilation, dilation, dilation); x.shape.len() - 2];
    let mut case = Case::new();
    case.operand(DType::F32, x, Lay::ChannelsLast);
    case.operand(DType::F32, filters, Lay::Dense);
    let found = case.run(Conv::new(windows.clone())).unwrap();
    let expected = convolved(x, filters, &windows, 1);
    let absolute = |array: &Array| Array::from_fn(&array.shape, |at| array.at(at).abs());
    let sizes = convolved(&absolute(x), &absolute(filters), &windows, 1);
    for at in indices(&found.shape) {
        let found = found.at(&at);
        let expected = expected.at(&at);
        let is_right = if expected.is_finite() {
            (found - expected).abs() <= 1e-5 * sizes.at(&at)
        } else {
            found == expected || found.is_nan() && expected.is_nan()
        };
        assert!(is_right, "{at:?}: {found}, not {expected}");
    }
}

#[test]
fn an_outlier_reaches_only_the_windows_that_hold_it() {
    let filters = Case::new().random(DType::F32, &[27, 16, 3], Lay::Dense);
    let ground = Case::new().random(DType::F32, &[1, 16, 61], Lay::Dense);
    let outliers = [
        (1.0, -99_999.0),
        (1.0, 1e9),
        (1.0, -3e38),
        (1.0, f64::NAN),
        (0.0, 1.0),
        (1e-34, 1e-25),
    ];
    // In turn at each place in a tile, and at both ends of a strip.
    for ((scale, outlier), place) in outliers.into_iter().zip([3, 0, 13, 30, 32, 60]) {
        let element = |at: &[usize]| {
            if at == [0, 5, place] {
                outlier
            } else {
                scale * ground.at(at)
            }
        };
        check_each_window(&Array::from_fn(&ground.shape, element), &filters);
    }
}

#[test]
fn an_outlier_in_one_pass_of_an_image_leaves_the_others_right() {
    let mut x = Case::new().random(DType::F32, &[1, 80, 3, 16], Lay::Dense);
    x.values[70 * 48 + 23] = 1e9;
    check_each_window(
        &x,
        &Case::new().random(DType::F32, &[32, 80, 3, 3], Lay::Dense),
    );
}

#[test]
fn a_huge_weight_does_not_count_where_it_meets_zero() {
    let x = Array::from_fn(&[1, 16, 41], |at| if at[2] % 5 == 0 { 0.0 } else { 0.7 });
    for outlier in [1e9, 3e38] {
        let weight = |at: &[usize]| if at == [20, 3, 1] { outlier } else { 0.1 };
        for outputs in [32, 21] {
            check_each_window(&x, &Array::from_fn(&[outputs, 16, 3], weight));
        }
    }
}

#[test]
fn a_convolution_is_right_near_the_limits() {
    for (pixel, weight) in [
        (2e38, 1e-3),
        (1e-3, 2e38),
        (1e18, 6e18),
        (1e10, 2_f64.powi(-140)),
    ] {
        let x = Array::from_fn(&[1, 16, 41], |_| pixel);
        check_each_window(&x, &Array::from_fn(&[32, 16, 3], |_| weight));
    }
}

/// Only the direct method is exact for small integers, which tells the two apart.
#[test]
fn rectified_pixels_keep_the_fast_method() {
    let mut case = Case::new();
    let windows = vec![window(3, 1, 1, 1, 1)];
    let mut random = fastrand::Rng::with_seed(0);
    let x = Array::from_fn(&[1, 32, 44], |_| random.i32(-20..9).max(0).into());
    let filters = Array::from_fn(&[32, 32, 3], |_| random.i32(-7..8).into());
    case.operand(DType::F32, &x, Lay::ChannelsLast);
    case.operand(DType::F32, &filters, Lay::Dense);
    let found = case.run(Conv::new(windows.clone())).unwrap();
    found.assert_close(&convolved(&x, &filters, &windows, 1), 1e-5);
    assert!(found.values.iter().any(|sum| sum.fract() != 0.0));
}

fn pools() -> impl Iterator<Item = Pool> {
    let shapes = [
        (window(3, 2, 1, 1, 1), false),
        (window(2, 3, 2, 1, 0), true),
    ];
    let pool = |pooling, (first, ceil)| Pool {
        pooling,
        windows: vec![first, window(3, 2, 1, 0, 1)],
        ceil,
    };
    [Pooling::Max, Pooling::Average, Pooling::PaddedAverage]
        .into_iter()
        .flat_map(move |pooling| shapes.clone().map(|shape| pool(pooling, shape)))
}

#[test]
fn pools_match_in_either_order() {
    for (op, lay) in pools()
        .flat_map(|op| [Lay::Dense, Lay::ChannelsLast, Lay::Sparse].map(|lay| (op.clone(), lay)))
    {
        for dtype in [
            DType::F32,
            DType::F64,
            if op.pooling == Pooling::Max {
                DType::I8
            } else {
                DType::F16
            },
        ] {
            let mut case = Case::new();
            let expected = pooled(&case.random(dtype, &[2, 19, 8, 7], lay), &op);
            case.run(op.clone())
                .unwrap()
                .assert_close(&expected, tolerance(dtype));
        }
    }
}

#[test]
fn long_rows_are_pooled_in_parts() {
    let windows = [
        window(3, 1, 1, 1, 1),
        window(4, 3, 2, 3, 2),
        window(2, 4, 1, 0, 0),
        window(500, 2, 1, 499, 499),
        window(3, 5, 1, 1, 1),
    ];
    for along in windows {
        for pooling in [Pooling::Max, Pooling::Average, Pooling::PaddedAverage] {
            let op = Pool {
                pooling,
                windows: vec![along.clone()],
                ceil: true,
            };
            let mut case = Case::new();
            let expected = pooled(&case.random(DType::F32, &[1, 2, 1100], Lay::Dense), &op);
            case.run(op).unwrap().assert_close(&expected, 1e-5);
        }
    }
}

#[test]
fn a_convolution_pools_its_pixels_as_they_come() {
    for (groups, outputs) in [(1, 20), (3, 3)] {
        let mut case = Case::new();
        let windows = vec![window(3, 1, 1, 1, 1); 2];
        let x = case.random(DType::F32, &[2, 3, 14, 13], Lay::Dense);
        let sums = convolved(
            &x,
            &case.random(DType::F32, &[outputs, 3 / groups, 3, 3], Lay::Dense),
            &windows,
            groups,
        );
        let activated = Array::from_fn(&sums.shape, |at| sums.at(at).tanh());
        for pool in pools() {
            let epilogue = Epilogue {
                activation: activation(Unary::Tanh, DType::F32),
                ..Epilogue::default()
            };
            let op = Conv {
                windows: windows.clone(),
                groups: groups as i64,
                epilogue,
                pool: Some(pool.clone()),
            };
            case.run(op)
                .unwrap()
                .assert_close(&pooled(&activated, &pool), 1e-5);
        }
    }
}
