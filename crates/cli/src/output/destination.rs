//! What a path that is to be written stands for.

use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use super::identity::is_open_as;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) enum Destination {
    /// Under any name. Opening it again would lose the place that the shell has in it.
    StandardOutput,
    StandardError,
    /// A pipe or a device, which must be written to and not replaced.
    Stream,
    /// A file that is named by a descriptor, as in `/dev/fd/3`. Whoever opened it has decided what it keeps.
    OpenFile,
    /// A file to make or replace, with all links followed.
    File(PathBuf),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Self> {
        if is_open_as(path, io::stdout()) {
            return Ok(Self::StandardOutput);
        }
        if is_open_as(path, io::stderr()) {
            return Ok(Self::StandardError);
        }
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Ok(Self::Stream);
        }
        // Links are followed one at a time, since the last may lead nowhere yet, and any may be a descriptor.
        let mut path = path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let (folder, name) = split(&path).ok_or(ErrorKind::IsADirectory)?;
            let folder = folder.canonicalize()?;
            path = folder.join(name);
            if holds_descriptors(&folder) {
                return Self::of_descriptor(&path);
            }
            match path.read_link() {
                Ok(target) => path = folder.join(target),
                Err(_) => return Ok(Self::File(path)),
            }
        }
        Err(io::Error::other("its links lead in a circle"))
    }

    fn of_descriptor(path: &Path) -> io::Result<Self> {
        // The entry's own permissions are the descriptor's mode, which opening the file again would not heed.
        if path.symlink_metadata()?.permissions().readonly() {
            return Err(io::Error::new(
                ErrorKind::PermissionDenied,
                "it is open for reading only",
            ));
        }
        Ok(Self::OpenFile)
    }
}

/// The folder and the name of a path that can be a file's.
fn split(path: &Path) -> Option<(&Path, &Path)> {
    if path.to_string_lossy().ends_with(path::is_separator) {
        return None;
    }
    Some((path.parent()?, path.file_name()?.as_ref()))
}

fn holds_descriptors(folder: &Path) -> bool {
    folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd")
}
