//! The name of an export.

use std::fmt;
use std::str::FromStr;

/// Rust's keywords and its own crates, which no crate can be called.
const RESERVED: &str = "abstract alloc as async await become box break const continue core crate do dyn else enum extern \
    false final fn for gen if impl in let loop macro match mod move mut override priv proc_macro pub ref return self \
    static std struct super test trait true try type typeof unsafe unsized use virtual where while yield";

/// A name that is both a crate's and the start of a C identifier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

/// Why a text is no [`Name`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadName {
    /// C or Rust would not take it.
    #[error("a name starts with a letter, and has only ASCII letters, digits and underscores")]
    Characters,
    /// Rust has taken it.
    #[error("Rust reserves that name")]
    Reserved,
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let is_identifier = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_identifier {
            return Err(BadName::Characters);
        }
        if RESERVED
            .split(' ')
            .any(|word| word.eq_ignore_ascii_case(text))
        {
            return Err(BadName::Reserved);
        }
        Ok(Self(text.into()))
    }
}

impl Name {
    /// The prefix of the header's macros.
    pub(crate) fn capitals(&self) -> String {
        self.0.to_ascii_uppercase()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
