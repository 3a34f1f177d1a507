//! Methods for the operators on bytes, with their packings and costs.

use tenure_graph::{Binary, Costs, DType, Formula, Node, Op, Packing, Term, Value, ops};
use tenure_kernels::{
    Arithmetic, ByteRange, Factor, IntegerBinary, IntegerConv, IntegerDepthwise, IntegerMatMul,
    IntegerPool, IntegerSoftmax, Kernel, MapBytes, Method, PackBytes, Quantize, Requantize,
    SumBytes, WIDTH,
};

use super::conv::pool;
use crate::convert::{most, most_of};
use crate::padding;

/// Sets the codes of [`PackBytes`] apart from the CPU's other packings.
const BYTES: u64 = 1 << 62;

/// The scratch that one row takes beside its bytes: a vector of sums, and the terms of its zero point.
const ROW_OVERHEAD: usize = 72;
/// What a depthwise convolution gathers for each pixel: a line as long as a vector of sums.
const DEPTHWISE_ROW: usize = WIDTH * size_of::<i32>();
/// The most bytes of one sum that are gathered at once.
const MOST_DEPTH: usize = 1 << 14;
/// Fewer do for a row that meets only one panel, since that is gathered once however it is cut.
const SHORT_PASS: usize = 512;
/// Rows that are gathered together stay in the second-level cache while every panel passes.
const MOST_SCRATCH: usize = 96 << 10;
/// Their sums stay in the first.
const MOST_ROWS: usize = 144;
/// The bytes of tensors up to which scratch is too dear to buy speed with.
const SMALL_PART: usize = 12 << 10;
/// More sums than this are worth adding with vectors and threads.
const MOST_SUMS: i64 = 4096;

pub fn has_kernel(op: &Op) -> bool {
    matches!(
        op,
        Op::IntegerBinary(_)
            | Op::IntegerConv(_)
            | Op::IntegerMatMul(_)
            | Op::IntegerPool(_)
            | Op::IntegerSoftmax(_)
            | Op::MapBytes(_)
            | Op::Quantize(_)
            | Op::Requantize(_)
            | Op::SumBytes(_)
    )
}

/// Whether `formula`, which is that of `node`, is one for [`AddSums`](tenure_kernels::AddSums).
pub fn adds_sums(formula: &Formula, node: Node<'_>) -> bool {
    let result = node.result(0);
    formula.as_single() == Some(Term::Binary(Binary::Add, 0, 1))
        && result.dtype() == DType::I32
        && (2..=MOST_SUMS).contains(&result.elements().upper_bound())
}

/// The method for a node whose operator [`has_kernel`].
pub fn method(node: Node<'_>) -> Method {
    match node.op() {
        Op::IntegerBinary(op) => Method::from(IntegerBinary {
            arithmetic: arithmetic(op.arithmetic),
            zeros: op.zeros,
            range: range(op.range),
        }),
        Op::IntegerConv(op) => conv(op, node),
        Op::IntegerMatMul(_) => matmul(node).into(),
        Op::IntegerPool(op) => Method::from(IntegerPool {
            pool: pool(&op.pool),
            zero: op.zero,
            factor: factor(op.factor),
            range: range(op.range),
        }),
        Op::IntegerSoftmax(_) => IntegerSoftmax.into(),
        Op::MapBytes(_) => MapBytes.into(),
        Op::Quantize(_) => Quantize.into(),
        Op::Requantize(op) => Method::from(Requantize {
            zero: op.zero,
            factor: factor(op.factor),
            range: range(op.range),
        }),
        Op::SumBytes(_) => SumBytes.into(),
        _ => unreachable!("`has_kernel` lists the same operators"),
    }
}

fn matmul(node: Node<'_>) -> IntegerMatMul {
    let shape = node.result(0).shape();
    let left = node.operand(0);
    let packed = node.operand(1).packing().is_some();
    let most_depth = match (packed, is_one_long_row(node)) {
        (true, false) => MOST_DEPTH,
        (true, true) => SHORT_PASS,
        // The scratch holds a panel too.
        (false, false) if is_long_and_narrow(node.operand(1)) => SHORT_PASS,
        (false, false) => MOST_DEPTH,
        (false, true) => SHORT_PASS / 8,
    };
    let depth = most(&left.dim(left.rank() - 1)).min(most_depth);
    IntegerMatMul {
        packed,
        max_rows: rows_at_once(node, most_of(&shape[..shape.len() - 1]), depth),
        max_depth: depth,
    }
}

