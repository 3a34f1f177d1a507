//! A short digest of a graph's structure.

use std::fmt::{self, Write};

/// A 128-bit FNV-1a digest. It tells graphs apart by accident, and is no defence against forgery.
///
/// The same bytes give the same digest on every machine and in every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(u128);

impl Default for Fingerprint {
    fn default() -> Self {
        Self(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d)
    }
}

impl Fingerprint {
    /// Adds a field. Its length counts too, so that fields cannot run into each other.
    pub fn add(&mut self, field: impl AsRef<[u8]>) {
        self.add_number(field.as_ref().len() as i64);
        self.mix(field.as_ref());
    }

    /// Adds a number, as eight little-endian bytes.
    pub fn add_number(&mut self, number: i64) {
        self.mix(&number.to_le_bytes());
    }

    fn mix(&mut self, bytes: &[u8]) {
        const PRIME: u128 = (1 << 88) + 0x13b;
        for &byte in bytes {
            self.0 = (self.0 ^ u128::from(byte)).wrapping_mul(PRIME);
        }
    }
}

impl Write for Fingerprint {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.mix(text.as_bytes());
        Ok(())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}
