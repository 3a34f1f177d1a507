//! Cuts the caller's memory into a kernel's arguments, and holds the functions that lengths are computed with.

use core::{fmt, mem};

use crate::kernels::{self, Arguments, DType, Kernel, OneThread, Output, Source, Team, Tensor};

/// The most that the start of an arena must be a multiple of: the size of the widest element.
pub const LEAST_ALIGNMENT: usize = 8;

/// Why a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// An arena is too short, or does not start at a multiple of 8.
    Arena,
    /// The inputs led to a size or an index that the model cannot work with.
    Data,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Arena => "an arena is too short, or does not start at a multiple of 8",
            Self::Data => "the inputs led to a size or an index that the model cannot work with",
        })
    }
}

impl core::error::Error for Error {}

impl From<kernels::Error> for Error {
    fn from(_: kernels::Error) -> Self {
        Self::Data
    }
}

pub fn require(holds: bool) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Data) }
}

pub fn arena(bytes: &mut [u8], size: usize) -> Result<&mut [u8], Error> {
    let is_aligned = size == 0 || bytes.as_ptr().addr().is_multiple_of(LEAST_ALIGNMENT);
    bytes
        .get_mut(..size)
        .filter(|_| is_aligned)
        .ok_or(Error::Arena)
}

/// Bytes of one block of a [`Memory`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// The blocks that are only read come first, and the first of all is the weights.
    pub block: usize,
    pub start: usize,
    pub size: usize,
}

impl Place {
    pub const NOWHERE: Self = Self::new(0, 0, 0);

    pub const fn new(block: usize, start: usize, size: usize) -> Self {
        Self { block, start, size }
    }
}

/// A tensor within a place. Strides and the offset count elements.
pub struct View<'a> {
    place: Place,
    dtype: DType,
    is_packed: bool,
    offset: isize,
    shape: &'a [usize],
    strides: &'a [isize],
}

impl<'a> View<'a> {
    pub const fn new(
        place: Place,
        dtype: DType,
        offset: isize,
        shape: &'a [usize],
        strides: &'a [isize],
    ) -> Self {
        Self {
            place,
            dtype,
            is_packed: false,
            offset,
            shape,
            strides,
        }
    }

    /// For a weight that lies in its kernel's own order, and so fills its place.
    pub const fn packed(self) -> Self {
        Self {
            is_packed: true,
            ..self
        }
    }

    /// The bytes from the start of its place to the end of its furthest element.
    fn reach(&self) -> usize {
        if self.is_packed {
            return self.place.size;
        }
        if self.shape.contains(&0) {
            return 0;
        }
        let mut furthest = self.offset;
        for (&length, &stride) in self.shape.iter().zip(self.strides) {
            furthest += (stride * (length as isize - 1)).max(0);
        }
        (furthest + 1) as usize * self.dtype.bytes()
    }
}

/// All that a run reads and writes.
pub struct Memory<'a, const READ: usize, const WRITTEN: usize> {
    /// The weights, then the inputs.
    pub read: [&'a [u8]; READ],
    /// The arenas, the state, then the outputs.
    pub written: [&'a mut [u8]; WRITTEN],
}

/// What is left of a block once the result and the scratch have been cut out.
#[derive(Default)]
struct Piece<'a> {
    block: usize,
    start: usize,
    bytes: &'a mut [u8],
}

impl Piece<'_> {
    fn holds(&self, place: Place) -> bool {
        self.block == place.block
            && self.start <= place.start
            && place.start + place.size <= self.start + self.bytes.len()
    }
}

/// Takes `place` out of the one of `pieces` that holds it, and returns it with what lay behind it.
fn cut<'a, 'p>(
    pieces: impl IntoIterator<Item = &'p mut Piece<'a>>,
    place: Place,
) -> (&'a mut [u8], Piece<'a>)
where
    'a: 'p,
{
    let Some(piece) = pieces.into_iter().find(|piece| piece.holds(place)) else {
        return Default::default();
    };
    let (before, rest) = mem::take(&mut piece.bytes).split_at_mut(place.start - piece.start);
    let (taken, after) = rest.split_at_mut(place.size);
    piece.bytes = before;
    let behind = Piece {
        block: place.block,
        start: place.start + place.size,
        bytes: after,
    };
    (taken, behind)
}

