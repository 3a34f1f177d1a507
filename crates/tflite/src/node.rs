//! One operator while it is lowered: its operands, its declared results, and the ways between bytes and floats.

use tenure_graph::lowering::LoweringError;
use tenure_graph::ops::{ByteRange, Quantize};
use tenure_graph::{Binary, Builder, DType, Dim, Shape, TensorType, Unary, ValueId, chain};

use crate::error::{Error, Result};
use crate::import::Importer;
use crate::layout::Axes;
use crate::ops::{self, Lowering};
use crate::schema::{Activation, Operator, Options, Tensor};
use crate::steps::Steps;

pub struct Node<'i, 'm> {
    pub importer: &'i mut Importer<'m>,
    pub operator: &'m Operator,
    pub options: &'m Options,
    /// The order in which [`Node::operand`] and [`Node::real`] give axes.
    pub axes: Axes,
    index: usize,
}

impl<'i, 'm> Node<'i, 'm> {
    pub fn new(importer: &'i mut Importer<'m>, index: usize, operator: &'m Operator) -> Self {
        Self {
            importer,
            operator,
            options: &operator.options,
            axes: Axes::AsInFile,
            index,
        }
    }

    /// Adds its nodes, and defines its results.
    pub fn lower(mut self) -> Result<()> {
        let results = match ops::find(self.op()) {
            Some(Lowering::One(lower)) => vec![lower(&mut self)?],
            Some(Lowering::InAnyOrder(lower)) => {
                self.axes = Axes::for_rank(self.result_type()?.rank());
                let result = lower(&mut self)?;
                vec![self.axes.leave(self.b(), result)?]
            }
            Some(Lowering::Several(lower)) => lower(&mut self)?,
            Some(Lowering::Effect(lower)) => return lower(&mut self),
            None => return Err(self.refuse("it is unknown")),
        };
        if results.len() != self.operator.outputs.len() {
            return Err(self.refuse(format!("it must have {} results", results.len())));
        }
        for (&tensor, value) in self.operator.outputs.iter().zip(results) {
            self.importer.define(tensor, value)?;
        }
        Ok(())
    }

