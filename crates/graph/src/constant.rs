//! The data of weights.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use crate::dtype::Element;

/// Something that holds the bytes of weights in memory.
pub trait Source: Send + Sync {
    /// All of its bytes, the same on every call.
    fn bytes(&self) -> &[u8];

    /// Hints that `range` will not be read again soon. It must stay readable.
    fn release(&self, _range: Range<usize>) {}
}

impl<T: Element> Source for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Something that copies the bytes of weights out on request, such as a file.
pub trait Reader: Send + Sync {
    /// How many bytes it has. That never changes.
    fn size(&self) -> usize;

    /// Fills `into` with the bytes from `start` on, which lie within its size.
    fn read(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError>;

    /// Fails unless all reads so far gave the bytes that it had at first. It is called after each batch of reads.
    fn confirm(&self) -> Result<(), ReadError> {
        Ok(())
    }

    /// Whether its bytes take no memory until they are read, as those of a file do. Only such weights are streamed.
    fn is_external(&self) -> bool {
        true
    }

    /// The address of the reader that it only forwards to, if it does. See [`Data::identity`].
    fn forwards_to(&self) -> Option<usize> {
        None
    }

    /// Tells it that the model being compiled has read `range` for the last time.
    fn finish(&self, _range: Range<usize>) {}
}

/// Why the bytes of a weight could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum ReadError {
    /// The file was written to, so it may hold another model's weights now.
    #[error("`{}` has changed since the model was loaded; load it again", path.display())]
    Changed { path: PathBuf },
    /// The system refused.
    #[error("cannot read `{}`: {reason}", path.display())]
    Io { path: PathBuf, reason: String },
    /// The bytes were freed with the model that held them.
    #[error("the model that held the weights is gone")]
    Gone,
}

#[derive(Clone)]
enum Backing {
    Memory(Arc<dyn Source>),
    Reader(Arc<dyn Reader>),
}

/// A shared range of a [`Source`] or a [`Reader`]: little-endian elements in row-major order, at any alignment.
#[derive(Clone)]
pub struct Data {
    backing: Backing,
    range: Range<usize>,
    /// What [`Data::bytes`] has had to read.
    copy: OnceLock<Arc<Vec<u8>>>,
}

impl Data {
    /// A graph holds a weight of at most this many bytes in memory, since it may be a shape, an axis or a factor.
    pub const SMALL_BYTES: usize = 512;

    /// All of `source`.
    pub fn new(source: impl Source + 'static) -> Self {
        Self::part_of(0..source.bytes().len(), Backing::Memory(Arc::new(source)))
    }

    /// All of `reader`, none of which is read yet.
    pub fn from_reader(reader: Arc<dyn Reader>) -> Self {
        Self::part_of(0..reader.size(), Backing::Reader(reader))
    }

