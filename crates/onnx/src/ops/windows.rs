//! Convolution and pooling.

use tenure_graph::lowering::{Padding, TransposedConv};
use tenure_graph::ops::{Conv, Epilogue, Pool, Pooling, Reduction, Window};
use tenure_graph::{Builder, Dim, Relation, ValueId, Values};

use crate::Result;
use crate::import::Call;

pub(super) fn conv(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let image = call.operand(0)?;
    let filters = call.operand(1)?;
    let bias = call.optional(2);
    let sizes = filter_sizes(b, call, filters)?;
    let windows = padded_windows(call, &sizes, &b.value(image).shape())?;

    let epilogue = Epilogue {
        bias: bias.is_some(),
        ..Epilogue::default()
    };
    let op = Conv {
        groups: call.or("group", 1)?,
        epilogue,
        ..Conv::new(windows)
    };
    let operands: Values = [image, filters].into_iter().chain(bias).collect();
    Ok(b.apply(op, &operands)?)
}

pub(super) fn conv_transpose(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let image = call.float_operand(b, 0)?;
    let filters = call.float_operand(b, 1)?;
    let sizes = filter_sizes(b, call, filters)?;
    let options = TransposedConv {
        groups: call.or("group", 1)?,
        windows: listed_windows(call, &sizes)?,
        padding: auto_pad(call)?.unwrap_or(Padding::Explicit),
        output_lengths: output_lengths(call, sizes.len())?,
        output_padding: call.list("output_padding", sizes.len(), 0)?,
    };
    call.lowered(b.conv_transpose(image, filters, call.optional(2), &options))
}

/// The last `rank` entries of `output_shape`, which may list the batch and the channels too.
fn output_lengths(call: &Call<'_, '_>, rank: usize) -> Result<Option<Vec<Dim>>> {
    let spatial = match call.get::<&[i64]>("output_shape")? {
        None | Some([]) => return Ok(None),
        Some(stated) if stated.len() == rank => stated,
        Some([_, _, spatial @ ..]) if spatial.len() == rank => spatial,
        Some(_) => return Err(call.refuse("output_shape has another rank")),
    };
    Ok(Some(spatial.iter().copied().map(Dim::from).collect()))
}

pub(super) fn max_pool(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    // It orders only the indices, a second result that is refused.
    call.flag("storage_order")?;
    pool(b, call, Pooling::Max)
}

pub(super) fn average_pool(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let pooling = if call.flag("count_include_pad")? {
        Pooling::PaddedAverage
    } else {
        Pooling::Average
    };
    pool(b, call, pooling)
}

fn pool(b: &mut Builder, call: &Call<'_, '_>, pooling: Pooling) -> Result<ValueId> {
    let image = call.operand(0)?;
    let shape = b.value(image).shape();
    let windows = padded_windows(call, call.required("kernel_shape")?, &shape)?;
    let ceil = call.flag("ceil_mode")? && auto_pad(call)?.is_none();

    // ONNX's reference counts taps that hang over the padded end, and ONNX Runtime and PyTorch do not. Their
    // exports are never dilated, so only for dilated windows does nothing say which is meant.
    let is_dilated = windows.iter().any(|window| window.dilation > 1);
    if ceil && pooling == Pooling::PaddedAverage && is_dilated {
        let what = "a dilated window that counts padding may not hang over its end";
        for (window, length) in windows.iter().zip(&shape[2..]) {
            let rounded_up = window.places(length, true);
            let rounded_down = window.places(length, false);
            call.require(b, what, (rounded_up, Relation::AtMost, rounded_down))?;
        }
    }
    let op = Pool {
        pooling,
        windows,
        ceil,
    };
    Ok(b.apply(op, &[image])?)
}

pub(super) fn global_pool(
    b: &mut Builder,
    call: &Call<'_, '_>,
    reduction: Reduction,
) -> Result<ValueId> {
    let image = call.float_operand(b, 0)?;
    let spatial: Vec<_> = (2..b.value(image).rank()).collect();
    Ok(b.reduce(reduction, image, &spatial)?)
}

/// `None` if the attribute leaves the padding to `pads`. `VALID` is explicit padding too, which must be zero.
fn auto_pad(call: &Call<'_, '_>) -> Result<Option<Padding>> {
    let options = [
        ("NOTSET", None),
        ("", None),
        ("VALID", Some(Padding::Explicit)),
        ("SAME_UPPER", Some(Padding::SameUpper)),
        ("SAME_LOWER", Some(Padding::SameLower)),
    ];
    call.choice("auto_pad", &options)
}

/// The windows as the attributes list them, before any automatic padding.
fn listed_windows(call: &Call<'_, '_>, sizes: &[i64]) -> Result<Vec<Window>> {
    let rank = sizes.len();
    let strides = call.list("strides", rank, 1)?;
    let dilations = call.list("dilations", rank, 1)?;
    let pads = call.list("pads", 2 * rank, 0)?;

    let mut numbers = sizes.iter().chain(&strides).chain(&dilations);
    call.ensure(
        numbers.all(|&number| number > 0),
        "sizes, strides and dilations must be positive",
    )?;
    if auto_pad(call)?.is_some() && pads.iter().any(|&pad| pad != 0) {
        return Err(call.refuse("it has both `pads` and `auto_pad`"));
    }

    let mut windows = Vec::new();
    for axis in 0..rank {
        windows.push(Window {
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: pads[axis].into(),
            after: pads[rank + axis].into(),
        });
    }
    Ok(windows)
}

fn padded_windows(call: &Call<'_, '_>, sizes: &[i64], image: &[Dim]) -> Result<Vec<Window>> {
    call.ensure(
        image.len() == sizes.len() + 2,
        "the window and the image differ in rank",
    )?;
    let mut windows = listed_windows(call, sizes)?;
    if let Some(padding) = auto_pad(call)? {
        for (window, length) in windows.iter_mut().zip(&image[2..]) {
            padding.fit(window, length);
        }
    }
    Ok(windows)
}

/// The sizes of the window: as the node states them, or else those of `filters`.
fn filter_sizes(b: &Builder, call: &Call<'_, '_>, filters: ValueId) -> Result<Vec<i64>> {
    if let Some(stated @ [_, ..]) = call.get::<&[i64]>("kernel_shape")? {
        return Ok(stated.into());
    }
    let shape = b.value(filters).shape();
    let sizes: Option<_> = shape.iter().skip(2).map(Dim::as_const).collect();
    sizes.ok_or_else(|| call.refuse("the size of its filters must be fixed"))
}
