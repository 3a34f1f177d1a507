//! Finds the header, and reads rows by it.

use std::ops::Range;

use super::error::{CsvError, CsvFault};
use super::{cell, text};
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
        // If no line will do, the error is about the one that came nearest.
        let mut nearest_line = 1;
        let mut nearest_missing = missing_columns(&[]);
        let lines = (1..)
            .zip(text::lines(text))
            .filter(|(_, (line, _))| !line.trim().is_empty());
        for (line, (content, body)) in lines.take(SEARCHED_LINES) {
            for delimiter in DELIMITERS {
                let record = text::reader(content, delimiter)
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
                    let header = Self::new(line, delimiter, names)
                        .map_err(|fault| CsvError { line, fault })?;
                    return Ok((header, body));
                }
                if missing.len() < nearest_missing.len() {
                    nearest_line = line;
                    nearest_missing = missing;
                }
            }
        }
        Err(CsvError {
            line: nearest_line,
            fault: CsvFault::MissingColumns {
                missing: nearest_missing,
            },
        })
    }

    fn new(line: u64, delimiter: u8, mut names: Vec<String>) -> Result<Self, CsvFault> {
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let offset = claim(&mut names, &["offset"])?;
        let alignment = claim(&mut names, &["alignment"])?;
        let gaps = claim(&mut names, &["gaps"])?;
        let id = require(&mut names, ID)?;
        let lower = require(&mut names, LOWER)?;
        let upper = require(&mut names, UPPER)?;
        let size = require(&mut names, SIZE)?;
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
        let optional = |column: Option<usize>| match column {
            Some(column) if !cell(column).is_empty() => number(column).map(Some),
            _ => Ok(None),
        };

        let lower = number(self.lower)?;
        let end = number(self.upper)?;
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
        let (time, bytes) = text.split_once('@').unwrap_or((text, "0:0"));
        let mut time = range(time, '-')?;
        let bytes = range(bytes, ':')?;
        time.end = time.end.checked_add(self.inclusive())?;
        let is_inside =
            buffer.lower <= time.start && time.end <= buffer.upper && bytes.end <= buffer.size;
        is_inside.then_some(Holding { time, bytes })
    }
}

/// Two numbers around `separator`, unless they are reversed.
fn range(text: &str, separator: char) -> Option<Range<u64>> {
    let (start, end) = text.split_once(separator)?;
    let start = start.parse().ok()?;
    let end = end.parse().ok()?;
    (start <= end).then_some(start..end)
}

/// Finds the column with one of `aliases`, and normalizes its name. Fails if there are two.
fn claim(names: &mut [String], aliases: &[&str]) -> Result<Option<usize>, CsvFault> {
    let found: Vec<usize> = columns(names, aliases).collect();
    match found[..] {
        [] => Ok(None),
        [column] => {
            names[column] = normalize(&names[column]);
            Ok(Some(column))
        }
        [first, second, ..] => Err(CsvFault::RepeatedColumn {
            first: names[first].clone(),
            second: names[second].clone(),
        }),
    }
}

fn require(names: &mut [String], aliases: &[&'static str]) -> Result<usize, CsvFault> {
    claim(names, aliases)?.ok_or(CsvFault::MissingColumns {
        missing: vec![aliases[0]],
    })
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
