//! The caller's tensors.

use smallvec::SmallVec;
use tenure_graph::{DType, Element, MAX_RANK, Value};

use crate::host::{Raw, Storage};
use crate::{Elements, Error, HostMemory, Object, PortError};

/// Held inline, so that making a view never allocates.
pub(crate) type Lengths = SmallVec<[usize; MAX_RANK]>;

/// A borrowed row-major tensor.
#[derive(Clone, Debug)]
pub struct TensorView<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: Lengths,
    pub(crate) data: Elements<'a>,
}

impl<'a> TensorView<'a> {
    /// Numbers or bools. A run refuses them if they do not fill `shape`.
    pub fn new<T: Element>(shape: &[usize], elements: &'a [T]) -> Self {
        Self {
            dtype: T::DTYPE,
            shape: shape.into(),
            data: Elements::Bytes(bytemuck::cast_slice(elements)),
        }
    }

    /// Numbers or bools as their little-endian bytes. `None` if those are not aligned for `dtype`, or if a bool is
    /// neither 0 nor 1. A run refuses them if they do not fill `shape`.
    pub fn of_bytes(dtype: DType, shape: &[usize], bytes: &'a [u8]) -> Option<Self> {
        let width = dtype.bytes();
        let is_aligned = bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(width);
        if !dtype.is_plain() || !is_aligned || !bytes.len().is_multiple_of(width) {
            return None;
        }
        if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            return None;
        }
        // An empty slice of bytes need not be aligned, and kernels cast what they are given.
        let bytes = if bytes.is_empty() {
            bytemuck::cast_slice::<u64, u8>(&[])
        } else {
            bytes
        };
        Some(Self {
            dtype,
            shape: shape.into(),
            data: Elements::Bytes(bytes),
        })
    }

    /// Strings. A run refuses them if they do not fill `shape`.
    pub fn of_strings(shape: &[usize], strings: &'a [String]) -> Self {
        Self {
            dtype: DType::String,
            shape: shape.into(),
            data: Elements::Strings(strings),
        }
    }

    /// Objects of the user's own `kind`.
    pub fn of_objects(kind: u16, shape: &[usize], objects: &'a [Object]) -> Self {
        Self {
            dtype: DType::Object(kind),
            shape: shape.into(),
            data: Elements::Objects(objects),
        }
    }

    /// The element type, which tells which of the `as_` methods gives the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis, outermost first. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, if they are of type `T`.
    pub fn slice<T: Element>(&self) -> Option<&'a [T]> {
        if self.dtype != T::DTYPE {
            return None;
        }
        let bytes = self.as_bytes()?;
        // An empty slice of bytes need not be aligned for `T`.
        if bytes.is_empty() {
            Some(&[])
        } else {
            bytemuck::checked::try_cast_slice(bytes).ok()
        }
    }

    /// The elements as little-endian bytes, if they are numbers or bools.
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        if let Elements::Bytes(bytes) = self.data {
            Some(bytes)
        } else {
            None
        }
    }

    /// The elements, if they are strings.
    pub fn as_strings(&self) -> Option<&'a [String]> {
        if let Elements::Strings(strings) = self.data {
            Some(strings)
        } else {
            None
        }
    }

    /// The elements, if they are objects.
    pub fn as_objects(&self) -> Option<&'a [Object]> {
        if let Elements::Objects(objects) = self.data {
            Some(objects)
        } else {
            None
        }
    }

    /// Its first numbers or bools under `shape`: what a run has written to an [`OutputBuffer`].
    pub fn start(&self, shape: &[usize]) -> Self {
        let data = match self.data {
            Elements::Bytes(bytes) => {
                let written = element_count(shape).saturating_mul(self.dtype.bytes());
                Elements::Bytes(&bytes[..written.min(bytes.len())])
            }
            other => other,
        };
        Self {
            dtype: self.dtype,
            shape: shape.into(),
            data,
        }
    }

    /// A copy that owns its elements.
    pub fn to_tensor(&self) -> Result<Tensor, Error> {
        let data = match self.data {
            Elements::Strings(strings) => Storage::Strings(strings.to_vec().into()),
            Elements::Objects(objects) => Storage::Objects(objects.to_vec().into()),
            _ => {
                let bytes = self.as_bytes().unwrap_or_default();
                return Tensor::from_bytes(self.dtype, &self.shape, bytes);
            }
        };
        Ok(Tensor {
            dtype: self.dtype,
            shape: self.shape.clone(),
            data,
        })
    }

    /// Confirms that it is `dtype`, and that its elements fill its shape.
    pub(crate) fn check(&self, name: &str, dtype: DType) -> Result<(), PortError> {
        if self.dtype != dtype {
            return Err(PortError::Type {
                name: name.into(),
                found: self.dtype,
                expected: dtype,
            });
        }
        let found = Raw::shared(self.data).len() / dtype.bytes().max(1);
        let needed = element_count(&self.shape);
        if found == needed {
            Ok(())
        } else {
            Err(PortError::Length {
                name: name.into(),
                found,
                needed,
            })
        }
    }
}

