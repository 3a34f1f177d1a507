use tenure_graph::DType::{self, F32, I8, I32, U8};
use tenure_graph::ops::{
    Arithmetic, ByteRange, Factor, IntegerBinary, IntegerConv, IntegerMatMul, IntegerPool,
    MapBytes, Pool, Pooling, Quantize, Requantize, Requantizing, SumBytes, Window,
};
use tenure_graph::{Binary, Dim};

use super::array::{Array, dot, indices};
use super::case::{Case, Lay};
use super::windows::{convolved, pooled, window};

/// Adds an operand in which half of the bytes are at the ends of their range, where a product could saturate.
fn bytes(case: &mut Case, dtype: DType, shape: &[usize], lay: Lay) -> Array {
    let (least, most) = dtype.integer_range().unwrap();
    let mut random = fastrand::Rng::with_seed(shape.iter().product::<usize>() as u64);
    let array = Array::from_fn(shape, |_| {
        random.i64(least - 128..most + 128).clamp(least, most) as f64
    });
    case.operand(dtype, &array, lay);
    array
}

#[test]
fn integer_products_are_exact() {
    let sizes = [
        (1, 1, 1),
        (7, 389, 19),
        (147, 6, 32),
        (2, 0, 3),
        (9, 10, 100),
    ];
    let forms = [
        (U8, I8, Lay::Dense, 1),
        (I8, U8, Lay::Transposed, 2),
        (I8, I8, Lay::Sparse, 1),
        (U8, U8, Lay::Dense, 1),
    ];
    for ((m, k, n), (left, right, lay, layers)) in sizes
        .into_iter()
        .flat_map(|size| forms.map(|form| (size, form)))
    {
        let mut case = Case::new();
        let a = bytes(&mut case, left, &[2, m, k], lay);
        let b = bytes(&mut case, right, &[layers, k, n], lay);
        let a_zero = bytes(&mut case, left, &[m, 1], Lay::Dense);
        let b_zero = bytes(
            &mut case,
            right,
            &[if left == right { 2 } else { 1 }, 1, n],
            lay,
        );
        let expected = Array::from_fn(&[2, m, n], |at| {
            let less =
                |line: Vec<f64>, zero: f64| line.iter().map(|byte| byte - zero).collect::<Vec<_>>();
            dot(
                &less(a.line(at, 1), a_zero.at(at)),
                &less(b.line(at, 2), b_zero.at(at)),
            )
        });
        for packs in [false, k > 0] {
            case.run_packing(IntegerMatMul.into(), packs)
                .unwrap()
                .assert_close(&expected, 0.0);
        }
        let [scale, bias] = [(); 2].map(|()| case.random(DType::F32, &[n], lay));
        let expected = Array::from_fn(&expected.shape, |at| {
            expected.at(at) * scale.at(at) + bias.at(at)
        });
        for packs in [false, k > 0] {
            case.run_packing(IntegerMatMul.into(), packs)
                .unwrap()
                .assert_close(&expected, 1e-6);
        }
    }
}

#[test]
fn quantising_rounds_ties_to_even_and_saturates() {
    let mut x = Array::from_fn(&[1103], |at| (at[0] as f64 - 600.0) / 8.0);
    x.values[..2].copy_from_slice(&[f64::INFINITY, -1e30]);
    for (dtype, zero, lay) in [
        (DType::U8, 131.0, Lay::Dense),
        (DType::I8, -7.0, Lay::Sparse),
    ] {
        let mut case = Case::new();
        case.operand(DType::F32, &x, lay);
        case.operand(DType::F32, &Array::new(&[], &[0.25]), lay);
        case.operand(dtype, &Array::new(&[], &[zero]), lay);
        let (least, most) = dtype.integer_range().unwrap();
        let byte = |at: &[usize]| {
            ((x.at(at) * 4.0).round_ties_even() + zero).clamp(least as f64, most as f64)
        };
        case.run(Quantize)
            .unwrap()
            .assert_close(&Array::from_fn(&x.shape, byte), 0.0);
    }
}

/// `x` times a factor, rounded as each kind of factor says, from the definitions.
fn scaled(x: f64, factor: Factor) -> f64 {
    match factor {
        Factor::Real(factor) => (x as f32 * factor).round_ties_even().into(),
        Factor::Fixed(fixed) => fixed_product(x, fixed.multiplier().into(), fixed.shift()),
    }
}

fn fixed_product(x: f64, multiplier: i128, shift: i32) -> f64 {
    let product = ((x as i128) << shift.max(0)) * multiplier;
    let nudge = if product >= 0 { 1 << 30 } else { 1 - (1 << 30) };
    let high = (product + nudge) / (1 << 31);
    (high as f64 / 2_f64.powi((-shift).max(0))).round()
}

