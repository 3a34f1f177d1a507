//! The back end: what it tells the planner, and how it runs a wave.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tenure_backend::{Error, Failure, Fault, HostBackend, HostWave, Invocation};
use tenure_graph::{Node, Op, Packing, Target, Value};

use crate::Outcome;
use crate::call::Call;
use crate::kernels::{Arrangement, kernel};
use crate::threads::{Pool, Scratch, WORTH_SHARING};

type UserKernel = Arc<dyn Fn(Invocation<'_>) -> Outcome + Send + Sync>;

/// A call of fewer multiply-adds than this gains more from running beside others than from being split.
const SMALL_CALL: usize = 16 * WORTH_SHARING;

/// The CPU as a target and a back end. Clones share their threads.
///
/// It may serve many sessions at once. While its workers help one, the others run on their own threads.
#[derive(Clone)]
pub struct Cpu {
    pool: Arc<Pool>,
    threads: usize,
    alignment: u64,
    user_kernels: Arc<HashMap<String, UserKernel>>,
}

impl Cpu {
    /// The most threads. A larger count is taken as this.
    pub const MAX_THREADS: usize = 1024;

    /// A CPU that computes on `threads` threads, the caller's included. Zero is taken as one.
    pub fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, Self::MAX_THREADS);
        tracing::debug!(threads, instructions = ?fearless_simd::Level::new(), "starting the CPU back end");
        Self {
            pool: Arc::new(Pool::new(threads - 1)),
            threads,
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
        self.threads
    }

    fn run_call(&self, wave: &HostWave<'_, Compiled>, call: usize) -> Result<(), Failure> {
        let Some(invocation) = wave.take(call) else {
            return Ok(());
        };
        let outcome = match &wave.kernel(call).0 {
            Code::User(kernel) => kernel(invocation),
            Code::BuiltIn { op, packings } => {
                let refusal = OnceLock::new();
                let call = Call::new(invocation, packings, &self.pool, self.threads, &refusal);
                let outcome = kernel(op).expect("it was compiled").run(call);
                refusal.into_inner().map_or(outcome, Err)
            }
        };
        outcome.map_err(|fault| Failure { call, fault })
    }

    /// Gives each small call to one thread, if together they are worth waking the others for.
    fn run_side_by_side(&self, wave: &HostWave<'_, Compiled>) -> Result<(), Failure> {
        let small = |call| Some(work(wave, call)).filter(|&work| work < SMALL_CALL);
        let (total, largest) = (0..wave.len())
            .filter_map(small)
            .fold((0, 0), |(total, largest), work| {
                (total + work, work.max(largest))
            });
        if total - largest < (WORTH_SHARING / 2).max(largest / 2) {
            return Ok(());
        }
        let (next, first_failure) = (AtomicUsize::new(0), Mutex::new(None::<Failure>));
        self.pool.run(&|_| {
            let calls = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&call| call < wave.len());
            if let Err(failure) = calls
                .filter(|&call| small(call).is_some())
                .try_for_each(|call| self.run_call(wave, call))
            {
                let mut first = first_failure.lock().unwrap_or_else(PoisonError::into_inner);
                *first = first
                    .take()
                    .filter(|first| first.call < failure.call)
                    .or(Some(failure));
            }
        });
        first_failure
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .map_or(Ok(()), Err)
    }
}

/// Roughly the multiply-adds that a call takes as long as.
fn work(wave: &HostWave<'_, Compiled>, call: usize) -> usize {
    let elements = wave
        .views(call)
        .map(|view| view.elements())
        .fold(0, usize::saturating_add);
    let depth = match &wave.kernel(call).0 {
        Code::BuiltIn { op, .. } => {
            kernel(op).map_or(0, |kernel| kernel.depth(&mut wave.views(call)))
        }
        Code::User(_) => 0,
    };
    let results = wave.views(call).last().map_or(0, |view| view.elements());
    elements
        .saturating_mul(2)
        .saturating_add(results.saturating_mul(depth))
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
            .field("threads", &self.threads)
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
        match (node.op(), kernel(node.op())) {
            _ if node.is_view() || node.op().is_control() => Ok(()),
            (_, Some(kernel)) => kernel.supports(node),
            (Op::Opaque(op), _) if self.user_kernels.contains_key(&op.name) => Ok(()),
            (Op::Opaque(_), _) => {
                Err("no kernel is registered under this name; see `Cpu::with_kernel`".into())
            }
            _ => Err("it has no kernel".into()),
        }
    }

    fn takes_strides(&self, node: Node<'_>, operand: usize) -> bool {
        !matches!(node.op(), Op::Opaque(_))
            && kernel(node.op()).is_none_or(|kernel| kernel.takes_strides(node, operand))
    }

    fn works_in_place(&self, node: Node<'_>, operand: usize) -> bool {
        kernel(node.op()).is_none_or(|kernel| kernel.works_in_place(node, operand))
    }

    fn scratch_bytes(&self, node: Node<'_>) -> u64 {
        kernel(node.op()).map_or(0, |kernel| {
            Scratch::bytes(&kernel.scratch(node), self.threads)
        })
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        kernel(node.op())?.packing(node, operand)
    }

    fn packing_cut(&self, value: Value<'_>, packing: Packing) -> Option<(usize, usize)> {
        Arrangement::of(packing).cut(value.rank())
    }
}

/// A node as a [`Cpu`] runs it.
pub struct Compiled(Code);

#[allow(
    clippy::large_enum_variant,
    reason = "nearly all are built in, and a box is one more load in each call"
)]
enum Code {
    BuiltIn {
        op: Op,
        packings: Box<[Option<Packing>]>,
    },
    User(UserKernel),
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Code::BuiltIn { op, .. } => write!(f, "Compiled({})", op.name()),
            Code::User(_) => f.write_str("Compiled(a user's kernel)"),
        }
    }
}

impl HostBackend for Cpu {
    type Kernel = Compiled;

    fn compile(&self, node: Node<'_>) -> Result<Compiled, Error> {
        let code = match node.op() {
            Op::Opaque(op) => self.user_kernels.get(&op.name).cloned().map(Code::User),
            op => kernel(op).map(|_| Code::BuiltIn {
                op: op.clone(),
                packings: node.operands().map(|operand| operand.packing()).collect(),
            }),
        };
        code.map(Compiled)
            .ok_or_else(|| Error::unsupported(self.name(), node, "it has no kernel"))
    }

    fn run(&self, wave: HostWave<'_, Compiled>) -> Result<(), Failure> {
        if self.threads > 1 && wave.len() > 1 {
            self.run_side_by_side(&wave)?;
        }
        (0..wave.len()).try_for_each(|call| self.run_call(&wave, call))
    }
}
