//! Operators that take parts of a tensor.

use tenure_graph::ops::{Cut, Slice};
use tenure_graph::{Dim, ValueId};

use crate::error::Result;
use crate::node::Node;
use crate::schema::SliceMasks;

pub fn slice(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let mut cuts = Vec::new();
    for (start, size) in node.integers(1)?.into_iter().zip(node.integers(2)?) {
        // A size of -1 is all the rest.
        let end = if size < 0 {
            i64::MAX
        } else {
            start.saturating_add(size)
        };
        cuts.push(Cut::range(start, end));
    }
    Ok(node.b().apply(Slice { cuts }, &[x])?)
}

pub fn strided_slice(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let rank = node.shape_of(x).len();
    let starts = node.integers(1)?;
    let ends = node.integers(2)?;
    let steps = node.integers(3)?;
    let entries = starts.len();
    if ends.len() != entries || steps.len() != entries || entries >= i32::BITS as usize {
        return Err(node.refuse("it needs as many ends and strides as beginnings"));
    }

    let masks = node.options.masks;
    let mut cuts = Vec::new();
    for entry in 0..entries {
        if has(masks.ellipsis, entry) {
            let later = (entry + 1..entries).filter(|&later| !has(masks.new_axis, later));
            cuts.resize(rank.saturating_sub(later.count()), Cut::all());
        } else if !has(masks.new_axis, entry) {
            cuts.push(cut(masks, entry, starts[entry], ends[entry], steps[entry]));
        }
    }
    cuts.resize(rank.max(cuts.len()), Cut::all());

    // The declared shape has lost the axes that shrink, and gained the new ones.
    let shape = node.result_type()?.shape;
    let part = node.b().apply(Slice { cuts }, &[x])?;
    Ok(node.b().reshape(part, shape)?)
}

fn has(mask: i32, entry: usize) -> bool {
    mask >> entry & 1 == 1
}

fn cut(masks: SliceMasks, entry: usize, mut start: i64, mut end: i64, step: i64) -> Cut {
    let front = -i64::MAX;
    let back = i64::MAX;
    if has(masks.shrink, entry) {
        let start = if has(masks.begin, entry) { 0 } else { start };
        let end = if start == -1 {
            back
        } else {
            start.saturating_add(1)
        };
        return Cut::range(start, end);
    }

    if masks.ends_are_lengths {
        end = end.saturating_add(start);
    }
    if has(masks.begin, entry) {
        start = if step > 0 { 0 } else { back };
    }
    if has(masks.end, entry) {
        end = if step > 0 { back } else { front };
    }
    Cut {
        step: step.into(),
        ..Cut::range(start, end)
    }
}

/// Splits operand `data` along the axis in operand `axis`, into the lengths that its results declare.
pub fn split(node: &mut Node<'_, '_>, data: usize, axis: usize) -> Result<Vec<ValueId>> {
    let x = node.operand(data)?;
    let [axis] = node.integers(axis)?[..] else {
        return Err(node.refuse("it needs one axis"));
    };
    let axis = node.axis(axis, node.shape_of(x).len())?;
    let mut lengths = Vec::new();
    for &result in &node.operator.outputs {
        let shape = node.importer.tensor_type(result)?.shape;
        lengths.push(shape.get(axis).cloned().unwrap_or(Dim::ZERO));
    }
    Ok(node.b().split(x, axis, &lengths)?.into_vec())
}

pub fn unstack(node: &mut Node<'_, '_>) -> Result<Vec<ValueId>> {
    let x = node.operand(0)?;
    let mut shape = node.shape_of(x);
    let axis = node.axis(node.options.axis.into(), shape.len())?;
    shape.remove(axis);
    let lengths = vec![Dim::ONE; node.operator.outputs.len()];
    let mut parts = Vec::new();
    for part in node.b().split(x, axis, &lengths)? {
        parts.push(node.b().reshape(part, shape.clone())?);
    }
    Ok(parts)
}
