//! Inputs that have an initializer.

use tenure_runtime::{Cpu, Model, Options, TensorView};
use tenure_tests::cases;

use crate::model;

fn input_names(model: &Model) -> Vec<&str> {
    model.graph().inputs().map(|input| input.name()).collect()
}

#[test]
fn a_default_serves_only_the_runs_that_leave_its_input_out() {
    let x = ("x", TensorView::new(&[2], &[3_f32, 4.0]));
    let gain = ("gain", TensorView::new(&[2], &[10_f32, -1.0]));
    for options in [Options::new(), Options::new().arena_inputs(true)] {
        let compiled = cases::model("models/input_with_default").compile(Cpu::default(), &options);
        let mut session = compiled.unwrap().session().unwrap();
        let given = [gain.clone(), x.clone()];
        for (inputs, expected) in [
            (&given[1..], [3.0, 8.0]),
            (&given, [30.0, -4.0]),
            (&given[1..], [3.0, 8.0]),
        ] {
            assert_eq!(
                session.run(inputs).unwrap().slice::<f32>("y").unwrap(),
                expected
            );
        }
    }
}

#[test]
fn a_state_starts_from_its_default() {
    let model = model(
        "g (float[1] sum) => (next, y) <float[1] sum = {5}> { next = Add(sum, sum)  y = Neg(sum) }",
    );
    let compiled = model
        .compile(Cpu::default(), &Options::new().state("sum", "next"))
        .unwrap();
    let mut session = compiled.session().unwrap();
    for _ in 0..2 {
        assert_eq!(session.run(&[]).unwrap().slice::<f32>("y").unwrap(), [-5.0]);
        assert_eq!(
            session.run(&[]).unwrap().slice::<f32>("y").unwrap(),
            [-10.0]
        );
        session.reset_state().unwrap();
    }
}

#[test]
fn a_default_that_decides_a_shape_stays_a_weight() {
    let model = model(
        "g (float[4] x, int64[2] shape, float gain) => (y) <int64[2] shape = {2, 2}, float gain = {3}> {
            square = Reshape(x, shape)  y = Mul(square, gain) }",
    );
    assert_eq!(input_names(&model), ["x", "gain"]);
}

#[test]
fn the_listed_weights_of_a_network_stay_weights_until_one_is_asked_for() {
    let model = cases::model("models/lists_its_weights");
    assert_eq!(input_names(&model), ["x"]);

    let model = model.with_inputs(["bias"]).unwrap();
    assert_eq!(input_names(&model), ["x", "bias"]);
    let mut session = model
        .compile(Cpu::default(), &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let x = ("x", TensorView::new(&[1, 2], &[1_f32, 1.0]));
    let inputs = [x, ("bias", TensorView::new(&[1], &[100_f32]))];
    assert_eq!(
        session.run(&inputs).unwrap().slice::<f32>("y").unwrap(),
        [105.0]
    );
    assert_eq!(
        session
            .run(&inputs[..1])
            .unwrap()
            .slice::<f32>("y")
            .unwrap(),
        [15.0]
    );
}
