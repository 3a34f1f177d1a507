//! Makes Vulkan's validation layer fail the tests. The workspace's GPU tests use this file too.

use std::io::Write;

/// Ends the tests at the first complaint of Vulkan's validation layer, which wgpu only logs.
struct Validation;

impl log::Log for Validation {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() == log::Level::Error
    }

    fn log(&self, record: &log::Record<'_>) {
        let message = record.args().to_string();
        // An old layer knows neither WGSL as a source language nor the structures of a newer driver.
        let too_new = ["Invalid source language operand", "unknown VkStructureType"];
        if message.starts_with("VALIDATION") && !too_new.iter().any(|text| message.contains(text)) {
            _ = writeln!(std::io::stderr(), "{message}");
            std::process::abort();
        }
    }

    fn flush(&self) {}
}

/// Call it once, before an adapter is looked for.
pub fn install() {
    log::set_logger(&Validation).unwrap();
    log::set_max_level(log::LevelFilter::Error);
}
