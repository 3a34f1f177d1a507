//! Sessions, which Python's threads may share.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use tenure::embed::{self, Axis, Port};

use crate::arrays::{Block, Input, Lent, numpy_name, result};
use crate::errors::detached;
use crate::model::Plan;

/// There is one arena, so runs take turns.
#[pyclass(frozen)]
pub(crate) struct Session(Mutex<embed::Session>);

impl From<embed::Session> for Session {
    fn from(session: embed::Session) -> Self {
        Self(Mutex::new(session))
    }
}

#[derive(IntoPyObject)]
enum Length {
    Fixed(i64),
    Named(String),
}

/// A name, NumPy's name for a type, and a shape.
type Described = (String, String, Vec<Length>);

fn describe(port: Port) -> Described {
    let length = |axis| match axis {
        Axis::Fixed(length) => Length::Fixed(length),
        Axis::Named(name) => Length::Named(name),
    };
    let shape = port.shape.into_iter().map(length).collect();
    (port.name, numpy_name(port.dtype), shape)
}

impl Session {
    /// Waits for its turn without the interpreter's lock, which the thread before it may need.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut embed::Session) -> anyhow::Result<T> + Send,
    ) -> PyResult<T> {
        // A run that panicked has left the session usable.
        detached(py, || {
            work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
        })
    }
}

#[pymethods]
impl Session {
    fn inputs(&self, py: Python<'_>) -> PyResult<Vec<Described>> {
        self.with(py, |session| {
            Ok(session.inputs().into_iter().map(describe).collect())
        })
    }

    fn outputs(&self, py: Python<'_>) -> PyResult<Vec<Described>> {
        self.with(py, |session| {
            Ok(session.outputs().into_iter().map(describe).collect())
        })
    }

    fn plan(&self, py: Python<'_>) -> PyResult<Option<Plan>> {
        self.with(py, |session| Ok(session.plan().map(Plan)))
    }

    fn run<'py>(
        &self,
        feed: Vec<(String, Bound<'py, PyAny>)>,
        wanted: Vec<String>,
        lend: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let py = lend.py();
        let mut inputs = Vec::new();
        for (name, value) in &feed {
            inputs.push((name.as_str(), Input::new(name, value, lend)?));
        }
        let mut views = Vec::new();
        for (name, input) in &inputs {
            views.push((*name, input.view()?));
        }
        let wanted: Vec<&str> = wanted.iter().map(String::as_str).collect();
        let outputs = self.with(py, |session| session.run(&views, &wanted))?;
        outputs
            .into_iter()
            .map(|output| result(py, output))
            .collect()
    }

    fn state(&self, py: Python<'_>, name: &str) -> PyResult<Block> {
        self.with(py, |session| session.state(name))
            .map(Block::from)
    }

    fn set_state(&self, py: Python<'_>, state: Lent<'_>) -> PyResult<()> {
        let name = state.name.as_str();
        let view = state.view()?;
        self.with(py, |session| session.set_state(name, &view))
    }

    fn reset_state(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, embed::Session::reset_state)
    }
}
