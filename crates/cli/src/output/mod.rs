//! Where results go: a standard stream, or a file that is written whole or not at all.

mod destination;
mod draft;
mod identity;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tenure_report::printable;

use crate::failure::WrongCall;
use destination::Destination;
use draft::Draft;

/// Writes a report, with its colours only on a terminal.
pub(crate) fn deliver_text(path: Option<&Path>, styled: &str) -> Result<()> {
    match path {
        Some(_) => deliver(
            path,
            anstream::adapter::strip_str(styled).to_string().as_bytes(),
        ),
        None => Ok(anstream::stdout().write_all(styled.as_bytes())?),
    }
}

pub(crate) fn deliver(path: Option<&Path>, bytes: &[u8]) -> Result<()> {
    match path {
        Some(path) => write_file(path, |file| Ok(file.write_all(bytes)?)),
        // Data is written as it is, except where a terminal would act on a name in it.
        None if io::stdout().is_terminal() => {
            let text = String::from_utf8_lossy(bytes);
            for line in text.lines() {
                writeln!(io::stdout(), "{}", printable(line))?;
            }
            Ok(())
        }
        None => Ok(io::stdout().write_all(bytes)?),
    }
}

/// Lets `write` fill an [`Output`].
pub(crate) fn write_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let fill = || {
        let mut output = Output::open(path)?;
        write(&mut output)?;
        anyhow::Ok(output.commit()?)
    };
    fill().with_context(|| cannot_write(path))
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}

/// Whether what is written to `path` would mix with standard output.
pub(crate) fn is_standard_output(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::StandardOutput))
}

/// Refuses an `output` that is one of the files that the command reads, under any name.
pub(crate) fn protect(
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
    output: Option<&Path>,
) -> Result<()> {
    // A terminal or a pipe may well serve both ways, and loses nothing by it.
    let Some(output) = output.filter(|output| output.is_file()) else {
        return Ok(());
    };
    for source in sources {
        ensure!(
            !identity::is_same_file(source.as_ref(), output),
            WrongCall(format!(
                "writing `{}` would destroy `{}`, which this command reads; name another file",
                output.display(),
                source.as_ref().display()
            ))
        );
    }
    Ok(())
}

/// A result on its way to a path. A file there stays as it was until [`Output::commit`].
pub(crate) struct Output {
    sink: BufWriter<Sink>,
    /// After a failure it swallows what is written: an archive ends itself when it is dropped, and would
    /// print a second error.
    has_failed: bool,
}

enum Sink {
    StandardOutput(io::Stdout),
    StandardError(io::Stderr),
    Stream(File),
    Draft(Draft),
}

impl Output {
    pub fn open(path: &Path) -> io::Result<Self> {
        let sink = match Destination::of(path)? {
            Destination::StandardOutput => Sink::StandardOutput(io::stdout()),
            Destination::StandardError => Sink::StandardError(io::stderr()),
            Destination::Stream => Sink::Stream(File::options().write(true).open(path)?),
            Destination::OpenFile => Sink::Stream(File::options().append(true).open(path)?),
            Destination::File(path) => Sink::Draft(Draft::new(path)?),
        };
        Ok(Self {
            sink: BufWriter::new(sink),
            has_failed: false,
        })
    }

    pub fn commit(mut self) -> io::Result<()> {
        if self.has_failed {
            return Err(io::Error::other("a part of it was not written"));
        }
        self.flush()?;
        match self.sink.into_inner()? {
            Sink::Draft(draft) => draft.commit(),
            _ => Ok(()),
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.has_failed {
            self.sink
                .write_all(bytes)
                .inspect_err(|_| self.has_failed = true)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.has_failed {
            return Ok(());
        }
        self.sink.flush().inspect_err(|_| self.has_failed = true)
    }
}

impl Sink {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::StandardOutput(stream) => stream,
            Self::StandardError(stream) => stream,
            Self::Stream(file) => file,
            Self::Draft(draft) => draft.file(),
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
