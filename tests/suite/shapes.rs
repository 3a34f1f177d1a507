//! Ordinary models on named axes: deep ones, those with placeholders or computed codes, and nested loops.

use tenure_runtime::{Cpu, Error, Model, Options};
use tenure_tests::{Named, assert_close, assert_same, run, tensor};

use crate::model;

/// Layers that make `y` from `x`, both `float[1, 1, length]`. `@` makes a name the layer's own.
const LAYERS: [&str; 13] = [
    "y = Conv<strides = [2], auto_pad = \"SAME_UPPER\">(x, k)",
    "y = MaxPool<kernel_shape = [2], strides = [3], auto_pad = \"SAME_LOWER\">(x)",
    "y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
    "y = Slice(x, one, back, two)",
    "y = Slice(x, zero, far, two, two)",
    "y = Slice(x, far, before, two, back)",
    "y = Pad(x, margins)",
    "c@ = Conv(x, k)  s@ = Slice(x, one, back, two)  y = Add(c@, s@)",
    // A pad to a multiple of 7, and a crop so that the next has work to do.
    "l@ = Shape<start = 2>(x)  m@ = Mod(l@, seven)  d@ = Sub(seven, m@)  r@ = Mod(d@, seven)
     p@ = Concat<axis = 0>(none, r@)  w@ = Pad(x, p@)  y = Slice(w@, one, far, two)",
    // A level of a U-Net, with the way up padded to fit.
    "d@ = MaxPool<kernel_shape = [2], strides = [2]>(x)  u@ = Concat<axis = 2>(d@, d@)
     a@ = Shape<start = 2>(x)  b@ = Shape<start = 2>(u@)  g@ = Sub(a@, b@)  p@ = Concat<axis = 0>(none, g@)
     w@ = Pad(u@, p@)  s@ = Max(w@, x)  y = Slice(s@, one, far, two)",
    // The same with the skip cropped about its centre.
    "c@ = Conv(x, k)  d@ = MaxPool<kernel_shape = [2], strides = [2]>(c@)  u@ = Concat<axis = 2>(d@, d@)
     a@ = Shape<start = 2>(x)  b@ = Shape<start = 2>(u@)  g@ = Sub(a@, b@)  o@ = Div(g@, two)  e@ = Add(o@, b@)
     s@ = Slice(x, o@, e@, two)  j@ = Concat<axis = 1>(s@, u@)  y = ReduceMax(j@, one)",
    "d@ = Conv<strides = [2], auto_pad = \"SAME_UPPER\">(x, k)  u@ = Concat<axis = 2>(d@, d@)
     y = Slice(u@, one, back, two)",
    // A pad to a multiple of 7 as older exporters spell it, of a length that might be negative.
    "c@ = Conv(x, k)  l@ = Shape<start = 2>(c@)  q@ = Div(l@, seven)  t@ = Mul(q@, seven)  m@ = Sub(l@, t@)
     d@ = Sub(seven, m@)  r@ = Mod<fmod = 1>(d@, seven)  p@ = Concat<axis = 0>(none, r@)  y = Pad(c@, p@)",
];

const WEIGHTS: &str = "float[1,1,3] k = {0.25, -0.5, 0.25}, int64[1] zero = {0}, int64[1] one = {1},
    int64[1] two = {2}, int64[1] seven = {7}, int64[1] back = {-1}, int64[1] far = {9223372036854775807},
    int64[1] before = {-9223372036854775807}, int64[5] none = {0, 0, 0, 0, 0}, int64[6] margins = {0, 0, 2, 0, 0, -1}";

/// `start`, which makes `v0` from `input`, and then the layers in turn.
fn chain(start: &str, layers: impl IntoIterator<Item = &'static str>) -> Model {
    let mut nodes = String::from(start);
    let mut count = 0;
    for layer in layers {
        let layer = layer
            .replace("y =", &format!("v{} =", count + 1))
            .replace('@', &count.to_string());
        nodes += &layer
            .replace("(x", &format!("(v{count}"))
            .replace(" x)", &format!(" v{count})"));
        nodes += "\n";
        count += 1;
    }
    model(&format!(
        "g (float[1, 1, n] input) => (out) <{WEIGHTS}> {{ {nodes} out = Neg(v{count}) }}"
    ))
}

