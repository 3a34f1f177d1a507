//! Finds the header, and reads rows by it.

use super::{CsvError, CsvFault, cell, rows};
use crate::{Buffer, Holding};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for in this many lines that are not blank.
const SEARCHED_LINES: usize = 100;

/// The names of each required column, the usual one first.
const ID: &[&str] = &["id", "buffer", "buffer_id"];
const LOWER: &[&str] = &["lower", "begin", "start"];
const UPPER: &[&str] = &["upper", "end"];
const SIZE: &[&str] = &["size"];

/// Which column is which.
#[derive(Clone, Debug)]
pub(super) struct Header {
    pub line: u64,
    pub delimiter: u8,
    /// Lower case for the columns that we know, and as written for the others.
    pub names: Vec<String>,
    pub id: usize,
    pub offset: Option<usize>,
    lower: usize,
    upper: usize,
    size: usize,
    alignment: Option<usize>,
    gaps: Option<usize>,
}

impl Header {
    /// Returns the first line that names every required column, and the text after it.
    pub fn find(text: &str) -> Result<(Self, &str), CsvError> {
        let mut nearest = (1, missing_columns(&[]));
        let lines = (1..)
            .zip(rows::lines(text))
            .filter(|(_, (line, _))| !line.trim().is_empty());
        for (line, (content, body)) in lines.take(SEARCHED_LINES) {
            for delimiter in DELIMITERS {
                let record = rows::reader(content, delimiter)
                    .into_records()
                    .flatten()
                    .next()
                    .unwrap_or_default();
                let names: Vec<String> = record
                    .iter()
                    .map(|name| cell::read(name).to_owned())
                    .collect();
                let missing = missing_columns(&names);
                if missing.is_empty() {
                    return Ok((
                        Self::new(line, delimiter, names)
                            .map_err(|fault| CsvError { line, fault })?,
                        body,
                    ));
                } else if missing.len() < nearest.1.len() {
                    nearest = (line, missing);
                }
            }
        }
        Err(CsvError {
            line: nearest.0,
            fault: CsvFault::MissingColumns { missing: nearest.1 },
        })
    }

    fn new(line: u64, delimiter: u8, mut names: Vec<String>) -> Result<Self, CsvFault> {
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let mut claim = |aliases: &[&str]| match *columns(&names, aliases).collect::<Vec<_>>() {
            [] => Ok(None),
            [column] => {
                names[column] = normalize(&names[column]);
                Ok(Some(column))
            }
            [first, second, ..] => Err(CsvFault::RepeatedColumn {
                first: names[first].clone(),
                second: names[second].clone(),
            }),
        };
        let (offset, alignment, gaps) = (
            claim(&["offset"])?,
            claim(&["alignment"])?,
            claim(&["gaps"])?,
        );
        let mut require = |aliases: &[&'static str]| {
            claim(aliases)?.ok_or(CsvFault::MissingColumns {
                missing: vec![aliases[0]],
            })
        };
        let (id, lower, upper, size) = (
            require(ID)?,
            require(LOWER)?,
            require(UPPER)?,
            require(SIZE)?,
        );
        Ok(Self {
            line,
            delimiter,
            names,
            id,
            offset,
            lower,
            upper,
            size,
            alignment,
            gaps,
        })
    }

    /// What to add to an upper end to make it exclusive.
    fn inclusive(&self) -> u64 {
        u64::from(self.names[self.upper] == "end")
    }

    pub fn buffer<'a>(&self, cell: impl Fn(usize) -> &'a str) -> Result<Buffer, CsvFault> {
        if cell(self.id).is_empty() {
            return Err(CsvFault::Empty {
                column: self.names[self.id].clone(),
            });
        }
        let number = |column: usize| cell::number(&self.names[column], cell(column));
        let optional = |column: Option<usize>| {
            column
                .filter(|&column| !cell(column).is_empty())
                .map(number)
                .transpose()
        };
        let (lower, end) = (number(self.lower)?, number(self.upper)?);
        if self.inclusive() == 1 && end < lower {
            return Err(CsvFault::ReversedEnd { lower, end });
        }
        let upper = end
            .checked_add(self.inclusive())
            .ok_or_else(|| CsvFault::Overflow {
                column: "end".into(),
                text: format!("{end} + 1"),
            })?;
        let mut buffer = Buffer::new(lower..upper, number(self.size)?);
        buffer.alignment = optional(self.alignment)?.unwrap_or(1);
        buffer.pin = optional(self.offset)?;
        let mut partial_gaps = Vec::new();
        for text in self.gaps.map_or("", &cell).split_whitespace() {
            let gap = self
                .gap(text, &buffer)
                .ok_or_else(|| CsvFault::BadGap { text: text.into() })?;
            if gap.time.is_empty() || gap.bytes == (0..buffer.size) {
                continue;
            }
            if gap.bytes.is_empty() {
                buffer.gaps.push(gap.time);
            } else {
                partial_gaps.push(gap);
            }
        }
        buffer.partial_gaps = partial_gaps.into();
        Ok(buffer)
    }

    /// The time of a gap, and the bytes that it keeps.
    fn gap(&self, text: &str, buffer: &Buffer) -> Option<Holding> {
        let pair = |text: &str, separator| {
            let (low, high) = text.split_once(separator)?;
            Some((low.parse::<u64>().ok()?, high.parse::<u64>().ok()?))
                .filter(|(low, high)| low <= high)
        };
        let (span, window) = text.split_once('@').unwrap_or((text, "0:0"));
        let ((start, end), (from, to)) = (pair(span, '-')?, pair(window, ':')?);
        let end = end.checked_add(self.inclusive())?;
        let is_inside = buffer.lower <= start && end <= buffer.upper && to <= buffer.size;
        is_inside.then_some(Holding {
            time: start..end,
            bytes: from..to,
        })
    }
}

fn normalize(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

fn columns(names: &[String], aliases: &[&str]) -> impl Iterator<Item = usize> {
    (0..names.len()).filter(|&column| aliases.contains(&normalize(&names[column]).as_str()))
}

fn missing_columns(names: &[String]) -> Vec<&'static str> {
    let missing = [ID, LOWER, UPPER, SIZE]
        .into_iter()
        .filter(|aliases| columns(names, aliases).next().is_none());
    missing.map(|aliases| aliases[0]).collect()
}
