//! Where results go: standard output, or a file that is written whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tenure_report::printable;

/// Writes a report, with its colours only on a terminal.
pub(crate) fn deliver_text(path: Option<&Path>, styled: &str) -> Result<()> {
    match path {
        Some(_) => deliver(path, anstream::adapter::strip_str(styled).to_string().as_bytes()),
        None => Ok(anstream::stdout().write_all(styled.as_bytes())?),
    }
}

pub(crate) fn deliver(path: Option<&Path>, bytes: &[u8]) -> Result<()> {
    match path {
        Some(path) => write_file(path, |file| Ok(file.write_all(bytes)?)),
        // Data is written as it is, except where a terminal would act on a name in it.
        None if std::io::stdout().is_terminal() => {
            let text = String::from_utf8_lossy(bytes);
            Ok(text.lines().try_for_each(|line| writeln!(std::io::stdout(), "{}", printable(line)))?)
        }
        None => Ok(std::io::stdout().write_all(bytes)?),
    }
}

/// Lets `write` fill a file beside `path`, which then takes its place.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered)?;
        Ok(buffered.flush()?)
    };
    replace(path, fill).with_context(|| format!("cannot write `{}`", path.display()))
}

fn replace(path: &Path, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let existing = fs::metadata(path).ok();
    // A pipe or a device must be written to, not replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(&File::create(path)?);
    }
    let path = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    // `File::create_new` gives the permissions that a new file usually has.
    let draft =
        tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |draft| File::create_new(draft))?;
    fill(draft.as_file())?;
    existing.map_or(Ok(()), |existing| draft.as_file().set_permissions(existing.permissions()))?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map(drop).map_err(|error| error.error.into())
}
