//! Padding and resizing, a row of the result at a time.

use arrayvec::ArrayVec;
use fearless_simd::{f32x4, f32x8, prelude::*};

use crate::dtype::DType;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Real};
use crate::simd::{Floats, Vector, WIDTH, vectorize};
use crate::slices::{elements, elements_mut, pieces};
use crate::tensor::{Source, Tensor};
use crate::walk::PerAxis;

/// The most taps of a pixel that are listed ahead: those of a cubic in three axes.
const TAPS: usize = 64;

/// Reads each element of a result, in any order of axes, from the taps that a table for each axis names.
///
/// The operands are the tensor, the fill if there is one, and then for each axis with a table its `i64` positions
/// and perhaps its `f32` weights. Those have a row for each element of the result's axis, and a column for each tap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Resample {
    /// A bit for each axis that has a table, from the lowest.
    pub axes: u16,
    /// Whether taps have weights. The tensor must then hold floats.
    pub weighted: bool,
    /// Whether a scalar stands in for each element with a tap out of range. If not, taps are clamped.
    pub fill: bool,
}

impl Resample {
    /// The operand with the positions for `axis`, if it has a table.
    fn positions(self, axis: usize) -> Option<usize> {
        let bit = 1 << axis;
        if self.axes & bit == 0 {
            return None;
        }
        let earlier = (self.axes & (bit - 1)).count_ones() as usize;
        Some(1 + usize::from(self.fill) + earlier * (1 + usize::from(self.weighted)))
    }
}

impl Kernel for Resample {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let dtype = result.dtype;
        let fill = if self.fill {
            Some(operands[1].source.slice(operands[1].offset, 1))
        } else {
            None
        };

        let mut outer = PerAxis::new();
        for axis in result.order() {
            outer.push(AxisMap::new(*self, operands, axis, result.shape[axis]));
        }
        let cost = outer
            .iter()
            .map(AxisMap::taps)
            .fold(4, usize::saturating_mul);
        // Rows run along the fastest axis that has any length.
        let inner = outer.remove(outer.iter().rposition(|axis| axis.length > 1).unwrap_or(0));
        let rows = Rows {
            source: operands[0].source,
            offset: operands[0].offset,
            outer: &outer,
            inner,
            fill,
        };

        let bytes = inner.length * dtype.bytes();
        team.share_items(
            result.bytes,
            bytes,
            inner.length.saturating_mul(cost),
            &|first, out| {
                if self.weighted && rows.are_plain_pixels() {
                    rows.interpolate_pixels(first, elements_mut(out));
                    return Ok(());
                }
                let out = (first..).zip(out.chunks_exact_mut(bytes));
                match dtype.bytes() {
                    8 if self.weighted => rows.interpolate::<f64>(out),
                    _ if self.weighted => rows.interpolate::<f32>(out),
                    1 => rows.copy::<1>(out),
                    2 => rows.copy::<2>(out),
                    4 => rows.copy::<4>(out),
                    _ => rows.copy::<8>(out),
                }
                Ok(())
            },
        )
    }
}

/// A matrix with a row for each element of an axis, and a column for each tap.
#[derive(Clone, Copy)]
struct Table<'a, T> {
    entries: &'a [T],
    offset: isize,
    row_stride: isize,
    tap_stride: isize,
    taps: usize,
}

impl<'a, T: bytemuck::Pod> Table<'a, T> {
    fn new(tensor: Tensor<'a>) -> Self {
        Self {
            entries: elements(tensor.source.bytes),
            offset: tensor.offset,
            row_stride: tensor.strides[0],
            tap_stride: tensor.strides[1],
            taps: tensor.shape[1],
        }
    }

    #[inline(always)]
    fn get(&self, index: usize, tap: usize) -> T {
        let position =
            self.offset + index as isize * self.row_stride + tap as isize * self.tap_stride;
        self.entries[position as usize]
    }
}

/// How one axis of the result is read from the operand.
#[derive(Clone, Copy)]
struct AxisMap<'a> {
    length: usize,
    /// The operand's last index and its stride.
    last: i64,
    stride: isize,
    positions: Option<Table<'a, i64>>,
    weights: Option<Table<'a, f32>>,
    clamps: bool,
}

