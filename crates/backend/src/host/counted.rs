//! The values that a session keeps in its counted store.

use tenure_graph::DType;

use super::{ElementsMut, HostMemory, Object, Raw};
use crate::{Error, Kind, Store};

/// The storage of one tensor that no plan can place.
#[derive(Debug)]
pub(crate) enum Counted {
    Bytes(HostMemory),
    Strings(Vec<String>),
    Objects(Vec<Object>),
}

impl Counted {
    /// Storage for `elements`, recycled if the store has a block that is not much larger.
    pub fn obtain(store: &Store<Self>, dtype: DType, elements: usize) -> Result<Self, Error> {
        let unit = match dtype {
            DType::String => size_of::<String>(),
            DType::Object(_) => size_of::<Object>(),
            _ => dtype.bytes(),
        };
        let bytes = (elements as u64).saturating_mul(unit as u64);
        let most = bytes.saturating_mul(2).min(store.room());
        let recycled = store.recycle(|block| match (block, dtype) {
            (Self::Strings(strings), DType::String) => strings.len() == elements,
            (Self::Objects(objects), DType::Object(_)) => objects.len() == elements,
            (Self::Bytes(_), _) => dtype.is_plain() && (bytes..=most).contains(&block.bytes()),
            _ => false,
        });
        if let Some(block) = recycled {
            return Ok(block);
        }
        store.make_room(bytes)?;
        Ok(match dtype {
            DType::String => Self::Strings(defaults(elements, bytes)?),
            DType::Object(_) => Self::Objects(defaults(elements, bytes)?),
            _ => Self::Bytes(HostMemory::zeroed(bytes, 1)?),
        })
    }

    /// Makes room for `elements` and keeps those that are there. Doubling keeps repeated growth linear.
    pub fn grow(&mut self, store: &Store<Self>, dtype: DType, elements: usize) -> Result<(), Error> {
        let (held, bytes) = (self.bytes(), (elements * dtype.bytes()) as u64);
        if let Self::Bytes(old) = self
            && held < bytes
        {
            let bytes =
                Some(bytes.max(held * 2)).filter(|&doubled| held + doubled <= store.room()).unwrap_or(bytes);
            store.make_room(held + bytes)?;
            let mut new = HostMemory::zeroed(bytes, 1)?;
            new.bytes_mut().into_iter().for_each(|new| new[..held as usize].copy_from_slice(old.bytes()));
            *old = new;
        }
        Ok(())
    }

    /// A pointer to the elements, which stay put when `self` moves.
    pub fn raw(&mut self) -> Raw {
        match self {
            Self::Bytes(memory) => memory.raw(0, memory.bytes().len() as u64),
            Self::Strings(strings) => Raw::unique(ElementsMut::Strings(strings)),
            Self::Objects(objects) => Raw::unique(ElementsMut::Objects(objects)),
        }
    }
}

fn defaults<T: Default>(count: usize, bytes: u64) -> Result<Vec<T>, Error> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| Error::OutOfMemory { bytes })?;
    items.resize_with(count, T::default);
    Ok(items)
}

impl Kind for Counted {
    fn bytes(&self) -> u64 {
        match self {
            Self::Bytes(memory) => memory.bytes().len() as u64,
            Self::Strings(strings) => {
                strings.iter().map(|text| size_of::<String>() as u64 + text.capacity() as u64).sum()
            }
            Self::Objects(objects) => {
                size_of_val(&objects[..]) as u64
                    + objects.iter().flatten().map(|object| object.bytes()).sum::<u64>()
            }
        }
    }

    fn clear(&mut self) {
        match self {
            Self::Bytes(_) => {}
            Self::Strings(strings) => strings.iter_mut().for_each(String::clear),
            Self::Objects(objects) => objects.fill(None),
        }
    }
}
