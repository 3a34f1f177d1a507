//! Reads TensorFlow Lite models into Tenure's graph IR, with TensorFlow Lite Micro's integer arithmetic.
//!
//! ```no_run
//! let bytes = std::fs::read("person_detect.tflite")?;
//! let graph = tenure_tflite::import(&tenure_graph::Data::new(bytes))?;
//! println!("{graph}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Inputs and outputs keep the file's names, layouts and types. Resource variables become states.

#![forbid(unsafe_code)]

mod error;
mod flat;
mod import;
mod layout;
mod node;
mod ops;
mod schema;
mod steps;
mod variables;

use tenure_graph::{Data, Graph};

pub use error::Error;

/// Where a file says what it is, and what a TensorFlow Lite model says there.
const IDENTIFIER_OFFSET: usize = 4;
const IDENTIFIER: [u8; 4] = *b"TFL3";

/// Whether `file` says that it is a TensorFlow Lite model.
pub fn is_model(file: &Data) -> bool {
    let mut found = [0; IDENTIFIER.len()];
    file.len() >= IDENTIFIER_OFFSET + found.len()
        && file.read(IDENTIFIER_OFFSET, &mut found).is_ok()
        && found == IDENTIFIER
}

/// The graph of the model's first subgraph. Its weights are slices of `file`, all of which is in memory during this call.
pub fn import(file: &Data) -> Result<Graph, Error> {
    let _span = tracing::info_span!("import").entered();
    if !is_model(file) {
        return Err(Error::OtherFormat);
    }
    let model = match file.in_memory() {
        Some(bytes) => schema::decode(bytes)?,
        None => schema::decode(&file.to_vec()?)?,
    };
    import::import(&model, file)
}
