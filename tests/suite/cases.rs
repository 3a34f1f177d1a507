//! The cases on disk give their results under every plan.

use tenure_runtime::{Cpu, Options, Order, Reuse, TensorView};
use tenure_tests::cases;

#[test]
fn every_case_is_right_in_every_mode_order_and_ownership() {
    let all = cases::all();
    assert_eq!(all.len(), 46);
    for case in &all {
        for trial in &case.trials {
            for options in variations(&trial.options) {
                let context = format!("{} with {options:?}", case.name);
                match case.model.compile(Cpu::default(), &options) {
                    Ok(compiled) => trial.check(&compiled, &context),
                    Err(error) => panic!("{context}: {error}"),
                }
            }
        }
    }
}

fn variations(options: &Options) -> Vec<Options> {
    // A case with a budget is too large to run often, and fits only when it is rewritten. `tiling.rs` varies the modes.
    if options.plan.budget.is_some() {
        return vec![options.clone()];
    }
    let mut variations = Vec::new();
    for &reuse in Reuse::ALL {
        for &order in Order::ALL {
            for fuse in [true, false] {
                let options = options.clone().reuse(reuse).order(order).fuse(fuse);
                variations.push(options.clone().arena_inputs(true).caller_outputs(true));
                variations.push(options);
            }
        }
    }
    variations
}

#[test]
fn empty_tensors_take_no_bytes_and_no_commands() {
    let plan = cases::model("reuse/empty_tensors")
        .plan(&Cpu::default(), &Options::new())
        .unwrap();
    assert_eq!((plan.total_bytes(), plan.commands.len()), (0, 1));
}

#[test]
fn sixteen_gib_are_planned_and_not_allocated() {
    let plan = cases::model("sizes/sixteen_gib")
        .plan(&Cpu::default(), &Options::new())
        .unwrap();
    assert_eq!(
        (plan.arena_bytes(), plan.buffers[0].interval.size),
        (17_179_869_184, 17_179_869_184)
    );
}

#[test]
fn a_size_that_overflows_names_its_tensor() {
    let error = tenure_runtime::Model::load(cases::path("sizes/size_overflows"))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("`x`") && error.contains("64 bits"),
        "{error}"
    );
}

#[test]
fn one_symbol_with_two_lengths_names_both_inputs() {
    let compiled = cases::model("sizes/one_symbol_twice")
        .compile(Cpu::default(), &Options::new().max("N", 8))
        .unwrap();
    let mut session = compiled.session().unwrap();
    let zeros = [0_f32; 3];
    for left in [2, 1] {
        let inputs = [
            ("left", TensorView::new(&[left], &zeros[..left])),
            ("right", TensorView::new(&[3], &zeros)),
        ];
        let error = session.run(&inputs).unwrap_err().to_string();
        assert_eq!(
            error,
            format!("the dimension `N` is {left} in `left`, but 3 in `right`")
        );
    }
}

#[test]
fn the_counter_counts() {
    for &reuse in Reuse::ALL {
        let options = Options::new().state("count", "next").reuse(reuse);
        let mut session = cases::model("sizes/counter")
            .compile(Cpu::default(), &options)
            .unwrap()
            .session()
            .unwrap();
        let ys = [0; 3].map(|_| {
            session
                .run(&[("step", TensorView::new(&[1], &[1_f32]))])
                .unwrap()
                .slice::<f32>("y")
                .unwrap()[0]
        });
        assert_eq!(ys, [2.0, 6.0, 12.0]);
    }
}
