//! What becomes of the sums of an integer product or convolution.

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::lanes::{QuadLine, Sign, Sums, channel_stride, channels, store};
use super::rescale::{ByteRange, Clamp, doubled_high, fixed, fixed_one, shifted_right};
use crate::dtype::DType;
use crate::simd::{WIDTH, array_of, lanes, vectorize};
use crate::slices::elements;
use crate::team::Block;
use crate::tensor::Tensor;

/// The operands that follow the two factors and their zero points. See [`IntegerMatMul`](super::IntegerMatMul).
pub struct Finish<'a> {
    factors: Option<&'a Tensor<'a>>,
    bias: Option<&'a Tensor<'a>>,
    pub range: Option<ByteRange>,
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

    /// What the sums of `width` channels from `first` on start from.
    #[inline]
    pub fn start(&self, first: usize, width: usize) -> Sums {
        match self.bias {
            Some(bias) if bias.source.dtype == DType::I32 => channels(bias, first, width),
            _ => [0; WIDTH],
        }
    }

    /// Writes a row of `out` for each of `sums`, whose lanes are the channels from `first` on.
    pub fn write(&self, first: usize, sums: &[Sums], out: &mut Block<'_, u8>) {
        vectorize!(simd => self.write_rows(simd, first, sums, out));
    }

    #[inline(always)]
    fn write_rows<S: Simd>(&self, simd: S, first: usize, sums: &[Sums], out: &mut Block<'_, u8>) {
        let width = out.columns() / self.dtype.bytes();
        let rows = sums.iter().enumerate();
        let Some(factors) = self.factors else {
            for (row, sums) in rows {
                store(bytemuck::cast::<_, QuadLine>(*sums), out.row(row));
            }
            return;
        };

        if let Some(range) = self.range
            && factors.source.dtype == DType::I32
        {
            if simd.level().is_fallback() {
                return write_one_by_one(sums, factors, first, range, out);
            }
            let clamp = Clamp::new(simd, range, self.dtype);
            let multipliers = channels(factors, first, width);
            let second_column = Tensor {
                offset: factors.offset + factors.strides[1],
                ..*factors
            };
            let shifts = channels(&second_column, first, width);
            for (row, sums) in rows {
                let sums = i32x16::load_array_ref(simd, sums);
                store(
                    clamp.saturate(fixed(sums, &multipliers, &shifts)),
                    out.row(row),
                );
            }
            return;
        }

        // Each arm gets a loop of its own.
        match self.scaling(simd, first, width) {
            scaling @ Scaling { bias: Some(_), .. } => self.write_reals(scaling, sums, out),
            scaling => self.write_reals(scaling, sums, out),
        }
    }

    /// Whether it has factors, and those are `f32`.
    #[inline]
    pub fn is_real(&self) -> bool {
        self.factors
            .is_some_and(|factors| factors.source.dtype == DType::F32)
    }

    /// The real factors of `width` channels from `first` on.
    #[inline(always)]
    pub fn scaling<S: Simd>(&self, simd: S, first: usize, width: usize) -> Scaling<S> {
        let factors = self.factors.expect("the factors are real");
        let scale = f32x16::load_array(simd, channels(factors, first, width));
        let bias = match self.bias {
            Some(bias) if bias.source.dtype == DType::F32 => {
                Some(f32x16::load_array(simd, channels(bias, first, width)))
            }
            _ => None,
        };
        Scaling { scale, bias }
    }

    #[inline(always)]
    fn write_reals<S: Simd>(&self, scaling: Scaling<S>, sums: &[Sums], out: &mut Block<'_, u8>) {
        let Some(range) = self.range else {
            for (row, sums) in sums.iter().enumerate() {
                let reals = scaling.apply(sums).to_array();
                store(bytemuck::cast::<_, QuadLine>(reals), out.row(row));
            }
            return;
        };

        let clamp = Clamp::new(scaling.scale.simd, range, self.dtype);
        let mut done = 0;
        if out.columns() == WIDTH {
            if const { lanes::<S>() == WIDTH } {
                done = write_together::<S, 4>(scaling, clamp, sums, done, out);
            }
            done = write_together::<S, 2>(scaling, clamp, sums, done, out);
        }
        for (row, sums) in sums.iter().enumerate().skip(done) {
            store(clamp.round(scaling.apply(sums)), out.row(row));
        }
    }
}

