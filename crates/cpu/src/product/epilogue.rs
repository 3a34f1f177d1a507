//! What happens to the sums of a product before they are the result.

use std::ops::Range;

use fearless_simd::prelude::*;
use tenure_graph::{DType, Formula, Term, Unary, ops};

use crate::Outcome;
use crate::call::Operands;
use crate::lanes::{Lane, math};
use crate::machine::Machine;
use crate::simd::{Line, Vector, WIDTH, load, load_padded, store_partly, vectorize};
use crate::tensor::{Reader, pieces};
use crate::threads::Block;

/// The part of an epilogue that is done in registers: `scale * sum + bias`, plus what is there, rectified.
#[derive(Clone, Copy, Debug)]
pub struct Finish<'a> {
    pub scale: f32,
    /// With the index in it of the first column.
    pub bias: Option<(&'a Reader<'a>, usize)>,
    pub accumulates: bool,
    pub rectifies: bool,
}

impl Finish<'_> {
    /// Stores the sums as they are.
    pub const PLAIN: Self = Self {
        scale: 1.0,
        bias: None,
        accumulates: false,
        rectifies: false,
    };

    /// The same for the columns from `column` on.
    pub fn from(self, column: usize) -> Self {
        Self {
            bias: self.bias.map(|(bias, first)| (bias, first + column)),
            ..self
        }
    }

    /// The share of one pass, when a sum is stored in several.
    pub fn for_pass(self, is_first: bool, is_last: bool) -> Self {
        let (accumulates, rectifies) = (self.accumulates || !is_first, self.rectifies && is_last);
        Self {
            bias: self.bias.filter(|_| is_first),
            accumulates,
            rectifies,
            ..self
        }
    }

    /// The bias of at most one vector of columns.
    #[inline]
    pub fn bias(&self, columns: Range<usize>) -> Line {
        let mut values = [0.0; WIDTH];
        if let Some((bias, first)) = self.bias {
            bias.read(first + columns.start, &mut values[..columns.len()]);
        }
        values
    }

    /// Stores one vector of sums.
    #[inline(always)]
    pub fn store<S: Simd>(&self, sum: Vector<S>, bias: Vector<S>, out: &mut Line) {
        let mut value = sum.mul_add(self.scale, bias);
        if self.accumulates {
            value += load(sum.simd, out);
        }
        if self.rectifies {
            math::relu(value)
        } else {
            value
        }
        .store_array(out);
    }

    /// Stores as many of the sums as `out` has room for.
    #[inline(always)]
    pub fn store_partly<S: Simd>(&self, sum: Vector<S>, bias: Vector<S>, out: &mut [f32]) {
        let mut padded = if self.accumulates {
            load_padded(sum.simd, out, 0.0)
        } else {
            sum
        };
        self.store(sum, bias, padded.as_mut_array());
        store_partly(padded, out);
    }

    /// Stores a tile of the last panel. It is apart, since each height of tile would have a copy.
    #[inline(never)]
    fn store_narrow(&self, sums: &[Line], bias: &Line, out: &mut Block<'_, f32>, first: usize) {
        vectorize!(simd => for (row, sum) in (first..).zip(sums) {
            self.store_partly(load(simd, sum), load(simd, bias), out.row(row));
        });
    }

    /// Stores a tile in the rows of `out` from `first` on.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    pub(super) fn store_rows<S: Simd, const ROWS: usize>(
        &self,
        sums: [Vector<S>; ROWS],
        bias: Vector<S>,
        out: &mut Block<'_, f32>,
        first: usize,
    ) {
        if out.columns() == WIDTH {
            for row in 0..ROWS {
                self.store(
                    sums[row],
                    bias,
                    &mut out.row(first + row).as_chunks_mut().0[0],
                );
            }
        } else {
            let mut spilled = [[0.0; WIDTH]; ROWS];
            for row in 0..ROWS {
                sums[row].store_array(&mut spilled[row]);
            }
            self.store_narrow(&spilled, &bias.to_array(), out, first);
        }
    }

    /// Stores the columns from `first` on of one row. `sums` is padded to whole vectors.
    pub fn store_row(&self, sums: &[f32], first: usize, out: &mut [f32]) {
        vectorize!(simd => {
            for (sum, part) in sums.as_chunks().0.iter().zip(pieces(out.len(), WIDTH)) {
                let (bias, out) = (self.bias(first + part.start..first + part.end), &mut out[part]);
                match out.first_chunk_mut() {
                    Some(out) => self.store(load(simd, sum), load(simd, &bias), out),
                    None => self.store_partly(load(simd, sum), load(simd, &bias), out),
                }
            }
        });
    }

    /// Stores sums of nothing.
    pub(super) fn store_zeros(&self, out: &mut Block<'_, f32>) {
        for row in 0..out.rows() {
            for part in pieces(out.columns(), WIDTH) {
                self.store_row(&[0.0; WIDTH], part.start, &mut out.row(row)[part]);
            }
        }
    }
}

