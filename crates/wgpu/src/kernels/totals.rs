//! What the kernels that reduce have in common: a `Total`, its `identity`, and how to `combine` two.

use tenure_graph::{Binary, DType};

use crate::shader::{Shader, scalar};

/// `kind` is the type of a total, and `combined` an expression in the totals `a` and `b`.
pub fn define_total(shader: &mut Shader<'_>, kind: &str, identity: &str, combined: &str) {
    shader.alias("Total", kind);
    shader.define("identity() -> Total", identity);
    shader.define("combine(a: Total, b: Total) -> Total", combined);
}

/// As [`define_total`], for elements of `dtype` under `function`.
pub fn combine_by(shader: &mut Shader<'_>, function: Binary, dtype: DType) {
    let identity = scalar::identity(function, dtype);
    let combined = scalar::binary(function, dtype, "a", "b");
    define_total(shader, scalar::type_name(dtype), &identity, &combined);
}
