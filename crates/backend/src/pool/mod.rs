//! Owns the memory behind a graph's values, across runs.

mod access;
mod error;
#[allow(unsafe_code, reason = "it keeps the caller's memory beside its own")]
mod lent;

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tenure_graph::{Constant, DType, Data, Graph, NodeId, Origin, TensorType, Value, ValueId};
use tenure_plan::{Action, BufferId, CheckedPlan, Home};

pub use error::PoolError;

use crate::{Backend, Error, MemoryRange, upload};

/// Names a tensor of one pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorId {
    pool: u32,
    index: u32,
}

/// Storage for one tensor. Its address never changes.
#[derive(Clone, Debug)]
pub struct PoolTensor {
    /// The one type that it is read and written as.
    pub dtype: DType,
    /// Its size on the device, which is enough for its value's largest shape.
    pub bytes: u64,
    /// The arena that it is a slice of, if any.
    pub arena: Option<usize>,
    /// Its first byte within that arena.
    pub offset: u64,
    block: usize,
    writable: bool,
}

/// Where an arena begins.
#[derive(Clone, Copy)]
struct ArenaStart {
    block: usize,
    offset: u64,
}

/// The memory behind a graph's values: slices of a plan's arenas, storage of their own, or the caller's.
///
/// `'m` is how long the caller's memory is lent.
pub struct TensorPool<'m, B: Backend> {
    id: u32,
    backend: B,
    graph: Arc<Graph>,
    plan: Option<Arc<CheckedPlan>>,
    blocks: Vec<Arc<B::Memory>>,
    arenas: Vec<ArenaStart>,
    /// The block that the arenas lie in, if that is the caller's.
    lent_arena: Option<usize>,
    tensors: Vec<PoolTensor>,
    /// By root.
    bound: Vec<Option<TensorId>>,
    slices: HashMap<(BufferId, DType), TensorId>,
    ones: HashMap<TensorType, TensorId>,
    scratch: HashMap<(NodeId, usize), TensorId>,
    planned_scratch: HashMap<NodeId, BufferId>,
    fills: Vec<(TensorId, f64)>,
    /// The bytes of the tensors that have a block of the pool's to themselves.
    own_bytes: u64,
    /// The bytes of the arenas, unless they are the caller's.
    arena_bytes: u64,
    lent: PhantomData<&'m mut [u8]>,
}

