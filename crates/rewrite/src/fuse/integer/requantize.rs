//! Computes the result of each `Quantize` from the bytes that its operand comes from, with no real numbers between.

use tenure_graph::ops::{
    Arithmetic, ByteRange, Factor, IntegerBinary, IntegerPool, Pool, Reduction, Requantizing,
};
use tenure_graph::{Binary, DType, Graph, Node, Op, Target, Term, Unary, Value};

use super::super::patterns::{either_way, is_supported, literal, term, unary};
use super::dequantized::{Encoded, is_bytes, known_scale, known_zero};
use super::recipe::{Goal, Recipe};
use super::table::Function;
use crate::edits::Edits;
use crate::uses::Uses;

/// The most bytes that are certain to add up to an `i32`.
const MAX_TERMS: i64 = i32::MAX as i64 / 255;
/// How many nodes back the search goes, which bounds the recursion.
const MAX_DEPTH: usize = 16;

pub(in crate::fuse) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let search = Search {
        uses: Uses::new(graph),
        target,
    };
    for node in graph.nodes() {
        if let Some(pool) = pool_of_bytes(node)
            && is_supported(target, pool.clone(), [node.operand(0).tensor_type()])
        {
            edits.replace(node, node.operands(), move |new, given| {
                new.apply(pool.clone(), given)
            });
        }
        let Some(goal) = goal_of(node) else {
            continue;
        };
        if node.is_constant() || target.supports(node).is_err() {
            continue;
        }
        let Some(recipe) = search.recipe(node.operand(0), goal, MAX_DEPTH) else {
            continue;
        };
        tracing::debug!(node = node.name(), "stays in bytes");
        let operands: Vec<_> = recipe.operands().into_iter().map(Value::id).collect();
        edits.replace(node, operands.clone(), move |new, given| {
            let counterparts = operands.iter().copied().zip(given.iter().copied());
            recipe.build(new, &counterparts.collect())
        });
    }
    edits
}

/// The operator form pools bytes as they are, which the general kernel would widen.
fn pool_of_bytes(node: Node<'_>) -> Option<IntegerPool> {
    let Op::Pool(pool) = node.op() else {
        return None;
    };
    is_bytes(node.operand(0)).then(|| IntegerPool {
        pool: pool.clone(),
        zero: 0,
        factor: Factor::new(1.0, Requantizing::Fixed),
        range: ByteRange::full(node.operand(0).dtype(), 0),
    })
}

fn goal_of(node: Node<'_>) -> Option<Goal> {
    let Op::Quantize(_) = node.op() else {
        return None;
    };
    let zero = node.operand(2);
    Some(Goal {
        scale: known_scale(node.operand(1))?,
        range: ByteRange::full(zero.dtype(), known_zero(zero)?),
    })
}

struct Search<'g, 't> {
    uses: Uses<'g>,
    target: &'t dyn Target,
}

