//! The three `Cargo.toml` files of an export.

use crate::{NOTICE, Name};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn rust_library(name: &Name) -> String {
    format!(
        include_str!("../templates/library.toml"),
        notice = NOTICE,
        name = name
    )
}

pub fn c_library(name: &Name) -> String {
    format!(
        include_str!("../templates/c.toml"),
        notice = NOTICE,
        name = name
    )
}

/// Each export has a package of kernels under its own name, so that one program can hold several.
pub fn kernels(name: &Name) -> String {
    format!(
        include_str!("../templates/kernels.toml"),
        notice = NOTICE,
        name = name,
        version = VERSION
    )
}
