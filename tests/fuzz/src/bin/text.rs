//! A model in the text syntax is planned or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| tenure_fuzz::plan(tenure_runtime::Model::from_text(text)));
