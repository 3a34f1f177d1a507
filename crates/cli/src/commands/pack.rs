//! `tenure pack`

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use indicatif::ProgressBar;
use serde::Serialize;
use tenure_pack::csv::Table;
use tenure_pack::{Buffer, Effort, Options, PackError, ProgressHook, Solution};
use tenure_report::Diagram;
use tenure_runtime::Size;

use crate::failure::{NoFit, note};
use crate::memory::{self, Memory};
use crate::settings::BadValue;
use crate::{output, progress};

/// A capacity is worth a longer search than a better layout is: about ten seconds.
const EFFORT_FOR_CAPACITY: Effort = Effort(40 * Effort::DEFAULT.0);
/// How many of the buffers at the peak an error lists.
const LISTED: usize = 8;

/// Give an offset to each buffer of a CSV file
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tenure pack buffers.csv -o offsets.csv\n  tenure pack buffers.csv --capacity 1MiB --time-limit 10"
)]
pub(crate) struct Pack {
    /// A file with the columns id, lower, upper and size, and optionally alignment, offset and gaps
    file: PathBuf,
    /// Stop at the first layout within this size, and fail if there is none
    #[arg(long, value_name = "SIZE")]
    capacity: Option<Size>,
    /// A memory to place buffers in. Repeat it, fastest first; the shortest lived go in the fastest
    #[arg(long, value_name = "NAME=SIZE", conflicts_with = "capacity")]
    memory: Vec<Memory>,
    /// Search until this time is up or the answer is proved [default: a fixed amount of work]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// Search on this many threads; up to 8 help
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Format {
    /// The rows, with an offset column
    #[default]
    Csv,
    /// A summary on one screen
    Text,
    /// The sizes and the offsets
    Json,
    /// A picture of offsets against time
    Svg,
    /// A page to explore
    Html,
}

impl Pack {
    pub fn execute(self) -> Result<()> {
        output::protect([&self.file], self.output.as_deref())?;
        let started = Instant::now();
        let spinner = progress::spinner("packing");
        let table = read(&self.file)?;
        let options = self.options(started, spinner.clone());
        let packed = if self.memory.is_empty() {
            tenure_pack::pack(table.problem(), &options)
        } else {
            self.check_memories(&table)?;
            tenure_pack::pack_into(
                table.problem(),
                &memory::capacities(&self.memory),
                &[],
                &options,
            )
        };
        spinner.finish_and_clear();
        let solution = packed.map_err(|error| self.explain(&error, &table))?;
        self.deliver(&table, &solution)
    }

    /// A pin is an offset in the first memory, so a row that names another must not have one.
    fn check_memories(&self, table: &Table) -> Result<()> {
        memory::require_distinct(&self.memory)?;
        let first = &self.memory[0].name;
        for (row, buffer) in table.problem().buffers.iter().enumerate() {
            if let Some(named) = table
                .memory(row)
                .filter(|name| buffer.pin.is_some() && !name.is_empty())
            {
                ensure!(
                    named == first,
                    "in `{}`: buffer {} has an offset in `{named}`, but only `{first}` can have pins",
                    self.file.display(),
                    table.name(row)
                );
            }
        }
        Ok(())
    }

    fn deliver(&self, table: &Table, solution: &Solution) -> Result<()> {
        let path = self.output.as_deref();
        let names: Vec<&str> = self.memory.iter().map(|memory| &*memory.name).collect();
        let title = self.file.display().to_string();
        let diagram = || {
            Diagram::of_layout(&title, table.problem(), solution, |buffer| {
                table.id(buffer).into()
            })
        };
        match (self.format, path) {
            (Format::Text, _) => {
                return output::deliver_text(
                    path,
                    &(tenure_report::layout_summary(&diagram(), solution)
                        + &memory::usage(&self.memory, &solution.arenas)),
                );
            }
            (Format::Csv, Some(path)) => output::write_file(path, |file| {
                Ok(table.write_with_memories(solution, &names, file)?)
            })?,
            (Format::Csv, None) => {
                table.write_with_memories(solution, &names, std::io::stdout().lock())?
            }
            (Format::Json, _) => {
                output::deliver(path, to_json(table, solution, &names)?.as_bytes())?
            }
            (Format::Svg, _) => output::deliver(path, tenure_report::svg(&diagram()).as_bytes())?,
            (Format::Html, _) => output::deliver(path, tenure_report::html(&diagram()).as_bytes())?,
        }
        note(&summary(solution));
        Ok(())
    }

