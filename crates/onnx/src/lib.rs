//! Reads ONNX models, binary and text, into a [`Graph`].
//!
//! ```
//! let graph = tenure_onnx::from_text(
//!     r#"<ir_version: 10, opset_import: ["" : 21]>
//!     flatten (float[batch, 3, 4] x) => (float[?, ?] y) <int64[2] shape = {0, -1}> {
//!       y = Reshape(x, shape)
//!     }"#,
//! )?;
//! let y = graph.value(graph.outputs()[0].value);
//! assert_eq!(y.tensor_type().to_string(), "f32[batch, 12]");
//! # Ok::<(), tenure_onnx::Error>(())
//! ```
//!
//! Both formats are read into one syntax tree, which is then spelled out in the few operators of the IR.
//! Shapes come from the operators' own rules. Those that a file states count only for its inputs and for
//! unknown operators, which become [`Opaque`](tenure_graph::ops::Opaque) and so can be planned.

mod binary;
mod buffer;
mod cost;
mod error;
mod external;
mod file;
mod fingerprint;
mod formats;
mod frame;
mod hub;
mod import;
mod leaves;
pub mod limits;
mod mapped;
mod model_file;
mod nibbles;
mod ops;
mod opset;
mod reader;
mod settings;
mod syntax;
mod text;

use std::path::Path;

use tenure_graph::{Data, Graph};

pub use error::Error;
pub use model_file::ModelFile;
pub use ops::{Operator, operators};
pub use opset::NEWEST_OPSET;

use error::Result;
use syntax::Arenas;

/// Reads a model from a file: text if its name ends in `.onnxtxt`, else binary.
///
/// The weights stay in their files until they are compiled, as [`ModelFile::open`] describes.
pub fn load(path: impl AsRef<Path>) -> Result<Graph> {
    load_with(path, &[])
}

/// As [`load`], with these dimensions fixed from the start. Only a [guessed](Graph::is_guessed) graph needs that.
pub fn load_with(path: impl AsRef<Path>, dims: &[(&str, i64)]) -> Result<Graph> {
    ModelFile::open(path)?.import(dims)
}

/// Reads a model in ONNX's text syntax. It cannot have external data.
pub fn from_text(text: &str) -> Result<Graph> {
    let _span = tracing::info_span!("import").entered();
    let arenas = Arenas::default();
    let model = text::parse(text, &arenas)?;
    import::import(&model, None, &[], &[])
}

/// Reads a binary model, whose weights stay in `bytes`. It cannot have external data.
pub fn from_bytes(bytes: Vec<u8>) -> Result<Graph> {
    let _span = tracing::info_span!("import").entered();
    let arenas = Arenas::default();
    let model = binary::decode(&Data::new(bytes), &arenas)?;
    import::import(&model, None, &[], &[])
}
