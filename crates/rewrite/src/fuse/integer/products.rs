//! Multiplies the bytes themselves, where both factors of a product or convolution are dequantised.

use tenure_graph::ops::{Epilogue, IntegerConv, IntegerMatMul};
use tenure_graph::{DType, Dim, Graph, Node, Op, Shape, Target, TensorType, Value, ValueId};

use super::super::patterns::{is_supported, runs_along};
use super::dequantized::{Dequantized, is_bytes};
use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};

/// The most products of two differences of bytes that are certain to add up to an `i32`.
const MAX_DEPTH: i64 = i32::MAX as i64 / (255 * 255);

pub(in crate::fuse) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        let Some(product) = Product::of(node) else {
            continue;
        };
        if !is_supported(target, product.op.clone(), product.operand_types()) {
            continue;
        }
        tracing::debug!(node = node.name(), "multiplies bytes");
        let factors = product.factors.iter().flat_map(Factor::operands);
        let operands: Vec<_> = factors.chain(product.bias).collect();
        edits.replace(node, operands, move |new, given| product.build(new, given));
    }
    edits
}

struct Product<'g> {
    /// The integer operator.
    op: Op,
    factors: [Factor<'g>; 2],
    bias: Option<Value<'g>>,
    /// The number of output channels.
    channels: Dim,
}

impl<'g> Product<'g> {
    fn of(node: Node<'g>) -> Option<Self> {
        let (op, epilogue) = match node.op() {
            Op::MatMul(op) => (IntegerMatMul.into(), &op.epilogue),
            Op::Conv(op) if op.pool.is_none() => {
                let conv = IntegerConv {
                    windows: op.windows.clone(),
                    groups: op.groups,
                };
                (Op::from(conv), &op.epilogue)
            }
            _ => return None,
        };
        let only_bias = Epilogue {
            bias: epilogue.bias,
            ..Epilogue::default()
        };
        if *epilogue != only_bias || node.is_constant() {
            return None;
        }

        let weights = node.operand(1);
        let shape = weights.shape();
        let (axis, depth) = match op {
            Op::IntegerConv(_) => (0, shape[1..].iter().cloned().product()),
            _ => (shape.len() - 1, shape[shape.len() - 2].clone()),
        };
        if Dim::upper_bound(&depth) > MAX_DEPTH {
            return None;
        }
        let left = Factor::of(node.operand(0), None)?;
        let right = Factor::of(weights, Some(axis))?;
        // Filters of 4 bits are held as bytes in any case, but a matrix of them stays half that size.
        let takes_nibbles = matches!(op, Op::IntegerConv(_)) && weights.is_constant();
        if !is_bytes(left.source.bytes) || !(is_bytes(right.source.bytes) || takes_nibbles) {
            return None;
        }
        Some(Self {
            op,
            factors: [left, right],
            bias: epilogue.operands().bias.map(|bias| node.operand(bias)),
            channels: shape[axis].clone(),
        })
    }

    /// Those of the product without its scales.
    fn operand_types(&self) -> Vec<TensorType> {
        let mut types = Vec::new();
        for factor in &self.factors {
            types.push(TensorType::new(factor.dtype(), factor.value.shape()));
        }
        for factor in &self.factors {
            types.push(TensorType::new(factor.dtype(), Shape::new()));
        }
        types
    }

    fn build(&self, new: &mut NewGraph<'_>, given: &[ValueId]) -> Built {
        let mut given = given.iter().copied();
        let left = self.factors[0].build(new, &mut given)?;
        let right = self.factors[1].build(new, &mut given)?;
        let scale = new.builder.mul(left.scale, right.scale)?;
        let channels = new.dim(&self.channels);
        let scale = new.builder.broadcast(scale, [channels])?;

        let mut operands = vec![left.bytes, right.bytes, left.zero, right.zero, scale];
        operands.extend(given);
        new.apply(self.op.clone(), &operands)
    }
}

/// An operand that is a view of dequantised bytes.
struct Factor<'g> {
    value: Value<'g>,
    source: Dequantized<'g>,
    /// From the last to the first.
    views: Vec<Node<'g>>,
}

/// A [`Factor`] in the new graph. The scale and the zero point are each a scalar, or a vector over the channels.
struct BuiltFactor {
    bytes: ValueId,
    scale: ValueId,
    zero: ValueId,
}

impl<'g> Factor<'g> {
    /// `None` unless its scale and zero point are the same for all elements, or vary only along `channels`.
    fn of(value: Value<'g>, mut channels: Option<usize>) -> Option<Self> {
        let mut views = Vec::new();
        let mut viewed = value;
        let source = loop {
            if let Some(source) = Dequantized::of_any_width(viewed) {
                break source;
            }
            let view = viewed.producer()?;
            channels = match view.op() {
                Op::Transpose(transpose) => channels.map(|axis| transpose.axes[axis]),
                Op::Reshape(_) | Op::Slice(_) | Op::Broadcast(_) => None,
                _ => return None,
            };
            views.push(view);
            viewed = view.operand(0);
        };
        let suits = |parameter: Value<'_>| {
            parameter.elements() == 1
                || channels.is_some_and(|axis| runs_along(parameter, source.bytes, axis))
        };
        source.parameters().all(suits).then_some(Self {
            value,
            source,
            views,
        })
    }

    /// The type that the product reads.
    fn dtype(&self) -> DType {
        match self.source.bytes.dtype() {
            DType::U8 => DType::U8,
            _ => DType::I8,
        }
    }

    fn operands(&self) -> impl Iterator<Item = Value<'g>> + use<'g> {
        [self.source.bytes]
            .into_iter()
            .chain(self.source.parameters())
    }

    /// Takes the counterparts of its [operands](Self::operands) from `given`.
    fn build(
        &self,
        new: &mut NewGraph<'_>,
        given: &mut impl Iterator<Item = ValueId>,
    ) -> Result<BuiltFactor, tenure_graph::Error> {
        let own: Vec<_> = given.take(self.operands().count()).collect();
        let mut bytes = new.builder.cast(own[0], self.dtype())?;
        for view in self.views.iter().rev() {
            bytes = new.apply(view.op().clone(), &[bytes])?;
        }
        let zero = match own.get(2) {
            Some(&zero) => flattened(new, zero)?,
            None => new.builder.zero(self.dtype())?,
        };
        let zero = new.builder.cast(zero, self.dtype())?;
        let scale = flattened(new, own[1])?;
        Ok(BuiltFactor { bytes, scale, zero })
    }
}

/// `parameter` as a scalar, or else as a vector.
fn flattened(new: &mut NewGraph<'_>, parameter: ValueId) -> Built {
    if new.builder.value(parameter).elements() == 1 {
        new.builder.reshape(parameter, Shape::new())
    } else {
        new.flatten(parameter)
    }
}
