//! The cells under the header.

use super::cell;
use super::error::{CsvError, CsvFault};
use super::header::Header;
use super::text::{lines, reader};

/// Every row that is not empty, with all cells in one string.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    text: String,
    /// Where each cell begins in `text`, and where the last ends.
    cell_starts: Vec<usize>,
    /// Each row's first cell, and the end of the last.
    row_starts: Vec<usize>,
    lines: Vec<u64>,
}

impl Rows {
    /// Reads `body`, which follows the header's line.
    pub fn read(body: &str, header: &Header) -> Result<Self, CsvError> {
        let mut rows = Self {
            text: String::new(),
            cell_starts: vec![0],
            row_starts: vec![0],
            lines: Vec::new(),
        };
        let mut reader = reader(body, header.delimiter);
        let mut record = csv::StringRecord::new();
        let mut line = header.line + 1;
        let mut counted = 0;
        loop {
            // The parser's own line numbers miss the empty lines that it skips.
            let rest = body[reader.position().byte() as usize..].trim_start_matches(['\r', '\n']);
            line += lines(&body[counted..body.len() - rest.len()]).count() as u64;
            counted = body.len() - rest.len();
            match reader.read_record(&mut record) {
                Ok(true) => {}
                Ok(false) => return Ok(rows),
                Err(error) => {
                    let fault = CsvFault::Syntax(error.to_string());
                    return Err(CsvError { line, fault });
                }
            }

            // Spreadsheets pad rows with empty cells, which do not count.
            let cells = (0..record.len())
                .rfind(|&column| !cell::read(&record[column]).is_empty())
                .map_or(0, |last| last + 1);
            if cells > header.names.len() {
                return Err(CsvError {
                    line,
                    fault: CsvFault::ExtraCells {
                        cells,
                        columns: header.names.len(),
                    },
                });
            } else if cells > 0 {
                rows.push(line, record.iter().take(cells).map(cell::read));
            }
        }
    }

    fn push<'a>(&mut self, line: u64, cells: impl Iterator<Item = &'a str>) {
        for cell in cells {
            self.text.push_str(cell);
            self.cell_starts.push(self.text.len());
        }
        self.row_starts.push(self.cell_starts.len() - 1);
        self.lines.push(line);
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn line(&self, row: usize) -> u64 {
        self.lines[row]
    }

    /// A cell past the end of its row is empty.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        let cell = self.row_starts[row] + column;
        if cell < self.row_starts[row + 1] {
            &self.text[self.cell_starts[cell]..self.cell_starts[cell + 1]]
        } else {
            ""
        }
    }
}
