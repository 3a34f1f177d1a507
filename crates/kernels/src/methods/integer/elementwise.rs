//! Functions of each byte, and of each pair of bytes.

use fearless_simd::{f32x16, i32x16, prelude::*, u8x64};

use super::lanes::{ByteLine, Sign, Sums, store};
use super::rescale::{ByteRange, Clamp, Factor, fixed};
use crate::dtype::DType;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{IS_BARE_METAL, WIDTH, array_of, lanes, vectorize};
use crate::slices::pieces;
use crate::tensor::{Output, Reader, Tensor};

/// The vectors that are read at a time. They lie on the stack.
const LINES: usize = if IS_BARE_METAL { 16 } else { 128 };
/// The vectors that are rounded together.
const TOGETHER: usize = 4;

/// An operand, read in the order in which the result lies.
struct Operand<'a> {
    /// `None` if it lies in the result.
    reader: Option<Reader<'a>>,
    sign: Sign,
}

impl<'a> Operand<'a> {
    fn new(tensor: &Tensor<'a>, result: &Output<'_>) -> Self {
        let reader = tensor.broadcast_along(result.shape, result.order());
        Self {
            reader: (!tensor.in_result).then_some(reader),
            sign: Sign::of(tensor.source.dtype),
        }
    }

    /// Copies the elements for `out`, a part of the result that starts at `first`, to the start of `buffer`.
    fn read(&self, first: usize, out: &[u8], buffer: &mut [u8]) {
        match &self.reader {
            Some(reader) => {
                let length = out.len() * reader.source.dtype.bytes();
                reader.copy(first, &mut buffer[..length]);
            }
            None => buffer[..out.len()].copy_from_slice(out),
        }
    }
}

/// `(x - zero) * factor`, as bytes. `x` is `i32`, or bytes that may lie in the result.
///
/// With a second operand, an `i64` scalar, each element is a sum of that many, and the result is their mean.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Requantize {
    /// The operand's zero point.
    pub zero: i32,
    /// The operand's scale over the result's.
    pub factor: Factor,
    /// The result's bytes.
    pub range: ByteRange,
}

impl Kernel for Requantize {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = Operand::new(&operands[0], &result);
        let is_wide = operands[0].source.dtype == DType::I32;
        let count = operands.get(1).map_or(1, Tensor::scalar::<i64>);
        let zero = self.zero.wrapping_mul(count as i32);
        let dtype = result.dtype;

        team.share_items(result.bytes, 1, 8, &|first, out| {
            let mut buffer: [Sums; LINES / 4] = [[0; WIDTH]; _];
            for part in pieces(out.len(), buffer.len() * WIDTH) {
                let out = &mut out[part.clone()];
                x.read(
                    first + part.start,
                    out,
                    bytemuck::cast_slice_mut(&mut buffer),
                );
                let bytes: &[ByteLine] = bytemuck::cast_slice(&buffer);
                vectorize!(simd => for (index, out) in out.chunks_mut(WIDTH).enumerate() {
                    let values = if is_wide {
                        i32x16::load_array_ref(simd, &buffer[index])
                    } else {
                        x.sign.values(simd, &bytes[index])
                    };
                    let clamp = Clamp::new(simd, self.range, dtype);
                    store(self.factor.mean(values - zero, count.max(1), clamp), out);
                });
            }
            Ok(())
        })
    }
}

/// What an [`IntegerBinary`] makes of `a` and `b`, which have lost their zero points.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Arithmetic {
    /// `a * factors[0] + b * factors[1]`, in `f32`.
    RealSum([f32; 2]),
    /// The same in integers. Each is shifted left by [`Arithmetic::FIXED_SHIFT`] and multiplied as by a
    /// [`Factor::Fixed`], and then they are added or subtracted.
    FixedSum {
        /// For each operand.
        multipliers: [i32; 2],
        /// For each operand.
        shifts: [i32; 2],
        /// That of the second term: 1 or -1.
        sign: i32,
        /// By which the sum is multiplied.
        factor: Factor,
    },
    /// `a * b * factor`.
    Product(Factor),
}

impl Arithmetic {
    /// The bits of fraction that the terms of a fixed sum are given.
    pub const FIXED_SHIFT: u32 = 20;

    #[inline]
    fn is_real(self) -> bool {
        matches!(self, Self::RealSum(_) | Self::Product(Factor::Real(_)))
    }

    /// The steps before they are rounded, if it [is real](Self::is_real).
    #[inline(always)]
    fn real<S: Simd>(self, a: i32x16<S>, b: i32x16<S>) -> f32x16<S> {
        match self {
            Self::RealSum([p, q]) => a.to_float::<f32x16<S>>() * p + b.to_float::<f32x16<S>>() * q,
            Self::Product(Factor::Real(factor)) => (a * b).to_float::<f32x16<S>>() * factor,
            _ => unreachable!("its factors are fixed"),
        }
    }

