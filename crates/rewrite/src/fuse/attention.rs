//! Attention, from two matrix products with a softmax between them.

use tenure_graph::ops::{Attention, MatMul, Softmax};
use tenure_graph::{Binary, Graph, Node, Op, Target, TensorType, Term, Unary, Value, ValueId};

use super::factors::{Factor, SCALAR, can_combine, combine};
use super::patterns::{either_way, is_supported, literal, term, unary};
use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

/// Bounds the search from the softmax back to the first product.
const MAX_FACTORS: usize = 4;

/// `softmax(scores) · values`.
struct Match<'g> {
    scores: Scores<'g>,
    values: Value<'g>,
    nan_as_zero: bool,
}

/// `queries · keys`, and what is done to it before the softmax.
struct Scores<'g> {
    queries: Value<'g>,
    /// Transposed, as the product reads them.
    keys: Value<'g>,
    product: Value<'g>,
    adjustments: Adjustments<'g>,
}

/// The parts of `where(mask, factors * product, fill) + bias`.
#[derive(Clone, Default)]
struct Adjustments<'g> {
    factors: Vec<Factor<'g>>,
    mask: Option<Mask<'g>>,
    bias: Option<Value<'g>>,
}

#[derive(Clone, Copy)]
struct Mask<'g> {
    condition: Value<'g>,
    /// Whether the condition marks what is filled, and not what is kept.
    is_inverted: bool,
    fill: f32,
}

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    for node in graph.nodes() {
        if node.is_constant() {
            continue;
        }
        let Some(mut found) = attention(node, &uses) else {
            continue;
        };

        let upstream = found.scores.take_upstream_factors(&uses);
        let factors = &found.scores.adjustments.factors;
        if can_combine(factors) && is_supported(target, found.op(), found.types()) {
            tracing::debug!(node = node.name(), "fused attention");
            for factor in upstream {
                edits.bypass(factor.node, factor.tensor);
            }
            edits.replace(node, found.operands(), move |new, operands| {
                found.build(new, operands)
            });
        }
    }
    edits
}

/// Matches a product without an epilogue.
fn plain_product(node: Node<'_>) -> Option<[Value<'_>; 2]> {
    if *node.op() != Op::MatMul(MatMul::default()) {
        return None;
    }
    Some([node.operand(0), node.operand(1)])
}

/// Matches backwards from the second product.
fn attention<'g>(node: Node<'g>, uses: &Uses<'g>) -> Option<Match<'g>> {
    let [weights, values] = plain_product(node)?;
    let rank = weights.rank();
    let last = uses.private_producer(weights)?;
    let with_nans = before_nan_removal(last, uses);
    let softmax = with_nans.unwrap_or(weights).producer()?;
    let along_keys = Softmax {
        axis: rank - 1,
        log: false,
    };
    if *softmax.op() != along_keys.into() {
        return None;
    }
    let scores = scores(softmax.operand(0), Adjustments::default(), uses)?;

    // A mask may not widen the scores. Along the keys it cannot, if there is a value for each key.
    let plain = scores.product.shape();
    let masked = weights.shape();
    if plain.len() != rank || plain[..rank - 1] != masked[..rank - 1] {
        return None;
    }
    let key_count = scores.keys.dim(scores.keys.rank() - 1);
    if key_count != values.dim(values.rank() - 2) && plain.last() != masked.last() {
        return None;
    }
    Some(Match {
        scores,
        values,
        nan_as_zero: with_nans.is_some(),
    })
}

/// Matches `where(isnan(x), 0, x)`.
fn before_nan_removal<'g>(node: Node<'g>, uses: &Uses<'g>) -> Option<Value<'g>> {
    let Term::Select(..) = term(node)? else {
        return None;
    };
    let x = unary(uses.private_producer(node.operand(0))?, Unary::IsNan)?;
    let selects = literal(node.operand(1)) == Some(0.0) && node.operand(2) == x;
    // The test and the selection are its two readers.
    let is_private = uses.count(x) == 2 && uses.local_readers(x).is_some();
    (selects && is_private && x.rank() == node.result(0).rank()).then_some(x)
}

