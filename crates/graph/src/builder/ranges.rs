//! What the elements of a tensor lie within, as far as the nodes that compute it show.
//!
//! This bounds the numbers that a run reads from data: a count by the size of what is counted, an index by its
//! axis, and anything by a clamp. A range says nothing of NaN, which becomes zero where it is cast to an integer.

use crate::constant::{Constant, Data};
use crate::dim::{Dim, Interval};
use crate::dtype::DType;
use crate::formula::{Binary, Formula, Term, Unary};
use crate::node::Node;
use crate::ops::{Op, Reduction};
use crate::value::Value;

/// The most values that one question may visit.
const MAX_VISITS: usize = 64;

/// Whole numbers up to this are exact in an `f64`.
const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The bounds of each of the `count` elements of an integer or bool tensor.
pub(super) fn element_bounds(value: Value<'_>, count: usize) -> Vec<Interval> {
    if let Some(dims) = value.copied_contents() {
        let bounds = |dim: &Dim| Interval::new(dim.lower_bound(), dim.upper_bound());
        return dims.iter().map(bounds).collect();
    }
    let mut search = Search {
        visits_left: MAX_VISITS,
    };
    let range = search.range(value);
    // The casts saturate, and the extremes stand for no bound.
    vec![Interval::new(range.low as i64, range.high as i64); count]
}

impl<'g> Value<'g> {
    /// The [contents](Value::contents) of the tensor that it is a copy of, as when an expression is
    /// [given a symbol](crate::Builder::symbolize).
    pub fn copied_contents(self) -> Option<&'g [Dim]> {
        let node = self.producer()?;
        match node.op() {
            Op::Duplicate(_) => node.operand(0).contents(),
            _ => None,
        }
    }
}

/// The numbers from `low` to `high`, both included.
#[derive(Clone, Copy)]
struct Range {
    low: f64,
    high: f64,
}

impl Range {
    const ALL: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);
    const ZERO: Self = Self::new(0.0, 0.0);
    const UNIT: Self = Self::new(0.0, 1.0);

    const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    fn point(number: f64) -> Self {
        if number.is_nan() {
            return Self::ALL;
        }
        Self::new(number, number)
    }

    fn of_dim(dim: &Dim) -> Self {
        Self::new(dim.lower_bound() as f64, dim.upper_bound() as f64).whole_within(MAX_EXACT)
    }

    fn of_type(dtype: DType) -> Self {
        match dtype.integer_range() {
            Some((least, most)) => Self::new(least as f64, most as f64).whole_within(MAX_EXACT),
            None => Self::ALL,
        }
    }

    fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    fn maximum(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.max(other.high))
    }

    fn negated(self) -> Self {
        Self::new(-self.high, -self.low)
    }

    /// The results of a function that only rises or only falls in each argument.
    fn corners(self, other: Self, function: fn(f64, f64) -> f64) -> Self {
        let mut range = Self::point(function(self.low, other.low));
        for a in [self.low, self.high] {
            for b in [other.low, other.high] {
                range = range.hull(Self::point(function(a, b)));
            }
        }
        range
    }

    fn times(self, other: Self) -> Self {
        // Zero times infinity is NaN, but times anything below that it is zero.
        self.corners(other, |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b })
    }

    /// Widened until each end is infinite, or a whole number that is nearer to zero than `exact`.
    fn whole_within(self, exact: f64) -> Self {
        let mut low = self.low.floor().min(exact - 1.0);
        if low <= -exact {
            low = f64::NEG_INFINITY;
        }
        let mut high = self.high.ceil().max(1.0 - exact);
        if high >= exact {
            high = f64::INFINITY;
        }
        Self::new(low, high)
    }

    /// The range once results are stored as `dtype`. Rounding passes no number that the type holds exactly, but an
    /// integer that overflows may become anything.
    fn stored_as(self, dtype: DType) -> Self {
        let digits = match dtype {
            DType::BF16 => 8,
            DType::F16 => 11,
            DType::F32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        };
        let whole = self.whole_within((1_u64 << digits) as f64);
        let all = Self::of_type(dtype);
        let is_finite = whole.low.is_finite() && whole.high.is_finite();
        let fits = is_finite && all.low <= whole.low && whole.high <= all.high;
        if fits || dtype.is_float() { whole } else { all }
    }

    fn cast(self, from: DType, to: DType) -> Self {
        if !from.is_float() && to == DType::I64 && from != DType::U64 {
            return self;
        }
        if !from.is_float() || to.is_float() {
            return self.stored_as(to);
        }
        let with_nan = self.hull(Self::ZERO);
        if to == DType::I64 {
            // This cast saturates.
            return with_nan.whole_within(MAX_EXACT);
        }
        with_nan.stored_as(to)
    }
}

/// A walk from a value back through the nodes that it comes from.
struct Search {
    visits_left: usize,
}

impl Search {
    fn range(&mut self, value: Value<'_>) -> Range {
        let all = Range::of_type(value.dtype());
        if self.visits_left == 0 || value.dtype() == DType::Bool {
            return all;
        }
        self.visits_left -= 1;

        let root = value.root();
        let found = if let Some(contents) = value.contents() {
            contents.iter().map(Range::of_dim).reduce(Range::hull)
        } else if let Some(Constant::Bytes(data)) = root.weight() {
            floats(data, root.dtype())
        } else {
            root.producer().and_then(|node| self.result(node))
        };
        found.unwrap_or(all)
    }

