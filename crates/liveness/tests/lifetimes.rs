//! Intervals and dependencies of small graphs.

use tenure_graph::{Aligned, Builder, DType, Graph, ValueId};
use tenure_liveness::{Lifetimes, Ownership, Schedule};

/// Each interval as `names first..=last`.
fn intervals(graph: &Graph, ownership: Ownership, in_place: bool) -> Vec<String> {
    let schedule = Schedule::in_source_order(graph).unwrap();
    let lifetimes = Lifetimes::new(&schedule, &Aligned(1), ownership, |_, _| in_place).unwrap();
    let names = |values: &[ValueId]| {
        values
            .iter()
            .map(|&id| graph.value(id).name())
            .collect::<Vec<_>>()
            .join(">")
    };
    lifetimes
        .intervals
        .iter()
        .map(|it| format!("{} {}..={}", names(&it.values), it.first, it.last))
        .collect()
}

fn negated(b: &mut Builder, x: ValueId, name: &str) -> ValueId {
    let value = b.neg(x).unwrap();
    b.name(value, name).unwrap()
}

fn chain() -> Graph {
    let mut b = Builder::new("chain");
    let x = b.input("x", DType::F32, [4]).unwrap();
    let y = ["a", "b", "y"]
        .into_iter()
        .fold(x, |value, name| negated(&mut b, value, name));
    b.output("y", y).unwrap();
    b.finish()
}

#[test]
fn a_chain_runs_in_place_only_where_allowed() {
    assert_eq!(
        intervals(&chain(), Ownership::default(), false),
        ["a 0..=1", "b 1..=2", "y 2..=3"]
    );
    assert_eq!(
        intervals(&chain(), Ownership::default(), true),
        ["a>b>y 0..=3"]
    );
}

#[test]
fn the_callers_tensors_move_in_and_out_and_inputs_are_never_overwritten() {
    let ownership = Ownership {
        arena_inputs: true,
        caller_outputs: true,
    };
    assert_eq!(
        intervals(&chain(), ownership, true),
        ["x 0..=0", "a>b 0..=2"]
    );
}

#[test]
fn a_view_of_a_view_that_is_an_output_pins_its_root() {
    let mut b = Builder::new("views");
    let x = b.input("x", DType::F32, [4]).unwrap();
    let a = negated(&mut b, x, "a");
    let square = b.reshape(a, [2, 2]).unwrap();
    let column = b.reshape(square, [4, 1]).unwrap();
    let y = negated(&mut b, a, "y");
    b.output("column", column).unwrap();
    b.output("y", y).unwrap();
    assert_eq!(
        intervals(&b.finish(), Ownership::default(), true),
        ["a 0..=2", "y 1..=2"]
    );
}

#[test]
fn an_empty_tensor_orders_nothing() {
    let mut b = Builder::new("empty");
    let x = b.input("x", DType::F32, [4]).unwrap();
    let a = negated(&mut b, x, "a");
    let nothing = b.slice(a, 0, tenure_graph::ops::Cut::range(0, 0)).unwrap();
    let y = b.concat(&[nothing, x], 0).unwrap();
    b.output("y", y).unwrap();
    assert_eq!(
        Schedule::in_source_order(&b.finish()).unwrap().edges(),
        [(0, 2), (1, 2)]
    );
}
