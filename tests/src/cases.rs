//! The graphs in `cases/`, with the results that they must give.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use tenure_runtime::{Backend, Compiled, DType, Model, Options, Size, Tensor, backend};

use crate::{Named, assert_close, assert_same, run_with_states, views};

/// A graph and its trials.
#[derive(Debug)]
pub struct Case {
    /// Its folder and name, as in `reuse/two_chains`.
    pub name: String,
    /// As its `.onnxtxt` file has it, with every dimension still free.
    pub model: Model,
    /// The runs that its JSON file lists.
    pub trials: Vec<Trial>,
}

/// One run of a case.
#[derive(Debug)]
pub struct Trial {
    /// The inputs, by name.
    pub inputs: Named,
    /// The outputs that they must give.
    pub expected: Named,
    /// What the trial's command line says, with every other dimension fixed as the inputs have it.
    pub options: Options,
    /// Keys of the JSON report, each with the most that it may be.
    at_most: Vec<(String, u64)>,
    /// How far the outputs may differ. Without it, every bit must match.
    tolerance: Option<f32>,
}

impl Trial {
    /// Drops the limit on one figure, for a back end that does not promise it.
    pub fn lift_limit(&mut self, key: &str) {
        self.at_most.retain(|(own, _)| own != key);
    }

    /// Runs in a new session, and panics unless the outputs are right and the figures within their limits.
    #[track_caller]
    pub fn check<B: Backend>(&self, compiled: &Compiled<B>, context: &str) {
        let mut session = compiled
            .session()
            .unwrap_or_else(|error| panic!("{context}: {error}"));
        session.poison_dead_bytes(true);
        let mut found = run_with_states(&mut session, &self.inputs)
            .unwrap_or_else(|error| panic!("{context}: {error}"));
        assert_eq!(
            (session.counted().live, session.counted().live_bytes),
            (0, 0),
            "{context}"
        );

        // As the expected ones are.
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        match self.tolerance {
            Some(tolerance) => assert_close(&found, &self.expected, tolerance, context),
            None => assert_same(&found, &self.expected, context),
        }

        for (key, most) in &self.at_most {
            let figure = match key.as_str() {
                "dynamic_peak_bytes" => session.counted().peak_bytes,
                "state_bytes" => compiled.plan().state_bytes(),
                "weight_bytes" => compiled.plan().weight_bytes(),
                _ => panic!("{context}: no figure is called `{key}`"),
            };
            assert!(
                figure <= *most,
                "{context}: `{key}` is {figure}, past {most}"
            );
        }
    }
}

/// The path of the graph called `name`.
pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("cases")
        .join(name)
        .with_extension("onnxtxt")
}

/// Loads a case such as `reuse/two_chains`, or panics.
pub fn model(name: &str) -> Model {
    Model::load(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// Every case that has results, in the order of their names.
pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for folder in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("cases")) {
        for file in entries(&folder) {
            if file
                .extension()
                .is_some_and(|extension| extension == "json")
            {
                let folder = folder.file_name().unwrap_or_default().display();
                let name = format!(
                    "{folder}/{}",
                    file.file_stem().unwrap_or_default().display()
                );
                cases.push(case(name, &file));
            }
        }
    }
    cases
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = std::fs::read_dir(folder).expect("the folder exists");
    let mut paths: Vec<_> = listing
        .map(|entry| entry.expect("the folder is readable").path())
        .collect();
    paths.sort();
    paths
}

fn case(name: String, file: &Path) -> Case {
    let model = model(&name);
    let text = std::fs::read_to_string(file).expect("the file is readable");
    let trials: Vec<Json> = serde_json::from_str(&text).expect("the file is JSON");
    let trials = trials
        .iter()
        .map(|json| trial(&name, &model, json))
        .collect();
    Case {
        name,
        model,
        trials,
    }
}

fn trial(name: &str, model: &Model, json: &Json) -> Trial {
    let inputs = tensors(model, &json["inputs"]);
    let mut options = options(&json["options"]);
    let symbols =
        backend::symbols_of(model.graph(), &views(&inputs)).expect("the inputs suit the model");
    for (symbol, length) in symbols {
        if !options
            .rewrite
            .dims
            .iter()
            .any(|(name, _)| name == symbol.name())
        {
            options = options.dim(symbol.name(), length as u64);
        }
    }
    let mut at_most = Vec::new();
    for (key, most) in json["at_most"].as_object().into_iter().flatten() {
        at_most.push((
            key.clone(),
            most.as_u64().expect("a limit is a whole number"),
        ));
    }
    let mut expected = tensors(model, &json["outputs"]);
    expected.sort_by(|(a, _), (b, _)| a.cmp(b));
    let is_single = expected
        .iter()
        .all(|(_, tensor)| tensor.view().dtype() == DType::F32);
    let tolerance = match name {
        // The expected 0.500004 has the rounding of a sum of 4,096 terms in it. The exact result is 0.5.
        "tiling/constant_mask_blowup" => Some(1e-5),
        // Some of these are given to six places.
        _ if name.starts_with("recurrent/") || name.starts_with("optimised/") => Some(1e-5),
        _ if is_single && name.starts_with("numbers/") => Some(2e-6),
        _ => None,
    };
    Trial {
        inputs,
        expected,
        options,
        at_most,
        tolerance,
    }
}

fn options(words: &Json) -> Options {
    let words: Vec<&str> = words
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Json::as_str)
        .collect();
    let mut options = Options::new();
    for pair in words.chunks(2) {
        options = match *pair {
            ["--max", bound] => {
                let (name, most) = bound.split_once('=').expect("a bound is NAME=N");
                options.max(name, most.parse().expect("a bound is a number"))
            }
            ["--state", pair] => {
                let (input, output) = pair.split_once('=').expect("a state is INPUT=OUTPUT");
                options.state(input, output)
            }
            ["--budget", size] => {
                options.budget(size.parse::<Size>().expect("a budget is a size").0)
            }
            _ => panic!("no case may use the option {pair:?}"),
        };
    }
    options
}

fn tensors(model: &Model, object: &Json) -> Named {
    let mut tensors = Named::new();
    for (name, json) in object.as_object().into_iter().flatten() {
        let value = model.graph().values().find(|value| value.name() == name);
        let dtype = value.expect("the model has it").dtype();
        tensors.push((name.clone(), tensor(dtype, json)));
    }
    tensors
}

fn tensor(dtype: DType, json: &Json) -> Tensor {
    // Each level of nesting gives one dimension, and the last level is the elements.
    let mut shape = Vec::new();
    let mut level = vec![json];
    while let Some(row) = level.first().and_then(|first| first.as_array()) {
        shape.push(row.len());
        level = level
            .iter()
            .filter_map(|row| row.as_array())
            .flatten()
            .collect();
    }
    if dtype == DType::String {
        return Tensor::from_strings(
            &shape,
            level
                .iter()
                .filter_map(|text| Some(text.as_str()?.into()))
                .collect(),
        );
    }

    let mut bytes = Vec::new();
    for element in level {
        let truth = element.as_bool() == Some(true);
        let number = element.as_f64().unwrap_or(truth.into());
        bytes.extend(&dtype.encode(number)[..dtype.bytes()]);
    }
    Tensor::from_bytes(dtype, &shape, &bytes).expect("the rows are of one length")
}
