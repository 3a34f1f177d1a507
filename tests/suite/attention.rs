//! The ways in which files write a transformer agree with each other, and cost what they must.

use fastrand::Rng;
use tenure_runtime::graph::{Graph, Op};
use tenure_runtime::{Cpu, Model, Options, Tensor, Tiling};
use tenure_tests::{Named, assert_close, run, run_in, tensor};

const TOLERANCE: f32 = 1e-5;

fn model(graph: &str) -> Model {
    let header = r#"<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>"#;
    Model::from_text(&format!("{header}\n{graph}")).unwrap()
}

/// The same numbers for the same name.
fn noise(name: &str, shape: &[usize]) -> (String, Tensor) {
    let mut random = Rng::with_seed(name.bytes().map(u64::from).sum());
    let count = shape.iter().product();
    let elements: Vec<f32> = (0..count).map(|_| 2.0 * random.f32() - 1.0).collect();
    (name.into(), tensor(shape, &elements))
}

fn outputs(model: &Model, options: &Options, inputs: &Named) -> Named {
    run(&model.compile(Cpu::default(), options).unwrap(), inputs).unwrap()
}

fn elements<'a>(tensors: &'a Named, name: &str) -> &'a [f32] {
    let (_, tensor) = tensors.iter().find(|(own, _)| own == name).unwrap();
    tensor.view().slice().unwrap()
}

fn kernels(graph: &Graph, is_counted: impl Fn(&Op) -> bool) -> usize {
    let nodes = graph.nodes().into_iter().filter(|node| node.is_kernel());
    nodes.filter(|node| is_counted(node.op())).count()
}

/// Two layers with four heads of four elements, in two groups.
fn decoder(past: &str) -> Model {
    let cache = format!("float[1,2,{past},4]");
    let layer = "com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1, local_window_size = 7>";
    model(&format!(
        "g (float[1,new,16] x, float[1,new,8] k, float[1,new,8] v, int32[1,total] mask,
            {cache} past0, {cache} past1, {cache} past2, {cache} past3)
           => (y, present0, present1, present2, present3) <{TABLES}, int32[1] one = {{1}}, int64[1] along = {{1}}> {{
           {ANGLES}
           count = ReduceSum<keepdims = 0>(mask, along)  last = Sub(count, one)
           length = Shape<start = 1>(mask)  total = Cast<to = 6>(length)
           h, present0, present1 = {layer}(x, k, v, past0, past1, last, total, cos, sin)
           y, present2, present3 = {layer}(h, v, k, past2, past3, last, total, cos, sin)
         }}"
    ))
}

const TOKENS: usize = 12;
const TABLES: &str =
    "float[12,1] at = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, float[2] rates = {1, 0.1}";
const ANGLES: &str = "angles = Mul(at, rates)  cos = Cos(angles)  sin = Sin(angles)";

fn tokens() -> Named {
    let widths = [("x", 16), ("k", 8), ("v", 8)];
    Vec::from(widths.map(|(name, width)| noise(name, &[1, TOKENS, width])))
}

/// The same decoder in ONNX's own operators, on all tokens at once.
fn decoded_at_once() -> Named {
    let layer = "Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>";
    let turn =
        |x: &str, heads| format!("{x}t = RotaryEmbedding<num_heads = {heads}>({x}, cos, sin, ids)");
    let turned = [turn("x", 4), turn("k", 2), turn("v", 2)].join("  ");
    let model = model(&format!(
        "g (float[1,12,16] x, float[1,12,8] k, float[1,12,8] v) => (y)
         <{TABLES}, int64[1,12] ids = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}}, float[1] reach = {{7}}> {{
           {ANGLES}  {turned}
           across = Transpose(at)  distance = Sub(at, across)  near = Less(distance, reach)
           h = {layer}(xt, kt, v, near)  {}  y = {layer}(ht, vt, k, near)
         }}",
        turn("h", 4)
    ));
    outputs(&model, &Options::new(), &tokens())
}

