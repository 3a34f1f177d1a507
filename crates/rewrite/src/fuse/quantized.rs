//! Moves the conversion of an integer product back to real numbers into it.

use tenure_graph::ops::IntegerMatMul;
use tenure_graph::{Binary, DType, Graph, Node, Op, Target, Term, Value};

use super::patterns::{partner, runs_along, term};
use crate::edits::Edits;
use crate::uses::Uses;

pub(super) fn edits<'g>(graph: &'g Graph, _: &dyn Target) -> Edits<'g> {
    let (mut edits, uses) = (Edits::none(graph), Uses::new(graph));
    for product in graph
        .nodes()
        .into_iter()
        .filter(|node| matches!(node.op(), Op::IntegerMatMul(_)))
    {
        let is_cast = |node: &Node<'_>| {
            term(*node) == Some(Term::Cast(0)) && node.result(0).dtype() == DType::F32
        };
        let Some(cast) = uses.sole_reader(product.result(0)).filter(is_cast) else {
            continue;
        };
        let Some((scaled, scale)) = by_column(cast, Binary::Mul, &uses) else {
            continue;
        };
        let biased = by_column(scaled, Binary::Add, &uses);
        let last = biased.map_or(scaled, |(node, _)| node);
        tracing::debug!(node = last.name(), "fused the scale of an integer product");
        let operands = product
            .operands()
            .chain([scale])
            .chain(biased.map(|(_, bias)| bias));
        edits.replace(last, operands, move |new, given| {
            let (mut operands, shape) = (given.to_vec(), new.shape(last.result(0)));
            for vector in &mut operands[4..] {
                *vector = new
                    .builder
                    .reshape(*vector, [new.builder.value(*vector).elements()])?;
                *vector = new.builder.broadcast(*vector, shape.last())?;
            }
            new.apply(IntegerMatMul, &operands)
        });
    }
    edits
}

/// The one reader of `node`'s result, if it combines that with a number for each column, and those numbers.
fn by_column<'g>(
    node: Node<'g>,
    function: Binary,
    uses: &Uses<'g>,
) -> Option<(Node<'g>, Value<'g>)> {
    let matrix = node.result(0);
    let reader = uses.sole_reader(matrix)?;
    let vector = partner(reader, function, matrix)?;
    (vector.elements() == 1 || runs_along(vector, matrix, matrix.rank() - 1))
        .then_some((reader, vector))
}
