//! Quantised weights in the one form that kernels read: rows of codes, with a scale and a zero point for each block.

use crate::ops::{
    Activations, Bits, BlockMatMul, Blocks, Cut, DequantizeBlocks, Duplicate, Epilogue,
};
use crate::{Builder, DType, Dim, Error, Refusal, Shape, ValueId, chain};

/// A tensor of integers, as a file describes it.
#[derive(Clone, Copy, Debug)]
pub struct Quantized {
    /// Of 4 or 8 bits, in a fixed shape.
    pub codes: ValueId,
    /// They broadcast to the shape of the codes, but for an element for each block along `axis`.
    pub scales: ValueId,
    /// They broadcast in the same way.
    pub zeros: ValueId,
    /// The axis that is cut into blocks.
    pub axis: usize,
    /// The length of a block.
    pub size: i64,
}

/// The operands that a [`DequantizeBlocks`] or a [`BlockMatMul`] takes, with what they hold.
#[derive(Clone, Copy, Debug)]
pub struct QuantizedRows {
    /// The codes, the scales and the zero points.
    pub matrices: [ValueId; 3],
    /// How they are stored.
    pub format: Blocks,
    /// The codes in a row, without padding.
    pub length: i64,
}

/// What makes a signed code of 4 bits an unsigned one.
const NIBBLE_OFFSET: f64 = 8.0;

impl Builder {
    /// `tensor` as a row for each position of its other axes. Of constants, this is done at compile time.
    pub fn quantized_rows(&mut self, tensor: Quantized) -> Result<QuantizedRows, Error> {
        let codes = self.visible(tensor.codes)?;
        let dtype = codes.dtype();
        let mut shape = codes.shape();
        let Some(length) = shape.get(tensor.axis).and_then(Dim::as_const) else {
            return Err(self.refuse("Dequantize", &[tensor.codes], Refusal::SizeFromData));
        };
        let size = tensor.size.clamp(1, length.max(1));

        let mut zeros = tensor.zeros;
        let zero_type = self.visible(zeros)?.dtype();
        if zero_type.is_nibble() {
            zeros = self.cast(zeros, DType::I8)?;
        }
        if dtype == DType::I4 {
            zeros = chain!(self, zeros; Add NIBBLE_OFFSET);
        }

        let mut codes = self.as_rows(tensor.codes, &shape, tensor.axis)?;
        let mut bits = Bits::Eight;
        if dtype.is_nibble() {
            codes = self.paired(codes, length)?;
            bits = Bits::Four;
        }
        shape[tensor.axis] = Dim::from(length).ceil_div(size);
        let scales = self.as_rows(tensor.scales, &shape, tensor.axis)?;
        let zeros = self.as_rows(zeros, &shape, tensor.axis)?;
        let matrices = [
            self.with_adjacent_columns(codes)?,
            self.with_adjacent_columns(scales)?,
            self.with_adjacent_columns(zeros)?,
        ];
        let format = Blocks {
            bits,
            size,
            packed_zeros: false,
        };
        Ok(QuantizedRows {
            matrices,
            format,
            length,
        })
    }

    /// The tensor of this `shape` that `rows` stand for, if they run along `axis` of it.
    pub fn dequantize_along(
        &mut self,
        rows: QuantizedRows,
        dtype: DType,
        shape: &[Dim],
        axis: usize,
    ) -> Result<ValueId, Error> {
        let op = DequantizeBlocks {
            format: rows.format,
            length: rows.length,
            dtype,
        };
        let matrix = self.apply(op, &rows.matrices)?;
        let order = with_last(shape.len(), axis);
        let moved = self.reshape(matrix, order.iter().map(|&own| &shape[own]))?;
        let mut back: Vec<_> = (0..shape.len() - 1).collect();
        back.insert(axis, shape.len() - 1);
        self.transpose(moved, &back)
    }

