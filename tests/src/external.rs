//! Weights that stand for those of a file, so that they can be streamed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tenure_runtime::Builder;
use tenure_runtime::graph::{
    Constant, Data, Dim, Element, Error, ReadError, Reader, TensorType, ValueId,
};

/// Holds weights, counts what is read of them, and fails on request.
#[derive(Debug)]
pub struct Disk {
    bytes_read: AtomicUsize,
    /// A read fails if it takes the count past this.
    limit: AtomicUsize,
}

impl Disk {
    /// One that never fails.
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            bytes_read: AtomicUsize::new(0),
            limit: AtomicUsize::new(usize::MAX),
        })
    }

    /// Adds a weight whose elements lie on it.
    pub fn weight<T: Element>(
        self: &Arc<Self>,
        builder: &mut Builder,
        name: &str,
        shape: impl IntoIterator<Item = impl Into<Dim>>,
        elements: Vec<T>,
    ) -> Result<ValueId, Error> {
        let file = File {
            disk: self.clone(),
            bytes: bytemuck::cast_slice(&elements).to_vec(),
        };
        let data = Data::from_reader(Arc::new(file));
        builder.constant(
            name,
            TensorType::new(T::DTYPE, shape),
            Constant::Bytes(data),
        )
    }

    /// The bytes that have been read since the last call.
    pub fn take_count(&self) -> u64 {
        self.bytes_read.swap(0, SeqCst) as u64
    }

    /// Makes reads fail once the count is past `bytes`.
    pub fn fail_past(&self, bytes: usize) {
        self.limit.store(bytes, SeqCst);
    }
}

struct File {
    disk: Arc<Disk>,
    bytes: Vec<u8>,
}

impl Reader for File {
    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn read(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError> {
        let before = self.disk.bytes_read.fetch_add(into.len(), SeqCst);
        if before + into.len() > self.disk.limit.load(SeqCst) {
            return Err(ReadError::Io {
                path: "disk".into(),
                reason: "as the test intends".into(),
            });
        }
        into.copy_from_slice(&self.bytes[start..start + into.len()]);
        Ok(())
    }
}
