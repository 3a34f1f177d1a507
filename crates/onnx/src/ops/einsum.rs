//! The equations of Einsum.

use tenure_graph::lowering::Labelled;
use tenure_graph::{Builder, MAX_RANK, ValueId};

use crate::Result;
use crate::reader::NodeReader;

// A letter's label is its code. The labels up to `MAX_RANK` are for the axes under dots, so that they sort first.
const _: () = assert!(MAX_RANK < b'A' as usize);

pub(super) fn einsum(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let equation = node.required::<&str>("equation")?.replace(' ', "");
    let (terms, result) = match equation.split_once("->") {
        Some((terms, result)) => (terms, Some(result)),
        None => (&equation[..], None),
    };
    let tensors = node.operands_from(0)?;
    let terms: Vec<_> = terms.split(',').collect();
    node.ensure(
        terms.len() == tensors.len(),
        "its equation needs one term for each operand",
    )?;

    let mut operands = Vec::new();
    let mut most_under_dots = 0;
    for (term, tensor) in terms.into_iter().zip(tensors) {
        let under_dots = b
            .value(tensor)
            .rank()
            .saturating_sub(labels(node, term, 0)?.len());
        let labels = labels(node, term, under_dots)?;
        most_under_dots = most_under_dots.max(under_dots);
        operands.push(Labelled { tensor, labels });
    }
    let result = match result {
        Some(term) => labels(node, term, most_under_dots)?,
        None => implied_result(&operands),
    };
    node.lowered(b.einsum(&operands, &result))
}

/// The labels of a term whose dots, if it has any, stand for `under_dots` axes. Those align at their end.
fn labels(node: &NodeReader<'_, '_>, term: &str, under_dots: usize) -> Result<Vec<usize>> {
    let (before, dotted, after) = match term.split_once("...") {
        Some((before, after)) => (before, MAX_RANK - under_dots..MAX_RANK, after),
        None => (term, 0..0, ""),
    };
    let mut letters = before.bytes().chain(after.bytes());
    if !letters.all(|letter| letter.is_ascii_alphabetic()) {
        return Err(node.refuse(format!("`{term}` must be letters, with at most one `...`")));
    }
    let before = before.bytes().map(usize::from);
    Ok(before
        .chain(dotted)
        .chain(after.bytes().map(usize::from))
        .collect())
}

/// The axes under dots, and then the letters that occur once, in the order of their codes.
fn implied_result(operands: &[Labelled]) -> Vec<usize> {
    let mut all: Vec<_> = operands
        .iter()
        .flat_map(|operand| &operand.labels)
        .collect();
    all.sort_unstable();
    all.chunk_by(PartialEq::eq)
        .filter(|same| same.len() == 1 || *same[0] < MAX_RANK)
        .map(|same| *same[0])
        .collect()
}
