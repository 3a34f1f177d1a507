//! Sums of products in Einstein's notation, as views and matrix products.

use super::error::LoweringError;
use crate::ops::{Cut, Reduction};
use crate::{Builder, Dim, Error, Relation, Shape, ValueId};

/// A tensor with a label for each axis. Axes of one label have one length, or else a length of 1.
#[derive(Clone, Debug)]
pub struct Labelled {
    /// An operand.
    pub tensor: ValueId,
    /// Any numbers. One that occurs twice takes the diagonal.
    pub labels: Vec<usize>,
}

impl Builder {
    /// The product of `operands`, summed over each label that `result` does not list. They are multiplied from the
    /// left, and each sum is taken as soon as no later operand has its label.
    pub fn einsum(
        &mut self,
        operands: &[Labelled],
        result: &[usize],
    ) -> Result<ValueId, LoweringError> {
        for operand in operands {
            if self.visible(operand.tensor)?.rank() != operand.labels.len() {
                return Err(LoweringError::NotOnePerAxis("label"));
            }
        }
        let is_sound = |(at, label): (usize, &usize)| {
            !result[..at].contains(label) && operands.iter().any(|operand| operand.has(*label))
        };
        if operands.is_empty() || !result.iter().enumerate().all(is_sound) {
            return Err(LoweringError::ResultLabels);
        }

        let mut product = operands[0].clone().diagonal(self)?;
        for (at, operand) in operands.iter().enumerate().skip(1) {
            let later = operands[at + 1..]
                .iter()
                .flat_map(|operand| &operand.labels);
            let kept: Vec<_> = later.chain(result).copied().collect();
            let right = operand.clone().diagonal(self)?;
            let right = right.summed_to(self, &[&kept[..], &product.labels].concat())?;
            let left = product.summed_to(self, &[&kept[..], &right.labels].concat())?;
            product = multiply(self, left, right, &kept)?;
        }
        Ok(product.summed_to(self, result)?.arranged(self, result)?)
    }
}

impl Labelled {
    fn has(&self, label: usize) -> bool {
        self.labels.contains(&label)
    }

    fn axis(&self, label: usize) -> usize {
        let axis = self.labels.iter().position(|&own| own == label);
        axis.expect("only its own labels are looked up")
    }

    fn labels_where(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let labels = self.labels.iter().copied();
        labels.filter(|&label| is_wanted(label)).collect()
    }

    fn lengths(&self, b: &Builder, labels: &[usize]) -> Shape {
        let tensor = b.value(self.tensor);
        labels
            .iter()
            .map(|&label| tensor.dim(self.axis(label)))
            .collect()
    }

    /// The tensor with its axes in the order of `labels`, which are all of its own.
    fn arranged(&self, b: &mut Builder, labels: &[usize]) -> Result<ValueId, Error> {
        let axes: Vec<_> = labels.iter().map(|&label| self.axis(label)).collect();
        b.transpose(self.tensor, &axes)
    }

    /// With one axis for each label.
    fn diagonal(mut self, b: &mut Builder) -> Result<Self, LoweringError> {
        while let Some(second) = (0..self.labels.len()).find(|&at| self.axis(self.labels[at]) < at)
        {
            let first = self.axis(self.labels[second]);
            let shape = b.value(self.tensor).shape();
            let side = &shape[first];
            b.require_that(
                "the sides of a diagonal",
                side,
                Relation::Equal,
                &shape[second],
            )?;

            // In a square that is laid out as one row, the diagonal is every `side + 1`th element.
            let mut axes: Vec<_> = (0..shape.len())
                .filter(|&axis| axis != first && axis != second)
                .collect();
            let mut lengths: Shape = axes.iter().map(|&axis| shape[axis].clone()).collect();
            self.labels = axes
                .iter()
                .chain([&first])
                .map(|&axis| self.labels[axis])
                .collect();
            axes.extend([first, second]);
            let squares = b.transpose(self.tensor, &axes)?;
            let rows = b.reshape(squares, lengths.iter().chain([&(side * side)]))?;
            let every = Cut {
                step: side + 1,
                ..Cut::all()
            };
            let diagonals = b.slice(rows, lengths.len(), every)?;
            lengths.push(side.clone());
            self.tensor = b.reshape(diagonals, lengths)?;
        }
        Ok(self)
    }

    /// Summed over the labels that `kept` does not list.
    fn summed_to(self, b: &mut Builder, kept: &[usize]) -> Result<Self, Error> {
        let summed = self.labels_where(|label| !kept.contains(&label));
        if summed.is_empty() {
            return Ok(self);
        }
        let axes: Vec<_> = summed.iter().map(|&label| self.axis(label)).collect();
        let sums = b.reduce(Reduction::Sum, self.tensor, &axes)?;
        let labels = self.labels_where(|label| kept.contains(&label));
        Ok(Self {
            tensor: b.reshape(sums, self.lengths(b, &labels))?,
            labels,
        })
    }

    /// As matrices whose rows and columns run over these labels, stacked along the axes of `stack`.
    fn matrices(
        &self,
        b: &mut Builder,
        stack: &[usize],
        rows: &[usize],
        columns: &[usize],
    ) -> Result<ValueId, Error> {
        let arranged = self.arranged(b, &[stack, rows, columns].concat())?;
        let mut shape = self.lengths(b, stack);
        shape.push(self.lengths(b, rows).iter().product());
        shape.push(self.lengths(b, columns).iter().product());
        b.reshape(arranged, shape)
    }

    /// Repeats the axis of `label`, if its length is 1, to `length`.
    fn stretch(&mut self, b: &mut Builder, label: usize, length: &Dim) -> Result<(), Error> {
        let mut shape = b.value(self.tensor).shape();
        shape[self.axis(label)] = length.clone();
        self.tensor = b.broadcast(self.tensor, shape)?;
        Ok(())
    }
}

/// The product of two tensors, summed over the labels that they share and that `kept` does not list.
fn multiply(
    b: &mut Builder,
    mut left: Labelled,
    mut right: Labelled,
    kept: &[usize],
) -> Result<Labelled, Error> {
    let stack = left.labels_where(|label| right.has(label) && kept.contains(&label));
    let summed = left.labels_where(|label| right.has(label) && !kept.contains(&label));
    let rows = left.labels_where(|label| !right.has(label));
    let columns = right.labels_where(|label| !left.has(label));
    for &label in &summed {
        let own = b.value(left.tensor).dim(left.axis(label));
        let other = b.value(right.tensor).dim(right.axis(label));
        if own != other {
            let length = own.equals(1).select(&other, &own);
            left.stretch(b, label, &length)?;
            right.stretch(b, label, &length)?;
        }
    }

    let first = left.matrices(b, &stack, &rows, &summed)?;
    let second = right.matrices(b, &stack, &summed, &columns)?;
    let product = if summed.is_empty() {
        b.mul(first, second)?
    } else {
        b.matmul(first, second)?
    };
    let mut shape = b.value(product).shape();
    shape.truncate(stack.len());
    shape.extend(left.lengths(b, &rows));
    shape.extend(right.lengths(b, &columns));
    Ok(Labelled {
        tensor: b.reshape(product, shape)?,
        labels: [stack, rows, columns].concat(),
    })
}
