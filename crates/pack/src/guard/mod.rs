//! Turns a guard into conflicts between items.

mod ancestry;
mod guarded;
mod slots;

pub use ancestry::Ancestry;
pub(crate) use guarded::Guarded;
pub(crate) use slots::Slots;
