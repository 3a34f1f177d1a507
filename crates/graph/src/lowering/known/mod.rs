//! Small tensors of floats that shapes and weights determine.
//!
//! The builder tracks only integers, but exporters also compute lengths in floating point, as in `int(h / 2)`.
//! Without this, all that follows from such a length would be sized at run time and left out of the plan.
//!
//! Which element goes where is the operators' own business: their layouts, formulas and folds say it.

mod real;

use real::Real;

use crate::ops::Reduction;
use crate::{
    Binary, Builder, Constant, DType, Dim, Error, Formula, Node, Op, TensorType, Term, Value,
    ValueId,
};

const MAX_ELEMENTS: i64 = 16;
/// The most values that one question may visit.
const MAX_VISITS: usize = 48;

impl Builder {
    /// As [`Builder::cast`]. Floats that shapes and weights determine become integers that they determine, so
    /// that a length which is computed in floating point is still planned.
    pub fn cast_known(&mut self, x: ValueId, dtype: DType) -> Result<ValueId, Error> {
        let value = self.visible(x)?;
        if value.dtype().is_float()
            && matches!(dtype, DType::I32 | DType::I64)
            && let Some(integers) = truncated_elements(value)
        {
            return self.tensor_of(&integers, TensorType::new(dtype, value.shape()));
        }
        self.cast(x, dtype)
    }
}

/// The elements of `value`, in row-major order.
pub(super) fn elements(value: Value<'_>) -> Option<Vec<Real>> {
    Search {
        visits_left: MAX_VISITS,
    }
    .elements(value)
}

pub(super) fn only_element(value: Value<'_>) -> Option<Real> {
    match &elements(value)?[..] {
        [only] => Some(only.clone()),
        _ => None,
    }
}

fn truncated_elements(value: Value<'_>) -> Option<Vec<Dim>> {
    elements(value)?.iter().map(Real::truncated).collect()
}

/// A walk from a value back to the shapes and weights that it comes from.
struct Search {
    visits_left: usize,
}

impl Search {
    fn elements(&mut self, value: Value<'_>) -> Option<Vec<Real>> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        let count = value.elements().as_const()?;
        if count > MAX_ELEMENTS {
            return None;
        }
        let count = count as usize;

        let dtype = value.dtype();
        if !dtype.is_float() {
            return Some(
                value
                    .contents()?
                    .iter()
                    .cloned()
                    .map(Real::integer)
                    .collect(),
            );
        }
        if !value.is_root() {
            return self.view(value, count);
        }
        if let Some(Constant::Bytes(data)) = value.weight() {
            let stored = data.bytes().chunks(dtype.bytes());
            return stored
                .map(|bytes| dtype.read_float(bytes).map(Real::Number))
                .collect();
        }
        if value.rank() > 1 {
            return None;
        }
        let results = self.results(value.producer()?, count)?;
        results
            .into_iter()
            .map(|element| element.rounded_to(dtype))
            .collect()
    }

    fn view(&mut self, view: Value<'_>, count: usize) -> Option<Vec<Real>> {
        if !view.is_dense() {
            return None;
        }
        let start = usize::try_from(view.layout().offset.as_const()?).ok()?;
        let end = start.checked_add(count)?;
        Some(self.elements(view.root())?.get(start..end)?.into())
    }

    /// The `count` elements of the scalar or vector that `node` computes, not yet rounded to its type.
    fn results(&mut self, node: Node<'_>, count: usize) -> Option<Vec<Real>> {
        let mut operands = Vec::new();
        for operand in node.operands() {
            operands.push(self.elements(operand)?);
        }
        match node.op() {
            Op::Map(map) => (0..count)
                .map(|index| evaluate(&map.0, &operands, index))
                .collect(),
            Op::Concat(concat) => {
                let parts: Vec<_> = operands.iter().map(Vec::as_slice).collect();
                Some(concat.join(&parts, &[count]))
            }
            Op::Gather(gather) if node.operand(0).rank() == 1 => {
                let data = &operands[0];
                gather.pick(data, &[data.len()], &indices_from_front(&operands[1])?)
            }
            Op::Reduce(reduce) if count == 1 => {
                Some(vec![extreme(&operands[0], reduce.reduction)?])
            }
            _ => None,
        }
    }
}

/// `None` unless `reduction` takes the least or the largest.
fn extreme(elements: &[Real], reduction: Reduction) -> Option<Real> {
    let function = match reduction {
        Reduction::Min => Binary::Min,
        Reduction::Max => Binary::Max,
        _ => return None,
    };
    let (first, rest) = elements.split_first()?;
    rest.iter()
        .try_fold(first.clone(), |best, next| best.binary(function, next))
}

/// `None` if an index counts from the back, which the search does not follow.
fn indices_from_front(elements: &[Real]) -> Option<Vec<Dim>> {
    let indices: Vec<_> = elements.iter().map(Real::whole).collect::<Option<_>>()?;
    if indices.iter().any(|index| index.lower_bound() < 0) {
        return None;
    }
    Some(indices)
}

/// Element `index` of the result of `formula`.
fn evaluate(formula: &Formula, operands: &[Vec<Real>], index: usize) -> Option<Real> {
    // An operand has as many elements as the result, or one.
    let argument = |operand: usize| operands[operand].get(index).or(operands[operand].first());
    match formula.as_single()? {
        Term::Cast(x) => argument(x).cloned(),
        Term::Unary(function, x) => argument(x)?.unary(function),
        Term::Binary(function, left, right) => argument(left)?.binary(function, argument(right)?),
        _ => None,
    }
}