const PLAIN: &str = "v0 = Neg(input)\n";

fn signal(length: usize) -> Named {
    let elements: Vec<_> = (0..length).map(|at| (at * at % 17 + 1) as f32).collect();
    vec![("input".into(), tensor(&[1, 1, length], &elements))]
}

fn outputs(model: &Model, options: &Options, inputs: &Named) -> Result<Named, Error> {
    run(&model.compile(Cpu::default(), options)?, inputs)
}

/// One plan for every length up to `most` must compute what a plan for each does, in hardly more room.
#[track_caller]
fn check_bounded(model: &Model, most: usize, context: &str) {
    let bounded = model
        .compile(Cpu::default(), &Options::new().max("n", most as u64))
        .expect(context);
    let mut session = bounded.session().unwrap();
    for length in [most, most - 5] {
        let fixed = model
            .compile(Cpu::default(), &Options::new().dim("n", length as u64))
            .expect(context);
        let found = tenure_tests::run_in(&mut session, &signal(length)).expect(context);
        assert_close(
            &found,
            &run(&fixed, &signal(length)).unwrap(),
            1e-4,
            context,
        );
    }
    let fixed = model
        .lower(&Cpu::default(), &Options::new().dim("n", most as u64))
        .unwrap();
    let longest = |graph: &tenure_runtime::graph::Graph| {
        graph
            .values()
            .map(|value| value.tensor_type().max_elements().unwrap())
            .max()
            .unwrap()
    };
    let bound = longest(&bounded.plan().graph);
    let needed = longest(&fixed);
    assert!(
        bound <= needed + 16,
        "{bound} elements for {needed} in {context}"
    );
    for value in bounded.plan().graph.values() {
        assert!(
            !value.is_counted() && value.tensor_type().to_string().len() < 300,
            "{value:?} in {context}"
        );
    }
}

#[test]
fn a_hundred_layers_of_each_kind_are_planned_tightly() {
    for layer in LAYERS {
        check_bounded(&chain(PLAIN, [layer; 100]), 1000, layer);
    }
}

