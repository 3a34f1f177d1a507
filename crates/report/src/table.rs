//! Columns of text.

use std::fmt;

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

    /// Adds a row.
    pub fn row(&mut self, cells: &[&dyn fmt::Display]) {
        self.rows.push(
            cells
                .iter()
                .map(|cell| printable(&cell.to_string()))
                .collect(),
        );
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // One long cell overruns its column and does not widen every row.
        const MAX_WIDTH: usize = 64;
        let widest = |column: usize| {
            self.rows
                .iter()
                .filter_map(|row: &Vec<String>| Some(row.get(column)?.chars().count()))
                .max()
        };
        let widths: Vec<_> = (0..self.alignments.len())
            .map(|column: usize| widest(column).unwrap_or(0).min(MAX_WIDTH))
            .collect();
        for (index, row) in self.rows.iter().enumerate() {
            let cell = |((cell, &width), side): ((&String, &usize), char)| match side {
                '>' => format!("{cell:>width$}"),
                _ => format!("{cell:<width$}"),
            };
            let line = row
                .iter()
                .zip(&widths)
                .zip(self.alignments.chars())
                .map(cell)
                .collect::<Vec<_>>()
                .join("  ");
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