fn in_range(steps: f64, range: ByteRange) -> f64 {
    (steps + f64::from(range.zero)).clamp(range.least.into(), range.most.into())
}

/// A range with an odd zero point, which does not reach the ends of its type.
fn narrow_range(dtype: DType) -> ByteRange {
    let full = ByteRange::full(dtype, 0);
    ByteRange {
        dtype,
        zero: full.least + 101,
        least: full.least + 3,
        most: full.most - 2,
    }
}

/// Adds the operands that take `sums` to bytes along `axis`, and returns those bytes.
fn requantized(
    case: &mut Case,
    sums: &Array,
    axis: usize,
    how: Requantizing,
    dtype: DType,
) -> Array {
    let channels = sums.shape[axis];
    let largest = sums
        .values
        .iter()
        .fold(1.0_f64, |most, sum| most.max(sum.abs()));
    let factor = |channel: usize| Factor::new((50.0 + 31.0 * (channel % 7) as f64) / largest, how);
    let part = |at: &[usize]| match factor(at[0]) {
        Factor::Real(factor) => f64::from(factor),
        Factor::Fixed(fixed) => [fixed.multiplier(), fixed.shift()][at[1]].into(),
    };
    match how {
        Requantizing::Real => case.operand(F32, &Array::from_fn(&[channels], part), Lay::Dense),
        Requantizing::Fixed => case.operand(I32, &Array::from_fn(&[channels, 2], part), Lay::Dense),
    }
    let bias = Array::from_fn(&[channels], |at| {
        ((at[0] % 5) as f64 * largest / 16.0).floor()
    });
    case.operand(I32, &bias, Lay::Dense);
    let range = narrow_range(dtype);
    let limits = [range.zero, range.least, range.most].map(f64::from);
    case.operand(dtype, &Array::new(&[3], &limits), Lay::Sparse);
    Array::from_fn(&sums.shape, |at| {
        let sum = sums.at(at) + bias.values[at[axis]];
        in_range(scaled(sum, factor(at[axis])), range)
    })
}

#[test]
fn integer_convolutions_are_exact() {
    let same = window(3, 1, 1, 1, 1);
    let halving = window(3, 2, 1, 0, 1);
    let point = window(1, 1, 1, 0, 0);
    // The image, the output channels, the groups and the windows.
    let shapes: [(&[usize], usize, usize, Vec<Window>); 15] = [
        (&[1, 10, 3, 9], 4, 2, vec![same.clone(); 2]),
        (&[1, 34, 9], 4, 2, vec![window(3, 2, 2, 3, 2)]),
        (&[2, 3, 5, 141], 5, 1, vec![window(3, 2, 1, 1, 1); 2]),
        (&[1, 6, 150], 4, 2, vec![window(3, 1, 2, 3, 1)]),
        (&[2, 19, 5, 3], 35, 1, vec![point.clone(); 2]),
        (&[1, 8, 13, 12], 16, 1, vec![point.clone(); 2]),
        (&[1, 3, 9, 11], 7, 1, vec![halving.clone(); 2]),
        (&[2, 9, 4, 5], 17, 1, vec![same.clone(); 2]),
        (&[1, 18, 11], 6, 2, vec![window(4, 3, 2, 7, 5)]),
        (&[1, 6, 3, 2], 4, 2, vec![point.clone(); 2]),
        (
            &[1, 2, 3, 4, 3],
            3,
            1,
            vec![halving.clone(), same.clone(), point],
        ),
        (&[2, 19, 5, 7], 19, 19, vec![same.clone(); 2]),
        (
            &[1, 16, 9, 41],
            16,
            16,
            vec![halving.clone(), window(5, 2, 2, 6, 3)],
        ),
        (&[1, 5, 23], 15, 5, vec![window(4, 1, 3, 11, 0)]),
        (&[1, 3, 3, 4, 3], 3, 3, vec![halving, same.clone(), same]),
    ];
    let forms = [
        (U8, I8, Lay::ChannelsLast, Some(Requantizing::Real)),
        (I8, I8, Lay::ChannelsLast, Some(Requantizing::Fixed)),
        (I8, U8, Lay::ChannelsLast, None),
        (U8, I8, Lay::Sparse, None),
        (U8, U8, Lay::Dense, None),
    ];
    for (image, outputs, groups, windows) in shapes {
        for form in forms {
            check_integer_convolution(image, outputs, groups, &windows, form);
        }
    }
}

