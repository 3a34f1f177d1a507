//! The text of one cell.

use std::io;

use super::error::CsvFault;

/// Whether a spreadsheet would run `text` as a formula, were it not for any apostrophes before it.
fn is_formula(text: &str) -> bool {
    let bare = text.trim_start_matches('\'').trim_start();
    bare.starts_with(['=', '+', '-', '@']) && bare.parse::<i64>().is_err()
}

/// Writes a row, with an apostrophe before each formula so that it stays text. [`read`] undoes it.
pub(super) fn write_row<'a>(
    writer: &mut csv::Writer<impl io::Write>,
    cells: impl Iterator<Item = &'a str>,
) -> io::Result<()> {
    for cell in cells {
        let written = if is_formula(cell) {
            writer.write_field(format!("'{cell}"))
        } else {
            writer.write_field(cell)
        };
        written.map_err(into_io)?;
    }
    writer.write_record(None::<&[u8]>).map_err(into_io)
}

/// Keeps the kind of an I/O error, so that a caller can tell a closed pipe.
fn into_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::other(error),
    }
}

/// The content of a cell as the CSV parser gave it.
pub(super) fn read(raw: &str) -> &str {
    let mut text = raw.trim();
    // The parser sees a quote only right after the delimiter, but people type a space there.
    if raw.starts_with(' ') {
        text = text
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"'))
            .unwrap_or(text);
    }
    match text.strip_prefix('\'') {
        Some(rest) if is_formula(rest) => rest,
        _ => text,
    }
}

/// The digits of a whole number such as `1.024000e+03`, which `numpy.savetxt` writes. All of them must be there:
/// `1.05E+06` is how a spreadsheet shows 1048576.
fn without_exponent(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (moved, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    rest.bytes()
        .all(|digit| digit == b'0')
        .then(|| format!("{whole}{moved}"))
}

fn is_whole(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn number(column: &str, text: &str) -> Result<u64, CsvFault> {
    // Data frames write 1024.0 in a column that has blanks. But 1.000 may mean a thousand.
    let digits = text
        .strip_suffix(".0")
        .or(text.strip_suffix(".00"))
        .unwrap_or(text);
    let expanded = without_exponent(text);
    let digits = expanded.as_deref().unwrap_or(digits);
    if let Ok(number) = digits.parse() {
        return Ok(number);
    }

    let column = column.to_owned();
    let text = text.to_owned();
    if text.is_empty() {
        Err(CsvFault::Empty { column })
    } else if digits.strip_prefix('-').is_some_and(is_whole) {
        Err(CsvFault::Negative { column, text })
    } else if is_whole(digits) {
        Err(CsvFault::Overflow { column, text })
    } else {
        Err(CsvFault::NotANumber { column, text })
    }
}
