//! Puts the weights on the device, running the constant nodes once and dropping what only they needed.

use std::collections::HashMap;
use std::sync::Arc;

use tenure_graph::loading::{self, Job, Method, Pieces};
use tenure_graph::{Constant, DType, Data, Graph, Node, Value};
use tenure_plan::CheckedPlan;

use crate::frame::Frame;
use crate::host::Raw;
use crate::tables::{Slot, Tables};
use crate::{Backend, Download, Elements, Error, HostMemory, MemoryRange, Wave, Wiring};

/// A weight is copied this much at a time, so that it is never held twice.
const CHUNK_BYTES: usize = 1 << 18;

/// A weight in memory that is at least this large is used where it lies. A smaller one of a mapped file would keep
/// the pages around it.
const MIN_IN_PLACE_BYTES: usize = 1 << 20;

/// For each of the plan's weights, its memory. Strings have none: they stay in the graph.
pub(crate) fn weights<B: Backend>(
    plan: &CheckedPlan,
    backend: &B,
) -> Result<Vec<Option<Arc<B::Memory>>>, Error> {
    let _span = tracing::info_span!("weights", count = plan.weights.len()).entered();
    let weights: Vec<_> = plan
        .weights
        .iter()
        .map(|&(id, _)| plan.graph.value(id))
        .collect();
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

/// A weight's data as the back end's memory: where it lies, if that is the host's, aligned and large.
pub(crate) fn load<B: Backend>(backend: &B, dtype: DType, data: &Data) -> Result<B::Memory, Error> {
    load_then(backend, dtype, data, Data::release)
}

/// As `load`. While the data is copied, `let_go` is told how much of it is done.
fn load_then<B: Backend>(
    backend: &B,
    dtype: DType,
    data: &Data,
    let_go: fn(&Data),
) -> Result<B::Memory, Error> {
    let is_usable = |bytes: &[u8]| {
        bytes.len() >= MIN_IN_PLACE_BYTES && bytes.as_ptr().addr().is_multiple_of(dtype.bytes())
    };
    if data.in_memory().is_some_and(is_usable)
        && let Some(memory) = B::from_host(HostMemory::weight(data.clone()))
    {
        return Ok(memory);
    }
    let on_device =
        |host_bytes: usize| (host_bytes / dtype.bytes()) as u64 * backend.element_bytes(dtype);
    let mut memory = backend.allocate(on_device(data.len()))?;
    let mut buffer = vec![0; CHUNK_BYTES.min(data.len())];
    for start in (0..data.len()).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..CHUNK_BYTES.min(data.len() - start)];
        data.read(start, chunk)?;
        backend.write(&mut memory, on_device(start), dtype, chunk)?;
        // Only whole pages are let go of, so this reaches back over the one that two chunks share.
        let done = start.saturating_sub(CHUNK_BYTES)..start + chunk.len();
        data.slice(done).iter().for_each(let_go);
    }
    Ok(memory)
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
                        tables.add_call(
                            node,
                            (backend.scratch_bytes(node) > 0).then_some(scratch_slot),
                        );
                        kernels.push(crate::program::compile(backend, node)?);
                        node.operands()
                            .for_each(|operand| readers[operand.root().id().index()] += 1);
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
        })
    }

    /// Does the next of the jobs that it was made for.
    fn make(&mut self, job: &Job<'_>) -> Result<(), Error> {
        match &job.method {
            Method::Whole(nodes) => {
                nodes.iter().try_for_each(|&node| self.compute(node))?;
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
            self.allocate(
                result.id().index(),
                result.max_bytes(self.backend).unwrap_or(u64::MAX),
            )?;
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
                data_of(root).into_iter().for_each(Data::release);
            }
        }
        Ok(())
    }

    fn assemble(&mut self, weight: Value<'_>, pieces: &Pieces<'_>) -> Result<(), Error> {
        let backend = self.backend;
        let dtype = weight.dtype();
        let bytes = weight.max_bytes(backend).unwrap_or(u64::MAX);
        let mut memory = backend.allocate(bytes)?;
        let mut offset = 0;
        let mut elements = Vec::new();
        for graph in pieces.graphs().map(Arc::new) {
            let piece = graph.value(graph.outputs()[0].value);
            let job = loading::whole(piece);
            let mut stage = Stage::new(backend, &graph, std::slice::from_ref(&job))?;
            // The next piece may read the same bytes again.
            stage.reads.clear();
            stage.make(&job)?;

            let block = stage.take(piece).expect("a piece holds numbers");
            let from = MemoryRange {
                memory: &block,
                offset: 0,
                bytes: piece.max_bytes(backend).unwrap_or(0),
            };
            elements.resize(
                (from.bytes / backend.element_bytes(dtype)) as usize * dtype.bytes(),
                0,
            );
            backend.read(Download {
                from,
                dtype,
                to: &mut elements,
            })?;
            backend.write(&mut memory, offset, dtype, &elements)?;
            offset += from.bytes;
        }
        self.hold(weight.id().index(), memory, bytes);
        for data in pieces.stored().iter().filter_map(|&stored| data_of(stored)) {
            self.count_read(data)(data);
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
        match root.weight().filter(|_| self.blocks[slot].is_none()) {
            Some(Constant::Bytes(data)) => {
                let memory = load_then(self.backend, root.dtype(), data, self.count_read(data))?;
                self.hold(slot, memory, root.max_bytes(self.backend).unwrap_or(0));
            }
            Some(Constant::Strings(strings)) => self
                .frame
                .place(slot, Raw::shared(Elements::Strings(strings))),
            None => {}
        }
        Ok(())
    }

    fn allocate(&mut self, slot: Slot, bytes: u64) -> Result<(), Error> {
        self.backend
            .allocate(bytes)
            .map(|memory| self.hold(slot, memory, bytes))
    }

    fn hold(&mut self, slot: Slot, memory: B::Memory, bytes: u64) {
        self.frame.raws[slot] = B::as_host(&memory).map_or(Raw::NONE, |host| host.raw(0, bytes));
        self.frame.room[slot] = bytes;
        self.blocks[slot] = Some(memory);
    }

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
        let regions = |slot: Slot| {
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
            regions: &regions,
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
