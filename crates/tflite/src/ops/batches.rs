//! Moves pixels between an image and its batch, as converters do around a dilated convolution.

use tenure_graph::ops::Cut;
use tenure_graph::{Dim, Shape, ValueId, shape};

use super::images;
use crate::error::Result;
use crate::node::Node;

/// The lengths of a block, and for each of its axes the margins before and after.
struct Blocks {
    lengths: Vec<i64>,
    margins: Vec<[i64; 2]>,
}

fn blocks(node: &mut Node<'_, '_>, rank: usize) -> Result<Blocks> {
    let lengths = node.integers(1)?;
    let margins = images::margins(node, 2)?;
    let is_sound = matches!(lengths.len(), 1 | 2)
        && lengths.len() + 2 == rank
        && lengths.len() == margins.len()
        && lengths.iter().all(|length| (1..1 << 16).contains(length));
    if !is_sound {
        return Err(node.refuse(
            "it needs a block length and two margins for each of one or two spatial axes",
        ));
    }
    Ok(Blocks { lengths, margins })
}

pub fn space_to_batch(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let image = node.operand(0)?;
    let rank = node.shape_of(image).len();
    let blocks = blocks(node, rank)?;
    let margins = [&[[0, 0]], &blocks.margins[..], &[[0, 0]]].concat();
    let image = images::padded_with_zeros(node, image, &margins)?;

    let whole = node.shape_of(image);
    let mut split = shape![whole[0].clone()];
    for (length, &block) in whole[1..].iter().zip(&blocks.lengths) {
        split.extend([length.floor_div(block), block.into()]);
    }
    split.push(whole[rank - 1].clone());
    // The places within a block come first.
    let order: &[usize] = if rank == 3 {
        &[2, 0, 1, 3]
    } else {
        &[2, 4, 0, 1, 3, 5]
    };

    let joined = node.result_type()?.shape;
    let b = node.b();
    let parts = b.reshape(image, split)?;
    let moved = b.transpose(parts, order)?;
    Ok(b.reshape(moved, joined)?)
}

pub fn batch_to_space(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let batches = node.operand(0)?;
    let mut joined = node.shape_of(batches);
    let rank = joined.len();
    let blocks = blocks(node, rank)?;

    joined[0] = joined[0].floor_div(blocks.lengths.iter().product::<i64>());
    let mut split: Shape = blocks
        .lengths
        .iter()
        .map(|&block| Dim::from(block))
        .collect();
    split.extend(joined.iter().cloned());
    for (length, &block) in joined[1..].iter_mut().zip(&blocks.lengths) {
        *length = &*length * block;
    }
    // Each place within a block goes behind its axis.
    let order: &[usize] = if rank == 3 {
        &[1, 2, 0, 3]
    } else {
        &[2, 3, 0, 4, 1, 5]
    };

    let b = node.b();
    let parts = b.reshape(batches, split)?;
    let moved = b.transpose(parts, order)?;
    let mut image = b.reshape(moved, joined.clone())?;
    for (axis, [before, after]) in (1..).zip(blocks.margins) {
        image = b.slice(image, axis, Cut::range(before, &joined[axis] - after))?;
    }
    Ok(image)
}
