use tenure_graph::DType;
use tenure_graph::ops::{IntegerMatMul, Quantize};

use super::array::{Array, dot};
use super::case::{Case, Lay};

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
    use DType::{I8, U8};
    let sizes = [(1, 1, 1), (7, 389, 19), (147, 6, 32), (2, 0, 3)];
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
        case.run(IntegerMatMul)
            .unwrap()
            .assert_close(&expected, 1e-6);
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
