//! Weights that lie in files beside the model.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use tenure_graph::Data;

use crate::binary::{LFS_POINTER, is_lfs_pointer};
use crate::mapped;
use crate::syntax::External;

/// Where a model may read data from.
pub(crate) struct Folder {
    /// The model's folder as it was named, and that of the file that it resolves to. They differ in a cache
    /// that keeps a folder of links to a folder of blobs.
    roots: Vec<PathBuf>,
    files: RefCell<HashMap<PathBuf, Data>>,
}

impl Folder {
    pub fn of(model: &Path) -> Self {
        let named = std::path::absolute(model).ok().and_then(|path| path.parent()?.canonicalize().ok());
        let resolved = model.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned()));
        Self { roots: named.into_iter().chain(resolved).collect(), files: RefCell::default() }
    }

    /// The `bytes` of a weight, or what is wrong with its file.
    pub fn read(&self, external: &External<'_>, bytes: usize) -> Result<Data, String> {
        let file = self.open(Path::new(external.location))?;
        let (start, length) = (external.offset, external.length.unwrap_or(bytes));
        let part = start.checked_add(length).and_then(|end| file.slice(start..end));
        part.ok_or_else(|| {
            let size = file.bytes().len();
            format!("is truncated: it has {size} bytes, but {length} are needed from offset {start}")
        })
    }

    fn open(&self, location: &Path) -> Result<Data, String> {
        if let Some(file) = self.files.borrow().get(location) {
            return Ok(file.clone());
        }
        let file = mapped::open(&self.resolve(location)?).map_err(unreadable)?;
        if is_lfs_pointer(file.bytes()) {
            return Err(format!("is {LFS_POINTER}"));
        }
        self.files.borrow_mut().insert(location.into(), file.clone());
        Ok(file)
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf, String> {
        if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err("is refused: the path must be relative, without `..`".into());
        }
        let mut paths = self.roots.iter().map(|root| root.join(location).canonicalize());
        let found = paths.find(|path| !matches!(path, Err(error) if error.kind() == io::ErrorKind::NotFound));
        let path = found.ok_or("is missing: it must lie beside the model")?.map_err(unreadable)?;
        if self.roots.iter().any(|root| path.starts_with(root)) {
            Ok(path)
        } else {
            Err("is refused: it is a link that leads out of the model's folder".into())
        }
    }
}

fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}
