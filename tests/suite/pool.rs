//! The tensor pool, with and without a plan.

use std::sync::Arc;

use tenure_runtime::backend::{Error, PoolError, TensorId, TensorPool};
use tenure_runtime::graph::{Graph, TensorType, ValueId};
use tenure_runtime::plan::Plan;
use tenure_runtime::{Builder, CheckedPlan, Cpu, DType, plan};

/// `x` and `w`, then a chain of three values of 64 bytes that cannot run in place, and a view of the last.
fn chain() -> (Arc<Graph>, [ValueId; 6]) {
    let mut b = Builder::new("chain");
    let x = b.input("x", DType::F32, [16]).unwrap();
    let w = b.weight("w", [16], [0.5_f32; 16]).unwrap();
    let stage =
        tenure_runtime::graph::ops::Opaque::new("Stage", [TensorType::new(DType::F32, [16])]);
    let p = b.apply(stage.clone(), &[x, w]).unwrap();
    let q = b.apply(stage.clone(), &[p, w]).unwrap();
    let r = b.apply(stage, &[q, w]).unwrap();
    let view = b.reshape(r, [4, 4]).unwrap();
    b.output("y", view).unwrap();
    (Arc::new(b.finish()), [x, w, p, q, r, view])
}

fn planned(graph: &Arc<Graph>) -> Arc<CheckedPlan> {
    Arc::new(plan::plan(graph.clone(), &Cpu::default(), &Default::default()).unwrap())
}

fn floats(pool: &TensorPool<'_, Cpu>, tensor: TensorId) -> Vec<f32> {
    bytemuck::cast_slice(pool.host_bytes(tensor).unwrap()).to_vec()
}

#[test]
fn planned_values_are_slices_of_the_arena() {
    let (graph, [x, _, p, q, r, view]) = chain();
    let mut pool = TensorPool::new(graph.clone(), Cpu::default());
    assert!(pool.plan().is_none());
    pool.adopt(planned(&graph)).unwrap();
    assert_eq!(
        pool.adopt(planned(&graph)),
        Err(Error::Pool(PoolError::AlreadyPlanned))
    );
    assert_eq!(
        pool.arenas().map(|arena| arena.bytes).collect::<Vec<_>>(),
        [128]
    );

    let p = pool.materialise(p).unwrap();
    let q = pool.materialise(q).unwrap();
    let r = pool.materialise(r).unwrap();
    let view = pool.materialise(view).unwrap();
    let address = |tensor| pool.host_bytes(tensor).unwrap().as_ptr();
    assert!(address(p) == address(r) && address(p) != address(q) && view == r);
    assert_eq!(
        (
            pool.tensor_count(),
            pool.allocated_bytes(),
            pool.unpacked_bytes()
        ),
        (3, 128, 192)
    );
    pool.materialise(x).unwrap();
    assert_eq!((pool.allocated_bytes(), pool.unpacked_bytes()), (192, 256));
}

#[test]
fn a_plan_comes_before_its_values_and_is_for_this_graph() {
    let (graph, [_, _, p, ..]) = chain();
    let mut pool = TensorPool::new(graph.clone(), Cpu::default());
    assert_eq!(
        pool.adopt(planned(&chain().0)),
        Err(Error::Pool(PoolError::OtherGraph))
    );
    pool.materialise(p).unwrap();
    assert!(matches!(
        pool.adopt(planned(&graph)),
        Err(Error::Pool(PoolError::AlreadyBound(_)))
    ));
}

