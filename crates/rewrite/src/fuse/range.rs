//! Bounds on the elements of a constant, before any back end has computed it.

use tenure_graph::{Binary, Constant, DType, Op, Term, Unary, Value};

use super::patterns::term;

/// How many nodes deep a constant is followed. Each may have two operands, so this bounds the work.
const MAX_DEPTH: usize = 12;

/// Finite bounds on some numbers, none of which is NaN.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    least: f64,
    most: f64,
}

impl Range {
    /// `None` if `value` is not constant, may not be finite, or is computed in a way that is not followed.
    pub fn of(value: Value<'_>) -> Option<Self> {
        follow(value, MAX_DEPTH)
    }

    /// `None` if there are no numbers, or one is not finite.
    pub fn around(numbers: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut range = Self {
            least: f64::INFINITY,
            most: f64::NEG_INFINITY,
        };
        for number in numbers {
            if !number.is_finite() {
                return None;
            }
            range.least = range.least.min(number);
            range.most = range.most.max(number);
        }
        (range.least <= range.most).then_some(range)
    }

    /// The number, if there is only one.
    pub fn exact(self) -> Option<f64> {
        (self.least == self.most).then_some(self.least)
    }

    /// The largest absolute value.
    pub fn magnitude(self) -> f64 {
        self.least.abs().max(self.most.abs())
    }

    /// The range of `function` in `dtype`, or `None` if that may overflow.
    pub fn binary(self, function: Binary, other: Self, dtype: DType) -> Option<Self> {
        // Each is monotone in each operand, so its extremes lie at the corners.
        let apply: fn(f64, f64) -> f64 = match function {
            Binary::Add => |a, b| a + b,
            Binary::Sub => |a, b| a - b,
            Binary::Mul => |a, b| a * b,
            Binary::Div if other.least > 0.0 || other.most < 0.0 => |a, b| a / b,
            Binary::Pow if self.least > 0.0 => f64::powf,
            Binary::Min => f64::min,
            Binary::Max => f64::max,
            _ => return None,
        };
        let corners = [
            apply(self.least, other.least),
            apply(self.least, other.most),
            apply(self.most, other.least),
            apply(self.most, other.most),
        ];
        Self::around(corners)?.rounded(dtype)
    }

    fn unary(self, function: Unary, dtype: DType) -> Option<Self> {
        match function {
            Unary::Neg => Self::around([-self.least, -self.most]),
            Unary::Sqrt => Self::around([self.least.sqrt(), self.most.sqrt()])?.rounded(dtype),
            Unary::Exp => Self::around([self.least.exp(), self.most.exp()])?.rounded(dtype),
            Unary::Reciprocal => Self::around([1.0])?.binary(Binary::Div, self, dtype),
            _ => None,
        }
    }

    fn rounded(self, dtype: DType) -> Option<Self> {
        let round = |number| dtype.read_float(&dtype.encode(number)[..dtype.bytes()]);
        Self::around([round(self.least)?, round(self.most)?])
    }
}

fn follow(value: Value<'_>, depth: usize) -> Option<Range> {
    if !value.is_constant() {
        return None;
    }
    if let Some(contents) = value.contents() {
        let mut numbers = Vec::new();
        for dim in contents.iter() {
            numbers.push(dim.as_const()? as f64);
        }
        return Range::around(numbers);
    }
    let root = value.root();
    let Some(node) = root.producer() else {
        return of_weight(root);
    };
    let depth = depth.checked_sub(1)?;
    let operand = |index| follow(node.operand(index), depth);
    if let Op::Reshape(_) | Op::Duplicate(_) = node.op() {
        return operand(0);
    }
    match term(node)? {
        Term::Cast(_) => operand(0)?.rounded(root.dtype()),
        Term::Unary(function, _) => operand(0)?.unary(function, root.dtype()),
        Term::Binary(function, ..) => operand(0)?.binary(function, operand(1)?, root.dtype()),
        _ => None,
    }
}

fn of_weight(weight: Value<'_>) -> Option<Range> {
    let Constant::Bytes(data) = weight.weight()? else {
        return None;
    };
    let dtype = weight.dtype();
    let mut ranges = Vec::new();
    data.scan(|chunk| ranges.push(of_bytes(dtype, chunk)))
        .ok()?;
    let ranges: Vec<Range> = ranges.into_iter().collect::<Option<_>>()?;
    Range::around(ranges.iter().flat_map(|range| [range.least, range.most]))
}

fn of_bytes(dtype: DType, bytes: &[u8]) -> Option<Range> {
    if dtype == DType::F32 {
        return of_singles(bytes);
    }
    let elements = bytes.chunks(dtype.bytes());
    Range::around(elements.map(|element| number_in(dtype, element)))
}

/// NaN if elements of this type are not numbers.
fn number_in(dtype: DType, element: &[u8]) -> f64 {
    if let Some(float) = dtype.read_float(element) {
        return float;
    }
    match dtype.read_integer(element) {
        Some(integer) => integer as f64,
        None => f64::NAN,
    }
}

/// As [`Range::around`], in a loop that vectorises, since it reads all the filters of a network.
fn of_singles(bytes: &[u8]) -> Option<Range> {
    const LANES: usize = 16;
    let (elements, _) = bytes.as_chunks();
    let (lines, rest) = elements.as_chunks::<LANES>();
    let first = f32::from_le_bytes(*elements.first()?);
    let mut least = [first; LANES];
    let mut most = [first; LANES];
    // Comparisons pass over a NaN, but it stays in a sum.
    let mut zeros = [0.0_f32; LANES];
    for line in lines {
        for (lane, &element) in line.iter().enumerate() {
            let number = f32::from_le_bytes(element);
            least[lane] = if number < least[lane] {
                number
            } else {
                least[lane]
            };
            most[lane] = if number > most[lane] {
                number
            } else {
                most[lane]
            };
            zeros[lane] += 0.0 * number;
        }
    }
    if zeros.iter().any(|zero| zero.is_nan()) {
        return None;
    }
    let rest = rest.iter().map(|&element| f32::from_le_bytes(element));
    Range::around(least.into_iter().chain(most).chain(rest).map(f64::from))
}
