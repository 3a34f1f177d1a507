//! NumPy's arrays as tensors, and back. Numbers are not copied either way, except for small results.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn};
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

/// The bytes of a result up to which a copy costs less than showing NumPy a [`Block`].
const SMALL_RESULT: usize = 32 << 10;

/// An input of a run. The usual arrays spare it all Python code, which a run has pushed out of the caches.
pub(crate) enum Input<'py> {
    Singles(PyReadonlyArrayDyn<'py, f32>),
    Longs(PyReadonlyArrayDyn<'py, i64>),
    Other(Lent<'py>),
}

impl<'py> Input<'py> {
    /// `lend` takes a name and any other value, and gives a [`Lent`].
    pub fn new(name: &str, value: &Bound<'py, PyAny>, lend: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Some(array) = dense(value) {
            return Ok(Self::Singles(array));
        }
        if let Some(array) = dense(value) {
            return Ok(Self::Longs(array));
        }
        lend.call1((name, value))?.extract().map(Self::Other)
    }

    pub fn view(&self) -> PyResult<TensorView<'_>> {
        match self {
            Self::Singles(array) => Ok(TensorView::new(array.shape(), array.as_slice()?)),
            Self::Longs(array) => Ok(TensorView::new(array.shape(), array.as_slice()?)),
            Self::Other(lent) => lent.view(),
        }
    }
}

/// `value`, if it is an array of `T` that is row-major and aligned.
fn dense<'py, T: Element>(value: &Bound<'py, PyAny>) -> Option<PyReadonlyArrayDyn<'py, T>> {
    let array = value.cast::<PyArrayDyn<T>>().ok()?;
    if !array.is_c_contiguous() || !array.is_aligned() {
        return None;
    }
    array.try_readonly().ok()
}

/// A small result of floats as an array, and any other as a [`Block`].
pub(crate) fn result(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let view = tensor.view();
    if let Some(values) = view.slice::<f32>()
        && !values.is_empty()
        && size_of_val(values) <= SMALL_RESULT
    {
        let array = PyArray1::from_slice(py, values).reshape(view.shape())?;
        return Ok(array.into_any());
    }
    Ok(Bound::new(py, Block::from(tensor))?.into_any())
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
