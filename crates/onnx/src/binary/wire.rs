//! Walks the fields of a protocol buffer in a file, and reads only those that are asked for.

use std::cell::RefCell;
use std::ops::Range;

use tenure_graph::Data;

use super::proto::Fields;
use crate::{Error, Result};

// The kinds of field, which the three lowest bits of a key give.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const GROUP_START: u64 = 3;
const GROUP_END: u64 = 4;
const FIXED_32: u64 = 5;

/// Headers are read this much at a time: enough for many nodes, and little of the weight that follows one.
const CACHE_BYTES: usize = 4096;

pub(super) const MAX_VARINT_BYTES: usize = 10;

/// Bytes of the file.
pub(super) type Span = Range<usize>;

/// The fields of a message that have a length and were not read, each with its tag.
pub(super) struct Unread(Vec<(u64, Span)>);

impl Unread {
    /// Each occurrence of a field. They are the items of a list, or the parts of one message, which are merged.
    pub fn all(&self, tag: u64) -> Vec<Span> {
        self.0
            .iter()
            .filter(|(own, _)| *own == tag)
            .map(|(_, span)| span.clone())
            .collect()
    }
}

pub(super) struct Wire<'f> {
    file: &'f Data,
    cache: RefCell<ReadCache>,
}

/// The bytes that were read last, and where in the file they start.
#[derive(Default)]
struct ReadCache {
    start: usize,
    bytes: Vec<u8>,
}

impl<'f> Wire<'f> {
    pub fn new(file: &'f Data) -> Self {
        Self {
            file,
            cache: RefCell::default(),
        }
    }

    /// Decodes the fields that `M` has, from all `parts` of a message.
    pub fn message<M: Fields>(&self, parts: &[Span]) -> Result<(M, Unread)> {
        self.message_without(parts, |_, _| false)
    }

    /// The same, without the fields for whose tag and length `is_left` holds.
    pub fn message_without<M: Fields>(
        &self,
        parts: &[Span],
        is_left: fn(u64, usize) -> bool,
    ) -> Result<(M, Unread)> {
        let mut read = Vec::new();
        let mut unread = Vec::new();
        for mut rest in parts.iter().cloned() {
            let mut open_groups = 0_usize;
            while !rest.is_empty() {
                let start = rest.start;
                let key = self.varint(&mut rest)?;
                let tag = key >> 3;
                if tag == 0 {
                    return Err(damaged("a field has no number"));
                }
                let is_outermost = open_groups == 0;
                let mut is_wanted = is_outermost && M::TAGS.contains(&tag);
                match key & 7 {
                    VARINT => _ = self.varint(&mut rest)?,
                    FIXED_64 => _ = take(&mut rest, 8)?,
                    DELIMITED => {
                        let length = self.varint(&mut rest)?;
                        let contents = take(&mut rest, length)?;
                        is_wanted &= !is_left(tag, contents.len());
                        if is_outermost && !is_wanted {
                            unread.push((tag, contents));
                        }
                    }
                    // Groups are obsolete, but a reader must still be able to skip them.
                    GROUP_START => open_groups += 1,
                    GROUP_END if !is_outermost => open_groups -= 1,
                    FIXED_32 => _ = take(&mut rest, 4)?,
                    _ => return Err(damaged("a field is of no known kind")),
                }
                if is_wanted {
                    self.append(start..rest.start, &mut read)?;
                }
            }
            if open_groups > 0 {
                return Err(damaged("a group does not end"));
            }
        }
        let message = M::decode(bytes::Bytes::from(read))
            .map_err(|error| Error::Damaged(error.to_string()))?;
        Ok((message, Unread(unread)))
    }

    /// The bytes of `span`, which are read now only if they are [few](Data::SMALL_BYTES).
    pub fn data(&self, span: Span) -> Result<Data> {
        if span.len() > Data::SMALL_BYTES {
            return Ok(self.file.slice(span).expect("a field lies within its file"));
        }
        self.look(span, |bytes| Data::new(bytes.to_vec()))
    }

    fn append(&self, span: Span, bytes: &mut Vec<u8>) -> Result<()> {
        if span.len() <= CACHE_BYTES {
            return self.look(span, |found| bytes.extend_from_slice(found));
        }
        let end = bytes.len();
        bytes.resize(end + span.len(), 0);
        Ok(self.file.read(span.start, &mut bytes[end..])?)
    }

    /// Takes a number from the start of `rest`.
    fn varint(&self, rest: &mut Span) -> Result<u64> {
        let longest = rest.start..rest.end.min(rest.start + MAX_VARINT_BYTES);
        let (number, length) = self
            .look(longest, varint)?
            .ok_or_else(|| damaged("a number does not end"))?;
        rest.start += length;
        Ok(number)
    }

    /// Shows `visit` the bytes of `span`, which is no longer than the cache.
    fn look<T>(&self, span: Span, visit: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let mut cache = self.cache.borrow_mut();
        if span.start < cache.start || span.end > cache.start + cache.bytes.len() {
            let mut bytes = std::mem::take(&mut cache.bytes);
            bytes.resize(CACHE_BYTES.min(self.file.len() - span.start), 0);
            self.file.read(span.start, &mut bytes)?;
            *cache = ReadCache {
                start: span.start,
                bytes,
            };
        }
        let start = span.start - cache.start;
        Ok(visit(&cache.bytes[start..start + span.len()]))
    }
}

/// The number that `bytes` start with, and how many of them it takes.
pub(super) fn varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut number = 0;
    for (at, &byte) in bytes.iter().take(MAX_VARINT_BYTES).enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            return Some((number, at + 1));
        }
    }
    None
}

fn take(rest: &mut Span, length: u64) -> Result<Span> {
    if length > rest.len() as u64 {
        return Err(damaged("a field reaches past the end"));
    }
    let start = rest.start;
    rest.start += length as usize;
    Ok(start..rest.start)
}

pub(super) fn damaged(reason: &str) -> Error {
    Error::Damaged(reason.into())
}
