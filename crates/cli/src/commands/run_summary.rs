//! One line on each result of a run: all elements of a small tensor, or the range and the mean of a large one.

use anyhow::Result;
use serde::Serialize;
use tenure_runtime::DType;

use crate::results::Results;

const SHOWN_ELEMENTS: usize = 8;
const SHOWN_CHARACTERS: usize = 200;

#[derive(Serialize)]
pub(super) struct Described {
    pub name: String,
    #[serde(rename = "type")]
    pub tensor: String,
    pub summary: String,
}

#[derive(Default)]
pub(super) struct Summaries {
    described: Vec<Described>,
    /// Of the last that is described, while its elements may still come.
    tally: Option<Tally>,
}

impl Summaries {
    pub fn finish(mut self) -> Vec<Described> {
        self.close();
        self.described
    }

    fn push(&mut self, name: &str, dtype: DType, shape: &[usize], summary: String) {
        self.close();
        self.described.push(Described {
            name: name.into(),
            tensor: format!("{dtype}{shape:?}"),
            summary,
        });
    }

    fn close(&mut self) {
        if let (Some(tally), Some(last)) = (self.tally.take(), self.described.last_mut()) {
            last.summary = tally.summary();
        }
    }
}

impl Results for Summaries {
    fn begin(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<()> {
        self.push(name, dtype, shape, String::new());
        self.tally = Some(Tally::new(dtype));
        Ok(())
    }

    fn extend(&mut self, elements: &[u8]) -> Result<()> {
        if let Some(tally) = &mut self.tally {
            for element in elements.chunks(tally.dtype.bytes()) {
                tally.add(element);
            }
        }
        Ok(())
    }

    fn add_strings(&mut self, name: &str, shape: &[usize], strings: &[String]) -> Result<()> {
        let shown: Vec<_> = strings
            .iter()
            .take(SHOWN_ELEMENTS)
            .map(|text| quoted(text))
            .collect();
        let rest = if strings.len() > SHOWN_ELEMENTS {
            " and more"
        } else {
            ""
        };
        self.push(
            name,
            DType::String,
            shape,
            format!("[{}]{rest}", shown.join(", ")),
        );
        Ok(())
    }
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// What has been seen of a tensor of numbers or bools.
struct Tally {
    dtype: DType,
    first: Vec<String>,
    count: usize,
    nans: usize,
    sum: f64,
    least: f64,
    most: f64,
    /// The least and the most of an integer type, whose digits a float would lose.
    exact: Option<(i128, i128)>,
}

impl Tally {
    fn new(dtype: DType) -> Self {
        Self {
            dtype,
            first: Vec::new(),
            count: 0,
            nans: 0,
            sum: 0.0,
            least: f64::NAN,
            most: f64::NAN,
            exact: None,
        }
    }

    fn add(&mut self, element: &[u8]) {
        let integer = match self.dtype {
            DType::U64 => element
                .try_into()
                .ok()
                .map(|bytes| u64::from_le_bytes(bytes).into()),
            _ => self.dtype.read_integer(element).map(i128::from),
        };
        let number = match integer {
            Some(integer) => integer as f64,
            None => self.dtype.read_float(element).unwrap_or(f64::NAN),
        };
        self.count += 1;
        if self.count <= SHOWN_ELEMENTS {
            self.first.push(match integer {
                Some(integer) => integer.to_string(),
                None => (number as f32).to_string(),
            });
        }
        if let Some(integer) = integer {
            let (least, most) = self.exact.get_or_insert((integer, integer));
            *least = integer.min(*least);
            *most = integer.max(*most);
        }
        if number.is_nan() {
            self.nans += 1;
        } else {
            self.sum += number;
            self.least = self.least.min(number);
            self.most = self.most.max(number);
        }
    }

    fn summary(&self) -> String {
        if self.count <= SHOWN_ELEMENTS {
            return format!("[{}]", self.first.join(", "));
        }
        let range = match self.exact {
            Some((least, most)) => format!("from {least} to {most}"),
            None => format!("from {} to {}", self.least as f32, self.most as f32),
        };
        let mean = (self.sum / (self.count - self.nans) as f64) as f32;
        let nans = if self.nans > 0 {
            format!(", {} NaN", self.nans)
        } else {
            String::new()
        };
        format!("{range}, mean {mean}{nans}")
    }
}