#[test]
fn a_decoder_steps_alike_with_a_growing_cache_or_a_buffer_and_with_or_without_state() {
    let all = tokens();
    let expected = decoded_at_once();
    let bounds = Options::new().max("new", 12).max("total", 12);
    for (past, options, held) in [
        ("past", bounds.clone().max("past", 12), 0),
        ("12", bounds, 12),
    ] {
        let model = decoder(past);
        let stateless = model.compile(Cpu::default(), &options).unwrap();
        let options = options.state("past*", "present*");
        let stateful = model.compile(Cpu::default(), &options).unwrap();
        assert_eq!(stateful.plan().state_bytes(), 4 * 2 * 12 * 4 * 4, "{past}");
        // The rows of both tables are looked up once for all layers.
        let lookups = kernels(&stateless.plan().graph, |op| matches!(op, Op::Gather(_)));
        assert_eq!(lookups, 2);

        let mut session = stateful.session().unwrap();
        session.poison_dead_bytes(true);
        let empty = || tensor(&[1, 2, held, 4], &vec![0.0_f32; 8 * held]);
        let mut caches: Named = (0..4).map(|at| (format!("past{at}"), empty())).collect();
        for step in [0..5, 5..6, 6..7, 7..12] {
            let rows_of = |tensors, name: &str, width: usize| {
                let rows = &elements(tensors, name)[step.start * width..step.end * width];
                (name.to_owned(), tensor(&[1, step.len(), width], rows))
            };
            let mut inputs = vec![
                rows_of(&all, "x", 16),
                rows_of(&all, "k", 8),
                rows_of(&all, "v", 8),
            ];
            inputs.push(("mask".into(), tensor(&[1, step.end], &vec![1; step.end])));
            let expected = vec![rows_of(&expected, "y", 16)];
            let context = format!("{step:?} with a past of {past}");
            assert_close(
                &run_in(&mut session, &inputs).unwrap(),
                &expected,
                TOLERANCE,
                &context,
            );

            inputs.append(&mut caches);
            let mut found = run(&stateless, &inputs).unwrap();
            for (name, cache) in found.split_off(1) {
                caches.push((name.replace("present", "past"), cache));
            }
            assert_close(&found, &expected, TOLERANCE, &context);
        }
    }
}

/// Each graph's `y` must equal its `z`, which says the same in ONNX's own operators.
#[test]
fn the_fused_operators_of_onnx_runtime_equal_their_spelled_forms() {
    let ports =
        "float[2,3,4] x, float[2,3,4] s, float[4] g, float[4] b, float[4,12] w, float[12] wb";
    let weights = "int32[2] lengths = {2, 3}, int32[2,3] marks = {1, 1, 0, 1, 1, 1}, float half = {0.5},
        bool[2,1,1,3] keep = {1, 1, 0, 1, 1, 1}, int64[1] first = {1}, int64[2,3] ids = {1, 2, 3, 1, 2, 3}";
    let projected =
        "p = MatMul(x, w)  pb = Add(p, wb)  q, k, v = Split<axis = 2, num_outputs = 3>(pb)";
    let attended = "z = Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, v, keep)";
    let summed = "xb = Add(x, b)  sum = Add(xb, s)";
    let graphs = [
        format!("y = com.microsoft.Attention<num_heads = 2>(x, w, wb, lengths)  {projected}  {attended}"),
        format!(
            "{projected}  {attended}  q0, k0, v0 = Split<axis = 2, num_outputs = 3>(p)
             y = com.microsoft.MultiHeadAttention<num_heads = 2>(q0, k0, v0, wb, marks)"
        ),
        "y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, s, s)
         z = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1, softmax_precision = 11>(x, s, s)"
            .into(),
        "c0, c1, c2, c3, c4, c5 = Split<axis = 1, num_outputs = 6>(w)
         y = com.microsoft.RotaryEmbedding<interleaved = 1>(x, first, c0, c1)
         z = RotaryEmbedding<interleaved = 1, num_heads = 1>(x, c0, c1, ids)"
            .into(),
        format!(
            "y = com.microsoft.SkipLayerNormalization<epsilon = 0.1>(x, s, g, g, b)
             {summed}  z = LayerNormalization<epsilon = 0.1>(sum, g, g)"
        ),
        format!(
            "y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, s, g, b)
             {summed}  z = RMSNormalization<epsilon = 0.1>(sum, g)"
        ),
        "y = SimplifiedLayerNormalization(x, g)  z = RMSNormalization(x, g)".into(),
        "y = com.microsoft.BiasGelu(x, b)  xb = Add(x, b)  z = Gelu(xb)".into(),
        r#"y = com.microsoft.FastGelu(x)  z = Gelu<approximate = "tanh">(x)"#.into(),
        "y = com.microsoft.FusedMatMul<alpha = 0.5, transBatchA = 1, transBatchB = 1, transB = 1>(x, s)
         xt = Transpose<perm = [1, 0, 2]>(x)  st = Transpose<perm = [1, 2, 0]>(s)  p = MatMul(xt, st)  z = Mul(p, half)"
            .into(),
    ];
    let inputs = vec![
        noise("x", &[2, 3, 4]),
        noise("s", &[2, 3, 4]),
        noise("g", &[4]),
        noise("b", &[4]),
        noise("w", &[4, 12]),
        noise("wb", &[12]),
    ];
    for nodes in graphs {
        let model = model(&format!("g ({ports}) => (y, z) <{weights}> {{ {nodes} }}"));
        let mut found = outputs(&model, &Options::new(), &inputs);
        let expected = found.split_off(1);
        assert_close(&found, &expected, TOLERANCE, &nodes);
    }
}