#[test]
fn mixes_of_layers_are_planned_tightly() {
    for seed in crate::seeds(4) {
        let mut random = fastrand::Rng::with_seed(seed);
        // The first five shrink by a factor, so they come seldom enough to leave the others something.
        let pick = |at| {
            LAYERS[if at % 10 == 3 {
                random.usize(..5)
            } else {
                random.usize(5..LAYERS.len())
            }]
        };
        check_bounded(
            &chain(PLAIN, (0..40).map(pick)),
            4000,
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn a_thousand_layers_load_and_run() {
    let layers = [LAYERS[0], LAYERS[6], LAYERS[6], LAYERS[3]]
        .into_iter()
        .cycle()
        .take(1000);
    check_bounded(&chain(PLAIN, layers), 100, "a thousand layers");
}

#[test]
fn layers_may_follow_a_length_that_is_data() {
    let layers = || {
        [LAYERS[11], LAYERS[7], LAYERS[8]]
            .into_iter()
            .cycle()
            .take(30)
    };
    let start = "at = NonZero(input)  l = Shape<start = 1>(at)  v0 = Slice(input, zero, l, two)\n";
    let options = Options::new().max("n", 300);
    let expected = outputs(
        &chain("v0 = Identity(input)\n", layers()),
        &options,
        &signal(299),
    )
    .unwrap();
    assert_close(
        &outputs(&chain(start, layers()), &options, &signal(299)).unwrap(),
        &expected,
        1e-4,
        start,
    );
}

#[test]
fn errors_deep_in_a_model_are_short() {
    let deep = chain(PLAIN, [LAYERS[10]; 40]);
    let message = outputs(&deep, &Options::new().max("n", 1000), &signal(50))
        .unwrap_err()
        .to_string();
    assert!(
        message.len() < 400 && message.ends_with("(`n`) must be at least 80, but it is 50"),
        "{message}"
    );
}

#[test]
fn placeholders_name_lengths_that_need_not_be_equal() {
    let inputs = vec![("x".into(), tensor(&[1, 2], &[1.0_f32, 2.0]))];
    for name in ["?", "None", "*", "-1", "unknown", " "] {
        let graph = model(&format!(
            "g (float[\"{name}\", \"{name}\"] x) => (y) {{ y = Abs(x) }}"
        ));
        for options in [
            Options::new().dim("x:0", 1).max("x:1", 4),
            Options::new().max(name, 2),
        ] {
            let found = outputs(&graph, &options, &inputs).unwrap();
            assert_eq!(found[0].1.view().shape(), [1, 2], "{name}");
        }
        let square = graph
            .lower(&Cpu::default(), &Options::new().dim(name, 3))
            .unwrap();
        assert_eq!(
            square.results().next().unwrap().tensor_type().to_string(),
            "f32[3, 3]"
        );
    }
}

/// The shape of `x` reshaped to that of `like` less `less`, under bounds and with the lengths fixed.
fn reshaped(
    x: [usize; 2],
    like: [usize; 2],
    less: i64,
    more: &str,
) -> [Result<Vec<usize>, Error>; 2] {
    let graph = model(&format!(
        "g (float[a, b] x, float[c, d] like) => (y, z) <int64 less = {{{less}}}, float[1] w = {{1}}> {{
           lengths = Shape(like)  to = Sub(lengths, less)  y = Reshape(x, to)  z = {more}
         }}"
    ));
    let zeros = |shape: [usize; 2]| tensor(&shape, &vec![0.0_f32; shape[0] * shape[1]]);
    let inputs = vec![("x".into(), zeros(x)), ("like".into(), zeros(like))];
    let lengths = || ["a", "b", "c", "d"].into_iter().zip([x, like].concat());
    let bounded = lengths().fold(Options::new(), |options, (name, _)| options.max(name, 8));
    let fixed = lengths().fold(Options::new(), |options, (name, length)| {
        options.dim(name, length as u64)
    });
    [bounded, fixed].map(|options| {
        Ok(outputs(&graph, &options, &inputs)?[0]
            .1
            .view()
            .shape()
            .to_vec())
    })
}

#[test]
fn computed_codes_of_a_reshape_keep_their_meaning() {
    let cases = [
        ([3, 0], [0, 0], 0, [3, 0]),
        ([3, 4], [0, 4], 0, [3, 4]),
        ([3, 4], [0, 3], 1, [6, 2]),
        ([3, 4], [1, 0], 1, [3, 4]),
        ([3, 4], [3, 7], 1, [2, 6]),
    ];
    for (x, like, less, expected) in cases {
        for found in reshaped(x, like, less, "Neg(w)") {
            assert_eq!(found.unwrap(), expected, "{x:?} to {like:?} less {less}");
        }
    }
}

#[test]
fn lengths_that_might_be_codes_are_still_bounded_tightly() {
    let growth: String = (0..4)
        .map(|at| {
            format!(
                "p{at} = Slice(x{at}, zeros, fives)  x{} = Concat<axis = 0>(x{at}, p{at}) ",
                at + 1
            )
        })
        .collect();
    let shapes = [
        (
            "flat = Reshape(x4, open)  s = Shape(x4)  to = Concat<axis = 0>(open, s)  y = Reshape(flat, to)",
            84 * 64,
        ),
        (
            "s = Shape(x0)  r = Gather(s, swap)  to = Concat<axis = 0>(r, open)  y = Reshape(x0, to)",
            64 * 64,
        ),
        (
            "s = Shape(x0)  q = Div(s, fours)  to = Concat<axis = 0>(q, fours)  y = Reshape(x0, to)",
            64 * 64,
        ),
    ];
    for (nodes, most) in shapes {
        let graph = model(&format!(
            "g (float[h, w] x0) => (y) <int64[1] zeros = {{0}}, int64[1] fives = {{5}}, int64[1] open = {{-1}},
               int64[2] swap = {{1, 0}}, int64[2] fours = {{4, 4}}> {{ {growth} {nodes} }}"
        ));
        let graph = graph
            .lower(&Cpu::default(), &Options::new().max("h", 64).max("w", 64))
            .unwrap();
        assert_eq!(
            graph.results().next().unwrap().tensor_type().max_elements(),
            Some(most),
            "{nodes}"
        );
    }
}

#[test]
fn a_network_refuses_a_length_that_turns_out_to_be_a_code() {
    assert!(
        reshaped([3, 0], [0, 0], 0, "MatMul(w, w)")
            .iter()
            .all(Result::is_err)
    );
    for found in reshaped([3, 4], [2, 6], 0, "MatMul(w, w)") {
        assert_eq!(found.unwrap(), [2, 6]);
    }
}

#[test]
fn the_checks_of_unread_nodes_apply_only_if_they_are_kept() {
    let graph = model(
        "g (float[1, 1, n] input) => (y) <int64[2] pairs = {2, 2}> {
           square = Reshape(input, pairs)  unread = Neg(square)  lost = Mystery(unread)  y = Neg(input)
         }",
    );
    for options in [Options::new().max("n", 8), Options::new().dim("n", 5)] {
        assert_eq!(outputs(&graph, &options, &signal(5)).unwrap().len(), 1);
        assert!(outputs(&graph, &options.keep("unread"), &signal(5)).is_err());
    }
    let mut kept = outputs(
        &graph,
        &Options::new().max("n", 8).keep("unread"),
        &signal(4),
    )
    .unwrap();
    assert_same(
        &kept.split_off(1),
        &vec![("unread".into(), tensor(&[2, 2], &[-1_f32, -2., -5., -10.]))],
        "",
    );
}

