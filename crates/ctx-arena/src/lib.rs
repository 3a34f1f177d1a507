//! A fixed-budget arena for tensor metadata.