impl<'a> AxisMap<'a> {
    fn new(method: Resample, operands: &[Tensor<'a>], axis: usize, length: usize) -> Self {
        let x = &operands[0];
        let table = method.positions(axis);
        let weights = match table {
            Some(at) if method.weighted => Some(Table::new(operands[at + 1])),
            _ => None,
        };
        Self {
            length,
            last: x.shape[axis] as i64 - 1,
            stride: x.strides[axis],
            positions: table.map(|at| Table::new(operands[at])),
            weights,
            clamps: !method.fill,
        }
    }

    fn taps(&self) -> usize {
        self.positions.map_or(1, |table| table.taps)
    }

    /// How far into the operand a tap lies, unless it asks for the fill.
    #[inline(always)]
    fn step(&self, index: usize, tap: usize) -> Option<isize> {
        let wanted = self
            .positions
            .as_ref()
            .map_or(index as i64, |table| table.get(index, tap));
        let found = wanted.min(self.last).max(0);
        (self.clamps || (found == wanted && self.last >= 0)).then_some(found as isize * self.stride)
    }

    #[inline(always)]
    fn weight(&self, index: usize, tap: usize) -> f32 {
        self.weights
            .as_ref()
            .map_or(1.0, |table| table.get(index, tap))
    }
}

/// Calls `visit` with the start and the weight of each row of the operand that a row of the result reads.
/// Returns `None` if that row is all fill.
fn each_source(
    axes: &[AxisMap<'_>],
    row: usize,
    start: isize,
    weight: f32,
    visit: &mut impl FnMut(isize, f32),
) -> Option<()> {
    let Some((axis, outer)) = axes.split_last() else {
        // A tap without weight must not let an infinity in.
        if weight != 0.0 {
            visit(start, weight);
        }
        return Some(());
    };
    let index = row % axis.length;
    for tap in 0..axis.taps() {
        let start = start + axis.step(index, tap)?;
        let weight = weight * axis.weight(index, tap);
        each_source(outer, row / axis.length, start, weight, visit)?;
    }
    Some(())
}

/// Where a pixel or a line of the operand starts, and its weight.
type Taps = ArrayVec<(isize, f32), TAPS>;

/// Lists the taps of the pixel at `place` along a line, which mixes the operand's `lines`.
#[inline(always)]
fn list_taps(lines: &Taps, along: &AxisMap<'_>, place: usize, taps: &mut Taps) {
    taps.clear();
    for tap in 0..along.taps() {
        let step = along.step(place, tap).unwrap_or(0);
        let tap_weight = along.weight(place, tap);
        for &(start, line_weight) in lines {
            // A tap without weight must not let an infinity in.
            if tap_weight * line_weight != 0.0 {
                taps.push((start + step, tap_weight * line_weight));
            }
        }
    }
}

/// Writes a pixel of at least one `V` of channels. The last vector overlaps the one before.
#[inline(always)]
fn blend<S: Simd, V: Floats<S>>(simd: S, values: &[f32], taps: &Taps, out: &mut [f32]) {
    for part in pieces(out.len(), V::LEN) {
        let channel = part.end - V::LEN;
        let mut sum = V::splat(simd, 0.0);
        for &(start, weight) in taps {
            let pixel = V::from_slice(simd, &values[start as usize + channel..][..V::LEN]);
            sum = pixel.mul_add(weight, sum);
        }
        sum.store_slice(&mut out[channel..part.end]);
    }
}

/// As [`blend`], for any number of channels.
#[inline(always)]
fn blend_any<S: Simd>(simd: S, values: &[f32], taps: &Taps, out: &mut [f32]) {
    match out.len() {
        WIDTH.. => blend::<S, Vector<S>>(simd, values, taps, out),
        8.. => blend::<S, f32x8<S>>(simd, values, taps, out),
        4.. => blend::<S, f32x4<S>>(simd, values, taps, out),
        _ => {
            for (channel, out) in out.iter_mut().enumerate() {
                let terms = taps
                    .iter()
                    .map(|&(start, weight)| values[start as usize + channel] * weight);
                *out = terms.fold(0.0, |sum, term| sum + term);
            }
        }
    }
}

struct Rows<'a> {
    source: Source<'a>,
    offset: isize,
    outer: &'a [AxisMap<'a>],
    inner: AxisMap<'a>,
    fill: Option<&'a [u8]>,
}

