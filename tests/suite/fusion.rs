//! What fusion makes of the patterns that exporters write.

use tenure_runtime::graph::Aligned;
use tenure_runtime::graph::ops::{Conv, Window};
use tenure_runtime::{Builder, Cpu, DType, Model, Options, TensorView};
use tenure_tests::{assert_close, graphs, run};

use crate::model;

/// The operators that run each time, in order.
fn commands(graph: &str, options: Options) -> Vec<String> {
    let graph = model(graph).lower(&Aligned(64), &options).unwrap();
    graph
        .nodes()
        .iter()
        .filter(|node| node.is_kernel() && !node.is_constant())
        .map(|node| node.op().name())
        .collect()
}

const FEED_FORWARD: &str = "
    g (float[4,2] x) => (float[4,2] y)
    <float[2,2] w = {1, 2, 3, 4}, float[2,2] v = {4, 3, 2, 1}, float[2] b = {1, 2}, float root = {1.4142135},
     float one = {1}, float half = {0.5}, float two = {2}, float tiny = {0.00001}, int64[1] last = {-1}> {
      p = MatMul(x, w)  h = Add(b, p)
      d = Div(h, root)  e = Erf(d)  s = Add(e, one)  m = Mul(h, s)  gelu = Mul(m, half)
      q = MatMul(gelu, v)  r = Add(q, b)  sum = Add(r, x)
      mean = ReduceMean(sum, last)  dev = Sub(sum, mean)  sq = Pow(dev, two)  var = ReduceMean(sq, last)
      ve = Add(var, tiny)  sd = Sqrt(ve)  n = Div(dev, sd)  ns = Mul(n, b)  y = Add(ns, b)
    }";

#[test]
fn a_spelled_out_layer_is_three_commands() {
    assert_eq!(
        commands(FEED_FORWARD, Options::new()),
        ["MatMul+Bias+Gelu", "MatMul+Bias+Add", "LayerNorm"]
    );
    assert_eq!(commands(FEED_FORWARD, Options::new().fuse(false)).len(), 19);
}

#[test]
fn a_kept_value_is_not_fused_away() {
    assert_eq!(
        commands(FEED_FORWARD, Options::new().keep("h")),
        ["MatMul+Bias", "Gelu", "MatMul+Bias+Add", "LayerNorm"]
    );
}

#[test]
fn gelu_by_tanh_is_recognised_but_not_with_another_constant() {
    let gelu = |coefficient| {
        format!(
            "g (float[4] x) => (float[4] y) <float half = {{0.5}}, float three = {{3}}, float c = {{{coefficient}}},
               float k = {{0.7978846}}, float one = {{1}}> {{
               h = Mul(x, half)  p = Pow(x, three)  m = Mul(p, c)  a = Add(x, m)  s = Mul(a, k)  t = Tanh(s)
               u = Add(t, one)  y = Mul(h, u)
             }}"
        )
    };
    assert_eq!(commands(&gelu(0.044715), Options::new()), ["GeluTanh"]);
    assert_eq!(
        commands(&gelu(0.045), Options::new()),
        ["Mul+Pow+Mul+Add+Mul+Tanh+Add+Mul"]
    );
}

#[test]
fn a_sum_of_two_products_goes_into_the_later() {
    let graph = "g (float[2,2] x, float[2,2] w) => (float[2,2] y) { a = MatMul(x, w)  b = MatMul(w, x)  y = Add(a, b) }";
    assert_eq!(commands(graph, Options::new()), ["MatMul", "MatMul+Add"]);
}

#[test]
fn batch_normalisation_and_pooling_go_into_a_convolution() {
    let graph = "g (float[1,1,4,4] x) => (float[1,2,2,2] y) <float[2,1,1,1] w = {1, 2}, float[2] v = {1, 2}> {
        c = Conv(x, w)  n = BatchNormalization(c, v, v, v, v)  r = Relu(n)  y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
    }";
    assert_eq!(
        commands(graph, Options::new()),
        ["Conv+Bias+Relu+MaxPool", "Copy"]
    );
}

#[test]
fn a_scale_on_an_operand_goes_only_where_the_sum_stays_in_range() {
    let scaled = |ports: &str, weights: &str| {
        let graph = format!("g ({ports}) => (y) <{weights}> {{ a = Div(x, s)  y = MatMul(a, w) }}");
        commands(&graph, Options::new())
    };
    assert_eq!(
        scaled("float[2,2] x", "float s = {255}, float[2,1] w = {1, 2}"),
        ["MatMul"]
    );
    assert_eq!(
        scaled(
            "float[2,2] x",
            "float s = {1e20}, float[2,1] w = {1e-20, 0}"
        ),
        ["Div", "MatMul"]
    );
    assert_eq!(
        scaled("float[2,2] x, float[2,1] w", "float s = {255}"),
        ["Div", "MatMul"]
    );
    assert_eq!(
        scaled("float16[2,2] x, float16[2,1] w", "float16 s = {16384}"),
        ["MatMul+Scale"]
    );
}

#[test]
fn attention_takes_scales_that_are_computed_from_its_shape() {
    let graph = "g (float[2,3,4] q, float[2,4,3] k, float[2,3,4] v) => (y) <float one = {1}> {
        width = Shape<start = -1>(q)  real = Cast<to = 1>(width)  root = Sqrt(real)  inverse = Div(one, root)
        s = Sqrt(inverse)  qs = Mul(q, s)  ks = Mul(k, s)  a = MatMul(qs, ks)  p = Softmax(a)  y = MatMul(p, v)
    }";
    assert_eq!(commands(graph, Options::new()), ["Attention"]);
}

