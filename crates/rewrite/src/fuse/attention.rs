//! Attention, from two matrix products with a softmax between them.

use tenure_graph::ops::{Attention, Softmax};
use tenure_graph::{Binary, Graph, Node, Op, Target, TensorType, Term, Unary, Value, ValueId};

use super::patterns::{
    Factor, can_combine, combine, either_way, is_supported, literal, term, unary,
};
use crate::edits::{Built, Edits};
use crate::rebuild::Rebuild;
use crate::uses::Uses;

/// A match, filled in from the second product backwards.
#[derive(Clone, Default)]
struct Found<'g> {
    /// Queries, transposed keys, values.
    inputs: Vec<Value<'g>>,
    factors: Vec<Factor<'g>>,
    /// The condition, whether it marks what is filled and not what is kept, and the fill.
    mask: Option<(Value<'g>, bool, f32)>,
    bias: Option<Value<'g>>,
    nan_as_zero: bool,
}

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let (mut edits, uses) = (Edits::none(graph), Uses::new(graph));
    for node in graph.nodes().into_iter().filter(|node| !node.is_constant()) {
        let Some(mut found) = attention(node, &uses) else {
            continue;
        };
        let mut upstream: Vec<_> = found.inputs[..2]
            .iter()
            .filter_map(|&input| Factor::behind(input, &uses))
            .collect();
        if !can_combine(&[&found.factors[..], &upstream].concat()) {
            upstream.clear();
        }
        found.factors.extend(&upstream);
        if can_combine(&found.factors) && is_supported(target, found.op(), found.types()) {
            tracing::debug!(node = node.name(), "fused attention");
            upstream
                .iter()
                .for_each(|factor| edits.bypass(factor.node, factor.tensor));
            edits.replace(node, found.operands(), move |new, operands| {
                found.build(new, operands)
            });
        }
    }
    edits
}

fn plain_product(node: Node<'_>) -> Option<[Value<'_>; 2]> {
    (*node.op() == Op::MatMul(Default::default())).then(|| [node.operand(0), node.operand(1)])
}

fn attention<'g>(node: Node<'g>, uses: &Uses<'g>) -> Option<Found<'g>> {
    let [weights, values] = plain_product(node)?;
    let last = uses.private_producer(weights)?;
    let cleaned = without_nans(last, uses);
    let softmax = cleaned.map_or(Some(last), Value::producer)?;
    (*softmax.op()
        == Softmax {
            axis: weights.rank() - 1,
            log: false,
        }
        .into())
    .then_some(())?;
    let found = scores(
        softmax.operand(0),
        Found {
            nan_as_zero: cleaned.is_some(),
            ..Found::default()
        },
        uses,
    )?;

    // A mask may not widen the scores. Along the keys it cannot, as there is a value for each key.
    let ([queries, keys], rank) = ([found.inputs[0], found.inputs[1]], weights.rank());
    let (plain, masked) = (found.inputs[2].shape(), weights.shape());
    let counts_agree =
        keys.dim(keys.rank() - 1) == values.dim(values.rank() - 2) || plain.last() == masked.last();
    (plain.len() == rank && plain[..rank - 1] == masked[..rank - 1] && counts_agree).then(|| {
        Found {
            inputs: vec![queries, keys, values],
            ..found
        }
    })
}

/// Matches `where(isnan(x), 0, x)`.
fn without_nans<'g>(node: Node<'g>, uses: &Uses<'g>) -> Option<Value<'g>> {
    matches!(term(node)?, Term::Select(..)).then_some(())?;
    let x = unary(uses.private_producer(node.operand(0))?, Unary::IsNan)?;
    let is_private = uses.count(x) == 2 && uses.local_readers(x).is_some();
    (is_private
        && node.operand(2) == x
        && literal(node.operand(1)) == Some(0.0)
        && x.rank() == node.result(0).rank())
    .then_some(x)
}

/// Matches `where(keep, scale * (queries · keys), fill) + bias` or any part of it, and leaves the two operands
/// and the result of that product in `inputs`.
fn scores<'g>(value: Value<'g>, mut found: Found<'g>, uses: &Uses<'g>) -> Option<Found<'g>> {
    const MAX_FACTORS: usize = 4;
    let node = uses.private_producer(value)?;
    if let Some([queries, keys]) = plain_product(node) {
        return Some(Found {
            inputs: vec![queries, keys, value],
            ..found
        });
    }
    if let Some(factor) = Factor::of(node).filter(|_| found.factors.len() < MAX_FACTORS) {
        found.factors.push(factor);
        return scores(factor.tensor, found, uses);
    }
    if !found.factors.is_empty() || found.mask.is_some() {
        return None;
    }
    if let Term::Select(..) = term(node)? {
        let (fill, kept) = [(2, 1), (1, 2)]
            .into_iter()
            .find_map(|(fill, kept)| Some((literal(node.operand(fill))?, kept)))?;
        return scores(
            node.operand(kept),
            Found {
                mask: Some((node.operand(0), kept == 2, fill as f32)),
                ..found
            },
            uses,
        );
    }
    let mut sums = either_way(node, Binary::Add).filter(|_| found.bias.is_none());
    sums.find_map(|[rest, bias]| {
        scores(
            rest,
            Found {
                bias: Some(bias),
                ..found.clone()
            },
            uses,
        )
    })
}

fn last_two_swapped(rank: usize) -> Vec<usize> {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}

impl<'g> Found<'g> {
    fn op(&self) -> Attention {
        let fill = self.mask.map(|(.., fill)| fill);
        Attention {
            scale: !self.factors.is_empty(),
            fill,
            bias: self.bias.is_some(),
            nan_as_zero: self.nan_as_zero,
        }
    }

    fn masks(&self) -> impl Iterator<Item = Value<'g>> + use<'g> {
        self.mask
            .map(|(condition, ..)| condition)
            .into_iter()
            .chain(self.bias)
    }

    fn operands(&self) -> Vec<Value<'g>> {
        self.inputs
            .iter()
            .copied()
            .chain(self.factors.iter().map(|factor| factor.scalar))
            .chain(self.masks())
            .collect()
    }

    fn types(&self) -> Vec<TensorType> {
        let mut types: Vec<_> = self
            .inputs
            .iter()
            .map(|input| input.tensor_type())
            .collect();
        let rank = types[1].rank();
        types[1].shape.swap(rank - 2, rank - 1);
        types.extend(
            self.factors
                .first()
                .map(|factor| TensorType::new(factor.scalar.dtype(), [0_i64; 0])),
        );
        types
            .into_iter()
            .chain(self.masks().map(Value::tensor_type))
            .collect()
    }

    fn build(&self, new: &mut Rebuild<'_>, given: &[ValueId]) -> Built {
        let (scalars, masks) = given[3..].split_at(self.factors.len());
        let keys = new
            .builder
            .transpose(given[1], &last_two_swapped(self.inputs[1].rank()))?;
        let mut operands = vec![given[0], keys, given[2]];
        if !scalars.is_empty() {
            operands.push(combine(&mut new.builder, &self.factors, scalars)?);
        }
        let first_mask = operands.len();
        operands.extend(masks);
        if let Some((_, true, _)) = self.mask {
            operands[first_mask] = new.builder.unary(Unary::Not, masks[0])?;
        }
        new.apply(self.op(), &operands)
    }
}
