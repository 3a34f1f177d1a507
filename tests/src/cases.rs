//! The graphs in `cases/`, with the results that they must give.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use tenure_runtime::{DType, Model, Options, Tensor, backend};

use crate::{Named, views};

/// A graph and its trials.
#[derive(Debug)]
pub struct Case {
    /// Its folder and name, as in `reuse/two_chains`.
    pub name: String,
    /// The graph.
    pub model: Model,
    /// Inputs, each with the outputs that they must give.
    pub trials: Vec<(Named, Named)>,
}

impl Case {
    /// Options that fix each dimension as `inputs` have it.
    pub fn options_for(&self, inputs: &Named) -> Options {
        let symbols =
            backend::symbols_of(self.model.graph(), &views(inputs)).expect("the inputs suit the model");
        symbols
            .into_iter()
            .fold(Options::new(), |options, (symbol, length)| options.dim(symbol.name(), length as u64))
    }
}

/// The path of the graph called `name`.
pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(name).with_extension("onnxtxt")
}

/// The graph called `name`.
pub fn model(name: &str) -> Model {
    Model::load(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// Every case of a folder that has results.
pub fn all(folder: &str) -> Vec<Case> {
    let files = std::fs::read_dir(path(folder).with_extension("")).expect("the folder exists").flatten();
    let mut files: Vec<_> = files
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|it| it == "json"))
        .collect();
    files.sort();
    let case = |file: PathBuf| {
        let name = format!("{folder}/{}", file.file_stem().unwrap_or_default().display());
        let (model, text) = (model(&name), std::fs::read_to_string(file).expect("the file is readable"));
        let trials: Vec<Json> = serde_json::from_str(&text).expect("the file is JSON");
        let trials = trials
            .iter()
            .map(|trial| (tensors(&model, &trial["inputs"]), tensors(&model, &trial["outputs"])))
            .collect();
        Case { name, model, trials }
    };
    files.into_iter().map(case).collect()
}

fn tensors(model: &Model, object: &Json) -> Named {
    let dtype = |name: &str| {
        model.graph().values().find(|value| value.name() == name).expect("the model has it").dtype()
    };
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, json)| (name.clone(), tensor(dtype(name), json)))
        .collect()
}

fn tensor(dtype: DType, json: &Json) -> Tensor {
    let (mut shape, mut level) = (Vec::new(), vec![json]);
    while let Some(row) = level.first().and_then(|first| first.as_array()) {
        shape.push(row.len());
        level = level.iter().filter_map(|row| row.as_array()).flatten().collect();
    }
    if dtype == DType::String {
        return Tensor::from_strings(
            &shape,
            level.iter().filter_map(|text| Some(text.as_str()?.into())).collect(),
        );
    }
    let number = |json: &Json| json.as_f64().unwrap_or(f64::from(json.as_bool() == Some(true)));
    let bytes: Vec<u8> =
        level.iter().flat_map(|json| dtype.encode(number(json)).into_iter().take(dtype.bytes())).collect();
    Tensor::from_bytes(dtype, &shape, &bytes).expect("the rows are of one length")
}
