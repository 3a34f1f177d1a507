//! Recognises `(cast(codes) - cast(zeros)) * scales`, in the shapes that give each block its scale.

use tenure_graph::{Binary, DType, Dim, Node, Op, Term, Value};

use crate::fuse::patterns::{binary, either_way, term};
use crate::uses::Uses;

/// A float tensor that is made from constant integers of 8 or 4 bits.
#[derive(Clone, Copy)]
pub(super) struct Spelled<'g> {
    pub result: Value<'g>,
    /// The cast of the codes.
    pub widening: Node<'g>,
    pub codes: Value<'g>,
    pub scales: Value<'g>,
    pub zeros: Option<Value<'g>>,
    pub sharing: Sharing,
}

/// Which codes share a scale and a zero point.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// Those that they broadcast to.
    Broadcast,
    /// The same, but the axis after this one is a whole block, and the result has the two as one.
    SplitAxis(usize),
    /// Each has an element for every `size` positions of `axis`.
    Blocks { axis: usize, size: i64 },
}

impl<'g> Spelled<'g> {
    /// The longest match whose multiplication is `node`.
    pub fn of(node: Node<'g>, uses: &Uses<'g>) -> Option<Self> {
        let mut spelled = either_way(node, Binary::Mul)
            .find_map(|[centred, scales]| Self::of_product(node.result(0), centred, scales))?;
        if let Some(cast) = uses.sole_reader(spelled.result)
            && term(cast) == Some(Term::Cast(0))
            && matches!(cast.result(0).dtype(), DType::F16 | DType::BF16)
        {
            spelled.result = cast.result(0);
        }
        if spelled.sharing == Sharing::Broadcast
            && let Some(reshape) = uses.sole_reader(spelled.result)
            && let Op::Reshape(_) = reshape.op()
            && let Some(axis) = spelled.split_axis(reshape.result(0))
        {
            spelled.result = reshape.result(0);
            spelled.sharing = Sharing::SplitAxis(axis);
        }
        Some(spelled)
    }

    fn of_product(result: Value<'g>, centred: Value<'g>, scales: Value<'g>) -> Option<Self> {
        let (codes, zeros) = match binary(centred.producer()?, Binary::Sub) {
            Some([codes, zeros]) => (codes, Some(uncast(zeros))),
            None => (centred, None),
        };
        let mut spelled = Self {
            result,
            widening: codes.producer()?,
            codes: uncast(codes),
            scales: uncast(scales),
            zeros,
            sharing: Sharing::Broadcast,
        };
        if let Some((scales, sharing)) = repeated(spelled.scales, result) {
            spelled.scales = scales;
            spelled.sharing = sharing;
            if let Some(zeros) = zeros {
                let (zeros, _) = repeated(zeros, result).filter(|found| found.1 == sharing)?;
                spelled.zeros = Some(zeros);
            }
        }
        spelled.is_valid().then_some(spelled)
    }

    fn is_valid(&self) -> bool {
        use DType::*;
        let is_code = |value: Value<'_>| matches!(value.dtype(), I8 | U8 | I4 | U4);
        let is_single = |value: Value<'_>| matches!(value.dtype(), F32 | F16 | BF16);
        let fits_codes = |zeros: Value<'_>| zeros.dtype() == self.codes.dtype() || is_single(zeros);
        self.result.dtype() == F32
            && self.codes.shape() == self.result.shape()
            && !self.codes.is_empty()
            && is_code(self.codes)
            && is_single(self.scales)
            && self.zeros.is_none_or(fits_codes)
            && self.operands().all(Value::is_constant)
    }

    /// The codes, the scales and perhaps the zero points.
    pub fn operands(&self) -> impl Iterator<Item = Value<'g>> + use<'g> {
        [self.codes, self.scales].into_iter().chain(self.zeros)
    }

    /// Whether the scales and the zero points are the same all along this axis of the codes.
    pub fn is_shared_along(&self, axis: usize) -> bool {
        self.operands().skip(1).all(|operand| {
            let own = (axis + operand.rank()).checked_sub(self.codes.rank());
            own.is_none_or(|own| operand.dim(own) == 1)
        })
    }

    /// The axis of `joined` that is two of the codes, along the second of which only the codes vary.
    fn split_axis(&self, joined: Value<'_>) -> Option<usize> {
        let shape = self.codes.shape();
        (0..joined.rank().min(shape.len().saturating_sub(1))).find(|&axis| {
            let mut merged = shape.clone();
            let size = merged.remove(axis + 1);
            merged[axis] = &merged[axis] * size;
            merged == joined.shape() && self.is_shared_along(axis + 1)
        })
    }
}

/// What `value` was cast from, or else itself.
fn uncast(value: Value<'_>) -> Value<'_> {
    match value.producer() {
        Some(cast) if term(cast) == Some(Term::Cast(0)) => cast.operand(0),
        _ => value,
    }
}

/// Matches a lookup that repeats each element of a table for a block of `whole`, as where the last block is short.
fn repeated<'g>(value: Value<'g>, whole: Value<'_>) -> Option<(Value<'g>, Sharing)> {
    let node = value.producer()?;
    let Op::Gather(gather) = node.op() else {
        return None;
    };
    let table = node.operand(0);
    let indices = node.operand(1);
    if indices.rank() != 1 || value.shape() != whole.shape() {
        return None;
    }
    let axis = gather.axis;
    let size = block_size(indices)?;
    let has_all = table.dim(axis) == whole.dim(axis).ceil_div(size);
    has_all.then_some((table, Sharing::Blocks { axis, size }))
}

/// The `size` for which `indices` are their own positions over `size`.
fn block_size(indices: Value<'_>) -> Option<i64> {
    if let Some(contents) = indices.contents() {
        let size = contents.iter().take_while(|&index| *index == 0).count() as i64;
        let is_block = |(position, index): (i64, &Dim)| *index == position / size;
        return (size > 0 && (0..).zip(contents).all(is_block)).then_some(size);
    }
    let [positions, divisor] = binary(indices.producer()?, Binary::Div)?;
    let (Op::Iota(_), [size]) = (positions.producer()?.op(), divisor.contents()?) else {
        return None;
    };
    size.as_const().filter(|&size| size > 0)
}
