//! Live bytes over time, in block characters.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use tenure_plan::Size;

use crate::Diagram;

const WIDTH: u64 = 64;
const HEIGHT: u64 = 4;
const BARS: Style = AnsiColor::Cyan.on_default();

/// Each column shows the most that is alive in its share of the time, so no peak is lost.
pub(crate) fn chart(diagram: &Diagram) -> String {
    let (span, curve) = (diagram.span(), diagram.curve());
    let length = u128::from(span.end - span.start);
    let width = if length < WIDTH.into() {
        WIDTH - WIDTH % length as u64
    } else {
        WIDTH
    };
    let column = |time: u64| u128::from(time - span.start) * u128::from(width);
    let mut columns = vec![0; width as usize];
    for pair in curve.windows(2) {
        let covered =
            (column(pair[0].0) / length) as usize..column(pair[1].0).div_ceil(length) as usize;
        columns[covered]
            .iter_mut()
            .for_each(|most| *most = pair[0].1.max(*most));
    }
    let peak = columns.iter().copied().max().unwrap_or(0).max(1);
    let mut chart = String::new();
    for row in (0..HEIGHT).rev() {
        let bar = |&bytes: &u64| {
            let eighths = (u128::from(bytes) * u128::from(8 * HEIGHT)).div_ceil(peak.into()) as u64;
            [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█']
                [eighths.saturating_sub(8 * row).min(8) as usize]
        };
        let label = if row == HEIGHT - 1 {
            Size(peak).to_string()
        } else {
            String::new()
        };
        _ = writeln!(
            chart,
            "{label:>9} │{BARS}{}{BARS:#}",
            columns.iter().map(bar).collect::<String>().trim_end()
        );
    }
    let unit = if diagram.commands.is_empty() {
        "time"
    } else {
        "commands"
    };
    let axis = format!(" {unit} {} to {} ", span.start, span.end - 1);
    _ = writeln!(chart, "{:>9} └{axis:─^width$}", 0, width = width as usize);
    chart
}
