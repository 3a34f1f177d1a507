//! A fixed-budget arena for tensor metadata.
//!
//! ```
//! use ctx_arena::{Context, Mode, TensorSpec};
//!
//! let spec = TensorSpec { name: "x", shape: &[2, 3], strides: &[3, 1], ..TensorSpec::default() };
//!
//! // Ask what 100 such tensors need, and lend the context exactly that.
//! let mut block = vec![0; Context::bytes_for(100, spec.footprint(Mode::NoAlloc))];
//! let mut context = Context::in_block(&mut block, Mode::NoAlloc);
//! let x = context.new_tensor(&spec)?;
//! assert_eq!(context.tensor(x)?.shape, [2, 3]);
//!
//! context.reset();
//! assert!(context.tensor(x).is_err());
//! # Ok::<(), ctx_arena::Error>(())
//! ```
//!
//! A [`Context`] is one block and one cursor. Records are plain data, so allocation moves the cursor,
//! and reset and drop touch no record. Nothing is freed singly.

#![forbid(unsafe_code)]

mod context;
mod tensor;

pub use context::{ALIGNMENT, Context, Error, Handle, Mode};
pub use tensor::{Data, Footprint, Tensor, TensorHandle, TensorSpec};
