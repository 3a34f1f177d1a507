//! Weights of 8 and 4 bits stay that size, and give the results of the floats that they stand for.

use tenure_runtime::{Cpu, Model, Options, Tiling};
use tenure_tests::{Named, assert_close, run, tensor};

fn model(graph: &str) -> Model {
    let header = r#"<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>"#;
    Model::from_text(&format!("{header}\n{graph}")).unwrap()
}

/// An initialiser of seeded numbers. Those of 4 bits are listed two to a byte.
fn weight(kind: &str, shape: &[usize], name: &str) -> String {
    let mut random = fastrand::Rng::with_seed(name.bytes().map(u64::from).sum());
    let mut count: usize = shape.iter().product();
    if kind.ends_with('4') {
        count = count.div_ceil(2);
    }
    let number = |_| match kind {
        "float" => format!("{:.4}", 0.01 + 0.05 * random.f32()),
        "int8" => random.i8(..).to_string(),
        _ => random.u8(..).to_string(),
    };
    let numbers: Vec<_> = (0..count).map(number).collect();
    let shape = if shape.is_empty() {
        String::new()
    } else {
        format!("{shape:?}")
    };
    format!("{kind}{shape} {name} = {{{}}}", numbers.join(", "))
}

/// The operands `q`, `s` and `z` of a `DequantizeLinear`.
fn quantised(kind: &str, shape: &[usize], blocks: &[usize]) -> String {
    let codes = weight(kind, shape, "q");
    let scales = weight("float", blocks, "s");
    format!("{codes}, {scales}, {}", weight(kind, blocks, "z"))
}

fn floats(shape: &[usize]) -> Named {
    let mut random = fastrand::Rng::with_seed(3);
    let count = shape.iter().product();
    let values: Vec<_> = (0..count).map(|_| random.f32() - 0.5).collect();
    vec![("x".into(), tensor(shape, &values))]
}

/// Compares with the graph as it is written, and returns the bytes of the weights.
fn check(model: &Model, inputs: &Named, context: &str) -> u64 {
    let compile = |options| model.compile(Cpu::default(), &options).unwrap();
    let expected = run(&compile(Options::new().fuse(false)), inputs).unwrap();
    let found = run(&compile(Options::new()), inputs).unwrap();
    assert_close(&found, &expected, 1e-5, context);
    let plan = model.plan(&Cpu::default(), &Options::new()).unwrap();
    plan.weight_bytes()
}

/// What the codes, the scales and a byte for each zero point take, and a few scalars.
fn stored_bytes(kind: &str, shape: &[usize], blocks: &[usize]) -> u64 {
    let per_byte = if kind.ends_with('4') { 2 } else { 1 };
    let longest = *shape.iter().max().unwrap();
    // An odd row is padded.
    let codes = (shape.iter().product::<usize>() + longest) / per_byte;
    (codes + 5 * blocks.iter().product::<usize>() + 64) as u64
}

const KINDS: [&str; 4] = ["int8", "uint8", "int4", "uint4"];

/// The attributes and the shape of the scales, for each way to quantise a matrix of 75 by 48.
const GRAINS: [(&str, &[usize]); 7] = [
    ("axis = 0", &[]),
    ("axis = 0", &[75]),
    ("axis = 1", &[48]),
    ("axis = 0, block_size = 25", &[3, 48]),
    ("axis = 0, block_size = 32", &[3, 48]),
    ("axis = 1, block_size = 16", &[75, 3]),
    ("axis = 1, block_size = 32", &[75, 2]),
];

fn check_matrices(ports: &str, readers: &str, inputs: &Named) {
    for kind in KINDS {
        for (attributes, blocks) in GRAINS {
            let weights = quantised(kind, &[75, 48], blocks);
            let graph = format!(
                "g {ports} <{weights}> {{ w = DequantizeLinear<{attributes}>(q, s, z) {readers} }}"
            );
            let context = format!("{kind}, {attributes}, {blocks:?}");
            let bytes = check(&model(&graph), inputs, &context);
            assert!(
                bytes <= stored_bytes(kind, &[75, 48], blocks),
                "{context}: {bytes}"
            );
        }
    }
}

