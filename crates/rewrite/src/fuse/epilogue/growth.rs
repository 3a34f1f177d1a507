//! What a fusion can take in next, without changing its result by more than rounding.

use std::collections::BTreeSet;

use tenure_graph::{Binary, DType, Formula, Node, Op, Value};

use super::fusion::{Affine, Fusion};
use crate::fuse::factors::{Factor, product_of, safe_magnitudes};
use crate::fuse::gelu;
use crate::fuse::joined::Joined;
use crate::fuse::patterns::{binary, partner, runs_along};
use crate::fuse::range::Range;
use crate::uses::Uses;

/// Bounds the work for one product, and the length of a run of reshapes that it looks through.
const MAX_TAKEN: usize = 48;

impl<'g> Fusion<'g> {
    /// This, and the factors on the product's two operands.
    pub fn with_upstream_factors(&self, uses: &Uses<'g>) -> Option<Self> {
        let mut next = self.clone();
        for operand in self.product.operands().take(2) {
            // One that ends an elementwise chain is free there, and may be a part of a pattern
            // such as GELU.
            if let Some(factor) = Factor::behind(operand, uses)
                && !ends_chain(factor, uses)
            {
                next.taken.push(factor.node.id());
                next.upstream.push(factor);
            }
        }
        let first = *next.upstream.first()?;

        // Behind the sum a factor comes too late to keep it in range. That is no matter if the
        // factors cancel, or for `f16`, whose products are summed in `f32`.
        let cancel = product_of(&next.upstream).map(f64::abs) == Some(1.0);
        if cancel || self.end.dtype() == DType::F16 {
            next.factors = next.upstream.clone();
            return Some(next);
        }
        // On the weights it leaves each term of the sum as it was.
        next.weight_factor = Some(first);
        next.can_scale_weights(uses).then_some(next)
    }

    /// This, and the next thing that an epilogue can do.
    pub fn extended(&self, uses: &Uses<'g>) -> Option<Self> {
        if self.pool.is_some() || self.taken.len() > MAX_TAKEN {
            return None;
        }
        if let Some(reader) = uses.sole_reader(self.end)
            && let Some(next) = self.with_reader(reader, uses)
        {
            return Some(next);
        }
        self.with_activation(uses)
    }

    fn with_reader(&self, reader: Node<'g>, uses: &Uses<'g>) -> Option<Self> {
        let mut next = self.clone();
        next.end = reader.results().next()?;
        next.taken.push(reader.id());

        match reader.op() {
            Op::Reshape(_) if !self.is_conv() && reader.is_view() => return Some(next),
            Op::Pool(pool) if self.is_conv() && self.residual.is_none() => {
                next.pool = Some(pool.clone());
                return Some(next);
            }
            _ => {}
        }

        // An epilogue scales, adds the bias, adds the residual and then activates, in that order.
        if self.activation.is_some() || self.residual.is_some() {
            return None;
        }
        if self.affine.is_empty()
            && let Some(factor) = Factor::of(reader)
        {
            next.factors.push(factor);
            return Some(next);
        }
        if let Some(affine) = self.as_affine(reader) {
            next.affine.push(affine);
            if next.can_fold_bias() && (!affine.is_scale() || next.can_scale_weights(uses)) {
                return Some(next);
            }
            // A vector that cannot join the bias may still be added as a residual.
            next.affine.pop();
        }
        next.residual = Some(self.as_residual(reader)?);
        Some(next)
    }

