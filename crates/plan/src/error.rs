//! Why there is no plan.

use std::fmt;

use crate::{CheckError, Reuse, Size};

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
        const SHOWN: usize = 8;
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
        if !self.alive.is_empty() {
            let shown = self.alive.iter().take(SHOWN);
            let mut alive: Vec<_> = shown
                .map(|(name, size)| format!("`{name}` {}", Size(*size)))
                .collect();
            if self.alive.len() > SHOWN {
                alive.push(format!("and {} more", self.alive.len() - SHOWN));
            }
            write!(f, "\n  peak at node `{}`: {}", self.node, alive.join(", "))?;
        }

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