#[test]
fn two_products_share_a_dequantised_matrix() {
    check_matrices(
        "(float[1, 5, 75] x) => (y)",
        "a = MatMul(x, w)  r = Relu(x)  b = MatMul(r, w)  y = Add(a, b)",
        &floats(&[1, 5, 75]),
    );
}

#[test]
fn a_transposed_product_takes_a_dequantised_matrix() {
    check_matrices(
        "(float[2, 48] x) => (y)",
        "y = Gemm<transB = 1, alpha = 0.5>(x, w)",
        &floats(&[2, 48]),
    );
}

#[test]
fn a_table_that_is_also_the_head_is_held_once() {
    check_matrices(
        "(int64[1, 3] x) => (y)",
        "e = Gather(w, x)  h = Tanh(e)  t = Transpose(w)  y = MatMul(h, t)",
        &vec![("x".into(), tensor(&[1, 3], &[74_i64, 0, -2]))],
    );

    let graph = format!(
        "g (int64[8] x) => (y) <{}> {{ e = Gather(w, x)  t = Transpose(w)  y = MatMul(e, t) }}",
        weight("float", &[75, 48], "w")
    );
    let plan = model(&graph).plan(&Cpu::default(), &Options::new());
    assert_eq!(plan.unwrap().weight_bytes(), 75 * 48 * 4);
}

#[test]
fn a_table_is_dequantised_after_the_lookup() {
    let graph = format!(
        "g (int64[2] x) => (y) <{}> {{ w = DequantizeLinear<axis = 0>(q, s, z)  y = Gather(w, x) }}",
        quantised("int4", &[400, 4, 8], &[400])
    );
    let model = model(&graph);
    check(&model, &vec![("x".into(), tensor(&[2], &[399_i64, 7]))], "");
    let plan = model.plan(&Cpu::default(), &Options::new()).unwrap();
    assert!(plan.arena_bytes() < 4096, "{}", plan.arena_bytes());
}

/// A convolution of 32 channels in `groups`, to 24.
fn convolution(groups: usize, weights: &str, attributes: &str, operands: &str) -> Model {
    let bias = weight("float", &[24], "b");
    model(&format!(
        "g (float[1, 32, 4, 3] x) => (y) <{weights}, {bias}> {{
            w = DequantizeLinear<{attributes}>({operands})
            c = Conv<group = {groups}, pads = [1, 0, 1, 1]>(x, w, b)
            y = Relu(c)
        }}"
    ))
}

#[test]
fn a_convolution_reads_filters_of_bytes() {
    for kind in KINDS {
        for (groups, scales, operands) in [
            (1, &[][..], "q, s, z"),
            (1, &[24], "q, s, z"),
            (1, &[24], "q, s"),
            (4, &[24], "q, s, z"),
            (4, &[], "q, s"),
        ] {
            let shape = [24, 32 / groups, 3, 3];
            let model = convolution(
                groups,
                &quantised(kind, &shape, scales),
                "axis = 0",
                operands,
            );
            let context = format!("{kind}, {groups} groups, {scales:?}, {operands}");
            let bytes = check(&model, &floats(&[1, 32, 4, 3]), &context);

            let count = shape.iter().product::<usize>() as u64;
            let width = if groups == 1 { 1 } else { 2 };
            assert!(bytes <= width * count + 1024, "{context}: {bytes}");
            let plan = model.plan(&Cpu::default(), &Options::new()).unwrap();
            assert!(!plan.graph.to_string().contains("Dequantize"), "{context}");
        }
    }
}

