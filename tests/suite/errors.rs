//! Bad models, options and inputs.

use tenure_runtime::{Cpu, Model, Options, TensorView};

use crate::model;

const LOOKUP: &str =
    "g (int64[n] ids) => (float[n] y) <float[3] table = {1, 2, 3}> { y = Gather(table, ids) }";

#[test]
fn options_that_do_not_suit_the_model() {
    let wrong = [
        Options::new(),
        Options::new().dim("m", 1),
        Options::new().dim("n", 1).max("n", 2),
        Options::new().dim("n", u64::MAX),
        Options::new().dim("n", 1 << 62),
        Options::new().max("n", 1 << 62),
        Options::new().dim("n", 1).keep("z"),
        Options::new().dim("n", 1).state("ids", "y"),
        Options::new().dim("n", 1).state("i*", "y"),
        Options::new().dim("n", 1).state("ids", "z"),
    ];
    let errors = wrong.map(|options| {
        model(LOOKUP)
            .plan(&Cpu::default(), &options)
            .unwrap_err()
            .to_string()
    });
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn inputs_that_do_not_suit_the_plan() {
    let mut session = model(LOOKUP)
        .compile(Cpu::default(), &Options::new().max("n", 2))
        .unwrap()
        .session()
        .unwrap();
    let ids = |ids| ("ids", TensorView::new::<i64>(&[<[i64]>::len(ids)], ids));
    let wrong: [&[_]; 8] = [
        &[],
        &[("idz", TensorView::new(&[1], &[0_i64]))],
        &[ids(&[0]), ids(&[0])],
        &[("ids", TensorView::new(&[1], &[0_i32]))],
        &[("ids", TensorView::new(&[1, 1], &[0_i64]))],
        &[("ids", TensorView::new(&[2], &[0_i64]))],
        &[ids(&[0, 0, 0])],
        &[ids(&[0, 3])],
    ];
    insta::assert_snapshot!(
        wrong
            .map(|inputs| session.run(inputs).unwrap_err().to_string())
            .join("\n")
    );
    assert_eq!(
        session
            .run(&[ids(&[-1, 0])])
            .unwrap()
            .slice::<f32>("y")
            .unwrap(),
        [3.0, 1.0]
    );
}

#[test]
fn an_implied_relation_is_checked_before_the_run() {
    let joined = model(
        "g (float[1,a] x, float[1,b] y, float[c,1] w) => (float[1,1] z) { j = Concat<axis = 1>(x, y)  z = MatMul(j, w) }",
    );
    let options = Options::new().max("a", 4).max("b", 4).max("c", 8);
    let mut session = joined
        .compile(Cpu::default(), &options)
        .unwrap()
        .session()
        .unwrap();
    let one = TensorView::new(&[1, 1], &[1_f32]);
    let error = session
        .run(&[("x", one.clone()), ("y", one.clone()), ("w", one)])
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "the shapes do not suit node `z`: axis 0 of `w` (`c`) must be 2, but it is 1"
    );
}

#[test]
fn unknown_operators_are_listed_all_at_once() {
    let text = "<opset_import: [\"\" : 21]> g (float[1] x) => (float[1] y) { a = Frob(x)  y = Twiddle(a) }";
    let error = Model::from_text(text)
        .and_then(|model| model.compile(Cpu::default(), &Options::new()))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("Frob") && error.contains("Twiddle"),
        "{error}"
    );

    let shaped =
        model("g (float[64] x) => (float[64] y) <float[64] a> { a = Frob(x)  y = Twiddle(a) }");
    assert_eq!(
        shaped
            .plan(&Cpu::default(), &Options::new())
            .unwrap()
            .arena_bytes(),
        512
    );
    let error = shaped
        .compile(Cpu::default(), &Options::new())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("Frob") && error.contains("Twiddle"),
        "{error}"
    );
}

#[test]
fn an_arena_that_cannot_be_allocated_is_an_error() {
    let compiled = model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
        .compile(Cpu::default(), &Options::new().max("n", 1 << 56));
    assert_eq!(
        compiled.unwrap().session().unwrap_err().to_string(),
        "out of memory: could not allocate 256 PiB"
    );
}
