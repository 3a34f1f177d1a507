//! Live bytes over time, in block characters.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use tenure_plan::Size;

use crate::Diagram;

const WIDTH: u64 = 64;
const HEIGHT: u64 = 4;
const BARS: Style = AnsiColor::Cyan.on_default();

/// A cell, by how many eighths of it are filled.
const CELLS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Each column shows the most that is alive in its share of the time, so no peak is lost.
fn columns(diagram: &Diagram) -> Vec<u64> {
    let span = diagram.span();
    let length = span.end - span.start;
    // A short span gets the same number of columns for each time.
    let width = if length < WIDTH {
        WIDTH - WIDTH % length
    } else {
        WIDTH
    };

    let scaled = |time: u64| u128::from(time - span.start) * u128::from(width);
    let mut columns = vec![0; width as usize];
    for pair in diagram.curve().windows(2) {
        let first = scaled(pair[0].time) / u128::from(length);
        let end = scaled(pair[1].time).div_ceil(u128::from(length));
        for most in &mut columns[first as usize..end as usize] {
            *most = pair[0].alive.max(*most);
        }
    }
    columns
}

/// The part of a bar of `bytes` that lies in `row`, counted from the bottom.
fn cell(bytes: u64, peak: u64, row: u64) -> char {
    // Rounding up keeps the smallest buffer visible.
    let eighths = (u128::from(bytes) * u128::from(8 * HEIGHT)).div_ceil(peak.into()) as u64;
    CELLS[eighths.saturating_sub(8 * row).min(8) as usize]
}

/// The bars, with the peak at the left and the span of time below.
pub(crate) fn chart(diagram: &Diagram) -> String {
    let columns = columns(diagram);
    let peak = columns.iter().copied().max().unwrap_or(0).max(1);
    let mut chart = String::new();
    for row in (0..HEIGHT).rev() {
        let bars: String = columns
            .iter()
            .map(|&bytes| cell(bytes, peak, row))
            .collect();
        let label = if row == HEIGHT - 1 {
            Size(peak).to_string()
        } else {
            String::new()
        };
        _ = writeln!(chart, "{label:>9} │{BARS}{}{BARS:#}", bars.trim_end());
    }

    let span = diagram.span();
    let unit = if diagram.commands.is_empty() {
        "time"
    } else {
        "commands"
    };
    let axis = format!(" {unit} {} to {} ", span.start, span.end - 1);
    _ = writeln!(chart, "{:>9} └{axis:─^width$}", 0, width = columns.len());
    chart
}
