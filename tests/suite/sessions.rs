//! State, the caller's memory, and sharing between threads.

use tenure_runtime::backend::{self, PoolError, PortError};
use tenure_runtime::{
    Builder, Cpu, DType, Error, Model, Options, OutputBuffer, Session, TensorView,
};
use tenure_tests::{MODES, cases};

use crate::model;

/// A cache that grows by a column in each run, a running total, and a lookup that can fail after both.
const CACHE: &str = "g (float[2,past] cache, float[1] total, float[2,1] column, int64 at)
    => (float[2,?] grown, float[1] more, float[2] picked) <float[1] one = {1}> {
      grown = Concat<axis = 1>(cache, column)  more = Add(total, one)
      scaled = Mul(grown, more)  picked = Gather<axis = 1>(scaled, at)
    }";

fn with_states() -> Options {
    Options::new()
        .max("past", 2)
        .state("cache", "grown")
        .state("total", "more")
}

fn step(session: &mut Session<'_, Cpu>, column: [f32; 2], at: i64) -> Result<Vec<f32>, Error> {
    let outputs = session.run(&[
        ("column", TensorView::new(&[2, 1], &column)),
        ("at", TensorView::new(&[], &[at])),
    ])?;
    Ok(outputs.slice("picked")?.to_vec())
}

fn state(session: &Session<'_, Cpu>, name: &str) -> Vec<f32> {
    session
        .state(name)
        .unwrap()
        .view()
        .slice()
        .unwrap()
        .to_vec()
}

