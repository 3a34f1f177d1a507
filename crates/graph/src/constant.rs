//! The data of weights.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Element;

/// Something that holds the bytes of weights, such as a mapped file.
pub trait Source: Send + Sync {
    /// All of its bytes.
    fn bytes(&self) -> &[u8];

    /// Hints that `range` will not be read again soon. It must stay readable.
    fn release(&self, _range: Range<usize>) {}
}

impl<T: Element> Source for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// A shared range of a [`Source`]: little-endian elements in row-major order, at any alignment.
#[derive(Clone)]
pub struct Data {
    source: Arc<dyn Source>,
    range: Range<usize>,
}

impl Data {
    /// All of `source`.
    pub fn new(source: impl Source + 'static) -> Self {
        Self { range: 0..source.bytes().len(), source: Arc::new(source) }
    }

    /// A part of these bytes, or `None` if `range` reaches past them.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.bytes().get(range.clone())?;
        let range = self.range.start + range.start..self.range.start + range.end;
        Some(Self { source: self.source.clone(), range })
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.source.bytes()[self.range.clone()]
    }

    /// Lets a mapped file drop these pages, once they have been copied elsewhere.
    pub fn release(&self) {
        self.source.release(self.range.clone());
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Data({} bytes)", self.range.len())
    }
}

/// The elements of a weight.
#[derive(Clone, Debug)]
pub enum Constant {
    /// Numbers or bools.
    Bytes(Data),
    /// Strings.
    Strings(Arc<[String]>),
}