    /// A lookup along `gathered` in what [`Builder::dequantize_along`] gives. Only the rows that it finds are
    /// dequantised, unless they run along that very axis.
    pub fn look_up_along(
        &mut self,
        mut rows: QuantizedRows,
        dtype: DType,
        shape: &[Dim],
        axis: usize,
        indices: ValueId,
        gathered: usize,
    ) -> Result<ValueId, Error> {
        if gathered == axis {
            let whole = self.dequantize_along(rows, dtype, shape, axis)?;
            return self.gather(whole, indices, gathered);
        }
        let index_shape = self.visible(indices)?.shape();
        let mut others = Shape::from(shape);
        others.remove(axis);
        for matrix in &mut rows.matrices {
            let columns = self.visible(*matrix)?.dim(1);
            let table = self.reshape(*matrix, others.iter().chain([&columns]))?;
            let found = self.gather(table, indices, gathered - usize::from(axis < gathered))?;
            let found_shape = self.value(found).shape();
            let count = found_shape[..found_shape.len() - 1].iter().product();
            *matrix = self.reshape(found, [count, columns])?;
        }

        let moved_axis = if axis < gathered {
            axis
        } else {
            axis + index_shape.len() - 1
        };
        let mut result = Shape::from(shape);
        result.remove(gathered);
        result.insert_many(gathered, index_shape);
        self.dequantize_along(rows, dtype, &result, moved_axis)
    }

    /// `left` times the transpose of `rows`, plus `bias`.
    pub fn multiply_rows(
        &mut self,
        left: ValueId,
        rows: QuantizedRows,
        activations: Activations,
        bias: Option<ValueId>,
    ) -> Result<ValueId, Error> {
        let op = BlockMatMul {
            format: rows.format,
            activations,
            epilogue: Epilogue {
                bias: bias.is_some(),
                ..Epilogue::default()
            },
        };
        let mut operands = vec![left];
        operands.extend(rows.matrices);
        operands.extend(bias);
        self.apply(op, &operands)
    }

    /// `x` as integers of 4 bits. Kernels treat those as bytes, so the wrapping is spelled out.
    pub(crate) fn wrapped_to_nibbles(
        &mut self,
        x: ValueId,
        dtype: DType,
    ) -> Result<ValueId, Error> {
        let byte = if dtype == DType::I4 {
            DType::I8
        } else {
            DType::U8
        };
        let whole = self.cast(x, DType::I64)?;
        Ok(chain!(self, self.cast(whole, byte)?; Mul 16.0, Div 16.0))
    }

    /// `x`, broadcast to `shape`, as a matrix whose rows run along `axis`.
    fn as_rows(&mut self, x: ValueId, shape: &[Dim], axis: usize) -> Result<ValueId, Error> {
        let order = with_last(shape.len(), axis);
        let others: Shape = (order[..shape.len() - 1].iter())
            .map(|&own| shape[own].clone())
            .collect();
        let whole = self.broadcast(x, shape)?;
        let moved = self.transpose(whole, &order)?;
        self.reshape(moved, [others.iter().product(), shape[axis].clone()])
    }

    /// A copy of `matrix` if it lies by columns. What is broadcast stays as small as it is.
    fn with_adjacent_columns(&mut self, matrix: ValueId) -> Result<ValueId, Error> {
        let value = self.value(matrix);
        let strides = value.layout().strides;
        if value.dim(1) == 1 || strides[1] == 1 || strides.contains(&Dim::ZERO) {
            return Ok(matrix);
        }
        self.apply(Duplicate::Dense, &[matrix])
    }

    /// Rows of 4-bit integers as unsigned ones, two to a byte.
    fn paired(&mut self, mut rows: ValueId, length: i64) -> Result<ValueId, Error> {
        let is_signed = self.value(rows).dtype() == DType::I4;
        if length % 2 == 1 {
            let padding = self.slice(rows, 1, Cut::range(0, 1))?;
            rows = self.concat(&[rows, padding], 1)?;
        }
        let mut halves = [rows; 2];
        for (start, half) in (0_i64..).zip(&mut halves) {
            let mut cut = Cut::range(start, i64::MAX);
            cut.step = 2.into();
            let codes = self.slice(rows, 1, cut)?;
            *half = self.cast(codes, DType::U8)?;
        }
        // Bytes wrap, so the offset may come last.
        let [low, high] = halves;
        let mut bytes = chain!(self, high; Mul 16.0, Add low);
        if is_signed {
            bytes = chain!(self, bytes; Add 17.0 * NIBBLE_OFFSET);
        }
        Ok(bytes)
    }
}

/// The axes in order, but `axis` last.
fn with_last(rank: usize, axis: usize) -> Vec<usize> {
    (0..rank).filter(|&own| own != axis).chain([axis]).collect()
}
