//! Convolution and pooling.

use tenure_graph::lowering::{Padding, TransposedConv};
use tenure_graph::ops::{Conv, Epilogue, Pool, Pooling, Reduction, Window};
use tenure_graph::{Builder, Dim, Relation, ValueId, Values};

use crate::Result;
use crate::reader::NodeReader;

pub(super) fn conv(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let image = node.operand(0)?;
    let filters = node.operand(1)?;
    let bias = node.optional(2);
    let sizes = filter_sizes(b, node, filters)?;
    let windows = padded_windows(node, &sizes, &b.value(image).shape())?;

    let epilogue = Epilogue {
        bias: bias.is_some(),
        ..Epilogue::default()
    };
    let op = Conv {
        groups: node.or("group", 1)?,
        epilogue,
        ..Conv::new(windows)
    };
    let operands: Values = [image, filters].into_iter().chain(bias).collect();
    Ok(b.apply(op, &operands)?)
}

pub(super) fn conv_transpose(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let image = node.float_operand(b, 0)?;
    let filters = node.float_operand(b, 1)?;
    let sizes = filter_sizes(b, node, filters)?;
    let options = TransposedConv {
        groups: node.or("group", 1)?,
        windows: listed_windows(node, &sizes)?,
        padding: auto_pad(node)?.unwrap_or(Padding::Explicit),
        output_lengths: output_lengths(node, sizes.len())?,
        output_padding: node.list("output_padding", sizes.len(), 0)?,
    };
    node.lowered(b.conv_transpose(image, filters, node.optional(2), &options))
}

/// The last `rank` entries of `output_shape`, which may list the batch and the channels too.
fn output_lengths(node: &NodeReader<'_, '_>, rank: usize) -> Result<Option<Vec<Dim>>> {
    let spatial = match node.get::<&[i64]>("output_shape")? {
        None | Some([]) => return Ok(None),
        Some(stated) if stated.len() == rank => stated,
        Some([_, _, spatial @ ..]) if spatial.len() == rank => spatial,
        Some(_) => return Err(node.refuse("output_shape has another rank")),
    };
    Ok(Some(spatial.iter().copied().map(Dim::from).collect()))
}

pub(super) fn max_pool(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    // It orders only the indices, a second result that is refused.
    node.flag("storage_order")?;
    pool(b, node, node.operand(0)?, Pooling::Max)
}

pub(super) fn average_pool(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    average_pool_of(b, node, node.operand(0)?)
}

pub(super) fn average_pool_of(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    image: ValueId,
) -> Result<ValueId> {
    let pooling = if node.flag("count_include_pad")? {
        Pooling::PaddedAverage
    } else {
        Pooling::Average
    };
    pool(b, node, image, pooling)
}

fn pool(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    image: ValueId,
    pooling: Pooling,
) -> Result<ValueId> {
    let shape = b.value(image).shape();
    let windows = padded_windows(node, node.required("kernel_shape")?, &shape)?;
    let ceil = node.flag("ceil_mode")? && auto_pad(node)?.is_none();

    // ONNX's reference counts taps that hang over the padded end, and ONNX Runtime and PyTorch do not. Their
    // exports are never dilated, so only for dilated windows does nothing say which is meant.
    let is_dilated = windows.iter().any(|window| window.dilation > 1);
    if ceil && pooling == Pooling::PaddedAverage && is_dilated {
        let what = "a dilated window that counts padding may not hang over its end";
        for (window, length) in windows.iter().zip(&shape[2..]) {
            let rounded_up = window.places(length, true);
            let rounded_down = window.places(length, false);
            node.require(b, what, rounded_up, Relation::AtMost, rounded_down)?;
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
    node: &NodeReader<'_, '_>,
    reduction: Reduction,
) -> Result<ValueId> {
    let image = node.float_operand(b, 0)?;
    let spatial: Vec<_> = (2..b.value(image).rank()).collect();
    Ok(b.reduce(reduction, image, &spatial)?)
}

/// `None` if the attribute leaves the padding to `pads`. `VALID` is explicit padding too, which must be zero.
fn auto_pad(node: &NodeReader<'_, '_>) -> Result<Option<Padding>> {
    let options = [
        ("NOTSET", None),
        ("", None),
        ("VALID", Some(Padding::Explicit)),
        ("SAME_UPPER", Some(Padding::SameUpper)),
        ("SAME_LOWER", Some(Padding::SameLower)),
    ];
    node.choice("auto_pad", &options)
}

/// The windows as the attributes list them, before any automatic padding.
fn listed_windows(node: &NodeReader<'_, '_>, sizes: &[i64]) -> Result<Vec<Window>> {
    let rank = sizes.len();
    let strides = node.list("strides", rank, 1)?;
    let dilations = node.list("dilations", rank, 1)?;
    let pads = node.list("pads", 2 * rank, 0)?;

    let mut numbers = sizes.iter().chain(&strides).chain(&dilations);
    node.ensure(
        numbers.all(|&number| number > 0),
        "sizes, strides and dilations must be positive",
    )?;
    if auto_pad(node)?.is_some() && pads.iter().any(|&pad| pad != 0) {
        return Err(node.refuse("it has both `pads` and `auto_pad`"));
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

pub(super) fn padded_windows(
    node: &NodeReader<'_, '_>,
    sizes: &[i64],
    image: &[Dim],
) -> Result<Vec<Window>> {
    node.ensure(
        image.len() == sizes.len() + 2,
        "the window and the image differ in rank",
    )?;
    let mut windows = listed_windows(node, sizes)?;
    if let Some(padding) = auto_pad(node)? {
        for (window, length) in windows.iter_mut().zip(&image[2..]) {
            padding.fit(window, length);
        }
    }
    Ok(windows)
}

/// The sizes of the window: as the node states them, or else those of `filters`.
pub(super) fn filter_sizes(
    b: &Builder,
    node: &NodeReader<'_, '_>,
    filters: ValueId,
) -> Result<Vec<i64>> {
    if let Some(stated @ [_, ..]) = node.get::<&[i64]>("kernel_shape")? {
        return Ok(stated.into());
    }
    let shape = b.value(filters).shape();
    let sizes: Option<_> = shape.iter().skip(2).map(Dim::as_const).collect();
    sizes.ok_or_else(|| node.refuse("the size of its filters must be fixed"))
}
