//! Operators that slide a window over images of shape `[batch, channels, ...]`.

use super::site::{ensure, one, product_dtype};
use super::{Epilogue, Inferred, Operator, Site, order_of_images};
use crate::{AxisOrder, Dim, Relation, Shape, Value};

/// How a window moves along one axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The number of taps.
    pub size: i64,
    /// The distance between windows.
    pub stride: i64,
    /// The distance between taps.
    pub dilation: i64,
    /// The padding before the first element.
    pub before: Dim,
    /// The padding after the last.
    pub after: Dim,
}

impl Window {
    /// Adjacent taps, with the same padding at both ends.
    pub fn new(size: i64, stride: i64, padding: i64) -> Self {
        Self {
            size,
            stride,
            dilation: 1,
            before: padding.into(),
            after: padding.into(),
        }
    }

    /// The distance that it covers.
    pub fn extent(&self) -> Dim {
        (Dim::from(self.size) - 1) * self.dilation + 1
    }

    /// How many places it takes along an axis of `length`.
    pub fn places(&self, length: &Dim, ceil: bool) -> Dim {
        let room = length + &self.before + &self.after - self.extent();
        if !ceil {
            // Padding that varies is mostly chosen to give this many, which is the simpler way to say it.
            if self.before.as_const().is_none() || self.after.as_const().is_none() {
                let same = length.ceil_div(self.stride);
                let spare = &room - (&same - 1) * self.stride;
                if spare.lower_bound() >= 0 && spare.upper_bound() < self.stride {
                    return same;
                }
            }
            return room.floor_div(self.stride) + 1;
        }
        // A window that would start in the padding at the end does not count.
        (room.ceil_div(self.stride) + 1).minimum((length + &self.before).ceil_div(self.stride))
    }
}

/// The shape of `image` once `windows` have slid over it.
fn slide(
    site: &mut Site<'_>,
    windows: &[Window],
    image: &[Dim],
    ceil: bool,
) -> Result<Shape, String> {
    ensure(
        !windows.is_empty() && image.len() == windows.len() + 2,
        "it needs a window for each spatial axis",
    )?;
    let mut shape: Shape = image.into();
    for (window, length) in windows.iter().zip(&mut shape[2..]) {
        let positive = [window.size, window.stride, window.dilation]
            .iter()
            .all(|&number| number > 0);
        ensure(positive, "sizes, strides and dilations must be positive")?;
        site.require(
            &Dim::ZERO,
            Relation::AtMost,
            &window.before.minimum(&window.after),
        )?;
        *length = window.places(length, ceil);
    }
    Ok(shape)
}

fn paddings(windows: &mut [Window]) -> impl Iterator<Item = &mut Dim> {
    windows
        .iter_mut()
        .flat_map(|window| [&mut window.before, &mut window.after])
}

/// What a [`Pool`] makes of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The largest element. Padding never wins.
    Max,
    /// The mean of the elements.
    Average,
    /// The mean with the padding counted as zeros.
    PaddedAverage,
}

/// One number for each window of each channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    /// What it computes.
    pub pooling: Pooling,
    /// One for each spatial axis.
    pub windows: Vec<Window>,
    /// Whether a last window may hang over the padded end.
    pub ceil: bool,
}

impl Operator for Pool {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        let takes = if self.pooling == Pooling::Max {
            x.dtype().is_number()
        } else {
            x.dtype().is_float()
        };
        ensure(takes, "it does not take this element type")?;
        one(
            x.dtype(),
            slide(site, &self.windows, &x.shape(), self.ceil)?,
        )
    }

    fn name(&self) -> Option<String> {
        Some(
            if self.pooling == Pooling::Max {
                "MaxPool"
            } else {
                "AveragePool"
            }
            .into(),
        )
    }

    fn order(&self, operands: &[Value<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        paddings(&mut self.windows).collect()
    }
}

/// An image convolved with filters of shape `[outputs, channels / groups, ...]`. The result is channels-last.
/// Beside `f32`, the filters may be 16-bit.
#[derive(Clone, Debug, PartialEq)]
pub struct Conv {
    /// One for each spatial axis.
    pub windows: Vec<Window>,
    /// How many independent groups the channels form.
    pub groups: i64,
    /// What follows the convolution.
    pub epilogue: Epilogue,
    /// What follows the epilogue, which then has no residual.
    pub pool: Option<Pool>,
}

impl Conv {
    /// One group, and nothing after it.
    pub fn new(windows: Vec<Window>) -> Self {
        Self {
            windows,
            groups: 1,
            epilogue: Epilogue::default(),
            pool: None,
        }
    }
}

impl Operator for Conv {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(self.epilogue.operand_count())?;
        let dtype = product_dtype(site.operands)?;
        ensure(dtype.is_float(), "it takes floating-point numbers")?;
        let filters = site.operands[1].shape();
        let mut shape = slide(site, &self.windows, &site.operands[0].shape(), false)?;
        ensure(
            filters.len() == shape.len(),
            "the image and the filters differ in rank",
        )?;
        ensure(self.groups > 0, "it needs at least one group")?;
        let channels = |reason| format!("the channels do not match: {reason}");
        site.equal(&shape[1], &(&filters[1] * self.groups))
            .map_err(channels)?;
        site.equal(
            &filters[0],
            &(filters[0].floor_div(self.groups) * self.groups),
        )
        .map_err(channels)?;
        site.same_shape(
            &filters[2..],
            &self
                .windows
                .iter()
                .map(|window| window.size.into())
                .collect::<Shape>(),
        )?;
        shape[1] = filters[0].clone();
        self.epilogue.check(site, &shape, &filters[0])?;
        let Some(pool) = &self.pool else {
            return one(dtype, shape);
        };
        ensure(
            !self.epilogue.residual,
            "it cannot both add a residual and pool",
        )?;
        one(dtype, slide(site, &pool.windows, &shape, pool.ceil)?)
    }

    fn name(&self) -> Option<String> {
        let pool = self
            .pool
            .as_ref()
            .and_then(Pool::name)
            .map(|name| format!("+{name}"));
        Some(format!(
            "Conv{}{}",
            self.epilogue.suffix(),
            pool.unwrap_or_default()
        ))
    }

    fn order(&self, _: &[Value<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }

    fn overwrites(&self, operand: usize) -> bool {
        self.epilogue.operands().residual == Some(operand)
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        paddings(&mut self.windows)
            .chain(self.pool.iter_mut().flat_map(Pool::dims_mut))
            .collect()
    }
}
