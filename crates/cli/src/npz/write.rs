//! Writes arrays that `numpy.load` reads.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tenure_runtime::{DType, TensorView};
use zip::ZipWriter;
use zip::write::{SimpleFileOptions, StreamWriter};

use super::CHARACTER_BYTES;
use crate::output::{Output, cannot_write};
use crate::results::Results;

/// Writes the tensors under their names. The file appears whole, or not at all.
pub fn write(path: &Path, tensors: &[(&str, TensorView<'_>)]) -> Result<()> {
    let mut writer = Writer::open(path)?;
    for (name, tensor) in tensors {
        writer.add(name, tensor)?;
    }
    writer.commit()
}

/// An archive that grows by one array after another.
pub(crate) struct Writer<'a> {
    path: &'a Path,
    archive: ZipWriter<StreamWriter<Output>>,
}

impl<'a> Writer<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let output = Output::open(path).with_context(|| cannot_write(path))?;
        Ok(Self {
            path,
            archive: ZipWriter::new_stream(output),
        })
    }

    pub fn commit(self) -> Result<()> {
        let context = || cannot_write(self.path);
        let stream = self
            .archive
            .finish()
            .map_err(unwrapped)
            .with_context(context)?;
        stream.into_inner().commit().with_context(context)
    }

    /// Starts an array whose elements have NumPy's `code`, and take `width` bytes each.
    fn start(&mut self, name: &str, code: &str, width: usize, shape: &[usize]) -> Result<()> {
        ensure!(!name.contains('\0'), "NumPy would cut its name short");
        let bytes = shape.iter().fold(width as u64, |bytes, &length| {
            bytes.saturating_mul(length as u64)
        });
        let options = SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .large_file(bytes > u64::from(u32::MAX / 2));
        self.archive
            .start_file(format!("{name}.npy"), options)
            .map_err(unwrapped)?;
        Ok(self.archive.write_all(&header(code, shape))?)
    }

    fn start_plain(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<()> {
        let known = super::CODES.iter().find(|(known, _)| *known == dtype);
        let (_, code) = known.with_context(|| format!("NumPy has no type for {dtype}"))?;
        self.start(name, code, dtype.bytes(), shape)
    }

    fn write_strings(&mut self, name: &str, shape: &[usize], strings: &[String]) -> Result<()> {
        const BATCH_BYTES: usize = 1 << 16;
        ensure!(
            !strings.iter().any(|text| text.ends_with('\0')),
            "NumPy would drop the zero that ends one of its strings"
        );
        let length = strings
            .iter()
            .map(|text| text.chars().count())
            .max()
            .unwrap_or(0)
            .max(1);
        self.start(name, &format!("U{length}"), length * CHARACTER_BYTES, shape)?;

        // Padded to the longest, the strings can take far more than they do in memory.
        let mut batch = Vec::with_capacity(BATCH_BYTES);
        for text in strings {
            for character in text.chars().chain(std::iter::repeat('\0')).take(length) {
                batch.extend(u32::from(character).to_le_bytes());
                if batch.len() == BATCH_BYTES {
                    self.archive.write_all(&batch)?;
                    batch.clear();
                }
            }
        }
        Ok(self.archive.write_all(&batch)?)
    }

    fn in_array(&self, name: &str) -> String {
        format!("{}: array `{name}`", cannot_write(self.path))
    }
}

impl Results for Writer<'_> {
    fn begin(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<()> {
        self.start_plain(name, dtype, shape)
            .with_context(|| self.in_array(name))
    }

    fn extend(&mut self, elements: &[u8]) -> Result<()> {
        self.archive
            .write_all(elements)
            .with_context(|| cannot_write(self.path))
    }

    fn add_strings(&mut self, name: &str, shape: &[usize], strings: &[String]) -> Result<()> {
        self.write_strings(name, shape, strings)
            .with_context(|| self.in_array(name))
    }
}

/// Keeps an I/O error as one, so that a closed pipe can be told.
fn unwrapped(error: zip::result::ZipError) -> anyhow::Error {
    match error {
        zip::result::ZipError::Io(cause) => cause.into(),
        other => other.into(),
    }
}

fn header(code: &str, shape: &[usize]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let lengths: String = shape.iter().map(|length| format!("{length},")).collect();
    let fields = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({lengths})}}");
    // The data starts at a multiple of 64, after the magic, two bytes of length, the fields and a newline.
    let width = (MAGIC.len() + 2 + fields.len() + 1).next_multiple_of(64) - MAGIC.len() - 3;
    [
        MAGIC,
        &(width as u16 + 1).to_le_bytes(),
        format!("{fields:width$}\n").as_bytes(),
    ]
    .concat()
}
