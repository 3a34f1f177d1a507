use tenure_backend::{Error, Fault};
use tenure_graph::DType;
use tenure_graph::ops::{CumSum, Normalize, Reduction, Softmax, TopK};

use super::case::{Case, Lay};

#[test]
fn reductions() {
    use Reduction::*;
    for (dtype, lay, axes) in [
        (DType::F32, Lay::Dense, &[2][..]),
        (DType::F16, Lay::ChannelsLast, &[0, 2]),
        (DType::I8, Lay::Sparse, &[0, 1, 2]),
        (DType::I64, Lay::Bounded, &[1]),
    ] {
        let mut case = Case::new();
        let x = case.random(dtype, &[3, 7, 301], lay);
        for reduction in [Sum, Mean, Product, Min, Max, Count] {
            let y = case.b.reduce(reduction, x, axes).unwrap();
            case.output(y);
        }
        case.agree();
    }
}

#[test]
fn rows_that_are_empty_or_not_finite() {
    let mut case = Case::new();
    let infinity = f32::INFINITY;
    let nan = f32::NAN;
    let odd = case.given(
        &[4, 3],
        &[
            1.0, nan, 2.0, -infinity, -infinity, -infinity, 0.0, -infinity, -0.0, 3.0, infinity,
            1.0,
        ],
    );
    let empty = case.random(DType::F32, &[3, 0], Lay::Dense);
    for reduction in [
        Reduction::Sum,
        Reduction::Mean,
        Reduction::Min,
        Reduction::Max,
    ] {
        for x in [odd, empty] {
            let y = case.b.reduce(reduction, x, &[1]).unwrap();
            case.output(y);
        }
    }
    for flag in [false, true] {
        case.apply(Softmax { axis: 1, log: flag }, &[odd]);
        case.apply(
            TopK {
                count: 3.into(),
                largest: flag,
            },
            &[odd],
        );
    }
    case.agree();
}

#[test]
fn softmax_and_normalisation() {
    for (dtype, lay, length) in [
        (DType::F32, Lay::Dense, 1100),
        (DType::F16, Lay::Dense, 5),
        (DType::BF16, Lay::Bounded, 70),
    ] {
        let mut case = Case::new();
        for flag in [false, true] {
            let x = case.random(dtype, &[3, 2, length], lay);
            let y = case.random(dtype, &[3, 2, length], lay);
            let scale = case.random(dtype, &[length], lay);
            let bias = case.random(dtype, &[length], lay);
            case.apply(
                Softmax {
                    axis: if flag { 0 } else { 2 },
                    log: flag,
                },
                &[x],
            );
            case.apply(
                Normalize {
                    centered: flag,
                    epsilon: 1e-5,
                },
                &[y, scale, bias][..if flag { 3 } else { 1 }],
            );
        }
        case.agree();
    }
}

#[test]
fn rankings_and_running_sums() {
    for (dtype, lay) in [
        (DType::F32, Lay::Transposed),
        (DType::I64, Lay::Bounded),
        (DType::U8, Lay::Sparse),
    ] {
        let mut case = Case::new();
        let x = case.random(dtype, &[37, 203], lay);
        for (flag, count) in [(true, 1), (false, 30)] {
            case.apply(
                TopK {
                    count: count.into(),
                    largest: flag,
                },
                &[x],
            );
            case.apply(
                CumSum {
                    axis: flag.into(),
                    exclusive: flag,
                },
                &[x],
            );
        }
        case.agree();
    }
}

#[test]
fn a_very_long_loop_is_right_or_fails() {
    let mut case = Case::new();
    let length = 256 * 70_000;
    let one = case.given(&[1], &[1_i32]);
    let ones = case.b.broadcast(one, [length]).unwrap();
    let sum = case.b.reduce(Reduction::Sum, ones, &[0]).unwrap();
    case.output(sum);
    match case.run() {
        Some(Ok(outputs)) => assert_eq!(outputs[0].view().slice(), Some(&[length][..])),
        Some(Err(Error::Kernel {
            fault: Fault::Other(reason),
            ..
        })) => {
            assert!(reason.contains("cut a loop short"))
        }
        Some(Err(other)) => panic!("{other}"),
        None => {}
    }
}

#[test]
fn a_log_probability_near_zero_keeps_its_digits() {
    let mut case = Case::new();
    let x = case.given(&[2, 3], &[0.0_f32, -18.0, -18.0, 5.0, 5.0, -9.0]);
    case.apply(Softmax { axis: 1, log: true }, &[x]);
    case.agree_each(0.0);
}
