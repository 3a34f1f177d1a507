//! The memory and time of one region with every tensor whole, in the order of its nodes.
//!
//! These are estimates to choose by. The planner has the last word on bytes.

use std::collections::HashMap;

use smallvec::SmallVec;
use tenure_graph::{Costs, Graph, Node, Origin, Region, Target, Value, ValueId};

/// Arena bytes that the region holds from one position to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Buffer {
    pub root: ValueId,
    pub bytes: u64,
    pub first: usize,
    pub last: usize,
}

/// One node of the region. Its index among the others is its *position*.
pub(crate) struct Stage<'g> {
    pub node: Node<'g>,
    /// `None` for what is no kernel, and for a kernel that the target will not have cut.
    pub costs: Option<Costs>,
    pub scratch: u64,
    /// The operands that its result may be written over.
    pub overwritable: SmallVec<[usize; 2]>,
    /// The bytes alive while it runs, apart from those of its own regions.
    pub during: u64,
    /// The bytes alive once it has run.
    pub after: u64,
}

pub(crate) struct Profile<'g> {
    pub stages: Vec<Stage<'g>>,
    /// By value, rising. What the region hands on is read at the position past the last.
    readers: HashMap<ValueId, SmallVec<[usize; 2]>>,
    /// By root. A root of an outer region is that region's to count.
    buffers: HashMap<ValueId, Buffer>,
}

impl<'g> Profile<'g> {
    pub fn new(graph: &'g Graph, region: &Region, target: &dyn Target) -> Self {
        let mut profile = Self {
            stages: Vec::new(),
            readers: HashMap::new(),
            buffers: HashMap::new(),
        };
        for &id in &region.nodes {
            let node = graph.node(id);
            if !node.is_constant() {
                profile.add(node, target);
            }
        }

        let end = profile.stages.len();
        if std::ptr::eq(region, graph.body()) {
            for result in graph.results() {
                profile.read(result, end);
            }
        }
        for &yielded in &region.yields {
            profile.read(graph.value(yielded), end);
        }
        profile.sum_live_bytes();
        profile
    }

    /// The positions at which `value` itself is read, and not a view of it.
    pub fn readers(&self, value: ValueId) -> &[usize] {
        self.readers.get(&value).map_or(&[], SmallVec::as_slice)
    }

    /// The bytes that `value` lies in, if they are this region's.
    pub fn buffer(&self, value: Value<'_>) -> Option<Buffer> {
        self.buffers.get(&value.root().id()).copied()
    }

    /// The most bytes alive at once, apart from those of inner regions.
    pub fn peak(&self) -> u64 {
        let during = self.stages.iter().map(|stage| stage.during);
        during.max().unwrap_or(0)
    }

    fn add(&mut self, node: Node<'g>, target: &dyn Target) {
        let position = self.stages.len();
        for value in reads(node) {
            self.read(value, position);
        }
        for result in node.results().filter(|result| result.is_root()) {
            if let Some(bytes) = arena_bytes(result, target) {
                // Room takes no bytes until something is written to it.
                let writes = node.is_kernel() || node.op().is_control();
                let buffer = Buffer {
                    root: result.id(),
                    bytes,
                    first: if writes { position } else { usize::MAX },
                    last: position,
                };
                self.buffers.insert(result.id(), buffer);
            }
        }
        for result in node.results().filter(|_| !node.is_view()) {
            if let Some(buffer) = self.buffers.get_mut(&result.root().id())
                && (node.is_kernel() || node.op().is_control())
            {
                buffer.first = buffer.first.min(position);
            }
        }

        let mut stage = Stage {
            node,
            costs: None,
            scratch: 0,
            overwritable: SmallVec::new(),
            during: 0,
            after: 0,
        };
        if node.is_kernel() {
            stage.costs = target.costs(node);
            stage.scratch = target.scratch_bytes(node);
            let operands = 0..node.operands().len();
            stage.overwritable = operands
                .filter(|&operand| node.may_overwrite(operand, target))
                .collect();
        }
        self.stages.push(stage);
    }

