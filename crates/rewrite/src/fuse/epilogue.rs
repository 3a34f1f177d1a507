//! Moves what follows a matrix product or a convolution into it.

use std::collections::{BTreeSet, HashSet};

use tenure_graph::ops::{Conv, Epilogue, MatMul, Pool};
use tenure_graph::{
    Binary, DType, Formula, Graph, Node, NodeId, Op, Target, TensorType, Value, ValueId,
};

use super::gelu;
use super::patterns::{Factor, can_combine, combine, is_supported, partner, runs_along};
use super::patterns::{binary, product_of, safe_magnitudes};
use super::program::Program;
use super::range::Range;
use crate::edits::{Built, Edits};
use crate::rebuild::Rebuild;
use crate::uses::Uses;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let (mut edits, uses) = (Edits::none(graph), Uses::new(graph));
    let mut claimed: HashSet<NodeId> = HashSet::new();
    // Going backwards gives a sum of two products to the later, which can then add in place.
    for start in graph
        .nodes()
        .into_iter()
        .rev()
        .filter_map(Fusion::starting_at)
    {
        let is_free = |fusion: &Fusion<'_>| fusion.taken.iter().all(|node| !claimed.contains(node));
        let is_good = |fusion: &Fusion<'_>| {
            is_free(fusion)
                && can_combine(&fusion.factors)
                && is_supported(target, fusion.op(), fusion.types())
        };
        let mut best = start
            .with_upstream_factors(&uses)
            .filter(is_good)
            .unwrap_or(start);
        let mut next = best.extended(&uses);
        while let Some(fusion) = next.filter(is_good) {
            next = fusion.extended(&uses);
            // A reshape is passed only on the way to something else.
            if !fusion.end.producer().is_some_and(Node::is_view) {
                best = fusion;
            }
        }
        if let Some(last) = best.end.producer().filter(|_| !best.taken.is_empty()) {
            tracing::debug!(
                node = last.name(),
                op = best.op().name(),
                "fused an epilogue"
            );
            claimed.extend(&best.taken);
            best.upstream
                .iter()
                .for_each(|factor| edits.bypass(factor.node, factor.tensor));
            edits.replace(last, best.operands(), move |new, operands| {
                best.build(new, operands)
            });
        }
    }
    edits
}

/// A product and what it has taken in so far.
#[derive(Clone)]
struct Fusion<'g> {
    product: Node<'g>,
    /// The value that the fused node stands for.
    end: Value<'g>,
    taken: Vec<NodeId>,
    /// What the sums are multiplied by.
    factors: Vec<Factor<'g>>,
    /// The factors that were on the operands. Each is among `factors`, or is `weight_factor`.
    upstream: Vec<Factor<'g>>,
    /// What the weights are multiplied by, in place of the other operand.
    weight_factor: Option<Factor<'g>>,
    /// Vectors along the channels that are added or subtracted, or that multiply the weights and the bias so far.
    affine: Vec<(Binary, Value<'g>)>,
    residual: Option<Value<'g>>,
    activation: Option<Formula>,
    pool: Option<Pool>,
}

/// Bounds the work for one product, and the length of a run of reshapes that it looks through.
const MAX_TAKEN: usize = 48;

impl<'g> Fusion<'g> {
    fn starting_at(product: Node<'g>) -> Option<Self> {
        let (Op::MatMul(MatMul { epilogue })
        | Op::Conv(Conv {
            epilogue,
            pool: None,
            ..
        })) = product.op()
        else {
            return None;
        };
        let is_bare = *epilogue
            == Epilogue {
                bias: epilogue.bias,
                ..Epilogue::default()
            };
        let end = product.result(0);
        (is_bare && end.dtype().is_float() && !product.is_constant()).then(|| Self {
            product,
            end,
            taken: Vec::new(),
            factors: Vec::new(),
            upstream: Vec::new(),
            weight_factor: None,
            affine: product
                .operands()
                .skip(2)
                .map(|bias| (Binary::Add, bias))
                .collect(),
            residual: None,
            activation: None,
            pool: None,
        })
    }