impl Rows<'_> {
    fn copy<'o, const N: usize>(&self, rows: impl Iterator<Item = (usize, &'o mut [u8])>) {
        let mut fill = [0; N];
        if let Some(bytes) = self.fill {
            fill.copy_from_slice(bytes);
        }
        let elements = self.source.bytes.as_chunks::<N>().0;
        let inner = self.inner;

        for (row, out) in rows {
            let found = each_source(self.outer, row, self.offset, 1.0, &mut |start, _| {
                if inner.positions.is_none() {
                    return self.source.copy(start, inner.stride, out);
                }
                for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                    *out = match inner.step(index, 0) {
                        Some(step) => elements[(start + step) as usize],
                        None => fill,
                    };
                }
            });
            if found.is_none() {
                out.as_chunks_mut().0.fill(fill);
            }
        }
    }

    fn interpolate<'o, L: Real>(&self, rows: impl Iterator<Item = (usize, &'o mut [u8])>) {
        let dtype = self.source.dtype;
        let inner = self.inner;
        let mut sums = [L::default(); CHUNK];
        let mut buffer = [L::default(); CHUNK];

        for (row, out) in rows {
            for (part, out) in
                pieces(inner.length, CHUNK).zip(out.chunks_mut(CHUNK * dtype.bytes()))
            {
                let sums = &mut sums[..part.len()];
                sums.fill(L::default());
                let found = each_source(self.outer, row, self.offset, 1.0, &mut |start, weight| {
                    let terms = self.along(start, part.start, &mut buffer[..part.len()]);
                    for (sum, &term) in sums.iter_mut().zip(terms) {
                        *sum = *sum + term * L::from(weight);
                    }
                });
                L::narrow(dtype, sums, out);
                let Some(fill) = self.fill else { continue };
                for (index, out) in part.zip(out.chunks_exact_mut(fill.len())) {
                    if found.is_none()
                        || (0..inner.taps()).any(|tap| inner.step(index, tap).is_none())
                    {
                        out.copy_from_slice(fill);
                    }
                }
            }
        }
    }

    /// Whether each row is the adjacent `f32` channels of a pixel, and has few enough taps to list.
    fn are_plain_pixels(&self) -> bool {
        let taps = self
            .outer
            .iter()
            .map(AxisMap::taps)
            .fold(1, usize::saturating_mul);
        self.source.dtype == DType::F32
            && self.fill.is_none()
            && self.inner.positions.is_none()
            && self.inner.stride == 1
            && !self.outer.is_empty()
            && taps <= TAPS
    }

    /// As [`Rows::interpolate`], from row `first` on. The taps across a line of pixels are found once for all of it.
    fn interpolate_pixels(&self, first: usize, out: &mut [f32]) {
        let Some((along, across)) = self.outer.split_last() else {
            return;
        };
        let values = elements::<f32>(self.source.bytes);
        let mut lines = Taps::new();
        let mut taps = Taps::new();
        let mut line = first / along.length;
        let mut place = first % along.length;
        let mut pixels = out.chunks_exact_mut(self.inner.length);
        while pixels.len() > 0 {
            lines.clear();
            each_source(across, line, self.offset, 1.0, &mut |start, weight| {
                lines.push((start, weight))
            });
            vectorize!(simd => for (place, out) in (place..along.length).zip(&mut pixels) {
                list_taps(&lines, along, place, &mut taps);
                blend_any(simd, values, &taps, out);
            });
            line += 1;
            place = 0;
        }
    }

    /// The row of the operand at `start`, resampled, from element `first` on.
    #[inline(always)]
    fn along<'b, L: Real>(&'b self, start: isize, first: usize, buffer: &'b mut [L]) -> &'b [L] {
        let inner = &self.inner;
        if inner.positions.is_none() {
            return self
                .source
                .run(start + first as isize * inner.stride, inner.stride, buffer);
        }
        for (index, out) in (first..).zip(&mut *buffer) {
            let mut sum = L::default();
            for tap in 0..inner.taps() {
                let weight = inner.weight(index, tap);
                if let Some(step) = inner.step(index, tap)
                    && weight != 0.0
                {
                    sum = sum + self.source.get::<L>(start + step) * L::from(weight);
                }
            }
            *out = sum;
        }
        buffer
    }
}
