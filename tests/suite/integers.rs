//! Models whose activations are bytes keep them so, in either of ONNX's forms.

use tenure_runtime::graph::lowering::Requantization;
use tenure_runtime::graph::ops::{ByteRange, Factor, IntegerConv, Requantizing, Window};
use tenure_runtime::graph::shape;
use tenure_runtime::{Builder, Cpu, DType, Model, Options, Tiling};
use tenure_tests::{Named, assert_same, run, tensor};

/// The scales are powers of two, so that real numbers give exactly the same bytes.
const SCALES: &str = "float s = {0.125}, float t = {0.25}, float fine = {0.015625},
    uint8 z = {101}, uint8 nil = {0}, int8 signed = {-3}";

fn model(signature: &str, weights: &str, nodes: &str) -> Model {
    let header = r#"<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>"#;
    Model::from_text(&format!(
        "{header} g {signature} <{SCALES} {weights}> {{ {nodes} }}"
    ))
    .unwrap()
}

/// A list of `count` numbers from -100 to 100.
fn numbers(count: usize) -> String {
    let numbers: Vec<_> = (0..count)
        .map(|at| ((at * 37 % 201) as i32 - 100).to_string())
        .collect();
    format!("{{{}}}", numbers.join(","))
}

fn bytes(shape: &[usize]) -> Named {
    let bytes: Vec<_> = (0..shape.iter().product())
        .map(|at: usize| (at * 89 % 256) as u8)
        .collect();
    vec![("x".into(), tensor(shape, &bytes))]
}

fn results(model: &Model, options: &Options, inputs: &Named) -> Named {
    run(&model.compile(Cpu::default(), options).unwrap(), inputs).unwrap()
}

/// Checks that the model runs as `commands`, and gives what its nodes give one by one.
#[track_caller]
fn check(model: &Model, shape: &[usize], commands: &[&str]) {
    let options = Options::new().tiling(Tiling::Off);
    let graph = model.lower(&Cpu::default(), &options).unwrap();
    let mut nodes = graph.nodes();
    nodes.retain(|node| node.is_kernel() && !node.is_constant());
    let mut names: Vec<_> = nodes.iter().map(|node| node.op().name()).collect();
    names.retain(|name| name != "Copy" && name != "Reshape");
    assert_eq!(names, commands);

    let inputs = bytes(shape);
    let plain = results(model, &Options::new().fuse(false), &inputs);
    assert_same(
        &results(model, &options, &inputs),
        &plain,
        "the fused model",
    );
}

#[test]
fn pairs_around_a_residual_block_leave_no_real_numbers() {
    let weights = format!(
        ", int8[4,4,3,3] w = {}, float[4] ws = {{0.015625, 0.03125, 0.0078125, 0.015625}}, int32[4] b = {{900, -70, 0, 5}},
           int8[4,1,3,3] v = {}, int8[3,4] m = {}, float[3] ms = {{0.015625, 0.03125, 0.0625}}, float[3] c = {{1, -2, 0.5}},
           float low = {{-1}}, float high = {{6}}",
        numbers(144),
        numbers(36),
        numbers(12)
    );
    let nodes = "
        xr = DequantizeLinear(x, s, z)  wr = DequantizeLinear<axis=0>(w, ws)  br = DequantizeLinear(b, fine)
        a = Conv<pads=[1,1,1,1]>(xr, wr, br)  r = Relu(a)  aq = QuantizeLinear(r, t, z)  ar = DequantizeLinear(aq, t, z)
        vr = DequantizeLinear(v, fine, signed)  d = Conv<group=4, pads=[1,1,1,1]>(ar, vr)  e = Clip(d, low, high)
        dq = QuantizeLinear(e, s, signed)  dr = DequantizeLinear(dq, s, signed)
        sum = Add(dr, xr)  sq = QuantizeLinear(sum, t, z)  sr = DequantizeLinear(sq, t, z)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(sr)  pq = QuantizeLinear(p, t, z)  pr = DequantizeLinear(pq, t, z)
        g = GlobalAveragePool(pr)  gq = QuantizeLinear(g, s, z)  gr = DequantizeLinear(gq, s, z)
        f = Flatten(gr)  fq = QuantizeLinear(f, s, z)  fr = DequantizeLinear(fq, s, z)
        mr = DequantizeLinear<axis=0>(m, ms)  o = Gemm<transB=1>(fr, mr, c)  y = QuantizeLinear(o, t, z)";
    let model = model(
        "(uint8[2,4,8,4] x) => (uint8[2,3] y, uint8[2,4,8,4] sq)",
        &weights,
        nodes,
    );
    let commands = [
        "IntegerConv",
        "IntegerConv",
        "IntegerAdd",
        "IntegerMaxPool",
        "SumBytes",
        "Requantize",
        "IntegerMatMul",
    ];
    check(&model, &[2, 4, 8, 4], &commands);
}

