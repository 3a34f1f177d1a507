//! Attention between heads, in all the forms that front ends have.

use super::error::LoweringError;
use crate::ops::{Attention, Cut, Iota, Reduction};
use crate::{Binary, Builder, DType, Dim, Error, Relation, Shape, Unary, ValueId, chain, shape};

/// What is done to the products of queries and keys, in this order. Tensors broadcast to the scores, which are
/// `[batch, heads, queries, keys]`. A query that is left no key gives zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scoring {
    /// Without it, one over the root of the length of a key.
    pub scale: Option<f32>,
    /// Turns a score into `cap * tanh(score / cap)`.
    pub cap: Option<f32>,
    /// Bools that are false for the keys to hide.
    pub keep: Option<ValueId>,
    /// What is added to the score of such a key. Without it, the key takes no part.
    pub penalty: Option<f32>,
    /// Is added.
    pub bias: Option<ValueId>,
    /// The first key that each query meets, as `i32` with a last axis of 1.
    pub starts: Option<ValueId>,
    /// The same for the key after the last.
    pub ends: Option<ValueId>,
    /// One more score for each query, which takes its share of the softmax but has no value.
    pub sink: Option<ValueId>,
    /// Whether the softmax is computed in `f64`.
    pub is_precise: bool,
    /// The stage at which the scores are a result too.
    pub shown: Option<Stage>,
}

/// How far scores have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// After the scale.
    Scaled,
    /// After the cap.
    Capped,
    /// Just before the softmax.
    Masked,
    /// After the softmax.
    Weights,
}

/// The results of [`Builder::attention`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attended {
    /// `[batch, heads, queries, width]`.
    pub result: ValueId,
    /// If [`Scoring::shown`] asks for them.
    pub scores: Option<ValueId>,
}

/// Each is `[batch, heads, tokens, elements]`. The keys and values may have fewer heads than the queries: each then
/// serves as many neighbouring ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after their roles")]
pub struct Heads {
    pub queries: ValueId,
    pub keys: ValueId,
    pub values: ValueId,
}

impl Builder {
    /// `[batch, tokens, heads * elements]` as `[batch, heads, tokens, elements]`.
    pub fn split_heads(&mut self, x: ValueId, heads: i64) -> Result<ValueId, LoweringError> {
        let [batch, tokens, all] = self.axes_of(x)?;
        self.require_that("it needs a head", 1, Relation::AtMost, heads)?;
        let split = self.reshape(x, shape![batch, tokens, heads, all.floor_div(heads)])?;
        Ok(self.transpose(split, &[0, 2, 1, 3])?)
    }

    /// The reverse of [`Builder::split_heads`].
    pub fn join_heads(&mut self, x: ValueId) -> Result<ValueId, LoweringError> {
        let [batch, heads, tokens, elements] = self.axes_of(x)?;
        let by_token = self.transpose(x, &[0, 2, 1, 3])?;
        Ok(self.reshape(by_token, [batch, tokens, heads * elements])?)
    }

    /// The lengths of a tensor that must have `N` axes.
    pub fn axes_of<const N: usize>(&self, x: ValueId) -> Result<[Dim; N], LoweringError> {
        let shape = self.visible(x)?.shape().into_vec();
        let found = shape.len();
        let wrong = |_| LoweringError::OtherRank { found, wanted: N };
        shape.try_into().map_err(wrong)
    }

    /// `count` consecutive numbers from each of `firsts` on, as `i32[firsts, 1, count, 1]`.
    pub fn positions_from(&mut self, firsts: ValueId, count: &Dim) -> Result<ValueId, Error> {
        let batch = self.visible(firsts)?.elements();
        let firsts = self.reshape(firsts, shape![batch, 1, 1, 1])?;
        let firsts = self.cast(firsts, DType::I32)?;
        let steps = self.column(count)?;
        let steps = self.cast(steps, DType::I32)?;
        self.add(firsts, steps)
    }