    pub fn op(&self) -> &'m str {
        &self.importer.model.op_names[self.operator.kind]
    }

    pub fn b(&mut self) -> &mut Builder {
        &mut self.importer.b
    }

    pub fn shape_of(&self, value: ValueId) -> Shape {
        self.importer.b.value(value).shape()
    }

    pub fn dtype_of(&self, value: ValueId) -> DType {
        self.importer.b.value(value).dtype()
    }

    pub fn has_input(&self, place: usize) -> bool {
        matches!(self.operator.inputs.get(place), Some(Some(_)))
    }

    /// The index of the tensor that is operand `place`.
    pub fn input(&self, place: usize) -> Result<usize> {
        let tensor = self.operator.inputs.get(place).copied().flatten();
        tensor.ok_or_else(|| self.refuse(format!("it lacks operand {place}")))
    }

    /// The index of the tensor that is its first result.
    pub fn output(&self) -> Result<usize> {
        let tensor = self.operator.outputs.first().copied();
        tensor.ok_or_else(|| self.refuse("it has no result"))
    }

    pub fn result_type(&self) -> Result<TensorType> {
        self.importer.tensor_type(self.output()?)
    }

    /// An operand as it is stored.
    pub fn operand(&mut self, place: usize) -> Result<ValueId> {
        let stored = self.importer.value(self.input(place)?)?;
        self.axes.enter(self.b(), stored)
    }

    /// The elements of an operand that holds axes, lengths or positions, and does not depend on the inputs.
    pub fn integers(&mut self, place: usize) -> Result<Vec<i64>> {
        let operand = self.importer.value(self.input(place)?)?;
        let contents = self.importer.b.value(operand).contents();
        let numbers = contents.and_then(|dims| dims.iter().map(|dim| dim.as_const()).collect());
        numbers
            .ok_or_else(|| self.refuse(format!("operand {place} must be a few constant integers")))
    }

    /// Fails if operand `place` is known to ask for other lengths than those `declared` for the result.
    pub fn require_lengths(&mut self, place: usize, declared: &[Dim]) -> Result<()> {
        let operand = self.importer.value(self.input(place)?)?;
        match self.importer.b.value(operand).contents() {
            Some(asked) if asked[..] != *declared => Err(self.refuse(format!(
                "it asks for the lengths {asked:?}, but its result is declared with {declared:?}"
            ))),
            _ => Ok(()),
        }
    }

    /// `axis` of a tensor of `rank`, where a negative one counts from the end.
    pub fn axis(&self, axis: i64, rank: usize) -> Result<usize> {
        let from_front = if axis < 0 { axis + rank as i64 } else { axis };
        match usize::try_from(from_front) {
            Ok(axis) if axis < rank => Ok(axis),
            _ => Err(self.refuse(format!("rank {rank} has no axis {axis}"))),
        }
    }

    /// The steps of an operand, if it is bytes that stand for real numbers.
    pub fn steps(&self, place: usize) -> Result<Option<Steps>> {
        self.steps_of(self.input(place)?)
    }

    /// The steps of its result, if that is bytes that stand for real numbers.
    pub fn result_steps(&self) -> Result<Option<Steps>> {
        self.steps_of(self.output()?)
    }

    /// The steps of its first operand and its result, if both have any.
    pub fn both_steps(&self) -> Result<Option<(Steps, Steps)>> {
        Ok(self.steps(0)?.zip(self.result_steps()?))
    }

    fn steps_of(&self, index: usize) -> Result<Option<Steps>> {
        let dtype = self.importer.tensor_type(index)?.dtype;
        let tensor = self.importer.tensor(index);
        if !is_quantized(tensor, dtype) {
            return Ok(None);
        }
        if !matches!(dtype, DType::I8 | DType::U8) {
            let reason = format!("quantised activations of type {dtype} are not supported");
            return Err(self.importer.refuse(index, reason));
        }
        let zero = tensor.zeros.first().copied().unwrap_or(0);
        match (
            &tensor.scales[..],
            Steps::new(dtype, tensor.scales[0], zero),
        ) {
            ([_], Some(steps)) => Ok(Some(steps)),
            _ => Err(self.importer.refuse(
                index,
                "it needs one positive scale, and a zero point that its type holds",
            )),
        }
    }

    /// An operand as the real numbers that it stands for. One that is not quantised stays as it is.
    pub fn real(&mut self, place: usize) -> Result<ValueId> {
        let stored = self.operand(place)?;
        let tensor = self.importer.tensor(self.input(place)?);
        if !is_quantized(tensor, self.dtype_of(stored)) {
            return Ok(stored);
        }

        self.count_factors(tensor.scales.len() + tensor.zeros.len())?;
        let zeros: Vec<f32> = match &tensor.zeros[..] {
            [] => vec![0.0],
            zeros => zeros.iter().map(|&zero| zero as f32).collect(),
        };
        let rank = tensor.shape.len();
        let axis = if rank == 1 {
            0
        } else {
            tensor.quantized_axis.into()
        };
        let zeros = self.along(axis, rank, "zeros", zeros)?;
        let scales = self.along(axis, rank, "scales", tensor.scales.clone())?;
        let b = self.b();
        Ok(chain!(b, b.cast(stored, DType::F32)?; Sub zeros, Mul scales))
    }

    /// A weight that broadcasts `numbers` along one axis, or along all if there is one number.
    fn along(&mut self, axis: i64, rank: usize, name: &str, numbers: Vec<f32>) -> Result<ValueId> {
        if let [number] = numbers[..] {
            return Ok(self.b().scalar(DType::F32, number.into())?);
        }
        let mut shape = vec![1; rank];
        shape[self.axis(axis, rank)?] = numbers.len();
        let weight = self.b().weight(name, shape, numbers)?;
        self.axes.enter(self.b(), weight)
    }

    /// Real numbers as its result: after its activation, and as bytes if the result is quantised.
    pub fn finish(&mut self, real: ValueId) -> Result<ValueId> {
        let clamped = self.clamp(real, self.options.activation)?;
        let Some(steps) = self.result_steps()? else {
            return Ok(clamped);
        };

        // Ties go away from zero here, where `Quantize` would send them to even.
        let b = self.b();
        let exact = chain!(b, clamped; Div f64::from(steps.scale));
        let zero = b.zero(DType::F32)?;
        let is_negative = b.binary(Binary::Less, exact, zero)?;
        let size = chain!(b, b.unary(Unary::Abs, exact)?; Add 0.5);
        let size = b.unary(Unary::Floor, size)?;
        let negated = b.neg(size)?;
        let rounded = b.select(is_negative, negated, size)?;
        let one = b.scalar(DType::F32, 1.0)?;
        let zero_point = b.scalar(steps.dtype, steps.zero.into())?;
        Ok(b.apply(Quantize, &[rounded, one, zero_point])?)
    }

    /// `activation` of numbers that are not quantised.
    pub fn clamp(&mut self, x: ValueId, activation: Activation) -> Result<ValueId> {
        let (least, most) = self.limits(activation)?;
        let b = self.b();
        Ok(match (least.is_finite(), most.is_finite()) {
            (false, _) => x,
            (true, false) => b.relu(x)?,
            (true, true) => chain!(b, x; Max f64::from(least), Min f64::from(most)),
        })
    }

    /// The bytes that `activation` leaves to a result with these `steps`.
    pub fn range(&self, steps: Steps, activation: Activation) -> Result<ByteRange> {
        let (least, most) = self.limits(activation)?;
        Ok(steps.range(least, most))
    }

    fn limits(&self, activation: Activation) -> Result<(f32, f32)> {
        Ok(match activation {
            Activation::None => (f32::NEG_INFINITY, f32::INFINITY),
            Activation::Relu => (0.0, f32::INFINITY),
            Activation::ReluOne => (-1.0, 1.0),
            Activation::Relu6 => (0.0, 6.0),
            Activation::Unit => (0.0, 1.0),
            Activation::Other => {
                return Err(self.refuse("only activations that clamp can be fused"));
            }
        })
    }

    /// Fails once operators have made more numbers for channels than a file of this size can need.
    pub fn count_factors(&mut self, count: usize) -> Result<()> {
        let Some(left) = self.importer.factors_left.checked_sub(count) else {
            return Err(self.refuse("too many operators share the scales of its operands"));
        };
        self.importer.factors_left = left;
        Ok(())
    }

    pub fn lowered<T>(&self, outcome: Result<T, LoweringError>) -> Result<T> {
        outcome.map_err(|error| match error {
            LoweringError::Graph(error) => error.into(),
            other => self.refuse(other.to_string()),
        })
    }

    pub fn refuse(&self, reason: impl Into<String>) -> Error {
        Error::Operator {
            index: self.index,
            op: self.op().into(),
            reason: reason.into(),
        }
    }
}

/// Converters leave a scale of zero on some tensors that are plain integers.
fn is_quantized(tensor: &Tensor, dtype: DType) -> bool {
    dtype.is_integer() && tensor.scales.iter().any(|&scale| scale != 0.0)
}
