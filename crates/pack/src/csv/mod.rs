//! Problems and layouts in MiniMalloc's CSV format.
//!
//! ```
//! use tenure_pack::{Options, csv::Table, pack};
//!
//! let table = Table::read("id,lower,upper,size\na,0,2,64\nb,1,3,32\n")?;
//! let solution = pack(table.problem(), &Options::default())?;
//! let mut output = Vec::new();
//! table.write(&solution, &mut output)?;
//! assert_eq!(output, b"id,lower,upper,size,offset\na,0,2,64,0\nb,1,3,32,64\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Column | Also named | Meaning |
//! |---|---|---|
//! | `id` | `buffer`, `buffer_id` | Unique text |
//! | `lower` | `begin`, `start` | The first time at which the buffer is alive |
//! | `upper` | | The first time at which it is dead |
//! | `end` | | Instead of `upper`: the last time at which it is alive. Gaps then include their ends too |
//! | `size` | | Bytes |
//! | `alignment` | | Optional |
//! | `offset` | | Optional: pins the buffer |
//! | `gaps` | | Optional: spans `lo-hi` without bytes. `lo-hi@from:to` keeps the bytes from `from` up to `to` |
//!
//! Other columns are carried along.

mod cell;
mod error;
mod header;
mod rows;

pub use error::{CsvError, CsvFault};

use std::collections::HashMap;
use std::io;

use crate::{Buffer, Holding, Problem, Solution};
use header::Header;
use rows::Rows;

/// A problem, and the rows that it was read from.
#[derive(Clone, Debug)]
pub struct Table {
    problem: Problem,
    header: Header,
    rows: Rows,
}

impl Table {
    /// Reads a problem. Cells may be separated by commas, semicolons, tabs or bars. Lines above
    /// the header, empty rows, spaces around cells and the case of column names are ignored.
    ///
    /// # Errors
    ///
    /// If there is no header, a cell is malformed or an id is repeated. Faults such as a reversed
    /// lifetime are found by [`pack`](crate::pack); [`name`](Self::name) tells their lines.
    pub fn read(text: &str) -> Result<Self, CsvError> {
        let (header, body) = Header::find(text)?;
        let rows = Rows::read(body, &header)?;
        let mut buffers = Vec::with_capacity(rows.len());
        let mut seen = HashMap::with_capacity(rows.len());
        for row in 0..rows.len() {
            let at_line = |fault| CsvError {
                line: rows.line(row),
                fault,
            };
            buffers.push(
                header
                    .buffer(|column| rows.cell(row, column))
                    .map_err(at_line)?,
            );
            let id = rows.cell(row, header.id);
            if let Some(first) = seen.insert(id, row) {
                return Err(at_line(CsvFault::DuplicateId {
                    id: id.into(),
                    first_line: rows.line(first),
                }));
            }
        }
        let table = Self {
            problem: Problem::new(buffers),
            header,
            rows,
        };
        table.refuse_totals()?;
        Ok(table)
    }

    /// A spreadsheet's row of sums would otherwise pass for one more buffer.
    fn refuse_totals(&self) -> Result<(), CsvError> {
        let [others @ .., last] = self.problem.buffers.as_slice() else {
            return Ok(());
        };
        let id = self.id(others.len());
        let is_named_so = matches!(
            id.trim_end_matches(':').to_lowercase().as_str(),
            "total" | "totals" | "grand total"
        );
        let is_sum = others.len() > 1
            && others
                .iter()
                .map(|buffer| u128::from(buffer.size))
                .sum::<u128>()
                == last.size.into();
        if is_named_so && is_sum {
            return Err(CsvError {
                line: self.rows.line(others.len()),
                fault: CsvFault::TotalRow { id: id.into() },
            });
        }
        Ok(())
    }

    /// The problem: one buffer for each row.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The id of a buffer.
    ///
    /// # Panics
    ///
    /// If there is no such buffer.
    pub fn id(&self, buffer: usize) -> &str {
        self.rows.cell(buffer, self.header.id)
    }

    /// The id and line of a buffer, for [`PackError::describe`](crate::PackError::describe).
    ///
    /// # Panics
    ///
    /// If there is no such buffer.
    pub fn name(&self, buffer: usize) -> String {
        format!(
            "`{}` (line {})",
            self.id(buffer).escape_debug(),
            self.rows.line(buffer)
        )
    }

    /// Writes the rows again, separated by commas, with the offsets of `solution`.
    ///
    /// # Errors
    ///
    /// If `output` fails, or `solution` does not have one placement for each row.
    pub fn write(&self, solution: &Solution, output: impl io::Write) -> io::Result<()> {
        if solution.placements.len() != self.rows.len() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the solution is for another problem",
            ));
        }
        let names = &self.header.names;
        let offset_column = self.header.offset.unwrap_or(names.len());
        let columns = 0..names.len().max(offset_column + 1);
        let mut writer = csv::Writer::from_writer(output);
        cell::write_row(
            &mut writer,
            columns
                .clone()
                .map(|column| names.get(column).map_or("offset", String::as_str)),
        )?;
        for (row, placement) in solution.placements.iter().enumerate() {
            let offset = placement.offset.to_string();
            let cells = columns.clone().map(|column| {
                if column == offset_column {
                    &offset
                } else {
                    self.rows.cell(row, column)
                }
            });
            cell::write_row(&mut writer, cells)?;
        }
        writer.flush()
    }
}

/// Writes buffers with their ids, which should be unique. Optional columns appear only if needed.
///
/// # Errors
///
/// If `output` fails.
pub fn write_problem<'a>(
    buffers: impl Iterator<Item = (&'a str, &'a Buffer)> + Clone,
    output: impl io::Write,
) -> io::Result<()> {
    let any = |needs: fn(&Buffer) -> bool| buffers.clone().any(|(_, buffer)| needs(buffer));
    let shown = [
        true,
        true,
        true,
        true,
        any(|buffer| buffer.alignment != 1),
        any(|buffer| !buffer.gaps.is_empty() || !buffer.partial_gaps.is_empty()),
        any(|buffer| buffer.pin.is_some()),
    ];
    let mut writer = csv::Writer::from_writer(output);
    let mut write = |cells: [&str; 7]| {
        cell::write_row(
            &mut writer,
            cells
                .into_iter()
                .zip(shown)
                .filter_map(|(cell, shown)| shown.then_some(cell)),
        )
    };
    write([
        "id",
        "lower",
        "upper",
        "size",
        "alignment",
        "gaps",
        "offset",
    ])?;
    for (id, buffer) in buffers {
        let [lower, upper, size, alignment] =
            [buffer.lower, buffer.upper, buffer.size, buffer.alignment]
                .map(|number| number.to_string());
        let mut gaps: Vec<String> = buffer
            .gaps
            .iter()
            .map(|gap| format!("{}-{}", gap.start, gap.end))
            .collect();
        for Holding { time, bytes } in &buffer.partial_gaps {
            gaps.push(format!(
                "{}-{}@{}:{}",
                time.start, time.end, bytes.start, bytes.end
            ));
        }
        let pin = buffer
            .pin
            .map(|offset| offset.to_string())
            .unwrap_or_default();
        write([id, &lower, &upper, &size, &alignment, &gaps.join(" "), &pin])?;
    }
    writer.flush()
}
