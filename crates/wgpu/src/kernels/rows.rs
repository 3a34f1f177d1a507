//! Kernels in which the threads of a workgroup share the elements of a row.

use tenure_graph::ops::{CumSum, Normalize, Reduce, Reduction, Softmax, TopK};
use tenure_graph::{Binary, DType, Dim};

use super::tiling::{BUSY_THREADS, power_of_two};
use super::{Generated, combine_by, define_total, optional_input};
use crate::shader::{Code, MAX_THREADS, Shader, Tensor, View, scalar};

/// A ranking takes a pass over the row for each place.
const MAX_PLACES: i64 = 1024;

/// Fewer elements than this are not worth a thread.
const ELEMENTS_PER_LANE: i64 = 4;

/// The kernel of `file`, which goes `passes` times through each row of `x`.
fn by_rows(mut shader: Shader<'_>, file: &str, x: &View, passes: impl Into<Dim>) -> Code {
    let (rows, length) = (x.length(0), x.length(1));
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
    let (x, result) = (shader.operand(0), shader.result());
    // An axis is kept or reduced, but which may be known only in a run. So it is in both lists.
    let (mut kept, mut reduced) = (x.axes.clone(), x.axes.clone());
    for ((kept, reduced), length) in kept.iter_mut().zip(&mut reduced).zip(&op.shape) {
        reduced.length = if kept.length == *length {
            Dim::ONE
        } else {
            length.equals(1).select(&kept.length, 1)
        };
        kept.length = length.clone();
    }
    shader.element(x.dtype);
    define_reduction(&mut shader, op.reduction, x.dtype, result.dtype);
    shader.output(&result.flat());
    by_rows(
        shader,
        include_str!("../wgsl/reduce.wgsl"),
        &x.view([kept, reduced]),
        1,
    )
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
    let (node, axis) = (shader.node(), shader.node().result(0).rank() - 1);
    for (index, name, function) in [(1, "scale", Binary::Mul), (2, "bias", Binary::Add)] {
        let vector = (index < node.operands().len()).then(|| shader.operand(index).flat());
        optional_input(&mut shader, name, vector.as_ref(), 1, function);
    }
    shader.flag("IS_CENTERED", op.centered);
    let epsilon_root = op.epsilon.abs().sqrt().copysign(op.epsilon);
    shader.define("epsilon_root() -> f32", &scalar::float(epsilon_root));
    shader.output(&along(&shader.result(), axis));
    let x = along(&shader.operand(0), axis);
    by_rows(shader, include_str!("../wgsl/normalize.wgsl"), &x, 3)
}

pub fn rank(mut shader: Shader<'_>, op: &TopK) -> Generated {
    if op.count.upper_bound() > MAX_PLACES {
        return Err(format!(
            "it ranks at most {MAX_PLACES} elements of a row, not {}",
            op.count
        ));
    }
    let axis = shader.node().result(0).rank() - 1;
    let x = along(&shader.operand(0), axis);
    let key = match x.dtype {
        DType::U64 => "value",
        dtype if dtype.is_float() => "float_key(value)",
        _ => "(value ^ Wide(0u, 0x80000000u))",
    };
    shader.element(x.dtype);
    shader.define(
        "key_of(value: Element) -> Wide",
        &if op.largest {
            key.into()
        } else {
            format!("~{key}")
        },
    );
    shader.length("place_count", &op.count);
    shader.output(&along(&shader.result(), axis));
    Ok(by_rows(
        shader,
        include_str!("../wgsl/rank.wgsl"),
        &x,
        &op.count,
    ))
}

pub fn running_sum(mut shader: Shader<'_>, op: &CumSum) -> Code {
    let x = along(&shader.operand(0), op.axis);
    combine_by(&mut shader, Binary::Add, x.dtype);
    shader.flag("IS_EXCLUSIVE", op.exclusive);
    shader.output(&along(&shader.result(), op.axis));
    by_rows(shader, include_str!("../wgsl/running_sum.wgsl"), &x, 2)
}
