//! The problems that are timed, and a check of their layouts that shares no code with the packer.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tenure_pack::csv::Table;
use tenure_pack::{Buffer, Holding, Problem, Solution};

/// Each `.csv` file of `folder`, by name.
pub fn read_folder(folder: &Path) -> Result<BTreeMap<String, Problem>> {
    let mut problems = BTreeMap::new();
    for entry in folder
        .read_dir()
        .with_context(|| format!("cannot list `{}`", folder.display()))?
    {
        let path = entry?.path();
        if let Some(name) = path.file_stem()
            && path.extension() == Some("csv".as_ref())
        {
            let problem =
                read(&path).with_context(|| format!("cannot read `{}`", path.display()))?;
            problems.insert(name.to_string_lossy().into_owned(), problem);
        }
    }
    ensure!(
        !problems.is_empty(),
        "`{}` holds no .csv file",
        folder.display()
    );
    Ok(problems)
}

fn read(path: &Path) -> Result<Problem> {
    let table = Table::read(&std::fs::read_to_string(path)?)?;
    Ok(table.problem().clone())
}

/// Uniform starts, lengths up to 200 and sizes up to 1 MiB, so about 100 buffers are alive at once.
pub fn random(count: u64, seed: u64) -> Problem {
    let mut random = Rng::with_seed(seed);
    let buffer = |_| {
        let lower = random.u64(0..count);
        Buffer::new(lower..lower + random.u64(1..200), random.u64(1..=1 << 20))
    };
    Problem::new((0..count).map(buffer).collect())
}

/// The same problem in another form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Variant {
    Original,
    Shuffled,
    Reversed,
}

impl Variant {
    pub fn apply(self, mut problem: Problem) -> Problem {
        match self {
            Self::Original => {}
            Self::Shuffled => Rng::with_seed(0).shuffle(&mut problem.buffers),
            Self::Reversed => {
                let end = problem
                    .buffers
                    .iter()
                    .map(|buffer| buffer.upper)
                    .max()
                    .unwrap_or(0);
                for buffer in &mut problem.buffers {
                    let lifetime = buffer.lower..buffer.upper;
                    buffer.lower = end - lifetime.end;
                    buffer.upper = end.saturating_sub(lifetime.start);
                    let partial = buffer.partial_gaps.iter_mut().map(|gap| &mut gap.time);
                    for gap in buffer.gaps.iter_mut().chain(partial) {
                        *gap = end - gap.end..end - gap.start;
                    }
                }
            }
        }
        problem
    }
}

/// Replays births and deaths, and confirms that each buffer is born on free bytes.
pub fn verify(problem: &Problem, solution: &Solution) -> Result<()> {
    let mut events = Vec::new();
    for (index, buffer) in (0u32..).zip(&problem.buffers) {
        for (nth, Holding { time, .. }) in (0u32..).zip(buffer.holdings()) {
            events.push((time.start, true, index, nth));
            events.push((time.end, false, index, nth));
        }
    }
    // At one time, deaths sort before births.
    events.sort_unstable();
    let mut taken = BTreeMap::new();
    for (_, is_birth, index, nth) in events {
        let buffer = &problem.buffers[index as usize];
        let offset = solution.placements[index as usize].offset;
        let bytes = buffer.holdings().swap_remove(nth as usize).bytes;
        let start = offset + bytes.start;
        let end = offset + bytes.end;
        if is_birth {
            let is_free = taken
                .range(..end)
                .next_back()
                .is_none_or(|(_, &other_end)| other_end <= start);
            let is_allowed = offset.is_multiple_of(buffer.alignment)
                && buffer.pin.is_none_or(|pin| pin == offset);
            ensure!(
                is_free && is_allowed && offset + buffer.size <= solution.total(),
                "buffer {index} may not lie at {offset}"
            );
            taken.insert(start, end);
        } else {
            taken.remove(&start);
        }
    }
    Ok(())
}
