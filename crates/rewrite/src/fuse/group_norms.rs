//! Group normalisation of a channels-last image. Models reshape it to a row for each group and back, which would
//! rearrange it twice.

use std::num::NonZeroUsize;

use tenure_graph::ops::NormalizeGroups;
use tenure_graph::{
    AxisOrder, Binary, Dim, Graph, Node, Op, Shape, Target, TensorType, Value, ValueId,
};

use super::patterns::{either_way, is_supported, runs_along};
use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        let Some(found) = GroupNorm::ending_at(node) else {
            continue;
        };
        let flat = TensorType::new(found.image.dtype(), with_one_axis_of_pixels(found.image));
        if !node.is_constant() && is_supported(target, found.op, [flat]) {
            tracing::debug!(node = node.name(), "fused a group normalisation");
            let mut operands = vec![found.image];
            operands.extend(found.terms.iter().map(|&(_, vector)| vector));
            edits.replace(node, operands, move |new, given| found.build(new, given));
        }
    }
    edits
}

struct GroupNorm<'g> {
    image: Value<'g>,
    op: NormalizeGroups,
    /// The scale and the bias that follow, if they do, with a number for each group.
    terms: Vec<(Binary, Value<'g>)>,
}

impl<'g> GroupNorm<'g> {
    fn ending_at(node: Node<'g>) -> Option<Self> {
        let mut rows = reshaped(node)?;
        if rows.rank() != 3 {
            return None;
        }
        let mut terms = Vec::new();
        for function in [Binary::Add, Binary::Mul] {
            let is_term = |&[x, vector]: &[Value<'_>; 2]| {
                x.shape() == rows.shape() && runs_along(vector, rows, 1)
            };
            if let Some([x, vector]) = either_way(rows.producer()?, function).find(is_term) {
                terms.insert(0, (function, vector));
                rows = x;
            }
        }

        let norm = rows.producer()?;
        let &Op::Normalize(normalize) = norm.op() else {
            return None;
        };
        let image = reshaped(norm.operand(0).producer()?)?;
        let is_restored = image.rank() >= 3 && image.shape() == node.result(0).shape();
        if norm.operands().len() != 1
            || !is_restored
            || image.axis_order() != AxisOrder::ChannelsLast
        {
            return None;
        }

        // A channel that is a group by itself has a view of its pixels.
        let channels = image.dim(1).as_const()?;
        let groups = rows.dim(1).as_const()?;
        if rows.dim(0) != image.dim(0) || groups == channels || channels.checked_rem(groups)? != 0 {
            return None;
        }
        let members = NonZeroUsize::new(usize::try_from(channels / groups).ok()?)?;
        let op = NormalizeGroups { normalize, members };
        Some(Self { image, op, terms })
    }

    /// `given` stands for the image, and then for the vectors of the terms.
    fn build(&self, new: &mut NewGraph<'_>, given: &[ValueId]) -> Built {
        let shape = new.builder.value(given[0]).shape();
        let flat = with_one_axis_of_pixels(new.builder.value(given[0]));
        let x = new.builder.reshape(given[0], flat)?;
        let y = new.apply(self.op, &[x])?;

        let b = &mut new.builder;
        let mut y = b.reshape(y, &shape)?;
        let mut by_channel = vec![Dim::ONE; shape.len() - 1];
        by_channel[0] = shape[1].clone();
        for (&(function, _), &vector) in self.terms.iter().zip(&given[1..]) {
            let groups = b.value(vector).elements();
            let column = b.reshape(vector, [groups.clone(), Dim::ONE])?;
            let repeated = b.broadcast(column, [groups, Dim::from(self.op.members.get())])?;
            let vector = b.reshape(repeated, &by_channel)?;
            y = b.binary(function, y, vector)?;
        }
        Ok(y)
    }
}

/// The operand of `node`, if that is a reshape.
fn reshaped(node: Node<'_>) -> Option<Value<'_>> {
    matches!(node.op(), Op::Reshape(_)).then(|| node.operand(0))
}

fn with_one_axis_of_pixels(image: Value<'_>) -> Shape {
    let pixels = image.shape()[2..].iter().product();
    [image.dim(0), image.dim(1), pixels].into_iter().collect()
}
