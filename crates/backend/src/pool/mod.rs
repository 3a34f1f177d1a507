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

use tenure_graph::{Constant, DType, Graph, NodeId, Origin, TensorType, Value, ValueId};
use tenure_plan::{Action, BufferId, CheckedPlan, Home};

pub use error::PoolError;

use crate::{Backend, Error, MemoryRange, setup};

/// Names a tensor of one pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorId {
    pool: u32,
    index: u32,
}

/// Storage for one tensor. Its address never changes.
#[derive(Clone, Debug)]
pub struct PoolTensor {
    /// The type of its elements.
    pub dtype: DType,
    /// Its size.
    pub bytes: u64,
    /// The arena that it is a slice of, if any.
    pub arena: Option<usize>,
    /// Its first byte within that arena.
    pub offset: u64,
    block: usize,
    writable: bool,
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
    /// For each arena, its block and its first byte there.
    arenas: Vec<(usize, u64)>,
    tensors: Vec<PoolTensor>,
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
        let blocks: Vec<_> = plan
            .arenas
            .iter()
            .map(|&bytes| self.backend.allocate(bytes))
            .collect::<Result<_, _>>()?;
        let arenas = blocks
            .into_iter()
            .map(|block| (self.add_block(Arc::new(block)), 0))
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

    /// The plan's arenas.
    pub fn arenas(&self) -> impl Iterator<Item = MemoryRange<'_, B::Memory>> {
        let sizes = self.plan.iter().flat_map(|plan| &plan.arenas);
        self.arenas
            .iter()
            .zip(sizes)
            .map(|(&(block, offset), &bytes)| MemoryRange {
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
        let block = self.add_block(memory);
        let tensor = self.add_tensor(PoolTensor {
            dtype,
            bytes,
            arena: None,
            offset: 0,
            block,
            writable: true,
        });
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

    /// The tensor of `value`.
    pub fn lookup(&self, value: ValueId) -> Result<TensorId, PoolError> {
        self.bound[self.root(value)?.id().index()]
            .ok_or_else(|| PoolError::Unbound(self.graph.value(value).name().into()))
    }

    /// The tensor of `value`, made on the first request: a slice of an arena if it is planned, else storage of
    /// its own, which holds a weight's data and otherwise zeros.
    pub fn materialise(&mut self, value: ValueId) -> Result<TensorId, Error> {
        let graph = self.graph.clone();
        let root = graph.value(self.root(value)?.id());
        let tensor = match (
            self.bound[root.id().index()],
            self.buffer_of(root.id()),
            root.weight(),
        ) {
            (Some(tensor), ..) => tensor,
            (_, Some(buffer), _) => self.slice(buffer, root.dtype()),
            (_, _, Some(Constant::Bytes(data))) => {
                let memory = setup::load(&self.backend, root.dtype(), data)?;
                let tensor = self.own(memory, root.dtype(), self.bytes_of(root)?);
                self.tensors[tensor.index as usize].writable = false;
                tensor
            }
            _ => self.allocate(root.dtype(), self.bytes_of(root)?)?,
        };
        Ok(self.set(value, tensor))
    }

    /// Materialises every input, weight and state of plain bytes that has no tensor yet.
    pub fn materialise_leaves(&mut self) -> Result<(), Error> {
        let graph = self.graph.clone();
        let is_leaf = |value: &Value<'_>| {
            matches!(
                value.origin(),
                Origin::Input | Origin::Weight | Origin::State
            )
        };
        let mut leaves = graph
            .values()
            .filter(is_leaf)
            .filter(|leaf| leaf.dtype().is_plain());
        leaves.try_for_each(|leaf| self.materialise(leaf.id()).map(drop))
    }

    /// A tensor of zeros that belongs to no value.
    pub fn create(&mut self, tensor: &TensorType) -> Result<TensorId, Error> {
        let bytes = tensor
            .max_elements()
            .and_then(|count| count.checked_mul(self.backend.element_bytes(tensor.dtype)));
        let bytes = bytes
            .filter(|_| tensor.dtype.is_plain())
            .ok_or_else(|| PoolError::Unsized(tensor.to_string()))?;
        self.allocate(tensor.dtype, bytes)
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
        let planned = self
            .planned_scratch
            .get(&node)
            .copied()
            .filter(|_| slot == 0);
        let known = self
            .scratch
            .get(&(node, slot))
            .copied()
            .or_else(|| Some(self.slice(planned?, DType::U8)));
        let tensor = match known.filter(|known| self.tensors[known.index as usize].bytes >= bytes) {
            Some(tensor) => tensor,
            None => self.allocate(DType::U8, bytes)?,
        };
        self.scratch.insert((node, slot), tensor);
        Ok(tensor)
    }

    /// Looks a tensor up.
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
        self.backend
            .allocate(bytes)
            .map(|memory| self.own(memory, dtype, bytes))
    }

    fn may_adopt(&self, plan: &CheckedPlan) -> Result<(), PoolError> {
        if self.plan.is_some() {
            return Err(PoolError::AlreadyPlanned);
        }
        if !Arc::ptr_eq(&plan.graph, &self.graph) {
            return Err(PoolError::OtherGraph);
        }
        let clashes = |value: &Value<'_>| {
            matches!(plan.homes[value.id().index()], Home::Arena(_)) && self.is_bound(value.id())
        };
        self.graph.values().find(clashes).map_or(Ok(()), |value| {
            Err(PoolError::AlreadyBound(value.name().into()))
        })
    }

    fn follow(&mut self, plan: Arc<CheckedPlan>, arenas: Vec<(usize, u64)>) {
        let scratch = |command: &tenure_plan::Command| match command.action {
            Action::Launch(node) => Some((node, command.scratch?)),
            _ => None,
        };
        self.planned_scratch = plan.commands.iter().filter_map(scratch).collect();
        (self.plan, self.arenas) = (Some(plan), arenas);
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
        let bytes = root
            .max_bytes(&self.backend)
            .filter(|_| root.dtype().is_plain());
        bytes.ok_or_else(|| PoolError::Unsized(root.tensor_type().to_string()))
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
        let buffer = &self
            .plan
            .as_ref()
            .expect("buffers come from the plan")
            .buffers[id.index()];
        let (bytes, arena, block) = (
            buffer.interval.size,
            Some(buffer.arena),
            self.arenas[buffer.arena].0,
        );
        let tensor = self.add_tensor(PoolTensor {
            dtype,
            bytes,
            arena,
            offset: buffer.offset,
            block,
            writable: true,
        });
        self.slices.insert((id, dtype), tensor);
        tensor
    }

    fn own(&mut self, memory: B::Memory, dtype: DType, bytes: u64) -> TensorId {
        self.own_bytes += bytes;
        let block = self.add_block(Arc::new(memory));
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
        *self.bound[self.graph.value(value).root().id().index()].insert(tensor)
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
