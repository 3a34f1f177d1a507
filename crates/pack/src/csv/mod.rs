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
mod column;
mod error;
mod header;
mod rows;
mod text;

pub use error::{CsvError, CsvFault};

use std::collections::HashMap;
use std::io;
use std::iter::once;

use crate::{Buffer, Problem, Solution};
use column::Column;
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
            let line = rows.line(row);
            match header.buffer(|column| rows.cell(row, column)) {
                Ok(buffer) => buffers.push(buffer),
                Err(fault) => return Err(CsvError { line, fault }),
            }

            let id = rows.cell(row, header.id);
            if let Some(first) = seen.insert(id, row) {
                let fault = CsvFault::DuplicateId {
                    id: id.into(),
                    first_line: rows.line(first),
                };
                return Err(CsvError { line, fault });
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
        let sum: u128 = others.iter().map(|buffer| u128::from(buffer.size)).sum();
        let is_sum = others.len() > 1 && sum == last.size.into();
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

    /// The text of a buffer's `id` cell, which no other row has.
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
        self.write_with_memories(solution, &[], output)
    }

    /// The cell of a buffer in the column `memory`, if there is that column.
    pub fn memory(&self, buffer: usize) -> Option<&str> {
        Some(self.rows.cell(buffer, self.memory_column()?))
    }

    fn memory_column(&self) -> Option<usize> {
        self.header
            .names
            .iter()
            .position(|name| name.eq_ignore_ascii_case("memory"))
    }

    /// As [`write`](Self::write). If there are `memories`, a column `memory` has the name of each buffer's arena.
    ///
    /// # Errors
    ///
    /// As for `write`.
    pub fn write_with_memories(
        &self,
        solution: &Solution,
        memories: &[&str],
        output: impl io::Write,
    ) -> io::Result<()> {
        if solution.placements.len() != self.rows.len() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the solution is for another problem",
            ));
        }
        let mut names: Vec<&str> = self.header.names.iter().map(String::as_str).collect();
        let mut added = |name| {
            names.push(name);
            names.len() - 1
        };
        let offset_column = self.header.offset.unwrap_or_else(|| added("offset"));
        let memory_column =
            (!memories.is_empty()).then(|| self.memory_column().unwrap_or_else(|| added("memory")));

        let mut writer = csv::Writer::from_writer(output);
        cell::write_row(&mut writer, names.iter().copied())?;
        for (row, placement) in solution.placements.iter().enumerate() {
            let offset = placement.offset.to_string();
            let cells = (0..names.len()).map(|column| {
                if column == offset_column {
                    &offset
                } else if Some(column) == memory_column {
                    memories.get(placement.arena).copied().unwrap_or_default()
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
    let mut columns = vec![Column::Lower, Column::Upper, Column::Size];
    for column in [Column::Alignment, Column::Gaps, Column::Offset] {
        if buffers.clone().any(|(_, buffer)| column.is_needed(buffer)) {
            columns.push(column);
        }
    }

    let mut writer = csv::Writer::from_writer(output);
    let names = columns.iter().map(|column| column.name());
    cell::write_row(&mut writer, once("id").chain(names))?;
    for (id, buffer) in buffers {
        let cells: Vec<String> = columns.iter().map(|column| column.cell(buffer)).collect();
        cell::write_row(
            &mut writer,
            once(id).chain(cells.iter().map(String::as_str)),
        )?;
    }
    writer.flush()
}
