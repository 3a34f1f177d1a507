//! A node with its method chosen, and one call of it.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use tenure_backend::{Fault, Invocation, Operands, Reading};
use tenure_graph::{Dim, MAX_RANK, Node, Op};
use tenure_kernels::{Arguments, Kernel, Method, Output, Team, Tensor};

use crate::arguments::{output, tensor};
use crate::items::Items;
use crate::select::{Choice, select};
use crate::support::Refusal;
use crate::workers::Workers;
use crate::{convert, padding, text};

/// The most operands of any method but `Concat`: those of a `Resample` with a fill and weights for every axis.
const MAX_OPERANDS: usize = 2 + 2 * MAX_RANK;

pub type UserKernel = Arc<dyn Fn(Invocation<'_>) -> Result<(), Fault> + Send + Sync>;

/// A node as a [`Cpu`](crate::Cpu) runs it.
pub struct Compiled(Code);

#[allow(
    clippy::large_enum_variant,
    reason = "nearly all are built in, and a box is one more load in each call"
)]
enum Code {
    BuiltIn(BuiltIn),
    User(UserKernel),
}

struct BuiltIn {
    op: Op,
    choice: Choice,
    has_varying_padding: bool,
}

impl Compiled {
    pub(crate) fn user(kernel: UserKernel) -> Self {
        Self(Code::User(kernel))
    }

    pub(crate) fn built_in(node: Node<'_>) -> Result<Self, Refusal> {
        Ok(Self(Code::BuiltIn(BuiltIn {
            choice: select(node)?,
            op: node.op().clone(),
            has_varying_padding: padding::varies(node.op()),
        })))
    }

    /// Its operator, unless a user's kernel runs that.
    pub(crate) fn op(&self) -> Option<&Op> {
        match &self.0 {
            Code::BuiltIn(code) => Some(&code.op),
            Code::User(_) => None,
        }
    }

    #[inline]
    pub(crate) fn run(&self, invocation: Invocation<'_>, workers: &Workers) -> Result<(), Fault> {
        match &self.0 {
            Code::BuiltIn(code) => code.run(invocation, workers),
            Code::User(kernel) => kernel(invocation),
        }
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.op() {
            Some(op) => write!(f, "Compiled({})", op.name()),
            None => f.write_str("Compiled(a user's kernel)"),
        }
    }
}

impl BuiltIn {
    #[inline]
    fn run(&self, mut invocation: Invocation<'_>, workers: &Workers) -> Result<(), Fault> {
        if let Op::Load(load) = &self.op {
            let (reading, bytes) = Reading::of(load, invocation)?;
            return reading.fill(0, bytes);
        }
        let operands = invocation.operands;
        let (result, slots) = output(
            invocation
                .results
                .next()
                .expect("a built-in operator has a result"),
        );
        let team = Team::new(workers, invocation.scratch);

        match (&self.choice, &self.op) {
            // A loop over scalars does little else, so this spares it the list of operands.
            (Choice::Method(Method::Map(map)), _) if result.bytes.len() == result.dtype.bytes() => {
                map.run_scalar(|index| tensor(operands.get(index)), result.bytes)
                    .map_err(convert::fault)
            }
            (Choice::Method(method), op) if self.has_varying_padding => {
                let mut method = *method;
                padding::update(&mut method, op, invocation.symbols)?;
                run_method(&method, operands, result, team)
            }
            (Choice::Method(method), _) => run_method(method, operands, result, team),
            (Choice::Items(method), _) => {
                let mut items = Items::new(slots, invocation.results.allowance());
                let outcome = items.run(method, operands, &result);
                items.finish(outcome)
            }
            (Choice::Text, Op::Map(op)) => {
                let mut items = Items::new(slots, invocation.results.allowance());
                let outcome = text::run(&op.0, operands, result, &mut items);
                items.finish(outcome)
            }
            (Choice::Dims, Op::Dims(op)) => write_dims(&op.0, invocation.symbols, result),
            _ => unreachable!("the choice was made for this operator"),
        }
    }
}

// Inlined, its list would make the frame of every call large.
#[inline(never)]
fn run_method(
    method: &Method,
    operands: Operands<'_>,
    mut result: Output<'_>,
    team: Team<'_>,
) -> Result<(), Fault> {
    // It may have any number of operands, and to list them would allocate.
    if let Method::Concat(concat) = method {
        concat.join(
            (0..operands.len()).map(|index| tensor(operands.get(index))),
            &mut result,
        );
        return Ok(());
    }

    let mut tensors = SmallVec::<[Tensor<'_>; MAX_OPERANDS]>::new();
    for index in 0..operands.len() {
        tensors.push(tensor(operands.get(index)));
    }
    method
        .run(Arguments {
            operands: &tensors,
            result,
            team,
        })
        .map_err(convert::fault)
}

fn write_dims(dims: &[Dim], symbols: &[i64], result: Output<'_>) -> Result<(), Fault> {
    for (out, dim) in result.bytes.as_chunks_mut().0.iter_mut().zip(dims) {
        *out = padding::evaluate(dim, symbols)?.to_ne_bytes();
    }
    Ok(())
}
