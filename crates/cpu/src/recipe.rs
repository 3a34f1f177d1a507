//! What the CPU does for a plan, as plain data for a program that is to do the same without it.

use tenure_backend::{Error, Program};
use tenure_graph::{Dim, Node, Op};
use tenure_kernels::Method;
use tenure_plan::CheckedPlan;

use crate::select::{Choice, select};
use crate::{Cpu, padding};

/// How one node is computed.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly all are kernels")]
pub enum Recipe {
    /// By a kernel.
    Kernel {
        /// Where a padding changes from call to call, it holds [`Recipe::FIRST_PLACEHOLDER`] plus an index into
        /// `paddings`.
        method: Method,
        /// Those that change.
        paddings: Vec<Dim>,
    },
    /// By writing these as `i64`.
    Numbers(Vec<Dim>),
}

impl Recipe {
    /// No real number of a method is as large.
    pub const FIRST_PLACEHOLDER: i64 = 1 << 62;

    /// `None` if the node takes more than arithmetic on bytes, as strings and a user's kernels do.
    pub fn of(node: Node<'_>) -> Option<Self> {
        let mut method = match (select(node).ok()?, node.op()) {
            (Choice::Method(method), _) => method,
            (Choice::Dims, Op::Dims(dims)) => return Some(Self::Numbers(dims.0.to_vec())),
            _ => return None,
        };
        let mut paddings = Vec::new();
        let mut placeholder = |dim: &Dim| {
            Ok(dim.as_const().unwrap_or_else(|| {
                paddings.push(dim.clone());
                Self::FIRST_PLACEHOLDER + paddings.len() as i64 - 1
            }))
        };
        padding::fill(&mut method, node.op(), &mut placeholder).ok()?;
        Some(Self::Kernel { method, paddings })
    }
}

/// The bytes of each of the plan's weights, folded and packed as its kernels read them.
pub fn prepared_weights(plan: &CheckedPlan, cpu: Cpu) -> Result<Vec<Vec<u8>>, Error> {
    Program::new(plan.clone(), cpu)?.read_weights()
}
