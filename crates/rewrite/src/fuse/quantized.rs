//! Moves the conversion of an integer product back to real numbers into it.

use tenure_graph::ops::IntegerMatMul;
use tenure_graph::{Binary, DType, Graph, Node, Op, Target, Term, Value, ValueId};

use super::patterns::{partner, runs_along, term};
use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

/// The two matrices and their zero points, which come before the scale and the bias.
const PRODUCT_OPERANDS: usize = 4;

pub(super) fn edits<'g>(graph: &'g Graph, _: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    for product in graph.nodes() {
        let Some(cast) = cast_after(product, &uses) else {
            continue;
        };
        let Some((mut last, scale)) = by_column(cast, Binary::Mul, &uses) else {
            continue;
        };
        let mut operands: Vec<_> = product.operands().collect();
        operands.push(scale);
        if let Some((sum, bias)) = by_column(last, Binary::Add, &uses) {
            last = sum;
            operands.push(bias);
        }

        tracing::debug!(node = last.name(), "fused the scale of an integer product");
        edits.replace(last, operands, move |new, given| {
            build(new, last.result(0), given)
        });
    }
    edits
}

fn build(new: &mut NewGraph<'_>, result: Value<'_>, given: &[ValueId]) -> Built {
    let shape = new.shape(result);
    let mut operands = given.to_vec();
    for vector in &mut operands[PRODUCT_OPERANDS..] {
        let flat = new.flatten(*vector)?;
        *vector = new.builder.broadcast(flat, shape.last())?;
    }
    new.apply(IntegerMatMul, &operands)
}

/// If `node` is an integer product that only a cast to `f32` reads: that cast.
fn cast_after<'g>(node: Node<'g>, uses: &Uses<'g>) -> Option<Node<'g>> {
    let Op::IntegerMatMul(_) = node.op() else {
        return None;
    };
    let cast = uses.sole_reader(node.result(0))?;
    (term(cast)? == Term::Cast(0) && cast.result(0).dtype() == DType::F32).then_some(cast)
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
    let is_by_column = vector.elements() == 1 || runs_along(vector, matrix, matrix.rank() - 1);
    is_by_column.then_some((reader, vector))
}
