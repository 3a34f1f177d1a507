//! Edits at the very start of a plan, before which there is no command to conflict with.

use tenure_graph::{Aligned, Builder, DType};
use tenure_plan::{CheckError, Mismatch, Options, Plan, Reuse, check, plan};

/// Two independent kernels, and before their input in the arena another that nothing reads.
fn two_kernels(reuse: Reuse) -> Plan {
    let mut b = Builder::new("two");
    b.input("unread", DType::F32, [16]).unwrap();
    let x = b.input("x", DType::F32, [16]).unwrap();
    for name in ["y", "z"] {
        let result = b.relu(x).unwrap();
        b.output(name, result).unwrap();
    }

    let mut options = Options {
        reuse,
        ..Options::default()
    };
    options.ownership.arena_inputs = true;
    plan(b.finish(), &Aligned(64), &options)
        .unwrap()
        .into_inner()
}

#[test]
fn a_barrier_cannot_hide_behind_an_unmarked_first_wave() {
    let mut plan = two_kernels(Reuse::None);
    assert_eq!(plan.barrier_floor, 0);
    plan.commands[0].starts_wave = false;
    plan.commands[1].starts_wave = true;

    let error = check(plan, &Aligned(64)).unwrap_err();
    assert_eq!(error, CheckError::Mismatch(Mismatch::NoFirstWave));
}

#[test]
fn an_unread_input_may_not_overlap_another() {
    let mut plan = two_kernels(Reuse::Tight);
    plan.buffers[0].offset = plan.buffers[1].offset;

    let error = check(plan, &Aligned(64)).unwrap_err();
    assert!(
        matches!(&error, CheckError::Overwritten { value, by, .. } if value == "unread" && by == "x"),
        "{error}"
    );
}
