//! Stops a run between two commands.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Error;

/// Stops a session's run from another thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Makes the run in progress fail before its next command; or the next run, if there is none.
    /// A run that has begun to replace a large state for good goes on, and the request is left to the next.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Takes back a request that no run has seen.
    pub fn withdraw(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    /// Fails once for each request.
    pub(super) fn check(&self) -> Result<(), Error> {
        // This runs before every command, and a load is much cheaper than a swap.
        if self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}
