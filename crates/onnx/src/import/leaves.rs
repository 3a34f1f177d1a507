//! Inputs and weights.

use tenure_graph::{Builder, Constant, DType, Data, Dim, MAX_RANK, TensorType, ValueId};

use crate::external::Folder;
use crate::syntax::{Declared, External, Length, Storage, Tensor};
use crate::{Error, Result};

/// The type that the file states for `name`. An axis without a length or a name is the symbol `name:axis`.
pub(super) fn stated_type(
    b: &mut Builder,
    name: &str,
    declared: &Declared<'_>,
) -> Result<TensorType> {
    let refuse = |reason: String| Error::tensor(name, reason);
    let (element, shape) = match declared {
        Declared::Tensor {
            element,
            shape: Some(shape),
        } => (element, shape),
        Declared::Tensor { .. } => return Err(refuse("the file must give its rank".into())),
        Declared::Nothing => return Err(refuse("the file must give its type".into())),
        Declared::Other(kind) => return Err(refuse(format!("the type `{kind}` is not supported"))),
    };
    check_rank(name, shape.len())?;
    let dim = |(axis, length): (usize, &Length<'_>)| match *length {
        Length::Fixed(length) => Dim::from(length),
        Length::Named(symbol) => b.symbol(symbol),
        Length::Unknown => b.symbol(&axis_name(name, axis)),
    };
    Ok(TensorType::new(
        element.dtype().map_err(refuse)?,
        shape.iter().enumerate().map(dim),
    ))
}

pub(super) fn axis_name(tensor: &str, axis: usize) -> String {
    format!("{tensor}:{axis}")
}

pub(super) fn weight(
    b: &mut Builder,
    name: &str,
    tensor: &Tensor<'_>,
    folder: Option<&Folder>,
) -> Result<ValueId> {
    let dtype = tensor
        .element
        .dtype()
        .map_err(|reason| Error::tensor(name, reason));
    let constant = match &tensor.storage {
        Storage::Inline(constant) => Ok(constant.clone()),
        // This comes before any refusal, so that the folder knows all of the model's files.
        Storage::External(external) => {
            external_data(name, tensor, external, folder).map(Constant::Bytes)
        }
        Storage::Unusable(reason) => Err(Error::tensor(name, reason)),
    };
    let dtype = dtype?;
    check_rank(name, tensor.shape.len())?;
    let constant = constant?;
    if let (DType::Bool, Constant::Bytes(data)) = (dtype, &constant) {
        check_bools(name, data)?;
    }
    Ok(b.constant(
        name,
        TensorType::new(dtype, tensor.shape.iter().copied()),
        constant,
    )?)
}

fn external_data(
    name: &str,
    tensor: &Tensor<'_>,
    external: &External<'_>,
    folder: Option<&Folder>,
) -> Result<Data> {
    let refuse = |reason| Error::External {
        tensor: name.into(),
        location: external.location.into(),
        reason,
    };
    let folder = folder
        .ok_or_else(|| refuse("can be read only if the model is loaded from a path".into()))?;
    let element_bytes = tensor.element.dtype().map_or(0, DType::bytes);
    let times = |bytes: usize, &length: &i64| bytes.checked_mul(length.try_into().ok()?);
    // A size that is no byte count is the builder's to refuse.
    let bytes = tensor
        .shape
        .iter()
        .try_fold(element_bytes, times)
        .unwrap_or(0);
    folder.read(external, bytes).map_err(refuse)
}

fn check_rank(name: &str, rank: usize) -> Result<()> {
    if rank <= MAX_RANK {
        return Ok(());
    }
    Err(Error::tensor(
        name,
        format!("it has {rank} axes, and the limit is {MAX_RANK}"),
    ))
}

/// Kernels rely on every bool being 0 or 1.
fn check_bools(name: &str, data: &Data) -> Result<()> {
    let mut largest = 0;
    data.scan(|bytes| largest = bytes.iter().copied().fold(largest, u8::max))?;
    if largest <= 1 {
        Ok(())
    } else {
        Err(Error::tensor(
            name,
            format!("a bool must be 0 or 1, not {largest}"),
        ))
    }
}
