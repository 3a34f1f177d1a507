use tenure_graph::DType::{self, BF16, F16, F32, I8, U8};
use tenure_graph::ops::{Activations, Bits, BlockMatMul, Blocks, DequantizeBlocks, Epilogue};

use super::array::{Array, dot};
use super::case::{Case, Lay, tolerance};

/// How the weights of a case are stored.
#[derive(Clone, Copy, Debug)]
struct Stored {
    bits: Bits,
    codes: DType,
    size: usize,
    /// Zero points of the codes' type are packed as those are.
    zeros: DType,
}

const fn stored(bits: Bits, codes: DType, size: usize, zeros: DType) -> Stored {
    Stored {
        bits,
        codes,
        size,
        zeros,
    }
}

const FORMS: [Stored; 12] = [
    stored(Bits::Four, U8, 16, U8),
    stored(Bits::Four, U8, 32, F32),
    stored(Bits::Four, U8, 64, I8),
    stored(Bits::Four, U8, 256, U8),
    stored(Bits::Four, U8, 7, F16),
    stored(Bits::Four, U8, 1000, I8),
    stored(Bits::Eight, U8, 16, U8),
    stored(Bits::Eight, I8, 32, I8),
    stored(Bits::Eight, I8, 128, F32),
    stored(Bits::Eight, U8, 1, U8),
    stored(Bits::Eight, U8, 48, F32),
    stored(Bits::Eight, I8, 1000, I8),
];

impl Stored {
    fn format(self) -> Blocks {
        Blocks {
            bits: self.bits,
            size: self.size as i64,
            packed_zeros: self.zeros == self.codes,
        }
    }

    /// Integers from all over the range of a code.
    fn integers(self, shape: &[usize], seed: u64) -> Array {
        let mut random = fastrand::Rng::with_seed(seed);
        let (least, most) = match self.bits {
            Bits::Four => (0, 15),
            Bits::Eight => self.codes.integer_range().unwrap(),
        };
        Array::from_fn(shape, |_| random.i64(least..=most) as f64)
    }

    fn packed(self, integers: &Array) -> Array {
        if self.bits == Bits::Eight {
            return integers.clone();
        }
        let length = integers.shape[1];
        Array::from_fn(&[integers.shape[0], length.div_ceil(2)], |at| {
            // What pads an odd row must not count.
            let high = (2 * at[1] + 1).min(length - 1);
            integers.at(&[at[0], 2 * at[1]]) + 16.0 * integers.at(&[at[0], high])
        })
    }

    /// Adds the three operands, and returns the matrix that they stand for.
    fn add_to(self, case: &mut Case, dtype: DType, shape: [usize; 2], lay: Lay) -> Array {
        let blocks = [shape[0], shape[1].div_ceil(self.size)];
        let codes = self.integers(&shape, 1);
        let zeros = self.integers(&blocks, 2);
        case.operand(self.codes, &self.packed(&codes), Lay::Dense);
        let scales = case.random(dtype, &blocks, lay);
        if self.format().packed_zeros {
            case.operand(self.zeros, &self.packed(&zeros), lay);
        } else {
            case.operand(self.zeros, &zeros, lay);
        }
        Array::from_fn(&shape, |at| {
            let block = [at[0], at[1] / self.size];
            (codes.at(at) - zeros.at(&block)) * scales.at(&block)
        })
    }
}

/// Each block as multiples of its largest magnitude over 127, in the arithmetic of the kernel.
fn rounded(row: &[f64], size: usize) -> Vec<f64> {
    let mut result = Vec::new();
    for block in row.chunks(size) {
        let spacing = block.iter().fold(0.0, |most, x| x.abs().max(most)) as f32 / 127.0;
        for &x in block {
            let byte = (x as f32 * (1.0 / spacing)).round_ties_even();
            result.push(f64::from(byte) * f64::from(spacing));
        }
    }
    result
}

#[test]
fn rows_are_dequantised() {
    for form in FORMS {
        for (dtype, shape, lay) in [(F32, [3, 601], Lay::Dense), (BF16, [2, 5], Lay::Sparse)] {
            let mut case = Case::new();
            let expected = form.add_to(&mut case, dtype, shape, lay);
            let op = DequantizeBlocks {
                format: form.format(),
                length: shape[1] as i64,
                dtype,
            };
            (case.run(op).unwrap()).assert_close(&expected, tolerance(dtype));
        }
    }
}

