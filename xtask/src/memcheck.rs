//! Runs the tests that reach `unsafe` code under valgrind.

use std::process::Command;

use anyhow::{Context, Result};

use crate::tools;

/// Leaks count too: a counted value that is never released is one.
const VALGRIND: &[&str] = &[
    "valgrind",
    "--quiet",
    "--error-exitcode=1",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    "--errors-for-leak-kinds=definite",
    // Workers spin while they wait, and valgrind runs one thread at a time.
    "--fair-sched=yes",
];

/// Arguments of `cargo test`, and the tests to take from that target.
struct Selection {
    target: &'static [&'static str],
    filters: &'static [&'static str],
}

const SELECTIONS: [Selection; 4] = [
    // The workers, which borrow a job from their caller's stack.
    Selection {
        target: &["--package", "tenure-cpu", "--lib"],
        filters: &["threads::"],
    },
    // Blocks that threads write at once, the slices of strings, and the pixels of a depthwise filter.
    Selection {
        target: &["--package", "tenure-cpu", "--test", "kernels"],
        filters: &["threads::", "text::", "random_windows::depthwise"],
    },
    // Files that are read or mapped.
    Selection {
        target: &["--package", "tenure-onnx", "--test", "onnx"],
        filters: &["external::"],
    },
    // Lent memory, counted blocks, and arenas that are cut into slices by edited plans.
    Selection {
        target: &[
            "--package",
            "tenure-tests",
            "--no-default-features",
            "--test",
            "suite",
        ],
        filters: &[
            "pool::",
            "sessions::",
            "store::",
            "mutations::",
            "control::a_users_kind",
        ],
    },
];

/// Run the tests of the `unsafe` modules under valgrind
#[derive(Debug, clap::Args)]
pub struct Memcheck {
    /// How many plans to mutate
    #[arg(long, default_value_t = 10)]
    seeds: u64,
}

impl Memcheck {
    pub fn run(&self) -> Result<()> {
        tools::run(Command::new("valgrind").arg("--version"))
            .context("this task needs valgrind")?;
        let runner = format!("target.'cfg(all())'.runner = {VALGRIND:?}");
        for Selection { target, filters } in SELECTIONS {
            let mut cargo = tools::cargo();
            cargo
                .args(["test", "--quiet", "--config", &runner])
                .args(target)
                .arg("--")
                .args(filters);
            // Under valgrind, the backtrace of a panic that a test intends takes longer than all the tests.
            tools::run(
                cargo
                    .env("TENURE_SEEDS", self.seeds.to_string())
                    .env("RUST_BACKTRACE", "0"),
            )?;
        }
        Ok(())
    }
}