    fn part_of(range: Range<usize>, backing: Backing) -> Self {
        Self {
            backing,
            range,
            copy: OnceLock::new(),
        }
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// A part of these bytes, or `None` if `range` reaches past them.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        if range.start > range.end || range.end > self.len() {
            return None;
        }
        let range = self.range.start + range.start..self.range.start + range.end;
        Some(Self::part_of(range, self.backing.clone()))
    }

    /// The bytes, if they lie in memory already.
    pub fn in_memory(&self) -> Option<&[u8]> {
        match &self.backing {
            Backing::Memory(source) => Some(&source.bytes()[self.range.clone()]),
            Backing::Reader(_) => None,
        }
    }

    /// Whether the bytes take no memory until they are read. See [`Reader::is_external`].
    pub fn is_external(&self) -> bool {
        match &self.backing {
            Backing::Memory(_) => false,
            Backing::Reader(reader) => reader.is_external(),
        }
    }

    /// The bytes. Those of a [`Reader`] are read on the first call, and kept.
    ///
    /// # Panics
    ///
    /// If that read fails. [`Data::to_vec`] returns the error, and keeps nothing.
    pub fn bytes(&self) -> &[u8] {
        if let Some(bytes) = self.in_memory() {
            return bytes;
        }
        self.copy.get_or_init(|| match self.to_vec() {
            Ok(bytes) => Arc::new(bytes),
            Err(error) => panic!("{error}"),
        })
    }

    /// A copy of the bytes.
    pub fn to_vec(&self) -> Result<Vec<u8>, ReadError> {
        let mut bytes = vec![0; self.len()];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Shows `visit` all bytes in order, a piece at a time, and keeps none. No piece ends within an element.
    pub fn scan(&self, mut visit: impl FnMut(&[u8])) -> Result<(), ReadError> {
        const PIECE_BYTES: usize = 1 << 16;
        let mut buffer = vec![0; PIECE_BYTES.min(self.len())];
        for start in (0..self.len()).step_by(PIECE_BYTES) {
            let piece = &mut buffer[..PIECE_BYTES.min(self.len() - start)];
            self.read(start, piece)?;
            visit(piece);
        }
        self.release();
        Ok(())
    }

    /// Fills `into` with the bytes from `start` on.
    ///
    /// # Panics
    ///
    /// If there are too few.
    pub fn read(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError> {
        self.read_unconfirmed(start, into)?;
        self.confirm()
    }

    /// As [`Data::read`], for a batch of reads that one [`Data::confirm`] ends.
    pub fn read_unconfirmed(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError> {
        assert!(
            start <= self.len() && into.len() <= self.len() - start,
            "a read lies within its data"
        );
        let start = self.range.start + start;
        match &self.backing {
            Backing::Memory(source) => {
                into.copy_from_slice(&source.bytes()[start..start + into.len()])
            }
            Backing::Reader(reader) => reader.read(start, into)?,
        }
        Ok(())
    }

    /// Fails unless all reads so far gave the bytes that it had at first.
    pub fn confirm(&self) -> Result<(), ReadError> {
        match &self.backing {
            Backing::Memory(_) => Ok(()),
            Backing::Reader(reader) => reader.confirm(),
        }
    }

    /// Lets a mapped file drop these pages, once they have been copied elsewhere. They stay readable.
    pub fn release(&self) {
        if let Backing::Memory(source) = &self.backing {
            source.release(self.range.clone());
        }
    }

    /// Says that the model being compiled has read these bytes for the last time.
    pub fn finish(&self) {
        match &self.backing {
            Backing::Memory(source) => source.release(self.range.clone()),
            Backing::Reader(reader) => reader.finish(self.range.clone()),
        }
    }

    /// The same for any two that start at the same byte of one source or reader, while that lives.
    pub fn identity(&self) -> (usize, usize) {
        let address = match &self.backing {
            Backing::Memory(source) => Arc::as_ptr(source).addr(),
            Backing::Reader(reader) => reader.forwards_to().unwrap_or(Arc::as_ptr(reader).addr()),
        };
        (address, self.range.start)
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Data({} bytes)", self.len())
    }
}

/// The elements of a weight.
#[derive(Clone, Debug)]
pub enum Constant {
    /// Numbers or bools.
    Bytes(Data),
    /// One for each element, in row-major order.
    Strings(Arc<[String]>),
}

/// A reader that this does not keep alive.
struct Borrowed {
    reader: Weak<dyn Reader>,
    size: usize,
}

impl Borrowed {
    fn from_reader(reader: &Arc<dyn Reader>) -> Arc<dyn Reader> {
        Arc::new(Self {
            reader: Arc::downgrade(reader),
            size: reader.size(),
        })
    }
}

impl Reader for Borrowed {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError> {
        self.reader
            .upgrade()
            .ok_or(ReadError::Gone)?
            .read(start, into)
    }

    fn confirm(&self) -> Result<(), ReadError> {
        self.reader.upgrade().ok_or(ReadError::Gone)?.confirm()
    }

    fn is_external(&self) -> bool {
        self.reader.upgrade().is_some_and(|it| it.is_external())
    }

    fn forwards_to(&self) -> Option<usize> {
        Some(self.reader.as_ptr().addr())
    }

    fn finish(&self, range: Range<usize>) {
        if let Some(reader) = self.reader.upgrade() {
            reader.finish(range);
        }
    }
}

/// Makes `constants` stop keeping their readers alive.
pub(crate) fn borrow_readers(constants: &mut [Constant]) {
    // Constants that shared a reader must go on sharing one, since it is part of their identity.
    let mut by_address: HashMap<usize, Arc<dyn Reader>> = HashMap::new();
    for constant in constants {
        if let Constant::Bytes(data) = constant
            && let Backing::Reader(reader) = &mut data.backing
        {
            let entry = by_address.entry(Arc::as_ptr(reader).addr());
            *reader = entry
                .or_insert_with(|| Borrowed::from_reader(reader))
                .clone();
        }
    }
}
