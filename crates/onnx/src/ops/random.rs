//! Operators that draw random numbers.

use tenure_graph::lowering::{Distribution, Noise};
use tenure_graph::ops::{CumSum, Cut, Reduction};
use tenure_graph::{Builder, DType, Dim, Relation, TensorType, ValueId, chain};

use super::activations::number;
use super::elementwise::widened;
use crate::Result;
use crate::reader::NodeReader;

/// The operators for which a model must count its runs.
pub(crate) const RANDOM: [&str; 6] = [
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
];

const FRACTIONS: Distribution = Distribution::Uniform {
    low: 0.0,
    high: 1.0,
};

pub(super) fn random_uniform(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let low = number(node, "low", 0.0)?;
    let high = number(node, "high", 1.0)?;
    let tensor = result_type(b, node)?;
    draw(b, node, Distribution::Uniform { low, high }, tensor)
}

pub(super) fn random_normal(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mean = number(node, "mean", 0.0)?;
    let deviation = number(node, "scale", 1.0)?;
    let tensor = result_type(b, node)?;
    draw(b, node, Distribution::Normal { mean, deviation }, tensor)
}

pub(super) fn bernoulli(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let chances = node.float_operand(b, 0)?;
    let chances = b.cast(chances, widened(b.value(chances).dtype()))?;
    let fractions = draw(b, node, FRACTIONS, b.value(chances).tensor_type())?;
    let is_one = chain!(b, fractions; Less chances);
    Ok(b.cast(is_one, result_type(b, node)?.dtype)?)
}

/// A sample is the number of classes whose running total of chances a fraction of the whole has reached.
pub(super) fn multinomial(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let logits = node.float_operand(b, 0)?;
    let [batch, classes] = &b.value(logits).shape()[..] else {
        return Err(node.refuse("it takes a matrix"));
    };
    node.require(b, "it needs a class", 1, Relation::AtMost, classes)?;
    let samples = node.lowered(b.length(node.or("sample_size", 1_i64)?.into()))?;
    let dtype = widened(b.value(logits).dtype());

    let logits = b.cast(logits, dtype)?;
    let logits = b.reshape(logits, [batch, &Dim::ONE, classes])?;
    let chances = b.softmax(logits, 2)?;
    let running = CumSum {
        axis: 2,
        exclusive: false,
    };
    let totals = b.apply(running, &[chances])?;
    let whole = b.slice(totals, 2, Cut::range(-1, i64::MAX))?;
    let earlier = b.slice(totals, 2, Cut::range(0, -1))?;

    let tensor = TensorType::new(dtype, [batch, &samples, &Dim::ONE]);
    let reach = chain!(b, draw(b, node, FRACTIONS, tensor)?; Mul whole);
    let is_passed = chain!(b, earlier; LessOrEqual reach);
    let ones = b.cast(is_passed, DType::I32)?;
    let drawn = b.reduce(Reduction::Sum, ones, &[2])?;
    let drawn = b.reshape(drawn, [batch, &samples])?;
    Ok(b.cast(drawn, node.dtype("dtype")?.unwrap_or(DType::I32))?)
}

/// The type of the node's operand, if it has one, as far as its attributes leave that open.
fn result_type(b: &Builder, node: &NodeReader<'_, '_>) -> Result<TensorType> {
    let mut tensor = match node.optional(0) {
        Some(like) => b.value(like).tensor_type(),
        None => TensorType::new(
            DType::F32,
            node.required::<&[i64]>("shape")?.iter().copied(),
        ),
    };
    let is_shape = tensor.shape.iter().all(|length| length.upper_bound() >= 0);
    node.ensure(is_shape, "a length is negative")?;
    tensor.dtype = node.dtype("dtype")?.unwrap_or(tensor.dtype);
    Ok(tensor)
}

fn draw(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    distribution: Distribution,
    tensor: TensorType,
) -> Result<ValueId> {
    let Some(runs) = node.run_counter() else {
        return Err(node.refuse("no output depends on its numbers"));
    };
    let seed = match node.get::<f32>("seed")? {
        Some(seed) => seed.to_bits().into(),
        None => seed_of_name(&node.result_name()),
    };
    node.lowered(b.random(Noise { seed, runs }, distribution, tensor))
}

/// Nodes without a seed must not draw the same numbers. This is FNV-1a.
fn seed_of_name(name: &str) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for byte in name.bytes() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    hash
}
