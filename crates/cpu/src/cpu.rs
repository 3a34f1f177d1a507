//! The back end, and what it tells the planner.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use tenure_backend::{Error, Failure, Fault, HostBackend, HostWave, Invocation};
use tenure_graph::{Costs, Node, Op, Packing, ReadCosts, Target, Value, WindowKind};
use tenure_kernels::{Kernel, Threads};

use crate::compiled::{Compiled, UserKernel};
use crate::costs;
use crate::select::{Choice, integer, select};
use crate::support::{self, Refusal};
use crate::workers::Workers;
use crate::{packing, wave};

/// The CPU as a target and a back end. Clones share their threads.
///
/// It may serve many sessions at once. While its workers help one, the others run on their own threads.
#[derive(Clone)]
pub struct Cpu {
    workers: Arc<Workers>,
    alignment: u64,
    user_kernels: Arc<HashMap<String, UserKernel>>,
}

impl Cpu {
    /// The most threads. A larger count is taken as this.
    pub const MAX_THREADS: usize = 1024;

    /// A CPU that computes on `threads` threads, the caller's included. Zero is taken as one.
    pub fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, Self::MAX_THREADS);
        let instructions = tenure_kernels::instructions();
        tracing::debug!(threads, ?instructions, "starting the CPU back end");
        Self {
            workers: Arc::new(Workers::new(threads)),
            alignment: 64,
            user_kernels: Arc::default(),
        }
    }

    /// Aligns buffers to `alignment` bytes, a power of two, and not to a cache line.
    pub fn with_alignment(self, alignment: u64) -> Self {
        Self { alignment, ..self }
    }

    /// Runs `kernel` for each [`Opaque`](tenure_graph::ops::Opaque) operator called `name`.
    ///
    /// Its operands are row-major. It may be called on any thread, and on several at once. One that makes
    /// strings or objects keeps to a budget by charging them to `results.allowance()` first.
    pub fn with_kernel(
        mut self,
        name: impl Into<String>,
        kernel: impl Fn(Invocation<'_>) -> Result<(), Fault> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.user_kernels).insert(name.into(), Arc::new(kernel));
        self
    }

    /// The number of threads, the caller's included.
    pub fn threads(&self) -> usize {
        self.workers.count()
    }

    fn user_kernel(&self, name: &str) -> Result<&UserKernel, Refusal> {
        self.user_kernels.get(name).ok_or(Refusal::Unregistered)
    }
}

impl Default for Cpu {
    /// One thread, so that a plan is the same on every machine.
    fn default() -> Self {
        Self::new(1)
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cpu")
            .field("threads", &self.threads())
            .field("alignment", &self.alignment)
            .finish_non_exhaustive()
    }
}

impl Target for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn alignment(&self) -> u64 {
        self.alignment
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        let verdict = match node.op() {
            op if node.is_view() || op.is_control() => Ok(()),
            Op::Opaque(op) => self.user_kernel(&op.name).map(drop),
            _ => support::check(node),
        };
        verdict.map_err(|refusal| refusal.to_string())
    }

    fn takes_strides(&self, node: Node<'_>, operand: usize) -> bool {
        match (node.op(), operand) {
            (Op::Opaque(_), _) => false,
            (Op::DequantizeBlocks(_), 0) | (Op::BlockMatMul(_), 1) => {
                let codes = node.operand(operand);
                codes.dim(1) == 1 || codes.layout().strides[1] == 1
            }
            _ => true,
        }
    }

    fn works_in_place(&self, node: Node<'_>, operand: usize) -> bool {
        support::works_in_place(node, operand)
    }

    fn scratch_bytes(&self, node: Node<'_>) -> u64 {
        match select(node) {
            Ok(Choice::Method(method)) => method.scratch().bytes(self.threads()) as u64,
            _ => 0,
        }
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        packing::request(node, operand)
    }

    fn packing_cut(&self, value: Value<'_>, packing: Packing) -> Option<(usize, usize)> {
        match integer::packer(packing) {
            Some(packer) => integer::packing_cut(packer, value),
            None => packing::cut(packing, value),
        }
    }

    fn writes_windows(&self, node: Node<'_>) -> WindowKind {
        match node.op() {
            Op::Duplicate(_) => WindowKind::Strided,
            Op::Conv(_) | Op::IntegerConv(_) => WindowKind::Pitched,
            Op::Opaque(_) | Op::Load(_) => WindowKind::None,
            _ => WindowKind::Contiguous,
        }
    }

    fn read_costs(&self) -> ReadCosts {
        let alone = ReadCosts::default();
        let threads = self.threads() as f64;
        ReadCosts {
            read: alone.read / threads,
            byte: alone.byte / threads,
            packed_byte: alone.packed_byte / threads,
            overlaps: self.threads() > 1,
        }
    }

    fn costs(&self, node: Node<'_>) -> Option<Costs> {
        match select(node).ok()? {
            Choice::Method(method) => Some(costs::of(node, &method, self.threads())),
            _ => None,
        }
    }
}

impl HostBackend for Cpu {
    type Kernel = Compiled;

    fn compile(&self, node: Node<'_>) -> Result<Compiled, Error> {
        let compiled = match node.op() {
            Op::Opaque(op) => self.user_kernel(&op.name).cloned().map(Compiled::user),
            _ => Compiled::built_in(node),
        };
        compiled.map_err(|refusal| Error::unsupported(self.name(), node, refusal.to_string()))
    }

    fn run(&self, wave: HostWave<'_, Compiled>) -> Result<(), Failure> {
        wave::run(&wave, &self.workers)
    }
}
