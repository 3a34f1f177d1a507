//! Hugging Face's cache, in which a model and its data are links to files elsewhere.
//!
//! ```text
//! hub/models--OWNER--NAME/snapshots/REVISION/model.onnx -> ../../blobs/ETAG
//! hub/models--OWNER--NAME/blobs/ETAG                    a file, or -> ../../blobs/XX/HASH
//! hub/blobs/XX/HASH                                     the store that all repositories share
//! ```

use std::fs;
use std::path::{Path, PathBuf};

/// The file that makes a folder the shared store.
const MARKER: &str = ".huggingface-shared-blobs";

/// One repository of a cache.
pub(crate) struct Repository(PathBuf);

impl Repository {
    /// The one that `folder` is in a snapshot of. `folder` has no links in it.
    pub fn around(folder: &Path) -> Option<Self> {
        for ancestor in folder.ancestors().skip(1) {
            if ancestor.ends_with("snapshots")
                && let Some(repository) = ancestor.parent()
                && let Some(name) = repository.file_name()
                && name.to_string_lossy().contains("--")
            {
                return Some(Self(repository.into()));
            }
        }
        None
    }

    /// Whether `link` leads to one of this repository's own blobs, and so to `file`, which has no links in it.
    pub fn holds(&self, link: &Path, file: &Path) -> bool {
        let blobs = self.0.join("blobs");
        if folder_of_target(link).as_ref() != Some(&blobs) {
            return false;
        }
        if file.parent() == Some(&blobs) {
            return true;
        }
        self.0
            .parent()
            .is_some_and(|cache| is_in_store(cache, file))
    }
}

/// The folder that `link` points into, after one step.
pub(crate) fn folder_of_target(link: &Path) -> Option<PathBuf> {
    let target = link.parent()?.join(fs::read_link(link).ok()?);
    target.parent()?.canonicalize().ok()
}

fn is_in_store(cache: &Path, file: &Path) -> bool {
    let store = cache.join("blobs");
    let Some(hash) = file.file_name().and_then(|name| name.to_str()) else {
        return false;
    };
    let is_hash = hash.len() == 64
        && hash
            .bytes()
            .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let is_marked = fs::symlink_metadata(store.join(MARKER)).is_ok_and(|marker| marker.is_file());
    is_hash && is_marked && file == store.join(&hash[..2]).join(hash)
}

/// Whether `folder` is one of those that a shared store spreads the files of all repositories over.
pub(crate) fn is_part_of_store(folder: &Path) -> bool {
    folder
        .parent()
        .is_some_and(|store| store.join(MARKER).is_file())
}