#[test]
fn a_transposed_convolution_reads_filters_of_bytes() {
    let gpu = crate::gpu::gpu();
    for kind in KINDS {
        for (groups, axis, scales, operands) in [
            (1, 0, &[][..], "q, s, z"),
            (1, 0, &[32], "q, s, z"),
            (1, 1, &[32], "q, s"),
            (1, 1, &[32], "q, s, z"),
            (4, 0, &[32], "q, s"),
            (32, 0, &[], "q, s"),
        ] {
            let shape = [32, 32 / groups, 3, 4];
            let weights = quantised(kind, &shape, scales);
            let bias = weight("float", &[32], "b");
            let model = model(&format!(
                "g (float[1, 32, 4, 3] x) => (y) <{weights}, {bias}> {{
                    w = DequantizeLinear<axis = {axis}>({operands})
                    y = ConvTranspose<group = {groups}, strides = [2, 3], pads = [1, 0, 1, 1]>(x, w, b)
                }}"
            ));
            let context = format!("{kind}, {groups} groups, axis {axis}, {scales:?}, {operands}");
            let inputs = floats(&[1, 32, 4, 3]);
            let bytes = check(&model, &inputs, &context);

            let is_centred = kind.ends_with('4') || (kind == "int8" && operands == "q, s");
            let width = if is_centred { 1 } else { 2 };
            let count = shape.iter().product::<usize>() as u64;
            assert!(bytes <= width * count + 512, "{context}: {bytes}");

            if let Some(gpu) = gpu.clone().filter(|_| kind == "int8") {
                let on_cpu = model.compile(Cpu::default(), &Options::new()).unwrap();
                let on_gpu = model.compile(gpu, &Options::new()).unwrap();
                let expected = run(&on_cpu, &inputs).unwrap();
                assert_close(&run(&on_gpu, &inputs).unwrap(), &expected, 1e-5, &context);
            }
        }
    }
}

#[test]
fn filters_in_blocks_are_dequantised_in_the_run() {
    let shape = [24, 32, 3, 3];
    let blocks = [24, 2, 3, 3];
    for kind in KINDS {
        let weights = quantised(kind, &shape, &blocks);
        let model = convolution(1, &weights, "axis = 1, block_size = 16", "q, s, z");
        let bytes = check(&model, &floats(&[1, 32, 4, 3]), kind);
        let most = stored_bytes(kind, &shape, &blocks) + 24 * 4;
        assert!(bytes <= most, "{kind}: {bytes}");
    }
}

/// The same bytes, read as ONNX's own blocks of `uint4`, are the reference.
#[test]
fn the_operators_of_onnx_runtime_share_their_blocks() {
    let scales = weight("float", &[40, 4], "s");
    let bias = weight("float", &[40], "b");
    let native = model(&format!(
        "g (int64[5] x) => (y) <{}, {}, {scales}, {bias}, int64[2] flat = {{40, 32}}> {{
            t = Reshape(q, flat)
            e = com.microsoft.GatherBlockQuantized<block_size = 16>(t, x, s, z)
            y = com.microsoft.MatMulNBits<K = 64, N = 40, block_size = 16>(e, q, s, z, , b)
        }}",
        weight("uint8", &[40, 4, 8], "q"),
        weight("uint8", &[40, 2], "z"),
    ));
    let standard = model(&format!(
        "g (int64[5] x) => (y) <{}, {bias}> {{
            w = DequantizeLinear<block_size = 16>(q, s, z)  e = Gather(w, x)  y = Gemm<transB = 1>(e, w, b)
        }}",
        quantised("uint4", &[40, 64], &[40, 4]),
    ));

    let inputs = vec![("x".into(), tensor(&[5], &[39_i64, 0, 1, -3, 1]))];
    let plain = Options::new().fuse(false);
    let expected = run(&standard.compile(Cpu::default(), &plain).unwrap(), &inputs).unwrap();
    let compiled = native.compile(Cpu::default(), &Options::new()).unwrap();
    assert_close(&run(&compiled, &inputs).unwrap(), &expected, 1e-5, "");
    let plan = native.plan(&Cpu::default(), &Options::new()).unwrap();
    assert!(plan.weight_bytes() <= 40 * (32 + 16 + 2 + 4) + 128);
}

