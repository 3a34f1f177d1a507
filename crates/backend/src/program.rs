//! A checked plan with its kernels and weights.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use tenure_graph::{Value, ValueId};
use tenure_plan::{Action, CheckedPlan, Home};

use crate::host::trim_heap;
use crate::instruction::{self, Instruction};
use crate::sharing::Weight;
use crate::tables::{Slot, Tables};
use crate::{Backend, Download, Error, MemoryRange, Tensor, fit, sharing};

/// All that the sessions of one model share. It is `Send + Sync`.
pub struct Program<B: Backend> {
    pub(crate) backend: B,
    pub(crate) plan: Arc<CheckedPlan>,
    pub(crate) tables: Tables,
    /// By call.
    pub(crate) kernels: Vec<B::Kernel>,
    /// In the order of the plan's weights. Strings have no memory: they stay in the graph.
    pub(crate) weights: Vec<Option<Arc<Weight<B>>>>,
    /// By input: what a run that leaves it out takes.
    pub(crate) defaults: Vec<Option<Tensor>>,
    /// One for each command of the plan.
    pub(crate) instructions: Vec<Instruction>,
    /// The slot of each home, but for weights and counted values, which have one each.
    pub(crate) slots: HashMap<Home, Slot>,
}

impl<B: Backend> Program<B> {
    /// Compiles the kernels and loads the weights. Fails if the plan was made for a target that differs from
    /// `backend`.
    pub fn new(plan: CheckedPlan, backend: B) -> Result<Self, Error> {
        Self::beside(plan, backend, &[])
    }

    /// As [`Program::new`], but a weight that one of `others` has made in the same way from the same stored bytes
    /// is shared with it.
    pub fn beside(plan: CheckedPlan, backend: B, others: &[Arc<Self>]) -> Result<Self, Error> {
        let _span = tracing::info_span!("compile", backend = backend.name()).entered();
        fit::check(&plan, &backend)?;

        if plan.streamed_bytes() > 0 || plan.options.total_budget.is_some() {
            trim_heap();
        }

        let mut slots = Slots::default();
        let mut tables = Tables::new(plan.graph.clone(), &backend, |value| {
            slots.of_value(value, plan.homes[value.id().index()])
        });

        let mut kernels = Vec::with_capacity(plan.commands.len());
        for command in &plan.commands {
            let Action::Launch(id) = command.action else {
                continue;
            };
            let node = plan.graph.node(id);
            if instruction::is_upload(&backend, node) {
                fit::check_layouts(&backend, node)?;
                continue;
            }
            kernels.push(fit::compile(&backend, node)?);
            let scratch = command
                .scratch
                .map(|buffer| slots.of_home(Home::Arena(buffer)));
            tables.add_call(node, scratch);
        }
        tables.slots = slots.count();

        let instructions = instruction::decode(&plan, &backend);
        let weights = sharing::weights(&plan, &backend, others)?;
        Ok(Self {
            backend,
            defaults: plan
                .graph
                .inputs()
                .map(default_of)
                .collect::<Result<_, _>>()?,
            plan: Arc::new(plan),
            tables,
            kernels,
            weights,
            instructions,
            slots: slots.by_home,
        })
    }

    /// The plan that every session follows, with its sizes.
    pub fn plan(&self) -> &CheckedPlan {
        &self.plan
    }

    /// A copy of each of the plan's weights, as the back end holds it. One of strings has no bytes.
    pub fn read_weights(&self) -> Result<Vec<Vec<u8>>, Error> {
        let mut copies = Vec::new();
        for (memory, &(id, bytes)) in self.weights.iter().zip(&self.plan.weights) {
            let mut copy = Vec::new();
            if let Some(memory) = memory {
                let dtype = self.plan.graph.value(id).dtype();
                copy.resize(
                    (bytes / self.backend.element_bytes(dtype)) as usize * dtype.bytes(),
                    0,
                );
                self.backend.read(Download {
                    from: MemoryRange {
                        memory: &*memory.0,
                        offset: 0,
                        bytes,
                    },
                    dtype,
                    to: &mut copy,
                })?;
            }
            copies.push(copy);
        }
        Ok(copies)
    }

    /// How many of the plan's [`weight_bytes`](tenure_plan::Plan::weight_bytes) another program holds too.
    pub fn shared_weight_bytes(&self) -> u64 {
        let mut shared = 0;
        for (&(_, bytes), weight) in self.plan.weights.iter().zip(&self.weights) {
            if weight
                .as_ref()
                .is_some_and(|weight| Arc::strong_count(weight) > 1)
            {
                shared += bytes;
            }
        }
        shared
    }

    /// The back end that holds the kernels and the weights.
    pub fn backend(&self) -> &B {
        &self.backend
    }
}

fn default_of(input: Value<'_>) -> Result<Option<Tensor>, Error> {
    let Some(default) = input.graph().default_of(input.name()) else {
        return Ok(None);
    };
    Tensor::from_bytes(input.dtype(), &default.shape, default.data.bytes()).map(Some)
}

impl<B: Backend> fmt::Debug for Program<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.plan.graph.name();
        write!(f, "Program(`{name}` on {})", self.backend.name())
    }
}

/// Numbers each stretch of storage when it is first met.
#[derive(Default)]
struct Slots {
    by_home: HashMap<Home, Slot>,
    /// All weights have one home, and so have all counted values, so their roots tell them apart.
    by_root: HashMap<ValueId, Slot>,
}

impl Slots {
    fn count(&self) -> usize {
        self.by_home.len() + self.by_root.len()
    }

    fn of_value(&mut self, value: Value<'_>, home: Home) -> Option<Slot> {
        let slot = match home {
            Home::Nowhere => return None,
            Home::Weight | Home::Counted => self.of_root(value.root().id()),
            _ => self.of_home(home),
        };
        // An empty view reads nothing, so its root need not be alive. A counted one still carries a reference.
        let has_storage = !value.is_empty() || value.is_counted() || value.is_root();
        has_storage.then_some(slot)
    }

    fn of_home(&mut self, home: Home) -> Slot {
        let next = self.count();
        *self.by_home.entry(home).or_insert(next)
    }

    fn of_root(&mut self, root: ValueId) -> Slot {
        let next = self.count();
        *self.by_root.entry(root).or_insert(next)
    }
}
