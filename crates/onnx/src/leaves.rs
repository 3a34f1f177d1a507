//! Inputs and weights.

use tenure_graph::{Builder, Constant, DType, Data, Dim, MAX_RANK, Shape, TensorType, ValueId};

use crate::external::{DataFileError, Folder};
use crate::syntax::{Declared, External, Length, Storage, Tensor};
use crate::{Error, Result, nibbles};

/// The type that the file states for `name`. An axis without a length or a name is the symbol `name:axis`.
pub(crate) fn stated_type(
    b: &mut Builder,
    name: &str,
    declared: &Declared<'_>,
) -> Result<TensorType> {
    let refuse = |reason: &str| Error::tensor(name, reason);
    let (element, shape) = match declared {
        Declared::Tensor {
            element,
            shape: Some(shape),
        } => (element, shape),
        Declared::Tensor { .. } => return Err(refuse("the file must give its rank")),
        Declared::Nothing => return Err(refuse("the file must give its type")),
        Declared::Other(kind) => {
            return Err(refuse(&format!("the type `{kind}` is not supported")));
        }
    };
    check_rank(name, shape.len())?;
    let dtype = element
        .dtype()
        .map_err(|error| Error::tensor(name, error))?;

    let mut lengths = Shape::new();
    for (axis, length) in shape.iter().enumerate() {
        lengths.push(match *length {
            Length::Fixed(length) => Dim::from(length),
            Length::Named(symbol) => b.symbol(symbol),
            Length::Unknown => b.symbol(&axis_name(name, axis)),
        });
    }
    Ok(TensorType::new(dtype, lengths))
}

pub(crate) fn axis_name(tensor: &str, axis: usize) -> String {
    format!("{tensor}:{axis}")
}

pub(crate) fn weight(
    b: &mut Builder,
    name: &str,
    tensor: &Tensor<'_>,
    folder: Option<&Folder>,
) -> Result<ValueId> {
    let constant = match &tensor.storage {
        Storage::Inline(constant) => Ok(constant.clone()),
        // This comes before any refusal, so that the folder knows all of the model's files.
        Storage::External(external) => {
            external_data(name, tensor, external, folder).map(Constant::Bytes)
        }
        Storage::Unusable(reason) => Err(Error::tensor(name, reason)),
    };
    let dtype = tensor
        .element
        .dtype()
        .map_err(|error| Error::tensor(name, error))?;
    check_rank(name, tensor.shape.len())?;
    let mut constant = constant?;
    if let Constant::Bytes(data) = &mut constant
        && dtype.is_nibble()
    {
        *data = element_count(tensor)
            .and_then(|count| nibbles::elements(data.clone(), dtype, count))
            .ok_or_else(|| Error::tensor(name, "its data must have a byte for two elements"))?;
    }
    if let (DType::Bool, Constant::Bytes(data)) = (dtype, &constant) {
        check_bools(name, data)?;
    }
    let tensor_type = TensorType::new(dtype, tensor.shape.iter().copied());
    Ok(b.constant(name, tensor_type, constant)?)
}

fn external_data(
    name: &str,
    tensor: &Tensor<'_>,
    external: &External<'_>,
    folder: Option<&Folder>,
) -> Result<Data> {
    // A size that is no byte count is the builder's to refuse.
    let bytes = byte_count(tensor).unwrap_or(0);
    let data = match folder {
        Some(folder) => folder.read(external, bytes),
        None => Err(DataFileError::NoFolder),
    };
    data.map_err(|error| Error::External {
        tensor: name.into(),
        location: external.location.into(),
        reason: error.to_string(),
    })
}

fn byte_count(tensor: &Tensor<'_>) -> Option<usize> {
    let count = element_count(tensor)?;
    match tensor.element.dtype().ok()? {
        dtype if dtype.is_nibble() => Some(count.div_ceil(2)),
        dtype => count.checked_mul(dtype.bytes()),
    }
}

fn element_count(tensor: &Tensor<'_>) -> Option<usize> {
    let mut count = 1_usize;
    for &length in &tensor.shape {
        count = count.checked_mul(length.try_into().ok()?)?;
    }
    Some(count)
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
