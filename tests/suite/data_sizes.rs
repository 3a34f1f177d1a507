//! Sizes that depend on data: those that the graph bounds, and those that the caller does.

use tenure_runtime::{Compiled, Cpu, Model, Options, Tiling};
use tenure_tests::{MODES, Named, assert_close, assert_same, run, run_in, tensor};

use crate::model;

fn compile(model: &Model, options: &Options) -> Compiled<Cpu> {
    model.compile(Cpu::new(1), options).unwrap()
}

fn is_planned(compiled: &Compiled<Cpu>) -> bool {
    let graph = &compiled.plan().graph;
    !graph.values().any(|value| value.is_counted())
}

fn failure(compiled: &Compiled<Cpu>, inputs: &Named) -> String {
    run(compiled, inputs).unwrap_err().to_string()
}

fn number(n: i64) -> Named {
    vec![("n".into(), tensor(&[], &[n]))]
}

const CONSTANTS: &str = "int64 zero = {0}, int64 one = {1}, int64 four = {4}, int64[1] first = {0},
    int64[1] two = {2}, float nought = {0}, float four_f = {4}";

/// Nodes that make `y` from `x`, which is `[3, -1, 4, -1, 5, 9]`, and `n`, which is 2; and that `y`.
const BOUNDED_BY_THE_GRAPH: [(&str, &[f32]); 9] = [
    (
        "m = Less(x, nought)  i = NonZero(m)  f = Cast<to = 1>(i)  y = Squeeze(f, first)",
        &[1.0, 3.0],
    ),
    (
        "m = Greater(x, nought)  y = Compress(x, m)",
        &[3.0, 4.0, 5.0, 9.0],
    ),
    (
        "e = Unsqueeze(n, first)  s = Slice(x, first, e)  y = Neg(s)",
        &[-3.0, 1.0],
    ),
    (
        "e = Unsqueeze(n, first)  l = Shape(x)  s = Slice(x, e, l, first, e)  y = Neg(s)",
        &[-4.0, -5.0],
    ),
    ("k = Unsqueeze(n, first)  y, i = TopK(x, k)", &[9.0, 5.0]),
    (
        "c = Min(n, four)  r = Range(zero, c, one)  y = Cast<to = 1>(r)",
        &[0.0, 1.0],
    ),
    (
        "b = ArgMin<keepdims = 0>(x)  r = Range(zero, b, one)  y = Gather(x, r)",
        &[3.0],
    ),
    (
        "m = Less(x, nought)  i = Cast<to = 7>(m)  c = ReduceSum(i)  y = Expand(four_f, c)",
        &[4.0, 4.0],
    ),
    (
        "m = ReduceMax(x)  c = Clip(m, nought, four_f)  i = Cast<to = 7>(c)  y = Expand(four_f, i)",
        &[4.0; 4],
    ),
];

#[test]
fn a_bound_that_follows_from_the_graph_is_planned_for() {
    let mut inputs = number(2);
    let x = [3.0_f32, -1.0, 4.0, -1.0, 5.0, 9.0];
    inputs.push(("x".into(), tensor(&[6], &x)));
    for (nodes, y) in BOUNDED_BY_THE_GRAPH {
        let model = model(&format!(
            "g (float[length] x, int64 n) => (y) <{CONSTANTS}> {{ {nodes} }}"
        ));
        let expected = vec![("y".into(), tensor(&[y.len()], y))];
        for mode in MODES {
            let options = Options::new().max("length", 8).reuse(mode);
            let compiled = compile(&model, &options.caller_outputs(true));
            assert!(is_planned(&compiled), "{nodes}");
            assert_same(&run(&compiled, &inputs).unwrap(), &expected, nodes);
        }
    }
}

#[test]
fn a_clamp_lets_nan_through_as_zero() {
    let model = model(
        "g (float[1] x) => (y) <float two = {2}, float four = {4}> {
            c = Clip(x, two, four)  n = Cast<to = 7>(c)  y = Expand(two, n)
        }",
    );
    let inputs = vec![("x".into(), tensor(&[1], &[f32::NAN]))];
    let expected = vec![("y".into(), tensor::<f32>(&[0], &[]))];
    let found = run(&compile(&model, &Options::new()), &inputs).unwrap();
    assert_same(&found, &expected, "NaN");
}

