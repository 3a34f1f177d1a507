//! Results that must be exact, and values near the limits of `f32`.

use tenure_graph::ops::{Attention, Normalize, Pool, Pooling, Reduction, Softmax, Window};
use tenure_graph::{Binary, Unary};

use super::case::Case;

/// Panics unless the only output is within `tolerance` of each expected element, relative to that element.
#[track_caller]
fn expect(case: Case, expected: &[f32], tolerance: f32) {
    let Some(outputs) = case.run() else { return };
    let outputs = outputs.unwrap();
    let view = outputs[0].view();
    let found = view.slice::<f32>().unwrap();
    assert_eq!(found.len(), expected.len());
    for (at, (a, b)) in found.iter().zip(expected).enumerate() {
        assert!(
            a == b || (a - b).abs() <= tolerance * b.abs(),
            "[{at}] is {a:e}, not {b:e}"
        );
    }
}

#[track_caller]
fn expect_binary(
    function: Binary,
    pairs: &[(f32, f32)],
    reference: fn(f64, f64) -> f64,
    tolerance: f32,
) {
    let mut case = Case::new();
    let (left, right): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let left = case.given(&[pairs.len()], &left);
    let right = case.given(&[pairs.len()], &right);
    let y = case.b.binary(function, left, right).unwrap();
    case.output(y);
    let expected: Vec<_> = pairs
        .iter()
        .map(|&(a, b)| reference(a.into(), b.into()) as f32)
        .collect();
    expect(case, &expected, tolerance);
}

/// Positive, with any digits, and from 2^-60 to 2^60.
fn random_float(random: &mut fastrand::Rng) -> f32 {
    f32::from_bits(random.u32(67 << 23..187 << 23))
}

#[test]
fn a_power_that_a_float_can_hold_is_exact() {
    let mut pairs = Vec::new();
    for root in (-50_i32..=4096).filter(|&root| root != 0) {
        // The exponents of the root that are exact, as the base and as the result.
        let exact = || (1..=24).filter(|&times| f64::from(root).powi(times).abs() <= 16_777_216.0);
        for below in exact().filter(|&below| below == 1 || root > 0 && [2, 4, 8].contains(&below)) {
            pairs.extend(
                exact().map(|above| (root.pow(below as u32) as f32, above as f32 / below as f32)),
            );
        }
    }
    pairs.extend((-126..=127).flat_map(|times| [(2.0, times as f32), (-0.5, -times as f32)]));
    pairs.extend([
        (10.0, 10.0),
        (1.5, 15.0),
        (0.0625, -0.75),
        (2_f32.powi(100), 1.25),
    ]);
    // These are not exact, but nearer to a whole number than to any other float.
    pairs.extend([(8.0, 1.0 / 3.0), (27.0, 1.0 / 3.0), (0.1, -2.0)]);
    expect_binary(Binary::Pow, &pairs, f64::powf, 0.0);
}

#[test]
fn other_powers_are_close() {
    let mut random = fastrand::Rng::with_seed(2);
    let pairs: Vec<_> = (0..4000)
        .map(|_| (random_float(&mut random), 4.0 * random.f32() - 2.0))
        .collect();
    expect_binary(Binary::Pow, &pairs, f64::powf, f32::EPSILON);
    let steep = [
        (1.0001, 1e4),
        (0.999, -3e4),
        (1.01, 5e3),
        (0.99, 1e30),
        (1.0, 1e30),
        (3.0, 1e-30),
        (3.0, 1e9),
    ];
    expect_binary(Binary::Pow, &steep, f64::powf, 1e-5);
}

#[test]
fn quotients_and_roots_are_rounded_to_the_nearest() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut pairs: Vec<_> = (0..20_000)
        .map(|_| (random_float(&mut random), -random_float(&mut random)))
        .collect();
    pairs.extend((1..4096).flat_map(|n| [((n * n) as f32, n as f32), ((7 * n) as f32, n as f32)]));
    pairs.extend([
        (f32::MAX, f32::MAX),
        (3e38, 1.5e38),
        (f32::MAX, 0.99),
        (f32::MIN_POSITIVE, 1.0),
    ]);
    expect_binary(Binary::Div, &pairs, |a, b| a / b, 0.0);

    let mut case = Case::new();
    let squares: Vec<_> = pairs.iter().map(|pair| pair.0).collect();
    let x = case.given(&[squares.len()], &squares);
    let y = case.b.unary(Unary::Sqrt, x).unwrap();
    case.output(y);
    expect(
        case,
        &squares
            .iter()
            .map(|square| square.sqrt())
            .collect::<Vec<_>>(),
        0.0,
    );
}