/// An [`ops::Epilogue`] with its operands.
#[derive(Debug)]
pub struct Epilogue<'a> {
    dtype: DType,
    scale: f32,
    bias: Option<Reader<'a>>,
    accumulates: bool,
    /// The residual, unless it lies in the result already.
    residual: Option<Reader<'a>>,
    rectifies: bool,
    /// Any activation but ReLU.
    activation: Option<&'a Formula>,
}

impl<'a> Epilogue<'a> {
    /// `order` lists the axes of the result as they are nested in memory.
    pub fn new(
        epilogue: &'a ops::Epilogue,
        operands: &Operands<'a>,
        order: impl IntoIterator<Item = usize>,
    ) -> Self {
        let at = epilogue.operands();
        let residual = at
            .residual
            .map(|index| operands.tensor(index))
            .filter(|residual| !residual.is_in_result());
        let activation = epilogue.activation.as_ref();
        let rectifies =
            activation.and_then(Formula::as_single) == Some(Term::Unary(Unary::Relu, 0));
        Self {
            dtype: operands.tensor(0).source.dtype,
            scale: at
                .scale
                .map_or(1.0, |index| operands.tensor(index).reader().get(0)),
            bias: at.bias.map(|index| operands.tensor(index).reader()),
            accumulates: epilogue.residual,
            residual: residual.map(|residual| residual.along(residual.axes(order))),
            rectifies,
            activation: activation.filter(|_| !rectifies),
        }
    }

    /// What a product does as it stores the columns from `column` on.
    pub fn finish(&self, column: usize) -> Finish<'_> {
        Finish {
            scale: self.scale,
            bias: self.bias.as_ref().map(|bias| (bias, column)),
            accumulates: self.accumulates,
            rectifies: self.rectifies,
        }
    }

    /// Fills `out`, which starts at element `first` of a result with rows of `columns`.
    ///
    /// `product` stores its sums as [`Epilogue::finish`] says. For a 16-bit result, that is in `buffer`.
    pub fn produce(
        &self,
        mut out: Block<'_, u8>,
        (first, columns): (usize, usize),
        buffer: &mut [f32],
        product: &mut dyn FnMut(&mut Block<'_, f32>),
    ) -> Outcome {
        if let Some(residual) = &self.residual {
            (0..out.rows()).for_each(|row| residual.copy(first + row * columns, out.row(row)));
        }
        if self.dtype == DType::F32 {
            product(&mut out.cast());
            return self.activate(&mut out.cast());
        }
        let mut sums = Block::new(buffer, out.rows(), out.columns() / self.dtype.bytes());
        if self.accumulates {
            (0..out.rows()).for_each(|row| f32::widen(self.dtype, out.row(row), sums.row(row)));
        }
        product(&mut sums);
        self.activate(&mut sums)?;
        (0..out.rows()).for_each(|row| f32::narrow(self.dtype, sums.row(row), out.row(row)));
        Ok(())
    }

    /// Applies the activation that [`Finish`] does not.
    pub fn activate(&self, sums: &mut Block<'_, f32>) -> Outcome {
        let Some(formula) = self.activation else {
            return Ok(());
        };
        let mut sums = sums.joined();
        Machine::with(formula, sums.rows() * sums.columns(), &mut |machine| {
            (0..sums.rows()).try_for_each(|row| machine.apply::<f32>(sums.row(row)))
        })
    }
}
