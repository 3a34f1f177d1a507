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
        let decimals = if power == 0 {
            0
        } else {
            usize::from(scaled < 99.95) + usize::from(scaled < 9.995)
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
    let unit: u128 = match unit.to_ascii_lowercase().as_bytes() {
        [] | [b'b'] => 1,
        [prefix, rest @ ..] => {
            let base: u128 = match rest {
                b"" | b"i" | b"ib" => 1024,
                b"b" => 1000,
                _ => return None,
            };
            base.pow(b"kmgt".iter().position(|known| known == prefix)? as u32 + 1)
        }
    };
    let (whole, fraction) = number
        .trim_end()
        .split_once('.')
        .unwrap_or((number.trim_end(), ""));
    let digits: u128 = format!("{whole}{fraction}")
        .parse()
        .ok()
        .filter(|_| unit > 1 || fraction.is_empty())?;
    (digits.checked_mul(unit)? / 10_u128.checked_pow(fraction.len() as u32)?)
        .try_into()
        .ok()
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
