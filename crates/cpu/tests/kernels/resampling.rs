use tenure_graph::DType;
use tenure_graph::ops::Resample;

use super::array::{Array, indices};
use super::case::{Case, Lay, tolerance};

/// Resamples the last two axes of an image, at positions that pass both ends.
fn check(dtype: DType, lay: Lay, taps: usize, has_fill: bool, channels: usize) {
    let mut case = Case::new();
    let weighted = taps > 1;
    let x = case.random(dtype, &[1, channels, 4, 9], lay);
    let fill = has_fill.then(|| case.random(dtype, &[], lay).values[0]);
    let tables = [(5, 6), (261, 11)].map(|(length, period)| {
        let positions = Array::from_fn(&[length, taps], |at| {
            ((7 * at[0] + at[1]) % period) as f64 - 1.0
        });
        case.operand(DType::I64, &positions, lay);
        (
            positions,
            if weighted {
                case.random(DType::F32, &[length, taps], lay)
            } else {
                Array::new(&[], &[1.0])
            },
        )
    });
    let expected = Array::from_fn(&[1, channels, 5, 261], |at| {
        let term = |tap: Vec<usize>| {
            let mut source = at.to_vec();
            let mut weight = 1.0;
            for (axis, (positions, weights)) in (2..).zip(&tables) {
                let wanted = positions.at(&[at[axis], tap[axis - 2]]);
                source[axis] = (wanted as usize).min(x.shape[axis] - 1);
                weight *= weights.at(&[at[axis], tap[axis - 2]]);
                if has_fill && source[axis] as f64 != wanted {
                    return None;
                }
            }
            Some(weight * x.at(&source))
        };
        indices(&[taps, taps])
            .map(term)
            .sum::<Option<f64>>()
            .or(fill)
            .unwrap()
    });
    let found = case
        .run(Resample {
            axes: vec![2, 3],
            weighted,
            fill: has_fill,
            localities: Vec::new(),
        })
        .unwrap();
    found.assert_close(
        &expected,
        if weighted {
            tolerance(dtype).max(1e-6)
        } else {
            0.0
        },
    );
}

#[test]
fn one_tap_copies() {
    for (dtype, lay) in [
        (DType::U8, Lay::Dense),
        (DType::F16, Lay::ChannelsLast),
        (DType::F32, Lay::Sparse),
        (DType::I64, Lay::Transposed),
    ] {
        check(dtype, lay, 1, false, 3);
        check(dtype, lay, 1, true, 3);
    }
}

#[test]
fn several_taps_interpolate() {
    for (dtype, lay) in [
        (DType::F32, Lay::Dense),
        (DType::F32, Lay::ChannelsLast),
        (DType::BF16, Lay::Sparse),
        (DType::F64, Lay::Transposed),
    ] {
        check(dtype, lay, 3, false, 3);
        check(dtype, lay, 2, true, 3);
    }
}

#[test]
fn pixels_of_every_width_are_blended() {
    for channels in [5, 11, 21] {
        check(DType::F32, Lay::ChannelsLast, 2, false, channels);
    }
}
