//! Matrix products, and what can be fused into them.

use super::operator::Operator;
use super::parts::{Accumulation, Combine, Need, Needs, Reach, most_elements};
use super::site::{Inferred, Site, ensure, one, product_dtype};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::{Formula, Term};
use crate::refusal::Refusal;
use crate::table::ValueInfo;
use crate::types::Shape;
use smallvec::smallvec;

/// What happens to each sum of a product or convolution before it is stored:
/// `activation(scale * sum + bias + residual)`.
///
/// The parts that are present are the node's last operands, in that order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epilogue {
    /// A scalar.
    pub scale: bool,
    /// A vector, with an element for each column or output channel.
    pub bias: bool,
    /// A tensor of the result's shape, which the result may overwrite.
    pub residual: bool,
    /// A formula of one operand, every step of which has the result's type.
    pub activation: Option<Formula>,
}

/// Which operand holds each part of an [`Epilogue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in `Epilogue`")]
pub struct EpilogueOperands {
    pub scale: Option<usize>,
    pub bias: Option<usize>,
    pub residual: Option<usize>,
}

/// Numbers the optional operands that follow some fixed ones.
pub(super) struct Numbering {
    /// The operands so far.
    pub count: usize,
}

impl Numbering {
    pub fn next_if(&mut self, is_present: bool) -> Option<usize> {
        if !is_present {
            return None;
        }
        self.count += 1;
        Some(self.count - 1)
    }
}

impl Epilogue {
    /// Which operand holds each part, in a product of two.
    pub fn operands(&self) -> EpilogueOperands {
        self.operands_after(2)
    }

    /// Which operand holds each part, where `count` others come first.
    pub fn operands_after(&self, count: usize) -> EpilogueOperands {
        let mut numbering = Numbering { count };
        EpilogueOperands {
            scale: numbering.next_if(self.scale),
            bias: numbering.next_if(self.bias),
            residual: numbering.next_if(self.residual),
        }
    }

    /// Whether it has nothing, or only a bias.
    pub fn is_at_most_bias(&self) -> bool {
        !self.scale && !self.residual && self.activation.is_none()
    }

    /// How many operands it has.
    pub fn part_count(&self) -> usize {
        usize::from(self.scale) + usize::from(self.bias) + usize::from(self.residual)
    }

    pub(super) fn operand_count(&self) -> usize {
        2 + self.part_count()
    }