#[test]
fn a_length_may_come_from_a_hash_that_wraps() {
    let model = model(
        "g (int64 n) => (y) <int64 zero = {0}, int64 one = {1}, int64 seven = {7}> {
            h = Mul(n, n)  m = Mod(h, seven)  y = Range(zero, m, one)
        }",
    );
    let n: i64 = 1 << 40 | 12345;
    let found = run(&compile(&model, &Options::new()), &number(n)).unwrap();
    let length = n.wrapping_mul(n).rem_euclid(7) as usize;
    assert_eq!(found[0].1.view().shape(), [length]);
}

#[test]
fn a_bound_that_is_far_from_any_run_is_left_to_the_store() {
    let model =
        model("g (int32 n) => (y) <int32 zero = {0}, int32 one = {1}> { y = Range(zero, n, one) }");
    assert!(!is_planned(&compile(&model, &Options::new())));
}

/// Nodes that make `y`, whose last axis is `2 * n` long.
const BOUNDED_BY_THE_CALLER: [&str; 7] = [
    // A loop that stacks a row for each number, and padding.
    "d = Add(n, n)  s = Loop(d, \"\") <body = b (int64 i, bool go) => (bool on, int64 row) {
        on = Identity(go)  row = Neg(i)
     }>  y = Unsqueeze(s, first)",
    "r = Range(zero, n, one)  u = Unsqueeze(n, first)  p = Concat<axis = 0>(first, u)  s = Pad(r, p)
     y = Unsqueeze(s, first)",
    "r = Range(zero, n, one)  c = Concat<axis = 0>(r, r)  y = Unsqueeze(c, first)",
    "b = Neg(n)  r = Range(b, n, one)  y = Unsqueeze(r, first)",
    // The other length of the shape is constant, though the shape is data.
    "u = Unsqueeze(n, first)  d = Mul(u, two)  s = Concat<axis = 0>(two, d)  e = Expand(one, s)  y = Neg(e)",
    // Two readings of one number, which only a broadcast ties together.
    "d = Add(n, n)  r = Range(zero, d, one)  f = Cast<to = 1>(d)  i = Cast<to = 7>(f)  q = Range(zero, i, one)
     s = Add(r, q)  y = Unsqueeze(s, first)",
    // The same, where the output's length mentions only one.
    "d = Add(n, n)  r = Range(zero, d, one)  f = Cast<to = 1>(d)  i = Cast<to = 7>(f)  q = Range(zero, i, one)
     a = Unsqueeze(r, first)  b = Unsqueeze(q, first)  y = Concat<axis = 0>(a, b)",
];

#[test]
fn a_bound_on_an_output_plans_all_that_leads_to_it() {
    for nodes in BOUNDED_BY_THE_CALLER {
        let model = model(&format!(
            "g (int64 n) => (int64[rows, samples] y) <{CONSTANTS}> {{ {nodes} }}"
        ));
        let counted = compile(&model, &Options::new());
        assert!(!is_planned(&counted), "{nodes}");
        for name in ["y:1", "samples"] {
            let compiled = compile(&model, &Options::new().max(name, 11));
            assert!(is_planned(&compiled), "{nodes}");
            let mut session = compiled.session().unwrap();
            for n in [5, 0, 3] {
                let error = run_in(&mut session, &number(n + 6)).unwrap_err();
                let start = format!("the dimension `{name}` would pass its bound of 11: ");
                assert!(error.to_string().starts_with(&start), "{error}");

                let found = run_in(&mut session, &number(n)).unwrap();
                assert_same(&found, &run(&counted, &number(n)).unwrap(), nodes);
            }
        }
    }
}

#[test]
fn a_sum_of_two_lengths_is_held_to_its_bound() {
    let model = model(&format!(
        "g (int64 n, int64 m) => (y) <{CONSTANTS}> {{
            a = Range(zero, n, one)  b = Range(zero, m, one)  y = Concat<axis = 0>(a, b)
        }}"
    ));
    let compiled = compile(&model, &Options::new().max("y:0", 10));
    assert!(is_planned(&compiled));
    let inputs = |n: i64, m: i64| {
        vec![
            ("n".into(), tensor(&[], &[n])),
            ("m".into(), tensor(&[], &[m])),
        ]
    };
    for (n, m) in [(10, 0), (0, 10), (5, 5)] {
        let found = run(&compiled, &inputs(n, m)).unwrap();
        assert_eq!(found[0].1.view().shape(), [10]);
    }
    let error = failure(&compiled, &inputs(6, 5));
    assert!(error.contains("`bound on y:0`"), "{error}");
    assert!(error.contains("must be at most 10"), "{error}");
}

