//! What becomes of the sums of an integer product or convolution.

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::lanes::{QuadLine, Sign, Sums, channels, store};
use super::rescale::{ByteRange, Clamp, fixed};
use crate::dtype::DType;
use crate::simd::{WIDTH, vectorize};
use crate::team::Block;
use crate::tensor::Tensor;

/// The operands that follow the two factors and their zero points. See [`IntegerMatMul`](super::IntegerMatMul).
pub struct Finish<'a> {
    factors: Option<&'a Tensor<'a>>,
    bias: Option<&'a Tensor<'a>>,
    range: Option<ByteRange>,
    /// The result's type.
    pub dtype: DType,
}

impl<'a> Finish<'a> {
    pub fn new(operands: &'a [Tensor<'a>], dtype: DType) -> Self {
        let range = operands.get(6).map(|range| {
            let at = |index: isize| range.offset + index * range.strides[0];
            let value = |index| Sign::of(dtype).value(range.source.bytes[at(index) as usize]);
            ByteRange {
                zero: value(0),
                least: value(1),
                most: value(2),
            }
        });
        Self {
            factors: operands.get(4),
            bias: operands.get(5),
            range,
            dtype,
        }
    }

    /// Writes a row of `out` for each of `sums`, less what its zero points added. The lanes are the channels from
    /// `first` on.
    pub fn write(&self, first: usize, sums: &[Sums], excess: &Sums, out: &mut Block<'_, u8>) {
        vectorize!(simd => self.write_rows(simd, first, sums, excess, out));
    }

    #[inline(always)]
    fn write_rows<S: Simd>(
        &self,
        simd: S,
        first: usize,
        sums: &[Sums],
        excess: &Sums,
        out: &mut Block<'_, u8>,
    ) {
        let width = out.columns() / self.dtype.bytes();
        let mut offset = -i32x16::load_array_ref(simd, excess);
        // Adding a negative zero changes no bits.
        let mut real_bias = [-0.0; WIDTH];
        match self.bias {
            Some(bias) if bias.source.dtype == DType::I32 => {
                offset += i32x16::load_array(simd, channels(bias, first, width));
            }
            Some(bias) => real_bias = channels(bias, first, width),
            None => {}
        }
        let sums = sums.iter().enumerate();

        let Some(factors) = self.factors else {
            for (row, sums) in sums {
                let sums = i32x16::load_array_ref(simd, sums) + offset;
                store(bytemuck::cast::<_, QuadLine>(sums.to_array()), out.row(row));
            }
            return;
        };

        if let Some(range) = self.range
            && factors.source.dtype == DType::I32
        {
            let clamp = Clamp::new(simd, range, self.dtype);
            let multipliers = channels(factors, first, width);
            let second_column = Tensor {
                offset: factors.offset + factors.strides[1],
                ..*factors
            };
            let shifts = channels(&second_column, first, width);
            for (row, sums) in sums {
                let sums = i32x16::load_array_ref(simd, sums) + offset;
                store(
                    clamp.saturate(fixed(sums, &multipliers, &shifts)),
                    out.row(row),
                );
            }
            return;
        }

        let scaling = Scaling {
            offset,
            scale: f32x16::load_array(simd, channels(factors, first, width)),
            bias: f32x16::load_array(simd, real_bias),
        };
        if let Some(range) = self.range {
            let clamp = Clamp::new(simd, range, self.dtype);
            for (row, sums) in sums {
                store(clamp.round(scaling.apply(sums)), out.row(row));
            }
        } else {
            for (row, sums) in sums {
                let reals = scaling.apply(sums).to_array();
                store(bytemuck::cast::<_, QuadLine>(reals), out.row(row));
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Scaling<S: Simd> {
    offset: i32x16<S>,
    scale: f32x16<S>,
    bias: f32x16<S>,
}

impl<S: Simd> Scaling<S> {
    /// It rounds twice, since not every processor can fuse the two, and all must give the same bytes.
    #[inline(always)]
    fn apply(self, sums: &Sums) -> f32x16<S> {
        let sums = i32x16::load_array_ref(self.offset.simd, sums) + self.offset;
        sums.to_float::<f32x16<S>>() * self.scale + self.bias
    }
}