/// `depth` loops of one iteration each, around `innermost`, which makes `r` from `s`.
fn nested_loops(depth: usize, innermost: &str) -> Model {
    let mut nodes = innermost.replace('@', &depth.to_string());
    for level in (0..depth).rev() {
        let inner = level + 1;
        nodes = format!(
            "r{level} = Loop(once, , s{level}) <body = b (i{inner}, c{inner}, s{inner}) => (c{inner}, r{inner}) {{ {nodes} }}>"
        );
    }
    model(&format!(
        "g (float[1, 1, n] input) => (r0) <{WEIGHTS}, int64 once = {{1}}> {{ s0 = Abs(input)  {nodes} }}"
    ))
}

#[test]
fn loops_nest_to_the_limit_even_if_their_shapes_change() {
    let graph = nested_loops(32, "r@ = Concat<axis = 2>(s@, s@)");
    for options in [Options::new().max("n", 4), Options::new().dim("n", 2)] {
        let expected = vec![("r0".into(), tensor(&[1, 1, 4], &[1_f32, 2., 1., 2.]))];
        assert_same(
            &outputs(&graph, &options, &signal(2)).unwrap(),
            &expected,
            "",
        );
    }
}

#[test]
fn a_carried_value_that_keeps_its_shape_is_planned() {
    let bodies = [
        (
            "a = Slice(s@, one, far, two)  b = Slice(s@, zero, one, two)  r@ = Concat<axis = 2>(a, b)",
            [2, 5, 1],
        ),
        (
            "a = Slice(s@, back, far, two)  l = Shape(s@)  r@ = Expand(a, l)",
            [5, 5, 5],
        ),
        ("r@ = Slice(s@, back, before, two, back)", [5, 2, 1]),
    ];
    for (body, expected) in bodies {
        for most in [8, 1000] {
            let compiled = nested_loops(2, body)
                .compile(Cpu::default(), &Options::new().max("n", most))
                .unwrap();
            assert!(
                compiled
                    .plan()
                    .graph
                    .values()
                    .all(|value| !value.is_counted()),
                "{body}"
            );
            let expected = vec![(
                "r0".into(),
                tensor(&[1, 1, 3], &expected.map(|it| it as f32)),
            )];
            assert_same(&run(&compiled, &signal(3)).unwrap(), &expected, body);
        }
    }
}
