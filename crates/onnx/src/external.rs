//! Weights that lie in files beside the model.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenure_graph::{Data, ReadError};

use crate::file::Opener;
use crate::formats::{LFS_POINTER, head, is_lfs_pointer};
use crate::hub::{self, Repository};
use crate::syntax::External;

/// What is wrong with a weight's file. Each message completes "its data file ...".
#[derive(Debug, thiserror::Error)]
pub(crate) enum DataFileError {
    #[error("can be read only if the model is loaded from a path")]
    NoFolder,
    #[error("is refused: the path must be relative, without `..`")]
    NotRelative,
    #[error("is refused: it is a link that leads out of the model's folder")]
    LeadsOut,
    #[error("is missing: it must lie beside the model")]
    Missing,
    #[error("is {LFS_POINTER}")]
    LfsPointer,
    #[error("is truncated: it has {size} bytes, but {length} are needed from offset {start}")]
    Truncated {
        size: usize,
        start: usize,
        length: usize,
    },
    #[error("cannot be read: {0}")]
    Open(#[from] io::Error),
    #[error("cannot be read: {0}")]
    Read(#[from] ReadError),
}

struct DataFile {
    /// Without links.
    path: PathBuf,
    data: Data,
}

/// Where a model may read data from.
pub(crate) struct Folder {
    /// The model's folder as it was named, and that of the file that it resolves to. They differ if the model is
    /// a link.
    roots: Vec<PathBuf>,
    /// The repositories of Hugging Face's cache that those are in.
    repositories: Vec<Repository>,
    open: Opener,
    /// By location. Each is opened once, so that all imports see the same files.
    files: Mutex<BTreeMap<PathBuf, DataFile>>,
}

impl Folder {
    pub fn of(model: &Path, open: Opener) -> Self {
        let named = named_folder(model);
        let resolved = resolved_folder(model);
        // What lies beside a model in the shared store is other repositories'.
        let resolved = resolved.filter(|folder| !hub::is_part_of_store(folder));
        // A link to a model in a snapshot has its data in that snapshot.
        let snapshot =
            hub::folder_of_target(model).filter(|folder| Repository::around(folder).is_some());

        let roots: Vec<_> = [named, snapshot, resolved].into_iter().flatten().collect();
        let repositories = roots
            .iter()
            .filter_map(|root| Repository::around(root))
            .collect();
        Self {
            roots,
            repositories,
            open,
            files: Mutex::default(),
        }
    }

    /// The files that have been opened, without links.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.files()
            .values()
            .map(|file| file.path.clone())
            .collect()
    }

    /// The `bytes` of a weight, or what is wrong with its file.
    pub fn read(&self, external: &External<'_>, bytes: usize) -> Result<Data, DataFileError> {
        let file = self.open(Path::new(external.location))?;
        let start = external.offset;
        // A length of 0 is one that was never filled in.
        let length = match external.length {
            None | Some(0) => bytes,
            Some(length) => length,
        };
        let part = start
            .checked_add(length)
            .and_then(|end| file.slice(start..end));
        part.ok_or(DataFileError::Truncated {
            size: file.len(),
            start,
            length,
        })
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<PathBuf, DataFile>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, location: &Path) -> Result<Data, DataFileError> {
        let mut files = self.files();
        if let Some(file) = files.get(location) {
            return Ok(file.data.clone());
        }
        let path = self.resolve(location)?;
        let file = (self.open)(&path)?;
        if is_lfs_pointer(&head(&file)?) {
            return Err(DataFileError::LfsPointer);
        }
        files.insert(
            location.into(),
            DataFile {
                path,
                data: file.clone(),
            },
        );
        Ok(file)
    }

    /// The path, without links, of the file at `location` in the first root that has one.
    fn resolve(&self, location: &Path) -> Result<PathBuf, DataFileError> {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !location.components().all(stays_inside) {
            return Err(DataFileError::NotRelative);
        }
        for root in &self.roots {
            let named = root.join(location);
            let path = match named.canonicalize() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                found => found?,
            };
            if !self.may_read(&named, &path) {
                return Err(DataFileError::LeadsOut);
            }
            return Ok(path);
        }
        Err(DataFileError::Missing)
    }

    /// Whether `path`, which `named` resolves to, lies beside the model or is a blob of its repository.
    fn may_read(&self, named: &Path, path: &Path) -> bool {
        let is_beside = self.roots.iter().any(|root| path.starts_with(root));
        is_beside
            || self
                .repositories
                .iter()
                .any(|repository| repository.holds(named, path))
    }
}

fn named_folder(model: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(model).ok()?;
    path.parent()?.canonicalize().ok()
}

fn resolved_folder(model: &Path) -> Option<PathBuf> {
    let path = model.canonicalize().ok()?;
    Some(path.parent()?.to_owned())
}
