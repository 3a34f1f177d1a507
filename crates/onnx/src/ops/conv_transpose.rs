//! A transposed convolution as an ordinary one.
//!
//! With stride `s`, every `s`-th element of the result sees the same taps of a filter. So each of the `s` phases
//! is a convolution with stride 1, and all of them together are one convolution with `s` times the channels, which
//! are then interleaved. The filters are rearranged by constant nodes, once.

use tenure_graph::ops::{Conv, Cut, Epilogue, Slice, Window};
use tenure_graph::{Builder, Dim, Relation, Shape, ValueId, Values, shape};

use super::pad::{Beyond, padded};
use super::steps::zero;
use super::views::reversed;
use super::windows::{Padding, share};
use crate::Result;
use crate::import::Call;

pub(super) fn conv_transpose(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (image, filters, groups) =
        (call.float_operand(b, 0)?, call.float_operand(b, 1)?, call.or("group", 1_i64)?);
    let (shape, stored) = (b.value(image).shape(), b.value(filters).shape());
    let mut windows = call.listed_windows(&call.filter_sizes(b, filters)?)?;
    let ranks_agree = !windows.is_empty() && shape.len() == windows.len() + 2 && stored.len() == shape.len();
    call.ensure(ranks_agree, "the image and the filters differ in rank")?;
    call.ensure(groups > 0, "it needs at least one group")?;
    for (window, size) in windows.iter().zip(&stored[2..]) {
        call.require(b, "the size of the filters", (window.size, Relation::Equal, size))?;
    }
    let lengths = settle_padding(call, &mut windows, &shape[2..])?;

    let (mut plain, mut cuts) = (Vec::new(), vec![Cut::all(); 2]);
    for ((window, from), to) in windows.iter().zip(&shape[2..]).zip(&lengths) {
        call.require(b, "a length is negative", (0, Relation::AtMost, to))?;
        let (window, skipped) =
            phase_window(window, from, to).ok_or_else(|| call.refuse("its window is too large"))?;
        plain.push(window);
        cuts.push(Cut::range(&skipped, &skipped + to));
    }
    let phases: Shape = windows.iter().map(|window| window.stride.into()).collect();
    let mut operands: Values = [image, phase_filters(b, filters, groups, &windows, &plain)?][..].into();
    if let Some(bias) = call.optional(2) {
        let bias = b.reshape(bias, shape![groups, 1, &stored[1]])?;
        let bias = b.broadcast(bias, shape![groups, phases.iter().product::<Dim>(), &stored[1]])?;
        operands.push(b.reshape(bias, [b.value(bias).elements()])?);
    }
    let epilogue = Epilogue { bias: operands.len() == 3, ..Epilogue::default() };
    let y = b.apply(Conv { groups, epilogue, ..Conv::new(plain) }, &operands)?;
    let y = interleave(b, y, [groups.into(), stored[1].clone()], &phases)?;
    Ok(b.apply(Slice { cuts }, &[y])?)
}

/// The spatial lengths of the result. If the node states them, the padding is made to fit.
fn settle_padding(call: &Call<'_, '_>, windows: &mut [Window], image: &[Dim]) -> Result<Shape> {
    let (rank, padding) = (windows.len(), call.padding()?);
    let stated = call.get::<&[i64]>("output_shape")?.filter(|stated| !stated.is_empty());
    call.ensure(
        stated.is_none_or(|stated| [rank, rank + 2].contains(&stated.len())),
        "output_shape has another rank",
    )?;
    let extras = call.list("output_padding", rank, 0)?;
    let length = |(axis, window): (usize, &mut Window)| {
        let full = (&image[axis] - 1) * window.stride + window.extent() + extras[axis];
        let wanted = match stated {
            Some(stated) => Dim::from(stated[stated.len() - rank + axis]),
            None if matches!(padding, Padding::SameUpper | Padding::SameLower) => {
                &image[axis] * window.stride
            }
            None => return full - &window.before - &window.after,
        };
        share(window, (full - &wanted).maximum(0), padding);
        wanted
    };
    Ok(windows.iter_mut().enumerate().map(length).collect())
}

