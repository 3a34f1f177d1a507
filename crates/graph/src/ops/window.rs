//! Operators that slide a window over images of shape `[batch, channels, ...]`.

use super::layout::order_of_images;
use super::operator::Operator;
use super::parts::most_elements;
use super::parts::{Accumulation, Need, Needs, Piece, Reach};
use super::product::Epilogue;
use super::site::{Inferred, Site, conv_dtype, ensure, one};
use crate::dim::Dim;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Shape};
use smallvec::smallvec;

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

    /// How many places it takes along an axis of `length`. With `ceil`, the last may hang over the padded end.
    pub fn places(&self, length: &Dim, ceil: bool) -> Dim {
        if ceil {
            self.overhanging_places(length)
        } else {
            self.whole_places(length)
        }
    }

    fn whole_places(&self, length: &Dim) -> Dim {
        let travel = self.travel(length);
        // Padding that varies is mostly chosen to give this many, which is the simpler way to say it.
        if self.before.as_const().is_none() || self.after.as_const().is_none() {
            let same = length.ceil_div(self.stride);
            let spare = &travel - (&same - 1) * self.stride;
            if spare.lower_bound() >= 0 && spare.upper_bound() < self.stride {
                return same;
            }
        }
        travel.floor_div(self.stride) + 1
    }

    fn overhanging_places(&self, length: &Dim) -> Dim {
        // A window that would start in the padding at the end does not count.
        let starts = (length + &self.before).ceil_div(self.stride);
        (self.travel(length).ceil_div(self.stride) + 1).minimum(starts)
    }

    /// How far it can move within the padded axis.
    fn travel(&self, length: &Dim) -> Dim {
        length + &self.before + &self.after - self.extent()
    }

    fn reach(&self) -> Reach {
        Reach::Window {
            stride: self.stride,
            before: self.before.clone(),
            overlap: (self.extent() - self.stride).maximum(0),
        }
    }
}

/// The shape of `image` once `windows` have slid over it, each taking as many `places` as that function says.
fn slide(
    site: &mut Site<'_>,
    windows: &[Window],
    image: &[Dim],
    places: impl Fn(&Window, &Dim) -> Dim,
) -> Result<Shape, Refusal> {
    ensure(
        !windows.is_empty() && image.len() == windows.len() + 2,
        Refusal::WindowCount,
    )?;

    let mut shape: Shape = image.into();
    for (window, length) in windows.iter().zip(&mut shape[2..]) {
        ensure(
            window.size > 0 && window.stride > 0 && window.dilation > 0,
            Refusal::WindowNotPositive,
        )?;
        let least_padding = window.before.minimum(&window.after);
        site.require(&Dim::ZERO, Relation::AtMost, &least_padding)?;
        *length = places(window, length);
    }
    Ok(shape)
}

pub(super) fn paddings(windows: &mut [Window]) -> impl Iterator<Item = &mut Dim> {
    windows
        .iter_mut()
        .flat_map(|window| [&mut window.before, &mut window.after])
}

/// What `axis` of a result needs of the image that `windows` slide over.
fn image_need(windows: &[Window], axis: usize) -> Need {
    match axis.checked_sub(2) {
        Some(spatial) => Need::Part {
            axis,
            reach: windows[spatial].reach(),
        },
        None => Need::same(axis),
    }
}

/// Pads the axis of `piece` as its part of the image must be.
fn pad_for(piece: &Piece, windows: &mut [Window]) {
    if let Some((before, after)) = &piece.padding {
        let window = &mut windows[piece.axis - 2];
        window.before = before.clone();
        window.after = after.clone();
    }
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
    /// `Max` takes any numbers, and the averages take floats.
    pub pooling: Pooling,
    /// One for each spatial axis.
    pub windows: Vec<Window>,
    /// Whether a last window may hang over the padded end.
    pub ceil: bool,
}

impl Pool {
    pub(super) fn result_shape(
        &self,
        site: &mut Site<'_>,
        image: &[Dim],
    ) -> Result<Shape, Refusal> {
        slide(site, &self.windows, image, |window, length| {
            window.places(length, self.ceil)
        })
    }
}

impl Operator for Pool {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        let takes = if self.pooling == Pooling::Max {
            x.dtype().is_number()
        } else {
            x.dtype().is_float()
        };
        ensure(takes, Refusal::PoolType)?;
        one(x.dtype(), self.result_shape(site, &x.shape())?)
    }

    fn name(&self) -> Option<String> {
        let name = match self.pooling {
            Pooling::Max => "MaxPool",
            Pooling::Average | Pooling::PaddedAverage => "AveragePool",
        };
        Some(name.into())
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        paddings(&mut self.windows).collect()
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        // In a part, what hangs over the end is padding, which that mean would count.
        let counts_overhang = self.ceil && self.pooling == Pooling::PaddedAverage && axis >= 2;
        (!counts_overhang).then(|| smallvec![image_need(&self.windows, axis)])
    }

    fn restrict(&mut self, piece: &Piece, operands: &[ValueInfo<'_>]) {
        if self.ceil && piece.padding.is_some() {
            // The padding of the part is exact, so the other axes must say theirs too.
            self.ceil = false;
            for (window, length) in self.windows.iter_mut().zip(&operands[0].shape()[2..]) {
                let end = (window.places(length, true) - 1) * window.stride + window.extent();
                window.after = (end - length - &window.before).maximum(0);
            }
        }
        pad_for(piece, &mut self.windows);
    }
}