    #[inline(always)]
    fn apply<S: Simd>(self, a: i32x16<S>, b: i32x16<S>, clamp: Clamp<S>) -> ByteLine {
        match self {
            Self::RealSum(_) => clamp.round(self.real(a, b)),
            Self::FixedSum {
                multipliers,
                shifts,
                sign,
                factor,
            } => {
                let a = fixed(
                    a << Self::FIXED_SHIFT,
                    &[multipliers[0]; _],
                    &[shifts[0]; _],
                );
                let b = fixed(
                    b << Self::FIXED_SHIFT,
                    &[multipliers[1]; _],
                    &[shifts[1]; _],
                );
                factor.rescale(a + b * sign, clamp)
            }
            Self::Product(factor) => factor.rescale(a * b, clamp),
        }
    }
}

/// A function of two tensors of bytes, which broadcast. Either may lie in the result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct IntegerBinary {
    /// It gives steps from the result's zero point.
    pub arithmetic: Arithmetic,
    /// The zero point of each operand.
    pub zeros: [i32; 2],
    /// The result's bytes.
    pub range: ByteRange,
}

impl Kernel for IntegerBinary {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let left = Operand::new(&operands[0], &result);
        let right = Operand::new(&operands[1], &result);
        let dtype = result.dtype;

        team.share_items(result.bytes, 1, 8, &|first, out| {
            let mut a = [[0; WIDTH]; LINES];
            let mut b = [[0; WIDTH]; LINES];
            for part in pieces(out.len(), LINES * WIDTH) {
                let out = &mut out[part.clone()];
                left.read(first + part.start, out, a.as_flattened_mut());
                right.read(first + part.start, out, b.as_flattened_mut());
                let signs = [left.sign, right.sign];
                vectorize!(simd => self.combine(simd, signs, [&a, &b], dtype, out));
            }
            Ok(())
        })
    }
}

impl IntegerBinary {
    /// Fills `out` from as many of the bytes of two operands.
    #[inline(always)]
    fn combine<S: Simd>(
        self,
        simd: S,
        signs: [Sign; 2],
        operands: [&[ByteLine; LINES]; 2],
        dtype: DType,
        out: &mut [u8],
    ) {
        let clamp = Clamp::new(simd, self.range, dtype);
        macro_rules! line {
            ($operand:literal, $index:expr) => {
                signs[$operand].values(simd, &operands[$operand][$index]) - self.zeros[$operand]
            };
        }

        let mut done = 0;
        if !IS_BARE_METAL && self.arithmetic.is_real() {
            for out in out.as_chunks_mut().0.as_chunks_mut::<TOGETHER>().0 {
                *out = clamp.round_several(array_of(
                    #[inline(always)]
                    |index| {
                        self.arithmetic
                            .real(line!(0, done + index), line!(1, done + index))
                    },
                ));
                done += TOGETHER;
            }
        }
        for (index, out) in out.chunks_mut(WIDTH).enumerate().skip(done) {
            store(
                self.arithmetic
                    .apply(line!(0, index), line!(1, index), clamp),
                out,
            );
        }
    }
}

/// Each byte of the first operand, which may lie in the result, replaced by its entry in the second. That is a table of
/// 256 bytes, in which the entry for the least value comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct MapBytes;

impl Kernel for MapBytes {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = Operand::new(&operands[0], &result);
        let mut table = [0; 256];
        operands[1].reader().copy(0, &mut table);
        if x.sign == Sign::Signed {
            table.rotate_left(128);
        }

        team.share_items(result.bytes, 1, 16, &|first, out| {
            if let Some(reader) = &x.reader {
                reader.copy(first, out);
            }
            vectorize!(simd => look_up(simd, &table, out));
            Ok(())
        })
    }
}

/// Replaces each of `bytes` by its entry.
#[inline(always)]
fn look_up<S: Simd>(simd: S, table: &[u8; 256], mut bytes: &mut [u8]) {
    // With registers this wide, one instruction looks in half of the table.
    if const { lanes::<S>() == WIDTH } {
        let [a, b, c, d] = array_of(
            #[inline(always)]
            |quarter| u8x64::load_array_ref(simd, &table.as_chunks().0[quarter]),
        );
        let lines;
        (lines, bytes) = bytes.as_chunks_mut();
        for line in lines {
            let indices = u8x64::load_array_ref(simd, line);
            let low = a.concat_swizzle_dyn(b, indices & 0x7f);
            let high = c.concat_swizzle_dyn(d, indices & 0x7f);
            indices.simd_lt(0x80).select(low, high).store_array(line);
        }
    }
    for byte in bytes {
        *byte = table[usize::from(*byte)];
    }
}