fn check_product(
    form: Stored,
    activations: Activations,
    dtype: DType,
    sizes: [usize; 3],
    lay: Lay,
) {
    let [rows, depth, columns] = sizes;
    let mut case = Case::new();
    let left = case.random(dtype, &[rows, depth], lay);
    let weights = form.add_to(&mut case, dtype, [columns, depth], lay);
    let bias = case.random(dtype, &[columns], Lay::Dense);
    let residual = case.random(dtype, &[rows, columns], Lay::Dense);

    let mut factors: Vec<_> = (0..rows).map(|row| left.line(&[row, 0], 1)).collect();
    if activations == Activations::Bytes {
        for row in &mut factors {
            *row = rounded(row, form.size);
        }
    }
    let expected = Array::from_fn(&[rows, columns], |at| {
        let column = &weights.values[at[1] * depth..][..depth];
        dot(&factors[at[0]], column) + bias.at(at) + residual.at(at)
    });
    let op = BlockMatMul {
        format: form.format(),
        activations,
        epilogue: Epilogue {
            bias: true,
            residual: true,
            ..Epilogue::default()
        },
    };
    println!("{form:?} {activations:?} {dtype} {sizes:?}");
    (case.run(op).unwrap()).assert_close(&expected, tolerance(dtype));
}

/// Thin and wide, with short blocks, chunks, panels and passes.
const SHAPES: [(DType, [usize; 3], Lay); 7] = [
    (F32, [1, 256, 270], Lay::Dense),
    (F32, [3, 99, 261], Lay::Transposed),
    (F16, [2, 64, 5], Lay::Sparse),
    (F32, [11, 803, 37], Lay::Dense),
    (F16, [50, 40, 17], Lay::Sparse),
    (F32, [146, 33, 3], Lay::Transposed),
    (F32, [4, 0, 3], Lay::Dense),
];

#[test]
fn floats_are_multiplied_by_quantised_rows() {
    for form in FORMS {
        for (dtype, sizes, lay) in SHAPES {
            check_product(form, Activations::Floats, dtype, sizes, lay);
        }
    }
}

#[test]
fn rounded_activations_are_multiplied_as_integers() {
    for form in &FORMS[..4] {
        for (dtype, sizes, lay) in SHAPES {
            check_product(*form, Activations::Bytes, dtype, sizes, lay);
        }
    }
}

/// The product of `rows` rows of `left` and the largest codes, with scales of 1 and zero points of 0.
fn times_largest_codes(rows: usize, left: &[f64]) -> Array {
    let mut case = Case::new();
    let depth = left.len();
    case.operand(
        F32,
        &Array::from_fn(&[rows, depth], |at| left[at[1]]),
        Lay::Dense,
    );
    case.operand(U8, &Array::from_fn(&[2, depth / 2], |_| 255.0), Lay::Dense);
    case.operand(F32, &Array::new(&[2, 1], &[1.0; 2]), Lay::Dense);
    case.operand(F32, &Array::new(&[2, 1], &[0.0; 2]), Lay::Dense);
    let op = BlockMatMul {
        format: stored(Bits::Four, U8, depth, F32).format(),
        activations: Activations::Bytes,
        epilogue: Epilogue::default(),
    };
    case.run(op).unwrap()
}

#[test]
fn integer_sums_are_exact_at_their_largest() {
    for rows in [1, 5] {
        for byte in [127.0, -127.0, 0.0] {
            let sums = times_largest_codes(rows, &[byte; 256]);
            assert_eq!(sums.values, vec![256.0 * 15.0 * byte; 2 * rows]);
        }
    }
}

#[test]
fn rounding_does_not_hide_what_is_not_finite() {
    for rows in [1, 5] {
        for odd in [f64::NAN, f64::INFINITY] {
            let mut left = [1.0; 32];
            left[9] = odd;
            let sums = times_largest_codes(rows, &left);
            assert!(sums.values.iter().all(|sum| !sum.is_finite()), "{sums:?}");
        }
    }
}
