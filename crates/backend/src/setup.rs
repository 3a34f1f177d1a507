//! Puts the weights on the device, running the constant nodes once and dropping what only they needed.

use std::collections::HashMap;
use std::sync::Arc;

use tenure_graph::loading::{self, Job, Method, Pieces};
use tenure_graph::{Constant, Data, Graph, Node, Value};
use tenure_plan::CheckedPlan;

use crate::frame::Frame;
use crate::host::Raw;
use crate::tables::{Slot, Tables};
use crate::{Backend, Download, Elements, Error, MemoryRange, Wave, Wiring, fit, upload};

/// For each of `weights`, which are the plan's, its memory. Strings have none: they stay in the graph.
pub(crate) fn weights<B: Backend>(
    plan: &CheckedPlan,
    backend: &B,
    weights: Vec<Value<'_>>,
) -> Result<Vec<Option<Arc<B::Memory>>>, Error> {
    let _span = tracing::info_span!("weights", count = weights.len()).entered();
    let jobs = loading::jobs(&plan.graph, &weights, backend);
    let mut stage = Stage::new(backend, &plan.graph, &jobs)?;
    for job in &jobs {
        stage.make(job)?;
    }
    Ok(weights
        .into_iter()
        .map(|weight| stage.take(weight).map(Arc::new))
        .collect())
}

fn data_of(root: Value<'_>) -> Option<&Data> {
    match root.weight()? {
        Constant::Bytes(data) => Some(data),
        Constant::Strings(_) => None,
    }
}

/// The constants of one graph, while they are made. Each root has the slot of its own index.
struct Stage<'a, B: Backend> {
    backend: &'a B,
    tables: Tables,
    kernels: Vec<B::Kernel>,
    next_call: usize,
    frame: Frame,
    blocks: Vec<Option<B::Memory>>,
    /// By root: the nodes that have yet to read it. Being a job's weight counts as one that never does.
    readers: Vec<usize>,
    /// By [`Data::identity`]: how often the bytes have yet to be read. Several weights may have the same.
    reads: HashMap<(usize, usize), usize>,
    /// The root that is computed straight into a part of a larger weight, and so needs no block.
    in_place: Option<Slot>,
}