    fn options(&self, started: Instant, spinner: ProgressBar) -> Options {
        // Writing the rows takes about half as long as reading them did.
        let overhead = started.elapsed().mul_f64(1.5);
        let time_limit = self.time_limit.map(|limit| limit.saturating_sub(overhead));
        Options {
            threads: self.threads.into(),
            progress: Some(ProgressHook::new(move |progress| {
                if spinner.elapsed() > progress::PATIENCE {
                    spinner.set_message(format!(
                        "{}, {}",
                        Size(progress.best),
                        excess(progress.best, progress.lower_bound)
                    ));
                }
            })),
            ..search_options(self.capacity, time_limit)
        }
    }

    fn explain(&self, error: &PackError, table: &Table) -> anyhow::Error {
        let mut message = error.describe(|buffer| table.name(buffer));
        match error {
            PackError::PeakOverCapacity { alive, time, .. } => {
                for &buffer in alive.iter().take(LISTED) {
                    let held = held_at(&table.problem().buffers[buffer], *time);
                    _ = write!(message, "\n  {}: {}", table.name(buffer), Size(held));
                }
                if alive.len() > LISTED {
                    _ = write!(message, "\n  and {} more", alive.len() - LISTED);
                }
            }
            PackError::NotFound { .. } | PackError::NoPlaceInMemories { proved: false } => {
                message.push_str("\n  give it longer with `--time-limit SECONDS`")
            }
            _ => {}
        }
        if error.is_over_capacity() || matches!(error, PackError::BufferTooLarge { .. }) {
            NoFit(message).into()
        } else {
            anyhow!("in `{}`: {message}", self.file.display())
        }
    }
}

/// Searches until the time is up if there is a limit, and else for a fixed amount of work.
pub(crate) fn search_options(capacity: Option<Size>, time_limit: Option<Duration>) -> Options {
    let effort = match (time_limit, capacity) {
        (Some(_), _) => Effort::UNLIMITED,
        (None, Some(_)) => EFFORT_FOR_CAPACITY,
        (None, None) => Effort::DEFAULT,
    };
    Options {
        capacity: capacity.map(|capacity| capacity.0),
        effort,
        time_limit,
        ..Options::default()
    }
}

fn held_at(buffer: &Buffer, time: u64) -> u64 {
    let holding = buffer
        .holdings()
        .into_iter()
        .find(|holding| holding.time.contains(&time));
    holding.map_or(0, |holding| holding.bytes.end - holding.bytes.start)
}

fn read(path: &Path) -> Result<Table> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = 1 + text
            .lines()
            .take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER))
            .count();
        bail!(
            "in `{}`: line {line}: the text is not UTF-8; save the file as CSV in UTF-8",
            path.display()
        );
    }
    Table::read(&text).with_context(|| format!("in `{}`", path.display()))
}

#[derive(Serialize)]
struct Layout<'a> {
    arena_bytes: u64,
    lower_bound_bytes: u64,
    optimal: bool,
    buffers: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    lower: u64,
    upper: u64,
    size: u64,
    offset: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<&'a str>,
}

fn to_json(table: &Table, solution: &Solution, memories: &[&str]) -> Result<String> {
    let mut buffers = Vec::new();
    for (index, buffer) in table.problem().buffers.iter().enumerate() {
        buffers.push(Row {
            id: table.id(index),
            lower: buffer.lower,
            upper: buffer.upper,
            size: buffer.size,
            offset: solution.placements[index].offset,
            memory: memories.get(solution.placements[index].arena).copied(),
        });
    }
    let layout = Layout {
        arena_bytes: solution.total(),
        lower_bound_bytes: solution.lower_bound,
        optimal: solution.optimal,
        buffers,
    };
    Ok(serde_json::to_string_pretty(&layout)? + "\n")
}

pub(crate) fn seconds(text: &str) -> Result<Duration, BadValue> {
    let number = text.trim().trim_end_matches('s');
    let seconds = number.parse().map_err(|_| BadValue::Seconds)?;
    Duration::try_from_secs_f64(seconds).map_err(|_| BadValue::Seconds)
}

fn excess(bytes: u64, lower_bound: u64) -> String {
    match bytes - lower_bound {
        0 => "at the lower bound".into(),
        more => format!(
            "{:.2}% above the lower bound of {lower_bound}",
            100.0 * more as f64 / lower_bound.max(1) as f64
        ),
    }
}

fn summary(solution: &Solution) -> String {
    let count = solution.placements.len();
    let total = solution.total();
    let verdict = if solution.optimal {
        "optimal"
    } else {
        "not proved optimal"
    };
    let buffers = if count == 1 { "buffer" } else { "buffers" };
    format!(
        "packed {count} {buffers} in {total} bytes ({}), {}: {verdict}",
        Size(total),
        excess(total, solution.lower_bound)
    )
}
