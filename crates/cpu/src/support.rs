//! Which nodes the built-in kernels can run, and in place.

use tenure_graph::{DType, Formula, Node, Op};
use tenure_kernels::{Attention, SPATIAL_AXES};

use crate::convert::{self, most};
use crate::select::integer;

/// Why the CPU cannot run a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it has no kernel")]
    NoKernel,
    #[error("no kernel is registered under this name; see `Cpu::with_kernel`")]
    Unregistered,
    #[error("its kernel does not take f64")]
    Double,
    #[error("its kernel does not take more than three spatial axes")]
    TooManyAxes,
    #[error("its kernel does not take more than {} operands", Formula::MAX_STEPS)]
    TooManyOperands,
    #[error("its kernel does not take 16-bit floats when it also pools")]
    PooledHalves,
    #[error("its kernel does not take filters whose size is not known before the run")]
    UnsizedFilters,
}

/// Fusion asks this of each node that it might make, so it sizes nothing.
pub fn check(node: Node<'_>) -> Result<(), Refusal> {
    match node.op() {
        Op::Attention(_) => check_single(node.operand(0).dtype()),
        Op::Conv(op) => {
            check_single(node.operand(0).dtype())?;
            check_axes(op.windows.len())?;
            if op.pool.is_some() && node.operand(0).dtype() != DType::F32 {
                return Err(Refusal::PooledHalves);
            }
            check_filters(node)
        }
        Op::ConvTranspose(op) => {
            check_single(node.operand(0).dtype())?;
            check_axes(op.spreads.len())?;
            check_filters(node)
        }
        Op::Map(_) if node.operands().count() > Formula::MAX_STEPS => Err(Refusal::TooManyOperands),
        Op::Pool(op) => check_axes(op.windows.len()),
        Op::IntegerConv(op) => {
            check_axes(op.windows.len())?;
            check_filters(node)
        }
        Op::IntegerPool(op) => check_axes(op.pool.windows.len()),
        op if has_kernel(op) || integer::has_kernel(op) => Ok(()),
        _ => Err(Refusal::NoKernel),
    }
}

fn has_kernel(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Append(_)
            | Attention(_)
            | BlockMatMul(_)
            | Concat(_)
            | Conv(_)
            | ConvTranspose(_)
            | CumSum(_)
            | DequantizeBlocks(_)
            | Dims(_)
            | Duplicate(_)
            | Gather(_)
            | GatherNd(_)
            | Iota(_)
            | Load(_)
            | LocalNorm(_)
            | Map(_)
            | MatMul(_)
            | Moments(_)
            | NonMaxSuppression(_)
            | NonZero(_)
            | Normalize(_)
            | NormalizeGroups(_)
            | Overwrite(_)
            | Pack(_)
            | Pool(_)
            | Reduce(_)
            | Resample(_)
            | Reshape(_)
            | ScatterInto(_)
            | ScatterNd(_)
            | Softmax(_)
            | TopK(_)
    )
}

fn check_single(dtype: DType) -> Result<(), Refusal> {
    if convert::dtype(dtype).is_single() {
        Ok(())
    } else {
        Err(Refusal::Double)
    }
}

fn check_axes(count: usize) -> Result<(), Refusal> {
    if count <= SPATIAL_AXES {
        Ok(())
    } else {
        Err(Refusal::TooManyAxes)
    }
}

/// Filters are always packed, into a buffer that the plan must size.
fn check_filters(node: Node<'_>) -> Result<(), Refusal> {
    let filters = node.operand(1);
    if filters.tensor_type().max_elements().is_none() || filters.elements().is_run_time() {
        return Err(Refusal::UnsizedFilters);
    }
    Ok(())
}

/// Whether the result can be written over this operand, where the operator allows that.
pub fn works_in_place(node: Node<'_>, operand: usize) -> bool {
    match node.op() {
        Op::Map(op) => is_numeric(&op.0),
        Op::Attention(_) => {
            let queries = node.operand(0);
            most(&queries.dim(queries.rank() - 1)) <= Attention::WIDEST_IN_PLACE
        }
        op if has_kernel(op) => node.operand(operand).dtype().is_plain(),
        // A user's operator has declared what it may overwrite.
        _ => true,
    }
}

/// Whether no step holds a string or an object.
pub fn is_numeric(formula: &Formula) -> bool {
    formula.steps().iter().all(|step| step.dtype.is_plain())
}
