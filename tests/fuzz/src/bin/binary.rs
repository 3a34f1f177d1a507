//! A binary model, ONNX or TensorFlow Lite, is planned or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(
    |bytes: &[u8]| tenure_fuzz::plan(tenure_runtime::Model::from_bytes(bytes.into()))
);
