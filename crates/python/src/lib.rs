//! `tenure._native`: converts Python's values, and calls what the command calls. `python/tenure` is its public face.

#![cfg(feature = "module")]
#![forbid(unsafe_code)]

mod arrays;
mod errors;
mod layout;
mod model;
mod session;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        arrays::Block,
        layout::Layout,
        model::{Model, Plan},
        session::Session,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, and returns its exit status.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tenure::exit_status(arguments))
    }
}