/// The window that each phase slides, and how many elements come before the result once they are interleaved.
fn phase_window(window: &Window, from: &Dim, to: &Dim) -> Option<(Window, Dim)> {
    let stride = window.stride;
    let (size, dilation) = match stride {
        1 => (window.size, window.dilation),
        _ => (window.extent().ceil_div(stride).as_const()?, 1),
    };
    let reach = (Dim::from(size) - 1) * dilation;
    let first = window.before.floor_div(stride).minimum(&reach);
    let after = ((&window.before + to).ceil_div(stride) - from).maximum(0);
    Some((
        Window { size, stride: 1, dilation, before: reach - &first, after },
        &window.before - first * stride,
    ))
}

/// From `[channels, outputs, size...]` to `[groups * phases * outputs, channels / groups, taps...]`.
fn phase_filters(
    b: &mut Builder,
    mut filters: ValueId,
    groups: i64,
    windows: &[Window],
    plain: &[Window],
) -> Result<ValueId> {
    let stored = b.value(filters).shape();
    let mut split = shape![groups, stored[0].floor_div(groups), &stored[1]];
    for (axis, (window, plain)) in (2..).zip(windows.iter().zip(plain)) {
        if window.stride > 1 {
            filters = dilate(b, filters, axis, window.dilation)?;
            filters = resized(b, filters, axis, Dim::from(plain.size) * window.stride)?;
        }
        split.extend(shape![plain.size, window.stride]);
    }
    filters = b.reshape(filters, &split)?;
    let taps = (3..split.len()).step_by(2);
    for axis in taps.clone() {
        filters = reversed(b, filters, axis)?;
    }
    let order: Vec<_> = (0..split.len())
        .filter(|&axis| axis == 0 || axis > 3 && axis % 2 == 0)
        .chain([2, 1])
        .chain(taps)
        .collect();
    filters = b.transpose(filters, &order)?;
    let shape = b.value(filters).shape();
    let (outputs, rest) = shape.split_at(windows.len() + 2);
    Ok(b.reshape(filters, [&outputs.iter().product()].into_iter().chain(rest))?)
}

/// `x` with `dilation - 1` zeros after each element along `axis`.
fn dilate(b: &mut Builder, x: ValueId, axis: usize, dilation: i64) -> Result<ValueId> {
    let (mut apart, mut joined) = (b.value(x).shape(), b.value(x).shape());
    apart.insert(axis + 1, Dim::ONE);
    joined[axis] = &joined[axis] * dilation;
    let x = b.reshape(x, apart)?;
    let x = resized(b, x, axis + 1, dilation.into())?;
    Ok(b.reshape(x, joined)?)
}

/// `x` cut off or filled with zeros to `length` along `axis`.
fn resized(b: &mut Builder, x: ValueId, axis: usize, length: Dim) -> Result<ValueId> {
    let mut margins = vec![(Dim::ZERO, Dim::ZERO); b.value(x).rank()];
    margins[axis].1 = length - b.value(x).dim(axis);
    let zero = zero(b, b.value(x).dtype())?;
    padded(b, x, &margins, Beyond::Fill(zero))
}

/// From `[batch, groups * phases * outputs, places...]` to `[batch, groups * outputs, places * phases...]`.
fn interleave(b: &mut Builder, y: ValueId, [groups, outputs]: [Dim; 2], phases: &[Dim]) -> Result<ValueId> {
    let (shape, rank) = (b.value(y).shape(), phases.len());
    let y =
        b.reshape(y, [&shape[0], &groups].into_iter().chain(phases).chain([&outputs]).chain(&shape[2..]))?;
    // The copy is made channels-last, as the next convolution wants it.
    let pairs = (0..rank).flat_map(|axis| [rank + 3 + axis, 2 + axis]);
    let y = b.transpose(y, &[0].into_iter().chain(pairs).chain([1, rank + 2]).collect::<Vec<_>>())?;
    let lengths = shape[2..].iter().zip(phases).map(|(places, phases)| places * phases);
    let y = b.reshape(y, [shape[0].clone()].into_iter().chain(lengths).chain([groups * outputs]))?;
    Ok(b.transpose(y, &[0, rank + 1].into_iter().chain(1..=rank).collect::<Vec<_>>())?)
}
