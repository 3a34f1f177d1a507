//! Kernels in which each element of the result stands alone.

use tenure_graph::{Dim, Formula};

use crate::refusal::Refusal;
use crate::shader::view::memory_order;
use crate::shader::{Code, Shader, View, scalar};

const MAP: &str = include_str!("../wgsl/map.wgsl");

pub fn map(mut shader: Shader<'_>, formula: &Formula) -> Result<Code, Refusal> {
    let node = shader.node();
    let shape = node.result(0).shape();
    // In this order, neighbouring threads write neighbouring elements.
    let order = memory_order(node.result(0));
    for index in 0..node.operands().len() {
        let operand = shader.operand(index).broadcast(&shape).permuted(&order);
        shader.input(&format!("operand{index}"), &operand.flat());
    }

    let body = scalar::formula(formula, |index| format!("operand{index}(index)"))?;
    let result = shader.result().permuted(&order).flat();
    Ok(fill(shader, &result, &body))
}

/// The operand's elements in row-major order, under the result's shape.
pub fn copy(shader: Shader<'_>) -> Code {
    let from = shader.operand(0).bits().flat();
    let to = shader.result().bits().flat();
    transfer(shader, &from, &to)
}

/// Copies between two views of one index.
pub fn transfer(mut shader: Shader<'_>, from: &View, to: &View) -> Code {
    shader.input("x", from);
    fill(shader, to, "return x(index);")
}

pub fn dims(mut shader: Shader<'_>, dims: &[Dim]) -> Code {
    let elements: Vec<_> = dims.iter().map(|dim| shader.wide(dim)).collect();
    let elements = elements.join(", ");
    let body = format!("var elements = array({elements}); return elements[index];");
    let result = shader.result().flat();
    fill(shader, &result, &body)
}

pub fn iota(shader: Shader<'_>) -> Code {
    let result = shader.result().flat();
    fill(shader, &result, "return widen(index);")
}

/// The kernel that sets each element of `result` to what `body` returns for its `index`.
fn fill(mut shader: Shader<'_>, result: &View, body: &str) -> Code {
    shader.function(
        &format!("element(index: i32) -> {}", scalar::type_name(result.dtype)),
        body,
    );
    shader.output(result);
    shader.by_index(MAP, &result.length(0))
}