/// Whether a matrix has many rows, and fills at most half a panel.
fn is_long_and_narrow(matrix: Value<'_>) -> bool {
    let last = matrix.rank() - 1;
    most(&matrix.dim(last - 1)) > SHORT_PASS && most(&matrix.dim(last)) <= WIDTH / 2
}

/// Whether a product is of one long row by one panel, as in a small classifier's last layer.
fn is_one_long_row(node: Node<'_>) -> bool {
    let left = node.operand(0);
    let depth = most(&left.dim(left.rank() - 1));
    let result = node.result(0).shape();
    let last = result.len() - 1;
    depth > SHORT_PASS && most_of(&result[..last]) == 1 && most(&result[last]) <= WIDTH
}

fn conv(op: &ops::IntegerConv, node: Node<'_>) -> Method {
    let windows = padding::windows(&op.windows);
    let shape = node.result(0).shape();
    let pixels = most(&shape[0]).saturating_mul(most_of(&shape[2..]));
    if filters(op, node) == PackBytes::Depthwise {
        let max_rows = rows_at_once(node, pixels, DEPTHWISE_ROW);
        return IntegerDepthwise { windows, max_rows }.into();
    }
    let depth = most_of(&node.operand(1).shape()[1..]).min(MOST_DEPTH);
    Method::from(IntegerConv {
        windows,
        groups: op.groups as usize,
        max_rows: rows_at_once(node, pixels, depth),
        max_depth: depth,
    })
}

/// How many of its `rows` a product gathers at once.
///
/// More rows share each pass over the weights. But scratch stays a small share of what the node reads and writes, so
/// that it shrinks with the parts of a tiled run.
fn rows_at_once(node: Node<'_>, rows: usize, depth: usize) -> usize {
    let bytes = |value: Value<'_>| most_of(&value.shape()).saturating_mul(value.dtype().bytes());
    let activations = bytes(node.operand(0)).saturating_add(bytes(node.result(0)));
    let mut scratch = activations / 8 + bytes(node.operand(1)) / 32;
    if has_thin_image(node) {
        scratch += activations.saturating_sub(SMALL_PART) / 2;
    }
    let scratch = scratch.min(MOST_SCRATCH);
    let affordable = (scratch / (depth + ROW_OVERHEAD)).clamp(fewest_rows(depth), MOST_ROWS);
    // A block that is not the last is whole tiles of every processor, or else of most.
    match affordable {
        _ if rows <= affordable => rows.max(1),
        12.. => affordable / 12 * 12,
        6.. => 6,
        4.. => 4,
        _ => 2,
    }
}

/// Whether it is a convolution of so few channels that it gathers along the rows of the image, which only pays for
/// many windows at once.
fn has_thin_image(node: Node<'_>) -> bool {
    matches!(node.op(), Op::IntegerConv(op) if op.groups == 1) && most(&node.operand(0).dim(1)) < 4
}

/// Short rows cost little scratch, and with too few of them the setting up of each panel takes most of the time.
fn fewest_rows(depth: usize) -> usize {
    if depth <= DEPTHWISE_ROW { 6 } else { 2 }
}

/// The scratch that [`rows_at_once`] leaves to the smallest part of an integer product, on one thread.
pub fn least_scratch(node: Node<'_>, mut method: Method) -> Option<u64> {
    let whole = method.scratch().bytes(1);
    match &mut method {
        Method::IntegerConv(IntegerConv {
            max_rows,
            max_depth,
            ..
        })
        | Method::IntegerMatMul(IntegerMatMul {
            max_rows,
            max_depth,
            ..
        }) => *max_rows = fewest_rows(*max_depth),
        Method::IntegerDepthwise(method) => method.max_rows = fewest_rows(DEPTHWISE_ROW),
        _ => return None,
    }
    let for_weights = most_of(&node.operand(1).shape()) / 32;
    Some(method.scratch().bytes(1).max(for_weights).min(whole) as u64)
}

