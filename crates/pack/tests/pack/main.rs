//! Tests of the public interface, against oracles that share no code with the packer.

mod generate;
mod oracle;
mod valid;
