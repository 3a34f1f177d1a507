//! Shapes, layouts and errors, through the builder.

use ctx_arena::{Context, Mode};
use tenure_graph::ops::{Conv, Cut, Window};
use tenure_graph::{Builder, DType, Dim, Error, Graph, Next, Refusal, shape, topological_order};

#[test]
fn errors_show_the_shapes() {
    let mut b = Builder::new("g");
    let x = b.input("x", DType::F32, [2, 3]).unwrap();
    let y = b.input("y", DType::F32, [4, 5]).unwrap();
    b.label("layer");
    assert_eq!(
        b.matmul(x, y).unwrap_err().to_string(),
        "node `layer`: MatMul of f32[2, 3], f32[4, 5]: the inner lengths differ: 3 must equal 4"
    );
    assert!(
        b.add(x, y)
            .unwrap_err()
            .to_string()
            .contains("Add of f32[2, 3], f32[4, 5]")
    );
    assert_eq!(
        b.input("x", DType::F32, [1]),
        Err(Error::DuplicateName("x".into()))
    );
    assert!(
        b.input("huge", DType::F32, [1_i64 << 32, 1 << 32])
            .unwrap_err()
            .to_string()
            .contains("`huge`")
    );
}

#[test]
fn views_compose_and_a_reshape_copies_only_when_it_must() {
    let mut b = Builder::new("g");
    let seq = b.symbol("seq");
    let x = b.input("x", DType::F32, shape![&seq, 24]).unwrap();
    let part = b.slice(x, 1, Cut::range(8, 16)).unwrap();
    let heads = b.reshape(part, shape![&seq, 2, 4]).unwrap();
    let swapped = b.transpose(heads, &[1, 0, 2]).unwrap();
    let flat = b.reshape(swapped, shape![&seq * 8]).unwrap();

    let layout = b.value(swapped).layout();
    assert_eq!(
        (b.value(swapped).root().id(), layout.offset, layout.strides),
        (x, 8.into(), shape![4, 24, 1])
    );
    assert!(b.value(flat).is_root());
}

#[test]
fn shape_arithmetic_is_symbolic_and_implied_relations_are_kept() {
    let mut b = Builder::new("g");
    let past = b.symbol("past");
    let seq = b.symbol("seq");
    let total = b.symbol("total");
    let lengths = b
        .tensor_of(
            &[past.clone(), seq.clone()],
            tenure_graph::TensorType::new(DType::I64, [2]),
        )
        .unwrap();
    let sum = b
        .reduce(tenure_graph::ops::Reduction::Sum, lengths, &[0])
        .unwrap();
    let sum = b.dims_of(sum).unwrap();
    assert_eq!(sum, [past + seq]);

    let mask = b.input("mask", DType::F32, [total]).unwrap();
    b.reshape(mask, sum).unwrap();
    let graph = b.finish();
    assert_eq!(
        graph.requirements().next().unwrap().1.to_string(),
        "total must equal past + seq"
    );
}

#[test]
fn images_stay_channels_last_between_convolutions() {
    let mut b = Builder::new("g");
    let x = b.input("x", DType::F32, [1, 3, 9, 9]).unwrap();
    let w = b.weight("w", [4, 3, 3, 3], vec![0_f32; 108]).unwrap();
    let y = b
        .apply(Conv::new(vec![Window::new(3, 2, 1); 2]), &[x, w])
        .unwrap();
    let y = b.relu(y).unwrap();
    assert_eq!(
        (b.value(y).shape(), b.value(y).layout().strides),
        (shape![1, 4, 5, 5], shape![100, 1, 20, 4])
    );
}

#[test]
fn a_loop_that_grows_its_value_makes_it_counted_and_inner_values_do_not_escape() {
    let mut b = Builder::new("g");
    let x = b.input("x", DType::F32, [2]).unwrap();
    let mut inner = x;
    let results = b.repeat(Some(Dim::from(5)), None, &[x, x], |b, step| {
        inner = b.neg(step.carried[0])?;
        let grown = b.concat(&[step.carried[1], inner], 0)?;
        Ok::<_, Error>(Next {
            condition: step.condition,
            carried: [inner, grown][..].into(),
            rows: [inner][..].into(),
        })
    });
    let results = results.unwrap();
    assert_eq!(
        results
            .iter()
            .map(|&id| b.value(id).is_counted())
            .collect::<Vec<_>>(),
        [false, true, false]
    );
    assert_eq!(b.value(results[2]).shape(), shape![5, 2]);
    assert_eq!(b.neg(inner), Err(Error::OutOfScope));
}

