//! The queries of one task, with all that they meet.

use core::ops::Range;

use super::masks::{Masks, Query};
use super::operand::{Layer, Layers};
use super::{Attention, KEYS};
use crate::dtype::DType;
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::lanes::Lane;
use crate::slices::pieces;
use crate::team::Task;
use crate::tensor::{Output, Tensor};

/// An [`Attention`] with its operands.
pub(super) struct Heads<'a> {
    method: &'a Attention,
    dtype: DType,
    /// The heads that lie side by side in the result, and how many such layers it has.
    pub across: usize,
    pub layers: usize,
    /// The queries and the keys of one head.
    pub tokens: usize,
    pub length: usize,
    /// The elements of a key and of a value.
    pub depth: usize,
    pub width: usize,
    /// One of these is the scale and the other is 1, so that no sum is larger than its score.
    query_scale: f32,
    pub score_scale: f32,
    /// `None` if they lie in the result.
    queries: Option<Layers<'a>>,
    keys: Layers<'a>,
    values: Layers<'a>,
    keep: Option<Layers<'a>>,
    bias: Option<Layers<'a>>,
    starts: Option<Layers<'a>>,
    ends: Option<Layers<'a>>,
}

impl<'a> Heads<'a> {
    pub fn new(method: &'a Attention, operands: &[Tensor<'a>], result: &Output<'_>) -> Self {
        let shape = result.shape;
        let rank = shape.len();
        let outer = if rank >= 4 { rank - 3 } else { rank - 2 };
        let layers = |index: usize| Layers::new(&operands[index], shape, outer);
        let key_shape = operands[1].shape;

        let scale: f32 = method.scale.map_or(1.0, |index| operands[index].scalar());
        let shrinks = scale.abs() < 1.0;
        Self {
            method,
            dtype: result.dtype,
            across: shape[outer..rank - 2].iter().product(),
            layers: shape[..outer].iter().product(),
            tokens: shape[rank - 2],
            length: key_shape[key_shape.len() - 2],
            depth: key_shape[key_shape.len() - 1],
            width: shape[rank - 1],
            query_scale: if shrinks { scale } else { 1.0 },
            score_scale: if shrinks { 1.0 } else { scale },
            queries: (!operands[0].in_result).then(|| layers(0)),
            keys: layers(1),
            values: layers(2),
            keep: method.keep.map(layers),
            bias: method.bias.map(layers),
            starts: method.starts.map(layers),
            ends: method.ends.map(layers),
        }
    }
}

/// Some tokens of some heads that share their keys and values. Its rows take the heads of each token in turn.
pub(super) struct Band<'a, 't> {
    pub heads: &'a Heads<'a>,
    pub keys: Layer<'a>,
    pub values: Layer<'a>,
    pub masks: Masks<'a>,
    queries: Option<Layer<'a>>,
    together: usize,
    task: Task<'t>,
}

impl<'a, 't> Band<'a, 't> {
    pub fn new(heads: &'a Heads<'a>, together: usize, task: Task<'t>) -> Self {
        let method = heads.method;
        let head = task.column / heads.width;
        let own = |layers: &Option<Layers<'a>>| Some(layers.as_ref()?.layer(task.layer).head(head));
        Self {
            heads,
            keys: heads.keys.layer(task.layer).head(head / method.group),
            values: heads.values.layer(task.layer).head(head / method.group),
            masks: Masks {
                method,
                length: heads.length,
                keep: own(&heads.keep),
                bias: own(&heads.bias),
                starts: own(&heads.starts),
                ends: own(&heads.ends),
            },
            queries: own(&heads.queries),
            together,
            task,
        }
    }

    pub fn rows(&self) -> usize {
        self.task.block.rows() * self.together
    }

    /// The query of each row.
    pub fn queries(&self) -> impl Iterator<Item = Query> {
        let tokens = self.task.row..self.task.row + self.task.block.rows();
        tokens.flat_map(move |token| {
            (0..self.together).map(move |head| self.masks.query(head, token))
        })
    }

    /// Fills `out` with the scaled elements of a query from `first` on.
    pub fn read(&mut self, query: &Query, first: usize, out: &mut [f32]) {
        if let Some(queries) = &self.queries {
            let position = queries.at(query.head, query.token, first);
            queries.source.read(position, queries.column_stride, out);
        } else {
            let dtype = self.heads.dtype;
            f32::widen(dtype, self.result(query, first..first + out.len()), out);
        }
        for element in out {
            *element *= self.heads.query_scale;
        }
    }

    /// Stores a query's weighted `means` from `first` on. Its weights added up to `total` before they were
    /// normalised.
    pub fn write(&mut self, query: &Query, first: usize, total: f32, means: &mut [f32]) {
        let has_meaning = total > 0.0;
        if !has_meaning {
            self.without_weights(query, first, total, means);
        }
        let dtype = self.heads.dtype;
        f32::narrow(dtype, means, self.result(query, first..first + means.len()));
    }

    /// The result of a query whose softmax is NaN throughout.
    fn without_weights(&self, query: &Query, first: usize, total: f32, means: &mut [f32]) {
        let method = self.heads.method;
        let are_zero = method.nan_as_zero || (method.masked_as_zero && total == 0.0);
        if !are_zero && !query.span().is_empty() {
            return means.fill(f32::NAN);
        }
        // Weights of zero still let a value that is not finite through, as NaN.
        means.fill(0.0);
        let mut buffer = [0.0; KEYS];
        for key in query.span() {
            for part in pieces(means.len(), buffer.len()) {
                let columns = first + part.start..first + part.end;
                let values = self.values.rows(key..key + 1, columns, &mut buffer);
                for (mean, value) in means[part].iter_mut().zip(values.row(0)) {
                    *mean += 0.0 * value;
                }
            }
        }
    }

    fn result(&mut self, query: &Query, columns: Range<usize>) -> &mut [u8] {
        let size = self.heads.dtype.bytes();
        let start = query.head * self.heads.width + columns.start;
        let token = self.task.block.row(query.token - self.task.row);
        &mut token[start * size..][..columns.len() * size]
    }
}
