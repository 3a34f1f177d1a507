//! Transposed convolution.

use tenure_graph::ops::{ConvTranspose, Spread, Window};
use tenure_graph::{Builder, Dim, Relation, Shape, ValueId, Values, shape};

use super::windows::{Padding, share};
use crate::Result;
use crate::import::Call;

pub(super) fn conv_transpose(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (image, filters, groups) = (
        call.float_operand(b, 0)?,
        call.float_operand(b, 1)?,
        call.or("group", 1_i64)?,
    );
    let (shape, stored) = (b.value(image).shape(), b.value(filters).shape());
    let mut windows = call.listed_windows(&call.filter_sizes(b, filters)?)?;
    let ranks_agree =
        !windows.is_empty() && shape.len() == windows.len() + 2 && stored.len() == shape.len();
    call.ensure(ranks_agree, "the image and the filters differ in rank")?;
    call.ensure(groups > 0, "it needs at least one group")?;
    for (window, size) in windows.iter().zip(&stored[2..]) {
        call.require(
            b,
            "the size of the filters",
            (window.size, Relation::Equal, size),
        )?;
    }
    let lengths = settle_padding(call, &mut windows, &shape[2..])?;

    let mut spreads = Vec::new();
    for (
        Window {
            size,
            stride,
            dilation,
            before,
            ..
        },
        length,
    ) in windows.into_iter().zip(lengths)
    {
        spreads.push(Spread {
            size,
            stride,
            dilation,
            before,
            length: call.length(b, length)?,
        });
    }
    let mut operands: Values = [image, filter_rows(b, filters, groups)?][..].into();
    if let Some(bias) = call.optional(2) {
        operands.push(b.reshape(bias, [&stored[1] * groups])?);
    }
    Ok(b.apply(
        ConvTranspose {
            spreads,
            groups,
            bias: operands.len() == 3,
        },
        &operands,
    )?)
}

/// From `[channels, outputs / groups, taps...]` to `[taps * outputs, channels / groups]`. The nodes are constant
/// where the filters are.
fn filter_rows(b: &mut Builder, filters: ValueId, groups: i64) -> Result<ValueId> {
    let stored = b.value(filters).shape();
    let channels = stored[0].floor_div(groups);
    let taps: Dim = stored[2..].iter().product();
    let split = b.reshape(filters, shape![groups, &channels, &stored[1], &taps])?;
    // In memory the outputs vary fastest, which suits a back end that reads them unpacked.
    let reordered = b.transpose(split, &[1, 3, 0, 2])?;
    let columns = b.reshape(reordered, [channels, taps * groups * &stored[1]])?;
    Ok(b.transpose(columns, &[1, 0])?)
}

/// The spatial lengths of the result. If the node states them, the padding is made to fit.
fn settle_padding(call: &Call<'_, '_>, windows: &mut [Window], image: &[Dim]) -> Result<Shape> {
    let (rank, padding) = (windows.len(), call.padding()?);
    let stated = call
        .get::<&[i64]>("output_shape")?
        .filter(|stated| !stated.is_empty());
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
