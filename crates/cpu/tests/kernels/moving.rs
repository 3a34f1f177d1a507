use tenure_graph::ops::{Concat, Duplicate, Gather, GatherNd, Iota, NonZero, ScatterNd};
use tenure_graph::{Binary, DType};

use super::array::Array;
use super::case::{Case, Lay};
use tenure_backend::Fault;

fn types_and_lays() -> impl Iterator<Item = (DType, Lay)> {
    let lays = [Lay::Dense, Lay::ChannelsLast, Lay::Sparse];
    [DType::Bool, DType::BF16, DType::F32, DType::I64]
        .into_iter()
        .flat_map(move |dtype| lays.map(|lay| (dtype, lay)))
}

#[test]
fn copies_and_concatenations_match() {
    for ((dtype, lay), axis) in
        types_and_lays().flat_map(|case| (0..3).map(move |axis| (case, axis)))
    {
        let mut case = Case::new();
        let mut shape = [3, 4, 23];
        let first = case.random(dtype, &shape, lay);
        assert_eq!(case.run(Duplicate::Dense).unwrap(), first);
        let [_, last] = [0, 1].map(|length| {
            shape[axis] = length;
            case.random(dtype, &shape, Lay::Dense)
        });
        shape[axis] += first.shape[axis];
        let expected = Array::from_fn(&shape, |at| {
            if at[axis] < first.shape[axis] {
                first.at(at)
            } else {
                last.at(at)
            }
        });
        assert_eq!(case.run(Concat { axis }).unwrap(), expected);
    }
}

#[test]
fn gathers_match_and_count_from_the_end() {
    let indices = Array::from_fn(&[41], |at| (at[0] % 6) as f64 - 3.0);
    for ((dtype, lay), axis) in
        types_and_lays().flat_map(|case| (0..3).map(move |axis| (case, axis)))
    {
        let mut case = Case::new();
        let mut shape = [3; 3];
        let data = case.random(dtype, &shape, lay);
        case.operand(DType::I32, &indices, lay);
        shape[axis] = 41;
        let expected = Array::from_fn(&shape, |at| {
            data.line(at, 3 - axis)[indices.values[at[axis]].rem_euclid(3.0) as usize]
        });
        assert_eq!(case.run(Gather { axis }).unwrap(), expected);
    }
}

#[test]
fn coordinates_gather_within_each_batch() {
    let mut case = Case::new();
    let data = case.random(DType::F32, &[2, 3, 4, 5], Lay::Sparse);
    case.operand(
        DType::I64,
        &Array::new(&[2, 2], &[1.0, -1.0, 2.0, 0.0]),
        Lay::Dense,
    );
    let expected = Array::from_fn(&[2, 5], |at| {
        data.at(&[at[0], [1, 2][at[0]], [3, 0][at[0]], at[1]])
    });
    assert_eq!(case.run(GatherNd { batch_axes: 1 }).unwrap(), expected);
}

#[test]
fn updates_apply_in_order() {
    for (combine, expected) in [
        (None, [3.0, 4.0, 0.0, 1.0, 5.0, 6.0]),
        (Some(Binary::Add), [3.0, 5.0, 0.0, 1.0, 6.0, 9.0]),
    ] {
        let mut case = Case::new();
        case.operand(
            DType::I16,
            &Array::from_fn(&[3, 2], |at| at[1] as f64),
            Lay::Dense,
        );
        case.operand(
            DType::I64,
            &Array::new(&[3, 1], &[2.0, 0.0, -1.0]),
            Lay::Dense,
        );
        case.operand(
            DType::I16,
            &Array::new(&[3, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
            Lay::Transposed,
        );
        assert_eq!(case.run(ScatterNd { combine }).unwrap().values, expected);
    }
}

#[test]
fn an_index_out_of_range_is_an_error() {
    for index in [3, -4, i64::MIN] {
        let mut case = Case::new();
        case.random(DType::F32, &[3], Lay::Dense);
        case.operand(
            DType::I64,
            &Array::new(&[1, 1], &[index as f64]),
            Lay::Dense,
        );
        let refuses = |result| matches!(result, Err(Fault::IndexOutOfRange { index: found, length: 3 }) if found == index);
        assert!(
            refuses(case.run(Gather { axis: 0 })) && refuses(case.run(GatherNd { batch_axes: 0 }))
        );
        case.random(DType::F32, &[1], Lay::Dense);
        assert!(refuses(case.run(ScatterNd { combine: None })));
    }
}

#[test]
fn coordinates_of_what_is_not_zero() {
    let mut case = Case::new();
    assert_eq!(
        case.run(Iota { length: 3.into() }).unwrap().values,
        [0.0, 1.0, 2.0]
    );
    case.operand(
        DType::F32,
        &Array::new(&[2, 3], &[0.0, 2.0, -0.0, f64::NAN, 0.0, 1.0]),
        Lay::Transposed,
    );
    assert_eq!(
        case.run(NonZero { count: 3.into() }).unwrap().values,
        [0.0, 1.0, 1.0, 1.0, 0.0, 2.0]
    );
}