/// Writes whole lines from row `first` on, `COUNT` at a time, and returns the row after them.
#[inline(always)]
fn write_together<S: Simd, const COUNT: usize>(
    scaling: Scaling<S>,
    clamp: Clamp<S>,
    sums: &[Sums],
    first: usize,
    out: &mut Block<'_, u8>,
) -> usize {
    let groups = sums[first..].as_chunks::<COUNT>().0;
    let end = first + COUNT * groups.len();
    let mut out = out.band(first..end);
    for (index, group) in groups.iter().enumerate() {
        let lines: [_; COUNT] = clamp.round_several(array_of(
            #[inline(always)]
            |row| scaling.apply(&group[row]),
        ));
        for (row, line) in lines.iter().enumerate() {
            out.row(COUNT * index + row).copy_from_slice(line);
        }
    }
    end
}

/// Fixed-point factors without vectors. They are read where they lie, since small parts have few rows to share a copy.
#[inline(never)]
fn write_one_by_one(
    sums: &[Sums],
    factors: &Tensor<'_>,
    first: usize,
    range: ByteRange,
    out: &mut Block<'_, u8>,
) {
    let words: &[i32] = elements(factors.source.bytes);
    let stride = channel_stride(factors);
    let start = factors.offset + first as isize * stride;
    if stride == 2 && factors.strides[1] == 1 {
        let pairs = words[start as usize..].as_chunks().0;
        let is_all_signed = range.least == i8::MIN.into() && range.most == i8::MAX.into();
        for (row, sums) in sums.iter().enumerate() {
            if is_all_signed {
                write_signed_row(sums, pairs, range.zero, out.row(row));
            } else {
                write_row(sums, pairs.iter().copied(), range, out.row(row));
            }
        }
        return;
    }
    let pairs = (0..).map(|lane| {
        let at = start + lane * stride;
        [
            words[at as usize],
            words[(at + factors.strides[1]) as usize],
        ]
    });
    for (row, sums) in sums.iter().enumerate() {
        write_row(sums, pairs.clone(), range, out.row(row));
    }
}

/// As [`write_row`] for the usual range, to which one instruction saturates.
#[inline(never)]
fn write_signed_row(sums: &Sums, factors: &[[i32; 2]], zero: i32, out: &mut [u8]) {
    #[cold]
    fn unusual(sum: i32, multiplier: i32, shift: i32) -> i32 {
        // Past this the byte is the same, and the zero point cannot make it overflow.
        fixed_one(sum, multiplier, shift).clamp(-256, 256)
    }
    for ((out, &sum), &[multiplier, shift]) in out.iter_mut().zip(sums).zip(factors) {
        // Nearly all factors are below 1/2, with all the digits that a multiplier can have.
        let steps = if (shift & multiplier << 1) < 0 {
            shifted_right(doubled_high(sum, multiplier), shift)
        } else {
            unusual(sum, multiplier, shift)
        };
        *out = (steps + zero).clamp(i8::MIN.into(), i8::MAX.into()) as u8;
    }
}

// Apart, so that it has all the registers.
#[inline(never)]
fn write_row(
    sums: &Sums,
    factors: impl Iterator<Item = [i32; 2]>,
    range: ByteRange,
    out: &mut [u8],
) {
    let least = range.least - range.zero;
    let most = range.most - range.zero;
    for ((out, &sum), [multiplier, shift]) in out.iter_mut().zip(sums).zip(factors) {
        let steps = fixed_one(sum, multiplier, shift).max(least).min(most);
        *out = (steps + range.zero) as u8;
    }
}

/// The real factors of a vector of channels, and what is added after them.
#[derive(Clone, Copy)]
pub struct Scaling<S: Simd> {
    pub scale: f32x16<S>,
    pub bias: Option<f32x16<S>>,
}

impl<S: Simd> Scaling<S> {
    /// It rounds twice, since not every processor can fuse the two, and all must give the same bytes.
    #[inline(always)]
    fn apply(self, sums: &Sums) -> f32x16<S> {
        let sums = i32x16::load_array_ref(self.scale.simd, sums);
        let scaled = sums.to_float::<f32x16<S>>() * self.scale;
        match self.bias {
            Some(bias) => scaled + bias,
            None => scaled,
        }
    }
}
