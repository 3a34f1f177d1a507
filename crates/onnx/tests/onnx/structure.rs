use tenure_graph::Op;

use crate::{assert_refused, check, import_at, refuses, types};

#[test]
fn nodes_may_come_in_any_order_even_for_what_a_branch_reads() {
    check(
        "g (float[2] x, bool c) => (y) {
           y = If(c) <then_branch = t () => (y) { y = Neg(late) }, else_branch = e () => (x) {}>
           late = Relu(x)
         }",
        "f32[2]",
    );
    refuses(
        "g (float x) => (y) { a = Neg(y)  y = Add(a, x) }",
        "cycle: `a` -> `y` -> `a`",
    );
}

#[test]
fn names_must_be_defined_once() {
    refuses(
        "g (float x) => (y) { y = Neg(z) }",
        "node `y`: Neg: its operand `z` is not defined",
    );
    refuses(
        "g (float x) => (y) { y = Neg(x)  y = Abs(x) }",
        "tensor `y`: it is defined twice",
    );
    refuses(
        "g (float x) => (y) {}",
        "tensor `y`: it is an output, but nothing computes it",
    );
}

#[test]
fn every_name_of_the_file_is_kept() {
    let text = "g (float[2] x) => (y) { same = Identity(x)  s = Shape(same)  c = Constant<value_int = 1>()  y = Add(s, c) }";
    let graph = import_at(21, text).unwrap();
    for name in ["x", "same", "s", "c", "y"] {
        assert_eq!(
            graph.values().filter(|value| value.name() == name).count(),
            1,
            "{name}"
        );
    }
}

#[test]
fn inputs_need_a_tensor_type_and_stated_shapes_are_not_trusted() {
    refuses(
        "g (float[] x) => (x) {}",
        "tensor `x`: the file must give its rank",
    );
    refuses(
        "g (seq(float[2]) x) => (x) {}",
        "the type `seq` is not supported",
    );
    check(
        "g (float[?, 3] x) => (int64[9] y) { y = Neg(x) }",
        "f32[x:0, 3]",
    );
}

#[test]
fn functions_are_inlined_with_their_attributes_and_optional_operands() {
    let graph = import_at(
        21,
        r#"g (float[2, 3] x) => (y, z) { y = local.Total<keep = 0>(x)  z = local.Total(x) }
           <domain: "local", opset_import: ["" : 13]>
           Total <keep = 1, unset> (a, low) => (b) {
             clipped = Clip(a, low)
             b = ReduceMax<keepdims = @keep, axes = @unset>(clipped)
           }"#,
    )
    .unwrap();
    assert_eq!(types(&graph), "f32[] f32[1, 1]");
    assert!(graph.values().any(|value| value.name() == "z/clipped"));
}

#[test]
fn unknown_operators_are_listed_together_or_else_planned_as_opaque() {
    let nodes = "{ a = Mystery(x)  b = vendor.Relu(a)  y = Neg(b) }";
    refuses(
        &format!("g (float[n] x) => (y) <float[n, 2] a> {nodes}"),
        "unknown operators: Mystery, vendor.Relu",
    );

    let graph = import_at(
        21,
        &format!("g (float[n] x) => (y) <float[n, 2] a, int32[5] b> {nodes}"),
    )
    .unwrap();
    let opaque = graph
        .nodes()
        .into_iter()
        .filter(|node| matches!(node.op(), Op::Opaque(_)));
    let results: Vec<_> = opaque
        .map(|node| format!("{node:?} {:?}", node.result(0)))
        .collect();
    assert_eq!(
        results,
        ["Mystery `a` a: f32[n, 2]", "vendor.Relu `b` b: i32[5]"]
    );
}

#[test]
fn an_opaque_node_keeps_alive_what_its_subgraph_reads() {
    let text = "g (float x, float outer) => (float y) { y = Mystery<body = b () => (r) { r = Neg(outer) }>(x) }";
    let graph = import_at(21, text).unwrap();
    assert_eq!(
        graph.nodes()[0]
            .operands()
            .map(|operand| operand.name())
            .collect::<Vec<_>>(),
        ["x", "outer"]
    );
}

#[test]
fn nothing_of_a_node_is_ignored() {
    refuses(
        "g (float x) => (y) { y = Relu<alpha = 0.5>(x) }",
        "attribute `alpha` is not supported in opset 21",
    );
    refuses(
        "g (float[2] x) => (y) { y = Softmax<axis = 0.5>(x) }",
        "attribute `axis` must be an integer",
    );
    refuses(
        "g (float[2] x) => (y) { y = ReduceSum<axes = [0]>(x) }",
        "attribute `axes` is not supported",
    );
    refuses(
        "g (float x) => (y) { y = Gelu<approximate = \"fast\">(x) }",
        "approximate `fast` is not supported",
    );
    refuses(
        "g (float x) => (y) { y = Neg(x, x) }",
        "it has 2 operands, but takes at most 1",
    );
    refuses(
        "g (float x) => (y) { y, extra = Neg(x) }",
        "result 2 is not supported",
    );
    let add = "g (float x) => (y) { y = Add(x, x) }";
    assert_refused(
        import_at(6, add),
        "supported from opset 7 on, but the model uses 6",
    );
    assert_refused(
        import_at(tenure_onnx::NEWEST_OPSET + 1, add),
        "the newest that is understood",
    );
}

#[test]
fn nodes_that_nothing_reads_do_not_matter() {
    let unread = "a = Mystery(x)  b = Neg(a)  c = Relu<alpha = 0.5>(x)  d = Neg(nowhere)";
    check(
        &format!("g (float[2] x) => (y) {{ {unread}  y = Neg(x) }}"),
        "f32[2]",
    );
    check(
        &format!(
            "g (float[2] x, bool k) => (y) {{
               outer = Mystery(x)
               y = If(k) <then_branch = t () => (z) {{ {unread}  e = Neg(outer)  z = Neg(x) }}, else_branch = e () => (x) {{}}>
             }}"
        ),
        "f32[2]",
    );
    check(
        &format!(
            "g (float[2] x) => (y) {{ y = f.F(x) }} <domain: \"f\"> F (x) => (y) {{ {unread}  y = Neg(x) }}"
        ),
        "f32[2]",
    );
    let pool = "{ y, indices = MaxPool<kernel_shape = [2]>(x) }";
    check(
        &format!("g (float[1, 1, 4] x) => (y) {pool}"),
        "f32[1, 1, 3]",
    );
    refuses(
        &format!("g (float[1, 1, 4] x) => (indices) {pool}"),
        "result 2 is not supported",
    );
}