#[test]
fn a_narrow_last_layer_takes_little_scratch_and_no_padding() {
    for columns in [3, 16] {
        let weights = format!(", int8[2001,{columns}] m = {}", numbers(2001 * columns));
        let nodes =
            "xr = DequantizeLinear(x, s, z)  mr = DequantizeLinear(m, fine)  y = MatMul(xr, mr)";
        let model = model(
            &format!("(uint8[1,2001] x) => (float[1,{columns}] y)"),
            &weights,
            nodes,
        );
        check(&model, &[1, 2001], &["IntegerMatMul"]);

        let plan = model.plan(&Cpu::default(), &Options::new()).unwrap();
        assert!(plan.arena_bytes() < 2001, "{}", plan.arena_bytes());
        assert!(
            plan.weight_bytes() < 2200 * columns as u64,
            "{}",
            plan.weight_bytes()
        );
    }
}

#[test]
fn a_narrow_matrix_is_not_padded_for_many_rows_either() {
    let weights = format!(", int8[2001,2] m = {}", numbers(2001 * 2));
    let nodes =
        "xr = DequantizeLinear(x, s, z)  mr = DequantizeLinear(m, fine)  y = MatMul(xr, mr)";
    let model = model("(uint8[19,2001] x) => (float[19,2] y)", &weights, nodes);
    check(&model, &[19, 2001], &["IntegerMatMul"]);
    let plan = model.plan(&Cpu::default(), &Options::new()).unwrap();
    assert!(plan.weight_bytes() < 4400, "{}", plan.weight_bytes());
}

#[test]
fn filters_of_four_bits_multiply_bytes_too() {
    let packed: Vec<_> = (0..72).map(|at| (at * 37 % 256).to_string()).collect();
    for kind in ["int4", "uint4"] {
        let weights = format!(
            ", {kind}[4,4,3,3] w = {{{}}}, {kind} wz = {{3}}",
            packed.join(",")
        );
        let nodes = "xr = DequantizeLinear(x, s, z)  wr = DequantizeLinear(w, fine, wz)
            a = Conv(xr, wr)  y = QuantizeLinear(a, t, z)";
        let model = model("(uint8[1,4,5,5] x) => (y)", &weights, nodes);
        check(&model, &[1, 4, 5, 5], &["IntegerConv"]);
    }
}

#[test]
fn bytes_are_pooled_as_they_are() {
    let nodes = "t1 = Transpose<perm=[0,3,1,2]>(x)  i = Cast<to=3>(t1)
        y = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,0], ceil_mode=1>(i)
        u = MaxPool<kernel_shape=[2,2]>(t1)";
    let model = model(
        "(uint8[1,6,5,19] x) => (int8[1,19,4,3] y, uint8[1,19,5,4] u)",
        "",
        nodes,
    );
    check(
        &model,
        &[1, 6, 5, 19],
        &["Cast", "IntegerMaxPool", "IntegerMaxPool"],
    );
}

#[test]
fn any_function_of_a_byte_is_a_table() {
    let nodes = "r = DequantizeLinear(x, s, z)  g = Sigmoid(r)  m = Mul(r, g)  y = QuantizeLinear(m, s, signed)";
    check(
        &model("(uint8[300] x) => (int8[300] y)", "", nodes),
        &[300],
        &["MapBytes"],
    );
}

#[test]
fn bytes_are_moved_as_they_are_and_requantised_only_where_scales_differ() {
    let nodes =
        "a = DequantizeLinear(x, s, z)  b = DequantizeLinear(x, t, nil)  c = Concat<axis=1>(a, b)
        p = Pad(c, pads)  u = Transpose(p)  y = QuantizeLinear(u, s, z)";
    let model = model(
        "(uint8[3,5] x) => (uint8[11,5] y)",
        ", int64[4] pads = {2, 0, 0, 1}",
        nodes,
    );
    check(&model, &[3, 5], &["MapBytes", "Concat", "Resample"]);
}

#[test]
fn real_numbers_that_are_read_twice_are_computed_once() {
    let weights = format!(", int8[5,3] w = {}", numbers(15));
    let nodes = "a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, fine)  p = MatMul(a, b)
        y = QuantizeLinear(p, t, z)";
    let model = model(
        "(uint8[2,5] x) => (uint8[2,3] y, float[2,3] p)",
        &weights,
        nodes,
    );
    check(&model, &[2, 5], &["IntegerMatMul", "Quantize"]);
}

