//! `cargo xtask bench-pack`: the packer beside omnimalloc, and the planner on large graphs.

mod graphs;
mod problems;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use tenure_pack::{Effort, Options, Problem};
use tenure_runtime::graph::Aligned;
use tenure_runtime::{Order, Reuse, Size, plan};

use crate::tools;
use graphs::Shape;
use problems::Variant;

/// Time the packer beside omnimalloc, or the planner on large graphs
#[derive(Debug, Args)]
#[command(group(ArgGroup::new("problems").required(true).args(["folder", "random", "graphs"])))]
pub struct BenchPack {
    /// A folder of CSV files
    folder: Option<PathBuf>,
    /// Pack this many random buffers instead
    #[arg(long, value_name = "COUNT")]
    random: Option<u64>,
    /// The seed of the random buffers
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Plan and check generated graphs of these numbers of commands instead
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    graphs: Vec<usize>,
    /// Stop at the first layout within this size
    #[arg(long, value_name = "SIZE")]
    capacity: Option<Size>,
    /// Search each problem for this long [default: the default effort]
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<f64>,
    /// Our threads; omnimalloc always has one
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// The forms in which to pack each problem
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "original,shuffled,reversed"
    )]
    variants: Vec<Variant>,
    /// Leave out omnimalloc. Otherwise its portfolio runs beside us, or under a time limit its search
    #[arg(long)]
    alone: bool,
}

/// One packer's result on one problem.
#[derive(Clone, Copy)]
struct Score {
    /// The bytes used, over the lower bound.
    ratio: f64,
    seconds: f64,
}

impl Score {
    /// The geometric mean of the ratios, and the sum of the times.
    fn overall(scores: &[Self]) -> Option<Self> {
        if scores.is_empty() {
            return None;
        }
        let logarithms: f64 = scores.iter().map(|score| score.ratio.ln()).sum();
        Some(Self {
            ratio: (logarithms / scores.len() as f64).exp(),
            seconds: scores.iter().map(|score| score.seconds).sum(),
        })
    }
}

impl BenchPack {
    pub fn run(self) -> Result<()> {
        if !self.graphs.is_empty() {
            return plan_graphs(&self.graphs);
        }
        let python = if self.alone {
            None
        } else {
            Some(tools::python_with(
                "omnimalloc",
                "TENURE_PYTHON",
                &["omnimalloc"],
            )?)
        };

        println!(
            "| Problem | Variant | Buffers | % above bound | Seconds | omnimalloc, % | Seconds | Time, ours / theirs |"
        );
        println!("|---|---|---|---|---|---|---|---|");
        for &variant in &self.variants {
            let mut ours = Vec::new();
            let mut theirs = Vec::new();
            for (name, problem) in self.problems()? {
                let problem = variant.apply(problem);
                let (own, lower_bound) = self
                    .run_tenure(&problem)
                    .with_context(|| format!("on `{name}`"))?;
                let peer = match &python {
                    Some(python) => Some(self.run_peer(python, &problem, lower_bound)?),
                    None => None,
                };
                print_row(
                    &name,
                    variant,
                    &problem.buffers.len().to_string(),
                    Some(own),
                    peer,
                );
                ours.push(own);
                theirs.extend(peer);
            }
            print_row(
                "Geometric mean, total time",
                variant,
                "",
                Score::overall(&ours),
                Score::overall(&theirs),
            );
        }
        if let Some(peak) = peak_memory() {
            println!("\nPeak resident memory, the problems included and omnimalloc not: {peak}");
        }
        Ok(())
    }

    fn problems(&self) -> Result<Vec<(String, Problem)>> {
        Ok(match &self.folder {
            Some(folder) => problems::read_folder(folder)?.into_iter().collect(),
            None => vec![(
                "random".into(),
                problems::random(self.random.unwrap_or(0), self.seed),
            )],
        })
    }