#[test]
fn without_a_plan_values_have_storage_of_their_own_that_stays_put() {
    let (graph, [x, w, p, q, ..]) = chain();
    let mut own = [3_f32; 16];
    let mut pool = TensorPool::new(graph, Cpu::default());
    assert!(matches!(pool.lookup(x), Err(PoolError::Unbound(_))));
    assert!(matches!(
        pool.alias(q, p),
        Err(Error::Pool(PoolError::Unbound(_)))
    ));
    let bound = pool.bind_slice(x, &mut own).unwrap();
    assert_eq!(
        pool.assign(x, bound),
        Err(Error::Pool(PoolError::AlreadyBound("x".into())))
    );

    pool.materialise_leaves().unwrap();
    assert!(pool.is_bound(w) && !pool.is_bound(p));
    let first = pool.materialise(p).unwrap();
    let address = pool.host_bytes(first).unwrap().as_ptr();
    for _ in 0..100 {
        pool.create(&TensorType::new(DType::U8, [1])).unwrap();
    }
    assert_eq!(
        (
            pool.alias(q, p),
            pool.host_bytes(pool.lookup(q).unwrap()).unwrap().as_ptr()
        ),
        (Ok(first), address)
    );
    assert_eq!(
        (floats(&pool, bound), floats(&pool, pool.lookup(w).unwrap())),
        (vec![3.0; 16], vec![0.5; 16])
    );
    assert_eq!(
        (
            pool.tensor_count(),
            pool.allocated_bytes(),
            pool.unpacked_bytes()
        ),
        (103, 228, 228)
    );

    pool.write(bound, &7_f32.to_le_bytes()).unwrap();
    drop(pool);
    assert_eq!(own[..2], [7.0, 3.0]);
}

#[test]
fn ones_and_scratch_are_shared_and_fills_wait_for_the_flush() {
    let (graph, [_, _, p, ..]) = chain();
    let node = graph.value(p).producer().unwrap().id();
    let mut pool = TensorPool::new(graph, Cpu::default());
    let pair = TensorType::new(DType::F32, [2]);
    let ones = pool.ones(&pair).unwrap();
    assert!(
        pool.ones(&pair) == Ok(ones) && pool.ones(&TensorType::new(DType::I32, [2])) != Ok(ones)
    );
    assert_eq!(
        (floats(&pool, ones), pool.queue_fill(ones, 2.0)),
        (vec![1.0; 2], Err(PoolError::ReadOnly))
    );

    let scratch = pool.scratch(node, 0, 100).unwrap();
    assert!(pool.scratch(node, 0, 50) == Ok(scratch) && pool.scratch(node, 1, 50) != Ok(scratch));

    let filled = pool.create(&pair).unwrap();
    pool.queue_fill(filled, 2.5).unwrap();
    assert_eq!(floats(&pool, filled), [0.0; 2]);
    assert_eq!(
        (
            pool.flush_fills(),
            pool.flush_fills(),
            floats(&pool, filled)
        ),
        (Ok(1), Ok(0), vec![2.5; 2])
    );
}

#[test]
fn what_cannot_be_had_is_an_error() {
    let (graph, [x, ..]) = chain();
    let mut pool = TensorPool::new(graph.clone(), Cpu::default());
    let mut other = TensorPool::new(graph.clone(), Cpu::default());
    assert!(matches!(
        pool.create(&TensorType::new(DType::U8, [1_i64 << 60])),
        Err(Error::OutOfMemory { .. })
    ));
    let small = pool.create(&TensorType::new(DType::F32, [15])).unwrap();
    assert!(matches!(
        pool.assign(x, small),
        Err(Error::Pool(PoolError::Unsuitable { .. }))
    ));
    assert_eq!(other.assign(x, small), Err(Error::Pool(PoolError::Foreign)));
}

#[test]
fn arenas_whose_sum_wraps_do_not_fit_in_the_callers_memory() {
    let (graph, _) = chain();
    let mut edited = Plan::clone(&planned(&graph));
    edited.arenas.insert(0, 0_u64.wrapping_sub(64));
    for buffer in &mut edited.buffers {
        buffer.arena = 1;
    }
    let refusal = plan::check(edited.clone(), &Cpu::default())
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("its arenas"), "{refusal}");

    edited.arenas[0] = 1 << 62;
    let huge = Arc::new(plan::check(edited, &Cpu::default()).unwrap());
    let mut memory = [0; 256];
    let outcome = TensorPool::new(graph, Cpu::default()).adopt_in(huge, &mut memory);
    assert!(matches!(
        outcome,
        Err(Error::Pool(PoolError::TooSmall { .. }))
    ));
}

#[test]
fn an_alignment_that_no_block_can_have_is_an_error() {
    let mut pool = TensorPool::new(chain().0, Cpu::default().with_alignment(u64::MAX));
    assert!(matches!(
        pool.create(&TensorType::new(DType::U8, [0])),
        Err(Error::OutOfMemory { .. })
    ));
}