#[test]
fn a_bound_on_an_output_tightens_the_graphs_own_and_reaches_inputs() {
    let indices = model("g (bool[1000] x) => (y) { y = NonZero(x) }");
    let compiled = compile(&indices, &Options::new().max("y:1", 2));
    assert!(compiled.plan().arena_bytes() < 1000);
    let inputs = vec![("x".into(), tensor(&[1000], &[true; 1000]))];
    assert!(failure(&compiled, &inputs).ends_with("is 1000, but the plan is for at most 2"));

    let doubled = model("g (float[n] x) => (y) { y = Concat<axis = 0>(x, x) }");
    let compiled = compile(&doubled, &Options::new().max("y:0", 9));
    assert_eq!(compiled.plan().graph.symbols()[0].limit(), Some(4));
}

#[test]
fn a_bound_that_names_nothing_or_that_no_run_meets_is_refused() {
    let model = model("g (bool[4, 4] x) => (y) { y = NonZero(x) }");
    let refusal = |name: &str| {
        let plan = model.plan(&Cpu::new(1), &Options::new().max(name, 1));
        plan.unwrap_err().to_string()
    };
    assert_eq!(
        refusal("y:0"),
        "the dimension `y:0` cannot be at most 1: it is at least 2"
    );
    assert_eq!(
        refusal("y:2"),
        "the model has no dimension `y:2`; it has `y:1`"
    );
}

/// As detectors scale their images: the shorter side to 120, unless the longer would pass 160.
#[test]
fn a_length_in_floats_is_planned_once_the_inputs_fix_it() {
    let model = model(
        "g (float[h, w] x) => (y) <float least = {120}, float most = {160}> {
            shape = Shape(x)  sides = Cast<to = 1>(shape)
            short = ReduceMin<keepdims = 0>(sides)  long = ReduceMax<keepdims = 0>(sides)
            up = Div(least, short)  down = Div(most, long)  scale = Min(up, down)
            scaled = Mul(sides, scale)  lengths = Cast<to = 7>(scaled)
            y = Resize(x, , , lengths)
        }",
    );
    for (width, expected) in [(50, [120, 150]), (80, [80, 160])] {
        let options = Options::new().dim("h", 40).dim("w", width as u64);
        let compiled = compile(&model, &options);
        assert!(is_planned(&compiled));
        let image = tensor(&[40, width], &vec![1.0_f32; 40 * width]);
        let outputs = run(&compiled, &vec![("x".into(), image)]).unwrap();
        assert_eq!(outputs[0].1.view().shape(), expected);
    }
}

#[test]
fn a_length_that_is_data_tiles_like_any_other() {
    let model = model(&format!(
        "g (int64 n) => (y)
        <{CONSTANTS}, int64[3] row = {{1, 1, -1}}, int64[3] up = {{1, 16, 8}}, int64[3] same = {{16, 16, 3}},
         int64[3] down = {{1, 16, 5}}> {{
            r = Range(zero, n, one)  f = Cast<to = 1>(r)  s = Sin(f)  x = Reshape(s, row)
            u = ConstantOfShape<value = float[1] {{0.25}}>(up)
            w = ConstantOfShape<value = float[1] {{0.03125}}>(same)
            d = ConstantOfShape<value = float[1] {{0.125}}>(down)
            a = ConvTranspose<strides = [4], pads = [2, 2]>(x, u)  b = Tanh(a)
            c = Conv<dilations = [3], pads = [3, 3]>(b, w)  e = Add(c, a)  g = Tanh(e)
            y = Conv<pads = [2, 2]>(g, d)
        }}"
    ));
    let bounded = Options::new().max("y:2", 40_000);
    let whole = compile(&model, &bounded.clone().tiling(Tiling::Off));
    let tiled = compile(&model, &bounded.tiling(Tiling::Smallest));
    assert!(is_planned(&tiled));
    assert!(tiled.plan().arena_bytes() * 8 < whole.plan().arena_bytes());
    for n in [1, 7, 1234, 10_000] {
        let expected = run(&whole, &number(n)).unwrap();
        let found = run(&tiled, &number(n)).unwrap();
        assert_close(&found, &expected, 1e-5, &format!("n = {n}"));
    }
    assert!(failure(&tiled, &number(10_001)).contains("bound of 40000"));
}