    /// Also returns the lower bound.
    fn run_tenure(&self, problem: &Problem) -> Result<(Score, f64)> {
        let options = Options {
            capacity: self.capacity.map(|capacity| capacity.0),
            effort: if self.time_limit.is_some() {
                Effort::UNLIMITED
            } else {
                Effort::DEFAULT
            },
            time_limit: self
                .time_limit
                .map(Duration::try_from_secs_f64)
                .transpose()?,
            threads: self.threads,
            ..Options::default()
        };
        let (solution, seconds) = timed(|| tenure_pack::pack(problem, &options));
        let solution = solution?;
        problems::verify(problem, &solution)?;
        let lower_bound = solution.lower_bound.max(1) as f64;
        Ok((
            Score {
                ratio: solution.total() as f64 / lower_bound,
                seconds,
            },
            lower_bound,
        ))
    }

    fn run_peer(&self, python: &Path, problem: &Problem, lower_bound: f64) -> Result<Score> {
        let file = tempfile::Builder::new().suffix(".csv").tempfile()?;
        let ids: Vec<String> = (0..problem.buffers.len())
            .map(|index| index.to_string())
            .collect();
        tenure_pack::csv::write_problem(
            ids.iter().map(String::as_str).zip(&problem.buffers),
            &file,
        )?;
        let mut command = tools::script(python, "run_omnimalloc.py");
        command
            .arg(file.path())
            .args(self.time_limit.map(|seconds| seconds.to_string()));
        let output = command
            .output()
            .with_context(|| format!("cannot run `{}`", python.display()))?;
        ensure!(
            output.status.success(),
            "omnimalloc failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let (bytes, seconds) = str::from_utf8(&output.stdout)?
            .trim()
            .split_once(' ')
            .context("omnimalloc printed no result")?;
        Ok(Score {
            ratio: bytes.parse::<f64>()? / lower_bound,
            seconds: seconds.parse()?,
        })
    }
}

fn print_row(
    name: &str,
    variant: Variant,
    buffers: &str,
    ours: Option<Score>,
    theirs: Option<Score>,
) {
    let time = match (ours, theirs) {
        (Some(ours), Some(theirs)) => format!("{:.3}", ours.seconds / theirs.seconds),
        _ => String::new(),
    };
    println!(
        "| {name} | {variant:?} | {buffers} | {} | {} | {time} |",
        cells(ours),
        cells(theirs)
    );
}

/// The percentage above the bound and the seconds, or two empty cells.
fn cells(score: Option<Score>) -> String {
    match score {
        Some(Score { ratio, seconds }) => format!("{:.5} | {seconds:.3}", 100.0 * (ratio - 1.0)),
        None => "|".into(),
    }
}

fn plan_graphs(counts: &[usize]) -> Result<()> {
    println!(
        "| Shape | Commands | Reuse, order | Arena | Unpacked | Plan and check, s | Check alone, s |"
    );
    println!("|---|---|---|---|---|---|---|");
    for &count in counts {
        for shape in Shape::ALL {
            let graph = Arc::new(shape.build(count)?);
            for (reuse, order) in [(Reuse::Guarded, Order::Source), (Reuse::Auto, Order::Auto)] {
                let options = plan::Options {
                    reuse,
                    order,
                    ..Default::default()
                };
                let (checked, planning) =
                    timed(|| plan::plan(graph.clone(), &Aligned(256), &options));
                let plan = checked?.into_inner();
                let arena = Size(plan.arena_bytes());
                let unpacked = Size(plan.unpacked_bytes());
                let (checked, checking) = timed(|| plan::check(plan, &Aligned(256)));
                checked?;
                println!(
                    "| {shape:?} | {count} | {reuse}, {order} | {arena} | {unpacked} | {planning:.2} | {checking:.2} |"
                );
            }
        }
        if let Some(peak) = peak_memory() {
            println!("| Peak resident memory so far | {count} | | {peak} | | | |");
        }
    }
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (work(), started.elapsed().as_secs_f64())
}

/// Known on Linux only.
fn peak_memory() -> Option<Size> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"))?;
    Some(Size(1024 * kibibytes.parse::<u64>().ok()?))
}
