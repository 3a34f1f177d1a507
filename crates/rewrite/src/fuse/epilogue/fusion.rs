//! A product with an epilogue, and how to build it.

use tenure_graph::ops::{BlockMatMul, Conv, Epilogue, MatMul, Pool};
use tenure_graph::{Binary, Dim, Error, Formula, Node, NodeId, Op, TensorType, Value, ValueId};

use crate::fuse::factors::{Factor, SCALAR, combine};
use crate::new_graph::{Built, NewGraph};

/// A product and what it has taken in so far.
#[derive(Clone)]
pub(super) struct Fusion<'g> {
    pub product: Node<'g>,
    /// How many of its operands come before those of an epilogue.
    multiplied: usize,
    /// The value that the fused node stands for.
    pub end: Value<'g>,
    /// The nodes that it replaces, but for the product.
    pub taken: Vec<NodeId>,
    /// What the sums are multiplied by.
    pub factors: Vec<Factor<'g>>,
    /// The factors that were on the operands. Each is among `factors`, or is `weight_factor`.
    pub upstream: Vec<Factor<'g>>,
    /// What the weights are multiplied by, in place of the other operand.
    pub weight_factor: Option<Factor<'g>>,
    /// In the order in which they apply.
    pub affine: Vec<Affine<'g>>,
    pub residual: Option<Value<'g>>,
    pub activation: Option<Formula>,
    pub pool: Option<Pool>,
}

/// A vector along the channels that is added or subtracted, or that multiplies the weights and the
/// bias so far.
#[derive(Clone, Copy)]
pub(super) struct Affine<'g> {
    pub function: Binary,
    pub vector: Value<'g>,
}

impl Affine<'_> {
    pub fn is_scale(&self) -> bool {
        self.function == Binary::Mul
    }
}

impl<'g> Fusion<'g> {
    /// `None` unless the run computes `product`, in floats and with at most a bias.
    pub fn starting_at(product: Node<'g>) -> Option<Self> {
        let epilogue = match product.op() {
            Op::MatMul(matmul) => &matmul.epilogue,
            Op::BlockMatMul(matmul) => &matmul.epilogue,
            Op::Conv(conv) if conv.pool.is_none() => &conv.epilogue,
            _ => return None,
        };
        let end = product.result(0);
        if !epilogue.is_at_most_bias() || !end.dtype().is_float() || product.is_constant() {
            return None;
        }

        let multiplied = product.operands().len() - epilogue.part_count();
        let mut affine = Vec::new();
        if let Some(vector) = product.operands().nth(multiplied) {
            affine.push(Affine {
                function: Binary::Add,
                vector,
            });
        }
        Some(Self {
            product,
            multiplied,
            end,
            taken: Vec::new(),
            factors: Vec::new(),
            upstream: Vec::new(),
            weight_factor: None,
            affine,
            residual: None,
            activation: None,
            pool: None,
        })
    }

    pub fn is_conv(&self) -> bool {
        matches!(self.product.op(), Op::Conv(_))
    }

    /// The product's own result, before the epilogue.
    pub fn sums(&self) -> Value<'g> {
        self.product.result(0)
    }

    /// The axis of `value`, the sums or something made from them, that a bias runs along.
    pub fn channel_axis(&self, value: Value<'_>) -> usize {
        if self.is_conv() {
            1
        } else {
            value.rank().saturating_sub(1)
        }
    }

    pub fn channels(&self) -> Dim {
        self.sums().dim(self.channel_axis(self.sums()))
    }

    pub fn has_bias(&self) -> bool {
        !self.affine.iter().all(Affine::is_scale)
    }

    pub fn op(&self) -> Op {
        let epilogue = Epilogue {
            scale: !self.factors.is_empty(),
            bias: self.has_bias(),
            residual: self.residual.is_some(),
            activation: self.activation.clone(),
        };
        match self.product.op() {
            Op::Conv(conv) => Op::from(Conv {
                epilogue,
                pool: self.pool.clone(),
                ..conv.clone()
            }),
            Op::BlockMatMul(matmul) => Op::from(BlockMatMul {
                epilogue,
                ..*matmul
            }),
            _ => Op::from(MatMul { epilogue }),
        }
    }

    /// The types of the fused node's operands.
    pub fn types(&self) -> Vec<TensorType> {
        let dtype = self.sums().dtype();
        let multiplied = self.product.operands().take(self.multiplied);
        let mut types: Vec<_> = multiplied.map(Value::tensor_type).collect();
        if !self.factors.is_empty() {
            types.push(TensorType::new(dtype, SCALAR));
        }
        if self.has_bias() {
            types.push(TensorType::new(dtype, [self.channels()]));
        }
        if self.residual.is_some() {
            types.push(self.sums().tensor_type());
        }
        types
    }

    /// The values of the old graph that [`Self::build`] is given.
    pub fn operands(&self) -> Vec<Value<'g>> {
        let mut operands: Vec<_> = self.product.operands().take(self.multiplied).collect();
        for factor in self.weight_factor.iter().chain(&self.factors) {
            operands.push(factor.scalar);
        }
        for affine in &self.affine {
            operands.push(affine.vector);
        }
        operands.extend(self.residual);
        operands
    }

    pub fn build(&self, new: &mut NewGraph<'_>, given: &[ValueId]) -> Built {
        let (multiplied, rest) = given.split_at(self.multiplied);
        let (weight_scalar, rest) = rest.split_at(self.weight_factor.iter().len());
        let (scalars, rest) = rest.split_at(self.factors.len());
        let (vectors, residual) = rest.split_at(self.affine.len());

        let mut operands = multiplied.to_vec();
        if let Some(factor) = self.weight_factor {
            let scale = combine(&mut new.builder, &[factor], weight_scalar)?;
            operands[1] = new.builder.mul(operands[1], scale)?;
        }
        if !scalars.is_empty() {
            operands.push(combine(&mut new.builder, &self.factors, scalars)?);
        }
        if let Some(bias) = self.fold_affine(new, &mut operands[1], vectors)? {
            operands.push(bias);
        }
        if let Some(old) = self.residual {
            let shape = new.shape(self.sums());
            let mut residual = residual[0];
            if old.elements() != self.sums().elements() {
                residual = new.builder.broadcast(residual, shape.clone())?;
            }
            operands.push(new.builder.reshape(residual, shape)?);
        }

        let fused = new.apply(self.op(), &operands)?;
        new.builder.reshape(fused, new.shape(self.end))
    }

    /// Multiplies the weights by each scale, which is how batch normalisation vanishes. Returns the
    /// bias.
    fn fold_affine(
        &self,
        new: &mut NewGraph<'_>,
        weights: &mut ValueId,
        vectors: &[ValueId],
    ) -> Result<Option<ValueId>, Error> {
        let mut bias = None;
        for (affine, &vector) in self.affine.iter().zip(vectors) {
            let vector = new.flatten(vector)?;
            let builder = &mut new.builder;
            if affine.is_scale() {
                // Output channels are the first axis of a filter, and the last of a matrix.
                let mut shape = vec![builder.value(vector).elements()];
                if self.is_conv() {
                    shape.resize(builder.value(*weights).rank(), Dim::ONE);
                }
                let along_outputs = builder.reshape(vector, shape)?;
                *weights = builder.mul(*weights, along_outputs)?;
            }
            bias = match (bias, affine.function) {
                (Some(bias), function) => Some(builder.binary(function, bias, vector)?),
                (None, Binary::Add) => Some(vector),
                (None, Binary::Sub) => Some(builder.neg(vector)?),
                (None, _) => None,
            };
        }
        Ok(bias)
    }
}
