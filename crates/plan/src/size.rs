//! Byte counts as people read and type them.

use std::fmt;
use std::str::FromStr;

/// A number of bytes that prints as `4.70 MiB` and parses from `8MiB`, `1.5 GB` or `4096`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// Text that does not spell what was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct ParseError {
    pub(crate) text: String,
    pub(crate) expected: &'static str,
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.checked_ilog(1024).unwrap_or(0);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        let scaled = self.0 as f64 / 1024_f64.powi(power as i32);
        // Three significant digits, judged after rounding.
        let decimals = if power == 0 || scaled >= 99.95 {
            0
        } else if scaled >= 9.995 {
            1
        } else {
            2
        };
        f.pad(&format!("{scaled:.decimals$} {unit}"))
    }
}

impl FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "a size such as 4096, 512KiB, 1.5MiB or 2GB";
        parse(text.trim()).map(Self).ok_or_else(|| ParseError {
            text: text.into(),
            expected,
        })
    }
}

fn parse(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = bytes_in(&unit.to_ascii_lowercase())?;
    let number = number.trim_end();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if unit == 1 && !fraction.is_empty() {
        return None;
    }

    // In integers, so that large sizes stay exact.
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len() as u32)?;
    u64::try_from(digits.checked_mul(unit)? / divisor).ok()
}

/// The bytes in one `unit`, which is in lower case. A bare prefix is binary.
fn bytes_in(unit: &str) -> Option<u128> {
    let (prefix, base) = match unit.as_bytes() {
        [] | [b'b'] => return Some(1),
        [prefix] | [prefix, b'i'] | [prefix, b'i', b'b'] => (prefix, 1024_u128),
        [prefix, b'b'] => (prefix, 1000),
        _ => return None,
    };
    let power = b"kmgt".iter().position(|known| known == prefix)? + 1;
    Some(base.pow(power as u32))
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn sizes_parse_and_print() {
        for (text, bytes) in [
            ("4096", 4096),
            ("8MiB", 8 << 20),
            ("1.5 kib", 1536),
            ("2GB", 2_000_000_000),
            ("1M", 1 << 20),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
        }
        for text in [
            "",
            "-1",
            "1.5",
            "1,024",
            "MiB",
            "3 apples",
            "99999999999TiB",
        ] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        assert_eq!(
            [0, 1023, 1536, 90 << 20].map(|n| Size(n).to_string()),
            ["0 B", "1023 B", "1.50 KiB", "90.0 MiB"]
        );
    }
}
