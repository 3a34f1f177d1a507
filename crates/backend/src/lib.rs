//! What back ends provide, and what they share.
//!
//! ```
//! use tenure_backend::{Store, StoreError};
//!
//! let store = Store::<String>::new(Some(1024));
//! let greeting = store.insert("hello".into())?;
//! store.retain(greeting)?;
//! store.release(greeting)?;
//! assert_eq!(store.read(greeting, String::len)?, 5);
//!
//! store.release(greeting)?;
//! assert_eq!(store.read(greeting, String::len), Err(StoreError::StaleHandle));
//! # Ok::<(), StoreError>(())
//! ```
//!
//! A back end implements [`HostBackend`] if its kernels work on slices, or [`Backend`] if it has memory of its
//! own. It places nothing. The rest is here: a [`Program`] holds the kernels and weights of a checked plan, a
//! [`Session`] runs it, control flow included, a [`TensorPool`] owns the planned memory, and a [`Store`] holds
//! the values that no plan can place.

mod backend;
mod error;
mod fit;
mod frame;
mod host;
mod instruction;
mod load;
mod pool;
mod program;
mod session;
mod setup;
mod shapes;
mod sharing;
mod store;
mod tables;
mod tensor;
mod upload;
mod wave;

pub use backend::{Backend, Download, MemoryRange, Wiring};
pub use error::{Error, Fault, PortError};
pub use frame::View;
pub use host::{
    Allowance, Destination, Elements, ElementsMut, Failure, HostBackend, HostMemory, HostWave,
    Invocation, Object, ObjectKind, Operand, Operands, Results, release_idle_pages,
};
pub use load::Reading;
pub use pool::{PoolError, PoolTensor, TensorId, TensorPool};
pub use program::Program;
pub use session::{Canceller, Outputs, Session, SessionMemory};
pub use shapes::symbols_of;
pub use store::{Handle, Kind, Store, StoreError, StoreStats};
pub use tensor::{OutputBuffer, Tensor, TensorView};
pub use wave::{Argument, Call, Wave};