/// Makes each byte 0 or 1, the only values that a `bool` may have.
pub(crate) fn normalise_bools(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = (*byte).min(1);
    }
}

/// It saturates, since the caller may give any shape.
pub(crate) fn element_count(shape: &[usize]) -> usize {
    shape
        .iter()
        .fold(1, |count, &length| count.saturating_mul(length))
}

/// A row-major tensor that owns its elements.
#[derive(Debug)]
pub struct Tensor {
    dtype: DType,
    shape: Lengths,
    data: Storage,
}

impl Tensor {
    /// Zeros of a type of plain bytes.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self, Error> {
        if !dtype.is_plain() {
            return Err(PortError::Bytes(dtype).into());
        }
        let memory =
            HostMemory::zeroed(element_count(shape).saturating_mul(dtype.bytes()) as u64, 1)?;
        Ok(Self {
            dtype,
            shape: shape.into(),
            data: Storage::Bytes(memory),
        })
    }

    /// A vector of zeros with room for the most elements that `value` can have, or none if that has no bound.
    pub fn with_room_for(value: Value<'_>) -> Result<Self, Error> {
        let elements = value.tensor_type().max_elements().unwrap_or(0);
        Self::zeros(value.dtype(), &[elements as usize])
    }

    /// A copy of little-endian elements, which need not be aligned.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() != element_count(shape).saturating_mul(dtype.bytes()) {
            return Err(PortError::Bytes(dtype).into());
        }
        let mut tensor = Self::zeros(dtype, shape)?;
        tensor.edit_bytes(|own| own.copy_from_slice(bytes));
        Ok(tensor)
    }

    /// Strings. A run refuses them if they do not fill `shape`.
    pub fn from_strings(shape: &[usize], strings: Vec<String>) -> Self {
        Self {
            dtype: DType::String,
            shape: shape.into(),
            data: Storage::Strings(strings.into()),
        }
    }

    /// Borrows it, as a run takes its inputs. That allocates nothing.
    pub fn view(&self) -> TensorView<'_> {
        TensorView {
            dtype: self.dtype,
            shape: self.shape.clone(),
            data: self.data.elements(),
        }
    }

    /// Changes the bytes of numbers or bools. A bool that is not zero becomes one.
    pub fn edit_bytes<T>(&mut self, edit: impl FnOnce(&mut [u8]) -> T) -> T {
        let is_bool = self.dtype == DType::Bool;
        let bytes = self.bytes_mut();
        let result = edit(bytes);
        if is_bool {
            normalise_bools(bytes);
        }
        result
    }

    /// Lends its numbers or bools to a run, to write an output to.
    pub fn as_buffer(&mut self) -> OutputBuffer<'_> {
        OutputBuffer {
            dtype: self.dtype,
            bytes: self.bytes_mut(),
        }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        if let Storage::Bytes(memory) = &mut self.data {
            memory.bytes_mut().unwrap_or_default()
        } else {
            &mut []
        }
    }
}

/// The caller's memory for one output. The elements go to its start, in row-major order.
#[derive(Debug)]
pub struct OutputBuffer<'a> {
    pub(crate) dtype: DType,
    pub(crate) bytes: &'a mut [u8],
}

impl<'a> OutputBuffer<'a> {
    /// Room for numbers.
    pub fn new<T: Element + bytemuck::Pod>(elements: &'a mut [T]) -> Self {
        Self {
            dtype: T::DTYPE,
            bytes: bytemuck::cast_slice_mut(elements),
        }
    }

    /// Room for bools, each written as 0 or 1.
    pub fn of_bools(bytes: &'a mut [u8]) -> Self {
        Self {
            dtype: DType::Bool,
            bytes,
        }
    }
}
