//! Only the outputs, and the slices of them, that the caller takes are computed.

use fastrand::Rng;
use tenure_runtime::rewrite::{self, TakeError};
use tenure_runtime::{Cpu, Error, Model, Options};
use tenure_tests::networks::{BATCH, HEIGHT, Network};
use tenure_tests::{Named, assert_close, run, tensor};

use crate::tiling::TOLERANCE;
use crate::{model, seeds};

fn outputs(model: &Model, options: &Options, inputs: &Named) -> Result<Named, Error> {
    run(&model.compile(Cpu::default(), options)?, inputs)
}

fn multiply_adds(model: &Model, options: &Options) -> f64 {
    let graph = model.lower(&Cpu::default(), options).unwrap();
    graph.nodes().iter().map(|node| node.multiply_adds()).sum()
}

#[test]
fn slices_mean_what_they_do_in_numpy() {
    let model = model("g (float[2,n] x) => (y, z) { y = Abs(x)  z = Neg(x) }");
    let x = tensor(&[2, 4], &[0.0_f32, 1., 2., 3., 4., 5., 6., 7.]);
    let inputs = vec![("x".into(), x)];
    let cases: [(&str, &[usize], &[f32]); 11] = [
        ("y", &[2, 4], &[0., 1., 2., 3., 4., 5., 6., 7.]),
        ("y[1]", &[4], &[4., 5., 6., 7.]),
        ("y[:,-1:]", &[2, 1], &[3., 7.]),
        ("y[..., -1]", &[2], &[3., 7.]),
        ("y[-2, 1:9]", &[3], &[1., 2., 3.]),
        ("y[1:, 1::2,]", &[1, 2], &[5., 7.]),
        ("y[0, ::-1]", &[4], &[3., 2., 1., 0.]),
        ("y[0, -9::-1]", &[0], &[]),
        ("y[:, 3:1]", &[2, 0], &[]),
        ("y[None, 1, ..., 2:0:-1]", &[1, 2], &[6., 5.]),
        ("y[1, 2]", &[], &[6.]),
    ];
    for (text, shape, elements) in cases {
        for options in [Options::new().dim("n", 4), Options::new().max("n", 20)] {
            let found = outputs(&model, &options.take(text), &inputs).unwrap();
            let expected = vec![("y".into(), tensor(shape, elements))];
            assert_close(&found, &expected, 0.0, text);
        }
    }
    let beyond = Options::new().max("n", 20).take("y[:, 4]");
    assert!(outputs(&model, &beyond, &inputs).is_err());
}

#[test]
fn what_cannot_be_taken_is_refused_with_its_cause() {
    let model = model("g (float[2,3] x, float[2,3] s) => (y, t) { y = Abs(x)  t = Add(s, x) }");
    let refusal = |texts: &[&str]| {
        let mut options = Options::new().state("s", "t");
        for text in texts {
            options = options.take(*text);
        }
        match model.plan(&Cpu::default(), &options) {
            Err(Error::Rewrite(error)) => error,
            other => panic!("{texts:?}: {other:?}"),
        }
    };
    let beyond = TakeError::OutOfRange {
        axis: 1,
        position: -4,
        length: 3,
    };
    for (texts, expected) in [
        (&["y[1"][..], TakeError::Form),
        (&["y[a]"], TakeError::Entry("a".into())),
        (&["y[]"], TakeError::Entry(String::new())),
        (&["y[::0]"], TakeError::ZeroStep),
        (&["y[...,...]"], TakeError::Ellipses),
        (
            &["y[0,0,0]"],
            TakeError::TooManyIndices { given: 3, rank: 2 },
        ),
        (&["y[...,-4]"], beyond),
        (&["y[0]", "y[1]"], TakeError::Twice),
        (&["t[0]"], TakeError::State),
    ] {
        let found = refusal(texts);
        assert!(
            matches!(&found, rewrite::Error::Take { cause, .. } if *cause == expected),
            "{found}"
        );
    }
    assert!(matches!(refusal(&["z"]), rewrite::Error::Unknown { .. }));
}

#[test]
fn a_slice_spares_all_work_that_no_state_or_kept_value_needs() {
    let model = model(
        "g (float[n,4] x, float[4,4] w, float[p,4] past) => (y, present, other) {
           h = MatMul(x, w)  present = Concat<axis = 0>(past, h)
           a = MatMul(h, w)  r = Add(a, h)  s = Softmax(r)  y = MatMul(s, w)  other = MatMul(x, w)
         }",
    );
    let options = Options::new()
        .max("n", 10)
        .max("p", 10)
        .state("past", "present");
    assert_eq!(multiply_adds(&model, &options), 4.0 * 160.0);
    let last = options.take("y[-1:]");
    assert_eq!(multiply_adds(&model, &last), 160.0 + 2.0 * 16.0);
    assert_eq!(multiply_adds(&model, &last.keep("a")), 2.0 * 160.0 + 16.0);
}

#[test]
fn slices_of_random_networks_equal_those_of_the_whole() {
    const ROWS: usize = 23;
    let mut spared = 0;
    for seed in seeds(24) {
        let network = Network::new(seed);
        let inputs = network.inputs(2, ROWS);
        let options = if seed % 4 == 0 {
            Options::new().max(BATCH, 3).max(HEIGHT, 30)
        } else {
            Options::new().dim(BATCH, 2).dim(HEIGHT, ROWS as u64)
        };
        let (name, whole) = outputs(&network.model, &options, &inputs)
            .unwrap()
            .remove(0);
        let whole = whole.view();

        let mut random = Rng::with_seed(seed);
        let mut shape = whole.shape().to_vec();
        let mut elements = whole.slice::<f32>().unwrap().to_vec();
        let mut entries = Vec::new();
        for axis in 0..shape.len() {
            let start = random.usize(0..shape[axis]);
            let end = random.usize(start + 1..=shape[axis]);
            let inner: usize = shape[axis + 1..].iter().product();
            let blocks = elements.chunks(shape[axis] * inner);
            elements = blocks
                .flat_map(|block| &block[start * inner..end * inner])
                .copied()
                .collect();
            shape[axis] = end - start;
            entries.push(format!("{start}:{end}"));
        }

        let taken = options
            .clone()
            .take(format!("{name}[{}]", entries.join(",")));
        let context = format!("seed {seed}, {entries:?}");
        let found = outputs(&network.model, &taken, &inputs)
            .unwrap_or_else(|error| panic!("{context}: {error}"));
        let expected = vec![(name.clone(), tensor(&shape, &elements))];
        assert_close(&found, &expected, 10.0 * TOLERANCE, &context);
        let uncut = multiply_adds(&network.model, &options.take(name));
        spared += usize::from(multiply_adds(&network.model, &taken) < uncut);
    }
    assert!(spared >= 8, "{spared}");
}
