//! Moves the conversion of an integer product back to real numbers into it.

use tenure_graph::{Binary, DType, Graph, Node, Op, Target, Term, Value, ValueId};

use super::patterns::{partner, runs_along, term};
use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

/// The two factors and their zero points, which come before the scale and the bias.
const PRODUCT_OPERANDS: usize = 4;

pub(super) fn edits<'g>(graph: &'g Graph, _: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    for product in graph.nodes() {
        let axis = match product.op() {
            Op::IntegerMatMul(_) => product.result(0).rank() - 1,
            Op::IntegerConv(_) => 1,
            _ => continue,
        };
        let mut operands: Vec<_> = product.operands().collect();
        let mut last = product;
        if operands.len() == PRODUCT_OPERANDS {
            let offset = by_channel(product, Binary::Add, axis, &uses);
            let sums = offset.map_or(product, |(sum, _)| sum);
            if let Some(cast) = cast_after(sums, &uses)
                && let Some((scaled, scale)) = by_channel(cast, Binary::Mul, axis, &uses)
            {
                last = scaled;
                operands.push(scale);
                operands.extend(offset.map(|(_, bias)| bias));
            }
        }
        if operands.len() == PRODUCT_OPERANDS + 1
            && let Some((sum, bias)) = by_channel(last, Binary::Add, axis, &uses)
        {
            last = sum;
            operands.push(bias);
        }
        if last.id() == product.id() {
            continue;
        }

        tracing::debug!(node = last.name(), "fused the scale of an integer product");
        edits.replace(last, operands, move |new, given| {
            build(new, product, axis, given)
        });
    }
    edits
}

fn build(new: &mut NewGraph<'_>, product: Node<'_>, axis: usize, given: &[ValueId]) -> Built {
    let channels = new.dim(&product.result(0).dim(axis));
    let mut operands = given.to_vec();
    for vector in &mut operands[PRODUCT_OPERANDS..] {
        let flat = new.flatten(*vector)?;
        *vector = new.builder.broadcast(flat, [&channels])?;
    }
    new.apply(product.op().clone(), &operands)
}

/// The cast to `f32`, if that is all that reads the result of `node`.
fn cast_after<'g>(node: Node<'g>, uses: &Uses<'g>) -> Option<Node<'g>> {
    let cast = uses.sole_reader(node.result(0))?;
    (term(cast)? == Term::Cast(0) && cast.result(0).dtype() == DType::F32).then_some(cast)
}

/// The one reader of `node`'s result, if it combines that with a number for each position of `axis`, and those numbers.
fn by_channel<'g>(
    node: Node<'g>,
    function: Binary,
    axis: usize,
    uses: &Uses<'g>,
) -> Option<(Node<'g>, Value<'g>)> {
    let sums = node.result(0);
    let reader = uses.sole_reader(sums)?;
    let vector = partner(reader, function, sums)?;
    let is_by_channel = vector.elements() == 1 || runs_along(vector, sums, axis);
    is_by_channel.then_some((reader, vector))
}
