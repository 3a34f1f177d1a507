//! Puts the weights on the device, running the constant nodes once and dropping what only they needed.

use std::sync::Arc;

use tenure_graph::{Constant, DType, Data, Node, Value};
use tenure_plan::CheckedPlan;

use crate::frame::Frame;
use crate::host::Raw;
use crate::tables::{Slot, Tables};
use crate::{Backend, Elements, Error, HostMemory, Region, Wave, Wiring};

/// A weight is copied this much at a time, so that its pages and the copy's are not both held.
const CHUNK_BYTES: usize = 1 << 20;

/// For each of the plan's weights, its memory. Strings have none: they stay in the graph.
pub(crate) fn weights<B: Backend>(
    plan: &CheckedPlan,
    backend: &B,
) -> Result<Vec<Option<Arc<B::Memory>>>, Error> {
    let nodes = largest_first(plan);
    let _span = tracing::info_span!("weights", nodes = nodes.len()).entered();
    let graph = &plan.graph;
    let scratch_slot = graph.values().len();
    let mut tables =
        Tables::new(graph.clone(), backend, |value| (!value.is_empty()).then(|| value.root().id().index()));

    let mut readers = vec![0_usize; scratch_slot];
    for &node in &nodes {
        tables.add_call(node, (backend.scratch_bytes(node) > 0).then_some(scratch_slot));
        node.operands().for_each(|operand| readers[operand.root().id().index()] += 1);
    }
    plan.weights.iter().for_each(|(weight, _)| readers[weight.index()] += 1);
    let kernels: Vec<_> =
        nodes.iter().map(|&node| crate::program::compile(backend, node)).collect::<Result<_, _>>()?;
    tables.slots = scratch_slot + 1;

    let mut stage =
        Stage { backend, frame: Frame::new(&tables), blocks: (0..tables.slots).map(|_| None).collect() };
    for (call, &node) in nodes.iter().enumerate() {
        node.operands()
            .filter(|operand| !operand.is_empty())
            .try_for_each(|operand| stage.load(operand.root()))?;
        for result in node.results() {
            stage.allocate(result.id().index(), result.max_bytes(backend).unwrap_or(u64::MAX))?;
        }
        if let Some(slot) = tables.calls[call].scratch {
            stage.allocate(slot, backend.scratch_bytes(node))?;
        }
        stage.run(&tables, &kernels, call)?;
        stage.blocks[scratch_slot] = None;
        for root in node.operands().map(Value::root) {
            readers[root.id().index()] -= 1;
            if readers[root.id().index()] == 0 {
                stage.discard(root);
            }
        }
    }
    let keep = |&(id, _): &(tenure_graph::ValueId, u64)| {
        stage.load(graph.value(id))?;
        Ok(stage.blocks[id.index()].take().map(Arc::new))
    };
    plan.weights.iter().map(keep).collect()
}

/// The constant nodes that each weight needs, from the largest weight down. A source is held beside its result
/// for a moment, and this way the large ones are gone before most of the memory is taken.
fn largest_first(plan: &CheckedPlan) -> Vec<Node<'_>> {
    let mut weights = plan.weights.clone();
    weights.sort_by_key(|&(_, bytes)| bytes);
    let maker = |value: Value<'_>| {
        value.root().producer().filter(|node| node.is_kernel() && !value.is_empty()).map(Node::id)
    };
    let mut pending: Vec<_> =
        weights.iter().filter_map(|&(id, _)| Some((maker(plan.graph.value(id))?, false))).collect();
    let (mut order, mut is_seen) = (Vec::new(), vec![false; plan.graph.node_count()]);
    while let Some((id, has_operands)) = pending.pop() {
        let node = plan.graph.node(id);
        if has_operands {
            order.push(node);
        } else if !std::mem::replace(&mut is_seen[id.index()], true) {
            pending.push((id, true));
            pending.extend(node.operands().filter_map(maker).map(|maker| (maker, false)));
        }
    }
    order
}

/// A weight's data as the back end's memory: where it lies, if that is the host's, aligned and large. A small
/// one would keep the pages around it mapped.
pub(crate) fn load<B: Backend>(backend: &B, dtype: DType, data: &Data) -> Result<B::Memory, Error> {
    let (bytes, unit) = (data.bytes(), backend.element_bytes(dtype));
    let is_usable = bytes.len() >= CHUNK_BYTES && bytes.as_ptr().addr().is_multiple_of(dtype.bytes());
    let in_place = is_usable.then(|| B::from_host(HostMemory::weight(data.clone())));
    if let Some(memory) = in_place.flatten() {
        return Ok(memory);
    }
    let on_device = |host_bytes: usize| (host_bytes / dtype.bytes()) as u64 * unit;
    let mut memory = backend.allocate(on_device(bytes.len()))?;
    for start in (0..bytes.len()).step_by(CHUNK_BYTES) {
        let range = start..bytes.len().min(start + CHUNK_BYTES);
        backend.write(&mut memory, on_device(start), dtype, &bytes[range.clone()])?;
        data.slice(range).iter().for_each(Data::release);
    }
    Ok(memory)
}

struct Stage<'a, B: Backend> {
    backend: &'a B,
    frame: Frame,
    blocks: Vec<Option<B::Memory>>,
}

impl<B: Backend> Stage<'_, B> {
    fn load(&mut self, root: Value<'_>) -> Result<(), Error> {
        let slot = root.id().index();
        match root.weight().filter(|_| self.blocks[slot].is_none()) {
            Some(Constant::Bytes(data)) => {
                self.hold(
                    slot,
                    load(self.backend, root.dtype(), data)?,
                    root.max_bytes(self.backend).unwrap_or(0),
                );
            }
            Some(Constant::Strings(strings)) => {
                self.frame.place(slot, Raw::shared(Elements::Strings(strings)))
            }
            None => {}
        }
        Ok(())
    }

    fn allocate(&mut self, slot: Slot, bytes: u64) -> Result<(), Error> {
        self.backend.allocate(bytes).map(|memory| self.hold(slot, memory, bytes))
    }

    fn hold(&mut self, slot: Slot, memory: B::Memory, bytes: u64) {
        self.frame.raws[slot] = B::as_host(&memory).map_or(Raw::NONE, |host| host.raw(0, bytes));
        (self.frame.room[slot], self.blocks[slot]) = (bytes, Some(memory));
    }

    fn discard(&mut self, root: Value<'_>) {
        self.frame.place(root.id().index(), Raw::NONE);
        self.blocks[root.id().index()] = None;
        if let Some(Constant::Bytes(data)) = root.weight() {
            data.release();
        }
    }

    fn run(&mut self, tables: &Tables, kernels: &[B::Kernel], call: usize) -> Result<(), Error> {
        self.frame.prepare(tables, call)?;
        let (frame, calls) = (&self.frame, &[call]);
        let regions = |slot: Slot| {
            Some(Region { memory: self.blocks[slot].as_ref()?, offset: 0, bytes: frame.room[slot] })
        };
        let wave = || Wave { tables, frame, kernels, calls, regions: &regions };
        let mut queue = self.backend.open(Wiring { calls: wave(), uploads: &[], downloads: &[] })?;
        self.backend.launch(&mut queue, wave())?;
        self.backend.finish(&mut queue, &mut [])
    }
}
