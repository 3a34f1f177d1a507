//! Tensor records.

use bytemuck::{Pod, Zeroable};

use crate::context::{ALIGNMENT, Context, Error, Handle, Mode, Span};

/// What to record about a tensor. The context stores the numbers and does not interpret them.
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorSpec<'a> {
    /// Any text.
    pub name: &'a str,
    /// The caller's code for the element type.
    pub dtype: u32,
    /// The length of each axis.
    pub shape: &'a [i64],
    /// The step along each axis.
    pub strides: &'a [i64],
    /// Where the first element lies.
    pub offset: i64,
    /// Related tensors of the same context, such as the root of a view.
    pub links: &'a [TensorHandle],
    /// The size of the data, which takes room only in [`Mode::WithData`].
    pub data_bytes: usize,
}

impl TensorSpec<'_> {
    /// The room that this tensor takes.
    pub fn footprint(&self, mode: Mode) -> Footprint {
        Footprint {
            rank: self.shape.len().max(self.strides.len()),
            name_bytes: self.name.len(),
            links: self.links.len(),
            data_bytes: match mode {
                Mode::WithData => self.data_bytes,
                Mode::NoAlloc => 0,
            },
        }
    }
}

/// What decides the room that a tensor takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The number of axes.
    pub rank: usize,
    /// The length of the name, in bytes of UTF-8.
    pub name_bytes: usize,
    /// The number of links.
    pub links: usize,
    /// The data held in the block.
    pub data_bytes: usize,
}

impl Footprint {
    /// The exact bytes, saturating at `usize::MAX`.
    pub fn bytes(self) -> usize {
        // Each axis has a length and a stride.
        let axes = self.rank.saturating_mul(2 * size_of::<i64>());
        let links = self.links.saturating_mul(size_of::<Span>());
        let metadata = size_of::<Record>()
            .saturating_add(axes)
            .saturating_add(links)
            .saturating_add(self.name_bytes);
        padded(metadata).saturating_add(padded(self.data_bytes))
    }
}

fn padded(bytes: usize) -> usize {
    bytes
        .checked_next_multiple_of(ALIGNMENT)
        .unwrap_or(usize::MAX)
}

/// Names a tensor in one context, until that context is reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorHandle(Handle<Record>);

/// Where a tensor's data is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data<'a> {
    /// Nowhere yet.
    Unplaced,
    /// In the context, aligned to [`ALIGNMENT`].
    Inline(&'a [u8]),
    /// With a back end, which knows it by this token.
    External(u64),
}

/// A tensor's record, borrowed from its context.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    /// The caller's code for the element type.
    pub dtype: u32,
    /// The length of each axis.
    pub shape: &'a [i64],
    /// The step along each axis.
    pub strides: &'a [i64],
    /// Where the first element lies.
    pub offset: i64,
    /// Where the data is.
    pub data: Data<'a>,
    record: &'a Record,
    context: &'a Context<'a>,
}

impl<'a> Tensor<'a> {
    /// The name that it was recorded with, or last [renamed](Context::rename) to.
    pub fn name(&self) -> &'a str {
        str::from_utf8(self.context.slice(self.record.name)).expect("names are copied from text")
    }

    /// The handles of [`TensorSpec::links`], in their order.
    pub fn links(&self) -> impl ExactSizeIterator<Item = TensorHandle> + use<'a> {
        let context = self.context;
        context
            .slice(self.record.links)
            .iter()
            .map(|&span| TensorHandle(context.handle(span)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
struct Record {
    shape: Span,
    strides: Span,
    links: Span,
    name: Span,
    /// The bytes if `place` is `INLINE`; the token, in `start`, if it is `EXTERNAL`.
    data: Span,
    offset: i64,
    dtype: u32,
    place: u32,
}

const UNPLACED: u32 = 0;
const INLINE: u32 = 1;
const EXTERNAL: u32 = 2;

impl Context<'_> {
    /// The size of a block, aligned or not, that holds `count` tensors no larger than `each`.
    pub fn bytes_for(count: usize, each: Footprint) -> usize {
        each.bytes()
            .saturating_mul(count)
            .saturating_add(ALIGNMENT - 1)
    }

    /// Records a tensor, whole or not at all. In [`Mode::WithData`] its data starts as zeros.
    pub fn new_tensor(&mut self, spec: &TensorSpec<'_>) -> Result<TensorHandle, Error> {
        for link in spec.links {
            self.resolve(link.0)?;
        }

        // One allocation is carved up, so a full context is left as it was. The most aligned parts go first.
        let footprint = spec.footprint(self.mode());
        let mut cursor = self.bump(footprint.bytes(), ALIGNMENT)?.start;
        let mut carve = |bytes: usize| {
            let start = cursor;
            cursor += bytes as u64;
            Span { start, end: cursor }
        };
        let home = carve(size_of::<Record>());
        let data = carve(padded(footprint.data_bytes)).start;
        let record = Record {
            data: Span {
                start: data,
                end: data + footprint.data_bytes as u64,
            },
            shape: carve(size_of_val(spec.shape)),
            strides: carve(size_of_val(spec.strides)),
            links: carve(spec.links.len() * size_of::<Span>()),
            name: carve(spec.name.len()),
            offset: spec.offset,
            dtype: spec.dtype,
            place: match self.mode() {
                Mode::WithData => INLINE,
                Mode::NoAlloc => UNPLACED,
            },
        };

        self.slice_mut(home)[0] = record;
        self.slice_mut(record.data).fill(0_u8);
        self.slice_mut(record.shape).copy_from_slice(spec.shape);
        self.slice_mut(record.strides).copy_from_slice(spec.strides);
        self.slice_mut(record.name)
            .copy_from_slice(spec.name.as_bytes());
        for (slot, link) in self.slice_mut(record.links).iter_mut().zip(spec.links) {
            *slot = link.0.span;
        }
        Ok(TensorHandle(self.handle(home)))
    }

    /// Looks a tensor up, unless the handle is [stale](Error::StaleHandle).
    pub fn tensor(&self, handle: TensorHandle) -> Result<Tensor<'_>, Error> {
        let record = &self.get(handle.0)?[0];
        Ok(Tensor {
            dtype: record.dtype,
            shape: self.slice(record.shape),
            strides: self.slice(record.strides),
            offset: record.offset,
            data: match record.place {
                INLINE => Data::Inline(self.slice(record.data)),
                EXTERNAL => Data::External(record.data.start),
                _ => Data::Unplaced,
            },
            record,
            context: self,
        })
    }

    /// The data of a tensor that lives in the block.
    pub fn data_mut(&mut self, handle: TensorHandle) -> Result<&mut [u8], Error> {
        let record = self.get(handle.0)?[0];
        if record.place == INLINE {
            Ok(self.slice_mut(record.data))
        } else {
            Err(Error::DataElsewhere)
        }
    }

    /// Notes that a back end holds the tensor's data, and knows it by `token`.
    pub fn set_external(&mut self, handle: TensorHandle, token: u64) -> Result<(), Error> {
        let record = &mut self.get_mut(handle.0)?[0];
        record.place = EXTERNAL;
        record.data.start = token;
        Ok(())
    }

    /// Gives a tensor a new name, which takes its length in further bytes.
    pub fn rename(&mut self, handle: TensorHandle, name: &str) -> Result<(), Error> {
        self.resolve(handle.0)?;
        let name = self.alloc(name.as_bytes())?.span;
        self.get_mut(handle.0)?[0].name = name;
        Ok(())
    }
}