impl<B: Backend> TensorPool<'_, B> {
    /// An empty pool for the values of `graph`.
    pub fn new(graph: Arc<Graph>, backend: B) -> Self {
        static POOLS: AtomicU32 = AtomicU32::new(0);
        let values = graph.values().len();
        Self {
            id: POOLS.fetch_add(1, Ordering::Relaxed),
            backend,
            plan: None,
            blocks: Vec::new(),
            arenas: Vec::new(),
            lent_arena: None,
            tensors: Vec::new(),
            bound: vec![None; values],
            graph,
            slices: HashMap::new(),
            ones: HashMap::new(),
            scratch: HashMap::new(),
            planned_scratch: HashMap::new(),
            fills: Vec::new(),
            own_bytes: 0,
            arena_bytes: 0,
            lent: PhantomData,
        }
    }

    /// Allocates the arenas of `plan`, and takes planned values from them from now on.
    pub fn adopt(&mut self, plan: Arc<CheckedPlan>) -> Result<(), Error> {
        self.may_adopt(&plan)?;
        // All are allocated before any is added, so that a failure leaves the pool unchanged.
        let blocks: Vec<_> = plan
            .arenas
            .iter()
            .map(|&bytes| self.backend.allocate(bytes))
            .collect::<Result<_, _>>()?;
        let arenas = blocks
            .into_iter()
            .map(|block| ArenaStart {
                block: self.add_block(Arc::new(block)),
                offset: 0,
            })
            .collect();
        self.arena_bytes = plan.arena_bytes();
        self.follow(plan, arenas);
        Ok(())
    }

    /// The plan, if one was adopted.
    pub fn plan(&self) -> Option<&CheckedPlan> {
        self.plan.as_deref()
    }

    /// The back end that its memory belongs to.
    pub fn device(&self) -> &B {
        &self.backend
    }

    /// Where each of the plan's arenas lies. There are none until a plan is adopted.
    pub fn arenas(&self) -> impl Iterator<Item = MemoryRange<'_, B::Memory>> {
        let sizes = self.plan.iter().flat_map(|plan| &plan.arenas);
        self.arenas
            .iter()
            .zip(sizes)
            .map(|(&ArenaStart { block, offset }, &bytes)| MemoryRange {
                memory: &*self.blocks[block],
                offset,
                bytes,
            })
    }

    /// Gives `value` the caller's `memory`, of `bytes`. It can be written only while nobody else holds it.
    pub fn bind(
        &mut self,
        value: ValueId,
        memory: Arc<B::Memory>,
        bytes: u64,
    ) -> Result<TensorId, Error> {
        let dtype = self.may_bind(value, None, bytes)?;
        let tensor = self.add_whole_block(memory, dtype, bytes);
        Ok(self.set(value, tensor))
    }

    /// Gives `value` a tensor of this pool, such as a free-standing one or the ones.
    pub fn assign(&mut self, value: ValueId, tensor: TensorId) -> Result<TensorId, Error> {
        let PoolTensor { dtype, bytes, .. } = *self.tensor(tensor)?;
        self.may_bind(value, Some(dtype), bytes)?;
        Ok(self.set(value, tensor))
    }

    /// Makes `value` another name for the tensor of `source`, which must have one.
    pub fn alias(&mut self, value: ValueId, source: ValueId) -> Result<TensorId, Error> {
        self.assign(value, self.lookup(source)?)
    }

    /// Whether `value` has a tensor. A view has its root's.
    pub fn is_bound(&self, value: ValueId) -> bool {
        self.root(value)
            .is_ok_and(|root| self.bound[root.id().index()].is_some())
    }

    /// The tensor of `value`. Unlike [`TensorPool::materialise`], it fails if there is none yet.
    pub fn lookup(&self, value: ValueId) -> Result<TensorId, PoolError> {
        self.bound[self.root(value)?.id().index()]
            .ok_or_else(|| PoolError::Unbound(self.graph.value(value).name().into()))
    }

    /// The tensor of `value`, made on the first request: a slice of an arena if it is planned, else storage of
    /// its own, which holds a weight's data and otherwise zeros.
    pub fn materialise(&mut self, value: ValueId) -> Result<TensorId, Error> {
        let graph = self.graph.clone();
        let root = graph.value(self.root(value)?.id());
        let tensor = if let Some(tensor) = self.bound[root.id().index()] {
            tensor
        } else if let Some(buffer) = self.buffer_of(root.id()) {
            self.slice(buffer, root.dtype())
        } else if let Some(Constant::Bytes(data)) = root.weight() {
            let memory = upload::weight(&self.backend, root.dtype(), data, Data::release)?;
            let tensor = self.own(memory, root.dtype(), self.bytes_of(root)?);
            self.tensors[tensor.index as usize].writable = false;
            tensor
        } else {
            self.allocate(root.dtype(), self.bytes_of(root)?)?
        };
        Ok(self.set(value, tensor))
    }

    /// Materialises every input, weight and state of plain bytes that has no tensor yet.
    pub fn materialise_leaves(&mut self) -> Result<(), Error> {
        let graph = self.graph.clone();
        for value in graph.values() {
            let is_leaf = matches!(
                value.origin(),
                Origin::Input | Origin::Weight | Origin::State
            );
            if is_leaf && value.dtype().is_plain() {
                self.materialise(value.id())?;
            }
        }
        Ok(())
    }

    /// A tensor of zeros that belongs to no value.
    pub fn create(&mut self, tensor: &TensorType) -> Result<TensorId, Error> {
        let unit = self.backend.element_bytes(tensor.dtype);
        match tensor
            .max_elements()
            .and_then(|count| count.checked_mul(unit))
        {
            Some(bytes) if tensor.dtype.is_plain() => self.allocate(tensor.dtype, bytes),
            _ => Err(PoolError::Unsized(tensor.to_string()).into()),
        }
    }

    /// The read-only tensor of ones that all who ask for this shape and type share.
    pub fn ones(&mut self, tensor: &TensorType) -> Result<TensorId, Error> {
        if let Some(&ones) = self.ones.get(tensor) {
            return Ok(ones);
        }
        let ones = self.create(tensor)?;
        self.fill(ones, 1.0)?;
        self.tensors[ones.index as usize].writable = false;
        self.ones.insert(tensor.clone(), ones);
        Ok(ones)
    }

    /// At least `bytes` of scratch, the same for each request with this `node` and `slot` that it is large
    /// enough for. Slot 0 is the plan's, if that has enough.
    pub fn scratch(&mut self, node: NodeId, slot: usize, bytes: u64) -> Result<TensorId, Error> {
        let mut known = self.scratch.get(&(node, slot)).copied();
        if known.is_none()
            && slot == 0
            && let Some(&buffer) = self.planned_scratch.get(&node)
        {
            known = Some(self.slice(buffer, DType::U8));
        }
        let tensor = match known {
            Some(tensor) if self.tensors[tensor.index as usize].bytes >= bytes => tensor,
            _ => self.allocate(DType::U8, bytes)?,
        };
        self.scratch.insert((node, slot), tensor);
        Ok(tensor)
    }

    /// The type, size and place of a tensor. Fails for another pool's.
    pub fn tensor(&self, id: TensorId) -> Result<&PoolTensor, PoolError> {
        if id.pool == self.id {
            Ok(&self.tensors[id.index as usize])
        } else {
            Err(PoolError::Foreign)
        }
    }

    /// How many tensors there are. Aliases and views add none.
    pub fn tensor_count(&self) -> usize {
        self.tensors.len()
    }

    /// The memory that the pool holds, without the caller's.
    pub fn allocated_bytes(&self) -> u64 {
        self.own_bytes + self.arena_bytes
    }

    /// What it would hold with one allocation for each buffer of the plan.
    pub fn unpacked_bytes(&self) -> u64 {
        self.own_bytes + self.plan.as_ref().map_or(0, |plan| plan.unpacked_bytes())
    }

    pub(crate) fn allocate(&mut self, dtype: DType, bytes: u64) -> Result<TensorId, Error> {
        let memory = self.backend.allocate(bytes)?;
        Ok(self.own(memory, dtype, bytes))
    }

    fn may_adopt(&self, plan: &CheckedPlan) -> Result<(), PoolError> {
        if self.plan.is_some() {
            return Err(PoolError::AlreadyPlanned);
        }
        if !Arc::ptr_eq(&plan.graph, &self.graph) {
            return Err(PoolError::OtherGraph);
        }
        for value in self.graph.values() {
            let is_planned = matches!(plan.homes[value.id().index()], Home::Arena(_));
            if is_planned && self.is_bound(value.id()) {
                return Err(PoolError::AlreadyBound(value.name().into()));
            }
        }
        Ok(())
    }

    fn follow(&mut self, plan: Arc<CheckedPlan>, arenas: Vec<ArenaStart>) {
        for command in &plan.commands {
            if let Action::Launch(node) = command.action
                && let Some(buffer) = command.scratch
            {
                self.planned_scratch.insert(node, buffer);
            }
        }
        self.plan = Some(plan);
        self.arenas = arenas;
    }

    /// Confirms that `value` is free to take a tensor of this type and size, and returns its type.
    fn may_bind(
        &self,
        value: ValueId,
        dtype: Option<DType>,
        bytes: u64,
    ) -> Result<DType, PoolError> {
        let root = self.root(value)?;
        if self.is_bound(value) || self.buffer_of(value).is_some() {
            return Err(PoolError::AlreadyBound(root.name().into()));
        }
        let dtype = dtype.unwrap_or(root.dtype());
        if dtype != root.dtype() || bytes < self.bytes_of(root)? {
            let given = format!("{bytes} bytes of {dtype}");
            return Err(PoolError::Unsuitable {
                value: root.name().into(),
                needed: root.tensor_type().to_string(),
                given,
            });
        }
        Ok(dtype)
    }

    fn root(&self, value: ValueId) -> Result<Value<'_>, PoolError> {
        if value.index() < self.bound.len() {
            Ok(self.graph.value(value).root())
        } else {
            Err(PoolError::Foreign)
        }
    }

    fn bytes_of(&self, root: Value<'_>) -> Result<u64, PoolError> {
        match root.max_bytes(&self.backend) {
            Some(bytes) if root.dtype().is_plain() => Ok(bytes),
            _ => Err(PoolError::Unsized(root.tensor_type().to_string())),
        }
    }

    fn buffer_of(&self, value: ValueId) -> Option<BufferId> {
        if let Home::Arena(buffer) = self.plan.as_ref()?.homes[value.index()] {
            Some(buffer)
        } else {
            None
        }
    }

    fn slice(&mut self, id: BufferId, dtype: DType) -> TensorId {
        if let Some(&tensor) = self.slices.get(&(id, dtype)) {
            return tensor;
        }
        let plan = self.plan.as_ref().expect("buffers come from the plan");
        let buffer = &plan.buffers[id.index()];
        let tensor = self.add_tensor(PoolTensor {
            dtype,
            bytes: buffer.interval.size,
            arena: Some(buffer.arena),
            offset: buffer.offset,
            block: self.arenas[buffer.arena].block,
            writable: true,
        });
        self.slices.insert((id, dtype), tensor);
        tensor
    }

    fn own(&mut self, memory: B::Memory, dtype: DType, bytes: u64) -> TensorId {
        self.own_bytes += bytes;
        self.add_whole_block(Arc::new(memory), dtype, bytes)
    }

    fn add_whole_block(&mut self, memory: Arc<B::Memory>, dtype: DType, bytes: u64) -> TensorId {
        let block = self.add_block(memory);
        self.add_tensor(PoolTensor {
            dtype,
            bytes,
            arena: None,
            offset: 0,
            block,
            writable: true,
        })
    }

    fn add_block(&mut self, memory: Arc<B::Memory>) -> usize {
        self.blocks.push(memory);
        self.blocks.len() - 1
    }

    fn add_tensor(&mut self, tensor: PoolTensor) -> TensorId {
        self.tensors.push(tensor);
        TensorId {
            pool: self.id,
            index: self.tensors.len() as u32 - 1,
        }
    }

    fn set(&mut self, value: ValueId, tensor: TensorId) -> TensorId {
        let root = self.graph.value(value).root().id();
        self.bound[root.index()] = Some(tensor);
        tensor
    }
}

impl<B: Backend> fmt::Debug for TensorPool<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "TensorPool({} tensors in {} bytes)",
            self.tensor_count(),
            self.allocated_bytes()
        )
    }
}
