//! Dimensions that are read from data.

use super::base::Builder;
use super::contents::MAX_CONTENTS;
use super::ranges::element_bounds;
use crate::dim::{Dim, Symbol};
use crate::dtype::DType;
use crate::error::Error;
use crate::formula::{Binary, Formula, Step, Term};
use crate::ids::{ValueId, Values};
use crate::ops::{Duplicate, Op, ReadDims, Reduction};
use crate::refusal::Refusal;
use crate::value::Value;

/// The most nodes that one tensor is followed back through.
const MAX_FOLLOWED: usize = 32;

impl Builder {
    /// The elements of a small integer or bool tensor. Where shapes do not determine them, they are built on new
    /// symbols that each run reads from the data.
    ///
    /// Those have the bounds that the graph shows. What takes its size from a symbol without one is counted, and
    /// not planned.
    pub fn dims_of(&mut self, tensor: ValueId) -> Result<Vec<Dim>, Error> {
        let mut nodes_left = MAX_FOLLOWED;
        self.follow(tensor, &mut nodes_left)
    }

    /// As [`Builder::dims_of`], for a tensor that another graph read into `symbols`. Their ranges hold here too.
    pub fn dims_like(&mut self, tensor: ValueId, symbols: &[Symbol]) -> Result<Vec<Dim>, Error> {
        match self.visible(tensor)?.contents() {
            Some(contents) => Ok(contents.into()),
            None => self.read_dims(tensor, symbols),
        }
    }

    /// How many elements of `x` are not zero. Asking twice gives one symbol, so that the lengths compare equal.
    pub(super) fn count_non_zero(&mut self, x: ValueId) -> Result<Dim, Error> {
        let axes: Vec<_> = (0..self.visible(x)?.rank()).collect();
        let count = match self.scopes.iter().find_map(|scope| scope.counts.get(&x)) {
            Some(&count) => count,
            None => self.reduce(Reduction::Count, x, &axes)?,
        };
        self.scope().counts.insert(x, count);
        Ok(self.dims_of(count)?.remove(0))
    }

    /// Reads data as early as it enters the arithmetic of shapes. In `[1, n + 1]` only `n` is then a symbol, and
    /// it is the same one as in every other shape that has `n` in it.
    fn follow(&mut self, tensor: ValueId, nodes_left: &mut usize) -> Result<Vec<Dim>, Error> {
        let value = self.visible(tensor)?;
        if let Some(contents) = value.contents() {
            return Ok(contents.into());
        }
        if let Some(dims) = self.scopes.iter().find_map(|scope| scope.read.get(&tensor)) {
            return Ok(dims.clone());
        }

        let dims = match self.dims_from_operands(tensor, nodes_left)? {
            Some(dims) => dims,
            None => self.read_dims(tensor, &[])?,
        };
        self.scope().read.insert(tensor, dims.clone());
        Ok(dims)
    }

    /// `None` unless `tensor` is a reshape, a join or a formula of vectors of integers.
    fn dims_from_operands(
        &mut self,
        tensor: ValueId,
        nodes_left: &mut usize,
    ) -> Result<Option<Vec<Dim>>, Error> {
        let value = self.value(tensor);
        let Some(node) = value.producer() else {
            return Ok(None);
        };
        let is_vector = |value: Value<'_>| value.rank() <= 1 && readable_count(value).is_some();
        let is_followed = match node.op() {
            Op::Reshape(_) => readable_count(node.operand(0)).is_some(),
            Op::Concat(_) => node.operands().all(is_vector),
            Op::Map(_) => is_vector(value) && node.operands().all(is_vector) && !may_wrap(value),
            _ => false,
        };
        if !is_followed || *nodes_left == 0 {
            return Ok(None);
        }
        *nodes_left -= 1;

        let op = node.op().clone();
        let count = readable_count(value).unwrap_or(0);
        let operands: Values = node.operands().map(Value::id).collect();
        let mut parts = Vec::new();
        for operand in operands {
            parts.push(self.follow(operand, nodes_left)?);
        }
        let Op::Map(map) = op else {
            return Ok(Some(parts.concat()));
        };
        let mut dims = fold(&map.0, &parts, count);
        for dim in dims.iter_mut().flatten() {
            self.derivations().shorten(dim);
        }
        Ok(dims)
    }

    /// `earlier` has what another graph knew of each element, or nothing.
    fn read_dims(&mut self, tensor: ValueId, earlier: &[Symbol]) -> Result<Vec<Dim>, Error> {
        let value = self.value(tensor);
        let Some(count) = readable_count(value) else {
            let cause = Refusal::NotDims { most: MAX_CONTENTS };
            return Err(self.refuse("ReadDims", &[tensor], cause));
        };
        let name = value.name().to_owned();
        let known = element_bounds(value, count);
        let dense = if value.is_dense() {
            tensor
        } else {
            self.apply(Duplicate::Dense, &[tensor])?
        };

        let mut symbols = Vec::new();
        for (at, mut bounds) in known.into_iter().enumerate() {
            let mut output_bound = None;
            if let Some(earlier) = earlier.get(at) {
                // If the graph shows that every run passes the caller's bound, the run is left to say so.
                bounds.low = bounds.low.min(earlier.bounds().high);
                bounds = bounds.intersect(earlier.bounds());
                output_bound = earlier.output_bound().cloned();
            }
            let index = self.graph.symbols.len();
            let symbol = Symbol::from_data(index, format!("{name}[{at}]"), bounds, output_bound);
            self.graph.symbols.push(symbol.clone());
            symbols.push(symbol);
        }
        let dims = symbols.iter().cloned().map(Dim::from).collect();
        self.add_node(ReadDims(symbols).into(), &[dense], Vec::new(), Vec::new())?;
        Ok(dims)
    }
}

/// The number of its elements, if it is a small integer or bool tensor of a fixed size.
fn readable_count(value: Value<'_>) -> Option<usize> {
    value.dtype().integer_range()?;
    let count = usize::try_from(value.elements().as_const()?).ok()?;
    (count <= MAX_CONTENTS).then_some(count)
}

/// Whether the integers that `value` is computed from may be meant to wrap, which dimensions do not. A hash is
/// used as a length only once it has been narrowed or divided.
fn may_wrap(value: Value<'_>) -> bool {
    let mut pending = vec![value];
    for _ in 0..MAX_FOLLOWED {
        let Some(value) = pending.pop() else {
            return false;
        };
        let Some(node) = value.producer().filter(|_| value.contents().is_none()) else {
            continue;
        };
        match node.op() {
            Op::Map(map) if node.operands().all(|it| readable_count(it).is_some()) => {
                if map.0.steps().iter().any(narrows_or_divides) {
                    return true;
                }
            }
            Op::Reshape(_) | Op::Concat(_) => {}
            _ => continue,
        }
        pending.extend(node.operands());
    }
    true
}

fn narrows_or_divides(step: &Step) -> bool {
    match step.term {
        Term::Operand(_) => false,
        Term::Binary(Binary::Div, ..) => true,
        _ => !matches!(step.dtype, DType::I64 | DType::Bool),
    }
}

/// `count` elements of a formula's result. Each operand has as many, or one.
fn fold(formula: &Formula, operands: &[Vec<Dim>], count: usize) -> Option<Vec<Dim>> {
    let mut results = Vec::new();
    for at in 0..count {
        let elements: Vec<&Dim> = operands.iter().map(|dims| &dims[at % dims.len()]).collect();
        results.push(formula.fold(&elements)?);
    }
    Some(results)
}