    /// The mean of the values for each query, weighed by the softmax of its scores.
    ///
    /// It is one [`Attention`] wherever that can say it. Either way, shared keys and values are never copied.
    pub fn attention(
        &mut self,
        heads: Heads,
        scoring: &Scoring,
    ) -> Result<Attended, LoweringError> {
        let [_, query_heads, _, depth] = self.axes_of(heads.queries)?;
        let [_, key_heads, _, _] = self.axes_of(heads.keys)?;
        let [_, value_heads, _, _] = self.axes_of(heads.values)?;
        let group = group_of(&query_heads, &key_heads)?;
        let what = "the heads of the queries do not share those of the keys and values evenly";
        self.require_that(what, &key_heads * group, Relation::Equal, query_heads)?;
        self.require_that(what, value_heads, Relation::Equal, key_heads)?;

        let dtype = self.value(heads.queries).dtype();
        if !dtype.is_float() {
            return Err(LoweringError::MixedTypes);
        }
        let needs_scores =
            scoring.cap.is_some() || scoring.sink.is_some() || scoring.shown.is_some();
        if needs_scores || scoring.is_precise || dtype == DType::F64 {
            return Ok(self.spelled_attention(heads, group, scoring)?);
        }

        let op = Attention {
            scale: true,
            fill: scoring
                .keep
                .map(|_| scoring.penalty.unwrap_or(f32::NEG_INFINITY)),
            adds_fill: scoring.penalty.is_some(),
            bias: scoring.bias.is_some(),
            starts: scoring.starts.is_some(),
            ends: scoring.ends.is_some(),
            group: (group > 1).then_some(group),
            masked_as_zero: true,
            nan_as_zero: false,
        };
        let scale = self.attention_scale(scoring, depth, DType::F32)?;
        let mut operands = vec![heads.queries, heads.keys, heads.values, scale];
        operands.extend(scoring.keep);
        if let Some(bias) = scoring.bias {
            operands.push(self.cast(bias, dtype)?);
        }
        operands.extend(scoring.starts);
        operands.extend(scoring.ends);
        Ok(Attended {
            result: self.apply(op, &operands)?,
            scores: None,
        })
    }

    fn attention_scale(
        &mut self,
        scoring: &Scoring,
        depth: Dim,
        dtype: DType,
    ) -> Result<ValueId, Error> {
        if let Some(scale) = scoring.scale {
            return self.scalar(dtype, scale.into());
        }
        if let Some(depth) = depth.as_const() {
            return self.scalar(dtype, (depth.max(1) as f64).sqrt().recip());
        }
        let depth = self.scalar_of(depth.maximum(1), dtype)?;
        let root = self.sqrt(depth)?;
        self.unary(Unary::Reciprocal, root)
    }

    /// Attention with its scores as a tensor, in at least single precision.
    fn spelled_attention(
        &mut self,
        heads: Heads,
        group: usize,
        scoring: &Scoring,
    ) -> Result<Attended, Error> {
        let dtype = self.value(heads.queries).dtype();
        let wide = if dtype == DType::F64 {
            dtype
        } else {
            DType::F32
        };
        let queries = self.cast(heads.queries, wide)?;
        let keys = self.transpose(heads.keys, &[0, 1, 3, 2])?;
        let scale = self.attention_scale(scoring, self.value(queries).dim(3), wide)?;
        let products = self.grouped_product(queries, keys, group)?;
        let scaled = self.mul(products, scale)?;

        let mut capped = scaled;
        if let Some(cap) = scoring.cap.map(f64::from) {
            let ratio = chain!(self, scaled; Div cap);
            capped = chain!(self, self.unary(Unary::Tanh, ratio)?; Mul cap);
        }
        let masked = self.masked_scores(capped, scoring)?;
        let weights = self.weights_of(masked, scoring)?;
        let result = self.grouped_product(weights, heads.values, group)?;

        let shown = scoring.shown.map(|stage| match stage {
            Stage::Scaled => scaled,
            Stage::Capped => capped,
            Stage::Masked => masked,
            Stage::Weights => weights,
        });
        Ok(Attended {
            result: self.cast(result, dtype)?,
            scores: shown.map(|scores| self.cast(scores, dtype)).transpose()?,
        })
    }