#[test]
fn quantised_products_are_tiled_by_rows_and_by_hidden_units() {
    for (rows, hidden) in [(512, 256), (3, 4096)] {
        let model = model(&format!(
            "g (float[{rows}, 32] x) => (y) <{}, {}, {}, {}, {}> {{
                up = com.microsoft.MatMulNBits<K = 32, N = {hidden}, block_size = 32, accuracy_level = 4>(x, q, s)
                h = Relu(up)
                y = com.microsoft.MatMulNBits<K = {hidden}, N = 16, block_size = 32>(h, r, t, z)
            }}",
            weight("uint8", &[hidden, 1, 16], "q"),
            weight("float", &[hidden, 1], "s"),
            weight("uint8", &[16, hidden / 32, 16], "r"),
            weight("float", &[16, hidden / 32], "t"),
            weight("uint8", &[16, hidden / 64], "z"),
        ));
        let whole = Options::new().tiling(Tiling::Off);
        let whole_bytes = model.plan(&Cpu::default(), &whole).unwrap().arena_bytes();
        let tiled = Options::new().budget(whole_bytes / 2);

        let inputs = floats(&[rows, 32]);
        let outputs = |options| run(&model.compile(Cpu::default(), options).unwrap(), &inputs);
        let expected = outputs(&whole).unwrap();
        assert_close(&outputs(&tiled).unwrap(), &expected, 1e-5, "tiled");
    }
}

#[test]
fn four_bits_saturate_when_quantised_and_wrap_only_from_integers() {
    let model = model(
        "g (float[4] x) => (a, b, c) <float one = {1}, int4 zero = {15}> {
            q = QuantizeLinear(x, one, zero)  a = Cast<to = 1>(q)
            i = Cast<to = 22>(x)  b = Cast<to = 1>(i)
            whole = Cast<to = 6>(x)  u = Cast<to = 21>(whole)  c = Cast<to = 1>(u)
        }",
    );
    let inputs = vec![("x".into(), tensor(&[4], &[-9.0_f32, -1.0, 8.0, 17.0]))];
    let expected: Named = vec![
        ("a".into(), tensor(&[4], &[-8.0_f32, -2.0, 7.0, 7.0])),
        ("b".into(), tensor(&[4], &[0.0_f32, -1.0, 0.0, 0.0])),
        ("c".into(), tensor(&[4], &[7.0_f32, 15.0, 8.0, 1.0])),
    ];
    let compiled = model.compile(Cpu::default(), &Options::new()).unwrap();
    assert_close(&run(&compiled, &inputs).unwrap(), &expected, 0.0, "");
}

#[test]
fn blocks_that_do_not_fit_their_attributes_are_refused() {
    let refusal = |attributes: &str| {
        let text = format!(
            r#"<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
            g (float[1, 32] x) => (y) <{}, {}> {{ y = com.microsoft.MatMulNBits<{attributes}>(x, q, s) }}"#,
            weight("uint8", &[2, 2, 8], "q"),
            weight("float", &[2, 2], "s"),
        );
        Model::from_text(&text).unwrap_err().to_string()
    };
    for (attributes, cause) in [
        ("K = 32, N = 3, block_size = 16", "element count"),
        ("K = 32, N = 2, block_size = 32", "element count"),
        ("K = 16, N = 2, block_size = 16", "the length of a row"),
        ("K = 32, N = 2, block_size = 0", "power of two"),
        ("K = 32, N = 2, block_size = 16, bits = 3", "4 or 8 bits"),
    ] {
        let message = refusal(attributes);
        assert!(message.contains(cause), "{message}");
    }
}
