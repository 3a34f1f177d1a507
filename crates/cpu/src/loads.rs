//! The loads of one wave, as pieces that any thread may take.

use std::sync::Mutex;

use tenure_backend::{Failure, HostWave, Reading};
use tenure_graph::Op;

use crate::compiled::Compiled;
use crate::workers::lock;

/// Long enough that a system call costs nothing beside it, and short enough for threads to end together.
const PIECE_BYTES: usize = 128 << 10;

pub struct Loads<'w, 'a> {
    wave: &'w HostWave<'a, Compiled>,
    progress: Mutex<Progress<'a>>,
}

struct Progress<'a> {
    /// The first call of the wave that has not been looked at.
    next_call: usize,
    /// What no thread has taken yet of the latest load.
    rest: Option<Piece<'a>>,
    failure: Option<Failure>,
}

/// Some bytes of one load's result.
struct Piece<'a> {
    call: usize,
    reading: Reading<'a>,
    offset: usize,
    bytes: &'a mut [u8],
}

impl<'w, 'a> Loads<'w, 'a> {
    pub fn of(wave: &'w HostWave<'a, Compiled>) -> Self {
        let progress = Progress {
            next_call: 0,
            rest: None,
            failure: None,
        };
        Self {
            wave,
            progress: Mutex::new(progress),
        }
    }

    /// Reads pieces until none is left.
    pub fn read(&self) {
        while let Some(piece) = self.take() {
            if let Err(fault) = piece.reading.fill(piece.offset, piece.bytes) {
                let call = piece.call;
                lock(&self.progress).fail(Failure { call, fault });
            }
        }
    }

    /// The failure of the earliest load that had one, once all threads have stopped reading.
    pub fn finish(self) -> Result<(), Failure> {
        match lock(&self.progress).failure.take() {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    fn take(&self) -> Option<Piece<'a>> {
        let mut progress = lock(&self.progress);
        if progress.failure.is_some() {
            return None;
        }
        let whole = match progress.rest.take() {
            Some(rest) => rest,
            None => progress.start_next(self.wave)?,
        };
        if whole.bytes.len() <= PIECE_BYTES {
            return Some(whole);
        }
        let (first, rest) = whole.bytes.split_at_mut(PIECE_BYTES);
        progress.rest = Some(Piece {
            offset: whole.offset + PIECE_BYTES,
            bytes: rest,
            ..whole
        });
        Some(Piece {
            bytes: first,
            ..whole
        })
    }
}

impl<'a> Progress<'a> {
    /// All of the next load, unless there is none or it fails.
    fn start_next(&mut self, wave: &HostWave<'a, Compiled>) -> Option<Piece<'a>> {
        while self.next_call < wave.len() {
            let call = self.next_call;
            self.next_call += 1;
            if let Some(Op::Load(load)) = wave.kernel(call).op()
                && let Some(invocation) = wave.take(call)
            {
                return match Reading::of(load, invocation) {
                    Ok((reading, bytes)) => Some(Piece {
                        call,
                        reading,
                        offset: 0,
                        bytes,
                    }),
                    Err(fault) => {
                        self.fail(Failure { call, fault });
                        None
                    }
                };
            }
        }
        None
    }

    fn fail(&mut self, failure: Failure) {
        let first = self.failure.as_ref();
        if first.is_none_or(|first| failure.call < first.call) {
            self.failure = Some(failure);
        }
    }
}
