//! Operators on weights of 4 or 8 bits that have a scale and a zero point for each block of a row.

use smallvec::smallvec;

use super::operator::Operator;
use super::parts::{Accumulation, Combine, Need, Needs, Reach, most_elements};
use super::product::Epilogue;
use super::site::{Inferred, Site, common_dtype, ensure, has_axis, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::table::ValueInfo;

/// The width of a code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bits {
    /// Unsigned, and two to a `u8`. The first is the low half.
    Four,
    /// An `i8` or a `u8`.
    Eight,
}

impl Bits {
    /// How many codes a byte holds.
    pub const fn per_byte(self) -> i64 {
        match self {
            Self::Four => 2,
            Self::Eight => 1,
        }
    }
}

/// How three matrices with the same rows hold `(code - zero) * scale`: the codes, the scales and the zero points.
///
/// The last two have a column for each block, and may be broadcast. Any of the three may have columns to spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The width of the codes.
    pub bits: Bits,
    /// The codes that share a scale, from 1 to [`Blocks::MAX_SIZE`]. The last block of a row may be short.
    pub size: i64,
    /// Whether the zero points are stored as the codes are. Otherwise they are floats, `i8` or `u8`.
    pub packed_zeros: bool,
}

impl Blocks {
    /// The most codes in a block.
    pub const MAX_SIZE: i64 = 1 << 30;

    fn zeros_per_element(self) -> i64 {
        if self.packed_zeros {
            self.bits.per_byte()
        } else {
            1
        }
    }

    /// Checks that the three matrices hold rows of `length`, and returns how many.
    fn rows(
        self,
        site: &mut Site<'_>,
        matrices: &[ValueInfo<'_>],
        length: &Dim,
    ) -> Result<Dim, Refusal> {
        let [codes, scales, zeros] = [0, 1, 2].map(|index| matrices[index].dtype());
        let is_byte = |dtype| matches!(dtype, DType::I8 | DType::U8);
        let are_matrices = matrices.iter().all(|matrix| matrix.rank() == 2);
        ensure(are_matrices, Refusal::BlocksNotMatrices)?;
        ensure(
            (1..=Self::MAX_SIZE).contains(&self.size),
            Refusal::BlockSize,
        )?;
        ensure(is_byte(codes), Refusal::NotBytes)?;
        ensure(is_single(scales), Refusal::NotSingles)?;
        ensure(is_byte(zeros) || is_single(zeros), Refusal::NotSingles)?;
        let fits_width = self.bits == Bits::Eight || codes == DType::U8;
        let fits_codes = !self.packed_zeros || zeros == codes;
        ensure(fits_width && fits_codes, Refusal::TypesDiffer)?;

        let rows = matrices[0].dim(0);
        for (matrix, per) in matrices.iter().zip(self.codes_per_column()) {
            site.equal(&rows, &matrix.dim(0))?;
            site.require(&length.ceil_div(per), Relation::AtMost, &matrix.dim(1))?;
        }
        Ok(rows)
    }

    /// For each of the three matrices, the codes that one of its columns serves.
    fn codes_per_column(self) -> [i64; 3] {
        [
            self.bits.per_byte(),
            self.size,
            self.size * self.zeros_per_element(),
        ]
    }
}

fn is_single(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// The matrix that codes, scales and zero points stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DequantizeBlocks {
    /// How the operands are stored.
    pub format: Blocks,
    /// The columns of the result.
    pub length: i64,
    /// That of the result: `f32`, `f16` or `bf16`.
    pub dtype: DType,
}

impl Operator for DequantizeBlocks {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let matrices: [_; 3] = site.exactly()?;
        ensure(is_single(self.dtype), Refusal::NotSingles)?;
        let length = Dim::from(self.length);
        let rows = self.format.rows(site, &matrices, &length)?;
        one(self.dtype, [rows, length])
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        (axis == 0).then(|| smallvec![Need::same(0); 3])
    }
}

/// What the left operand of a [`BlockMatMul`] may be computed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activations {
    /// `f32`.
    Floats,
    /// A kernel may round each block to multiples of its largest magnitude over 127.
    Bytes,
}

/// `[..., k]` times the transpose of `n` quantised rows, whose codes, scales and zero points are the next three
/// operands. The left operand is `f32`, `f16` or `bf16`.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockMatMul {
    /// How the weights are stored.
    pub format: Blocks,
    /// Whether the left operand may be rounded.
    pub activations: Activations,
    /// What follows the product. Its operands follow the zero points.
    pub epilogue: Epilogue,
}

impl BlockMatMul {
    /// The operands before those of the epilogue.
    pub const MULTIPLIED: usize = 4;

    fn operand_count(&self) -> usize {
        Self::MULTIPLIED + self.epilogue.part_count()
    }
}

impl Operator for BlockMatMul {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(self.operand_count())?;
        let (multiplied, rest) = site.operands.split_at(Self::MULTIPLIED);
        let left = multiplied[0];
        let dtype = common_dtype(&[&[left], rest].concat())?;
        ensure(is_single(dtype), Refusal::NotSingles)?;
        has_axis(left, 0)?;

        let mut shape = left.shape();
        let last = shape.len() - 1;
        shape[last] = self.format.rows(site, &multiplied[1..], &shape[last])?;
        self.epilogue.check(site, &shape, &shape[last])?;
        one(dtype, shape)
    }

    fn name(&self) -> Option<String> {
        Some(format!("BlockMatMul{}", self.epilogue.suffix()))
    }

    fn overwrites(&self, operand: usize) -> bool {
        self.epilogue.operands_after(Self::MULTIPLIED).residual == Some(operand)
    }

    fn needs(&self, _: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        let last = result.len() - 1;
        let mut needs = Need::of_first(Need::same(axis), Self::MULTIPLIED);
        if axis == last {
            needs.fill(Need::Part {
                axis: 0,
                reach: Reach::Fixed,
            });
            needs[0] = Need::Whole;
        }
        self.epilogue.add_needs(&mut needs, axis, last);
        Some(needs)
    }

    fn accumulations(&self, operands: &[ValueInfo<'_>]) -> Vec<Accumulation> {
        // The sum so far is stored between the parts, which would round it in a narrower type.
        if operands[0].dtype() != DType::F32 {
            return Vec::new();
        }
        let axis = operands[0].rank() - 1;
        let depth = operands[0].dim(axis);
        // The first part and the last have epilogues of their own, so all are known at compile time.
        let reach = Reach::Fixed;
        let mut needs = Need::of_first(Need::Part { axis, reach }, self.operand_count());
        for (index, per) in (1..).zip(self.format.codes_per_column()) {
            if index > 1 && depth.upper_bound() <= self.format.size {
                continue;
            }
            if operands[index].dim(1) * per != depth {
                return Vec::new();
            }
            needs[index] = Need::Part {
                axis: 1,
                reach: Reach::Scaled { times: 1, per },
            };
        }
        vec![Accumulation {
            axis,
            needs,
            combine: Combine::Residual,
        }]
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> f64 {
        most_elements(result) * most_elements(&operands[0].shape()[operands[0].rank() - 1..])
    }
}
