//! A matrix product, as a [`Product`] with one tap.

use tenure_graph::Dim;
use tenure_graph::ops::MatMul;

use super::product::{Method, Product, define_plain_lookups};
use super::tiling::Tuning;
use crate::refusal::Refusal;
use crate::shader::{Axis, Code, Shader};

pub fn matmul(mut shader: Shader<'_>, op: &MatMul, tuning: Tuning) -> Result<Code, Refusal> {
    let shape = shader.node().result(0).shape();
    let leading = shape.len() - 2;
    let left = shader.operand(0).stacked(&shape[..leading]);
    let right = shader.operand(1).stacked(&shape[..leading]);
    let depth = right.axes[leading].clone();
    let columns = right.axes[leading + 1].clone();

    // Along leading axes that share one right matrix, the left ones are just more rows.
    let batch = match right.axes[..leading].iter().rposition(varies) {
        Some(last) => last + 1,
        None => 0,
    };
    let cuts = [batch, leading + 1];
    let at = op.epilogue.operands();
    let product = Product {
        left: left.cut(&[batch, leading + 1, leading + 1]),
        right: right.view([
            right.axes[..batch].into(),
            vec![],
            vec![depth],
            vec![columns],
        ]),
        bias: at.bias.map(|index| shader.operand(index).cut(&[0])),
        residual: at.residual.map(|index| shader.operand(index).cut(&cuts)),
        result: shader.result().cut(&cuts),
        rows: shape[batch..=leading].iter().product(),
        taps: Dim::ONE,
    };
    shader.define("is_inside(row: i32, tap: i32) -> bool", "true");
    define_plain_lookups(&mut shader);

    let method = if product.result.dtype.is_float() {
        Method::Tiled(tuning)
    } else {
        Method::Direct
    };
    product.generate(shader, &op.epilogue, method)
}

/// Whether an axis leads to other elements, as a broadcast one does not.
fn varies(axis: &Axis) -> bool {
    axis.stride != 0 && axis.length != 1
}
