//! Writes arrays that `numpy.load` reads.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tenure_runtime::TensorView;
use zip::write::SimpleFileOptions;

/// Writes the tensors under their names. The file appears whole, or not at all.
pub fn write(path: &Path, tensors: &[(&str, TensorView<'_>)]) -> Result<()> {
    crate::output::write_file(path, |file| {
        let mut archive = zip::ZipWriter::new_stream(file);
        for (name, tensor) in tensors {
            ensure!(!name.contains('\0'), "NumPy would cut the name `{name}` short");
            let (code, data) = encode(tensor).with_context(|| format!("array `{name}`"))?;
            let is_large = data.len() as u64 > u64::from(u32::MAX / 2);
            let options = SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Stored)
                .large_file(is_large);
            archive.start_file(format!("{name}.npy"), options)?;
            archive.write_all(&header(&code, tensor.shape()))?;
            archive.write_all(&data)?;
        }
        archive.finish()?;
        Ok(())
    })
}

/// NumPy's code for the elements, and their bytes.
fn encode<'a>(tensor: &TensorView<'a>) -> Result<(String, Cow<'a, [u8]>)> {
    if let Some(strings) = tensor.as_strings() {
        ensure!(
            !strings.iter().any(|text| text.ends_with('\0')),
            "NumPy would drop the zero that ends one of its strings"
        );
        let width = strings.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
        let points = strings.iter().flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(width));
        return Ok((format!("U{width}"), points.flat_map(|point| u32::from(point).to_le_bytes()).collect()));
    }
    let code =
        super::CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype()).map(|(_, code)| code.to_string());
    code.zip(tensor.as_bytes().map(Cow::from))
        .with_context(|| format!("NumPy has no type for {}", tensor.dtype()))
}

fn header(code: &str, shape: &[usize]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let lengths: String = shape.iter().map(|length| format!("{length},")).collect();
    let fields = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({lengths})}}");
    // The data starts at a multiple of 64, after the magic, two bytes of length, the fields and a newline.
    let width = (MAGIC.len() + 2 + fields.len() + 1).next_multiple_of(64) - MAGIC.len() - 3;
    [MAGIC, &(width as u16 + 1).to_le_bytes(), format!("{fields:width$}\n").as_bytes()].concat()
}
