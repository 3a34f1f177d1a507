//! The command's errors as Python's exceptions.

use std::io::ErrorKind;

use pyo3::prelude::*;
use tenure::embed::{Cause, message};

pyo3::import_exception!(tenure._errors, BudgetError);
pyo3::import_exception!(tenure._errors, InputError);
pyo3::import_exception!(tenure._errors, ModelError);
pyo3::import_exception!(tenure._errors, ModelNotFoundError);
pyo3::import_exception!(tenure._errors, OptionError);
pyo3::import_exception!(tenure._errors, RunError);
pyo3::import_exception!(tenure._errors, UnsupportedError);

/// Does `work` without the interpreter's lock.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> anyhow::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(|error| exception(&error))
}

fn exception(error: &anyhow::Error) -> PyErr {
    let message = message(error);
    match Cause::of(error) {
        Cause::Model if is_not_found(error) => ModelNotFoundError::new_err(message),
        Cause::Model => ModelError::new_err(message),
        Cause::Options | Cause::OpenDimension => OptionError::new_err(message),
        Cause::NothingFits => BudgetError::new_err(message),
        Cause::Unsupported => UnsupportedError::new_err(message),
        Cause::Tensors => InputError::new_err(message),
        Cause::Other => RunError::new_err(message),
    }
}

fn is_not_found(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::NotFound)
}