impl<const READ: usize, const WRITTEN: usize> Memory<'_, READ, WRITTEN> {
    /// Runs `method`, unless its result is empty.
    ///
    /// The plan's checker has proved that the result and the scratch share no bytes with each other or with an
    /// operand, but for one that has the result's very place.
    #[inline(never)]
    pub fn launch<const OPERANDS: usize>(
        &mut self,
        method: &impl Kernel,
        operands: [&View<'_>; OPERANDS],
        result: &View<'_>,
        scratch: Place,
    ) -> Result<(), Error> {
        let reach = result.reach();
        if reach == 0 {
            return Ok(());
        }

        let mut block = READ - 1;
        let mut pieces = self.written.each_mut().map(|bytes| {
            block += 1;
            Piece {
                block,
                start: 0,
                bytes,
            }
        });
        let (result_bytes, mut behind_result) = cut(&mut pieces, result.place);
        let (scratch, behind_scratch) = cut(pieces.iter_mut().chain([&mut behind_result]), scratch);

        let nothing = &self.read[0][..0];
        let mut tensors = [Tensor::new(DType::U8, nothing, &[], &[]); OPERANDS];
        for (tensor, view) in tensors.iter_mut().zip(operands) {
            let place = view.place;
            let reach = view.reach();
            let in_result = reach > 0 && place == result.place;
            let mut left = pieces.iter().chain([&behind_result, &behind_scratch]);
            let bytes = match left.find(|piece| piece.holds(place)) {
                _ if in_result || reach == 0 => nothing,
                Some(piece) => &piece.bytes[place.start - piece.start..][..reach],
                None => &self.read[place.block][place.start..][..reach],
            };
            *tensor = Tensor {
                source: Source {
                    dtype: view.dtype,
                    bytes,
                },
                shape: view.shape,
                strides: view.strides,
                offset: if reach == 0 { 0 } else { view.offset },
                in_result,
            };
        }

        Ok(method.run(Arguments {
            operands: &tensors,
            result: Output {
                dtype: result.dtype,
                shape: result.shape,
                strides: result.strides,
                bytes: &mut result_bytes[result.offset as usize * result.dtype.bytes()..reach],
            },
            team: Team::new(&OneThread, scratch),
        })?)
    }

    /// Element `index` of a dense tensor of integers or bools. One that `i64` cannot hold is its largest.
    pub fn integer(&self, view: &View<'_>, index: usize) -> i64 {
        let block = match view.place.block.checked_sub(READ) {
            Some(written) => &*self.written[written],
            None => self.read[view.place.block],
        };
        let width = view.dtype.bytes();
        let mut bytes = [0; 8];
        bytes[..width].copy_from_slice(
            &block[view.place.start + (view.offset as usize + index) * width..][..width],
        );
        let spare = 64 - 8 * width;
        match view.dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
                i64::from_le_bytes(bytes) << spare >> spare
            }
            _ => u64::from_le_bytes(bytes).try_into().unwrap_or(i64::MAX),
        }
    }

    /// Fills a dense tensor of `i64`.
    pub fn write_integers(&mut self, view: &View<'_>, numbers: &[i64]) {
        let place = &mut self.written[view.place.block - READ][view.place.start..];
        let elements = &mut place.as_chunks_mut().0[view.offset as usize..];
        for (element, number) in elements.iter_mut().zip(numbers) {
            *element = number.to_le_bytes();
        }
    }

    /// Copies the bytes of one place to another of the same size.
    pub fn copy(&mut self, from: Place, to: Place) -> Result<(), Error> {
        let shape = [to.size];
        let view = |place| View::new(place, DType::U8, 0, &shape, &[1]);
        self.launch(
            &kernels::Duplicate,
            [&view(from)],
            &view(to),
            Place::NOWHERE,
        )
    }
}

pub fn min(a: i64, b: i64) -> i64 {
    a.min(b)
}

pub fn max(a: i64, b: i64) -> i64 {
    a.max(b)
}

/// A division by zero gives zero. Its result is one that `select` passes over, or the run has refused the divisor.
pub fn floor_div(dividend: i64, divisor: i64) -> i64 {
    let Some(truncated) = dividend.checked_div(divisor) else {
        return 0;
    };
    truncated - i64::from(dividend % divisor != 0 && (dividend < 0) != (divisor < 0))
}

pub fn less(a: i64, b: i64) -> i64 {
    (a < b).into()
}

pub fn broadcast(a: i64, b: i64) -> i64 {
    if a == 1 { b } else { a }
}

pub fn select(condition: i64, a: i64, b: i64) -> i64 {
    if condition != 0 { a } else { b }
}

pub fn times_f32(number: i64, bits: i64) -> i64 {
    (number as f32 * f32::from_bits(bits as u32)) as i64
}
