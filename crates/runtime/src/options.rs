//! How to compile a model.

use tenure_plan::{Order, Reuse};
use tenure_rewrite::Bound;

/// How to rewrite and plan a model. The methods set the fields that are needed most.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Dimensions, states, kept values and fusion.
    pub rewrite: tenure_rewrite::Options,
    /// Reuse, order, ownership and the budget.
    pub plan: tenure_plan::Options,
    /// How far large tensors are computed in parts.
    pub tiling: Tiling,
    /// Whether to stream every weight that can be, for the smallest total.
    pub least_total: bool,
    /// The sizes of the memories that the arena is divided among, fastest first. With none it is one piece.
    pub memories: Vec<u64>,
}

/// How far large tensors are computed in parts. Without [fusion](Options::fuse), none is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tiling {
    /// Wherever that costs no time; or, under a [budget](Options::budget), for the fastest plan that fits.
    #[default]
    Auto,
    /// For the smallest arena that takes not much more time.
    Smallest,
    /// Not at all.
    Off,
}

impl Options {
    /// Fusion, automatic reuse and order, and no budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fixes a dimension. One that the file leaves unnamed is called `INPUT:AXIS`.
    pub fn dim(mut self, name: impl Into<String>, length: u64) -> Self {
        self.rewrite
            .dims
            .push((name.into(), Bound::Exactly(length)));
        self
    }

    /// Allows a dimension any length up to `most`, under one plan. It may be a sum, such as `past + seq`.
    /// A length that depends on data is called `OUTPUT:AXIS`, or by the name that the file gives that axis.
    pub fn max(mut self, name: impl Into<String>, most: u64) -> Self {
        self.rewrite.dims.push((name.into(), Bound::AtMost(most)));
        self
    }

    /// Feeds `output` back to `input` between runs. A `*` in both stands for the same text.
    pub fn state(mut self, input: impl Into<String>, output: impl Into<String>) -> Self {
        self.rewrite.states.push((input.into(), output.into()));
        self
    }

    /// Makes an intermediate value readable after a run, like an output.
    pub fn keep(mut self, name: impl Into<String>) -> Self {
        self.rewrite.keep.push(name.into());
        self
    }

    /// Computes only the outputs that are taken or kept, and of this one only a part if NumPy's brackets follow
    /// its name, as in `logits[:,-1:]`. States are always computed.
    pub fn take(mut self, output: impl Into<String>) -> Self {
        self.rewrite.take.push(output.into());
        self
    }

    /// Whether to fuse operators. Shapes and constants are folded either way.
    pub fn fuse(mut self, fuse: bool) -> Self {
        self.rewrite.fuse = fuse;
        self
    }

    /// When bytes may be reused.
    pub fn reuse(mut self, reuse: Reuse) -> Self {
        self.plan.reuse = reuse;
        self
    }

    /// How to order the commands, which decides what is alive at once.
    pub fn order(mut self, order: Order) -> Self {
        self.plan.order = order;
        self
    }

    /// The most that arenas, state and counted values may take together.
    pub fn budget(mut self, bytes: u64) -> Self {
        self.plan.budget = Some(bytes);
        self
    }

    /// The most that arenas, state and weights may take together. The weights that do not fit stay in the model's
    /// file, and each run reads them.
    pub fn total_budget(mut self, bytes: u64) -> Self {
        self.plan.total_budget = Some(bytes);
        self
    }

    /// Asks for the smallest [total](Options::total_budget) that takes not much more time.
    pub fn least_total(mut self) -> Self {
        self.least_total = true;
        self
    }

    /// Adds a memory that is slower than those so far. The plan has an arena in each, and the bytes that are used
    /// most lie in the fastest that holds them.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memories.push(bytes);
        self
    }

    /// How far large tensors are computed in parts.
    pub fn tiling(mut self, tiling: Tiling) -> Self {
        self.tiling = tiling;
        self
    }

    /// Whether inputs are copied into the arena, and not borrowed.
    pub fn arena_inputs(mut self, inside: bool) -> Self {
        self.plan.ownership.arena_inputs = inside;
        self
    }

    /// Whether outputs lie outside the arena, in buffers that [`Session::run_into`](tenure_backend::Session::run_into)
    /// is given.
    pub fn caller_outputs(mut self, outside: bool) -> Self {
        self.plan.ownership.caller_outputs = outside;
        self
    }
}