    fn result(&mut self, node: Node<'_>) -> Option<Range> {
        match node.op() {
            Op::Map(map) => {
                let operands: Vec<_> = node.operands().map(|it| self.range(it)).collect();
                formula(&map.0, &operands)
            }
            Op::Reshape(_) | Op::Duplicate(_) | Op::Gather(_) | Op::GatherNd(_) => {
                Some(self.range(node.operand(0)))
            }
            Op::Concat(_) => node.operands().map(|it| self.range(it)).reduce(Range::hull),
            Op::Iota(iota) => Some(up_to(&(&iota.length - 1))),
            Op::TopK(_) => Some(up_to(&(node.operand(0).shape().last()? - 1))),
            Op::NonZero(_) => {
                let shape = node.operand(0).shape();
                let axes = shape.iter().map(|length| up_to(&(length - 1)));
                axes.reduce(Range::hull)
            }
            Op::CumSum(sum) => self.sums(node, &node.operand(0).dim(sum.axis)),
            Op::Reduce(reduce) => self.reduced(node, reduce.reduction),
            _ => None,
        }
    }

    fn reduced(&mut self, node: Node<'_>, reduction: Reduction) -> Option<Range> {
        let x = node.operand(0);
        let mut group = Dim::ONE;
        for (length, kept) in x.shape().iter().zip(node.result(0).shape()) {
            if *length != kept {
                group = group * length;
            }
        }
        match reduction {
            Reduction::Count => Some(up_to(&group)),
            Reduction::Sum => self.sums(node, &group),
            Reduction::Min | Reduction::Max if group.lower_bound() > 0 => Some(self.range(x)),
            // The extreme of no elements is the opposite end of the type.
            Reduction::Max => Some(Range::new(
                Range::of_type(x.dtype()).low,
                self.range(x).high,
            )),
            Reduction::Min => Some(Range::new(
                self.range(x).low,
                Range::of_type(x.dtype()).high,
            )),
            Reduction::Mean | Reduction::Product => None,
        }
    }

    /// Sums of at most `count` elements of the node's operand.
    fn sums(&mut self, node: Node<'_>, count: &Dim) -> Option<Range> {
        let x = node.operand(0);
        let terms = self.range(x).whole_within(MAX_EXACT);
        Some(terms.times(up_to(count)).stored_as(x.dtype()))
    }
}

fn up_to(most: &Dim) -> Range {
    Range::new(0.0, Range::of_dim(most).high.max(0.0))
}

/// `None` unless the weight is small, and holds floats.
fn floats(data: &Data, dtype: DType) -> Option<Range> {
    if !dtype.is_float() || data.len() > Data::SMALL_BYTES {
        return None;
    }
    let elements = data.bytes().chunks(dtype.bytes());
    let numbers = elements.filter_map(|bytes| dtype.read_float(bytes));
    numbers.map(Range::point).reduce(Range::hull)
}

fn formula(formula: &Formula, operands: &[Range]) -> Option<Range> {
    let steps = formula.steps();
    let mut results: Vec<Range> = Vec::new();
    for step in steps {
        let dtype = step.dtype;
        let range = match step.term {
            _ if dtype == DType::Bool => Range::UNIT,
            Term::Operand(index) => operands[index],
            Term::Literal(number) => Range::point(number),
            Term::Select(_, a, b) => results[a].hull(results[b]),
            Term::Cast(x) => results[x].cast(steps[x].dtype, dtype),
            Term::Unary(function, x) => unary(function, results[x], dtype),
            Term::Binary(function, a, b) => binary(function, results[a], results[b], dtype),
        };
        results.push(range);
    }
    results.pop()
}

fn unary(function: Unary, x: Range, dtype: DType) -> Range {
    let exact = match function {
        Unary::Relu => return x.maximum(Range::ZERO),
        Unary::Neg => x.negated(),
        Unary::Abs => x.maximum(x.negated()).maximum(Range::ZERO),
        // Storing widens a range to whole numbers.
        Unary::Ceil | Unary::Floor | Unary::Round => x,
        Unary::Sigmoid => Range::UNIT,
        Unary::Tanh => Range::new(-1.0, 1.0),
        Unary::Exp | Unary::Sqrt => Range::new(0.0, f64::INFINITY),
        _ => Range::ALL,
    };
    exact.stored_as(dtype)
}

fn binary(function: Binary, a: Range, b: Range, dtype: DType) -> Range {
    let exact = match function {
        Binary::Min => return a.corners(b, f64::min),
        Binary::Max => return a.maximum(b),
        Binary::Add => a.corners(b, |a, b| a + b),
        Binary::Sub => a.corners(b, |a, b| a - b),
        Binary::Mul => a.times(b),
        Binary::Div if b.low > 0.0 => a.corners(b, |a, b| a / b),
        _ => Range::ALL,
    };
    exact.stored_as(dtype)
}
