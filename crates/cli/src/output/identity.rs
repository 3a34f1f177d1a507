//! Tells whether two names are one file.

#[cfg(not(unix))]
pub(super) use other::{is_open_as, is_same_file};
#[cfg(unix)]
pub(super) use unix::{is_open_as, is_same_file};

#[cfg(unix)]
mod unix {
    use std::fs::{File, Metadata};
    use std::io::{self, IsTerminal};
    use std::os::fd::AsFd;
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    use std::path::Path;

    pub fn is_same_file(a: &Path, b: &Path) -> bool {
        is_same(a.metadata(), b.metadata())
    }

    /// Whether `stream` writes to `path`.
    pub fn is_open_as(path: &Path, stream: impl AsFd + IsTerminal) -> bool {
        let Ok(named) = path.metadata() else {
            return false;
        };
        // Two writers do not mix in a device such as `/dev/null`.
        if named.file_type().is_char_device() && !stream.is_terminal() {
            return false;
        }
        let open = stream
            .as_fd()
            .try_clone_to_owned()
            .and_then(|copy| File::from(copy).metadata());
        is_same(Ok(named), open)
    }

    fn is_same(a: io::Result<Metadata>, b: io::Result<Metadata>) -> bool {
        matches!((a, b), (Ok(a), Ok(b)) if a.dev() == b.dev() && a.ino() == b.ino())
    }
}

#[cfg(not(unix))]
mod other {
    use std::path::Path;

    /// Hard links count as different files: replacing one leaves the other as it was.
    pub fn is_same_file(a: &Path, b: &Path) -> bool {
        matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
    }

    /// The standard streams have no paths here.
    pub fn is_open_as<Stream>(_: &Path, _: Stream) -> bool {
        false
    }
}
