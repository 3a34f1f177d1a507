//! Packing buffers that are given as numbers.

use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use tenure_pack::{Buffer, Options, Problem, Solution};
use tenure_report::Diagram;
use tenure_runtime::Size;

use crate::commands::pack::{search_options, seconds};
use crate::failure::{NoFit, WrongCall};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Arguments {
    #[arg(long, value_name = "SIZE")]
    capacity: Option<Size>,
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
}

/// Buffers with their places.
#[derive(Debug)]
pub struct Layout {
    problem: Problem,
    /// The places, and how good they are known to be.
    pub solution: Solution,
}

impl Layout {
    /// A picture of offsets against time.
    pub fn svg(&self) -> String {
        let diagram = Diagram::of_layout("layout", &self.problem, &self.solution, |index| {
            index.to_string()
        });
        tenure_report::svg(&diagram)
    }
}

/// Places buffers that are each `(lower, upper, size)`, under the search options of `tenure pack`.
pub fn pack(buffers: &[(u64, u64, u64)], arguments: &[String]) -> Result<Layout> {
    let arguments: Arguments = super::parse(arguments)?;
    let options = Options {
        threads: arguments.threads.into(),
        ..search_options(arguments.capacity, arguments.time_limit)
    };
    let buffers = buffers
        .iter()
        .map(|&(lower, upper, size)| Buffer::new(lower..upper, size));
    let problem = Problem::new(buffers.collect());
    match tenure_pack::pack(&problem, &options) {
        Ok(solution) => Ok(Layout { problem, solution }),
        Err(error) if error.is_over_capacity() => Err(NoFit(error.to_string()).into()),
        Err(error) => Err(WrongCall(error.to_string()).into()),
    }
}