pub fn check_integer_convolution(
    image: &[usize],
    outputs: usize,
    groups: usize,
    windows: &[Window],
    (dtype, filter_type, lay, requantizing): (DType, DType, Lay, Option<Requantizing>),
) {
    let mut filter_shape = vec![outputs, image[1] / groups];
    filter_shape.extend(windows.iter().map(|window| window.size as usize));
    let mut case = Case::new();
    let x = bytes(&mut case, dtype, image, lay);
    let filters = if requantizing == Some(Requantizing::Real) {
        // As large as the product of bytes can take without saturating.
        let weight = |at: &[usize]| {
            if at[0].is_multiple_of(2) {
                64.0
            } else {
                at[1] as f64 - 64.0
            }
        };
        let filters = Array::from_fn(&filter_shape, weight);
        case.operand(I8, &filters, lay);
        filters
    } else {
        bytes(&mut case, filter_type, &filter_shape, lay)
    };
    case.operand(dtype, &Array::new(&[], &[77.0]), lay);
    let zeros = if requantizing.is_some() {
        case.operand(I8, &Array::new(&[], &[0.0]), lay);
        Array::new(&[1], &[0.0])
    } else {
        bytes(&mut case, filter_type, &[outputs], lay)
    };

    let x = Array::from_fn(image, |at| x.at(at) - 77.0);
    let filters = Array::from_fn(&filter_shape, |at| filters.at(at) - zeros.at(&at[..1]));
    let mut expected = convolved(&x, &filters, windows, groups);
    if let Some(how) = requantizing {
        expected = requantized(&mut case, &expected, 1, how, dtype);
    }
    let op = IntegerConv {
        windows: windows.to_vec(),
        groups: groups as i64,
    };
    case.run(op).unwrap().assert_close(&expected, 0.0);
}

#[test]
fn integer_products_requantise_exactly_however_deep() {
    for (depth, how, packs) in [
        (37, Requantizing::Real, true),
        (37, Requantizing::Fixed, false),
        (16_391, Requantizing::Fixed, true),
        (16_391, Requantizing::Real, false),
    ] {
        let columns = if depth < 100 { 85 } else { 2 };
        let mut case = Case::new();
        let a = bytes(&mut case, I8, &[3, depth], Lay::Dense);
        let b = bytes(&mut case, U8, &[depth, columns], Lay::Dense);
        case.operand(I8, &Array::new(&[], &[-5.0]), Lay::Dense);
        case.operand(U8, &Array::new(&[], &[120.0]), Lay::Dense);
        let sums = Array::from_fn(&[3, columns], |at| {
            let pairs = a.line(at, 1).into_iter().zip(b.line(at, 2));
            pairs.map(|(a, b)| (a + 5.0) * (b - 120.0)).sum()
        });
        let expected = requantized(&mut case, &sums, 1, how, U8);
        let found = case.run_packing(IntegerMatMul.into(), packs).unwrap();
        found.assert_close(&expected, 0.0);
    }
}

#[test]
fn a_sum_of_zero_times_an_infinite_factor_is_the_least_byte_in_every_row() {
    let mut case = Case::new();
    case.operand(U8, &Array::from_fn(&[7, 16], |_| 7.0), Lay::Dense);
    bytes(&mut case, I8, &[16, 16], Lay::Dense);
    case.operand(U8, &Array::new(&[], &[7.0]), Lay::Dense);
    case.operand(I8, &Array::new(&[], &[0.0]), Lay::Dense);
    case.operand(F32, &Array::from_fn(&[16], |_| f64::INFINITY), Lay::Dense);
    case.operand(I32, &Array::from_fn(&[16], |_| 0.0), Lay::Dense);
    case.operand(U8, &Array::new(&[3], &[7.0, 3.0, 250.0]), Lay::Dense);
    for packs in [false, true] {
        let found = case.run_packing(IntegerMatMul.into(), packs).unwrap();
        found.assert_close(&Array::from_fn(&[7, 16], |_| 3.0), 0.0);
    }
}

#[test]
fn sums_and_products_of_bytes_are_exact() {
    for how in [Requantizing::Real, Requantizing::Fixed] {
        for (function, to, other) in [
            (Binary::Add, 0.5, [2, 19, 3, 5]),
            (Binary::Sub, 0.31, [1, 19, 1, 1]),
            (Binary::Mul, 7.3, [2, 1, 3, 5]),
        ] {
            let mut case = Case::new();
            let a = bytes(&mut case, I8, &[2, 19, 3, 5], Lay::ChannelsLast);
            let b = bytes(&mut case, U8, &other, Lay::Dense);
            let arithmetic = Arithmetic::new(function, [0.25, 0.37], to, how).unwrap();
            let range = narrow_range(I8);
            let steps = |a: f64, b: f64| match arithmetic {
                Arithmetic::RealSum([p, q]) => {
                    (a as f32 * p + b as f32 * q).round_ties_even().into()
                }
                Arithmetic::FixedSum {
                    terms,
                    subtracts,
                    factor,
                } => {
                    let a = scaled(a * 1_048_576.0, Factor::Fixed(terms[0]));
                    let b = scaled(b * 1_048_576.0, Factor::Fixed(terms[1]));
                    scaled(if subtracts { a - b } else { a + b }, Factor::Fixed(factor))
                }
                Arithmetic::Product(factor) => scaled(a * b, factor),
            };
            let element = |at: &[usize]| in_range(steps(a.at(at) + 9.0, b.at(at) - 130.0), range);
            let op = IntegerBinary {
                arithmetic,
                zeros: [-9, 130],
                range,
            };
            let expected = Array::from_fn(&a.shape, element);
            case.run(op).unwrap().assert_close(&expected, 0.0);
        }
    }
}