#[test]
fn a_cache_grows_in_place_and_a_failed_run_leaves_the_state_as_it_was() {
    for reuse in MODES {
        let compiled = model(CACHE)
            .compile(Cpu::default(), &with_states().reuse(reuse))
            .unwrap();
        assert_eq!(
            compiled.plan().state_bytes(),
            2 * 3 * 4 + 2 * 4,
            "one cache and two totals"
        );
        let mut session = compiled.session().unwrap();
        assert_eq!(step(&mut session, [1.0, 2.0], 0).unwrap(), [1.0, 2.0]);
        assert!(matches!(
            step(&mut session, [7.0, 7.0], 2),
            Err(Error::Backend(backend::Error::Kernel { .. }))
        ));
        assert_eq!(
            (state(&session, "cache"), state(&session, "more")),
            (vec![1.0, 2.0], vec![1.0])
        );

        assert_eq!(step(&mut session, [3.0, 4.0], 1).unwrap(), [6.0, 8.0]);
        assert_eq!(step(&mut session, [5.0, 6.0], 0).unwrap(), [3.0, 6.0]);
        assert!(matches!(
            step(&mut session, [7.0, 7.0], 0),
            Err(Error::Backend(backend::Error::Port(PortError::PastBound {
                found: 3,
                limit: 2,
                ..
            })))
        ));
        assert_eq!(state(&session, "grown"), [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    }
}

#[test]
fn state_can_be_set_and_reset() {
    let mut session = model(CACHE)
        .compile(Cpu::default(), &with_states())
        .unwrap()
        .session()
        .unwrap();
    session
        .set_state("cache", &TensorView::new(&[2, 2], &[1_f32, 2.0, 3.0, 4.0]))
        .unwrap();
    session
        .set_state("total", &TensorView::new(&[1], &[9_f32]))
        .unwrap();
    assert!(
        session
            .set_state("cache", &TensorView::new(&[2, 3], &[0_f32; 6]))
            .is_err()
    );
    assert_eq!(step(&mut session, [5.0, 6.0], 1).unwrap(), [20.0, 40.0]);

    session.reset_state().unwrap();
    assert_eq!(
        (state(&session, "cache"), state(&session, "total")),
        (vec![], vec![0.0])
    );
    assert_eq!(step(&mut session, [5.0, 6.0], 0).unwrap(), [5.0, 6.0]);
}

#[test]
fn states_may_trade_places_and_be_kept() {
    let swap = model(
        "g (float[1] a, float[1] b) => (float[1] a2, float[1] b2) <float[1] one = {1}> { a2 = Identity(b)  s = Add(a, b)  b2 = Add(s, one) }",
    );
    let mut session = swap
        .compile(Cpu::default(), &Options::new().state("*", "*2").keep("a"))
        .unwrap()
        .session()
        .unwrap();
    let firsts = [0; 6].map(|_| session.run(&[]).unwrap().slice::<f32>("a").unwrap()[0]);
    assert_eq!(firsts, [0.0, 0.0, 1.0, 2.0, 4.0, 7.0]);
}

#[test]
fn the_callers_arena_works_at_the_reported_size_and_not_a_byte_less() {
    let compiled = model(CACHE)
        .compile(Cpu::default(), &with_states())
        .unwrap();
    let needed = compiled.plan().arena_bytes();
    let mut words = vec![u128::MAX; needed.div_ceil(16) as usize];
    let arena = &mut bytemuck::cast_slice_mut(&mut words)[..needed as usize];
    let short = compiled
        .session_in(&mut arena[..needed as usize - 1])
        .unwrap_err()
        .to_string();
    assert_eq!(
        short,
        PoolError::TooSmall {
            given: needed - 1,
            needed
        }
        .to_string()
    );

    let mut session = compiled.session_in(arena).unwrap();
    assert_eq!(step(&mut session, [1.0, 2.0], 0).unwrap(), [1.0, 2.0]);
    assert_eq!(
        session.pool().allocated_bytes(),
        compiled.plan().state_bytes()
    );
}

#[test]
fn outputs_go_to_the_callers_buffers_and_kept_values_stay_readable() {
    let x = [("x", TensorView::new(&[4], &[1_f32, 2.0, 3.0, 4.0]))];
    for outside in [false, true] {
        let options = Options::new().keep("b").caller_outputs(outside);
        let mut session = cases::model("reuse/view_outlives_source")
            .compile(Cpu::default(), &options)
            .unwrap()
            .session()
            .unwrap();
        let mut y = [0_f32; 5];
        let mut b = [0_f32; 4];
        session
            .run_into(
                &x,
                &mut [
                    ("y", OutputBuffer::new(&mut y)),
                    ("b", OutputBuffer::new(&mut b)),
                ],
            )
            .unwrap();
        assert_eq!(
            (y, b),
            ([4.0, 8.0, 12.0, 16.0, 0.0], [-2.0, -4.0, -6.0, -8.0])
        );

        let short = session
            .run_into(&x, &mut [("y", OutputBuffer::new(&mut y[..3]))])
            .unwrap_err();
        assert_eq!(short.to_string(), "`y` has 3 elements, but needs 4");
        assert_eq!(session.run(&x).is_ok(), !outside);
    }
}

#[test]
fn an_unnamed_dimension_can_be_bounded() {
    let compiled = model("g (float[?] x) => (float[?] y) { y = Neg(x) }")
        .compile(Cpu::default(), &Options::new().max("x:0", 3))
        .unwrap();
    assert_eq!(
        compiled
            .session()
            .unwrap()
            .run(&[("x", TensorView::new(&[2], &[1_f32, 2.0]))])
            .unwrap()
            .slice::<f32>("y")
            .unwrap(),
        [-1.0, -2.0]
    );
}

#[test]
fn threads_share_a_model_and_keep_their_own_state() {
    let compiled = cases::model("sizes/counter")
        .compile(Cpu::new(2), &Options::new().state("count", "next"))
        .unwrap();
    std::thread::scope(|scope| {
        for size in [1_f32, 2.0, 3.0, 4.0] {
            let compiled = &compiled;
            scope.spawn(move || {
                let mut session = compiled.session().unwrap();
                for _ in 0..200 {
                    drop(
                        session
                            .run(&[("step", TensorView::new(&[1], &[size]))])
                            .unwrap(),
                    )
                }
                assert_eq!(state(&session, "count"), [200.0 * size]);
            });
        }
    });
}

#[test]
fn equal_columns_give_equal_sums() {
    let mut rng = fastrand::Rng::with_seed(0);
    let numbers: Vec<f32> = (0..4 * 300).map(|_| rng.f32()).collect();
    let columns: Vec<f32> = numbers[..300]
        .iter()
        .flat_map(|&number| [number; 40])
        .collect();
    for (rows, is_weight) in [(1, true), (1, false), (4, true), (4, false)] {
        let mut b = Builder::new("product");
        let x = b.input("x", DType::F32, [rows, 300]).unwrap();
        let given = b.input("w", DType::F32, [300, 40]);
        let stored = b.weight("stored", [300, 40], &columns[..]);
        let y = b
            .matmul(x, if is_weight { stored } else { given }.unwrap())
            .unwrap();
        b.output("y", y).unwrap();
        let mut session = Model::from(b.finish())
            .compile(Cpu::default(), &Options::new())
            .unwrap()
            .session()
            .unwrap();
        let inputs = [
            ("x", TensorView::new(&[rows, 300], &numbers[..rows * 300])),
            ("w", TensorView::new(&[300, 40], &columns)),
        ];
        let outputs = session.run(&inputs).unwrap();
        assert!(
            outputs
                .slice::<f32>("y")
                .unwrap()
                .chunks(40)
                .all(|row| row == [row[0]; 40]),
            "{rows} rows"
        );
    }
}
