//! The working memory of one thread.

pub(super) const CACHE_LINE: usize = 64;

/// Buffers start on cache lines, so that no vector straddles two, and no two threads share one.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine([u8; CACHE_LINE]);

/// How much scratch a method takes on each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchSize {
    lines: usize,
}

impl ScratchSize {
    /// That of a method that works on its stack alone.
    pub const NONE: Self = Self { lines: 0 };

    /// Room for `f32` buffers of these lengths.
    pub(crate) fn of(lengths: &[usize]) -> Self {
        let lines = lengths
            .iter()
            .map(|length| (length * size_of::<f32>()).div_ceil(CACHE_LINE));
        Self { lines: lines.sum() }
    }

    /// The bytes that serve this many threads, wherever they start.
    pub const fn bytes(self, threads: usize) -> usize {
        if self.lines == 0 {
            return 0;
        }
        // One more line makes up for any alignment.
        (self.lines * threads + 1) * CACHE_LINE
    }
}

/// One thread's scratch, from which a kernel takes its buffers.
#[derive(Debug)]
pub struct Scratch<'a>(pub(super) &'a mut [f32]);

impl<'a> Scratch<'a> {
    /// The next `length` elements, which start on a cache line and hold garbage.
    pub fn take(&mut self, length: usize) -> &'a mut [f32] {
        let padded = length.next_multiple_of(CACHE_LINE / size_of::<f32>());
        let (taken, rest) = core::mem::take(&mut self.0).split_at_mut(padded);
        self.0 = rest;
        &mut taken[..length]
    }
}
