//! A packing problem is read, packed and written, or refused.

#![no_main]

use tenure_pack::csv::Table;
use tenure_pack::{Effort, Options, pack};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(table) = Table::read(text).map_err(|error| error.to_string()) else {
        return;
    };
    let options = Options {
        effort: Effort(20_000),
        ..Options::default()
    };
    if let Ok(solution) = pack(table.problem(), &options).map_err(|error| error.to_string()) {
        table
            .write(&solution, Vec::new())
            .expect("a vector takes any bytes");
    }
});
