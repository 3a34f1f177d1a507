//! This crate's own source, so that an exported model can be built where the crate cannot be fetched.

use std::path::Path;
use std::vec;
use std::vec::Vec;

use include_dir::{Dir, include_dir};

static SOURCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");

/// Each file below `src`, with its path from there.
pub fn source_files() -> Vec<(&'static Path, &'static [u8])> {
    let mut files = Vec::new();
    let mut folders = vec![&SOURCE];
    while let Some(folder) = folders.pop() {
        files.extend(folder.files().map(|file| (file.path(), file.contents())));
        folders.extend(folder.dirs());
    }
    files
}
