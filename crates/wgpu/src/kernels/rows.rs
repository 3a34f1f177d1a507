//! Kernels in which the threads of a workgroup share the elements of a row.

use tenure_graph::ops::{CumSum, Normalize, Reduce, Reduction, Softmax, TopK};
use tenure_graph::{Binary, DType, Dim};

use super::tiling::{BUSY_THREADS, power_of_two};
use super::totals::{combine_by, define_total};
use crate::limits::MAX_THREADS;
use crate::refusal::Refusal;
use crate::shader::{Axis, Code, Shader, Tensor, View, scalar};

/// Top-k takes a pass over the row for each of its k places.
const MAX_PLACES: i64 = 1024;

/// Fewer elements than this are not worth a thread.
const ELEMENTS_PER_LANE: i64 = 4;

/// The kernel of `file`, which goes `passes` times through each row of `x`.
fn by_rows(mut shader: Shader<'_>, file: &str, x: &View, passes: impl Into<Dim>) -> Code {
    let rows = x.length(0);
    let length = x.length(1);

    // The lanes are the threads that share one row.
    let useful = power_of_two(length.upper_bound() / ELEMENTS_PER_LANE, MAX_THREADS);
    let wanted = power_of_two(BUSY_THREADS / rows.upper_bound().max(1), MAX_THREADS);
    // Neighbouring threads should read neighbouring elements, be those of one row or of several.
    let is_along = x.is_adjacent(1) || !x.is_adjacent(0);
    let lanes = useful.min(if is_along { wanted.max(32) } else { wanted });
    let threads = lanes.max(64);

    shader.constant("LANES", lanes);
    shader.constant("LEVELS", lanes.ilog2().into());
    shader.constant("LANE_STEP", if is_along { 1 } else { threads / lanes });
    shader.length("row_count", &rows);
    shader.length("row_length", &length);
    shader.loops(&((length.ceil_div(lanes) + 1) * passes));
    shader.input("x", x);
    shader.in_groups(file, threads, rows.ceil_div(threads / lanes))
}

/// As `[row, element]`, with `axis` running along the rows.
fn along(tensor: &Tensor, axis: usize) -> View {
    let mut others = tensor.axes.clone();
    let axis = others.remove(axis);
    tensor.view([others, vec![axis]])
}

pub fn reduce(mut shader: Shader<'_>, op: &Reduce) -> Code {
    let x = shader.operand(0);
    let result = shader.result();

    // An axis is kept or reduced, but which may be known only in a run. So it is in both lists.
    let mut kept = Vec::new();
    let mut reduced = Vec::new();
    for (axis, length) in x.axes.iter().zip(&op.shape) {
        let terms = if axis.length == *length {
            Dim::ONE
        } else {
            length.equals(1).select(&axis.length, 1)
        };
        kept.push(Axis::new(length, &axis.stride));
        reduced.push(Axis::new(terms, &axis.stride));
    }
    let rows = x.view([kept, reduced]);

    shader.element(x.dtype);
    define_reduction(&mut shader, op.reduction, x.dtype, result.dtype);
    shader.output(&result.flat());
    by_rows(shader, include_str!("../wgsl/reduce.wgsl"), &rows, 1)
}

/// Defines how an element of `from` becomes a `term`, how terms make a total, and how to `finish` that as a `to`.
fn define_reduction(shader: &mut Shader<'_>, reduction: Reduction, from: DType, to: DType) {
    let mut term = "value".to_owned();
    let mut finished = "total".to_owned();
    match reduction {
        Reduction::Sum => combine_by(shader, Binary::Add, to),
        Reduction::Product => combine_by(shader, Binary::Mul, to),
        Reduction::Min => combine_by(shader, Binary::Min, to),
        Reduction::Max => combine_by(shader, Binary::Max, to),
        Reduction::Count => {
            combine_by(shader, Binary::Add, to);
            term = scalar::cast(from, DType::Bool, "value");
        }
        Reduction::Mean if to.is_float() => {
            define_total(shader, "Tally", "empty_tally()", "joined_tallies(a, b)");
            term = "tally_of(value)".into();
            finished = "mean_of(total, row_length())".into();
        }
        Reduction::Mean => {
            // The sum must not wrap at the width of its terms.
            let wide = if to.bytes() < 8 { DType::I64 } else { to };
            combine_by(shader, Binary::Add, wide);
            finished = scalar::binary(Binary::Div, wide, "total", "widen(max(row_length(), 1))");
        }
    }
    shader.define("term(value: Element) -> Total", &term);
    shader.define(
        &format!("finish(total: Total) -> {}", scalar::type_name(to)),
        &finished,
    );
}

pub fn softmax(mut shader: Shader<'_>, op: &Softmax) -> Code {
    shader.flag("IS_LOGARITHM", op.log);
    shader.output(&along(&shader.result(), op.axis));
    let x = along(&shader.operand(0), op.axis);
    by_rows(shader, include_str!("../wgsl/softmax.wgsl"), &x, 3)
}

pub fn normalize(mut shader: Shader<'_>, op: &Normalize) -> Code {
    let node = shader.node();
    let axis = node.result(0).rank() - 1;
    let mut vectors = (1..node.operands().len()).map(|index| shader.operand(index).flat());
    let scale = vectors.next();
    let bias = vectors.next();
    shader.optional_input("scale", scale.as_ref(), 1, Binary::Mul);
    shader.optional_input("bias", bias.as_ref(), 1, Binary::Add);

    shader.flag("IS_CENTERED", op.centered);
    let epsilon_root = op.epsilon.abs().sqrt().copysign(op.epsilon);
    shader.define("epsilon_root() -> f32", &scalar::float(epsilon_root));
    shader.output(&along(&shader.result(), axis));
    let x = along(&shader.operand(0), axis);
    by_rows(shader, include_str!("../wgsl/normalize.wgsl"), &x, 3)
}

pub fn top_k(mut shader: Shader<'_>, op: &TopK) -> Result<Code, Refusal> {
    if op.count.upper_bound() > MAX_PLACES {
        return Err(Refusal::TopKTooLong {
            count: op.count.clone(),
            limit: MAX_PLACES,
        });
    }
    let axis = shader.node().result(0).rank() - 1;
    let x = along(&shader.operand(0), axis);

    // The kernel looks for the largest keys, which it compares as unsigned integers.
    let key = match x.dtype {
        DType::U64 => "value",
        dtype if dtype.is_float() => "float_key(value)",
        _ => "(value ^ Wide(0u, 0x80000000u))",
    };
    let complement = if op.largest { "" } else { "~" };
    shader.define(
        "key_of(value: Element) -> Wide",
        &format!("{complement}{key}"),
    );

    shader.element(x.dtype);
    shader.length("place_count", &op.count);
    shader.output(&along(&shader.result(), axis));
    let file = include_str!("../wgsl/top_k.wgsl");
    Ok(by_rows(shader, file, &x, &op.count))
}

pub fn running_sum(mut shader: Shader<'_>, op: &CumSum) -> Code {
    let x = along(&shader.operand(0), op.axis);
    combine_by(&mut shader, Binary::Add, x.dtype);
    shader.flag("IS_EXCLUSIVE", op.exclusive);
    shader.output(&along(&shader.result(), op.axis));
    by_rows(shader, include_str!("../wgsl/running_sum.wgsl"), &x, 2)
}
