use tenure_onnx::from_text;

use crate::weight;
use crate::{assert_refused, check, import_at, refuses, types};

#[test]
fn the_less_common_forms_parse() {
    let text = "\u{feff}# A comment.\r\n\
        <ir_version: 10, opset_import: [\"ai.onnx\" : 21, \"other\" : 1], doc_string: \"a \\\" b\",\r\n\
         metadata_props: [\"key\" : \"value\"]>\r\n\
        \"a graph\" (float[\"a length\", ?] \"x:0\", float high = {1e3},) => (y, z) <float[] unranked> {\r\n\
          [\"a node\"] y = Clip(\"x:0\", , high)  # No lower bound.\r\n\
          z = ReduceMax(y) <keepdims: int = 0>\r\n\
        }";
    let graph = from_text(text).unwrap();
    assert_eq!(types(&graph), "f32[a length, x:0:1] f32[]");
    assert_eq!(graph.nodes()[0].name(), "a node");
}

#[test]
fn literals_keep_their_bits() {
    let bits = |tensor| {
        weight(&import_at(21, &format!("g () => (y) {{ y = Constant<{tensor}>() }}")).unwrap())
            .to_vec()
    };
    let floats = [-0.0, f32::NEG_INFINITY, 1.5e-3]
        .map(f32::to_le_bytes)
        .concat();
    assert_eq!(bits("value = float[3] {-0, -inf, 1.5E-3}"), floats);
    assert_eq!(bits("value_floats = [-0.0, -inf, 0.0015]"), floats);
    assert_eq!(
        bits("value = uint64 named = {18446744073709551615}"),
        [255; 8]
    );
    assert_eq!(bits("value = float16[1] {15360}"), [0, 0x3c]);
    check(
        r#"g () => (y) { y = Constant<value_strings = ["a", "(b"]>() }"#,
        "string[2]",
    );
}

#[test]
fn errors_give_the_place() {
    assert_refused(
        from_text("g (float x) => (y) {\n  y = Neg(x\n}"),
        "line 3, column 1: expected `)`, found '}'",
    );
    assert_refused(
        from_text("g (f32[2] x) => (y) {}"),
        "column 4: expected an element type",
    );
    assert_refused(
        from_text("g (float x) => (y) { y = Neg(x)"),
        "expected a node or `}`, but the text ends",
    );
    assert_refused(
        from_text("g (float x) => (y) { y = Neg(x) }"),
        "does not say which opset",
    );
    assert_refused(from_text(""), "an empty file");
    refuses(
        "g () => (y) <int8[1] y = {128}> {}",
        "expected a number of type i8, found `128`",
    );
    refuses(
        "g () => (y) <float16 y = {1.5}> {}",
        "the bits of a number of type f16",
    );
    refuses("g () => (y) <float[n] y = {1}> {}", "a fixed shape");
    refuses(
        "g () => (y) <string y = {\"open}> {}",
        "this string never ends",
    );
}
