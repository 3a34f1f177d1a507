//! Weights that lie in files beside the model.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tenure_graph::Data;

use crate::binary::{LFS_POINTER, head, is_lfs_pointer};
use crate::hub::{self, Repository};
use crate::model_file::Opener;
use crate::syntax::External;

/// Where a model may read data from.
pub(crate) struct Folder {
    /// The model's folder as it was named, and that of the file that it resolves to. They differ if the model is
    /// a link.
    roots: Vec<PathBuf>,
    /// The repositories of Hugging Face's cache that those are in.
    repositories: Vec<Repository>,
    open: Opener,
    /// By location. Each is opened once, so that all imports see the same files.
    files: Mutex<BTreeMap<PathBuf, (PathBuf, Data)>>,
}

impl Folder {
    pub fn of(model: &Path, open: Opener) -> Self {
        let named = std::path::absolute(model)
            .ok()
            .and_then(|path| path.parent()?.canonicalize().ok());
        let resolved = model
            .canonicalize()
            .ok()
            .and_then(|path| Some(path.parent()?.to_owned()));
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
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// The `bytes` of a weight, or what is wrong with its file.
    pub fn read(&self, external: &External<'_>, bytes: usize) -> Result<Data, String> {
        let file = self.open(Path::new(external.location))?;
        let start = external.offset;
        // A length of 0 is one that was never filled in.
        let length = external
            .length
            .filter(|&length| length > 0)
            .unwrap_or(bytes);
        let part = start
            .checked_add(length)
            .and_then(|end| file.slice(start..end));
        part.ok_or_else(|| {
            format!(
                "is truncated: it has {} bytes, but {length} are needed from offset {start}",
                file.len()
            )
        })
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<PathBuf, (PathBuf, Data)>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, location: &Path) -> Result<Data, String> {
        let mut files = self.files();
        if let Some((_, file)) = files.get(location) {
            return Ok(file.clone());
        }
        let path = self.resolve(location)?;
        let file = (self.open)(&path).map_err(unreadable)?;
        if is_lfs_pointer(&head(&file).map_err(unreadable)?) {
            return Err(format!("is {LFS_POINTER}"));
        }
        files.insert(location.into(), (path, file.clone()));
        Ok(file)
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf, String> {
        if !location
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err("is refused: the path must be relative, without `..`".into());
        }
        for named in self.roots.iter().map(|root| root.join(location)) {
            let path = match named.canonicalize() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                found => found.map_err(unreadable)?,
            };
            let is_beside = self.roots.iter().any(|root| path.starts_with(root));
            if is_beside
                || self
                    .repositories
                    .iter()
                    .any(|repository| repository.holds(&named, &path))
            {
                return Ok(path);
            }
            return Err("is refused: it is a link that leads out of the model's folder".into());
        }
        Err("is missing: it must lie beside the model".into())
    }
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("cannot be read: {error}")
}
