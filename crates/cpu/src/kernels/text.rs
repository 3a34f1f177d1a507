//! Formulas with strings or objects in them, an element at a time.

use tenure_backend::{Allowance, Elements};
use tenure_graph::{Binary, DType, Formula, Step, Term};

use super::map::{Readers, add_readers, widen};
use crate::call::Call;
use crate::lanes::{Lane, cast, with_lane};
use crate::machine::{lane_bytes, take};
use crate::tensor::elements;
use crate::{Fault, Outcome};

/// The most characters of a string that an error quotes.
const MAX_QUOTED: usize = 64;

/// What a step holds.
#[derive(Debug)]
enum Cell<'a> {
    /// The bits of a lane.
    Lane(u64),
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
            Self::Lane(_) => "",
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
        match *self {
            Self::Lane(bits) => Ok(Self::Lane(bits)),
            Self::Item {
                operand,
                position,
                text,
            } => Ok(Self::Item {
                operand,
                position,
                text,
            }),
            Self::Spelled(ref text) => Ok(Self::Spelled(text.clone())),
            Self::Text(ref text) => Self::join(&[text], allowance),
        }
    }

    fn lane(&self, dtype: DType) -> &[u8] {
        if let Self::Lane(bits) = self {
            &bytemuck::bytes_of(bits)[..lane_bytes(dtype)]
        } else {
            &[]
        }
    }

    fn with_lane(dtype: DType, fill: impl FnOnce(&mut [u8]) -> Outcome) -> Result<Self, Fault> {
        let mut bits = 0_u64;
        fill(&mut bytemuck::bytes_of_mut(&mut bits)[..lane_bytes(dtype)])?;
        Ok(Self::Lane(bits))
    }
}

pub fn run(formula: &Formula, mut call: Call<'_>) -> Outcome {
    let (steps, dtype, mut readers) = (formula.steps(), call.result.dtype, Readers::new());
    add_readers(&call, &mut readers);
    let allowance = call.result.allowance;
    let mut cells = smallvec::SmallVec::<[Cell<'_>; Formula::MAX_STEPS]>::new();
    for index in 0..call.result.shape.iter().product() {
        for step in steps {
            let Term::Operand(operand) = step.term else {
                cells.push(evaluate(steps, &cells, allowance)?);
                continue;
            };
            let (tensor, position) = (
                call.operands.tensor(operand),
                readers[operand].walk.at(index),
            );
            cells.push(if step.dtype.is_plain() {
                Cell::with_lane(step.dtype, |lane| {
                    Ok(_ = widen(tensor.source, position, lane))
                })?
            } else {
                let text = if let Elements::Strings(strings) = tensor.data {
                    &strings[position as usize]
                } else {
                    ""
                };
                Cell::Item {
                    operand,
                    position,
                    text,
                }
            });
        }
        match cells.pop().expect("a formula has a step") {
            Cell::Spelled(text) => allowance.write(&mut call.result.strings[index], &[&text])?,
            Cell::Text(text) => {
                allowance.discard(std::mem::replace(&mut call.result.strings[index], text))
            }
            Cell::Item {
                operand, position, ..
            } => call
                .result
                .clone_item(index, &call.operands.tensor(operand), position),
            cell => {
                let out = &mut call.result.bytes[index * dtype.bytes()..][..dtype.bytes()];
                with_lane!(dtype, L => L::narrow(dtype, elements(cell.lane(dtype)), out));
            }
        }
        for cell in cells.drain(..) {
            if let Cell::Text(text) = cell {
                allowance.discard(text);
            }
        }
    }
    Ok(())
}

/// Takes the step that follows `cells`.
fn evaluate<'a>(
    steps: &[Step],
    cells: &[Cell<'a>],
    allowance: &Allowance,
) -> Result<Cell<'a>, Fault> {
    let (Step { term, dtype }, is_text) = (steps[cells.len()], |step: usize| {
        steps[step].dtype == DType::String
    });
    Ok(match term {
        Term::Select(condition, a, b) => cells[if matches!(cells[condition], Cell::Lane(0)) {
            b
        } else {
            a
        }]
        .duplicate(allowance)?,
        Term::Binary(Binary::Join, a, b) => {
            Cell::join(&[cells[a].text(), cells[b].text()], allowance)?
        }
        Term::Binary(Binary::Equal, a, b) if is_text(a) => {
            Cell::Lane((cells[a].text() == cells[b].text()).into())
        }
        Term::Cast(x) if is_text(x) && dtype == DType::String => cells[x].duplicate(allowance)?,
        Term::Cast(x) if is_text(x) => {
            Cell::with_lane(dtype, |lane| parse(cells[x].text(), dtype, lane))?
        }
        Term::Cast(x) if dtype == DType::String => {
            Cell::Spelled(format(steps[x].dtype, cells[x].lane(steps[x].dtype)))
        }
        _ => Cell::with_lane(dtype, |lane| {
            take(
                steps,
                cells.len(),
                |step| cells[step].lane(steps[step].dtype),
                lane,
            )
        })?,
    })
}

/// Reads a whole decimal number. One with a fraction or an exponent is cast from `f64`.
fn parse(text: &str, dtype: DType, lane: &mut [u8]) -> Outcome {
    let number = text.trim_ascii();
    let integer = number
        .parse::<i64>()
        .or_else(|_| number.parse::<u64>().map(u64::cast_signed));
    let fits = |real: &f64| dtype.is_float() || (i64::MIN as f64..u64::MAX as f64).contains(real);
    match (integer, number.parse::<f64>().ok().filter(fits)) {
        (Ok(integer), _) if !dtype.is_float() => {
            cast(DType::I64, bytemuck::bytes_of(&integer), dtype, lane)
        }
        (_, Some(real)) => cast(DType::F64, bytemuck::bytes_of(&real), dtype, lane),
        _ => {
            return Err(Fault::NotANumber {
                text: quoted(text),
                dtype,
            });
        }
    }
    Ok(())
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn format(dtype: DType, lane: &[u8]) -> String {
    match dtype {
        DType::U64 => elements::<u64>(lane)[0].to_string(),
        DType::F64 => format_real(elements(lane)[0]),
        _ if dtype.is_float() => format_real(elements::<f32>(lane)[0].into()),
        _ => elements::<i64>(lane)[0].to_string(),
    }
}

/// As C's `%.8g`, with ONNX's names for what is not finite.
fn format_real(value: f64) -> String {
    const DIGITS: i32 = 8;
    if !value.is_finite() {
        return if value.is_nan() {
            "NaN"
        } else if value > 0.0 {
            "INF"
        } else {
            "-INF"
        }
        .into();
    }
    let trimmed = |digits: &str| {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            digits
        }
        .to_owned()
    };
    let scientific = format!("{value:.*e}", DIGITS as usize - 1);
    let (digits, exponent) = scientific
        .split_once('e')
        .expect("the format has an exponent");
    match exponent.parse().expect("an exponent is an integer") {
        exponent @ -4..DIGITS => trimmed(&format!("{value:.*}", (DIGITS - 1 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}
