//! What the decoding of every message shares.

use super::wire::{Span, Wire};
use crate::Result;
use crate::syntax::{self, Arenas};

#[derive(Clone, Copy)]
pub(super) struct Decoder<'f, 'a> {
    pub wire: &'f Wire<'f>,
    pub arenas: &'a Arenas<'a>,
    /// How many graphs enclose the message.
    pub depth: usize,
}

impl<'a> Decoder<'_, 'a> {
    pub fn each<T>(
        self,
        list: Vec<Span>,
        decode: fn(Self, &[Span]) -> Result<T>,
    ) -> Result<Vec<T>> {
        list.into_iter().map(|span| decode(self, &[span])).collect()
    }

    pub fn name(self, name: &str) -> Result<&'a str> {
        Ok(self.arenas.text.alloc_str(syntax::name(name)?))
    }

    pub fn names(self, names: &[String]) -> Result<&'a [&'a str]> {
        // The arena cannot be filled from an iterator that fails.
        let kept = self.arenas.names.alloc_extend(names.iter().map(|_| ""));
        for (kept, name) in kept.iter_mut().zip(names) {
            *kept = self.name(name)?;
        }
        Ok(kept)
    }
}
