//! Shorthands for common nodes. Those that would change nothing return their operand.

use super::Builder;
use crate::ops::{
    Broadcast, Concat, Cut, Dims, Gather, Map, MatMul, NonZero, Reduce, Reduction, Reshape, Slice,
};
use crate::ops::{Softmax, Transpose};
use crate::{
    Binary, Constant, DType, Data, Dim, Error, Formula, Shape, Step, TensorType, Term, Unary,
    ValueId, Values,
};

type Built = Result<ValueId, Error>;

macro_rules! shorthands {
    ($kind:ident, $method:ident $operands:tt: $($name:ident => $function:ident),*) => {
        $(shorthands!(@one $kind, $method, $name, $function, $operands);)*
    };
    (@one $kind:ident, $method:ident, $name:ident, $function:ident, ($($operand:ident),*)) => {
        #[doc = concat!("[`", stringify!($kind), "::", stringify!($function), "`] at each position.")]
        pub fn $name(&mut self, $($operand: ValueId),*) -> Built {
            self.$method($kind::$function, $($operand),*)
        }
    };
}

impl Builder {
    shorthands!(Unary, unary(x): neg => Neg, relu => Relu, sqrt => Sqrt, gelu => Gelu);
    shorthands!(Binary, binary(a, b): add => Add, sub => Sub, mul => Mul, div => Div);

    /// A function of each element.
    pub fn unary(&mut self, function: Unary, x: ValueId) -> Built {
        self.map(
            &format!("{function:?}"),
            Term::Unary(function, 0),
            None,
            &[x],
        )
    }

    /// A function of each pair of elements, with broadcasting.
    pub fn binary(&mut self, function: Binary, a: ValueId, b: ValueId) -> Built {
        self.map(
            &format!("{function:?}"),
            Term::Binary(function, 0, 1),
            None,
            &[a, b],
        )
    }

    /// `a` where `condition` is true and `b` elsewhere, with broadcasting.
    pub fn select(&mut self, condition: ValueId, a: ValueId, b: ValueId) -> Built {
        self.map("Where", Term::Select(0, 1, 2), None, &[condition, a, b])
    }

    /// Each element converted to `dtype`.
    pub fn cast(&mut self, x: ValueId, dtype: DType) -> Built {
        if self.visible(x)?.dtype() == dtype {
            Ok(x)
        } else {
            self.map("Cast", Term::Cast(0), Some(dtype), &[x])
        }
    }

    fn map(&mut self, name: &str, term: Term, dtype: Option<DType>, operands: &[ValueId]) -> Built {
        let dtypes: Vec<_> = operands
            .iter()
            .map(|&id| Ok(self.visible(id)?.dtype()))
            .collect::<Result<_, Error>>()?;
        let mut formula = Formula::of(dtypes);
        let step = dtype
            .or_else(|| formula.type_of(term))
            .and_then(|dtype| formula.push(Step { term, dtype }));
        step.ok_or_else(|| self.refusal(name, operands, "it does not take these element types"))?;
        self.apply(Map(formula), operands)
    }

    /// The matrix product, by NumPy's rules: leading axes broadcast, and a vector is a row or a column.
    pub fn matmul(&mut self, a: ValueId, b: ValueId) -> Built {
        self.product(a, b, |builder, a, b| {
            builder.apply(MatMul::default(), &[a, b])
        })
    }

    /// As [`Builder::matmul`], with `multiply` building the product of two stacks of matrices.
    pub fn product(
        &mut self,
        a: ValueId,
        b: ValueId,
        multiply: impl FnOnce(&mut Self, ValueId, ValueId) -> Built,
    ) -> Built {
        let (left, right) = (self.visible(a)?.shape(), self.visible(b)?.shape());
        let a = if let [length] = &left[..] {
            self.reshape(a, [&Dim::ONE, length])?
        } else {
            a
        };
        let b = if let [length] = &right[..] {
            self.reshape(b, [length, &Dim::ONE])?
        } else {
            b
        };
        let product = multiply(self, a, b)?;
        let mut shape = self.value(product).shape();
        let rank = shape.len();
        for (is_vector, axis) in [(right.len() == 1, rank - 1), (left.len() == 1, rank - 2)] {
            if is_vector {
                shape.remove(axis);
            }
        }
        self.reshape(product, shape)
    }

    /// The softmax along `axis`.
    pub fn softmax(&mut self, x: ValueId, axis: usize) -> Built {
        self.apply(Softmax { axis, log: false }, &[x])
    }

    /// Combines the elements along `axes`, which keep a length of 1.
    pub fn reduce(&mut self, reduction: Reduction, x: ValueId, axes: &[usize]) -> Built {
        let mut shape = self.visible(x)?.shape();
        for &axis in axes {
            *shape
                .get_mut(axis)
                .ok_or_else(|| self.no_axis("Reduce", x, axis))? = Dim::ONE;
        }
        self.apply(Reduce { reduction, shape }, &[x])
    }