#[test]
fn tables_and_requantising_are_exact() {
    for (from, to, lay) in [(I8, U8, Lay::ChannelsLast), (U8, I8, Lay::Sparse)] {
        let mut case = Case::new();
        let x = bytes(&mut case, from, &[2, 7, 23], lay);
        for how in [Requantizing::Real, Requantizing::Fixed] {
            let op = Requantize {
                zero: 11,
                factor: Factor::new(1.5, how),
                range: narrow_range(to),
            };
            let element = |at: &[usize]| in_range(scaled(x.at(at) - 11.0, op.factor), op.range);
            let expected = Array::from_fn(&x.shape, element);
            case.run(op).unwrap().assert_close(&expected, 0.0);
        }

        let table = bytes(&mut case, to, &[256], lay);
        let least = from.integer_range().unwrap().0 as f64;
        let expected = Array::from_fn(&x.shape, |at| table.values[(x.at(at) - least) as usize]);
        case.run(MapBytes).unwrap().assert_close(&expected, 0.0);
    }
}

#[test]
fn means_of_bytes_are_exact() {
    for (dtype, lay, shape) in [
        (I8, Lay::ChannelsLast, [2, 19, 1, 1]),
        (U8, Lay::Dense, [2, 19, 1, 1]),
        (I8, Lay::Sparse, [1, 19, 1, 7]),
    ] {
        let mut case = Case::new();
        let x = bytes(&mut case, dtype, &[2, 19, 3, 7], lay);
        let sums = Array::from_fn(&shape, |at| {
            let is_kept =
                |index: &Vec<usize>| (0..4).all(|axis| shape[axis] == 1 || index[axis] == at[axis]);
            indices(&x.shape)
                .filter(is_kept)
                .map(|index| x.at(&index))
                .sum()
        });
        let op = SumBytes {
            shape: shape.map(Dim::from).into_iter().collect(),
        };
        case.run(op).unwrap().assert_close(&sums, 0.0);

        let mut case = Case::new();
        case.operand(I32, &sums, lay);
        case.operand(DType::I64, &Array::new(&[], &[21.0]), lay);
        let range = narrow_range(dtype);
        let real = |sum: f64| f64::from((sum as f32 * 0.75 / 21.0).round_ties_even());
        // 21 has four binary digits after its first.
        let fixed = |sum: f64| fixed_product(sum, (3 << 29 << 4) / 21, -4);
        for (how, mean) in [
            (Requantizing::Real, &real as &dyn Fn(f64) -> f64),
            (Requantizing::Fixed, &fixed),
        ] {
            let factor = Factor::new(0.75, how);
            let expected = Array::from_fn(&shape, |at| in_range(mean(sums.at(at) - 63.0), range));
            let op = Requantize {
                zero: 3,
                factor,
                range,
            };
            case.run(op).unwrap().assert_close(&expected, 0.0);
        }
    }
}

#[test]
fn pools_of_bytes_are_exact() {
    for pooling in [Pooling::Max, Pooling::Average, Pooling::PaddedAverage] {
        for (dtype, lay, how) in [
            (I8, Lay::ChannelsLast, Requantizing::Fixed),
            (U8, Lay::Dense, Requantizing::Real),
        ] {
            let mut case = Case::new();
            let x = bytes(&mut case, dtype, &[2, 19, 6, 7], lay);
            let pool = Pool {
                pooling,
                windows: vec![window(3, 2, 1, 1, 0), window(2, 2, 2, 0, 1)],
                ceil: true,
            };
            let steps = pooled(&Array::from_fn(&x.shape, |at| x.at(at) - 5.0), &pool);
            let range = narrow_range(dtype);
            let element = |at: &[usize]| match how {
                Requantizing::Real => in_range(steps.at(at).round_ties_even(), range),
                Requantizing::Fixed => in_range((steps.at(at) + 5.0).round() - 5.0, range),
            };
            let op = IntegerPool {
                pool,
                zero: 5,
                factor: Factor::new(1.0, how),
                range,
            };
            let expected = Array::from_fn(&steps.shape, element);
            case.run(op).unwrap().assert_close(&expected, 0.0);
        }
    }
}