#[test]
fn a_fixed_context_fills_up() {
    let mut b = Builder::in_context("g", Context::new(1024, Mode::NoAlloc).unwrap());
    let x = b.input("x", DType::F32, [2]).unwrap();
    let error = (0..100).find_map(|_| b.neg(x).err());
    assert!(matches!(
        error,
        Some(Error::Context(ctx_arena::Error::Full { .. }))
    ));
    assert_eq!(b.finish().context().capacity(), 1024);
}

#[test]
fn order_is_stable_and_a_cycle_names_its_nodes() {
    let name = |node| format!("n{node}");
    assert_eq!(
        topological_order(4, [(2, 0), (1, 3)], name),
        Ok(vec![1, 2, 0, 3])
    );
    let error = topological_order(5, [(3, 0), (1, 2), (2, 3), (3, 1)], name).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the graph has a cycle: `n3` -> `n1` -> `n2` -> `n3`"
    );
}

#[test]
fn a_cycle_of_one_node_or_of_very_many_is_found() {
    let name = |node| format!("n{node}");
    assert_eq!(
        topological_order(3, [(0, 1), (2, 2), (2, 1)], name),
        Err(Error::Cycle {
            nodes: vec![name(2)]
        })
    );

    let count = 100_000;
    let ring = (0..count).map(|node| (node, (node + 1) % count));
    let nodes = (0..count).map(name).collect();
    assert_eq!(
        topological_order(count, ring, name),
        Err(Error::Cycle { nodes })
    );
}

#[test]
fn a_refusal_has_a_typed_cause() {
    fn cause(error: Error) -> Refusal {
        match error {
            Error::Operands { reason, .. } => reason,
            other => panic!("{other}"),
        }
    }

    let mut b = Builder::new("g");
    let x = b.input("x", DType::F32, [2, 3]).unwrap();
    assert_eq!(cause(b.softmax(x, 2).unwrap_err()), Refusal::NoSuchAxis(2));
    assert_eq!(cause(b.gather(x, x, 0).unwrap_err()), Refusal::IndexType);
    assert_eq!(
        cause(b.reshape(x, [7]).unwrap_err()).to_string(),
        "to become [7], its element count 6 must equal 7"
    );
    assert_eq!(
        cause(b.refusal("Mine", &[x], "no")),
        Refusal::Other("no".into())
    );
}

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<Graph>();
};

#[test]
fn slices_of_symbolic_lengths_and_bounds_take_what_the_specification_says() {
    let positions = [i64::MIN, -9, -3, -1, 0, 1, 2, 9, i64::MAX];
    let cuts = positions
        .iter()
        .flat_map(|&start| positions.map(|end| (start, end)));
    for ((start, end), step) in cuts.flat_map(|ends| [1, 2, -1, -3].map(|step| (ends, step))) {
        let mut b = Builder::new("g");
        let n = b.symbol("n");
        let x = b.input("x", DType::F32, [n]).unwrap();
        let bounds = b.input("bounds", DType::I64, [3]).unwrap();
        let data = b.dims_of(bounds).unwrap();
        let fixed = [start, end, step].map(Dim::from);
        for from_data in 0..8 {
            let bound = |at: usize| {
                if from_data >> at & 1 == 1 {
                    data[at].clone()
                } else {
                    fixed[at].clone()
                }
            };
            let cut = Cut {
                start: bound(0),
                end: bound(1),
                step: bound(2),
            };
            let part = b.slice(x, 0, cut).unwrap();
            for length in 0..6 {
                let most = if step > 0 { length } else { length - 1 };
                let clamp =
                    |at: i64, least| (if at < 0 { at + length } else { at }).max(least).min(most);
                let first = clamp(start, 0);
                let span = (clamp(end, if step > 0 { 0 } else { -1 }) - first) * step.signum();
                let count = (span.max(0) + step.abs() - 1) / step.abs();

                let values = [length, start, end, step];
                assert_eq!(
                    b.value(part).dim(0).eval(&values),
                    Some(count),
                    "{values:?}, {from_data}"
                );
                assert!(
                    count == 0 || b.value(part).layout().offset.eval(&values) == Some(first),
                    "{values:?}"
                );
            }
        }
    }
}
