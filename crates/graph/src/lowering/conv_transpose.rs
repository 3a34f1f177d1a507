//! Transposed convolution.

use super::error::LoweringError;
use super::windows::Padding;
use crate::ops::{ConvTranspose, Spread, Window};
use crate::{Builder, Dim, Error, Op, Relation, Shape, Value, ValueId, Values, shape};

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
        let mut operands = Values::from_slice(&[image, self.filter_rows(filters, groups)?]);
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

    /// From `[channels, outputs / groups, taps...]` to the `[taps * outputs, channels / groups]` of a
    /// [`ConvTranspose`]. The nodes are constant where the filters are.
    pub fn filter_rows(&mut self, filters: ValueId, groups: i64) -> Result<ValueId, Error> {
        let stored = self.value(filters).shape();
        let split = self.reshape(filters, split_filters(&stored, groups))?;
        let reordered = self.transpose(split, &OUTPUTS_FASTEST)?;
        let shape = self.value(reordered).shape();
        let columns = self.reshape(reordered, [shape[0].clone(), shape[1..].iter().product()])?;
        self.transpose(columns, &[1, 0])
    }
}

/// The order of split filters that suits a back end which reads them unpacked.
const OUTPUTS_FASTEST: [usize; 4] = [1, 3, 0, 2];

/// The groups, the channels and the outputs of one group, and the taps.
fn split_filters(stored: &[Dim], groups: i64) -> Shape {
    let taps: Dim = stored[2..].iter().product();
    shape![groups, stored[0].floor_div(groups), &stored[1], taps]
}

impl<'g> Value<'g> {
    /// The filters that [`Builder::filter_rows`] made this matrix from.
    pub fn stored_filters(self, groups: i64) -> Option<Value<'g>> {
        let before = |value: Value<'g>, is_expected: fn(&Op) -> bool| {
            let node = value.producer().filter(|node| is_expected(node.op()))?;
            Some(node.operand(0))
        };
        let columns = before(
            self,
            |op| matches!(op, Op::Transpose(it) if it.axes[..] == [1, 0]),
        )?;
        let reordered = before(columns, |op| matches!(op, Op::Reshape(_)))?;
        let split = before(
            reordered,
            |op| matches!(op, Op::Transpose(it) if it.axes[..] == OUTPUTS_FASTEST),
        )?;
        let stored = before(split, |op| matches!(op, Op::Reshape(_)))?;
        let is_split = stored.rank() > 2 && split.shape() == split_filters(&stored.shape(), groups);
        (is_split && columns.dim(0) == split.dim(1)).then_some(stored)
    }
}
