//! Formulas with strings or objects in them, an element at a time.

use smallvec::SmallVec;
use tenure_backend::{Allowance, Elements, ElementsMut, Fault, Operands};
use tenure_graph::{Binary, DType, Formula, Step, Term};
use tenure_kernels::{Output, Scalar, Walk};

use crate::arguments::tensor;
use crate::convert;
use crate::items::Items;

/// The most characters of a string that an error quotes.
const MAX_QUOTED: usize = 64;

/// What a step holds.
#[derive(Clone, Debug)]
enum Cell<'a> {
    Number(Scalar),
    /// An operand's string or object.
    Item {
        operand: usize,
        position: isize,
        text: &'a str,
    },
    /// The few characters of a number.
    Spelled(String),
    /// Text of any length, which is charged while it exists.
    Text(String),
}

impl Cell<'_> {
    fn text(&self) -> &str {
        match self {
            Self::Number(_) => "",
            Self::Item { text, .. } => text,
            Self::Spelled(text) | Self::Text(text) => text,
        }
    }

    fn join(parts: &[&str], allowance: &Allowance) -> Result<Self, Fault> {
        let mut text = String::new();
        allowance.write(&mut text, parts)?;
        Ok(Self::Text(text))
    }

    fn duplicate(&self, allowance: &Allowance) -> Result<Self, Fault> {
        match self {
            Self::Text(text) => Self::join(&[text], allowance),
            cell => Ok(cell.clone()),
        }
    }

    fn number(&self) -> &Scalar {
        match self {
            Self::Number(number) => number,
            _ => unreachable!("formulas are well typed"),
        }
    }
}

/// Fills `result`, or `items` if it holds strings or objects.
pub fn run(
    formula: &Formula,
    operands: Operands<'_>,
    result: Output<'_>,
    items: &mut Items<'_>,
) -> Result<(), Fault> {
    let steps = formula.steps();
    let allowance = items.allowance;
    let mut walks = SmallVec::<[Walk; Formula::MAX_STEPS]>::new();
    for index in 0..operands.len() {
        walks.push(tensor(operands.get(index)).broadcast(result.shape, result.order()));
    }

    let mut cells = SmallVec::<[Cell<'_>; Formula::MAX_STEPS]>::new();
    for index in 0..result.shape.iter().product() {
        for step in steps {
            let cell = match step.term {
                Term::Operand(operand) => load(operands, operand, walks[operand].at(index)),
                _ => evaluate(steps, &cells, allowance)?,
            };
            cells.push(cell);
        }

        match (cells.pop().expect("a formula has a step"), &mut items.slots) {
            (Cell::Number(number), _) => {
                let size = result.dtype.bytes();
                number.store(&mut result.bytes[index * size..][..size]);
            }
            (
                Cell::Item {
                    operand, position, ..
                },
                _,
            ) => items.copy(index, operands.get(operand).data, position),
            (Cell::Spelled(text), ElementsMut::Strings(strings)) => {
                allowance.write(&mut strings[index], &[&text])?
            }
            // It is charged already, so it moves, and what it replaces is refunded.
            (Cell::Text(text), ElementsMut::Strings(strings)) => {
                allowance.discard(std::mem::replace(&mut strings[index], text))
            }
            _ => unreachable!("a formula that ends in text has a result of strings"),
        }
        for cell in cells.drain(..) {
            if let Cell::Text(text) = cell {
                allowance.discard(text);
            }
        }
    }
    Ok(())
}

fn load(operands: Operands<'_>, operand: usize, position: isize) -> Cell<'_> {
    let source = operands.get(operand);
    let text = match source.data {
        Elements::Strings(strings) => &strings[position as usize],
        Elements::Objects(_) => "",
        _ => return Cell::Number(Scalar::load(tensor(source).source, position)),
    };
    Cell::Item {
        operand,
        position,
        text,
    }
}

/// Takes the step that follows `cells`.
fn evaluate<'a>(
    steps: &[Step],
    cells: &[Cell<'a>],
    allowance: &Allowance,
) -> Result<Cell<'a>, Fault> {
    let step = steps[cells.len()];
    let is_text = |index: usize| steps[index].dtype == DType::String;
    let number = match step.term {
        Term::Select(condition, a, b) => {
            let is_false = cells[condition].number().as_integer() == Some(0);
            return cells[if is_false { b } else { a }].duplicate(allowance);
        }
        Term::Binary(Binary::Join, a, b) => {
            return Cell::join(&[cells[a].text(), cells[b].text()], allowance);
        }
        Term::Cast(x) if step.dtype == DType::String && is_text(x) => {
            return cells[x].duplicate(allowance);
        }
        Term::Cast(x) if step.dtype == DType::String => {
            return Ok(Cell::Spelled(format(cells[x].number())));
        }
        Term::Cast(x) if is_text(x) => parse(cells[x].text(), step.dtype)?,
        Term::Binary(Binary::Equal, a, b) if is_text(a) => {
            let are_equal = cells[a].text() == cells[b].text();
            Scalar::from_integer(are_equal.into(), tenure_kernels::DType::Bool)
        }
        _ => Scalar::evaluate(convert::step(step), |index| cells[index].number())
            .map_err(convert::fault)?,
    };
    Ok(Cell::Number(number))
}

/// Reads a whole decimal number. One with a fraction or an exponent is cast from `f64`.
fn parse(text: &str, dtype: DType) -> Result<Scalar, Fault> {
    let number = text.trim_ascii();
    let target = convert::dtype(dtype);

    // By way of `f64`, a long integer would lose its last digits.
    if !dtype.is_float() {
        if let Ok(integer) = number.parse::<i64>() {
            return Ok(Scalar::from_integer(integer, target));
        }
        if let Ok(integer) = number.parse::<u64>() {
            return Ok(Scalar::from_integer(integer.cast_signed(), target));
        }
    }
    let integers = i64::MIN as f64..u64::MAX as f64;
    match number.parse::<f64>() {
        Ok(real) if dtype.is_float() || integers.contains(&real) => {
            Ok(Scalar::from_float(real, target))
        }
        _ => Err(Fault::NotANumber {
            text: quoted(text),
            dtype,
        }),
    }
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn format(number: &Scalar) -> String {
    match number.as_integer() {
        Some(integer) => integer.to_string(),
        None => format_real(number.to_float()),
    }
}

/// As C's `%.8g`, with ONNX's names for what is not finite.
fn format_real(value: f64) -> String {
    const DIGITS: i32 = 8;
    if value.is_nan() {
        return "NaN".into();
    }
    if value.is_infinite() {
        return if value > 0.0 { "INF" } else { "-INF" }.into();
    }

    // C chooses the notation by the exponent after rounding.
    let scientific = format!("{value:.*e}", DIGITS as usize - 1);
    let (digits, exponent) = scientific
        .split_once('e')
        .expect("the format has an exponent");
    match exponent.parse().expect("an exponent is an integer") {
        exponent @ -4..DIGITS => {
            trimmed(&format!("{value:.*}", (DIGITS - 1 - exponent) as usize)).to_owned()
        }
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}

/// Without the zeros that end its fraction.
fn trimmed(digits: &str) -> &str {
    if digits.contains('.') {
        digits.trim_end_matches('0').trim_end_matches('.')
    } else {
        digits
    }
}
