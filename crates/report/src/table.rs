//! Columns of text.

use std::fmt::{self, Write};

use anstyle::Style;

use crate::printable;

pub(crate) const STRONG: Style = Style::new().bold();

/// Rows whose columns line up. Cells are escaped.
#[derive(Clone, Debug)]
pub struct Table {
    /// For each column, `<` or `>`.
    alignments: &'static str,
    has_heading: bool,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with a column for each character of `alignments`: `<` for left and `>` for right.
    pub fn new(alignments: &'static str) -> Self {
        Self {
            alignments,
            has_heading: false,
            rows: Vec::new(),
        }
    }

    /// As [`Table::new`], with a first row in bold.
    pub fn with_heading(alignments: &'static str, heading: &[&str]) -> Self {
        let rows = vec![heading.iter().map(ToString::to_string).collect()];
        Self {
            alignments,
            has_heading: true,
            rows,
        }
    }

    /// Adds a row, which may leave its last columns out.
    pub fn row(&mut self, cells: &[&dyn fmt::Display]) {
        let cells = cells.iter().map(|cell| printable(&cell.to_string()));
        self.rows.push(cells.collect());
    }

    /// The width of each column, in characters.
    fn widths(&self) -> Vec<usize> {
        // One long cell overruns its column and does not widen every row.
        const MAX_WIDTH: usize = 64;
        let mut widths = vec![0; self.alignments.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, MAX_WIDTH);
            }
        }
        widths
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        for (index, row) in self.rows.iter().enumerate() {
            let mut line = String::new();
            for ((cell, &width), side) in row.iter().zip(&widths).zip(self.alignments.chars()) {
                match side {
                    '>' => write!(line, "{cell:>width$}  ")?,
                    _ => write!(line, "{cell:<width$}  ")?,
                }
            }
            let style = if self.has_heading && index == 0 {
                STRONG
            } else {
                Style::new()
            };
            writeln!(f, "{style}{}{style:#}", line.trim_end())?;
        }
        Ok(())
    }
}