    fn read(&mut self, value: Value<'_>, position: usize) {
        let readers = self.readers.entry(value.id()).or_default();
        if readers.last() != Some(&position) {
            readers.push(position);
        }
        if let Some(buffer) = self.buffers.get_mut(&value.root().id()) {
            buffer.last = position;
        }
    }

    fn sum_live_bytes(&mut self) {
        self.buffers.retain(|_, buffer| buffer.first <= buffer.last);
        let mut born = vec![0; self.stages.len() + 1];
        let mut freed = vec![0; self.stages.len() + 1];
        for buffer in self.buffers.values() {
            born[buffer.first] += buffer.bytes;
            freed[buffer.last] += buffer.bytes;
        }

        let mut live = 0;
        for position in 0..self.stages.len() {
            live += born[position];
            let shared = self.bytes_taken_in_place(position).min(born[position]);
            let stage = &mut self.stages[position];
            stage.during = live - shared + stage.scratch;
            live -= freed[position];
            stage.after = live;
        }
    }

    /// The size of an operand that dies at `position`, and that the result there may be written over.
    fn bytes_taken_in_place(&self, position: usize) -> u64 {
        let stage = &self.stages[position];
        for &operand in &stage.overwritable {
            match self.buffer(stage.node.operand(operand)) {
                Some(buffer) if buffer.last == position => return buffer.bytes,
                _ => {}
            }
        }
        0
    }
}

/// The values that `node` reads, within its regions too.
fn reads(node: Node<'_>) -> Vec<Value<'_>> {
    let graph = node.graph();
    let mut values: Vec<_> = node.operands().chain(node.destination()).collect();
    for region in node.regions() {
        values.extend(region.yields.iter().map(|&id| graph.value(id)));
        for &inner in &region.nodes {
            values.extend(reads(graph.node(inner)));
        }
    }
    values
}

/// The bytes of a root that the planner will put in the arena.
pub(crate) fn arena_bytes(root: Value<'_>, target: &dyn Target) -> Option<u64> {
    let is_computed = matches!(root.origin(), Origin::Node(_)) && !root.is_constant();
    if is_computed && !root.is_counted() {
        root.max_bytes(target)
    } else {
        None
    }
}

/// The most bytes that the elements of `value` take side by side.
pub(crate) fn element_bytes(value: Value<'_>, target: &dyn Target) -> u64 {
    let elements = value.tensor_type().max_elements().unwrap_or(0);
    elements.saturating_mul(target.element_bytes(value.dtype()))
}

/// The estimated nanoseconds of one run of `graph`, with each node counted once.
pub(crate) fn time(graph: &Graph, target: &dyn Target) -> f64 {
    let mut total = 0.0;
    for node in kernels(graph) {
        let Some(costs) = target.costs(node) else {
            continue;
        };
        total += costs.launch + costs.multiply_add * node.multiply_adds();
        for value in node.operands().chain(node.results()) {
            // A broadcast touches no more than there is, and a lookup in a table no more than it writes.
            let mut touched = element_bytes(value.root(), target).min(element_bytes(value, target));
            if value.is_constant() && node.multiply_adds() == 0.0 {
                touched = touched.min(element_bytes(node.result(0), target));
            }
            total += costs.per_byte(touched) * touched as f64;
        }
    }
    total
}

/// The multiply-adds of one run of `graph`, with each node counted once.
pub(crate) fn multiply_adds(graph: &Graph) -> f64 {
    kernels(graph).map(Node::multiply_adds).sum()
}

fn kernels(graph: &Graph) -> impl Iterator<Item = Node<'_>> {
    let nodes = graph.nodes().into_iter();
    nodes.filter(|node| node.is_kernel() && !node.is_constant())
}
