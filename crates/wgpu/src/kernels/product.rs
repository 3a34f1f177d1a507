//! Matrix products and convolutions, which are one kernel on different views.

use tenure_graph::ops::Epilogue;
use tenure_graph::{Binary, Dim};

use super::tiling::{Extents, Tiling, Tuning};
use crate::refusal::Refusal;
use crate::shader::view::is_multiple;
use crate::shader::{Code, Shader, View, scalar};

const DIRECT: &str = include_str!("../wgsl/direct_product.wgsl");
const TILED: &str = include_str!("../wgsl/tiled_product.wgsl");

/// How the sums are divided among threads.
#[derive(Clone, Copy)]
pub enum Method {
    /// A thread for each element, of any type.
    Direct,
    /// A thread for each tile, of floats only.
    Tiled(Tuning),
}

/// The operands of a product, by the indices that the kernels give them.
///
/// The kernels count rows and taps, and look up what those name in each view:
///
/// - `has_tap(batch, row, tap)` says whether a tap falls on the left operand. A tile may multiply zeros for one that
///   does not only if `PADS_WITH_ZEROS`.
/// - `left_row(batch, row, tap)` is the row that it then falls on.
/// - `right_tap(batch, tap)` is always one that may be read.
/// - `result_row(batch, row)` is negative if the row is not stored.
pub struct Product {
    /// `[batch, row, tap, k]`.
    pub left: View,
    /// `[batch, tap, k, column]`.
    pub right: View,
    /// `[batch, column]`.
    pub bias: Option<View>,
    /// `[batch, row, column]`, as is the result.
    pub residual: Option<View>,
    pub result: View,
    pub rows: Dim,
    pub taps: Dim,
}

/// Defines the look-ups of a product whose rows and taps are those of its views, given `is_inside(row, tap)`.
pub fn define_plain_lookups(shader: &mut Shader<'_>) {
    shader.define("left_row(batch: i32, row: i32, tap: i32) -> i32", "row");
    shader.define(
        "has_tap(batch: i32, row: i32, tap: i32) -> bool",
        "is_inside(row, tap)",
    );
    shader.define("right_tap(batch: i32, tap: i32) -> i32", "tap");
    shader.define("result_row(batch: i32, row: i32) -> i32", "row");
    shader.flag("PADS_WITH_ZEROS", true);
}

impl Product {
    /// The kernel, once the look-ups are defined.
    pub fn generate(
        self,
        mut shader: Shader<'_>,
        epilogue: &Epilogue,
        method: Method,
    ) -> Result<Code, Refusal> {
        shader.length("batch_count", &self.result.length(0));
        shader.length("row_count", &self.rows);
        shader.length("column_count", &self.result.length(2));
        shader.length("tap_count", &self.taps);
        shader.length("depth", &self.left.length(3));
        shader.element(self.result.dtype);

        let at = epilogue.operands();
        let scale = at.scale.map(|index| shader.operand(index).flat());
        shader.optional_input("scale", scale.as_ref(), 1, Binary::Mul);
        shader.optional_input("bias", self.bias.as_ref(), 2, Binary::Add);
        shader.optional_input("residual", self.residual.as_ref(), 3, Binary::Add);
        let activation = match &epilogue.activation {
            Some(formula) => scalar::formula(formula, |_| "sum".into())?,
            None => "return sum;".into(),
        };
        shader.function("activate(sum: Element) -> Element", &activation);

        Ok(match method {
            Method::Direct => self.direct(shader),
            Method::Tiled(tuning) => self.tiled(shader, tuning),
        })
    }

    fn direct(self, mut shader: Shader<'_>) -> Code {
        for (name, function) in [("plus", Binary::Add), ("times", Binary::Mul)] {
            let value = scalar::binary(function, self.result.dtype, "a", "b");
            shader.define(
                &format!("{name}(a: Element, b: Element) -> Element"),
                &value,
            );
        }
        shader.input("left", &self.left);
        shader.input("right", &self.right);
        shader.output(&self.result);
        shader.loops(&(&self.taps * (self.left.length(3) + 2)));
        let elements = self.result.length(0) * &self.rows * self.result.length(2);
        shader.by_index(DIRECT, &elements)
    }

    fn tiled(self, mut shader: Shader<'_>, tuning: Tuning) -> Code {
        let batch = self.result.length(0);
        let columns = self.result.length(2);
        let depth = self.left.length(3);
        // How much of the depth one iteration takes. A divisor leaves no remainder to handle.
        let unroll = [4, 3, 2]
            .into_iter()
            .find(|&factor| is_multiple(&depth, factor))
            .unwrap_or(1);
        let iterations = depth.floor_div(unroll);
        self.define_quad_access(&mut shader, unroll);

        let extents = Extents {
            batch: batch.upper_bound(),
            rows: self.rows.upper_bound(),
            columns: columns.upper_bound(),
            iterations: iterations.upper_bound(),
        };
        let tiling = Tiling::choose(tuning, extents);
        shader.constant("STEP", unroll);
        shader.constant("ROWS", tiling.rows);
        shader.constant("QUADS", tiling.quads);
        shader.constant("ACROSS", tiling.across);
        shader.constant("DOWN", tiling.down);
        shader.constant("SLICES", tiling.slices);
        shader.constant("SHARED_SUMS", tiling.shared_sums());
        // WGSL has no empty arrays.
        shader.constant(
            "PARTIAL_SUMS",
            (tiling.shared_sums() * tiling.threads()).max(1),
        );

        let row_tiles = self.rows.ceil_div(tiling.rows * tiling.down);
        let column_tiles = columns.ceil_div(4 * tiling.quads * tiling.across);
        shader.length("row_tiles", &row_tiles);
        shader.length("column_tiles", &column_tiles);
        shader.loops(&(&self.taps * (iterations.ceil_div(tiling.slices) + 2)));
        shader.in_groups(TILED, tiling.threads(), batch * row_tiles * column_tiles)
    }

    /// Defines the reads and the write of a tile, four elements at a time.
    fn define_quad_access(&self, shader: &mut Shader<'_>, unroll: i64) {
        // A right operand that is adjacent only along the depth is loaded that way, in blocks of 4×4.
        let mut transposed = self.right.clone();
        transposed.indices.swap(2, 3);
        let is_transposed = unroll == 4 && !self.right.has_quads() && transposed.has_quads();
        let right = if is_transposed {
            &transposed
        } else {
            &self.right
        };
        shader.flag("RIGHT_IS_TRANSPOSED", is_transposed);

        shader.input_quads("left", &self.left);
        shader.input_quads("right", right);
        if let Some(bias) = &self.bias {
            shader.input_quads("bias", bias);
        }
        if let Some(residual) = &self.residual {
            shader.input_quads("residual", residual);
        }
        shader.output_quads(&self.result);
    }
}
