//! Names the files that are most often mistaken for a model.

use tenure_graph::{Data, ReadError};

pub(crate) const LFS_POINTER: &str = "a Git LFS pointer; `git lfs pull` fetches the real file";

/// More than a Git LFS pointer has, and enough to tell any format by.
const HEAD_BYTES: usize = 1024;

const PICKLE: &str = "a Python pickle, such as a PyTorch checkpoint";

/// The bytes that the files of a format have at an offset.
struct Signature {
    offset: usize,
    bytes: &'static [u8],
    format: &'static str,
}

impl Signature {
    const fn new(offset: usize, bytes: &'static [u8], format: &'static str) -> Self {
        Self {
            offset,
            bytes,
            format,
        }
    }
}

#[rustfmt::skip]
const SIGNATURES: [Signature; 12] = [
    Signature::new(0, b"PK\x03\x04", "a zip archive, such as a PyTorch or Keras checkpoint"),
    Signature::new(0, b"GGUF", "a GGUF file"),
    Signature::new(0, b"\x89HDF", "an HDF5 file, such as a Keras checkpoint"),
    Signature::new(0, b"\x93NUMPY", "a NumPy array"),
    Signature::new(0, b"\x1f\x8b", "a gzip archive"),
    Signature::new(0, b"\x80\x02", PICKLE),
    Signature::new(0, b"\x80\x04", PICKLE),
    Signature::new(0, b"<!", "a web page"),
    Signature::new(0, b"<html", "a web page"),
    Signature::new(4, b"TFL3", "a TensorFlow Lite model"),
    Signature::new(4, b"ORTM", "a model in ONNX Runtime's own format"),
    Signature::new(6, b"\0\0{\"", "a safetensors file, which has weights but no graph"),
];

/// The first bytes of `file`, as many as tell what it is.
pub(crate) fn head(file: &Data) -> Result<Vec<u8>, ReadError> {
    let mut bytes = vec![0; HEAD_BYTES.min(file.len())];
    file.read(0, &mut bytes)?;
    Ok(bytes)
}

pub(crate) fn is_lfs_pointer(bytes: &[u8]) -> bool {
    bytes.len() < HEAD_BYTES && bytes.starts_with(b"version https://git-lfs")
}

/// What a file that did not decode seems to be.
pub(crate) fn recognise(file: &Data) -> Option<&'static str> {
    let bytes = head(file).ok()?;
    for signature in &SIGNATURES {
        let rest = bytes.get(signature.offset..).unwrap_or_default();
        if rest.starts_with(signature.bytes) {
            return Some(signature.format);
        }
    }
    if bytes.is_empty() {
        Some("an empty file")
    } else if is_lfs_pointer(&bytes) {
        Some(LFS_POINTER)
    } else if is_text(&bytes) {
        Some("text; a model in ONNX's text syntax must be named `.onnxtxt`")
    } else {
        None
    }
}

fn is_text(head: &[u8]) -> bool {
    head.iter()
        .take(256)
        .all(|&byte| byte >= b' ' || byte.is_ascii_whitespace())
}