    pub(super) fn check(
        &self,
        site: &mut Site<'_>,
        result: &[Dim],
        channels: &Dim,
    ) -> Result<(), Refusal> {
        let operands = site.operands;
        let at = self.operands_after(operands.len() - self.part_count());
        if let Some(scale) = at.scale {
            site.same_shape(&operands[scale].shape(), &[])?;
        }
        if let Some(bias) = at.bias {
            site.same_shape(&operands[bias].shape(), std::slice::from_ref(channels))?;
        }
        if let Some(residual) = at.residual {
            site.same_shape(&operands[residual].shape(), result)?;
        }

        if let Some(activation) = &self.activation {
            ensure(!activation.steps().is_empty(), Refusal::Activation)?;
            for step in activation.steps() {
                let reads_another = matches!(step.term, Term::Operand(1..));
                ensure(
                    step.dtype == operands[0].dtype() && !reads_another,
                    Refusal::Activation,
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn suffix(&self) -> String {
        let mut suffix = String::new();
        if self.scale {
            suffix += "+Scale";
        }
        if self.bias {
            suffix += "+Bias";
        }
        if self.residual {
            suffix += "+Add";
        }
        if let Some(activation) = &self.activation {
            suffix += &format!("+{}", activation.name());
        }
        suffix
    }

    /// Adds what its operands are needed for along `axis` of a result whose channels lie along `channels`.
    pub(super) fn add_needs(&self, needs: &mut Needs, axis: usize, channels: usize) {
        if self.scale {
            needs.push(Need::Whole);
        }
        if self.bias {
            needs.push(if axis == channels {
                Need::same(0)
            } else {
                Need::Whole
            });
        }
        if self.residual {
            needs.push(Need::same(axis));
        }
    }

    /// The sum over `axis` of the first operand and `weight_axis` of the second, if it can be taken in parts.
    pub(super) fn accumulation(
        &self,
        operands: &[ValueInfo<'_>],
        axis: usize,
        weight_axis: usize,
    ) -> Option<Accumulation> {
        // The sum so far is stored between the parts, which would round it in a narrower type.
        if !matches!(operands[0].dtype(), DType::F32 | DType::F64) {
            return None;
        }
        let mut needs = Need::of_first(Need::same(axis), self.operand_count());
        needs[1] = Need::Part {
            axis: weight_axis,
            reach: Reach::Fixed,
        };
        Some(Accumulation {
            axis,
            needs,
            combine: Combine::Residual,
        })
    }
}

/// The shape of a stack of matrices.
pub(super) struct Matrices {
    pub batch: Shape,
    pub rows: Dim,
    pub columns: Dim,
}

impl Matrices {
    pub fn of(value: ValueInfo<'_>) -> Result<Self, Refusal> {
        let mut batch = value.shape();
        let columns = batch.pop().ok_or(Refusal::NotMatrices)?;
        let rows = batch.pop().ok_or(Refusal::NotMatrices)?;
        Ok(Self {
            batch,
            rows,
            columns,
        })
    }

    /// The product of two stacks, whose leading axes broadcast.
    pub fn product(
        site: &mut Site<'_>,
        left: ValueInfo<'_>,
        right: ValueInfo<'_>,
    ) -> Result<Self, Refusal> {
        let left = Self::of(left)?;
        let right = Self::of(right)?;
        site.equal(&left.columns, &right.rows)
            .map_err(Refusal::of_inner_lengths)?;
        Ok(Self {
            batch: site.broadcast(&left.batch, &right.batch)?,
            rows: left.rows,
            columns: right.columns,
        })
    }

    pub fn shape(&self) -> Shape {
        self.stack_of(&self.rows, &self.columns)
    }

    /// The shape of as many matrices of another size.
    pub fn stack_of(&self, rows: &Dim, columns: &Dim) -> Shape {
        self.batch.iter().chain([rows, columns]).cloned().collect()
    }
}

/// `[..., m, k]` times `[..., k, n]`. The leading axes broadcast. Beside `f32`, the right may be 16-bit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatMul {
    /// What follows the product.
    pub epilogue: Epilogue,
}

/// What `axis` of a product of stacks of matrices needs of its two operands.
pub(super) fn stacked_needs(
    operands: &[ValueInfo<'_>],
    result: &[Dim],
    axis: usize,
) -> Option<Needs> {
    let left = operands[0];
    let right = operands[1];
    let mut needs: Needs = match result.len() - axis {
        1 => smallvec![Need::Whole, Need::same(right.rank() - 1)],
        2 => smallvec![Need::same(left.rank() - 2), Need::Whole],
        _ => smallvec![
            Need::broadcast(left, result, axis)?,
            Need::broadcast(right, result, axis)?
        ],
    };
    if let Need::Part { reach, .. } = &mut needs[1]
        && right.is_constant()
    {
        *reach = Reach::Fixed;
    }
    Some(needs)
}

impl Operator for MatMul {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(self.epilogue.operand_count())?;
        let dtype = product_dtype(site.operands)?;
        ensure(dtype.is_number(), Refusal::NotNumbers)?;

        let product = Matrices::product(site, site.operands[0], site.operands[1])?;
        let shape = product.shape();
        self.epilogue.check(site, &shape, &product.columns)?;
        one(dtype, shape)
    }

    fn name(&self) -> Option<String> {
        Some(format!("MatMul{}", self.epilogue.suffix()))
    }

    fn overwrites(&self, operand: usize) -> bool {
        self.epilogue.operands().residual == Some(operand)
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        let mut needs = stacked_needs(operands, result, axis)?;
        self.epilogue.add_needs(&mut needs, axis, result.len() - 1);
        Some(needs)
    }

    fn accumulations(&self, operands: &[ValueInfo<'_>]) -> Vec<Accumulation> {
        let depth = operands[0].rank() - 1;
        self.epilogue
            .accumulation(operands, depth, operands[1].rank() - 2)
            .into_iter()
            .collect()
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> f64 {
        most_elements(result) * most_elements(&operands[0].shape()[operands[0].rank() - 1..])
    }
}
