//! Names the files that are most often mistaken for a model.

use tenure_graph::{Data, ReadError};

pub(crate) const LFS_POINTER: &str = "a Git LFS pointer; `git lfs pull` fetches the real file";

/// More than a Git LFS pointer has, and enough to tell any format by.
const HEAD_BYTES: usize = 1024;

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
pub(super) fn recognise(file: &Data) -> Option<&'static str> {
    const SIGNATURES: [(usize, &[u8], &str); 12] = [
        (
            0,
            b"PK\x03\x04",
            "a zip archive, such as a PyTorch or Keras checkpoint",
        ),
        (0, b"GGUF", "a GGUF file"),
        (0, b"\x89HDF", "an HDF5 file, such as a Keras checkpoint"),
        (0, b"\x93NUMPY", "a NumPy array"),
        (0, b"\x1f\x8b", "a gzip archive"),
        (
            0,
            b"\x80\x02",
            "a Python pickle, such as a PyTorch checkpoint",
        ),
        (
            0,
            b"\x80\x04",
            "a Python pickle, such as a PyTorch checkpoint",
        ),
        (0, b"<!", "a web page"),
        (0, b"<html", "a web page"),
        (4, b"TFL3", "a TensorFlow Lite model"),
        (4, b"ORTM", "a model in ONNX Runtime's own format"),
        (
            6,
            b"\0\0{\"",
            "a safetensors file, which has weights but no graph",
        ),
    ];
    let bytes = head(file).ok()?;
    let has = |at: usize, signature| {
        bytes
            .get(at..)
            .is_some_and(|rest| rest.starts_with(signature))
    };
    let is_text = || {
        bytes
            .iter()
            .take(256)
            .all(|&byte| byte >= b' ' || byte.is_ascii_whitespace())
    };
    match SIGNATURES
        .iter()
        .find(|(at, signature, _)| has(*at, signature))
    {
        Some((.., format)) => Some(format),
        None if bytes.is_empty() => Some("an empty file"),
        None if is_lfs_pointer(&bytes) => Some(LFS_POINTER),
        None => is_text().then_some("text; a model in ONNX's text syntax must be named `.onnxtxt`"),
    }
}
