//! Shorthands for common nodes. Those that would change nothing return their operand.

use super::Builder;
use crate::ops::{
    Broadcast, Concat, Cut, Dims, Gather, Map, MatMul, NonZero, Reduce, Reduction, Reshape, Slice,
    Softmax, Transpose,
};
use crate::{
    Binary, Constant, DType, Data, Dim, Error, Formula, Refusal, Relation, Requirement, Shape,
    Step, TensorType, Term, Unary, ValueId, Values,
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
        let term = Term::Unary(function, 0);
        self.map(&format!("{function:?}"), term, None, &[x])
    }

    /// A function of each pair of elements, with broadcasting.
    pub fn binary(&mut self, function: Binary, a: ValueId, b: ValueId) -> Built {
        let term = Term::Binary(function, 0, 1);
        self.map(&format!("{function:?}"), term, None, &[a, b])
    }

    /// `a` where `condition` is true and `b` elsewhere, with broadcasting.
    pub fn select(&mut self, condition: ValueId, a: ValueId, b: ValueId) -> Built {
        self.map("Where", Term::Select(0, 1, 2), None, &[condition, a, b])
    }

    /// Each element converted to `dtype`.
    pub fn cast(&mut self, x: ValueId, dtype: DType) -> Built {
        if self.visible(x)?.dtype() == dtype {
            return Ok(x);
        }
        let x = if dtype.is_nibble() {
            self.wrapped_to_nibbles(x, dtype)?
        } else {
            x
        };
        self.map("Cast", Term::Cast(0), Some(dtype), &[x])
    }

    /// A node of one term. `dtype` is the type of its result, where the operands do not decide that.
    fn map(&mut self, name: &str, term: Term, dtype: Option<DType>, operands: &[ValueId]) -> Built {
        let mut dtypes = Vec::new();
        for &operand in operands {
            dtypes.push(self.visible(operand)?.dtype());
        }
        let mut formula = Formula::of(dtypes);
        if let Some(dtype) = dtype.or(formula.type_of(term))
            && formula.push(Step { term, dtype }).is_some()
        {
            return self.apply(Map(formula), operands);
        }
        Err(self.refusal(name, operands, "it does not take these element types"))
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
        let left = self.visible(a)?.shape();
        let right = self.visible(b)?.shape();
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

        // The axis that a vector was given goes again.
        let mut shape = self.value(product).shape();
        let rank = shape.len();
        if right.len() == 1 {
            shape.remove(rank - 1);
        }
        if left.len() == 1 {
            shape.remove(rank - 2);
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
            let Some(length) = shape.get_mut(axis) else {
                return Err(self.no_axis("Reduce", x, axis));
            };
            *length = Dim::ONE;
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
        if axis >= cuts.len() {
            return Err(self.no_axis("Slice", x, axis));
        }
        cuts[axis] = cut;
        self.apply(Slice { cuts }, &[x])
    }

    /// Consecutive parts of one axis, with these lengths, which must add up to all of it.
    pub fn split(&mut self, x: ValueId, axis: usize, lengths: &[Dim]) -> Result<Values, Error> {
        let Some(whole) = self.visible(x)?.shape().get(axis).cloned() else {
            return Err(self.no_axis("Split", x, axis));
        };
        let total = Requirement {
            left: lengths.iter().sum(),
            relation: Relation::Equal,
            right: whole,
        };
        if total.verdict() == Some(false) {
            return Err(self.refusal("Split", &[x], format!("the sum of the parts: {total}")));
        }
        self.require(total)?;

        let mut parts = Values::new();
        let mut start = Dim::ZERO;
        for length in lengths {
            self.require(Requirement {
                left: Dim::ZERO,
                relation: Relation::AtMost,
                right: length.clone(),
            })?;
            let end = &start + length;
            parts.push(self.slice(x, axis, Cut::range(start, &end))?);
            start = end;
        }
        Ok(parts)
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
        let count = self.count_non_zero(x)?;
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

        let mut bytes = Vec::new();
        for number in &constants {
            bytes.extend(number.to_le_bytes().into_iter().take(tensor.dtype.bytes()));
        }
        let data = Data::new(bytes);
        let id = self.constant(&format!("{constants:?}"), tensor, Constant::Bytes(data))?;
        // The name is only a stand-in, so a front end may replace it without a view.
        self.notes[id.index()].named = false;
        Ok(id)
    }

    fn no_axis(&self, op: &str, x: ValueId, axis: usize) -> Error {
        self.refuse(op, &[x], Refusal::NoSuchAxis(axis))
    }
}
