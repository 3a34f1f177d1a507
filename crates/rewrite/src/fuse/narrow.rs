//! Keeps 16-bit weights that size, in a graph that casts them to `f32` before it uses them.

use tenure_graph::{DType, Graph, Node, Op, Target, Term, Value};

use super::patterns::{is_supported, term};
use crate::edits::Edits;
use crate::uses::Uses;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    for cast in graph.nodes() {
        if !widens_weight(cast) {
            continue;
        }
        let narrow = cast.operand(0);
        let Some(lookups) = lookups(cast.result(0), narrow.dtype(), &uses, target) else {
            continue;
        };
        tracing::debug!(weight = narrow.name(), "keeps its 16 bits");
        edits.bypass(cast, narrow);
        for gather in lookups {
            edits.replace(gather, gather.operands(), move |new, operands| {
                let rows = new.apply(gather.op().clone(), operands)?;
                new.builder.cast(rows, DType::F32)
            });
        }
    }
    edits
}

fn widens_weight(node: Node<'_>) -> bool {
    matches!(term(node), Some(Term::Cast(_)))
        && node.is_constant()
        && matches!(node.operand(0).dtype(), DType::F16 | DType::BF16)
        && node.result(0).dtype() == DType::F32
}

/// If every reader of `wide` or of a view of it can take `narrow` elements: the lookups among them, whose
/// results then need the cast.
fn lookups<'g>(
    wide: Value<'g>,
    narrow: DType,
    uses: &Uses<'g>,
    target: &dyn Target,
) -> Option<Vec<Node<'g>>> {
    let mut pending = vec![wide];
    let mut lookups = Vec::new();
    while let Some(value) = pending.pop() {
        for reader in uses.readers(value)? {
            match reader.op() {
                Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) if reader.is_view() => {
                    pending.push(reader.result(0));
                }
                Op::Gather(_) => lookups.push(reader),
                Op::MatMul(_) | Op::Conv(_) if takes_narrow(reader, wide, narrow, target) => {}
                _ => return None,
            }
        }
    }
    Some(lookups)
}

/// Whether a product reads `wide` as its weights alone, and can take those in the type `narrow`.
fn takes_narrow(product: Node<'_>, wide: Value<'_>, narrow: DType, target: &dyn Target) -> bool {
    const WEIGHTS: usize = 1;
    let mut types = Vec::new();
    for (index, operand) in product.operands().enumerate() {
        if (operand.root() == wide) != (index == WEIGHTS) {
            return false;
        }
        types.push(operand.tensor_type());
    }
    types[WEIGHTS].dtype = narrow;
    !product.operand(0).is_constant() && is_supported(target, product.op().clone(), types)
}
