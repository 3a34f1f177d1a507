//! Why there is no plan.

use std::fmt;

use tenure_graph::{Constant, Data};

use crate::{CheckError, Plan, Reuse, Size};

/// Why a graph could not be planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// Symbols in the shapes of inputs have neither a value nor a bound.
    #[error("no value or bound is given for the dimension{} `{}`", if .0.len() > 1 { "s" } else { "" }, .0.join("`, `"))]
    UnboundSymbols(Vec<String>),
    /// The target's alignment is unusable.
    #[error("the alignment {0} is not a power of two of at most 1 GiB")]
    Alignment(u64),
    /// One tensor is past a limit of the target.
    #[error("`{name}` takes {}, but {target} allows {} for one {what}", Size(*bytes), Size(*limit))]
    OverLimit {
        name: String,
        bytes: u64,
        target: String,
        what: &'static str,
        limit: u64,
    },
    /// The sizes cannot be added up.
    #[error("with `{0}`, the graph takes more than 2^62 bytes")]
    TooLarge(String),
    /// No layout was found within the budget.
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    /// No plan was found within the total budget.
    #[error(transparent)]
    OverTotalBudget(#[from] OverTotalBudget),
    /// No layout was found within the memories.
    #[error(transparent)]
    OverMemories(#[from] OverMemories),
    /// The graph has no lifetimes.
    #[error(transparent)]
    Liveness(#[from] tenure_liveness::Error),
    /// The packer refused its problem.
    #[error(transparent)]
    Pack(#[from] tenure_pack::PackError),
    /// The checker refused the plan.
    #[error(transparent)]
    Check(#[from] CheckError),
}

/// The smallest plan that was found is larger than the budget.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct OverBudget {
    /// The bytes that were allowed.
    pub budget: u64,
    /// What that plan's arenas and state take.
    pub needed: u64,
    /// How much of that is state.
    pub state: u64,
    /// That plan's reuse mode.
    pub reuse: Reuse,
    /// Whether it is proved that no layout of these commands fits, in this order and this mode.
    pub proved: bool,
    /// The node at which the most bytes are alive.
    pub node: String,
    /// The name and size of each buffer alive there, largest first.
    pub alive: Vec<(String, u64)>,
}

impl fmt::Display for OverBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { budget, needed, .. } = *self;
        write!(
            f,
            "the plan needs {} ({needed} bytes), but the budget is {} ({budget} bytes)",
            Size(needed),
            Size(budget)
        )?;
        if self.state > 0 {
            write!(f, "\n  state takes {}", Size(self.state))?;
        }
        write_peak(f, &self.node, &self.alive)?;

        if !self.proved {
            return f.write_str("\n  a layout that fits may exist: that none does is not proved");
        }
        f.write_str("\n  it is proved that no layout in this order fits")?;
        // A proof for `tight` holds for every mode, but one for another mode says nothing of `tight`.
        if self.reuse != Reuse::Tight {
            write!(f, " with reuse `{}`; `tight` may need less", self.reuse)?;
        }
        Ok(())
    }
}

/// The smallest plan that was found is larger than the total budget, with its weights.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct OverTotalBudget {
    /// The bytes that were allowed.
    pub budget: u64,
    /// What that plan's arenas, state and resident weights take.
    pub needed: u64,
    /// How much of that is state.
    pub state: u64,
    /// How much of it is weights.
    pub weights: u64,
    /// Whether the model's weights lie in memory, with no file to stream them from.
    pub lacks_file: bool,
    /// The node at which the most bytes are alive.
    pub node: String,
    /// The name and size of each buffer alive there, largest first.
    pub alive: Vec<(String, u64)>,
}

impl OverTotalBudget {
    /// Tells why `plan` does not fit in `budget`.
    pub fn new(plan: &Plan, budget: u64) -> Self {
        let mut stored = plan.graph.values().filter_map(|value| value.weight());
        let is_held = |constant: &Constant| match constant {
            Constant::Bytes(data) => data.len() > Data::SMALL_BYTES && !data.is_external(),
            Constant::Strings(_) => false,
        };
        let peak = plan.peak();
        let alive = peak.alive.into_iter().map(|alive| (alive.name, alive.size));
        Self {
            budget,
            needed: plan.total_bytes(),
            state: plan.state_bytes(),
            weights: plan.weight_bytes(),
            lacks_file: plan.streamed_bytes() == 0 && stored.any(is_held),
            node: plan.command_name(peak.command).into(),
            alive: alive.collect(),
        }
    }
}

impl fmt::Display for OverTotalBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { budget, needed, .. } = *self;
        write!(
            f,
            "the plan needs a total of {} ({needed} bytes), but the total budget is {} ({budget} bytes)",
            Size(needed),
            Size(budget)
        )?;
        write!(
            f,
            "\n  the arena takes {}, state {}, and resident weights {}",
            Size(needed.saturating_sub(self.state + self.weights)),
            Size(self.state),
            Size(self.weights)
        )?;
        write_peak(f, &self.node, &self.alive)?;
        if self.lacks_file {
            f.write_str(
                "\n  a model that is made from bytes or text, or is mapped, has no file to stream its weights from; \
                 load it from an .onnx file",
            )?;
        }
        Ok(())
    }
}

/// The smallest plan that was found does not divide among the memories.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct OverMemories {
    /// The size of each memory.
    pub capacities: Vec<u64>,
    /// The most bytes that are alive at once in that plan.
    pub needed: u64,
    /// Its largest buffer, which must lie within one memory.
    pub largest: u64,
    /// The node at which the most bytes are alive.
    pub node: String,
    /// The name and size of each buffer alive there, largest first.
    pub alive: Vec<(String, u64)>,
}

impl OverMemories {
    pub(crate) fn new(plan: &Plan, capacities: &[u64]) -> Self {
        let peak = plan.peak();
        let alive = peak.alive.into_iter().map(|alive| (alive.name, alive.size));
        Self {
            capacities: capacities.into(),
            needed: plan.lower_bound_bytes(),
            largest: plan
                .buffers
                .iter()
                .map(|buffer| buffer.interval.size)
                .max()
                .unwrap_or(0),
            node: plan.command_name(peak.command).into(),
            alive: alive.collect(),
        }
    }
}

impl fmt::Display for OverMemories {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self
            .capacities
            .iter()
            .map(|&bytes| Size(bytes).to_string())
            .collect();
        write!(
            f,
            "the plan needs {} ({} bytes), with {} in one piece, and no layout was found in memories of {}",
            Size(self.needed),
            self.needed,
            Size(self.largest),
            sizes.join(" and ")
        )?;
        write_peak(f, &self.node, &self.alive)
    }
}

fn write_peak(f: &mut fmt::Formatter<'_>, node: &str, alive: &[(String, u64)]) -> fmt::Result {
    const SHOWN: usize = 8;
    if alive.is_empty() {
        return Ok(());
    }
    let shown = alive.iter().take(SHOWN);
    let mut listed: Vec<_> = shown
        .map(|(name, size)| format!("`{name}` {}", Size(*size)))
        .collect();
    if alive.len() > SHOWN {
        listed.push(format!("and {} more", alive.len() - SHOWN));
    }
    write!(f, "\n  peak at node `{node}`: {}", listed.join(", "))
}
