//! Runs one case, in the form that `cases.py` describes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use tenure_runtime::graph::lowering::RUN_COUNTER;
use tenure_runtime::graph::{Constant, Value};
use tenure_runtime::{Backend, DType, Model, Options, Reuse, Tensor, TensorView};

pub enum Verdict {
    Passed,
    /// Past the case's tolerance, which is about one rounding of a half, but within two.
    Near(anyhow::Error),
    /// The expected values are one draw of NumPy's generator, so only types and shapes can be compared.
    Random,
    Refused(anyhow::Error),
    Wrong(anyhow::Error),
    Panicked,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |reason: &anyhow::Error| format!("{reason:#}").replace('\n', "");
        match self {
            Self::Passed => write!(f, "passed"),
            Self::Near(reason) => write!(f, "near\t{}", line(reason)),
            Self::Random => write!(f, "random"),
            Self::Refused(reason) => write!(f, "refused\t{}", line(reason)),
            Self::Wrong(reason) => write!(f, "WRONG\t{}", line(reason)),
            Self::Panicked => write!(f, "PANICKED"),
        }
    }
}

fn refused(reason: impl Into<anyhow::Error>) -> Verdict {
    Verdict::Refused(reason.into())
}

pub fn judge(folder: &Path, backend: &impl Backend) -> Verdict {
    match catch_unwind(AssertUnwindSafe(|| check(folder, backend))) {
        Ok(Ok(())) => Verdict::Passed,
        Ok(Err(verdict)) => verdict,
        Err(_) => Verdict::Panicked,
    }
}

/// Each run is made for its exact shapes in the fewest bytes, and again under looser bounds if it has symbols.
fn check(folder: &Path, backend: &impl Backend) -> Result<(), Verdict> {
    let model = Model::load(folder.join("model.onnx")).map_err(refused)?;
    let names: Vec<_> = model.graph().inputs().map(Value::name).collect();
    let mut near = Ok(());
    for run in Run::all_in(folder).map_err(Verdict::Wrong)? {
        let inputs: Vec<_> = names
            .iter()
            .copied()
            .zip(run.inputs.iter().map(Tensor::view))
            .collect();
        let mut exact = Options::new().reuse(Reuse::Tight);
        let mut bounded = Options::new();
        for (port, (_, tensor)) in model.graph().inputs().zip(&inputs) {
            for (dim, &length) in port.shape().iter().zip(tensor.shape()) {
                if let Some(symbol) = dim.as_symbol() {
                    exact = exact.dim(symbol.name(), length as u64);
                    bounded = bounded.max(symbol.name(), length as u64 + 3);
                }
            }
        }
        let mut plans = vec![("exact", exact)];
        if !bounded.rewrite.dims.is_empty() {
            plans.push(("bounded", bounded));
        }

        for (plan, options) in plans {
            let compiled = model.compile(backend.clone(), &options).map_err(refused)?;
            let mut session = compiled.session().map_err(refused)?;
            session.poison_dead_bytes(true);
            let outputs = session.run(&inputs).map_err(refused)?;

            let mut found = Vec::new();
            for name in outputs.names() {
                let view = outputs
                    .get(name)
                    .map_err(|error| Verdict::Wrong(error.into()))?;
                found.push((name, view));
            }
            if model.graph().find_state_before(RUN_COUNTER).is_some() {
                run.compare_types(&found).map_err(Verdict::Wrong)?;
                return Err(Verdict::Random);
            }
            run.compare_all(&found, plan, 2.0 / 1024.0)
                .map_err(Verdict::Wrong)?;
            near = near.and(run.compare_all(&found, plan, 0.0));
        }
    }
    near.map_err(Verdict::Near)
}

struct Run {
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    relative: f64,
    absolute: f64,
}

impl Run {
    fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let tolerance = fs::read_to_string(folder.join("tolerance"))?;
        let (relative, absolute) = tolerance
            .split_once(' ')
            .context("a tolerance is two numbers")?;

        let mut runs = Vec::new();
        loop {
            let path = folder.join(format!("data_{}.onnx", runs.len()));
            if !path.exists() {
                break;
            }
            let data = Model::load(path)?;
            runs.push(Self {
                inputs: tensors(&data, "input")?,
                outputs: tensors(&data, "output")?,
                relative: relative.parse()?,
                absolute: absolute.parse()?,
            });
        }
        ensure!(!runs.is_empty(), "the case has no data");
        Ok(runs)
    }

    fn compare_types(&self, found: &[(&str, TensorView<'_>)]) -> Result<()> {
        ensure!(
            found.len() == self.outputs.len(),
            "the number of outputs differs"
        );
        for ((name, found), expected) in found.iter().zip(&self.outputs) {
            let expected = expected.view();
            let own = format!("{}{:?}", found.dtype(), found.shape());
            let other = format!("{}{:?}", expected.dtype(), expected.shape());
            ensure!(own == other, "`{name}` is {own}, not {other}");
        }
        Ok(())
    }

    fn compare_all(&self, found: &[(&str, TensorView<'_>)], plan: &str, halves: f64) -> Result<()> {
        self.compare_types(found)?;
        for ((name, found), expected) in found.iter().zip(&self.outputs) {
            self.compare(found, &expected.view(), halves)
                .with_context(|| format!("`{name}` under the {plan} plan"))?;
        }
        Ok(())
    }

    /// `halves` is the least relative error that `f16` is allowed.
    fn compare(
        &self,
        found: &TensorView<'_>,
        expected: &TensorView<'_>,
        halves: f64,
    ) -> Result<()> {
        let dtype = found.dtype();
        let Some((found, expected)) = found.as_bytes().zip(expected.as_bytes()) else {
            ensure!(
                found.as_strings() == expected.as_strings(),
                "the strings differ"
            );
            return Ok(());
        };
        let relative = self.relative.max(match dtype {
            // As in ONNX's own runner: the cases' tolerance is finer than a bfloat16.
            DType::BF16 => 2.0 / 128.0,
            DType::F16 => halves,
            _ => 0.0,
        });
        for (at, (found, expected)) in found
            .chunks(dtype.bytes())
            .zip(expected.chunks(dtype.bytes()))
            .enumerate()
        {
            if let Some((found, expected)) = dtype.read_float(found).zip(dtype.read_float(expected))
            {
                let is_near = expected.is_finite()
                    && (found - expected).abs() <= self.absolute + relative * expected.abs();
                let is_same = found == expected || found.is_nan() && expected.is_nan();
                ensure!(
                    is_near || is_same,
                    "element {at} is {found}, not {expected}"
                );
            } else if found != expected {
                bail!(
                    "element {at} is {:?}, not {:?}",
                    dtype.read_integer(found),
                    dtype.read_integer(expected)
                );
            }
        }
        Ok(())
    }
}

/// The results of `data` whose names begin with `prefix`.
fn tensors(data: &Model, prefix: &str) -> Result<Vec<Tensor>> {
    let results = data.graph().results();
    results
        .filter(|result| result.name().starts_with(prefix))
        .map(tensor)
        .collect()
}

fn tensor(weight: Value<'_>) -> Result<Tensor> {
    let shape = weight
        .tensor_type()
        .fixed_shape()
        .context("a weight has a fixed shape")?;
    Ok(match weight.weight().context("the data are weights")? {
        Constant::Bytes(data) => Tensor::from_bytes(weight.dtype(), &shape, data.bytes())?,
        Constant::Strings(strings) => Tensor::from_strings(&shape, strings.to_vec()),
    })
}