impl<'a, B: Backend> Stage<'a, B> {
    fn new(backend: &'a B, graph: &Arc<Graph>, jobs: &[Job<'_>]) -> Result<Self, Error> {
        let scratch_slot = graph.values().len();
        let slot_of = |value: Value<'_>| (!value.is_empty()).then(|| value.root().id().index());
        let mut tables = Tables::new(graph.clone(), backend, slot_of);
        let mut kernels = Vec::new();
        let mut readers = vec![0; scratch_slot];
        let mut read_in_pieces = Vec::new();
        for job in jobs {
            readers[job.weight.id().index()] += 1;
            match &job.method {
                Method::Whole(nodes) => {
                    for &node in nodes {
                        let needs_scratch = backend.scratch_bytes(node) > 0;
                        tables.add_call(node, needs_scratch.then_some(scratch_slot));
                        kernels.push(fit::compile(backend, node)?);
                        for operand in node.operands() {
                            readers[operand.root().id().index()] += 1;
                        }
                    }
                }
                Method::InPieces(pieces) => read_in_pieces.extend(pieces.stored()),
            }
        }
        tables.slots = scratch_slot + 1;

        let mut reads = HashMap::new();
        let read_whole = graph
            .values()
            .filter(|value| readers[value.id().index()] > 0);
        for data in read_whole.chain(read_in_pieces).filter_map(data_of) {
            *reads.entry(data.identity()).or_default() += 1;
        }
        let frame = Frame::new(&tables);
        let blocks = (0..tables.slots).map(|_| None).collect();
        Ok(Self {
            backend,
            tables,
            kernels,
            next_call: 0,
            frame,
            blocks,
            readers,
            reads,
            in_place: None,
        })
    }

    /// Does the next of the jobs that it was made for.
    fn make(&mut self, job: &Job<'_>) -> Result<(), Error> {
        match &job.method {
            Method::Whole(nodes) => {
                for &node in nodes {
                    self.compute(node)?;
                }
                self.load(job.weight)
            }
            Method::InPieces(pieces) => self.assemble(job.weight, pieces),
        }
    }

    fn take(&mut self, root: Value<'_>) -> Option<B::Memory> {
        self.frame.place(root.id().index(), Raw::NONE);
        self.blocks[root.id().index()].take()
    }

    fn compute(&mut self, node: Node<'_>) -> Result<(), Error> {
        for operand in node.operands().filter(|operand| !operand.is_empty()) {
            self.load(operand.root())?;
        }
        for result in node.results() {
            if self.in_place == Some(result.id().index()) {
                continue;
            }
            // A size that overflows is reported as memory that cannot be had.
            let bytes = result.max_bytes(self.backend).unwrap_or(u64::MAX);
            self.allocate(result.id().index(), bytes)?;
        }
        let scratch = self.tables.calls[self.next_call].scratch;
        if let Some(slot) = scratch {
            self.allocate(slot, self.backend.scratch_bytes(node))?;
        }
        self.run(self.next_call)?;
        self.next_call += 1;

        if let Some(slot) = scratch {
            self.blocks[slot] = None;
        }
        for root in node.operands().map(Value::root) {
            self.readers[root.id().index()] -= 1;
            if self.readers[root.id().index()] == 0 {
                self.take(root);
                if let Some(data) = data_of(root) {
                    data.release();
                }
            }
        }
        Ok(())
    }

    fn assemble(&mut self, weight: Value<'_>, pieces: &Pieces<'_>) -> Result<(), Error> {
        let backend = self.backend;
        let dtype = weight.dtype();
        let bytes = weight.max_bytes(backend).unwrap_or(u64::MAX);
        let mut memory = upload::allocate(backend, bytes)?;
        let mut offset = 0;
        let mut elements = Vec::new();
        for graph in pieces.graphs().map(Arc::new) {
            let piece = graph.value(graph.outputs()[0].value);
            let job = loading::whole(piece);
            let mut stage = Stage::new(backend, &graph, std::slice::from_ref(&job))?;
            // The next piece may read the same bytes again.
            stage.reads.clear();

            let piece_bytes = piece.max_bytes(backend).unwrap_or(0);
            if let Some(host) = B::as_host(&memory) {
                // Nothing else touches `memory` while the piece is computed.
                let slot = piece.id().index();
                stage
                    .frame
                    .place_block(slot, Some(host), offset, piece_bytes);
                stage.in_place = Some(slot);
            }
            stage.make(&job)?;

            // On a device the piece has a block of its own, as has one that is only read from the file.
            if let Some(block) = stage.take(piece) {
                let from = MemoryRange {
                    memory: &block,
                    offset: 0,
                    bytes: piece_bytes,
                };
                let count = (piece_bytes / backend.element_bytes(dtype)) as usize;
                elements.resize(count * dtype.bytes(), 0);
                backend.read(Download {
                    from,
                    dtype,
                    to: &mut elements,
                })?;
                backend.write(&mut memory, offset, dtype, &elements)?;
            }
            offset += piece_bytes;
        }
        self.hold(weight.id().index(), memory, bytes);
        for data in pieces.stored().iter().filter_map(|&stored| data_of(stored)) {
            let let_go = self.count_read(data);
            let_go(data);
        }
        Ok(())
    }

    /// Counts one read of `data`, and returns how to let go of what it has read.
    fn count_read(&mut self, data: &Data) -> fn(&Data) {
        let Some(reads) = self.reads.get_mut(&data.identity()) else {
            return Data::release;
        };
        *reads -= 1;
        if *reads == 0 {
            Data::finish
        } else {
            Data::release
        }
    }

    fn load(&mut self, root: Value<'_>) -> Result<(), Error> {
        let slot = root.id().index();
        if self.blocks[slot].is_some() {
            return Ok(());
        }
        match root.weight() {
            Some(Constant::Bytes(data)) => {
                let let_go = self.count_read(data);
                let memory = upload::weight(self.backend, root.dtype(), data, let_go)?;
                self.hold(slot, memory, root.max_bytes(self.backend).unwrap_or(0));
            }
            Some(Constant::Strings(strings)) => {
                self.frame
                    .place(slot, Raw::shared(Elements::Strings(strings)));
            }
            None => {}
        }
        Ok(())
    }

    fn allocate(&mut self, slot: Slot, bytes: u64) -> Result<(), Error> {
        let memory = upload::allocate(self.backend, bytes)?;
        self.hold(slot, memory, bytes);
        Ok(())
    }

    fn hold(&mut self, slot: Slot, memory: B::Memory, bytes: u64) {
        self.frame.place_block(slot, B::as_host(&memory), 0, bytes);
        self.blocks[slot] = Some(memory);
    }

    /// Runs one call to its end, in a queue of its own, since the next has other blocks.
    fn run(&mut self, call: usize) -> Result<(), Error> {
        self.frame.prepare(&self.tables, call)?;
        let Self {
            tables,
            frame,
            kernels,
            blocks,
            ..
        } = &*self;
        let calls = &[call];
        let range_of = |slot: Slot| {
            Some(MemoryRange {
                memory: blocks[slot].as_ref()?,
                offset: 0,
                bytes: frame.room[slot],
            })
        };
        let wave = || Wave {
            tables,
            frame,
            kernels,
            calls,
            range_of: &range_of,
        };

        let mut queue = self.backend.open(Wiring {
            calls: wave(),
            uploads: &[],
            downloads: &[],
        })?;
        self.backend.launch(&mut queue, wave())?;
        self.backend.finish(&mut queue, &mut [])
    }
}
