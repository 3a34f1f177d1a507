//! Has a convolution read quantised filters as `i8`, and scales its sums afterwards.
//!
//! That takes one scale and one zero point for each filter. Since `(code - zero) * x` sums to the convolution less
//! `zero` times the sum of the window, a zero point that would take the codes out of an `i8` is dealt with afterwards
//! too.

use tenure_graph::ops::{Conv, Epilogue};
use tenure_graph::{Builder, Constant, DType, Dim, Folding, Graph, Node, Op, Shape, Target};
use tenure_graph::{Value, ValueId, chain};

use super::arrange::{LEAST_ELEMENTS, is_depthwise};
use super::spelled::{Sharing, Spelled};
use crate::edits::Edits;
use crate::fuse::patterns::is_supported;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

/// How codes become what a convolution reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Centring {
    /// They are `i8`, about zero.
    Done,
    /// They lose their zero points, and then fit this type.
    Before(DType),
    /// They move to the range of `i8`, and the sums lose the rest of the zero points.
    After,
}

pub(in crate::fuse) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    for node in graph.nodes() {
        let Some(filters) = Spelled::of(node, &uses).filter(has_scale_for_each_filter) else {
            continue;
        };
        let Some(readers) = uses.readers(filters.result) else {
            continue;
        };
        let is_shared = uses.count(filters.result) > 1;
        let mut replacements = Vec::new();
        for reader in readers {
            let conv = bare_conv(reader, filters.result, target);
            // With groups, each would need the sums of its own windows.
            let found = conv.map(|conv| (reader, centring(&filters, conv.groups == 1), conv));
            // Each reader would centre a copy for itself.
            replacements.push(found.filter(|found| !is_shared || found.1 == Centring::Done));
        }
        let all: Option<Vec<_>> = replacements.into_iter().collect();
        for (reader, centring, conv) in all.into_iter().flatten() {
            let others = [reader.operand(0)]
                .into_iter()
                .chain(reader.operands().skip(2));
            edits.replace(
                reader,
                filters.operands().chain(others),
                move |new, given| {
                    build(
                        new,
                        &conv,
                        centring,
                        given.split_at(filters.operands().count()),
                    )
                },
            );
        }
    }
    edits
}

fn has_scale_for_each_filter(filters: &Spelled<'_>) -> bool {
    filters.sharing == Sharing::Broadcast
        && filters.result.dtype() == DType::F32
        && filters.codes.elements().upper_bound() >= LEAST_ELEMENTS
        && (1..filters.codes.rank()).all(|axis| filters.is_shared_along(axis))
}

/// `node` without its bias, if it is a convolution by `filters` with no more than that, and can take them as `i8`.
fn bare_conv(node: Node<'_>, filters: Value<'_>, target: &dyn Target) -> Option<Conv> {
    let Op::Conv(conv) = node.op() else {
        return None;
    };
    let is_plain = conv.pool.is_none() && conv.epilogue.is_at_most_bias() && !node.is_constant();
    if !is_plain || is_depthwise(node) || node.operand(1) != filters || node.operand(0) == filters {
        return None;
    }
    let bare = Conv {
        epilogue: Epilogue::default(),
        ..conv.clone()
    };
    let mut types = [node.operand(0).tensor_type(), filters.tensor_type()];
    types[1].dtype = DType::I8;
    is_supported(target, bare.clone(), types).then_some(bare)
}

/// Without `has_window_sums`, nothing is left for afterwards.
pub(super) fn centring(filters: &Spelled<'_>, has_window_sums: bool) -> Centring {
    let dtype = filters.codes.dtype();
    let is_in_middle = match filters.zeros {
        Some(zeros) => zeros.dtype() == dtype && has_only(zeros, middle(dtype)),
        None => dtype != DType::U8,
    };
    let has_whole_zeros = filters.zeros.is_none_or(|zeros| zeros.dtype() == dtype);
    if is_in_middle && dtype == DType::I8 {
        Centring::Done
    } else if is_in_middle || (dtype.is_nibble() && has_whole_zeros) {
        Centring::Before(DType::I8)
    } else if has_window_sums {
        Centring::After
    } else if has_whole_zeros {
        // Halves hold every difference of two bytes.
        Centring::Before(DType::F16)
    } else {
        Centring::Before(DType::F32)
    }
}

/// The code that stands where the zero of an `i8` does.
fn middle(dtype: DType) -> u8 {
    if dtype == DType::U8 { 128 } else { 0 }
}

/// Whether `value` is stored, and each of its bytes is this one.
fn has_only(value: Value<'_>, byte: u8) -> bool {
    let Some(Constant::Bytes(data)) = value.root().weight() else {
        return false;
    };
    let mut holds = true;
    let outcome = data.scan(|bytes| holds &= bytes.iter().all(|&own| own == byte));
    holds && outcome.is_ok()
}

/// The given operands are the codes, the scales and perhaps the zero points, and then the image and perhaps the bias.
fn build(
    new: &mut NewGraph<'_>,
    conv: &Conv,
    centring: Centring,
    (quantized, others): (&[ValueId], &[ValueId]),
) -> Built {
    let codes = quantized[0];
    let image = others[0];
    let b = &mut new.builder;
    b.set_folding(Folding::AtCompileTime);
    let middle = f64::from(middle(b.value(codes).dtype()));
    let zeros = match quantized.get(2) {
        Some(&zeros) => zeros,
        None => b.zero(DType::I8)?,
    };
    let filters = centred(b, codes, zeros, centring)?;

    let rank = b.value(codes).rank();
    let mut sums = new.apply(conv.clone(), &[image, filters])?;
    if centring == Centring::After {
        let mut window = new.builder.value(codes).shape();
        window[0] = Dim::ONE;
        let one = new.builder.scalar(DType::I8, 1.0)?;
        let ones = new.builder.broadcast(one, window)?;
        let totals = new.apply(conv.clone(), &[image, ones])?;

        let b = &mut new.builder;
        let rest = chain!(b, along_channels(b, zeros, rank)?; Sub middle);
        sums = chain!(b, sums; Sub b.mul(totals, rest)?);
    }
    let b = &mut new.builder;
    let mut result = chain!(b, sums; Mul along_channels(b, quantized[1], rank)?);
    if let Some(&bias) = others.get(1) {
        result = chain!(b, result; Add along_channels(b, bias, rank)?);
    }
    Ok(result)
}

/// The codes as the convolution reads them.
pub(super) fn centred(
    b: &mut Builder,
    codes: ValueId,
    zeros: ValueId,
    centring: Centring,
) -> Built {
    let middle = f64::from(middle(b.value(codes).dtype()));
    Ok(match centring {
        Centring::Done => codes,
        // Bytes wrap, so only the difference has to fit.
        Centring::Before(dtype) => chain!(b, b.cast(codes, dtype)?; Sub b.cast(zeros, dtype)?),
        Centring::After if middle == 0.0 => b.cast(codes, DType::I8)?,
        Centring::After => chain!(b, b.cast(codes, DType::I8)?; Sub -middle),
    })
}

/// A number, or one for each channel, as floats that broadcast to an image of `rank` axes.
pub(super) fn along_channels(b: &mut Builder, numbers: ValueId, rank: usize) -> Built {
    let mut shape = Shape::from_elem(Dim::ONE, rank);
    shape[1] = b.value(numbers).elements();
    let floats = b.cast(numbers, DType::F32)?;
    b.reshape(floats, shape)
}
