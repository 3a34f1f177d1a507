//! The build script. It lies among the sources, so that an export carries it along.
//!
//! Stable Rust has no `cfg` for the packed arithmetic of Cortex-M, so this sets `packed_arithmetic`.

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    println!("cargo::rustc-check-cfg=cfg(packed_arithmetic)");
    let target = std::env::var("TARGET").unwrap_or_default();
    let flags = std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    // In Armv8-M it is an option.
    if target.starts_with("thumbv7em")
        || target.starts_with("thumbv8m.main") && flags.contains("+dsp")
    {
        println!("cargo::rustc-cfg=packed_arithmetic");
    }
}