#[test]
fn exported_layers_share_their_mask_and_never_copy_keys_to_all_heads() {
    let layer = |q: &str, y: &str| {
        format!(
            "{y}b = Where(hidden, low, zero)
             {y}s = MatMul({q}, turned)  {y}m = Add({y}s, {y}b)  {y}p = Softmax({y}m)  {y} = MatMul({y}p, all)"
        )
    };
    let model = model(&format!(
        "g (float[1,4,200,8] q, float[1,2,200,8] k, int64[200] at) => (y)
         <int64[1] one = {{1}}, int64[1] two = {{2}}, int64[5] each = {{1, 2, 2, 200, 8}},
          int64[4] joined = {{1, 4, 200, 8}}, float zero = {{0}}, float low = {{-3.4e38}}> {{
           rows = Unsqueeze(at, one)  hidden = Less(rows, at)
           apart = Unsqueeze(k, two)  repeated = Expand(apart, each)  all = Reshape(repeated, joined)
           turned = Transpose<perm = [0, 1, 3, 2]>(all)  {}  {}
         }}",
        layer("q", "h"),
        layer("h", "y")
    ));
    let graph = model
        .lower(&Cpu::default(), &Options::new().tiling(Tiling::Off))
        .unwrap();
    assert_eq!(kernels(&graph, |op| matches!(op, Op::Attention(_))), 2);
    assert_eq!(kernels(&graph, |op| matches!(op, Op::Map(_))), 1);
    assert_eq!(kernels(&graph, |op| matches!(op, Op::Reshape(_))), 0);

    let positions: Vec<i64> = (0..200).collect();
    let inputs = vec![
        noise("q", &[1, 4, 200, 8]),
        noise("k", &[1, 2, 200, 8]),
        ("at".into(), tensor(&[200], &positions)),
    ];
    let expected = outputs(&model, &Options::new().fuse(false), &inputs);
    for tiling in [Tiling::Off, Tiling::Smallest] {
        let found = outputs(&model, &Options::new().tiling(tiling), &inputs);
        assert_close(&found, &expected, TOLERANCE, &format!("{tiling:?}"));
    }
}

#[test]
fn heads_that_do_not_divide_are_refused() {
    let text = r#"<ir_version: 10, opset_import: ["" : 24]>
        g (float[1,3,2,4] q, float[1,2,2,4] k) => (y) { y = Attention(q, k, k) }"#;
    let error = Model::from_text(text).unwrap_err().to_string();
    assert!(error.contains("do not share those of the keys"), "{error}");
}