    /// Matches a sum, difference or product of the end and a vector along the channels.
    fn as_affine(&self, reader: Node<'g>) -> Option<Affine<'g>> {
        let axis = self.channel_axis(self.end);
        if self.end.rank() == 0 || self.end.dim(axis) != self.channels() {
            return None;
        }
        for function in [Binary::Add, Binary::Sub, Binary::Mul] {
            let Some(vector) = partner(reader, function, self.end) else {
                continue;
            };
            let suits = match function {
                // For one row a residual looks like a bias too, but only a residual can be
                // overwritten.
                Binary::Add => {
                    vector.is_constant()
                        || (!self.has_bias() && vector.elements() != self.end.elements())
                }
                Binary::Sub => {
                    vector.is_constant() && binary(reader, function) == Some([self.end, vector])
                }
                _ => true,
            };
            if suits && runs_along(vector, self.end, axis) {
                return Some(Affine { function, vector });
            }
        }
        None
    }

    /// Matches a sum of the end and a tensor, and returns the tensor.
    fn as_residual(&self, reader: Node<'g>) -> Option<Value<'g>> {
        let other = partner(reader, Binary::Add, self.end)?;
        // It is brought to the shape of the sums by a reshape or a broadcast, but not by both.
        let shape = self.end.shape();
        let fits = other.shape() == shape || self.sums().shape() == shape;
        (fits && other.elements() != 1).then_some(other)
    }

    /// Takes the longest run of elementwise nodes that reads nothing but the end, and leaves one
    /// value.
    fn with_activation(&self, uses: &Uses<'g>) -> Option<Self> {
        if self.activation.is_some() {
            return None;
        }
        let mut joined = Joined::default();
        let mut next = self.clone();
        let mut best = None;
        // The readers that are not yet in the formula. The least id has all its operands before it.
        let mut pending = BTreeSet::new();
        while uses.count(next.end) <= Formula::MAX_STEPS
            && let Some(readers) = uses.local_readers(next.end)
        {
            pending.extend(readers.map(Node::id));
            let Some(id) = pending.pop_first() else {
                break;
            };
            let node = self.product.graph().node(id);
            if joined.push(node).is_none() || !self.is_activation(&joined, node.result(0)) {
                break;
            }

            next.end = node.result(0);
            next.taken.push(id);
            if pending.is_empty() {
                next.activation = Some(gelu::condense(joined.formula.clone()));
                best = Some(next.clone());
            }
        }
        best
    }

    /// Whether `joined` reads only the end, and keeps its type and its shape.
    fn is_activation(&self, joined: &Joined<'g>, result: Value<'g>) -> bool {
        let steps = joined.formula.steps();
        joined.operands == [self.end]
            && steps.iter().all(|step| step.dtype == self.end.dtype())
            && result.shape() == self.end.shape()
    }

    /// Whether nothing else reads the weights, and they keep their digits under each scale in turn.
    fn can_scale_weights(&self, uses: &Uses<'g>) -> bool {
        let weights = self.product.operand(1);
        let is_private = uses.count(weights) == 1 && uses.count(weights.root()) == 1;
        // In 16 bits they would be rounded a second time, by as much as the result is.
        if !is_private || weights.dtype().bytes() <= 2 {
            return false;
        }
        let Some(scales) = self.weight_scales() else {
            return false;
        };
        let Some(range) = Range::of(weights) else {
            return false;
        };

        let mut largest = range.magnitude();
        for scale in scales {
            largest *= scale;
            if largest != 0.0 && !safe_magnitudes(weights.dtype()).contains(&largest) {
                return false;
            }
        }
        true
    }

    /// The magnitude of each thing that multiplies the weights, in order, if all are known.
    fn weight_scales(&self) -> Option<Vec<f64>> {
        let mut scales = Vec::new();
        if let Some(factor) = self.weight_factor {
            scales.push(product_of(&[factor])?.abs());
        }
        for affine in &self.affine {
            if affine.is_scale() {
                scales.push(Range::of(affine.vector)?.magnitude());
            }
        }
        Some(scales)
    }

    /// Whether one bias can stand for the vectors.
    fn can_fold_bias(&self) -> bool {
        // The scales before the first offset touch only the weights.
        let leading = self.affine.iter().take_while(|it| it.is_scale()).count();
        let folded = &self.affine[leading..];
        if folded.len() <= 1 {
            return true;
        }
        // In 16 bits a large vector would round a small one away, before the sum has cancelled it.
        let dtype = self.end.dtype();
        dtype.bytes() > 2 && bias_range(folded, dtype).is_some()
    }
}

/// `None` if the bias that stands for the vectors may overflow on the way.
fn bias_range(vectors: &[Affine<'_>], dtype: DType) -> Option<Range> {
    let mut bias = Range::around([0.0])?;
    for affine in vectors {
        bias = bias.binary(affine.function, Range::of(affine.vector)?, dtype)?;
    }
    Some(bias)
}

fn ends_chain<'g>(factor: Factor<'g>, uses: &Uses<'g>) -> bool {
    let producer = uses.private_producer(factor.tensor);
    producer.is_some_and(|node| matches!(node.op(), Op::Map(_)))
}
