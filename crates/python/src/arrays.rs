//! NumPy's arrays as tensors, and back. Numbers are not copied either way.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use tenure_runtime::{DType, Tensor, TensorView};

use crate::errors::InputError;

/// Each element type under NumPy's name for it.
const DTYPES: [(&str, DType); 14] = [
    ("float32", DType::F32),
    ("float16", DType::F16),
    ("bfloat16", DType::BF16),
    ("float64", DType::F64),
    ("int8", DType::I8),
    ("int16", DType::I16),
    ("int32", DType::I32),
    ("int64", DType::I64),
    ("uint8", DType::U8),
    ("uint16", DType::U16),
    ("uint32", DType::U32),
    ("uint64", DType::U64),
    ("bool", DType::Bool),
    ("object", DType::String),
];

pub(crate) fn numpy_name(dtype: DType) -> String {
    match DTYPES.iter().find(|(_, known)| *known == dtype) {
        Some((name, _)) => (*name).into(),
        None => dtype.to_string(),
    }
}

/// An array as `_arrays.Lent` describes it.
#[derive(FromPyObject)]
pub(crate) struct Lent<'py> {
    pub name: String,
    dtype: String,
    shape: Vec<usize>,
    elements: Elements<'py>,
}

#[derive(FromPyObject)]
enum Elements<'py> {
    Bytes(PyReadonlyArray1<'py, u8>),
    Strings(Vec<String>),
}

impl Lent<'_> {
    pub fn view(&self) -> PyResult<TensorView<'_>> {
        let bytes = match &self.elements {
            Elements::Strings(strings) => return Ok(TensorView::of_strings(&self.shape, strings)),
            Elements::Bytes(bytes) => bytes.as_slice()?,
        };
        let known = DTYPES.iter().find(|(name, _)| *name == self.dtype);
        let view = known.and_then(|&(_, dtype)| TensorView::of_bytes(dtype, &self.shape, bytes));
        view.ok_or_else(|| {
            InputError::new_err(format!(
                "`{}` has elements of type {}, which no model takes",
                self.name, self.dtype
            ))
        })
    }
}

/// A result's elements. The array that is made over them keeps this alive.
#[pyclass(frozen)]
pub(crate) struct Block {
    tensor: Tensor,
    /// Where its bytes start. Only NumPy touches them from now on.
    #[pyo3(get)]
    address: usize,
    #[pyo3(get)]
    size: usize,
}

impl From<Tensor> for Block {
    fn from(mut tensor: Tensor) -> Self {
        let bytes = tensor.edit_bytes(|bytes| bytes.as_mut_ptr_range());
        Self {
            tensor,
            address: bytes.start.expose_provenance(),
            size: bytes.end.addr() - bytes.start.addr(),
        }
    }
}

#[pymethods]
impl Block {
    /// NumPy's name for its type, its shape, and its elements if they are strings. It is asked once, before NumPy
    /// has the address.
    fn describe(&self) -> (String, Vec<usize>, Option<&[String]>) {
        let view = self.tensor.view();
        (
            numpy_name(view.dtype()),
            view.shape().to_vec(),
            view.as_strings(),
        )
    }
}
