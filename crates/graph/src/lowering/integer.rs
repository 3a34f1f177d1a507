//! Operations on bytes whose scales and zero points are known numbers.

use crate::ops::{
    ByteRange, Factor, FixedPoint, IntegerConv, IntegerMatMul, IntegerSoftmax, MapBytes,
    Requantize, Requantizing, SumBytes, check_zero,
};
use crate::{Builder, Constant, DType, Data, Dim, Error, Op, Shape, TensorType, ValueId};

type Built = Result<ValueId, Error>;

/// All that an integer product or convolution needs beside its two factors.
#[derive(Clone, Debug)]
pub struct Requantization {
    /// The zero points of the activations and of the weights.
    pub zeros: [i32; 2],
    /// `i32[n]`, in the steps of the sums.
    pub bias: Option<ValueId>,
    /// The scale of the sums over the result's: one for all output channels, or one for each.
    pub factors: Vec<f64>,
    /// How the products with those are rounded.
    pub requantizing: Requantizing,
    /// The result's bytes.
    pub range: ByteRange,
}

impl Builder {
    /// A convolution from bytes to bytes. The operands have the shapes of a [`Conv`](crate::ops::Conv)'s, as any views.
    pub fn integer_conv(
        &mut self,
        conv: IntegerConv,
        [image, filters]: [ValueId; 2],
        how: &Requantization,
    ) -> Built {
        let outputs = self.visible(filters)?.shape().first().cloned();
        self.requantized(conv.into(), [image, filters], outputs, how)
    }

    /// A product from bytes to bytes, of `[..., m, k]` and `[..., k, n]`.
    pub fn integer_matmul(&mut self, [left, right]: [ValueId; 2], how: &Requantization) -> Built {
        let columns = self.visible(right)?.shape().pop();
        self.requantized(IntegerMatMul.into(), [left, right], columns, how)
    }

    fn requantized(
        &mut self,
        op: Op,
        factors: [ValueId; 2],
        channels: Option<Dim>,
        how: &Requantization,
    ) -> Built {
        let channels = channels.unwrap_or(Dim::ONE);
        let mut operands = factors.to_vec();
        for (factor, zero) in factors.into_iter().zip(how.zeros) {
            let dtype = self.visible(factor)?.dtype();
            check_zero(dtype, zero).map_err(|cause| self.refuse(&op.name(), &factors, cause))?;
            operands.push(self.scalar(dtype, zero.into())?);
        }

        let count = how.factors.len();
        let multipliers = match how.requantizing {
            Requantizing::Real => {
                let reals: Vec<_> = how.factors.iter().map(|&factor| factor as f32).collect();
                self.weight("factors", [count], reals)?
            }
            Requantizing::Fixed => {
                let fixed = how.factors.iter().copied().map(FixedPoint::new);
                let words = fixed.flat_map(|fixed| [fixed.multiplier(), fixed.shift()]);
                self.weight("factors", [count, 2], words.collect::<Vec<_>>())?
            }
        };
        let mut shape = self.value(multipliers).shape();
        shape[0] = channels.clone();
        operands.push(self.broadcast(multipliers, shape)?);
        operands.push(match how.bias {
            Some(bias) => bias,
            None => self.zeros(TensorType::new(DType::I32, [channels]))?,
        });
        operands.push(self.byte_range(how.range)?);
        self.apply(op, &operands)
    }

    /// `range` as the last operand of an [`IntegerMatMul`] or an [`IntegerConv`].
    pub fn byte_range(&mut self, range: ByteRange) -> Built {
        range
            .check()
            .map_err(|cause| self.refuse("Requantize", &[], cause))?;
        let numbers = [range.zero, range.least, range.most].map(|number| i64::from(number).into());
        self.tensor_of(&numbers, TensorType::new(range.dtype, [3]))
    }

    /// The means of bytes along each axis that has length 1 in `shape`. `zero` is their zero point, and `factor` their
    /// scale over the result's. The sums must fit in an `i32`.
    pub fn integer_mean(
        &mut self,
        x: ValueId,
        shape: Shape,
        zero: i32,
        factor: Factor,
        range: ByteRange,
    ) -> Built {
        let mut count = Dim::ONE;
        for (whole, kept) in self.visible(x)?.shape().iter().zip(&shape) {
            if whole != kept {
                count = count * kept.equals(1).select(whole, 1);
            }
        }
        let sums = self.apply(SumBytes { shape }, &[x])?;
        let count = self.scalar_of(count, DType::I64)?;
        self.apply(
            Requantize {
                zero,
                factor,
                range,
            },
            &[sums, count],
        )
    }

    /// An [`IntegerSoftmax`] of bytes whose steps are `scale` apart, which is not negative.
    pub fn integer_softmax(&mut self, x: ValueId, scale: f64) -> Built {
        let entry =
            |distance: u8| ((-scale * f64::from(distance)).exp() * 2_f64.powi(31)).round() as u32;
        let entries: Vec<_> = (0..=u8::MAX).map(entry).collect();
        let table = self.weight("exponentials", [256], entries)?;
        self.apply(IntegerSoftmax, &[x, table])
    }

    /// `function` of each byte, through a table. What it gives is clamped to `dtype`, which is `i8` or `u8`.
    pub fn map_bytes(&mut self, x: ValueId, dtype: DType, function: impl Fn(i32) -> i32) -> Built {
        let table = self.byte_table(self.visible(x)?.dtype(), dtype, function)?;
        self.apply(MapBytes, &[x, table])
    }

    /// `function` of each value of the type `from`, in rising order, as a weight of the type `to`.
    pub fn byte_table(&mut self, from: DType, to: DType, function: impl Fn(i32) -> i32) -> Built {
        let values = ByteRange::full(from, 0);
        let limits = ByteRange::full(to, 0);
        let entry = |byte| function(byte).clamp(limits.least, limits.most) as u8;
        let entries: Vec<_> = (values.least..=values.most).map(entry).collect();
        let data = Constant::Bytes(Data::new(entries));
        self.constant("table", TensorType::new(to, [256]), data)
    }
}
