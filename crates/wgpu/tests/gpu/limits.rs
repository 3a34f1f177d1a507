//! Graphs that the lowering must split for a device with small limits.

use tenure_backend::{Error, Fault, TensorView};
use tenure_graph::ops::{Concat, Conv, Gather, MatMul, Window};
use tenure_graph::{Builder, DType, Unary, ValueId};
use tenure_plan::Reuse;
use tenure_wgpu::{Gpu, Profile, wgpu};

use super::case::{Case, Lay, adapter, session};
use super::products::full_epilogue;

const BINDING_BYTES: u64 = 4096;

fn small_limits() -> wgpu::Limits {
    wgpu::Limits {
        max_storage_buffer_binding_size: BINDING_BYTES,
        max_buffer_size: 2 * BINDING_BYTES,
        ..Default::default()
    }
}

fn small_device() -> Option<Gpu> {
    adapter().map(|adapter| adapter.open_with(small_limits()).unwrap())
}

/// `f32[203, 12]`, which takes three bindings.
fn table(b: &mut Builder) -> ValueId {
    b.weight(
        "table",
        [203, 12],
        (0..203 * 12)
            .map(|at| (at as f32).sin())
            .collect::<Vec<_>>(),
    )
    .unwrap()
}

#[test]
fn a_weight_past_the_binding_limit_serves_gathers_and_products() {
    let mut case = Case::new();
    let table = table(&mut case.b);
    let transposed = case.b.transpose(table, &[1, 0]).unwrap();
    let rows = case.given(&[2, 4], &[0_i32, 67, 68, 135, 136, 202, -1, -203]);
    let columns = case.given(&[1, 2], &[11_i64, -12]);
    for (data, axis, indices) in [
        (table, 0, rows),
        (transposed, 1, rows),
        (table, 1, columns),
        (transposed, 0, columns),
    ] {
        case.apply(Gather { axis }, &[data, indices]);
    }
    let narrow = case.random(DType::F32, &[2, 2, 12], Lay::Dense);
    let wide = case.random(DType::F32, &[2, 2, 203], Lay::Dense);
    let scale = case.random(DType::F32, &[], Lay::Dense);
    let bias = case.random(DType::F32, &[12], Lay::Dense);
    let residual = case.random(DType::F32, &[2, 2, 12], Lay::Dense);
    case.apply(MatMul::default(), &[narrow, transposed]);
    case.apply(
        MatMul {
            epilogue: full_epilogue(Unary::Relu, DType::F32),
        },
        &[wide, table, scale, bias, residual],
    );
    for (weight, other) in [(table, narrow), (transposed, wide)] {
        let other = case.b.transpose(other, &[0, 2, 1]).unwrap();
        case.apply(MatMul::default(), &[weight, other]);
    }
    case.compare(small_device(), |largest, _| largest);
}

#[test]
fn a_split_weight_is_held_once_and_still_checks_its_indices() {
    let mut b = Builder::new("tied");
    let table = table(&mut b);
    let ids = b.input("ids", DType::I64, [1]).unwrap();
    let embedded = b.gather(table, ids, 0).unwrap();
    let transposed = b.transpose(table, &[1, 0]).unwrap();
    let logits = b.matmul(embedded, transposed).unwrap();
    b.output("logits", logits).unwrap();
    let Some(gpu) = small_device() else { return };
    let mut session = session(&b.finish(), gpu, Reuse::Auto).unwrap();
    assert!(session.program().plan().weight_bytes() < 203 * 12 * 4 + 256);
    for index in [203, -204, i64::MAX, i64::MIN] {
        let result = session
            .run(&[("ids", TensorView::new(&[1], &[index]))])
            .map(drop);
        let Err(Error::Kernel { fault, .. }) = result else {
            panic!("{result:?}")
        };
        assert_eq!(fault, Fault::IndexOutOfRange { index, length: 203 });
    }
}

#[test]
fn a_concatenation_of_more_operands_than_bindings_runs() {
    let mut case = Case::new();
    let parts: Vec<_> = (0..50)
        .map(|_| case.random(DType::F32, &[2, 3], Lay::Dense))
        .collect();
    case.apply(Concat { axis: 1 }, &parts);
    case.agree();
}

#[test]
fn packed_filters_give_the_same_convolution() {
    for groups in [1, 2, 8] {
        let mut case = Case::new();
        let x = case.random(DType::F32, &[1, 8, 5, 6], Lay::ChannelsLast);
        let elements: Vec<_> = (0..8 * (8 / groups) * 6)
            .map(|at| (at as f32).cos())
            .collect();
        let filters = case
            .b
            .weight("filters", [8, 8 / groups, 3, 2], elements)
            .unwrap();
        case.apply(
            Conv {
                groups,
                ..Conv::new(vec![Window::new(3, 1, 1), Window::new(2, 2, 0)])
            },
            &[x, filters],
        );
        case.agree();
    }
}

#[test]
fn what_cannot_be_split_is_refused_with_the_limit() {
    let mut b = Builder::new("whole");
    let table = table(&mut b);
    let x = b.input("x", DType::F32, [1]).unwrap();
    let scaled = b.mul(table, x).unwrap();
    b.output("scaled", scaled).unwrap();
    let profile = Profile::new(&small_limits());
    let graph = tenure_rewrite::lower(b.finish(), &profile).unwrap();
    let result = tenure_plan::plan(graph, &profile, &Default::default()).map(drop);
    assert!(
        matches!(
            result,
            Err(tenure_plan::Error::OverLimit {
                limit: BINDING_BYTES,
                ..
            })
        ),
        "{result:?}"
    );
}