#[test]
fn scales_along_the_depth_keep_a_product_out_of_the_integers() {
    let weights = format!(
        ", int8[2,2] w = {}, float[2] rows = {{0.5, 0.25}}",
        numbers(4)
    );
    let nodes =
        "a = DequantizeLinear(x, s, z)  b = DequantizeLinear<axis=0>(w, rows)  y = MatMul(a, b)";
    let model = model("(uint8[1,2] x) => (float[1,2] y)", &weights, nodes);
    // (0 - 101, 89 - 101) / 8 times ((-100, -63) / 2, (-26, 11) / 4).
    let expected = vec![("y".into(), tensor(&[1, 2], &[641.0_f32, 393.5625]))];
    assert_same(
        &results(&model, &Options::new(), &bytes(&[1, 2])),
        &expected,
        "the product",
    );
}

#[test]
fn the_operator_form_becomes_the_same_operators() {
    let weights = format!(
        ", int8[4,4,1,1] w = {}, int32[4] b = {{900, -70, 0, 5}}, int8[3,8] m = {}, int32[3] c = {{1, -200, 50}},
           int8 none = {{0}}",
        numbers(16),
        numbers(24)
    );
    let nodes = "
        a = QLinearConv(x, s, z, w, fine, signed, t, z, b)
        g = com.microsoft.QLinearSigmoid(a, t, z, fine, nil)
        p = com.microsoft.QLinearMul(a, t, z, g, fine, nil, t, z)
        e = com.microsoft.QLinearAdd(p, t, z, x, s, z, t, z)
        j = com.microsoft.QLinearConcat<axis=1>(t, z, e, t, z, a, t, z)
        v = com.microsoft.QLinearAveragePool<kernel_shape=[2,2], strides=[2,2]>(j, t, z, s, z)
        u = com.microsoft.QLinearGlobalAveragePool(v, s, z, s, z)  f = Flatten(u)
        y = com.microsoft.QGemm<transB=1>(f, s, z, m, fine, none, c, t, z)";
    let model = model(
        "(uint8[1,4,4,8] x) => (uint8[1,3] y, uint8[1,8,2,4] v)",
        &weights,
        nodes,
    );
    let commands = [
        "IntegerConv",
        "MapBytes",
        "IntegerMul",
        "IntegerAdd",
        "Concat",
        "IntegerAveragePool",
        "SumBytes",
        "Requantize",
        "IntegerMatMul",
    ];
    check(&model, &[1, 4, 4, 8], &commands);
}

/// Three convolutions and a global mean in fixed point, as a reader of TensorFlow Lite builds them.
fn fixed_point_network() -> Model {
    let mut b = Builder::new("network");
    let height = b.bounded_symbol("height", 96);
    let x = b.input("x", DType::U8, shape![1, height, 40, 3]).unwrap();
    let mut x = b.transpose(x, &[0, 3, 1, 2]).unwrap();
    let range = ByteRange::full(DType::U8, 120);
    for (outputs, inputs, groups, stride) in [(24, 3, 1, 1), (24, 1, 24, 2), (40, 24, 1, 1)] {
        let weights: Vec<_> = (0..outputs * inputs * 9)
            .map(|at| (at * 37 % 255 - 127) as i8)
            .collect();
        let filters = b.weight("w", [outputs, inputs, 3, 3], weights).unwrap();
        let conv = IntegerConv {
            windows: vec![Window::new(3, stride, 1); 2],
            groups,
        };
        let how = Requantization {
            zeros: [120, 0],
            bias: None,
            factors: vec![0.003],
            requantizing: Requantizing::Fixed,
            range: ByteRange {
                least: 120,
                ..range
            },
        };
        x = b.integer_conv(conv, [x, filters], &how).unwrap();
    }
    let factor = Factor::new(2.5, Requantizing::Fixed);
    let y = b
        .integer_mean(x, shape![1, 40, 1, 1], 120, factor, range)
        .unwrap();
    b.output("y", y).unwrap();
    b.finish().into()
}

#[test]
fn bands_of_bytes_give_the_same_bytes_in_less_memory() {
    let model = fixed_point_network();
    let whole = Options::new().tiling(Tiling::Off);
    let smallest = Options::new().tiling(Tiling::Smallest);
    let arena = |options| model.plan(&Cpu::default(), options).unwrap().arena_bytes();
    assert!(
        arena(&smallest) * 5 < arena(&whole),
        "{} of {}",
        arena(&smallest),
        arena(&whole)
    );
    for height in [96, 37, 1] {
        let inputs = bytes(&[1, height, 40, 3]);
        let expected = results(&model, &whole, &inputs);
        assert_same(&results(&model, &smallest, &inputs), &expected, "the bands");
    }
}
