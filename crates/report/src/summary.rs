//! A plan or a layout on one screen.

use tenure_graph::Target;
use tenure_pack::Solution;
use tenure_plan::{Alive, Count, Peak, Plan, Size};

use crate::chart::chart;
use crate::escape::tail;
use crate::table::STRONG;
use crate::{Block, Diagram, Table, printable};

/// The most tensors listed at the peak.
const SHOWN: usize = 6;

/// How many bytes a plan needs, why, and where its peak is.
pub fn summary(plan: &Plan, target: &dyn Target) -> String {
    let [total, weights, arena, state] = [
        plan.total_bytes(),
        plan.weight_bytes(),
        plan.arena_bytes(),
        plan.state_bytes(),
    ]
    .map(Size);
    let mut figures = Table::new("<><");
    figures.row(&[
        &"total",
        &total,
        &format!("weights {weights} + arena {arena} + state {state}"),
    ]);
    arena_rows(
        &mut figures,
        plan.arena_bytes(),
        plan.lower_bound_bytes(),
        plan.unpacked_bytes(),
        plan.arenas.len(),
    );
    figures.row(&[
        &"barriers",
        &plan.barriers(),
        &format!("the floor is {}", plan.barrier_floor),
    ]);
    figures.row(&[&"reuse", &plan.reuse, &plan.reason]);
    let counted = plan.counted().count();
    if counted > 0 {
        let counts = plan
            .commands
            .iter()
            .flat_map(|command| command.counts.before.iter().chain(&command.counts.after));
        let retains = counts
            .clone()
            .filter(|count| matches!(count, Count::Retain(_)))
            .count();
        figures.row(&[
            &"counted",
            &counted,
            &"values sized at run time, which arena_bytes and the total leave out",
        ]);
        figures.row(&[
            &"",
            &"",
            &format!(
                "freed by {retains} retain and {} release commands",
                counts.count() - retains
            ),
        ]);
    }
    let refused: Vec<_> = plan
        .refusals(target)
        .into_iter()
        .map(|refusal| refusal.op)
        .collect();
    if !refused.is_empty() {
        let note = format!(
            "planned as opaque, but {} cannot run {}",
            plan.target,
            refused.join(", ")
        );
        figures.row(&[&"unknown", &refused.len(), &note]);
    }

    let (name, kernels) = (printable(plan.graph.name()), plan.commands.len() - 1);
    let heading = format!(
        "{STRONG}{name}{STRONG:#} on {}: {kernels} commands in {} order, {} buffers",
        plan.target,
        plan.order,
        plan.buffers.len()
    );
    let Peak { command, alive } = plan.peak();
    let place = format!(
        "command {command}, `{}`",
        printable(&tail(plan.command_name(command), 52))
    );
    let row = |Alive { name, value, size }| {
        (
            size,
            name,
            value
                .map(|value| plan.graph.value(value).tensor_type().to_string())
                .unwrap_or_default(),
        )
    };
    format!(
        "{heading}\n\n{figures}{}",
        picture(
            &Diagram::of_plan(plan),
            &place,
            &alive.into_iter().map(row).collect::<Vec<_>>()
        )
    )
}

/// How large a packer's layout is, and where its peak is.
pub fn layout_summary(diagram: &Diagram, solution: &Solution) -> String {
    let mut figures = Table::new("<><");
    let unpacked = diagram
        .blocks
        .chunk_by(|a, b| a.name == b.name)
        .map(extent)
        .fold(0, u64::saturating_add);
    arena_rows(
        &mut figures,
        solution.total(),
        solution.lower_bound,
        unpacked,
        solution.arenas.len(),
    );
    figures.row(&[
        &"optimal",
        &if solution.optimal {
            "proved"
        } else {
            "not proved"
        },
    ]);
    let (peak, _) = diagram
        .curve()
        .into_iter()
        .rev()
        .max_by_key(|&(_, alive)| alive)
        .unwrap_or_default();
    let heading = format!(
        "{STRONG}{}{STRONG:#}: {} buffers in {} bytes",
        printable(&diagram.title),
        solution.placements.len(),
        solution.total()
    );
    let alive = diagram
        .blocks
        .iter()
        .filter(|block| block.time.contains(&peak));
    let mut alive: Vec<_> = alive
        .map(|block| (block.size(), block.name.clone(), String::new()))
        .collect();
    alive.sort_by_key(|&(size, ..)| std::cmp::Reverse(size));
    format!(
        "{heading}\n\n{figures}{}",
        picture(diagram, &format!("time {peak}"), &alive)
    )
}

/// From the lowest byte to the highest of one buffer, which gaps cut into several blocks.
fn extent(blocks: &[Block]) -> u64 {
    let start = blocks
        .iter()
        .map(|block| block.bytes.start)
        .min()
        .unwrap_or(0);
    blocks
        .iter()
        .map(|block| block.bytes.end - start)
        .max()
        .unwrap_or(0)
}

fn arena_rows(figures: &mut Table, arena: u64, bound: u64, unpacked: u64, arenas: usize) {
    let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
    let distance = match arena.saturating_sub(bound) {
        0 => "at the lower bound".into(),
        over => format!(
            "{:.1}% above the lower bound of {}",
            percent(over, bound),
            Size(bound)
        ),
    };
    figures.row(&[
        &"arena",
        &Size(arena),
        &if arenas > 1 {
            format!("{distance}, in {arenas} parts")
        } else {
            distance
        },
    ]);
    let saving = percent(unpacked.saturating_sub(arena), unpacked);
    figures.row(&[
        &"unpacked",
        &Size(unpacked),
        &format!("one allocation each; packing saves {saving:.1}%"),
    ]);
}

/// The chart, and the size, name and type of what is `alive` at the peak.
fn picture(diagram: &Diagram, place: &str, alive: &[(u64, String, String)]) -> String {
    let mut table = Table::new("><<");
    for (size, name, tensor) in alive.iter().take(SHOWN) {
        table.row(&[&format!("{:>9}", Size(*size)), &tail(name, 46), tensor]);
    }
    if let Some(rest) = alive.get(SHOWN..).filter(|rest| !rest.is_empty()) {
        table.row(&[
            &Size(rest.iter().map(|(size, ..)| size).sum()),
            &format!("and {} more", rest.len()),
        ]);
    }
    if alive.is_empty() {
        String::new()
    } else {
        format!(
            "\n{}\n{STRONG}peak{STRONG:#} at {place}\n{table}",
            chart(diagram)
        )
    }
}
