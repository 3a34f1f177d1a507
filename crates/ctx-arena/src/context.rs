//! The block, the cursor, and handles to what lies behind it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::{Pod, Zeroable};

/// The alignment of a context's first byte, and the most that a record may ask for.
pub const ALIGNMENT: usize = 16;

/// Why a context refused a call. It is unchanged, and stays usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The block has too little room left.
    #[error("the context is full: {needed} bytes are needed, but {available} are available")]
    Full {
        /// What the call would take, padding included.
        needed: usize,
        /// What is left.
        available: usize,
    },
    /// The system could not supply the block.
    #[error("could not allocate a context of {0} bytes")]
    OutOfMemory(usize),
    /// The handle is from another context, or from before a reset.
    #[error("the handle is from another context, or from before a reset")]
    StaleHandle,
    /// The data was asked for, but a back end holds it.
    #[error("the tensor's data is not in the context")]
    DataElsewhere,
}

/// Where the data of a context's tensors lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In the block, beside the metadata.
    WithData,
    /// With a back end. The block holds only metadata.
    NoAlloc,
}

/// Names a run of `T` in one context, until that context is reset.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Handle<T> {
    pub(crate) epoch: u64,
    pub(crate) span: Span,
    element: PhantomData<fn() -> T>,
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

/// A byte range of the block, in a form that records can hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
struct Unit([u8; ALIGNMENT]);

enum Block<'a> {
    Owned(Box<[Unit]>),
    Lent(&'a mut [Unit]),
}

/// A bump arena whose size is fixed when it is made. Sizes are rounded to [`ALIGNMENT`].
pub struct Context<'a> {
    block: Block<'a>,
    used: usize,
    mode: Mode,
    /// Unique in the process for each context and each reset of it, which is what exposes stale handles.
    epoch: u64,
}

impl Context<'static> {
    /// A context that owns a block of at least `bytes`.
    pub fn new(bytes: usize, mode: Mode) -> Result<Self, Error> {
        let units = bytemuck::try_zeroed_slice_box(bytes.div_ceil(ALIGNMENT));
        let units = units.map_err(|()| Error::OutOfMemory(bytes))?;
        Ok(Self::over(Block::Owned(units), mode))
    }
}

impl<'a> Context<'a> {
    /// A context in the caller's block, less any unaligned bytes at its ends.
    pub fn in_block(block: &'a mut [u8], mode: Mode) -> Self {
        let (_, units, _) = bytemuck::pod_align_to_mut(block);
        Self::over(Block::Lent(units), mode)
    }

    fn over(block: Block<'a>, mode: Mode) -> Self {
        Self {
            block,
            used: 0,
            mode,
            epoch: next_epoch(),
        }
    }

    /// Moves the records to a new owned block of `bytes`. Handles stay valid.
    pub fn relocate(&mut self, bytes: usize) -> Result<(), Error> {
        if bytes < self.used {
            return Err(Error::Full {
                needed: self.used,
                available: bytes,
            });
        }
        let mut moved = Context::new(bytes, self.mode)?;
        moved.bytes_mut()[..self.used].copy_from_slice(&self.bytes()[..self.used]);
        self.block = moved.block;
        Ok(())
    }

    /// Where tensor data lives.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The usable bytes of the block: a multiple of [`ALIGNMENT`].
    pub fn capacity(&self) -> usize {
        self.bytes().len()
    }

    /// The bytes taken so far, padding included.
    pub fn used(&self) -> usize {
        self.used
    }

    /// The bytes left.
    pub fn available(&self) -> usize {
        self.capacity() - self.used
    }

    /// Forgets every record. Earlier handles are refused from now on.
    pub fn reset(&mut self) {
        self.used = 0;
        self.epoch = next_epoch();
    }

    /// Copies `items` into the block.
    pub fn alloc<T: Pod>(&mut self, items: &[T]) -> Result<Handle<T>, Error> {
        const { assert!(align_of::<T>() <= ALIGNMENT && size_of::<T>() > 0) };
        let span = self.bump(size_of_val(items), align_of::<T>())?;
        self.slice_mut(span).copy_from_slice(items);
        Ok(self.handle(span))
    }

    /// The items behind `handle`, unless it is [stale](Error::StaleHandle).
    pub fn get<T: Pod>(&self, handle: Handle<T>) -> Result<&[T], Error> {
        Ok(self.slice(self.resolve(handle)?))
    }

    /// The items behind `handle`, to change.
    pub fn get_mut<T: Pod>(&mut self, handle: Handle<T>) -> Result<&mut [T], Error> {
        Ok(self.slice_mut(self.resolve(handle)?))
    }

    /// Takes the next `bytes` at this alignment, or nothing if they do not fit.
    pub(crate) fn bump(&mut self, bytes: usize, alignment: usize) -> Result<Span, Error> {
        let start = self.used.next_multiple_of(alignment);
        let needed = bytes.saturating_add(start - self.used);
        if needed > self.available() {
            return Err(Error::Full {
                needed,
                available: self.available(),
            });
        }
        self.used += needed;
        Ok(Span {
            start: start as u64,
            end: self.used as u64,
        })
    }

    pub(crate) fn handle<T>(&self, span: Span) -> Handle<T> {
        Handle {
            epoch: self.epoch,
            span,
            element: PhantomData,
        }
    }

    pub(crate) fn resolve<T>(&self, handle: Handle<T>) -> Result<Span, Error> {
        if handle.epoch == self.epoch {
            Ok(handle.span)
        } else {
            Err(Error::StaleHandle)
        }
    }

    pub(crate) fn slice<T: Pod>(&self, span: Span) -> &[T] {
        bytemuck::cast_slice(&self.bytes()[span.range()])
    }

    pub(crate) fn slice_mut<T: Pod>(&mut self, span: Span) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes_mut()[span.range()])
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(match &self.block {
            Block::Owned(units) => units,
            Block::Lent(units) => units,
        })
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(match &mut self.block {
            Block::Owned(units) => units,
            Block::Lent(units) => units,
        })
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Context({} of {} bytes, {:?})",
            self.used,
            self.capacity(),
            self.mode
        )
    }
}

fn next_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
