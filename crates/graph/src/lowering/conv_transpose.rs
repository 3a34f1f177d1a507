//! Transposed convolution.

use super::error::LoweringError;
use super::windows::Padding;
use crate::ops::{ConvTranspose, Spread, Window};
use crate::{Builder, Dim, Error, Relation, ValueId, Values, shape};

/// The options of [`Builder::conv_transpose`]. Each list has an entry for each spatial axis.
#[derive(Clone, Debug)]
pub struct TransposedConv {
    /// The windows of the convolution that is transposed, so their padding is cut off the result.
    pub windows: Vec<Window>,
    /// How many independent groups the channels form.
    pub groups: i64,
    /// Anything but `Explicit` replaces the padding of the windows.
    pub padding: Padding,
    /// Elements added at the end of the result, which a stride above 1 leaves open.
    pub output_padding: Vec<i64>,
    /// The lengths of the result. If they are given, the padding is made to fit them.
    pub output_lengths: Option<Vec<Dim>>,
}

impl TransposedConv {
    fn check(&self, image: &[Dim], filters: &[Dim]) -> Result<(), LoweringError> {
        let rank = self.windows.len();
        if rank == 0 || image.len() != rank + 2 || filters.len() != image.len() {
            return Err(LoweringError::RanksDiffer);
        }
        if self.groups <= 0 {
            return Err(LoweringError::NoGroups);
        }
        if self.output_padding.len() != rank {
            return Err(LoweringError::NotOnePerAxis("output padding"));
        }
        match &self.output_lengths {
            Some(lengths) if lengths.len() != rank => Err(LoweringError::NotOnePerAxis("length")),
            _ => Ok(()),
        }
    }

    /// Where the taps land along spatial axis `axis`, of which the image has `length` elements.
    fn spread(&self, axis: usize, length: &Dim) -> Spread {
        let mut window = self.windows[axis].clone();
        let full = (length - 1) * window.stride + window.extent() + self.output_padding[axis];
        let wanted = match &self.output_lengths {
            Some(lengths) => Some(lengths[axis].clone()),
            None if self.padding == Padding::Explicit => None,
            None => Some(length * window.stride),
        };
        let length = match wanted {
            Some(wanted) => {
                self.padding
                    .divide(&mut window, (full - &wanted).maximum(0));
                wanted
            }
            None => full - &window.before - &window.after,
        };
        Spread {
            size: window.size,
            stride: window.stride,
            dilation: window.dilation,
            before: window.before,
            length,
        }
    }
}

impl Builder {
    /// The transposed convolution of `image`, which is `[batch, channels, ...]`, with `filters`, which are
    /// `[channels, outputs / groups, taps...]`. `bias` has an element for each output.
    pub fn conv_transpose(
        &mut self,
        image: ValueId,
        filters: ValueId,
        bias: Option<ValueId>,
        options: &TransposedConv,
    ) -> Result<ValueId, LoweringError> {
        let image_shape = self.visible(image)?.shape();
        let filter_shape = self.visible(filters)?.shape();
        options.check(&image_shape, &filter_shape)?;
        for (window, size) in options.windows.iter().zip(&filter_shape[2..]) {
            self.require_that(
                "the size of the filters",
                window.size,
                Relation::Equal,
                size,
            )?;
        }

        let mut spreads = Vec::new();
        for (axis, length) in image_shape[2..].iter().enumerate() {
            let mut spread = options.spread(axis, length);
            spread.length = self.length(spread.length)?;
            spreads.push(spread);
        }

        let groups = options.groups;
        let mut operands = Values::from_slice(&[image, filter_rows(self, filters, groups)?]);
        if let Some(bias) = bias {
            operands.push(self.reshape(bias, [&filter_shape[1] * groups])?);
        }
        let op = ConvTranspose {
            spreads,
            groups,
            bias: bias.is_some(),
        };
        Ok(self.apply(op, &operands)?)
    }
}

/// From `[channels, outputs / groups, taps...]` to `[taps * outputs, channels / groups]`. The nodes are constant
/// where the filters are.
fn filter_rows(b: &mut Builder, filters: ValueId, groups: i64) -> Result<ValueId, Error> {
    let stored = b.value(filters).shape();
    let channels = stored[0].floor_div(groups);
    let taps: Dim = stored[2..].iter().product();
    let split = b.reshape(filters, shape![groups, &channels, &stored[1], &taps])?;
    // In memory the outputs vary fastest, which suits a back end that reads them unpacked.
    let reordered = b.transpose(split, &[1, 3, 0, 2])?;
    let columns = b.reshape(reordered, [channels, taps * groups * &stored[1]])?;
    b.transpose(columns, &[1, 0])
}
