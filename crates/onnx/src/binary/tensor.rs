//! Tensors. The elements of a large one stay where they lie in the file.

use tenure_graph::{Constant, DType, Data};

use super::decoder::Decoder;
use super::wire::{Span, Unread};
use super::{proto, varints};
use crate::syntax::{ElementType, External, Storage, Tensor};
use crate::{Error, Result};

const FLOAT_DATA: u64 = 4;
const INT32_DATA: u64 = 5;
const INT64_DATA: u64 = 7;
const RAW_DATA: u64 = 9;
const DOUBLE_DATA: u64 = 10;
const UINT64_DATA: u64 = 11;

/// The `data_location` of external data.
const EXTERNAL: i32 = 1;

/// No [small](Data::SMALL_BYTES) tensor takes more than this to list its elements.
const SHORT_LIST_BYTES: usize = 10 * Data::SMALL_BYTES;

fn is_long_list(tag: u64, bytes: usize) -> bool {
    matches!(
        tag,
        FLOAT_DATA | INT32_DATA | INT64_DATA | DOUBLE_DATA | UINT64_DATA
    ) && bytes > SHORT_LIST_BYTES
}

impl<'a> Decoder<'_, 'a> {
    pub(super) fn tensor(self, parts: &[Span]) -> Result<Tensor<'a>> {
        let (mut tensor, unread): (proto::Tensor, _) =
            self.wire.message_without(parts, is_long_list)?;
        let name = self.name(&tensor.name)?;
        let element = ElementType(tensor.data_type.into());
        let shape = std::mem::take(&mut tensor.dims);
        let raw = unread.all(RAW_DATA).pop().filter(|raw| !raw.is_empty());
        let storage = if tensor.data_location == EXTERNAL {
            let text = |text| &*self.arenas.text.alloc_str(text);
            let entries = tensor
                .external_data
                .iter()
                .map(|entry| (text(&entry.key), text(&entry.value)));
            match External::new(name, entries) {
                Err(Error::Tensor { reason, .. }) => Storage::Unusable(reason),
                external => Storage::External(external?),
            }
        } else if let Some(raw) = raw {
            Storage::Inline(Constant::Bytes(self.wire.data(raw)?))
        } else {
            match element.dtype() {
                Ok(dtype) => Storage::Inline(self.listed(tensor, &unread, parts, dtype)?),
                Err(error) => Storage::Unusable(error.to_string()),
            }
        };
        Ok(Tensor {
            name,
            element,
            shape,
            storage,
        })
    }

    /// A stand-in that refuses the model only if it is read.
    pub(super) fn sparse_tensor(self, parts: &[Span]) -> Result<Tensor<'a>> {
        const VALUES: u64 = 1;
        let (proto::SparseTensor { dims }, unread) = self.wire.message(parts)?;
        let storage = Storage::Unusable("sparse tensors are not supported".into());
        Ok(Tensor {
            shape: dims,
            storage,
            ..self.tensor(&unread.all(VALUES))?
        })
    }

    /// The elements of a tensor that lists them in the field for their type.
    fn listed(
        self,
        tensor: proto::Tensor,
        unread: &Unread,
        parts: &[Span],
        dtype: DType,
    ) -> Result<Constant> {
        let tag = match dtype {
            DType::String => return Ok(Constant::Strings(tensor.string_data.into())),
            DType::F32 => FLOAT_DATA,
            DType::F64 => DOUBLE_DATA,
            DType::I64 => INT64_DATA,
            DType::U32 | DType::U64 => UINT64_DATA,
            _ => INT32_DATA,
        };
        let short = decoded(tensor, tag, dtype);
        Ok(Constant::Bytes(match &unread.all(tag)[..] {
            [] => short,
            // A packed list of floats is their bytes.
            [list] if short.is_empty() && matches!(tag, FLOAT_DATA | DOUBLE_DATA) => {
                self.wire.data(list.clone())?
            }
            [list] if short.is_empty() => {
                varints::elements(self.wire.data(list.clone())?, dtype.bytes())?
            }
            // The format allows a list in several parts, though no writer makes one.
            _ => decoded(self.wire.message(parts)?.0, tag, dtype),
        }))
    }
}

/// The elements in the field with this tag. Narrow types share a wide field.
fn decoded(tensor: proto::Tensor, tag: u64, dtype: DType) -> Data {
    fn narrowed<const N: usize>(words: impl Iterator<Item = [u8; N]>, dtype: DType) -> Data {
        Data::new(
            words
                .flat_map(|word| word.into_iter().take(dtype.bytes()))
                .collect::<Vec<u8>>(),
        )
    }
    match tag {
        FLOAT_DATA => Data::new(tensor.float_data),
        DOUBLE_DATA => Data::new(tensor.double_data),
        INT64_DATA => Data::new(tensor.int64_data),
        UINT64_DATA => narrowed(tensor.uint64_data.into_iter().map(u64::to_le_bytes), dtype),
        _ => narrowed(tensor.int32_data.into_iter().map(i32::to_le_bytes), dtype),
    }
}
