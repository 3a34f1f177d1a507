//! One implementation of [`Kernel`] for each operator. To add one, write it in a file here and name it in
//! [`kernel`].

mod attention;
mod conv;
mod conv_transpose;
mod copy;
mod depthwise;
mod index;
mod integer_matmul;
mod map;
mod matmul;
mod normalize;
mod pack;
mod patches;
mod peaks;
mod pool;
mod quantize;
mod rank;
mod reduce;
mod resample;
mod running;
mod source;
mod text;
mod window;
mod winograd;

use smallvec::SmallVec;
use tenure_backend::View;
use tenure_graph::{DType, Dim, Node, Op, Packing, Value};

use crate::Outcome;
use crate::call::Call;

pub use pack::Arrangement;

/// The lengths of the `f32` buffers that each thread takes from its scratch.
pub type Lengths = SmallVec<[usize; 4]>;

/// How the CPU runs an operator, and what it tells the planner about that.
pub trait Kernel {
    /// Writes the result, which has at least one element.
    fn run(&self, call: Call<'_>) -> Outcome;

    /// Why it cannot run `node`, if it cannot.
    fn supports(&self, _node: Node<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Whether it reads this operand as it lies. If not, it gets a row-major copy.
    fn takes_strides(&self, _node: Node<'_>, _operand: usize) -> bool {
        true
    }

    /// Whether it can write its result over this operand, where the operator allows that.
    fn works_in_place(&self, node: Node<'_>, operand: usize) -> bool {
        node.operand(operand).dtype().is_plain()
    }

    /// The multiply-adds for each element of the result, from the views of the operands.
    fn depth(&self, _operands: &mut dyn Iterator<Item = View<'_>>) -> usize {
        0
    }

    /// The scratch of one thread, for any shapes within the bounds.
    fn scratch(&self, _node: Node<'_>) -> Lengths {
        Lengths::new()
    }

    /// How it would like this operand arranged.
    fn packing(&self, _node: Node<'_>, _operand: usize) -> Option<Packing> {
        None
    }
}

/// The kernel of a built-in operator.
pub fn kernel(op: &Op) -> Option<&dyn Kernel> {
    Some(match op {
        Op::Append(op) => op,
        Op::Attention(op) => op,
        Op::Concat(op) => op,
        Op::Conv(op) => op,
        Op::ConvTranspose(op) => op,
        Op::CumSum(op) => op,
        Op::Dims(op) => op,
        Op::Duplicate(_) | Op::Reshape(_) => &copy::RowMajor,
        Op::Gather(op) => op,
        Op::GatherNd(op) => op,
        Op::IntegerMatMul(op) => op,
        Op::Iota(op) => op,
        Op::LocalNorm(op) => op,
        Op::Map(op) => op,
        Op::MatMul(op) => op,
        Op::NonZero(op) => op,
        Op::Normalize(op) => op,
        Op::Pack(op) => op,
        Op::Pool(op) => op,
        Op::Quantize(op) => op,
        Op::TopK(op) => op,
        Op::Reduce(op) => op,
        Op::Resample(op) => op,
        Op::ScatterNd(op) => op,
        Op::Softmax(op) => op,
        _ => return None,
    })
}

fn refuse_if(refused: bool, what: &str) -> Result<(), String> {
    if refused {
        Err(format!("its kernel does not take {what}"))
    } else {
        Ok(())
    }
}

/// The most that a length can be.
fn most(dim: &Dim) -> usize {
    usize::try_from(dim.upper_bound().max(0)).unwrap_or(usize::MAX)
}

/// The most that some lengths can multiply to.
fn most_of(dims: &[Dim]) -> usize {
    dims.iter().map(most).fold(1, usize::saturating_mul)
}

/// Whether the products that compute in `f32` take this type.
fn is_single(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// Whether `value` is certain to be `f32` whose neighbours along `axis` are adjacent.
fn lies_ready(value: Value<'_>, axis: usize) -> bool {
    value.dtype() == DType::F32 && value.layout().strides[axis] == 1
}