    /// The product of each head of `left` with the head of `right` that its group shares.
    fn grouped_product(
        &mut self,
        left: ValueId,
        right: ValueId,
        group: usize,
    ) -> Result<ValueId, Error> {
        let mut joined = self.value(left).shape();
        let mut shared = self.value(right).shape();
        let grouped = shape![&joined[0], &shared[1], group, &joined[2], &joined[3]];
        joined[3] = shared[3].clone();
        shared.insert(2, Dim::ONE);

        let left = self.reshape(left, grouped)?;
        let right = self.reshape(right, shared)?;
        let product = self.matmul(left, right)?;
        self.reshape(product, joined)
    }

    fn masked_scores(&mut self, mut scores: ValueId, scoring: &Scoring) -> Result<ValueId, Error> {
        let dtype = self.value(scores).dtype();
        let shape = self.value(scores).shape();
        let hidden = self.scalar(dtype, f64::NEG_INFINITY)?;
        if let Some(keep) = scoring.keep {
            let keep = self.broadcast(keep, &shape)?;
            let instead = match scoring.penalty {
                Some(penalty) => chain!(self, scores; Add f64::from(penalty)),
                None => hidden,
            };
            scores = self.select(keep, scores, instead)?;
        }
        if let Some(bias) = scoring.bias {
            let bias = self.cast(bias, dtype)?;
            scores = chain!(self, scores; Add self.broadcast(bias, &shape)?);
        }

        let length = shape[3].clone();
        let keys = self.apply(Iota { length }, &[])?;
        let keys = self.cast(keys, DType::I32)?;
        if let Some(starts) = scoring.starts {
            let is_early = self.binary(Binary::Less, keys, starts)?;
            scores = self.select(is_early, hidden, scores)?;
        }
        if let Some(ends) = scoring.ends {
            let is_in_time = self.binary(Binary::Less, keys, ends)?;
            scores = self.select(is_in_time, scores, hidden)?;
        }
        Ok(scores)
    }

    /// The softmax along the keys, which is zero where every score is minus infinity.
    fn weights_of(&mut self, mut scores: ValueId, scoring: &Scoring) -> Result<ValueId, Error> {
        let dtype = self.value(scores).dtype();
        let shape = self.value(scores).shape();
        if let Some(sink) = scoring.sink {
            let column: Shape = shape[..3].iter().cloned().chain([Dim::ONE]).collect();
            let sink = self.cast(sink, dtype)?;
            let sink = self.broadcast(sink, column)?;
            scores = self.concat(&[scores, sink], 3)?;
        }
        let largest = self.reduce(Reduction::Max, scores, &[3])?;
        let is_masked = chain!(self, largest; Equal f64::NEG_INFINITY);

        if scoring.is_precise {
            scores = self.cast(scores, DType::F64)?;
        }
        let weights = self.softmax(scores, 3)?;
        let mut weights = self.cast(weights, dtype)?;
        if scoring.sink.is_some() {
            weights = self.slice(weights, 3, Cut::range(0, &shape[3]))?;
        }
        let zero = self.zero(dtype)?;
        self.select(is_masked, zero, weights)
    }
}

/// How many heads of the queries share one of the keys. Numbers of heads that vary must be equal.
fn group_of(query_heads: &Dim, key_heads: &Dim) -> Result<usize, LoweringError> {
    match (query_heads.as_const(), key_heads.as_const()) {
        (_, Some(..=0)) => Err(LoweringError::NoGroups),
        (Some(queries), Some(keys)) => Ok((queries / keys).max(1) as usize),
        _ => Ok(1),
    }
}
