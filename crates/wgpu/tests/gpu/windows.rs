use tenure_graph::ops::{Conv, ConvTranspose, LocalNorm, Pool, Pooling, Spread, Window};
use tenure_graph::{DType, Unary};

use super::case::{Case, Lay};
use super::products::full_epilogue;

fn uneven() -> Window {
    Window {
        size: 3,
        stride: 2,
        dilation: 2,
        before: 3.into(),
        after: 1.into(),
    }
}

#[test]
fn convolutions() {
    let padded = Window::new(3, 1, 1);
    let point = Window::new(1, 1, 0);
    for (dtype, lay, image, outputs, groups, windows) in [
        (
            DType::F32,
            Lay::ChannelsLast,
            &[2, 16, 7, 9][..],
            20,
            1,
            vec![padded.clone(); 2],
        ),
        (
            DType::F32,
            Lay::Dense,
            &[1, 3, 12, 11],
            9,
            1,
            vec![Window::new(7, 2, 3), uneven()],
        ),
        (
            DType::F16,
            Lay::ChannelsLast,
            &[1, 8, 5, 5],
            8,
            1,
            vec![point.clone(); 2],
        ),
        (
            DType::F32,
            Lay::ChannelsLast,
            &[2, 8, 6, 5],
            10,
            2,
            vec![uneven(), padded.clone()],
        ),
        (
            DType::F16,
            Lay::ChannelsLast,
            &[1, 6, 6, 5],
            12,
            6,
            vec![padded.clone(); 2],
        ),
        (DType::F32, Lay::Sparse, &[2, 2, 13], 5, 1, vec![uneven()]),
        (
            DType::F32,
            Lay::Dense,
            &[1, 2, 4, 5, 6],
            4,
            1,
            vec![padded.clone(), point.clone(), uneven()],
        ),
    ] {
        let mut case = Case::new();
        let sizes = windows.iter().map(|window| window.size as usize);
        let filters: Vec<_> = [outputs, image[1] / groups]
            .into_iter()
            .chain(sizes)
            .collect();
        let x = case.random(dtype, image, lay);
        let filters = case.random(dtype, &filters, lay);
        let plain = Conv {
            groups: groups as i64,
            ..Conv::new(windows)
        };
        let sums = case.b.apply(plain.clone(), &[x, filters]).unwrap();
        let scale = case.random(dtype, &[], lay);
        let bias = case.random(dtype, &[outputs], lay);
        case.apply(
            Conv {
                epilogue: full_epilogue(Unary::Relu, dtype),
                ..plain
            },
            &[x, filters, scale, bias, sums],
        );
        case.agree();
    }
}

#[test]
fn convolution_of_an_image_of_bounded_size() {
    let mut case = Case::new();
    let x = case.random(DType::F32, &[2, 1, 9, 10], Lay::Bounded);
    let filters = case.random(DType::F32, &[8, 1, 3, 3], Lay::Dense);
    case.apply(
        Conv::new(vec![Window::new(3, 1, 0), uneven()]),
        &[x, filters],
    );
    case.agree();
}

#[test]
fn pooling() {
    for (dtype, lay, ceil) in [
        (DType::F32, Lay::ChannelsLast, true),
        (DType::F16, Lay::Bounded, false),
    ] {
        let mut case = Case::new();
        let x = case.random(dtype, &[2, 5, 8, 9], lay);
        for pooling in [Pooling::Max, Pooling::Average, Pooling::PaddedAverage] {
            case.apply(
                Pool {
                    pooling,
                    windows: vec![Window::new(3, 2, 1), uneven()],
                    ceil,
                },
                &[x],
            );
            case.apply(
                Pool {
                    pooling,
                    windows: vec![Window::new(2, 2, 0), Window::new(2, 2, 0)],
                    ceil,
                },
                &[x],
            );
        }
        case.agree();
    }
    let mut case = Case::new();
    let x = case.random(DType::I8, &[1, 3, 11], Lay::Sparse);
    case.apply(
        Pool {
            pooling: Pooling::Max,
            windows: vec![uneven()],
            ceil: false,
        },
        &[x],
    );
    case.agree();
}

#[test]
fn local_normalisation() {
    let mut case = Case::new();
    for (size, lay) in [(5, Lay::ChannelsLast), (4, Lay::Bounded)] {
        let x = case.random(DType::F32, &[2, 7, 3, 4], lay);
        case.apply(
            LocalNorm {
                size,
                bias: 1.5,
                scale: 0.3,
                power: 0.75,
            },
            &[x],
        );
    }
    case.agree();
}

#[test]
fn transposed_convolutions() {
    let down = Spread {
        size: 3,
        stride: 2,
        dilation: 1,
        before: 1.into(),
        length: 9.into(),
    };
    let across = Spread {
        size: 2,
        stride: 4,
        dilation: 6,
        before: 2.into(),
        length: 13.into(),
    };
    let channels = 8;
    let outputs = 8;
    let taps = 6;
    // Eight groups are too narrow for the tiled kernel.
    for (groups, bias, lay) in [
        (1, true, Lay::ChannelsLast),
        (2, false, Lay::Dense),
        (8, true, Lay::Sparse),
    ] {
        let mut case = Case::new();
        let image = case.random(DType::F32, &[2, channels, 5, 3], lay);
        let filters = case.random(DType::F32, &[taps * outputs, channels / groups], lay);
        let mut operands = vec![image, filters];
        if bias {
            operands.push(case.random(DType::F32, &[outputs], lay));
        }
        let op = ConvTranspose {
            spreads: vec![down.clone(), across.clone()],
            groups: groups as i64,
            bias,
        };
        case.apply(op, &operands);
        case.agree();
    }
}
