//! What takes the results of a run, piece by piece, so that none is held twice.

use anyhow::{Result, bail};
use tenure_runtime::{DType, TensorView};

pub(crate) trait Results {
    /// Begins a tensor of numbers or bools, whose elements follow.
    fn begin(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<()>;

    /// Takes the next whole elements of the tensor that was begun last.
    fn extend(&mut self, elements: &[u8]) -> Result<()>;

    fn add_strings(&mut self, name: &str, shape: &[usize], strings: &[String]) -> Result<()>;

    fn add(&mut self, name: &str, tensor: &TensorView<'_>) -> Result<()> {
        if let Some(strings) = tensor.as_strings() {
            return self.add_strings(name, tensor.shape(), strings);
        }
        let Some(elements) = tensor.as_bytes() else {
            bail!(
                "`{name}` holds {}, which only a program can read",
                tensor.dtype()
            )
        };
        self.begin(name, tensor.dtype(), tensor.shape())?;
        self.extend(elements)
    }
}
