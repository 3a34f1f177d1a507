//! Slices without a lifetime, so that a session can keep them between runs and hand several out at once.

use std::ptr::NonNull;

use tenure_graph::DType;

use super::elements::{Elements, ElementsMut};

/// A slice whose lifetime the session tracks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raw {
    start: NonNull<u8>,
    len: usize,
    kind: RawKind,
    writable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RawKind {
    Bytes,
    Strings,
    Objects,
}

// SAFETY: it stands for a slice of bytes, strings or objects, all of which are `Send`.
unsafe impl Send for Raw {}
// SAFETY: they are all `Sync` too.
unsafe impl Sync for Raw {}

impl Raw {
    /// No bytes, at an address that is aligned for every element type.
    pub const NONE: Self = Self::writable_bytes(NonNull::<u128>::dangling().cast(), 0);

    pub const fn writable_bytes(start: NonNull<u8>, len: usize) -> Self {
        Self {
            start,
            len,
            kind: RawKind::Bytes,
            writable: true,
        }
    }

    pub fn bytes(bytes: &[u8]) -> Self {
        Self::shared(Elements::Bytes(bytes))
    }

    pub fn shared(elements: Elements<'_>) -> Self {
        match elements {
            Elements::Bytes(bytes) => Self::of(bytes.into(), RawKind::Bytes, false),
            Elements::Strings(strings) => Self::of(strings.into(), RawKind::Strings, false),
            Elements::Objects(objects) => Self::of(objects.into(), RawKind::Objects, false),
            Elements::InResult => Self::NONE,
        }
    }

    pub fn unique(elements: ElementsMut<'_>) -> Self {
        match elements {
            ElementsMut::Bytes(bytes) => Self::of(bytes.into(), RawKind::Bytes, true),
            ElementsMut::Strings(strings) => Self::of(strings.into(), RawKind::Strings, true),
            ElementsMut::Objects(objects) => Self::of(objects.into(), RawKind::Objects, true),
        }
    }

    fn of<T>(slice: NonNull<[T]>, kind: RawKind, writable: bool) -> Self {
        Self {
            start: slice.cast(),
            len: slice.len(),
            kind,
            writable,
        }
    }

    pub fn read_only(self) -> Self {
        Self {
            writable: false,
            ..self
        }
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_same(self, other: Self) -> bool {
        self.start == other.start
    }

    /// The first `len` items, typed for `dtype` even when there are none.
    pub fn head(self, len: usize, dtype: DType) -> Self {
        match dtype {
            _ if len > 0 => Self {
                len: len.min(self.len),
                ..self
            },
            DType::String => Self::unique(ElementsMut::Strings(&mut [])),
            DType::Object(_) => Self::unique(ElementsMut::Objects(&mut [])),
            _ => Self::NONE,
        }
    }

    /// # Safety
    ///
    /// The slice must be alive, and not written, for `'a`.
    pub unsafe fn borrow<'a>(self) -> Elements<'a> {
        use std::slice::from_raw_parts as slice;
        let start = self.start.as_ptr();
        // SAFETY: it came from a slice of this kind and at least this length; the caller vouches for the rest.
        unsafe {
            match self.kind {
                RawKind::Bytes => Elements::Bytes(slice(start, self.len)),
                RawKind::Strings => Elements::Strings(slice(start.cast(), self.len)),
                RawKind::Objects => Elements::Objects(slice(start.cast(), self.len)),
            }
        }
    }

    /// # Safety
    ///
    /// The slice must be alive, and not otherwise touched, for `'a`.
    pub unsafe fn borrow_mut<'a>(self) -> ElementsMut<'a> {
        use std::slice::from_raw_parts_mut as slice;
        assert!(self.writable, "inputs and weights are never written");
        let start = self.start.as_ptr();
        // SAFETY: it came from a writable slice of this kind and at least this length; the caller vouches for
        // the rest.
        unsafe {
            match self.kind {
                RawKind::Bytes => ElementsMut::Bytes(slice(start, self.len)),
                RawKind::Strings => ElementsMut::Strings(slice(start.cast(), self.len)),
                RawKind::Objects => ElementsMut::Objects(slice(start.cast(), self.len)),
            }
        }
    }
}