impl<'g> Search<'g, '_> {
    /// How to meet `goal` for `value` without computing it.
    fn recipe(&self, value: Value<'g>, goal: Goal, depth: usize) -> Option<Recipe<'g>> {
        if let Some(encoded) = Encoded::of(value)
            && goal.is_met_by(encoded)
        {
            return Some(Recipe::Given(encoded.bytes));
        }
        if value.is_constant() {
            return Some(Recipe::Constant(value, goal));
        }
        // If something else reads the real numbers, their node would run twice.
        if let Some(node) = self.uses.private_producer(value)
            && let Some(recipe) = self.of_node(node, goal, depth.checked_sub(1)?)
        {
            return Some(recipe);
        }
        Some(Recipe::Table(Function::of(value)?, goal))
    }

    fn of_node(&self, node: Node<'g>, goal: Goal, depth: usize) -> Option<Recipe<'g>> {
        match node.op() {
            Op::IntegerConv(_) | Op::IntegerMatMul(_) => Some(Recipe::Product(node, goal)),
            Op::Map(_) => match before_clamp(node, goal) {
                Some((value, narrower)) => self.recipe(value, narrower, depth),
                None => self.arithmetic(node, goal),
            },
            Op::Pool(pool) => self.pool(pool, node.operand(0), goal),
            Op::Reduce(reduce) if reduce.reduction == Reduction::Mean => mean(node, goal),
            op if only_selects(op) => {
                let mut parts = Vec::new();
                for operand in node.operands() {
                    parts.push(match operand.dtype() {
                        DType::F32 => self.recipe(operand, goal, depth)?,
                        _ => Recipe::Given(operand),
                    });
                }
                Some(Recipe::Apply(op.clone(), parts))
            }
            _ => None,
        }
    }

    fn arithmetic(&self, node: Node<'g>, goal: Goal) -> Option<Recipe<'g>> {
        let Term::Binary(function, ..) = term(node)? else {
            return None;
        };
        let a = Encoded::of(node.operand(0))?;
        let b = Encoded::of(node.operand(1))?;
        let scales = [a.scale, b.scale];
        let op = IntegerBinary {
            arithmetic: Arithmetic::new(function, scales, goal.scale, Requantizing::Real)?,
            zeros: [a.zero, b.zero],
            range: goal.range,
        };
        self.on_bytes(op.into(), &[a.bytes, b.bytes])
    }

    fn pool(&self, pool: &Pool, image: Value<'g>, goal: Goal) -> Option<Recipe<'g>> {
        let image = Encoded::of(image)?;
        let sizes = pool.windows.iter().map(|window| window.size);
        if sizes.fold(1, i64::saturating_mul) > MAX_TERMS {
            return None;
        }
        let op = IntegerPool {
            pool: pool.clone(),
            zero: image.zero,
            factor: goal.factor(image.scale),
            range: goal.range,
        };
        self.on_bytes(op.into(), &[image.bytes])
    }

    fn on_bytes(&self, op: Op, operands: &[Value<'g>]) -> Option<Recipe<'g>> {
        let types = operands.iter().map(|operand| operand.tensor_type());
        let parts = operands.iter().copied().map(Recipe::Given).collect();
        is_supported(self.target, op.clone(), types).then_some(Recipe::Apply(op, parts))
    }
}

fn mean(node: Node<'_>, goal: Goal) -> Option<Recipe<'_>> {
    let encoded = Encoded::of(node.operand(0))?;
    let means = node.result(0);
    let mut terms = 1_i64;
    for (whole, kept) in encoded.bytes.shape().iter().zip(&means.shape()) {
        if whole != kept {
            terms = terms.saturating_mul(whole.upper_bound());
        }
    }
    (terms <= MAX_TERMS).then_some(Recipe::Mean(encoded, means, goal))
}

/// Whether each element of the result is one of an operand's, chosen in a way that quantising does not change.
fn only_selects(op: &Op) -> bool {
    match op {
        Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::Broadcast(_) => true,
        Op::Concat(_) | Op::Gather(_) | Op::GatherNd(_) => true,
        Op::Resample(resample) => !resample.weighted,
        _ => false,
    }
}

/// If `node` only limits its operand on one side: that operand, and the goal with the same limit.
fn before_clamp(node: Node<'_>, mut goal: Goal) -> Option<(Value<'_>, Goal)> {
    if let Some(x) = unary(node, Unary::Relu) {
        goal.range.least = goal.byte(0.0);
        return Some((x, goal));
    }
    for function in [Binary::Max, Binary::Min] {
        for [x, limit] in either_way(node, function) {
            let Some(limit) = literal(limit) else {
                continue;
            };
            if limit.is_nan() || x.shape() != node.result(0).shape() {
                return None;
            }
            match function {
                Binary::Max => goal.range.least = goal.byte(limit as f32),
                _ => goal.range.most = goal.byte(limit as f32),
            }
            return Some((x, goal));
        }
    }
    None
}
