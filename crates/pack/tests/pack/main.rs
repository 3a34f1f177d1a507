//! Tests of the public interface, against oracles that share no code with the packer.

mod control;
#[cfg(feature = "csv")]
mod csv;
mod exact;
mod generate;
mod memories;
mod oracle;
mod scale;
mod valid;
mod verdicts;
