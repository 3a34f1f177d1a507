//! Brings streamed weights to a device, a piece at a time. On the host, a load is a kernel like any other.

use tenure_graph::ops::Load;
use tenure_graph::{Graph, Node, Op, Value};

use super::executor::Executor;
use super::host_access::dense_range;
use crate::load::{Indices, Reading};
use crate::{Backend, Error, MemoryRange, Program};

/// The most that passes through the host at once.
const PIECE_BYTES: u64 = 1 << 20;

/// The host's memory for the loads of one session on a device.
#[derive(Default)]
pub(super) struct Staging {
    pub piece: Vec<u8>,
    /// For the operand of a lookup.
    pub indices: Vec<u8>,
}

impl Staging {
    /// With room for each load of `graph`.
    pub fn for_loads(graph: &Graph) -> Self {
        let bytes = |value: Value<'_>| {
            let elements = value.tensor_type().max_elements().unwrap_or(0);
            elements.saturating_mul(value.dtype().bytes() as u64)
        };
        let mut piece_bytes = 0;
        let mut index_bytes = 0;
        for node in graph.nodes() {
            if matches!(node.op(), Op::Load(_)) {
                piece_bytes = piece_bytes.max(bytes(node.result(0)).min(PIECE_BYTES));
                index_bytes = index_bytes.max(node.operands().map(bytes).sum());
            }
        }
        Self {
            piece: vec![0; piece_bytes as usize],
            indices: vec![0; index_bytes as usize],
        }
    }
}

impl<B: Backend> Executor<'_, B> {
    pub(super) fn load_to_device(
        &mut self,
        program: &Program<B>,
        node: Node<'_>,
    ) -> Result<(), Error> {
        let Op::Load(load) = node.op() else {
            unreachable!("the instruction was decoded from a load")
        };
        let mut staging = std::mem::take(&mut self.staging);
        let outcome = self.load_through(program, node, load, &mut staging);
        self.staging = staging;
        outcome
    }

    fn load_through(
        &mut self,
        program: &Program<B>,
        node: Node<'_>,
        load: &Load,
        staging: &mut Staging,
    ) -> Result<(), Error> {
        let tables = &program.tables;
        let result = node.result(0).id();
        if self.frame.confirm(tables, result)? == 0 {
            return Ok(());
        }
        let mut indices = Indices::NONE;
        if let Some(operand) = node.operands().next() {
            self.frame.confirm(tables, operand.id())?;
            let count = self.frame.view(tables, operand.id()).elements();
            let dtype = operand.dtype();
            let bytes = &mut staging.indices[..count * dtype.bytes()];
            self.fetch(program, operand.id(), bytes)?;
            indices = Indices { dtype, bytes };
        }

        let Some(mut to) = dense_range(&self.pool, &self.tensors, &self.frame, tables, result)
        else {
            return Ok(());
        };
        let view = self.frame.view(tables, result);
        let failed = |fault| Error::of_kernel(node.name(), fault);
        let reading =
            Reading::new(load, view.shape, indices, self.frame.symbols()).map_err(failed)?;

        let total = view.elements() * load.dtype.bytes();
        let most = staging.piece.len();
        for start in (0..total).step_by(most) {
            let piece = &mut staging.piece[..most.min(total - start)];
            reading.fill(start, piece).map_err(failed)?;
            let bytes = (piece.len() / load.dtype.bytes()) as u64 * tables.value(result).unit;
            let range = MemoryRange { bytes, ..to };
            program
                .backend
                .upload(&mut self.queue, range, load.dtype, piece)?;
            to.offset += bytes;
        }
        Ok(())
    }
}