const LEVELS: [f32; 6] = [7.7, -0.1, 1e-30, 1e30, -3e38, f32::MAX];

fn flat_rows(length: usize) -> Vec<f32> {
    LEVELS
        .iter()
        .flat_map(|&level| vec![level; length])
        .collect()
}

#[test]
fn the_mean_of_a_flat_row_is_its_level() {
    let mut case = Case::new();
    let x = case.given(&[LEVELS.len(), 383], &flat_rows(383));
    let y = case.b.reduce(Reduction::Mean, x, &[1]).unwrap();
    case.output(y);
    expect(case, &LEVELS, 0.0);

    let mut case = Case::new();
    let x = case.given(&[1, LEVELS.len(), 7], &flat_rows(7));
    case.apply(
        Pool {
            pooling: Pooling::Average,
            windows: vec![Window::new(7, 1, 0)],
            ceil: false,
        },
        &[x],
    );
    expect(case, &LEVELS, 1e-6);
}

#[test]
fn a_flat_row_normalises_to_zeros() {
    let mut case = Case::new();
    let x = case.given(&[LEVELS.len(), 383], &flat_rows(383));
    case.apply(
        Normalize {
            centered: true,
            epsilon: 1e-12,
        },
        &[x],
    );
    expect(case, &[0.0; LEVELS.len() * 383], 0.0);
}

#[test]
fn rows_of_any_size_normalise_alike() {
    let rows = [
        [1e-30, 2e-30, -5e-30, 0.0, 1e-30],
        [1e20, 2e20, -5e20, 0.0, 1e20],
        [3e38, 3e38, -3e38, 3e38, 1e38],
        [1e9, 1.0, 2.0, 3.0, 4.0],
        [1e6, 1e6, 1e6, 1e6 + 0.0625, 1e6],
    ];
    for centered in [false, true] {
        let mut expected = Vec::new();
        for row in rows.map(|row: [f32; 5]| row.map(f64::from)) {
            let mean = if centered {
                row.iter().sum::<f64>() / 5.0
            } else {
                0.0
            };
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 5.0;
            expected.extend(row.map(|x| ((x - mean) / variance.sqrt()) as f32));
        }
        let mut case = Case::new();
        let x = case.given(&[rows.len(), 5], rows.as_flattened());
        case.apply(
            Normalize {
                centered,
                epsilon: 0.0,
            },
            &[x],
        );
        expect(case, &expected, 1e-5);
    }
}

#[test]
fn softmax_spans_the_whole_range() {
    let mut case = Case::new();
    let x = case.given(
        &[3, 2],
        &[
            f32::MIN,
            f32::MAX,
            f32::MIN,
            f32::MIN,
            f32::NEG_INFINITY,
            f32::MIN,
        ],
    );
    case.apply(
        Softmax {
            axis: 1,
            log: false,
        },
        &[x],
    );
    expect(case, &[0.0, 1.0, 0.5, 0.5, 0.0, 1.0], 0.0);
}

#[test]
fn attention_overflows_neither_in_its_scores_nor_in_its_sums() {
    let mut case = Case::new();
    let queries = case.given(&[1, 1], &[1e25_f32]);
    let keys = case.given(&[300, 1], &[1e20_f32; 300]);
    let values = case.given(&[300, 2], [[3e38_f32, 1e-30]; 300].as_flattened());
    let scale = case.given(&[], &[1e-30_f32]);
    case.apply(
        Attention {
            scale: true,
            ..Attention::default()
        },
        &[queries, keys, values, scale],
    );
    expect(case, &[3e38, 1e-30], 1e-5);
}
