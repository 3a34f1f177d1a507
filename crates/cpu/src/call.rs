//! What a kernel is given.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;

use smallvec::SmallVec;
use tenure_backend::{Allowance, Destination, Elements, ElementsMut, Invocation, Object, Operand};
use tenure_graph::{DType, Dim, MAX_RANK, Packing};

use crate::Fault;
use crate::tensor::{Reader, Source, Tensor};
use crate::threads::{Pool, Team};

/// One run of a node with one result.
pub struct Call<'a> {
    pub operands: Operands<'a>,
    pub result: Output<'a>,
    /// For [`evaluate`].
    pub symbols: &'a [i64],
    pub team: Team<'a>,
}

impl<'a> Call<'a> {
    pub fn new(
        mut invocation: Invocation<'a>,
        packings: &'a [Option<Packing>],
        pool: &'a Pool,
        threads: usize,
        refusal: &'a OnceLock<Fault>,
    ) -> Self {
        let result = invocation.results.next().expect("a kernel has a result");
        Self {
            operands: Operands {
                operands: invocation.operands,
                packings,
            },
            result: Output::new(result, invocation.results.allowance(), refusal),
            symbols: invocation.symbols,
            team: Team::new(pool, threads, invocation.scratch),
        }
    }
}

/// The value of a dimension among an operator's attributes.
pub fn evaluate(dim: &Dim, symbols: &[i64]) -> Result<i64, Fault> {
    dim.eval(symbols)
        .ok_or_else(|| Fault::Other(format!("`{dim}` overflows or divides by zero")))
}

/// The operands of a node.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    operands: tenure_backend::Operands<'a>,
    packings: &'a [Option<Packing>],
}

impl<'a> Operands<'a> {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.packings.len()
    }

    /// One of them.
    #[inline]
    pub fn tensor(&self, index: usize) -> Tensor<'a> {
        let Operand { view, data } = self.operands.get(index);
        let bytes = if let Elements::Bytes(bytes) = data {
            bytes
        } else {
            &[]
        };
        let source = Source {
            dtype: view.dtype,
            bytes,
        };
        Tensor {
            source,
            data,
            shape: view.shape,
            strides: view.strides,
            offset: view.offset as isize,
        }
    }

    /// How this one is packed, if it is.
    pub fn packing(&self, index: usize) -> Option<Packing> {
        self.packings[index]
    }

    /// A row-major reader, for an operand that must be copied to the result.
    pub fn reader_unless_in_result(&self, index: usize) -> Option<Reader<'a>> {
        let tensor = self.tensor(index);
        (!tensor.is_in_result()).then(|| tensor.reader())
    }
}

/// The result of a node, which starts at position 0 of whichever of the three slices suits its type.
pub struct Output<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
    pub bytes: &'a mut [u8],
    pub strings: &'a mut [String],
    objects: &'a mut [Object],
    /// What text is charged to before it is written.
    pub allowance: &'a Allowance,
    /// Why a string could not be copied. The call fails with this once its kernel returns, so that the kernels
    /// that only move elements need not tell text from numbers.
    refusal: &'a OnceLock<Fault>,
}

impl<'a> Output<'a> {
    #[inline]
    fn new(
        Destination { view, data }: Destination<'a>,
        allowance: &'a Allowance,
        refusal: &'a OnceLock<Fault>,
    ) -> Self {
        let empty = Self {
            dtype: view.dtype,
            shape: view.shape,
            strides: view.strides,
            bytes: &mut [],
            strings: &mut [],
            objects: &mut [],
            allowance,
            refusal,
        };
        match data {
            ElementsMut::Bytes(bytes) => Self { bytes, ..empty },
            ElementsMut::Strings(strings) => Self { strings, ..empty },
            ElementsMut::Objects(objects) => Self { objects, ..empty },
        }
    }

    /// Its axes, from the slowest to the fastest.
    pub fn order(&self) -> SmallVec<[usize; MAX_RANK]> {
        let mut axes: SmallVec<_> = (0..self.shape.len()).collect();
        axes.sort_unstable_by_key(|&axis| Reverse(self.strides[axis]));
        axes
    }

    /// Copies one string or object.
    pub fn clone_item(&mut self, to: usize, tensor: &Tensor<'_>, from: isize) {
        match tensor.data {
            Elements::Strings(_) if self.refusal.get().is_some() => {}
            Elements::Strings(strings) => {
                if let Err(fault) = self
                    .allowance
                    .write(&mut self.strings[to], &[&strings[from as usize]])
                {
                    self.refusal.get_or_init(|| fault);
                }
            }
            Elements::Objects(objects) => self.objects[to].clone_from(&objects[from as usize]),
            Elements::Bytes(_) | Elements::InResult => {
                unreachable!("these are copied as bytes, or not at all")
            }
        }
    }

    /// Fills `positions` with what `reader` finds in `tensor` from its `first` element on.
    pub fn write(
        &mut self,
        positions: Range<usize>,
        tensor: &Tensor<'_>,
        reader: &Reader<'_>,
        first: usize,
    ) {
        match self.dtype.bytes() {
            0 => positions
                .zip(first..)
                .for_each(|(to, index)| self.clone_item(to, tensor, reader.walk.at(index))),
            size => reader.copy(
                first,
                &mut self.bytes[positions.start * size..positions.end * size],
            ),
        }
    }
}
