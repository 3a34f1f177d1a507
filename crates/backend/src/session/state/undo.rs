//! Takes back what a run that has failed wrote over in the states.

use tenure_graph::{Node, Value};

use crate::session::executor::Executor;
use crate::session::host_access::dense_range;
use crate::{Backend, Download, Error, Program, TensorId, View};

impl<B: Backend> Executor<'_, B> {
    /// Undoes the writes that the run has launched, the last first. The queue must have finished.
    pub(in crate::session) fn roll_back(&mut self, program: &Program<B>) -> Result<(), Error> {
        while let Some(call) = self.undoable.pop() {
            let node = program.plan.graph.node(program.tables.calls[call].node);
            self.undo(program, node)?;
        }
        Ok(())
    }

    fn undo(&mut self, program: &Program<B>, write: Node<'_>) -> Result<(), Error> {
        let tables = &program.tables;
        let target = write.operand(0);
        let slot = tables.value(target.id()).slot;
        let (Some(undo), Some(tensor)) = (write.undo(), slot.and_then(|slot| self.tensors[slot]))
        else {
            return Ok(());
        };
        let saved = self.copy_of(program, undo.saved)?;
        let mut coordinates = Vec::new();
        let mut depth = 0;
        if let Some(indices) = undo.indices {
            let dtype = indices.dtype();
            for element in self.copy_of(program, indices)?.chunks(dtype.bytes()) {
                coordinates.push(dtype.read_integer(element).unwrap_or(0));
            }
            depth = self.frame.view(tables, indices.id()).shape[indices.rank() - 1];
        }

        let view = self.frame.view(tables, target.id());
        let runs = Runs::of(view, depth);
        let mut starts = Vec::new();
        for slice in 0..saved.len() / (runs.bytes * runs.starts.len()).max(1) {
            let start = slice_start(view, &coordinates[slice * depth..][..depth]);
            starts.extend(runs.starts.iter().map(|within| start + within));
        }
        self.write_runs(tensor, &starts, saved.chunks(runs.bytes.max(1)))
    }

    fn write_runs<'a>(
        &mut self,
        tensor: TensorId,
        starts: &[usize],
        runs: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        for (&start, run) in starts.iter().zip(runs) {
            self.pool.write_from(tensor, start, run)?;
        }
        Ok(())
    }

    /// The elements of a row-major value.
    fn copy_of(&mut self, program: &Program<B>, value: Value<'_>) -> Result<Vec<u8>, Error> {
        let tables = &program.tables;
        let id = value.id();
        let dtype = value.dtype();
        let mut bytes = vec![0; self.frame.view(tables, id).elements() * dtype.bytes()];
        if program.backend.is_host() {
            self.fetch(program, id, &mut bytes)?;
        } else if let Some(from) = dense_range(&self.pool, &self.tensors, &self.frame, tables, id) {
            // The queue has no room for downloads that runs do not make.
            program.backend.read(Download {
                from,
                dtype,
                to: &mut bytes,
            })?;
        }
        Ok(bytes)
    }
}

/// The stretches without gaps that one slice of a view consists of.
struct Runs {
    /// In row-major order: how many elements each lies from the slice's first.
    starts: Vec<usize>,
    bytes: usize,
}

impl Runs {
    /// For a slice that spans all axes but the first `depth`.
    fn of(view: View<'_>, depth: usize) -> Self {
        let mut starts = vec![0];
        let mut run = 1;
        for axis in (depth..view.shape.len()).rev() {
            let length = view.shape[axis];
            let stride = view.strides[axis] as usize;
            if starts.len() == 1 && stride == run {
                run *= length;
            } else {
                let inner = std::mem::take(&mut starts);
                for index in 0..length {
                    starts.extend(inner.iter().map(|start| index * stride + start));
                }
            }
        }
        Self {
            starts,
            bytes: run * view.dtype.bytes(),
        }
    }
}

/// The position of the slice at `coordinates`.
fn slice_start(view: View<'_>, coordinates: &[i64]) -> usize {
    let mut start = view.offset;
    for (axis, &index) in coordinates.iter().enumerate() {
        let length = view.shape[axis] as i64;
        // A device reports an index that is out of range only later, and meanwhile takes zero for it.
        if (-length..length).contains(&index) {
            start += index.rem_euclid(length) as usize * view.strides[axis] as usize;
        }
    }
    start
}
