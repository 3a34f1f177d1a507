//! Files that are read at positions, and that notice when they are written to.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tenure_graph::{Data, ReadError, Reader};

/// A model may keep each weight in a file of its own, and some systems allow a process only 256 open files.
const MAX_HELD_FILES: usize = 128;

/// File times advance in ticks of at most this, so a write soon after another may leave them as they are.
const CLOCK_TICK: Duration = Duration::from_millis(20);

static HELD_FILES: AtomicUsize = AtomicUsize::new(0);

/// Makes the data of the file at a path.
pub(crate) type Opener = fn(&Path) -> io::Result<Data>;

/// The bytes of a regular file, none of which are read yet.
pub(crate) fn open(path: &Path) -> io::Result<Data> {
    let file = open_regular(path)?;
    let mut opened = file.metadata()?;
    if let Some(rest) = rest_of_tick(&opened) {
        std::thread::sleep(rest);
        opened = file.metadata()?;
    }
    let size = usize::try_from(opened.len()).map_err(io::Error::other)?;
    let path = std::path::absolute(path)?;
    Ok(Data::from_reader(Arc::new(Watched {
        path,
        opened,
        size,
        held: Held::new(file),
    })))
}

pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    // Opening a pipe could wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// How long it is until a write is sure to change the file's time.
fn rest_of_tick(metadata: &Metadata) -> Option<Duration> {
    let age = SystemTime::now()
        .duration_since(metadata.modified().ok()?)
        .ok()?;
    CLOCK_TICK.checked_sub(age)
}

/// An open file, which stays the same file whatever becomes of its path.
struct Held(File);

impl Held {
    /// `None` if too many are held already.
    fn new(file: File) -> Option<Self> {
        let held = Self(file);
        // One too many is counted as well, and uncounted as it drops.
        let others = HELD_FILES.fetch_add(1, Relaxed);
        (others < MAX_HELD_FILES).then_some(held)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD_FILES.fetch_sub(1, Relaxed);
    }
}

struct Watched {
    path: PathBuf,
    /// As it was when the file was opened.
    opened: Metadata,
    size: usize,
    /// Without it, each read opens the path again.
    held: Option<Held>,
}

impl Watched {
    fn require_unchanged(&self, file: &File) -> Result<(), ReadError> {
        let now = file.metadata().map_err(|error| self.failure(&error))?;
        let is_alike =
            now.len() == self.opened.len() && now.modified().ok() == self.opened.modified().ok();
        if is_alike && !self.hides_a_write(&now) {
            Ok(())
        } else {
            Err(self.changed())
        }
    }

    /// Whether the file is another, or was written to by a program that then set its time back, as `cp -p` does.
    /// That shows in the time of its last change of status, if nothing else explains that time.
    #[cfg(unix)]
    fn hides_a_write(&self, now: &Metadata) -> bool {
        use std::os::unix::fs::MetadataExt;
        let identity = |file: &Metadata| (file.dev(), file.ino());
        let status_time = |file: &Metadata| (file.ctime(), file.ctime_nsec());
        let status = |file: &Metadata| (file.nlink(), file.mode(), file.uid(), file.gid());
        if identity(now) != identity(&self.opened) {
            return true;
        }
        if status_time(now) == status_time(&self.opened) || status(now) != status(&self.opened) {
            return false;
        }
        // Moving the file away changes that time too, and does no harm.
        fs::metadata(&self.path).is_ok_and(|at_path| identity(&at_path) == identity(now))
    }

    #[cfg(not(unix))]
    fn hides_a_write(&self, now: &Metadata) -> bool {
        now.created().ok() != self.opened.created().ok()
    }

    fn changed(&self) -> ReadError {
        ReadError::Changed {
            path: self.path.clone(),
        }
    }

    fn failure(&self, error: &io::Error) -> ReadError {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => self.changed(),
            _ => ReadError::Io {
                path: self.path.clone(),
                reason: error.to_string(),
            },
        }
    }
}

impl Reader for Watched {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError> {
        if let Some(Held(file)) = &self.held {
            return read_at(file, start as u64, into).map_err(|error| self.failure(&error));
        }
        let file = open_regular(&self.path).map_err(|error| self.failure(&error))?;
        read_at(&file, start as u64, into).map_err(|error| self.failure(&error))?;
        self.require_unchanged(&file)
    }

    /// A write changes the file's time before its bytes, so looking after the reads misses none.
    fn confirm(&self) -> Result<(), ReadError> {
        match &self.held {
            Some(Held(file)) => self.require_unchanged(file),
            // Each read has checked for itself.
            None => Ok(()),
        }
    }
}

#[cfg(unix)]
fn read_at(file: &File, start: u64, into: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, start)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, start: u64, into: &mut [u8]) -> io::Result<()> {
    use std::io::{Read, Seek};
    // Threads share the file's position.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    file.seek(io::SeekFrom::Start(start))?;
    file.read_exact(into)
}
