//! Fusions and fast kernels change rounding, and nothing else.

use tenure_runtime::{Cpu, DType, Model, Options, Tensor};
use tenure_tests::{Named, assert_close, run, tensor};

use crate::model;

/// From near the least `f32` to near the largest.
const MAGNITUDES: [f64; 5] = [1e-30, 1e-17, 1.0, 1e17, 1e30];

/// The one output of a model, with each input filled by repeating its numbers.
fn output(model: &Model, inputs: &[&[f64]], options: &Options) -> Vec<f64> {
    let mut tensors = Named::new();
    for (input, numbers) in model.graph().inputs().zip(inputs) {
        let dtype = input.dtype();
        let shape = input.tensor_type().fixed_shape().unwrap();
        let elements = numbers.iter().cycle().take(shape.iter().product());
        let bytes: Vec<_> = elements
            .flat_map(|&x| dtype.encode(x).into_iter().take(dtype.bytes()))
            .collect();
        tensors.push((
            input.name().into(),
            Tensor::from_bytes(dtype, &shape, &bytes).unwrap(),
        ));
    }
    let outputs = run(&model.compile(Cpu::default(), options).unwrap(), &tensors).unwrap();
    let y = outputs[0].1.view();
    let elements = y.as_bytes().unwrap().chunks(y.dtype().bytes());
    elements
        .map(|bytes| y.dtype().read_float(bytes).unwrap())
        .collect()
}

/// Whether each element is right to the rounding of its type, however small it is beside the others.
fn is_right(model: &Model, found: &[f64], expected: &[f64]) -> bool {
    let graph = model.graph();
    let tolerance = if graph.value(graph.outputs()[0].value).dtype() == DType::F16 {
        2e-3
    } else {
        1e-5
    };
    let mut pairs = found.iter().zip(expected.iter().cycle());
    !found.is_empty()
        && pairs.all(|(found, expected)| (found - expected).abs() <= tolerance * expected.abs())
}

/// Requires `expected`, repeated to fill the output, both with and without fusion.
#[track_caller]
fn check(graph: &str, inputs: &[&[f64]], expected: &[f64]) {
    let model = model(graph);
    for fuse in [true, false] {
        let found = output(&model, inputs, &Options::new().fuse(fuse));
        assert!(
            is_right(&model, &found, expected),
            "{found:?}, not {expected:?}, with fuse {fuse}: {graph}"
        );
    }
}

/// Requires that fusion keeps `2 * x * w * s` wherever the graph as written gives it, at all magnitudes.
///
/// `x` is an input. `w` and `s` stand in the text as `$w` and `$s`, and `w` is also a second input if there is one.
#[track_caller]
fn check_scaled_product(template: &str) {
    let mut compared = 0;
    for w in MAGNITUDES {
        for s in MAGNITUDES {
            let graph = template
                .replace("$w", &format!("{w:e}"))
                .replace("$s", &format!("{s:e}"));
            let model = model(&graph);
            for x in MAGNITUDES {
                let expected = [2.0 * x * w * s];
                if is_right(
                    &model,
                    &output(&model, &[&[x], &[w]], &Options::new().fuse(false)),
                    &expected,
                ) {
                    let fused = output(&model, &[&[x], &[w]], &Options::new());
                    assert!(
                        is_right(&model, &fused, &expected),
                        "{fused:?} for x = {x:e}: {graph}"
                    );
                    compared += 1;
                }
            }
        }
    }
    assert!(compared >= 40, "only {compared} are in range: {template}");
}

#[test]
#[should_panic(expected = "is 0.000000002, not 0.000000001")]
fn small_results_are_compared_at_their_own_scale() {
    let named = |x: f32| vec![("y".into(), tensor(&[1], &[x]))];
    assert_close(&named(2e-9), &named(1e-9), 1e-4, "a small result");
}

#[test]
fn a_scale_on_an_operand_keeps_the_sum_in_range() {
    for graph in [
        "g (float[1,2] x, float[2,1] w) => (y) <float s = {$s}> { a = Mul(x, s)  y = MatMul(a, w) }",
        "g (float[1,2] x, float[2,1] w) => (y) <float s = {$s}> { a = Mul(w, s)  y = MatMul(x, a) }",
        "g (float[1,2] x) => (y) <float s = {$s}, float[2,1] w = {$w, $w}> { a = Mul(x, s)  y = MatMul(a, w) }",
        "g (float[1,2,1] x) => (y) <float s = {$s}, float[1,2,1] w = {$w, $w}> { a = Mul(x, s)  y = Conv(a, w) }",
    ] {
        check_scaled_product(graph);
    }
}

