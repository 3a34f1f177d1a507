//! Ways to compute a tensor in bytes, and their nodes.

use std::collections::HashMap;

use tenure_graph::ops::{ByteRange, Factor, MapBytes, Quantize};
use tenure_graph::{Builder, DType, Node, Op, TensorType, Value, ValueId, chain};

use super::dequantized::Encoded;
use super::table::Function;
use crate::new_graph::{Built, NewGraph};

/// The bytes that are wanted of some real numbers.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub scale: f32,
    pub range: ByteRange,
}

impl Goal {
    /// The byte for `number`, which is not NaN.
    pub fn byte(self, number: f32) -> i32 {
        let steps = (number / self.scale).round_ties_even() as i32;
        let byte = steps.saturating_add(self.range.zero);
        byte.clamp(self.range.least, self.range.most)
    }

    /// What takes steps of `scale` to its own.
    pub fn factor(self, scale: f32) -> Factor {
        Factor::Real(scale / self.scale)
    }

    /// Whether `encoded` is what it wants.
    pub fn is_met_by(self, encoded: Encoded<'_>) -> bool {
        encoded.scale == self.scale
            && self.range == ByteRange::full(encoded.bytes.dtype(), encoded.zero)
    }

    fn quantize(self, b: &mut Builder, reals: ValueId) -> Built {
        let scale = b.scalar(DType::F32, self.scale.into())?;
        let zero = b.scalar(self.range.dtype, self.range.zero.into())?;
        let bytes = b.apply(Quantize, &[reals, scale, zero])?;
        Ok(chain!(b, bytes; Max f64::from(self.range.least), Min f64::from(self.range.most)))
    }
}

pub(super) enum Recipe<'g> {
    /// A value of the old graph, as it is.
    Given(Value<'g>),
    /// A constant of the old graph, quantised.
    Constant(Value<'g>, Goal),
    /// An operator on the results of other recipes.
    Apply(Op, Vec<Recipe<'g>>),
    /// An integer product with a real result, which is to go on to bytes.
    Product(Node<'g>, Goal),
    /// The means that have the shape of the value.
    Mean(Encoded<'g>, Value<'g>, Goal),
    Table(Function<'g>, Goal),
}

impl<'g> Recipe<'g> {
    /// The values of the old graph that it reads.
    pub fn operands(&self) -> Vec<Value<'g>> {
        match self {
            Self::Given(value) | Self::Constant(value, _) => vec![*value],
            Self::Apply(_, parts) => parts.iter().flat_map(Self::operands).collect(),
            Self::Product(node, _) => node.operands().collect(),
            Self::Mean(encoded, ..) => vec![encoded.bytes],
            Self::Table(function, _) => [&function.numbers[..], &[function.bytes]].concat(),
        }
    }

    /// `given` has the counterpart of each of its operands.
    pub fn build(&self, new: &mut NewGraph<'_>, given: &HashMap<ValueId, ValueId>) -> Built {
        match self {
            Self::Given(value) => Ok(given[&value.id()]),
            Self::Constant(value, goal) => goal.quantize(&mut new.builder, given[&value.id()]),
            Self::Apply(op, parts) => {
                let mut operands = Vec::new();
                for part in parts {
                    operands.push(part.build(new, given)?);
                }
                new.apply(op.clone(), &operands)
            }
            Self::Product(node, goal) => {
                let mut operands: Vec<_> = node.operands().map(|old| given[&old.id()]).collect();
                finish_in_bytes(&mut new.builder, &mut operands, *goal)?;
                new.apply(node.op().clone(), &operands)
            }
            Self::Mean(encoded, means, goal) => {
                let bytes = given[&encoded.bytes.id()];
                let shape = new.shape(*means);
                let factor = goal.factor(encoded.scale);
                new.builder
                    .integer_mean(bytes, shape, encoded.zero, factor, goal.range)
            }
            Self::Table(function, goal) => {
                let reals = function.results(new, given)?;
                let table = goal.quantize(&mut new.builder, reals)?;
                new.apply(MapBytes, &[given[&function.bytes.id()], table])
            }
        }
    }
}

/// Changes the `operands` of an integer product, which has its factors and perhaps a bias, so that it meets `goal`.
fn finish_in_bytes(
    b: &mut Builder,
    operands: &mut Vec<ValueId>,
    goal: Goal,
) -> Result<(), tenure_graph::Error> {
    const FACTORS: usize = 4;
    let channels = b.value(operands[FACTORS]).shape();
    for vector in &mut operands[FACTORS..] {
        let value = b.value(*vector);
        if value.dtype() != DType::F32 {
            continue;
        }
        // One number for all channels stays one.
        let is_repeated = value.root().elements() == 1 && value.root().rank() <= 1;
        let numbers = if is_repeated {
            value.root().id()
        } else {
            *vector
        };
        let steps = chain!(b, numbers; Div f64::from(goal.scale));
        *vector = b.broadcast(steps, channels.clone())?;
    }
    if operands.len() == FACTORS + 1 {
        operands.push(b.zeros(TensorType::new(DType::I32, channels))?);
    }
    operands.push(b.byte_range(goal.range)?);
    Ok(())
}
