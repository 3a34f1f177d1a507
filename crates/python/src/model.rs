//! Models and their plans.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tenure::embed::{self, Format, Planned};

use crate::errors::detached;
use crate::session::Session;

#[pyclass(frozen)]
pub(crate) struct Model(Arc<tenure_runtime::Model>);

#[pymethods]
impl Model {
    #[staticmethod]
    fn from_path(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || Ok(Self(tenure_runtime::Model::load(path)?.into())))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        detached(py, || {
            Ok(Self(
                tenure_runtime::Model::from_bytes(bytes.to_vec())?.into(),
            ))
        })
    }

    fn plan(&self, py: Python<'_>, arguments: Vec<String>) -> PyResult<Plan> {
        detached(py, || embed::plan(self.0.clone(), &arguments)).map(Plan)
    }

    fn session(&self, py: Python<'_>, arguments: Vec<String>) -> PyResult<Session> {
        detached(py, || embed::session(self.0.clone(), &arguments)).map(Session::from)
    }
}

#[pyclass(frozen)]
pub(crate) struct Plan(pub Planned);

#[pymethods]
impl Plan {
    fn report(&self, py: Python<'_>, format: &str) -> PyResult<String> {
        detached(py, || match Format::named(format)? {
            Format::Text => Ok(embed::plain(
                &(self.0.report(Format::Text)? + &self.0.advice()?),
            )),
            format => self.0.report(format),
        })
    }

    fn explain(&self, py: Python<'_>, tensor: &str) -> PyResult<String> {
        detached(py, || {
            Ok(embed::plain(&(self.0.explain(tensor)? + &self.0.advice()?)))
        })
    }
}