#[test]
fn a_scale_for_each_channel_keeps_the_weights_in_range() {
    check_scaled_product(
        "g (float[1,2] x) => (y) <float[2] s = {$s, $s}, float[2,2] w = {$w, $w, $w, $w}> {
           p = MatMul(x, w)  y = Mul(p, s)
         }",
    );
    check_scaled_product(
        "g (float[1,2,1] x) => (y)
         <float[2] s = {$s, $s}, float[2,2,1] w = {$w, $w, $w, $w}, float[2] zero = {0, 0}, float[2] one = {1, 1}> {
           p = Conv(x, w)  y = BatchNormalization<epsilon = 0.0>(p, s, zero, zero, one)
         }",
    );
}

#[test]
fn computed_factors_that_would_overflow_together_stay_apart() {
    let graph = "g (float[1,1] x, float[1,1] w) => (y) <float c = {-1e25}> {
        s = Neg(c)  p = MatMul(x, w)  a = Mul(p, s)  y = Mul(a, s)
    }";
    check(graph, &[&[1e-15], &[1e-15]], &[1e20]);
}

#[test]
fn biases_that_would_overflow_or_round_together_stay_apart() {
    let body = "{ p = MatMul(x, w)  q = Add(p, a)  y = Add(q, b) }";
    let single = "g (float[2,1] x, float[1,2] w) => (y) <float[2] a = {3e38, 3e38}, float[2] b = {2e38, 2e38}>";
    check(&format!("{single} {body}"), &[&[-3e38], &[1.0]], &[2e38]);
    // These are the bits of 2048 and 0.5.
    let half = "g (float16[2,1] x, float16[1,2] w) => (y)
        <float16[2] a = {26624, 26624}, float16[2] b = {14336, 14336}>";
    check(&format!("{half} {body}"), &[&[-2048.0], &[1.0]], &[0.5]);
}

#[test]
fn batch_normalisation_subtracts_its_mean_first() {
    let graph = |dtype| {
        format!(
            "g ({dtype}[1,1,2] x, {dtype}[1] s, {dtype}[1] b, {dtype}[1] m, {dtype}[1] v) => (y) {{
               y = BatchNormalization<epsilon = 0.0>(x, s, b, m, v)
             }}"
        )
    };
    check(
        &graph("float"),
        &[&[1e6, 1e6 + 1.0], &[1.0], &[0.25], &[1e6], &[9.0]],
        &[0.25, 0.25 + 1.0 / 3.0],
    );
    check(
        &graph("float"),
        &[&[3e38], &[4.0], &[0.25], &[3e38], &[1.0]],
        &[0.25],
    );
    check(
        &graph("float16"),
        &[&[6e4, -6e4], &[1.0], &[0.0], &[6e4], &[16.0]],
        &[0.0, -3e4],
    );
}

#[test]
fn a_16_bit_gemm_is_narrowed_last() {
    let gemm = |addend: &str, attributes: &str| {
        format!(
            "g (float16[2,2] x, float16[2,2] w, float16[{addend}] c) => (y) {{ y = Gemm{attributes}(x, w, c) }}"
        )
    };
    for addend in ["2", "1,2", "2,1", "2,2"] {
        check(&gemm(addend, ""), &[&[200.0], &[200.0], &[-6e4]], &[2e4]);
    }
    check(
        &gemm("2", "<alpha = 1e-8>"),
        &[&[1e4], &[1e4], &[1.0]],
        &[3.0],
    );
    check(
        &gemm("2", "<alpha = 1e6>"),
        &[&[0.5_f64.powi(14)], &[0.5_f64.powi(14)], &[0.0]],
        &[2e6 * 0.5_f64.powi(28)],
    );
    check(
        &gemm("2", "<beta = 2.0>"),
        &[&[200.0], &[200.0], &[-36864.0]],
        &[6272.0],
    );
}

#[test]
fn attention_stays_finite_where_its_result_is() {
    // One query or a tile of them; in place or not; one block of keys or two.
    for (rows, keys, first) in [
        (1, 4, "Identity"),
        (5, 4, "Identity"),
        (5, 300, "Abs"),
        (1, 300, "Abs"),
    ] {
        let graph = format!(
            "g (float[1,{rows},2] x, float[1,2,{keys}] k, float[1,{keys},2] v) => (y) <float s = {{1e-10}}> {{
               q = {first}(x)  qs = Mul(q, s)  ks = Mul(k, s)
               a = MatMul(qs, ks)  p = Softmax(a)  r = MatMul(p, v)  y = Neg(r)
             }}"
        );
        check(
            &graph,
            &[&[1e25], &[1e25, -1e25], &[1.0, 2.0, 3.0, 4.0]],
            &[-1.0, -2.0],
        );
        check(&graph, &[&[0.0], &[1.0], &[3e38, 1e-33]], &[-3e38, -1e-33]);
    }
}

