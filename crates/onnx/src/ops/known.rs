//! Small tensors of floats that shapes and weights determine.
//!
//! The builder tracks only integers, but exporters also compute lengths in floating point, as in `int(h / 2)`.
//! Without this, all that follows from such a length would be sized at run time and left out of the plan.

use tenure_graph::{Binary, Constant, DType, Dim, Node, Op, Term, Unary, Value};

const MAX_ELEMENTS: i64 = 16;
/// The most values that one question may visit.
const MAX_VISITS: usize = 48;
/// The largest numerator or denominator of a factor. Its products with any real length are exact in `f32`.
const MAX_FACTOR: i64 = 256;

#[derive(Clone)]
pub(super) enum Known {
    Number(f64),
    /// A quotient. Unless it is exact, it has been rounded, and only the integers around it can be trusted.
    Ratio {
        above: Dim,
        below: i64,
        is_exact: bool,
    },
}

impl Known {
    /// The elements of `value`, in order.
    pub fn all(value: Value<'_>) -> Option<Vec<Self>> {
        elements(value, &mut { MAX_VISITS })
    }

    /// The one element of `value`.
    pub fn only(value: Value<'_>) -> Option<Self> {
        Self::all(value).filter(|all| all.len() == 1)?.pop()
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    pub fn whole(&self) -> Option<Dim> {
        match self {
            Self::Number(number) => {
                (number.fract() == 0.0 && number.abs() < 1e18).then(|| Dim::from(*number as i64))
            }
            Self::Ratio { above, below, .. } => (*below == 1).then(|| above.clone()),
        }
    }

    /// Rounded toward zero.
    pub fn truncated(&self) -> Option<Dim> {
        match self {
            Self::Number(number) => Self::Number(number.trunc()).whole(),
            Self::Ratio { above, below, .. } => Some(
                above
                    .less(0)
                    .select(above.ceil_div(*below), above.floor_div(*below)),
            ),
        }
    }

    fn integer(dim: Dim) -> Self {
        dim.as_const().map_or(
            Self::Ratio {
                above: dim,
                below: 1,
                is_exact: true,
            },
            |it| Self::Number(it as f64),
        )
    }

    fn fraction(&self) -> Option<(Dim, i64)> {
        match self {
            Self::Number(number) => {
                let mut powers = (0..=MAX_FACTOR.ilog2()).map(|power| 1 << power);
                powers.find_map(|below: i64| {
                    Some((Self::Number(number * below as f64).whole()?, below))
                })
            }
            Self::Ratio {
                above,
                below,
                is_exact,
            } => is_exact.then(|| (above.clone(), *below)),
        }
    }

    fn unary(&self, function: Unary) -> Option<Self> {
        Some(match (self, function) {
            (Self::Number(x), Unary::Floor) => Self::Number(x.floor()),
            (Self::Number(x), Unary::Ceil) => Self::Number(x.ceil()),
            (Self::Number(x), Unary::Sqrt) => Self::Number(x.sqrt()),
            (Self::Number(x), Unary::Reciprocal) => Self::Number(x.recip()),
            (Self::Ratio { above, below, .. }, Unary::Floor) => {
                Self::integer(above.floor_div(*below))
            }
            (Self::Ratio { above, below, .. }, Unary::Ceil) => {
                Self::integer(above.ceil_div(*below))
            }
            (_, Unary::Neg) => self.binary(Binary::Mul, &Self::Number(-1.0))?,
            _ => return None,
        })
    }

    fn binary(&self, function: Binary, other: &Self) -> Option<Self> {
        if let (Self::Number(a), Self::Number(b)) = (self, other) {
            return Some(Self::Number(match function {
                Binary::Add => a + b,
                Binary::Sub => a - b,
                Binary::Mul => a * b,
                Binary::Div => a / b,
                Binary::Pow => a.powf(*b),
                _ => return None,
            }));
        }
        let ((a, m), (b, n)) = (self.fraction()?, other.fraction()?);
        let small = |dim: &Dim| {
            dim.as_const()
                .filter(|factor| (-MAX_FACTOR..=MAX_FACTOR).contains(factor))
        };
        let (above, below) = match function {
            Binary::Add => (a * n + b * m, m * n),
            Binary::Sub => (a * n - b * m, m * n),
            Binary::Mul if small(&a).or(small(&b)).is_some() => (a * b, m * n),
            Binary::Div => (a * n, m * small(&b)?),
            _ => return None,
        };
        (1..=MAX_FACTOR).contains(&below).then(|| Self::Ratio {
            above,
            below,
            is_exact: below.count_ones() == 1,
        })
    }

    fn rounded_to(self, dtype: DType) -> Option<Self> {
        match self {
            Self::Number(number) => dtype
                .read_float(&dtype.encode(number)[..dtype.bytes()])
                .map(Self::Number),
            ratio => matches!(dtype, DType::F32 | DType::F64).then_some(ratio),
        }
    }
}

fn elements(value: Value<'_>, visits: &mut usize) -> Option<Vec<Known>> {
    *visits = visits.checked_sub(1)?;
    let count = value
        .elements()
        .as_const()
        .filter(|&count| count <= MAX_ELEMENTS)? as usize;
    let dtype = value.dtype();
    if !dtype.is_float() {
        return Some(
            value
                .contents()?
                .iter()
                .cloned()
                .map(Known::integer)
                .collect(),
        );
    }
    if !value.is_root() {
        let first = usize::try_from(
            value
                .layout()
                .offset
                .as_const()
                .filter(|_| value.is_dense())?,
        )
        .ok()?;
        return Some(
            elements(value.root(), visits)?
                .get(first..first.checked_add(count)?)?
                .into(),
        );
    }
    if let Some(Constant::Bytes(data)) = value.weight() {
        return data
            .bytes()
            .chunks(dtype.bytes())
            .map(|bytes| dtype.read_float(bytes).map(Known::Number))
            .collect();
    }
    let node = value.producer().filter(|_| value.rank() <= 1)?;
    computed(node, count, visits)?
        .into_iter()
        .map(|element| element.rounded_to(dtype))
        .collect()
}

fn computed(node: Node<'_>, count: usize, visits: &mut usize) -> Option<Vec<Known>> {
    let operands: Vec<_> = node
        .operands()
        .map(|operand| elements(operand, visits))
        .collect::<Option<_>>()?;
    // An operand has as many elements as the result, or one.
    let at =
        |operand: usize, index: usize| operands[operand].get(index).or(operands[operand].first());
    let element = |index| match node.op() {
        Op::Map(map) => match map.0.as_single()? {
            Term::Cast(_) => at(0, index).cloned(),
            Term::Unary(function, _) => at(0, index)?.unary(function),
            Term::Binary(function, ..) => at(0, index)?.binary(function, at(1, index)?),
            _ => None,
        },
        Op::Concat(_) => operands.iter().flatten().nth(index).cloned(),
        Op::Gather(_) if node.operand(0).rank() == 1 => operands[0]
            .get(usize::try_from(at(1, index)?.whole()?.as_const()?).ok()?)
            .cloned(),
        _ => None,
    };
    (0..count).map(element).collect()
}
