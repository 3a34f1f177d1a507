use tenure_graph::DType;
use tenure_graph::ops::Attention;

use super::array::{Array, dot, softmax};
use super::case::{Case, Lay, tolerance};

/// `spans` is empty, or has the starts and the ends.
fn attention(
    op: &Attention,
    [queries, keys, values, scale, keep, bias]: [&Array; 6],
    spans: &[&Array],
    shape: &[usize],
) -> Array {
    let last = shape.len() - 1;
    let length = keys.shape[keys.shape.len() - 2];
    let mut weights = Vec::new();
    Array::from_fn(shape, |index| {
        let mut shared = index.to_vec();
        if let Some(group) = op.group {
            shared[last - 2] /= group;
        }
        let key_at = |ends: &Array| ends.at(index).clamp(0.0, length as f64) as usize;
        let span = match spans {
            [starts, ends] => key_at(starts)..key_at(ends).max(key_at(starts)),
            _ => 0..length,
        };

        if index[last] == 0 {
            let mut scores = Vec::new();
            for key in span.clone() {
                let at = [&index[..last], &[key]].concat();
                let row = [&shared[..last - 1], &[key, 0]].concat();
                let mut score = scale.at(&[]) * dot(&queries.line(index, 1), &keys.line(&row, 1));
                if keep.at(&at) == 0.0 {
                    score = f64::from(op.fill.unwrap()) + if op.adds_fill { score } else { 0.0 };
                }
                scores.push(score + bias.at(&at));
            }
            weights = softmax(&scores);
            let is_masked = scores.iter().all(|&score| score == f64::NEG_INFINITY);
            if weights.iter().any(|weight| weight.is_nan())
                && (op.nan_as_zero || op.masked_as_zero && is_masked)
            {
                weights.fill(0.0);
            }
        }
        dot(&weights, &values.line(&shared, 2)[span])
    })
}

#[test]
fn attention_matches_the_unfused_graph() {
    let op = Attention {
        scale: true,
        fill: Some(-3.0),
        bias: true,
        ..Attention::default()
    };
    for (m, n, d, e) in [
        (1, 530, 20, 20),
        (67, 35, 17, 17),
        (7, 270, 5, 33),
        (5, 3, 390, 260),
        (2, 3, 530, 520),
        (9, 3, 530, 520),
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
                &[],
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
            ..Attention::default()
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
            &[],
            &[m, 3],
        );
        assert_eq!(expected.at(&[0, 0]).is_nan(), !nan_as_zero);
        case.run(op).unwrap().assert_close(&expected, 1e-5);
    }
}

#[test]
fn grouped_heads_meet_their_spans_of_keys() {
    let n = 210;
    let d = 20;
    for (m, group) in [(1, 3), (2, 4), (1, 34), (45, 3), (70, 1)] {
        let op = Attention {
            scale: true,
            fill: Some(-2.0),
            adds_fill: true,
            bias: true,
            starts: true,
            ends: true,
            group: Some(group),
            ..Attention::default()
        };
        let shape = [2, 2 * group, m, d];
        let mut case = Case::new();
        let queries = case.random(DType::F32, &shape, Lay::HeadsTogether);
        let keys = case.random(DType::F32, &[2, 2, n, d], Lay::Dense);
        let values = case.random(DType::F32, &[2, 2, n, d], Lay::HeadsTogether);
        let scale = case.random(DType::F32, &[], Lay::Dense);
        let keep = case.random(DType::Bool, &[2, 1, 1, n], Lay::Dense);
        let bias = case.random(DType::F32, &[2 * group, 1, n], Lay::Dense);
        // The first item's spans slide past both ends of the keys, and the second's are long.
        let starts = Array::from_fn(&[2, 1, m, 1], |at| (at[2] * 4 * (1 - at[0])) as f64 - 20.0);
        let ends = Array::from_fn(&[2, 1, m, 1], |at| (at[2] * 4 + at[0] * 150) as f64);
        case.operand(DType::I32, &starts, Lay::Dense);
        case.operand(DType::I32, &ends, Lay::Dense);

        let operands = [&queries, &keys, &values, &scale, &keep, &bias];
        let expected = attention(&op, operands, &[&starts, &ends], &shape);
        case.run(op).unwrap().assert_close(&expected, 1e-5);
    }
}

#[test]
fn a_hidden_block_is_skipped_only_where_that_changes_nothing() {
    let m = 20;
    let n = 300;
    let scale = Array::new(&[], &[0.5]);
    let keep = Array::from_fn(&[m, n], |at| (at[1] < at[0] * 4).into());
    let bias = Array::new(&[], &[0.0]);
    let plain = |at: &[usize]| ((at[0] * 7 + at[1] * 3) % 5) as f64 - 1.5;
    // Each has one odd element in a key or a value that the mask hides from every query.
    let oddities = [
        (1.0, 1.0),
        (1e6, 1.0),
        (f64::NAN, 1.0),
        (1.0, f64::INFINITY),
    ];
    for (key, value) in oddities {
        for fill in [f32::NEG_INFINITY, -1000.0] {
            let op = Attention {
                scale: true,
                fill: Some(fill),
                adds_fill: true,
                bias: true,
                masked_as_zero: true,
                ..Attention::default()
            };
            let mut case = Case::new();
            let queries = Array::from_fn(&[m, 4], plain);
            let keys = Array::from_fn(&[n, 4], |at| if at == [250, 1] { key } else { plain(at) });
            let values =
                Array::from_fn(&[n, 4], |at| if at == [250, 1] { value } else { plain(at) });
            for operand in [&queries, &keys, &values, &scale] {
                case.operand(DType::F32, operand, Lay::Dense);
            }
            case.operand(DType::Bool, &keep, Lay::Dense);
            case.operand(DType::F32, &bias, Lay::Dense);

            let operands = [&queries, &keys, &values, &scale, &keep, &bias];
            let expected = attention(&op, operands, &[], &[m, 4]);
            case.run(op).unwrap().assert_close(&expected, 1e-5);
        }
    }
}