fn filters(op: &ops::IntegerConv, node: Node<'_>) -> PackBytes {
    if op.groups > 1 && node.operand(1).dim(1) == 1 {
        PackBytes::Depthwise
    } else {
        PackBytes::Filters {
            groups: op.groups as usize,
        }
    }
}

/// How an integer product or convolution wants its weights.
pub fn packing(node: Node<'_>) -> Option<Packing> {
    let weights = node.operand(1);
    let packer = match node.op() {
        Op::IntegerConv(op) => filters(op, node),
        // Most of its panel would be padding, which a microcontroller pays for in flash.
        _ if is_long_and_narrow(weights) => return None,
        _ => {
            let shape = weights.tensor_type().fixed_shape()?;
            if shape[..shape.len() - 2].iter().any(|&length| length != 1) {
                return None;
            }
            PackBytes::Matrix
        }
    };
    weights.tensor_type().max_elements()?;
    let shape: Vec<_> = weights.shape().iter().map(most).collect();
    let code = match packer {
        PackBytes::Matrix => 0,
        PackBytes::Depthwise => 1,
        PackBytes::Filters { groups } => 1 + groups as u64,
    };
    Some(Packing {
        format: BYTES | code,
        bytes: packer.bytes(&shape)? as u64,
        // A product can pack a panel at a time as it goes.
        required: packer != PackBytes::Matrix,
    })
}

/// The method that makes `packing`, if [`packing`] asked for it.
pub fn packer(packing: Packing) -> Option<PackBytes> {
    if packing.format >> BYTES.ilog2() != 1 {
        return None;
    }
    Some(match packing.format ^ BYTES {
        0 => PackBytes::Matrix,
        1 => PackBytes::Depthwise,
        code => PackBytes::Filters {
            groups: code as usize - 1,
        },
    })
}

/// The axis that the panels of `weights` follow each other along, and their width, if none is padded.
pub fn packing_cut(packer: PackBytes, weights: Value<'_>) -> Option<(usize, usize)> {
    let axis = match packer {
        PackBytes::Matrix => weights.rank() - 1,
        PackBytes::Filters { groups: 1 } | PackBytes::Depthwise => 0,
        PackBytes::Filters { .. } => return None,
    };
    let is_whole = most(&weights.dim(axis)).is_multiple_of(WIDTH);
    is_whole.then_some((axis, WIDTH))
}

/// Changes the estimates for `f32` to those of `method`, and tells whether that is an integer product.
pub fn adjust_costs(method: &Method, costs: &mut Costs) -> bool {
    costs.multiply_add *= match method {
        Method::IntegerConv(_) | Method::IntegerMatMul(_) => 0.5,
        Method::IntegerDepthwise(_) => 2.0,
        _ => return false,
    };
    true
}

fn arithmetic(arithmetic: ops::Arithmetic) -> Arithmetic {
    match arithmetic {
        ops::Arithmetic::RealSum(factors) => Arithmetic::RealSum(factors),
        ops::Arithmetic::FixedSum {
            terms,
            subtracts,
            factor: of_sum,
        } => Arithmetic::FixedSum {
            multipliers: terms.map(ops::FixedPoint::multiplier),
            shifts: terms.map(ops::FixedPoint::shift),
            sign: if subtracts { -1 } else { 1 },
            factor: factor(ops::Factor::Fixed(of_sum)),
        },
        ops::Arithmetic::Product(of_product) => Arithmetic::Product(factor(of_product)),
    }
}

fn factor(factor: ops::Factor) -> Factor {
    match factor {
        ops::Factor::Real(factor) => Factor::Real(factor),
        ops::Factor::Fixed(fixed) => Factor::Fixed {
            multiplier: fixed.multiplier(),
            shift: fixed.shift(),
        },
    }
}

fn range(range: ops::ByteRange) -> ByteRange {
    ByteRange {
        zero: range.zero,
        least: range.least,
        most: range.most,
    }
}