/// An image convolved with filters of shape `[outputs, channels / groups, ...]`. The result is channels-last.
/// Beside `f32`, the filters may be 16-bit floats or `i8`.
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

/// The shape of the first operand convolved with the second.
pub(super) fn convolved(
    site: &mut Site<'_>,
    windows: &[Window],
    groups: i64,
) -> Result<Shape, Refusal> {
    let filters = site.operands[1].shape();
    let image = site.operands[0].shape();
    let mut shape = slide(site, windows, &image, Window::whole_places)?;
    ensure(filters.len() == shape.len(), Refusal::FilterRank)?;
    ensure(groups > 0, Refusal::NoGroup)?;

    let outputs = &filters[0];
    let grouped_inputs = &filters[1] * groups;
    let grouped_outputs = outputs.floor_div(groups) * groups;
    site.equal(&shape[1], &grouped_inputs)
        .map_err(Refusal::of_channels)?;
    site.equal(outputs, &grouped_outputs)
        .map_err(Refusal::of_channels)?;
    let taps: Shape = windows.iter().map(|window| window.size.into()).collect();
    site.same_shape(&filters[2..], &taps)?;

    shape[1] = outputs.clone();
    Ok(shape)
}

/// What `axis` of a convolution's result needs of the image and of the filters.
pub(super) fn convolved_needs(
    windows: &[Window],
    groups: i64,
    filters: ValueInfo<'_>,
    axis: usize,
) -> Option<Needs> {
    let cut_filters = Need::Part {
        axis: 0,
        reach: Reach::Fixed,
    };
    let is_depthwise = filters.dim(0) == groups && filters.dim(1) == 1;
    match axis {
        1 if groups == 1 => Some(smallvec![Need::Whole, cut_filters]),
        1 if is_depthwise => Some(smallvec![Need::same(1), cut_filters]),
        1 => {
            let whole_groups = Reach::Scaled {
                times: filters.dim(1).as_const().filter(|&inputs| inputs > 0)?,
                per: Some(filters.dim(0).as_const()? / groups).filter(|&outputs| outputs > 0)?,
            };
            let image = Need::Part {
                axis: 1,
                reach: whole_groups,
            };
            Some(smallvec![image, cut_filters])
        }
        _ => Some(smallvec![image_need(windows, axis), Need::Whole]),
    }
}

/// Changes the attributes of a convolution so that it computes `piece` from these `operands`.
pub(super) fn restrict_convolution(
    piece: &Piece,
    operands: &[ValueInfo<'_>],
    windows: &mut [Window],
    groups: &mut i64,
) {
    if piece.axis == 1 && *groups > 1 {
        *groups = operands[0].dim(1).upper_bound() / operands[1].dim(1).upper_bound().max(1);
    }
    pad_for(piece, windows);
}

impl Operator for Conv {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(self.epilogue.operand_count())?;
        let dtype = conv_dtype(site.operands)?;
        ensure(dtype.is_float(), Refusal::NotFloats)?;

        let shape = convolved(site, &self.windows, self.groups)?;
        self.epilogue.check(site, &shape, &shape[1])?;
        let Some(pool) = &self.pool else {
            return one(dtype, shape);
        };
        ensure(!self.epilogue.residual, Refusal::ResidualAndPool)?;
        one(dtype, pool.result_shape(site, &shape)?)
    }

    fn name(&self) -> Option<String> {
        let mut name = format!("Conv{}", self.epilogue.suffix());
        if let Some(pool) = &self.pool {
            name = format!("{name}+{}", pool.name()?);
        }
        Some(name)
    }

    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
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

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        if axis >= 2 && self.pool.is_some() {
            return None;
        }
        let mut needs = convolved_needs(&self.windows, self.groups, operands[1], axis)?;
        self.epilogue.add_needs(&mut needs, axis, 1);
        Some(needs)
    }

    fn restrict(&mut self, piece: &Piece, operands: &[ValueInfo<'_>]) {
        restrict_convolution(piece, operands, &mut self.windows, &mut self.groups);
    }

    fn accumulations(&self, operands: &[ValueInfo<'_>]) -> Vec<Accumulation> {
        if self.groups > 1 || self.pool.is_some() {
            return Vec::new();
        }
        self.epilogue
            .accumulation(operands, 1, 1)
            .into_iter()
            .collect()
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], _: &[Dim]) -> f64 {
        let image = operands[0].shape();
        let lengths = self.windows.iter().zip(&image[2..]);
        let places: Shape = lengths
            .map(|(window, length)| window.places(length, false))
            .collect();
        most_elements(&image[..1]) * most_elements(&places) * most_elements(&operands[1].shape())
    }
}
