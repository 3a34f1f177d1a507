//! Makes one result from those of the parts of an axis that the sink reduces.

use tenure_graph::ops::{Combine, Map};
use tenure_graph::{
    Binary, Builder, DType, Dim, Error, Formula, Op, Shape, Step, TensorType, Term, ValueId, Values,
};

use super::rows::Rows;

/// A sink that reduces the axis along which its run is cut.
pub(super) struct Reducer {
    pub op: Op,
    pub combine: Combine,
    pub axis: usize,
    /// The length of that axis.
    pub length: Dim,
    /// The type of the first operand, whole.
    pub operand: TensorType,
}

impl Reducer {
    /// The result before any part. `None` for a product, whose first part starts the sum.
    pub fn start(&self, builder: &mut Builder) -> Result<Option<ValueId>, Error> {
        if matches!(self.combine, Combine::Residual | Combine::Sum) {
            return Ok(None);
        }
        // Reducing no elements gives the identity, and also the right result if the axis is empty.
        let mut nothing = self.operand.clone();
        nothing.shape[self.axis] = Dim::ZERO;
        let nothing = builder.zeros(nothing)?;
        builder.apply(self.op.clone(), &[nothing]).map(Some)
    }

    /// The result once `part` is done too, whose operands these are.
    pub fn add(
        &self,
        builder: &mut Builder,
        so_far: Option<ValueId>,
        operands: &[ValueId],
        part: &Rows,
    ) -> Result<ValueId, Error> {
        if self.combine == Combine::Sum {
            return self.add_term(builder, so_far, operands);
        }
        let so_far = match so_far {
            Some(so_far) if self.combine != Combine::Residual => so_far,
            _ => return self.add_product(builder, so_far, operands, part),
        };
        let partial = builder.apply(self.op.clone(), operands)?;
        match self.combine {
            Combine::Binary(function) => builder.binary(function, so_far, partial),
            _ => self.add_mean(builder, so_far, partial, part),
        }
    }

    fn add_term(
        &self,
        builder: &mut Builder,
        so_far: Option<ValueId>,
        operands: &[ValueId],
    ) -> Result<ValueId, Error> {
        let mut op = self.op.clone();
        let Some(so_far) = so_far else {
            return builder.apply(op, operands);
        };
        let count = operands.len() - usize::from(op.drop_bias());
        let term = builder.apply(op, &operands[..count])?;
        builder.add(so_far, term)
    }

    /// The first part adds the bias and the residual, each later one the sum so far, and the last activates.
    fn add_product(
        &self,
        builder: &mut Builder,
        so_far: Option<ValueId>,
        operands: &[ValueId],
        part: &Rows,
    ) -> Result<ValueId, Error> {
        let mut op = self.op.clone();
        let epilogue = op
            .epilogue_mut()
            .expect("only a product adds through its residual");
        if part.end() != self.length {
            epilogue.activation = None;
        }
        let mut operands = Values::from(operands);
        if let Some(so_far) = so_far {
            let places = epilogue.operands_after(operands.len() - epilogue.part_count());
            operands.truncate(places.bias.or(places.residual).unwrap_or(operands.len()));
            operands.push(so_far);
            epilogue.bias = false;
            epilogue.residual = true;
        }
        builder.apply(op, &operands)
    }

    /// Weighs the mean of a part by its share of the rows, so that no sum grows past the elements.
    fn add_mean(
        &self,
        builder: &mut Builder,
        so_far: ValueId,
        mean: ValueId,
        part: &Rows,
    ) -> Result<ValueId, Error> {
        let dtype = self.operand.dtype;
        let mut operands = vec![so_far, mean];
        for dim in [&part.start, &part.count, &self.length] {
            let scalar = TensorType::new(DType::I64, Shape::new());
            operands.push(builder.tensor_of(std::slice::from_ref(dim), scalar)?);
        }
        builder.apply(Map(running_mean(dtype)), &operands)
    }
}

/// Of a mean so far, the mean of a part, the part's start and count, and the length of the axis.
///
/// The mean of nothing is NaN, so it is left out, whether that is an empty part or what precedes the first.
fn running_mean(dtype: DType) -> Formula {
    let mut formula = Formula::of([dtype, dtype, DType::I64, DType::I64, DType::I64]);
    let [so_far, mean, start, count, length] = [0, 1, 2, 3, 4];
    let mut push = |term: Term, dtype: DType| {
        formula
            .push(Step { term, dtype })
            .expect("the steps are well typed")
    };

    let zero = push(Term::Literal(0.0), dtype);
    let is_later = push(Term::Cast(start), DType::Bool);
    let earlier = push(Term::Select(is_later, so_far, zero), dtype);

    let rows = push(Term::Cast(count), dtype);
    let all_rows = push(Term::Cast(length), dtype);
    let share = push(Term::Binary(Binary::Div, rows, all_rows), dtype);
    let weighed = push(Term::Binary(Binary::Mul, mean, share), dtype);
    let sum = push(Term::Binary(Binary::Add, earlier, weighed), dtype);

    let has_rows = push(Term::Cast(count), DType::Bool);
    push(Term::Select(has_rows, sum, so_far), dtype);
    formula
}