#[test]
fn attention_takes_its_scales_mask_and_cache() {
    let graph = "g (float[1,2,1,4] q, float[1,2,past,4] k0, float[1,2,1,4] k, float[1,1,1,total] mask)
        => (float[1,2,1,4] y, float[1,2,?,4] k1) <float s = {0.5}, float zero = {0}> {
        k1 = Concat<axis = 2>(k0, k)  kt = Transpose<perm = [0, 1, 3, 2]>(k1)  qs = Mul(q, s)  ks = Mul(kt, s)
        a = MatMul(qs, ks)  b = Add(a, mask)  p = Softmax(b)  nan = IsNaN(p)  clean = Where(nan, zero, p)  y = MatMul(clean, k1)
    }";
    let options = Options::new()
        .max("past", 7)
        .max("total", 8)
        .state("k0", "k1");
    assert_eq!(commands(graph, options), ["Append", "Attention"]);
}

#[test]
fn shape_arithmetic_and_dead_nodes_go_even_without_fusion() {
    let graph = "g (float[n,6] x) => (float[?,2,3] y) <int64[1] zero = {0}, int64[2] rest = {2, -1}> {
        unused = Sqrt(x)  s = Shape(x)  rows = Gather(s, zero)  to = Concat<axis = 0>(rows, rest)  r = Reshape(x, to)  y = Neg(r)
    }";
    assert_eq!(
        commands(graph, Options::new().max("n", 4).fuse(false)),
        ["Neg"]
    );
}

#[test]
fn a_spelled_out_softmax_is_recognised_only_along_one_axis() {
    let softmax = |axis, last| {
        let graph = format!(
            "g (float[2,3] x) => (y) <int64[1] a = {{1}}, int64[1] b = {{{axis}}}> {{
               m = ReduceMax(x, a)  d = Sub(x, m)  e = Exp(d)  s = ReduceSum(e, b)  l = Log(s)  y = {last}
             }}"
        );
        commands(&graph, Options::new())
    };
    assert_eq!(softmax(1, "Div(e, s)"), ["Softmax"]);
    assert_eq!(softmax(1, "Sub(d, l)"), ["LogSoftmax"]);
    assert!(softmax(0, "Div(e, s)").len() > 1 && softmax(1, "Div(d, s)").len() > 1);
}

#[test]
fn an_integer_product_takes_in_its_scale_and_bias() {
    let graph = "g (uint8[3,2] x, int8[2,2] w, float scale, float[2] bias) => (y) {
        sums = MatMulInteger(x, w)  real = Cast<to = 1>(sums)  scaled = Mul(real, scale)  y = Add(bias, scaled)
    }";
    assert_eq!(commands(graph, Options::new()), ["IntegerMatMul"]);
}

#[test]
fn weights_that_are_cast_from_16_bits_stay_that_size() {
    let tied = model(
        "g (int64[1] id) => (float[1,3] y) <float16[3,2] table = {15360, 16384, 16896, 17408, 17664, 17920}> {
           wide = Cast<to = 1>(table)  row = Gather(wide, id)  columns = Transpose(wide)  y = MatMul(row, columns)
         }",
    );
    let compiled = tied.compile(Cpu::default(), &Options::new()).unwrap();
    assert_eq!(compiled.plan().weight_bytes(), 12);
    let mut session = compiled.session().unwrap();
    assert_eq!(
        session
            .run(&[("id", TensorView::new(&[1], &[1_i64]))])
            .unwrap()
            .slice::<f32>("y")
            .unwrap(),
        [11.0, 25.0, 39.0]
    );
}

#[test]
fn wide_kernels_read_16_bit_weights_as_they_read_their_casts() {
    let mut b = Builder::new("narrow");
    let mut rng = fastrand::Rng::with_seed(0);
    let mut weight = |b: &mut Builder, shape: &[usize]| {
        let elements: Vec<_> = (0..shape.iter().product())
            .map(|_: usize| rng.f32() - 0.5)
            .collect();
        let weight = b.weight("w", shape.iter().copied(), elements).unwrap();
        b.cast(weight, DType::F16)
            .and_then(|narrow| b.cast(narrow, DType::F32))
            .unwrap()
    };
    let mut x = b.input("x", DType::F32, [1, 32, 4, 8]).unwrap();
    for groups in [1, 1, 32] {
        let filters = weight(&mut b, &[32, 32 / groups, 3, 3]);
        x = b
            .apply(
                Conv {
                    groups: groups as i64,
                    ..Conv::new(vec![Window::new(3, 1, 1); 2])
                },
                &[x, filters],
            )
            .unwrap();
    }
    let matrix = weight(&mut b, &[8, 32]);
    let y = b.matmul(x, matrix).unwrap();
    b.output("y", y).unwrap();

    let model = Model::from(b.finish());
    let narrow = model
        .compile(Cpu::default(), &Options::new().fuse(true))
        .unwrap();
    let wide = model
        .compile(Cpu::default(), &Options::new().fuse(false))
        .unwrap();
    assert_eq!(narrow.plan().weight_bytes() * 2, wide.plan().weight_bytes());
    let inputs = graphs::inputs(&model, 0);
    assert_close(
        &run(&narrow, &inputs).unwrap(),
        &run(&wide, &inputs).unwrap(),
        1e-5,
        "16-bit weights",
    );
}

#[test]
fn factors_that_would_overflow_together_stay_apart() {
    let scaled = |first, second| {
        let graph = format!(
            "g (float[2,2] x) => (float[2,2] y) <float a = {{{first}}}, float b = {{{second}}}> {{
               u = Mul(x, a)  v = Div(x, b)  y = MatMul(u, v)
             }}"
        );
        commands(&graph, Options::new())
    };
    assert_eq!(scaled("1e20", "1e20"), ["MatMul+Scale"]);
    assert_eq!(scaled("1e20", "1e-20"), ["Mul", "Div", "MatMul"]);
}