const SPELLED_OUT: &str = "<float epsilon = {1e-12}, int64[1] last = {-1}> {
    m = ReduceMean(x, last)  d = Sub(x, m)  q = Mul(d, d)  v = ReduceMean(q, last)
    e = Add(v, epsilon)  r = Sqrt(e)  y = Div(d, r)
}";

#[test]
fn a_flat_row_normalises_to_zeros() {
    for length in [3, 384, 1000] {
        for x in [0.1, 7.7, -12_345.678, 1e30, 3e38] {
            check(
                &format!("g (float[2,{length}] x) => (y) {SPELLED_OUT}"),
                &[&[x]],
                &[0.0],
            );
            for dtype in ["float", "double"] {
                let layer = format!(
                    "g ({dtype}[2,{length}] x, {dtype}[{length}] s) => (y) {{
                       y = LayerNormalization<epsilon = 1e-12>(x, s)
                     }}"
                );
                check(&layer, &[&[x], &[1.0]], &[0.0]);
            }
            let instance = format!(
                "g (float[1,2,{length}] x, float[2] s, float[2] b) => (y) {{ y = InstanceNormalization(x, s, b) }}"
            );
            check(&instance, &[&[x], &[1.0], &[0.0]], &[0.0]);
        }
    }
}

#[test]
fn normalisation_is_right_at_any_magnitude() {
    let graph =
        "g (float[1,36] x, float[36] s) => (y) { y = LayerNormalization<epsilon = 0.0>(x, s) }";
    let root = 3_f64.sqrt();
    for x in MAGNITUDES.into_iter().chain([1e-42, 3e38]) {
        check(
            graph,
            &[&[x, x, x, -x], &[1.0]],
            &[1.0 / root, 1.0 / root, 1.0 / root, -root],
        );
    }
    // The mean lies between two neighbouring numbers.
    check(graph, &[&[1e7, 1e7 + 1.0], &[1.0]], &[-1.0, 1.0]);
}

#[test]
fn means_of_large_numbers_are_finite() {
    for body in [
        "{ y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x) }",
        "<float[2,1,1,1] w = {1, 1}> { c = Conv(x, w)  y = AveragePool<kernel_shape = [2, 2]>(c) }",
        "{ y = GlobalAveragePool(x) }",
        "{ y = Mean(x, x, x) }",
    ] {
        for x in [3e38, 1e-37] {
            check(
                &format!("g (float[1,1,4,4] x) => (y) {body}"),
                &[&[x]],
                &[x],
            );
        }
    }
}

#[test]
fn sums_of_16_bit_numbers_are_narrowed_last() {
    check(
        "g (float16[2] x) => (y) { y = Mean(x, x) }",
        &[&[6e4]],
        &[6e4],
    );
    check(
        "g (float16[2] x, float16[2] z) => (y) { y = Sum(x, x, z) }",
        &[&[6e4], &[-6e4]],
        &[6e4],
    );
    let small = 0.5_f64.powi(13);
    check(
        "g (float16[8192] x) => (y) { y = ReduceSumSquare(x) }",
        &[&[small]],
        &[small],
    );
}

#[test]
fn spelled_out_activations_keep_their_limits() {
    let ports = "g (float[4] x) => (y)";
    let inputs: &[&[f64]] = &[&[3e38, -3e38, 1e13, 1e-30]];
    let by_erf = "<float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        d = Div(x, root)  e = Erf(d)  s = Add(e, one)  h = Mul(x, half)  y = Mul(h, s)
    }";
    for gelu in [by_erf, "{ y = Gelu<approximate = \"tanh\">(x) }"] {
        check(
            &format!("{ports} {gelu}"),
            inputs,
            &[3e38, 0.0, 1e13, 5e-31],
        );
    }
    let softmax = "<int64[1] a = {0}> { m = ReduceMax(x, a)  d = Sub(x, m)  e = Exp(d)  s = ReduceSum(e, a)  y = Div(e, s) }";
    check(&format!("{ports} {softmax}"), inputs, &[1.0, 0.0, 0.0, 0.0]);
    check(&format!("{ports} {softmax}"), &[&[-3e38]], &[0.25]);
}
