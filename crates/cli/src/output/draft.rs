//! A file that takes the place of another once it is whole, and leaves nothing behind if it never is.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use tempfile::TempPath;

/// The status with which shells report an interrupted command.
const INTERRUPTED: i32 = 130;

/// The names that drafts have had. A signal removes those that remain.
static NAMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(super) struct Draft {
    file: File,
    /// Absent where the system can make a file without a name, which vanishes however the process ends.
    name: Option<TempPath>,
    /// What a new file in its folder is given.
    usual: Permissions,
    target: PathBuf,
}

impl Draft {
    /// `target` must be absolute, and no link.
    pub fn new(target: PathBuf) -> io::Result<Self> {
        match nameless::create(folder_of(&target)) {
            Some(file) => Ok(Self {
                usual: file.metadata()?.permissions(),
                file,
                name: None,
                target,
            }),
            None => Self::named(target),
        }
    }

    fn named(target: PathBuf) -> io::Result<Self> {
        let folder = folder_of(&target);
        let mut named = names_to_remove();
        // Anyone may open this one, so it only shows what the umask leaves, and stays empty.
        let probe = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        let usual = probe.as_file().metadata()?.permissions();
        drop(probe);

        let (file, name) = tempfile::NamedTempFile::new_in(folder)?.into_parts();
        named.push(name.to_path_buf());
        Ok(Self {
            file,
            name: Some(name),
            usual,
            target,
        })
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.sync_all()?;
        let permissions = match self.target.metadata() {
            Ok(replaced) => inherit(&self.file, &replaced),
            Err(_) => self.usual,
        };
        // Some file systems have no permissions to set, and refuse even those that a file has.
        if permissions != self.file.metadata()?.permissions() {
            self.file.set_permissions(permissions)?;
        }
        let name = match self.name {
            Some(name) => name,
            None => nameless::link(&self.file, folder_of(&self.target))?,
        };
        Ok(name.persist(&self.target)?)
    }
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

/// While the list is held, a signal waits.
fn names_to_remove() -> MutexGuard<'static, Vec<PathBuf>> {
    static WATCH: Once = Once::new();
    // It fails if a signal is handled or ignored already, as under `nohup`, and that must stay so.
    WATCH.call_once(|| _ = ctrlc::try_set_handler(remove_drafts_and_exit));
    NAMED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove_drafts_and_exit() {
    let named = NAMED.lock().unwrap_or_else(PoisonError::into_inner);
    for name in named.iter() {
        _ = fs::remove_file(name);
    }
    std::process::exit(INTERRUPTED);
}

/// Gives `file` the owner and the group of `replaced` as far as that is allowed, and returns the permissions
/// that let nobody new in.
#[cfg(unix)]
fn inherit(file: &File, replaced: &Metadata) -> Permissions {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    const GROUP: u32 = 0o070;
    const OTHERS: u32 = 0o007;

    let mode = replaced.permissions().mode();
    _ = fchown(file, Some(replaced.uid()), None);
    _ = fchown(file, None, Some(replaced.gid()));
    if file.metadata().is_ok_and(|new| new.gid() == replaced.gid()) {
        return Permissions::from_mode(mode);
    }
    // The members of the new group counted as others before.
    Permissions::from_mode(mode & !GROUP | (mode & OTHERS) << 3)
}

#[cfg(not(unix))]
fn inherit(_: &File, replaced: &Metadata) -> Permissions {
    replaced.permissions()
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};
    use tempfile::TempPath;

    /// A file that can be given a name later, unless the file system has no such files or `/proc` is missing.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        descriptor(&file).exists().then_some(file)
    }

    /// A link cannot replace a file, so this gives a passing name for a rename to follow.
    pub fn link(file: &File, folder: &Path) -> io::Result<TempPath> {
        let link = |name: &Path| {
            Ok(rustix::fs::linkat(
                CWD,
                descriptor(file),
                CWD,
                name,
                AtFlags::SYMLINK_FOLLOW,
            )?)
        };
        Ok(tempfile::Builder::new()
            .make_in(folder, link)?
            .into_temp_path())
    }

    fn descriptor(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<tempfile::TempPath> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The command's own tests reach only the kind of draft that their file system has.
#[cfg(all(test, unix))]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    /// As when the tests run in the background, or under `nohup`.
    fn is_ignored(signal: &str) -> bool {
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} $$")])
            .status()
            .unwrap()
            .success()
    }

    #[test]
    fn a_named_draft_is_private_until_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("out");
        let mut draft = Draft::named(target.clone()).unwrap();
        draft.file().write_all(b"whole").unwrap();
        assert_eq!(mode(draft.name.as_ref().unwrap()), 0o600);
        draft.commit().unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"whole");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

        let plain = folder.path().join("plain");
        fs::write(&plain, "").unwrap();
        assert_eq!(mode(&target), mode(&plain));
    }

    /// It runs itself again, as the process that is stopped.
    #[test]
    fn a_signal_removes_a_named_draft() {
        const TARGET: &str = "TENURE_TEST_DRAFT";
        if let Some(target) = std::env::var_os(TARGET) {
            let _draft = Draft::named(target.into()).unwrap();
            Command::new("sh")
                .args(["-c", "kill -TERM $PPID"])
                .status()
                .unwrap();
            std::thread::sleep(std::time::Duration::from_secs(60));
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let stopped = Command::new(std::env::current_exe().unwrap())
            .arg("a_signal_removes_a_named_draft")
            .env(TARGET, folder.path().join("out"))
            .output()
            .unwrap();
        let left: Vec<_> = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| mode(&entry.unwrap().path()))
            .collect();
        if is_ignored("INT") || is_ignored("HUP") {
            assert_eq!(left, [0o600]);
        } else {
            assert_eq!(
                (stopped.status.code(), left),
                (Some(INTERRUPTED), Vec::new())
            );
        }
    }
}
