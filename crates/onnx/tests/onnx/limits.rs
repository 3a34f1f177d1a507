use crate::{check, refuses};

#[test]
fn functions_cannot_expand_without_end() {
    let function = |level| {
        format!(
            "<domain: \"f\"> F{level} (x) => (y) {{ t = f.F{0}(x)  y = f.F{0}(t) }}",
            level + 1
        )
    };
    let functions: String = (0..40).map(function).collect();
    let model =
        format!("g (float x) => (y) {{ y = f.F0(x) }} {functions} <domain: \"f\"> F40 (x) => (y)");
    refuses(
        &format!("{model} {{ y = Neg(x) }}"),
        "more than 131072 nodes from calls of functions",
    );
    refuses(
        &format!("{model} {{ y = f.F0(x) }}"),
        "a function calls itself",
    );
}

#[test]
fn nesting_and_names_are_limited() {
    refuses(
        &format!("g ({}", "seq(".repeat(100_000)),
        "more than 48 levels of nesting",
    );
    refuses(
        &"g () => () { y = If<then_branch = ".repeat(100_000),
        "more than 48 levels of nesting",
    );
    refuses(
        &format!("g (float {}) => () {{}}", "x".repeat(5000)),
        "more than 4096 bytes in a name",
    );
    refuses(
        &format!("g () => () {{ y = Neg<{}>(x) }}", "a = 1,".repeat(65)),
        "more than 64 attributes",
    );
}

#[test]
fn huge_constants_stay_unevaluated() {
    check(
        "g () => (y, z) <int64[2] shape = {1000000, 1000000}, int64 zero = {0}, int64 one = {1}> {
           filled = ConstantOfShape(shape)
           y = Exp(filled)
           count = Size(y)
           z = Range(zero, count, one)
         }",
        "f32[1000000, 1000000] i64[1000000000000]",
    );
}

#[test]
#[cfg_attr(
    debug_assertions,
    ignore = "reaching the limit takes seconds without optimisation"
)]
fn few_calls_cannot_become_many_values() {
    let calls: String = (0..2000).map(|at| format!("y{at} = f.Grow(x) ")).collect();
    let body = "s = Constant<value_floats = [2, 2, 2]>()  y = Resize<mode = \"cubic\">(x, , s)";
    let model = format!(
        "g (float[2, 2, 2] x) => (y0) {{ {calls} }} <domain: \"f\"> Grow (x) => (y) {{ {body} }}"
    );
    refuses(&model, "more than 131072 values from calls of functions");
}