    fn is_conv(&self) -> bool {
        matches!(self.product.op(), Op::Conv(_))
    }

    fn channel_axis(&self, value: Value<'_>) -> usize {
        if self.is_conv() {
            1
        } else {
            value.rank().saturating_sub(1)
        }
    }

    fn with_upstream_factors(&self, uses: &Uses<'g>) -> Option<Self> {
        // One that ends an elementwise chain is free there, and may be a part of a pattern such as GELU.
        let stands_alone = |factor: &Factor<'g>| {
            !uses
                .private_producer(factor.tensor)
                .is_some_and(|node| matches!(node.op(), Op::Map(_)))
        };
        let behind = self
            .product
            .operands()
            .take(2)
            .filter_map(|operand| Factor::behind(operand, uses));
        let upstream: Vec<_> = behind.filter(stands_alone).collect();
        let first = *upstream.first()?;
        let taken = upstream.iter().map(|factor| factor.node.id()).collect();
        let fusion = Self {
            taken,
            upstream: upstream.clone(),
            ..self.clone()
        };

        // Behind the sum a factor comes too late to keep it in range. That is no matter if the factors cancel,
        // or for `f16`, whose products are summed in `f32`.
        let product = product_of(&upstream);
        if self.end.dtype() == DType::F16 || product.map(f64::abs) == Some(1.0) {
            return Some(Self {
                factors: upstream,
                ..fusion
            });
        }
        // On the weights it leaves each term of the sum as it was.
        let fusion = Self {
            weight_factor: Some(first),
            ..fusion
        };
        fusion.can_scale_weights(uses).then_some(fusion)
    }

    /// Whether nothing else reads the weights, and they keep their digits under each scale in turn.
    fn can_scale_weights(&self, uses: &Uses<'g>) -> bool {
        let weights = self.product.operand(1);
        let is_private = uses.count(weights) == 1 && uses.count(weights.root()) == 1;
        // In 16 bits they would be rounded a second time, by as much as the result is.
        if !is_private || weights.dtype().bytes() <= 2 {
            return false;
        }
        let Some(mut largest) = Range::of(weights).map(Range::magnitude) else {
            return false;
        };
        let scalar = self
            .weight_factor
            .map(|factor| product_of(&[factor]).map(f64::abs));
        let vectors = self
            .affine
            .iter()
            .filter(|(function, _)| *function == Binary::Mul);
        let scales = vectors.map(|&(_, vector)| Range::of(vector).map(Range::magnitude));
        for scale in scalar.into_iter().chain(scales) {
            let Some(scale) = scale else { return false };
            largest *= scale;
            if largest != 0.0 && !safe_magnitudes(weights.dtype()).contains(&largest) {
                return false;
            }
        }
        true
    }

    /// Whether one bias can stand for the vectors.
    fn can_fold_bias(&self) -> bool {
        let dtype = self.end.dtype();
        let mut steps = self
            .affine
            .iter()
            .skip_while(|(function, _)| *function == Binary::Mul);
        if steps.clone().count() <= 1 {
            return true;
        }
        // In 16 bits a large vector would round a small one away, before the sum has cancelled it.
        if dtype.bytes() <= 2 {
            return false;
        }
        let fold = |bias: Range, &(function, vector): &(Binary, Value<'_>)| {
            bias.binary(function, Range::of(vector)?, dtype)
        };
        Range::around([0.0])
            .and_then(|zero| steps.try_fold(zero, fold))
            .is_some()
    }

    /// This and the next thing that an epilogue can do.
    fn extended(&self, uses: &Uses<'g>) -> Option<Self> {
        if self.pool.is_some() || self.taken.len() > MAX_TAKEN {
            return None;
        }
        uses.sole_reader(self.end)
            .and_then(|reader| self.with_reader(reader, uses))
            .or_else(|| self.with_activation(uses))
    }

    fn with_reader(&self, reader: Node<'g>, uses: &Uses<'g>) -> Option<Self> {
        let mut next = Self {
            end: reader.results().next()?,
            ..self.clone()
        };
        next.taken.push(reader.id());
        let (sum, is_linear) = (
            self.product.result(0),
            self.activation.is_none() && self.residual.is_none(),
        );
        let channels = sum.dim(self.channel_axis(sum));
        let vector = |function| {
            let axis = self.channel_axis(self.end);
            let vector =
                partner(reader, function, self.end).filter(|_| is_linear && self.end.rank() > 0)?;
            (self.end.dim(axis) == channels && runs_along(vector, self.end, axis)).then_some(vector)
        };
        // For one row a residual looks like a bias too, but only a residual can be overwritten.
        let is_bias = |vector: &Value<'_>| {
            vector.is_constant() || !self.has_bias() && vector.elements() != self.end.elements()
        };
        let with_step = |function, vector| {
            let mut fusion = next.clone();
            fusion.affine.push((function, vector));
            let is_safe = fusion.can_fold_bias()
                && (function != Binary::Mul || fusion.can_scale_weights(uses));
            is_safe.then_some(fusion)
        };
        match reader.op() {
            Op::Reshape(_) if !self.is_conv() && reader.is_view() => {}
            Op::Pool(pool) if self.is_conv() && self.residual.is_none() => {
                next.pool = Some(pool.clone())
            }
            _ if let Some(factor) =
                Factor::of(reader).filter(|_| is_linear && self.affine.is_empty()) =>
            {
                next.factors.push(factor)
            }
            _ if let Some(bias) = vector(Binary::Add).filter(is_bias)
                && let Some(fusion) = with_step(Binary::Add, bias) =>
            {
                return Some(fusion);
            }
            _ if let Some(mean) = vector(Binary::Sub).filter(|mean| mean.is_constant()) => {
                let is_subtracted = binary(reader, Binary::Sub) == Some([self.end, mean]);
                return with_step(Binary::Sub, mean).filter(|_| is_subtracted);
            }
            _ if let Some(scale) = vector(Binary::Mul) => return with_step(Binary::Mul, scale),
            _ => {
                let other = partner(reader, Binary::Add, self.end)
                    .filter(|other| is_linear && other.elements() != 1)?;
                next.residual = Some(other).filter(|other| {
                    other.shape() == self.end.shape() || self.end.shape() == sum.shape()
                });
                next.residual?;
            }
        }
        Some(next)
    }

    /// Takes the longest run of elementwise nodes that reads nothing but the end, and leaves one value.
    fn with_activation(&self, uses: &Uses<'g>) -> Option<Self> {
        let (graph, dtype) = (self.product.graph(), self.end.dtype());
        let (mut program, mut taken, mut best) = (Program::default(), self.taken.clone(), None);
        let mut pending = BTreeSet::new();
        let mut last = self.end;
        while self.activation.is_none()
            && uses.count(last) <= Formula::MAX_STEPS
            && let Some(readers) = uses.local_readers(last)
        {
            pending.extend(readers.map(Node::id));
            let Some(node) = pending.pop_first().map(|id| graph.node(id)) else {
                break;
            };
            let is_closed = program.push(node).is_some()
                && program.operands == [self.end]
                && program
                    .formula
                    .steps()
                    .iter()
                    .all(|step| step.dtype == dtype)
                && node.result(0).shape() == self.end.shape();
            if !is_closed {
                break;
            }
            last = node.result(0);
            taken.push(node.id());
            if pending.is_empty() {
                let activation = Some(gelu::condense(program.formula.clone()));
                best = Some(Self {
                    end: last,
                    taken: taken.clone(),
                    activation,
                    ..self.clone()
                });
            }
        }
        best
    }

    fn has_bias(&self) -> bool {
        self.affine
            .iter()
            .any(|(function, _)| *function != Binary::Mul)
    }

    fn op(&self) -> Op {
        let (scale, residual) = (!self.factors.is_empty(), self.residual.is_some());
        let epilogue = Epilogue {
            scale,
            bias: self.has_bias(),
            residual,
            activation: self.activation.clone(),
        };
        match self.product.op() {
            Op::Conv(conv) => Conv {
                epilogue,
                pool: self.pool.clone(),
                ..conv.clone()
            }
            .into(),
            _ => MatMul { epilogue }.into(),
        }
    }

    fn types(&self) -> Vec<TensorType> {
        let sum = self.product.result(0);
        let scale = (!self.factors.is_empty()).then(|| TensorType::new(sum.dtype(), [0_i64; 0]));
        let bias = self
            .has_bias()
            .then(|| TensorType::new(sum.dtype(), [sum.dim(self.channel_axis(sum))]));
        let optional = [scale, bias, self.residual.map(|_| sum.tensor_type())];
        self.product
            .operands()
            .take(2)
            .map(Value::tensor_type)
            .chain(optional.into_iter().flatten())
            .collect()
    }

    fn operands(&self) -> Vec<Value<'g>> {
        let scalars = self
            .weight_factor
            .iter()
            .chain(&self.factors)
            .map(|factor| factor.scalar);
        let vectors = self.affine.iter().map(|&(_, vector)| vector);
        self.product
            .operands()
            .take(2)
            .chain(scalars)
            .chain(vectors)
            .chain(self.residual)
            .collect()
    }

    fn build(&self, new: &mut Rebuild<'_>, given: &[ValueId]) -> Built {
        let (weight_scalar, rest) = given[2..].split_at(self.weight_factor.iter().len());
        let (scalars, rest) = rest.split_at(self.factors.len());
        let (vectors, residual) = rest.split_at(self.affine.len());
        let mut operands = given[..2].to_vec();
        if let Some(factor) = self.weight_factor {
            let scale = combine(&mut new.builder, &[factor], weight_scalar)?;
            operands[1] = new.builder.mul(operands[1], scale)?;
        }
        if !scalars.is_empty() {
            operands.push(combine(&mut new.builder, &self.factors, scalars)?);
        }
        let bias = self.fold_affine(new, &mut operands[1], vectors)?;
        operands.extend(bias);
        if let [residual] = *residual {
            let wide = match self
                .residual
                .is_some_and(|old| old.elements() == self.product.result(0).elements())
            {
                true => residual,
                false => new
                    .builder
                    .broadcast(residual, new.shape(self.product.result(0)))?,
            };
            operands.push(
                new.builder
                    .reshape(wide, new.shape(self.product.result(0)))?,
            );
        }
        let fused = new.apply(self.op(), &operands)?;
        new.builder.reshape(fused, new.shape(self.end))
    }

    /// Multiplies the weights by each scale, which is how batch normalisation vanishes. Returns the bias.
    fn fold_affine(
        &self,
        new: &mut Rebuild<'_>,
        weights: &mut ValueId,
        vectors: &[ValueId],
    ) -> Result<Option<ValueId>, tenure_graph::Error> {
        let (builder, mut bias) = (&mut new.builder, None);
        for (&(function, _), &vector) in self.affine.iter().zip(vectors) {
            let length = builder.value(vector).elements();
            let vector = builder.reshape(vector, [&length])?;
            if function == Binary::Mul {
                let trailing = if self.is_conv() {
                    builder.value(*weights).rank() - 1
                } else {
                    0
                };
                let along_outputs =
                    builder.reshape(vector, [vec![length], vec![1.into(); trailing]].concat())?;
                *weights = builder.mul(*weights, along_outputs)?;
            }
            bias = match (bias, function) {
                (Some(bias), _) => Some(builder.binary(function, bias, vector)?),
                (None, Binary::Add) => Some(vector),
                (None, Binary::Sub) => Some(builder.neg(vector)?),
                (None, _) => None,
            };
        }
        Ok(bias)
    }
}
