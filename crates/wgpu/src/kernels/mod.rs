//! Chooses the kernel for a node, and defines the names that its WGSL leaves open.

mod attention;
mod elementwise;
mod indexing;
mod product;
mod rows;
mod spread;
mod tiling;
mod windows;

use tenure_graph::{Binary, DType, Node, Op};

pub use product::packing;
pub use tiling::Tuning;

use crate::shader::{Code, Shader, View, scalar};

/// The storage buffers that every WebGPU device lets one kernel bind.
pub const MAX_BINDINGS: usize = 8;

/// A kernel, or why there is none.
type Generated = Result<Code, String>;

/// Whether there is a kernel does not depend on `tuning`, so a plan is good for any device.
pub fn generate(node: Node<'_>, tuning: Tuning) -> Generated {
    require_types(node)?;
    let mut shader = Shader::new(node);
    // Compiling for each size would take longer than the literals save.
    let is_product = matches!(
        node.op(),
        Op::MatMul(_) | Op::Conv(_) | Op::ConvTranspose(_)
    );
    if node.is_constant() || tuning == Tuning::Software && is_product {
        shader.generalise();
    }
    let code = match node.op() {
        Op::Map(map) => elementwise::map(shader, &map.0)?,
        Op::Duplicate(_) | Op::Reshape(_) => elementwise::copy(shader),
        Op::Pack(_) => product::pack(shader)?,
        Op::Dims(dims) => elementwise::dims(shader, &dims.0),
        Op::Iota(_) => elementwise::iota(shader),
        Op::MatMul(op) => product::matmul(shader, op, tuning)?,
        Op::Conv(op) => product::conv(shader, op, tuning)?,
        Op::ConvTranspose(op) => spread::conv_transpose(shader, op, tuning)?,
        Op::Attention(op) => attention::attention(shader, op, tuning)?,
        Op::Pool(op) => windows::pool(shader, op),
        Op::LocalNorm(op) => windows::local_norm(shader, op),
        Op::Reduce(op) => rows::reduce(shader, op),
        Op::Softmax(op) => rows::softmax(shader, op),
        Op::Normalize(op) => rows::normalize(shader, op),
        Op::TopK(op) => rows::rank(shader, op)?,
        Op::CumSum(op) => rows::running_sum(shader, op),
        Op::Gather(op) => indexing::gather(shader, op.axis),
        Op::GatherNd(op) => indexing::gather_nd(shader, op.batch_axes),
        Op::ScatterNd(op) => indexing::scatter(shader, op.combine),
        Op::Concat(op) => indexing::concat(shader, op.axis),
        Op::Append(op) => indexing::append(shader, op.axis),
        Op::Resample(op) => indexing::resample(shader, op),
        _ => return Err("it has no kernel for this operator".into()),
    };
    match code.slots.len() + usize::from(code.can_fail) {
        ..=MAX_BINDINGS => Ok(code),
        needed => Err(format!(
            "it needs {needed} storage buffers, and a kernel can bind {MAX_BINDINGS}"
        )),
    }
}

fn require_types(node: Node<'_>) -> Result<(), String> {
    let only_moves = match node.op() {
        Op::ScatterNd(scatter) => scatter.combine.is_none(),
        Op::Resample(resample) => !resample.weighted,
        Op::Duplicate(_) | Op::Reshape(_) | Op::Concat(_) | Op::Append(_) => true,
        op => matches!(op, Op::Gather(_) | Op::GatherNd(_)),
    };
    for value in node.operands().chain(node.results()) {
        if !(only_moves && value.dtype().is_plain()) {
            scalar::require_computable(value.dtype())?;
        }
        if value.is_counted() {
            return Err(format!(
                "the size of `{}` is known only at run time",
                value.name()
            ));
        }
    }
    if node.results().len() == 1 {
        Ok(())
    } else {
        Err("it has no kernel for this operator".into())
    }
}

/// Defines `name` to read `view`; or if there is none, to take as many `indices` and give the identity of
/// `function`, which the driver then folds away.
fn optional_input(
    shader: &mut Shader<'_>,
    name: &str,
    view: Option<&View>,
    indices: usize,
    function: Binary,
) {
    let Some(view) = view else {
        let dtype = shader.result().dtype;
        let parameters: String = (0..indices).map(|at| format!("index{at}: i32, ")).collect();
        let signature = format!("{name}({parameters}) -> {}", scalar::type_name(dtype));
        shader.define(&signature, &scalar::identity(function, dtype));
        return shader.define(&format!("{name}4({parameters}) -> vec4f"), "vec4f()");
    };
    shader.input(name, view);
}

/// Defines `Total` as the type `kind`, its `identity`, and how to `combine` the totals `a` and `b`.
fn define_total(shader: &mut Shader<'_>, kind: &str, identity: &str, combined: &str) {
    shader.alias("Total", kind);
    shader.define("identity() -> Total", identity);
    shader.define("combine(a: Total, b: Total) -> Total", combined);
}

/// As [`define_total`], for elements of `dtype` under `function`.
fn combine_by(shader: &mut Shader<'_>, function: Binary, dtype: DType) {
    let combined = scalar::binary(function, dtype, "a", "b");
    define_total(
        shader,
        scalar::type_name(dtype),
        &scalar::identity(function, dtype),
        &combined,
    );
}

#[cfg(test)]
mod tests;
