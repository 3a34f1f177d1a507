//! What the planner says when no plan fits.

use tenure_graph::ops::Opaque;
use tenure_graph::{Aligned, Builder, DType, TensorType};
use tenure_plan::{CheckedPlan, Error, Options, Reuse, plan};

/// Three stages in a row, which take 128 bytes if the last reuses the first, and 192 if not.
fn pipeline(reuse: Reuse, budget: u64) -> Result<CheckedPlan, Error> {
    let mut b = Builder::new("pipeline");
    let mut value = b.input("x", DType::U8, [64]).unwrap();
    for _ in 0..3 {
        let stage = Opaque::new("Stage", [TensorType::new(DType::U8, [64])]);
        value = b.apply(stage, &[value]).unwrap();
    }
    b.output("y", value).unwrap();

    let options = Options {
        reuse,
        budget: Some(budget),
        ..Options::default()
    };
    plan(b.finish(), &Aligned(64), &options)
}

fn verdict(reuse: Reuse, budget: u64) -> String {
    let message = pipeline(reuse, budget).unwrap_err().to_string();
    message.lines().last().unwrap().trim().into()
}

#[test]
fn a_proof_names_the_mode_that_it_holds_for() {
    assert!(pipeline(Reuse::Tight, 128).is_ok());
    insta::assert_snapshot!(
        verdict(Reuse::None, 128),
        @"it is proved that no layout in this order fits with reuse `none`; `tight` may need less"
    );

    for reuse in [Reuse::Tight, Reuse::Auto] {
        assert_eq!(
            verdict(reuse, 127),
            "it is proved that no layout in this order fits"
        );
    }
}
