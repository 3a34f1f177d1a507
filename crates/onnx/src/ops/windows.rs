//! Convolution and pooling.

use tenure_graph::ops::{Conv, Epilogue, Pool, Pooling, Reduction, Window};
use tenure_graph::{Builder, Dim, Relation, ValueId, Values};

use crate::Result;
use crate::import::Call;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    Listed,
    None,
    /// As much as keeps the length, with any odd element at the end.
    SameUpper,
    /// The same, with any odd element at the start.
    SameLower,
}

impl Call<'_, '_> {
    pub(super) fn padding(&self) -> Result<Padding> {
        use Padding::*;
        let options = [
            ("NOTSET", Listed),
            ("", Listed),
            ("VALID", None),
            ("SAME_UPPER", SameUpper),
            ("SAME_LOWER", SameLower),
        ];
        self.choice("auto_pad", &options)
    }

    /// A list attribute of `count` integers.
    pub(super) fn list(&self, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
        match self.get::<&[i64]>(name)? {
            None | Some([]) => Ok(vec![default; count]),
            Some(list) if list.len() == count => Ok(list.into()),
            Some(list) => Err(self.refuse(format!(
                "attribute `{name}` has {} entries, not {count}",
                list.len()
            ))),
        }
    }

    /// The windows as the attributes list them, before any automatic padding.
    pub(super) fn listed_windows(&self, sizes: &[i64]) -> Result<Vec<Window>> {
        let rank = sizes.len();
        let (strides, dilations) = (
            self.list("strides", rank, 1)?,
            self.list("dilations", rank, 1)?,
        );
        let pads = self.list("pads", 2 * rank, 0)?;
        let are_positive = [sizes, &strides, &dilations]
            .concat()
            .iter()
            .all(|&number| number > 0);
        self.ensure(
            are_positive,
            "sizes, strides and dilations must be positive",
        )?;
        let is_clear = self.padding()? == Padding::Listed || pads.iter().all(|&pad| pad == 0);
        self.ensure(is_clear, "it has both `pads` and `auto_pad`")?;
        let window = |axis: usize| Window {
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: pads[axis].into(),
            after: pads[rank + axis].into(),
        };
        Ok((0..rank).map(window).collect())
    }

    fn windows(&self, sizes: &[i64], image: &[Dim]) -> Result<Vec<Window>> {
        self.ensure(
            image.len() == sizes.len() + 2,
            "the window and the image differ in rank",
        )?;
        let (mut windows, padding) = (self.listed_windows(sizes)?, self.padding()?);
        if matches!(padding, Padding::SameUpper | Padding::SameLower) {
            for (window, length) in windows.iter_mut().zip(&image[2..]) {
                let covered =
                    (length.ceil_div(window.stride) - 1) * window.stride + window.extent();
                // Only windows with gaps between them can stop short of the end.
                let has_gaps = !Dim::from(window.stride).is_at_most(&window.extent());
                let total = covered - length;
                share(
                    window,
                    if has_gaps { total.maximum(0) } else { total },
                    padding,
                );
            }
        }
        Ok(windows)
    }

    /// The sizes of the window that `filters` make.
    pub(super) fn filter_sizes(&self, b: &Builder, filters: ValueId) -> Result<Vec<i64>> {
        let own: Option<Vec<_>> = b
            .value(filters)
            .shape()
            .iter()
            .skip(2)
            .map(Dim::as_const)
            .collect();
        let stated = self
            .get::<&[i64]>("kernel_shape")?
            .filter(|sizes| !sizes.is_empty())
            .map(Vec::from);
        stated
            .or(own)
            .ok_or_else(|| self.refuse("the size of its filters must be fixed"))
    }
}

/// Divides `total` padding between the two ends.
pub(super) fn share(window: &mut Window, total: Dim, padding: Padding) {
    let half = total.floor_div(2);
    window.before = if padding == Padding::SameUpper {
        half
    } else {
        &total - half
    };
    window.after = total - &window.before;
}

pub(super) fn conv(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (image, filters, bias) = (call.operand(0)?, call.operand(1)?, call.optional(2));
    let windows = call.windows(&call.filter_sizes(b, filters)?, &b.value(image).shape())?;
    let epilogue = Epilogue {
        bias: bias.is_some(),
        ..Epilogue::default()
    };
    let operands: Values = [image, filters].into_iter().chain(bias).collect();
    Ok(b.apply(
        Conv {
            groups: call.or("group", 1)?,
            epilogue,
            ..Conv::new(windows)
        },
        &operands,
    )?)
}

pub(super) fn max_pool(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    // It orders only the indices, a second result that is refused.
    call.flag("storage_order")?;
    pool(b, call, Pooling::Max)
}

pub(super) fn average_pool(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    pool(
        b,
        call,
        if call.flag("count_include_pad")? {
            Pooling::PaddedAverage
        } else {
            Pooling::Average
        },
    )
}

fn pool(b: &mut Builder, call: &Call<'_, '_>, pooling: Pooling) -> Result<ValueId> {
    let image = call.operand(0)?;
    let windows = call.windows(call.required("kernel_shape")?, &b.value(image).shape())?;
    let ceil = call.flag("ceil_mode")? && call.padding()? == Padding::Listed;
    // ONNX's reference counts taps that hang over the padded end, and ONNX Runtime and PyTorch do not. Their
    // exports are never dilated, so only for dilated windows does nothing say which is meant.
    if ceil && pooling == Pooling::PaddedAverage && windows.iter().any(|window| window.dilation > 1)
    {
        for (window, length) in windows.iter().zip(&b.value(image).shape()[2..]) {
            let places = (
                window.places(length, true),
                Relation::AtMost,
                window.places(length, false),
            );
            call.require(
                b,
                "a dilated window that counts padding may not hang over its end",
                places,
            )?;
        }
    }
    Ok(b.apply(
        Pool {
            pooling,
            windows,
            ceil,
        },
        &[image],
    )?)
}

pub(super) fn global_pool(
    b: &mut Builder,
    call: &Call<'_, '_>,
    reduction: Reduction,
) -> Result<ValueId> {
    let image = call.float_operand(b, 0)?;
    Ok(b.reduce(
        reduction,
        image,
        &(2..b.value(image).rank()).collect::<Vec<_>>(),
    )?)
}