    /// The same elements under another shape.
    pub fn reshape(
        &mut self,
        x: ValueId,
        shape: impl IntoIterator<Item = impl Into<Dim>>,
    ) -> Built {
        let shape: Shape = shape.into_iter().map(Into::into).collect();
        if self.visible(x)?.shape() == shape {
            Ok(x)
        } else {
            self.apply(Reshape { shape }, &[x])
        }
    }

    /// `x` repeated to fill `shape`.
    pub fn broadcast(
        &mut self,
        x: ValueId,
        shape: impl IntoIterator<Item = impl Into<Dim>>,
    ) -> Built {
        let shape: Shape = shape.into_iter().map(Into::into).collect();
        if self.visible(x)?.shape() == shape {
            Ok(x)
        } else {
            self.apply(Broadcast { shape }, &[x])
        }
    }

    /// The axes of `x` in the given order.
    pub fn transpose(&mut self, x: ValueId, axes: &[usize]) -> Built {
        let unchanged = axes.iter().copied().eq(0..self.visible(x)?.rank());
        if unchanged {
            Ok(x)
        } else {
            self.apply(Transpose { axes: axes.into() }, &[x])
        }
    }

    /// A part of one axis.
    pub fn slice(&mut self, x: ValueId, axis: usize, cut: Cut) -> Built {
        let mut cuts = vec![Cut::all(); self.visible(x)?.rank()];
        *cuts
            .get_mut(axis)
            .ok_or_else(|| self.no_axis("Slice", x, axis))? = cut;
        self.apply(Slice { cuts }, &[x])
    }

    /// Consecutive parts of one axis, with these lengths, which must add up to all of it.
    pub fn split(&mut self, x: ValueId, axis: usize, lengths: &[Dim]) -> Result<Values, Error> {
        use crate::{Relation, Requirement};
        let whole = self
            .visible(x)?
            .shape()
            .get(axis)
            .cloned()
            .ok_or_else(|| self.no_axis("Split", x, axis))?;
        let total = Requirement {
            left: lengths.iter().sum(),
            relation: Relation::Equal,
            right: whole,
        };
        if total.verdict() == Some(false) {
            return Err(self.refusal("Split", &[x], format!("the sum of the parts: {total}")));
        }
        self.require(total)?;
        let mut end = Dim::ZERO;
        let part = |length: &Dim| {
            self.require(Requirement {
                left: Dim::ZERO,
                relation: Relation::AtMost,
                right: length.clone(),
            })?;
            let start = end.clone();
            end = &start + length;
            self.slice(x, axis, Cut::range(start, &end))
        };
        lengths.iter().map(part).collect()
    }

    /// The parts one after another along `axis`.
    pub fn concat(&mut self, parts: &[ValueId], axis: usize) -> Built {
        self.apply(Concat { axis }, parts)
    }

    /// The slices of `data` that `indices` name along `axis`.
    pub fn gather(&mut self, data: ValueId, indices: ValueId, axis: usize) -> Built {
        self.apply(Gather { axis }, &[data, indices])
    }

    /// The coordinates of the elements that are not zero, as `i64[rank, count]`.
    pub fn non_zero(&mut self, x: ValueId) -> Built {
        let axes: Vec<_> = (0..self.visible(x)?.rank()).collect();
        let count = self.reduce(Reduction::Count, x, &axes)?;
        let count = self.dims_of(count)?.remove(0);
        self.apply(NonZero { count }, &[x])
    }

    /// An integer or bool tensor whose elements are `dims`: a weight if they are all constant.
    pub fn tensor_of(&mut self, dims: &[Dim], tensor: TensorType) -> Built {
        let constants: Option<Vec<_>> = dims.iter().map(Dim::as_const).collect();
        let Some(constants) = constants.filter(|_| tensor.dtype.integer_range().is_some()) else {
            let vector = self.apply(Dims(dims.into()), &[])?;
            let vector = self.cast(vector, tensor.dtype)?;
            return self.reshape(vector, tensor.shape);
        };
        let element = |number: &i64| number.to_le_bytes().into_iter().take(tensor.dtype.bytes());
        let data = Data::new(constants.iter().flat_map(element).collect::<Vec<u8>>());
        let id = self.constant(&format!("{constants:?}"), tensor, Constant::Bytes(data))?;
        self.notes[id.index()].named = false;
        Ok(id)
    }

    fn no_axis(&self, op: &str, x: ValueId, axis: usize) -> Error {
        self.refusal(op, &[x], format!("there is no axis {axis}"))
    }
}