/// Matches from `value` back to the first product. `later` is what comes after `value`.
fn scores<'g>(value: Value<'g>, mut later: Adjustments<'g>, uses: &Uses<'g>) -> Option<Scores<'g>> {
    let node = uses.private_producer(value)?;
    if let Some([queries, keys]) = plain_product(node) {
        return Some(Scores {
            queries,
            keys,
            product: value,
            adjustments: later,
        });
    }
    if later.factors.len() < MAX_FACTORS
        && let Some(factor) = Factor::of(node)
    {
        later.factors.push(factor);
        return scores(factor.tensor, later, uses);
    }

    // The operator scales, then masks, then adds the bias, so no other order matches.
    if !later.factors.is_empty() || later.mask.is_some() {
        return None;
    }
    if let Some((kept, mask)) = masking(node) {
        later.mask = Some(mask);
        return scores(kept, later, uses);
    }
    if later.bias.is_some() {
        return None;
    }
    for [rest, bias] in either_way(node, Binary::Add) {
        later.bias = Some(bias);
        if let Some(found) = scores(rest, later.clone(), uses) {
            return Some(found);
        }
    }
    None
}

/// Matches a selection between a tensor and a number, and returns the tensor too.
fn masking(node: Node<'_>) -> Option<(Value<'_>, Mask<'_>)> {
    let Term::Select(..) = term(node)? else {
        return None;
    };
    let mut kept = node.operand(1);
    let mut filled = node.operand(2);
    let is_inverted = literal(filled).is_none();
    if is_inverted {
        std::mem::swap(&mut kept, &mut filled);
    }
    let mask = Mask {
        condition: node.operand(0),
        is_inverted,
        fill: literal(filled)? as f32,
    };
    Some((kept, mask))
}

impl<'g> Scores<'g> {
    /// Takes in the factors on the queries and the keys, if one scale can stand for all, and
    /// returns those that it took.
    fn take_upstream_factors(&mut self, uses: &Uses<'g>) -> Vec<Factor<'g>> {
        let mut upstream = Vec::new();
        upstream.extend(Factor::behind(self.queries, uses));
        upstream.extend(Factor::behind(self.keys, uses));

        let all = [&self.adjustments.factors[..], &upstream].concat();
        if !can_combine(&all) {
            return Vec::new();
        }
        self.adjustments.factors = all;
        upstream
    }
}

impl<'g> Adjustments<'g> {
    /// The mask's condition and the bias, as far as there are any.
    fn tensors(&self) -> impl Iterator<Item = Value<'g>> + use<'g> {
        let condition = self.mask.map(|mask| mask.condition);
        condition.into_iter().chain(self.bias)
    }
}

impl<'g> Match<'g> {
    fn op(&self) -> Attention {
        let adjustments = &self.scores.adjustments;
        Attention {
            scale: !adjustments.factors.is_empty(),
            fill: adjustments.mask.map(|mask| mask.fill),
            bias: adjustments.bias.is_some(),
            nan_as_zero: self.nan_as_zero,
            ..Attention::default()
        }
    }

    /// The values of the old graph that [`Self::build`] is given.
    fn operands(&self) -> Vec<Value<'g>> {
        let adjustments = &self.scores.adjustments;
        let mut operands = vec![self.scores.queries, self.scores.keys, self.values];
        operands.extend(adjustments.factors.iter().map(|factor| factor.scalar));
        operands.extend(adjustments.tensors());
        operands
    }

    /// The types of the fused node's operands.
    fn types(&self) -> Vec<TensorType> {
        let adjustments = &self.scores.adjustments;
        let mut keys = self.scores.keys.tensor_type();
        swap_last_two(&mut keys.shape);

        let mut types = vec![
            self.scores.queries.tensor_type(),
            keys,
            self.values.tensor_type(),
        ];
        if let Some(factor) = adjustments.factors.first() {
            types.push(TensorType::new(factor.scalar.dtype(), SCALAR));
        }
        types.extend(adjustments.tensors().map(Value::tensor_type));
        types
    }

    fn build(&self, new: &mut NewGraph<'_>, given: &[ValueId]) -> Built {
        let Adjustments { factors, mask, .. } = &self.scores.adjustments;
        let (scalars, tensors) = given[3..].split_at(factors.len());

        let mut axes: Vec<_> = (0..self.scores.keys.rank()).collect();
        swap_last_two(&mut axes);
        let keys = new.builder.transpose(given[1], &axes)?;

        let mut operands = vec![given[0], keys, given[2]];
        if !scalars.is_empty() {
            operands.push(combine(&mut new.builder, factors, scalars)?);
        }
        let mut tensors = tensors.to_vec();
        if mask.is_some_and(|mask| mask.is_inverted) {
            tensors[0] = new.builder.unary(Unary::Not, tensors[0])?;
        }
        operands.extend(tensors);
        new.apply(self.op(), &operands)
    }
}

fn swap_last_two<T>(axes: &mut [T]) {
    axes.swap(axes.len() - 2, axes.len() - 1);
}
