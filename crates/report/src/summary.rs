//! A plan or a layout on one screen.

use tenure_graph::Target;
use tenure_pack::Solution;
use tenure_plan::{Count, Plan, Size};

use crate::chart::chart;
use crate::table::STRONG;
use crate::tiles;
use crate::{Block, Diagram, Table, printable};

/// The most tensors listed at the peak.
const SHOWN: usize = 6;

/// One line of the list of what is alive at the peak.
struct AtPeak {
    size: u64,
    name: String,
    /// Its type and shape, or nothing if it is no tensor.
    tensor: String,
}

/// How many bytes a plan needs, why, and where its peak is.
pub fn summary(plan: &Plan, target: &dyn Target) -> String {
    let name = printable(plan.graph.name());
    let commands = plan.commands.len() - 1; // The return is not counted.
    let heading = format!(
        "{STRONG}{name}{STRONG:#} on {}: {commands} commands in {} order, {} buffers",
        plan.target,
        plan.order,
        plan.buffers.len()
    );

    let peak = plan.peak();
    let diagram = Diagram::of_plan(plan);
    let node = printable(
        &diagram
            .labels()
            .shorten(plan.command_name(peak.command), 52),
    );
    let place = format!("command {}, `{node}`", peak.command);
    let mut alive = Vec::new();
    for buffer in peak.alive {
        let tensor = match buffer.value {
            Some(value) => tiles::type_of(plan.graph.value(value)),
            None => String::new(),
        };
        alive.push(AtPeak {
            size: buffer.size,
            name: buffer.name,
            tensor,
        });
    }

    let figures = figures(plan, target);
    let picture = picture(&diagram, &place, &alive);
    format!("{heading}\n\n{figures}{picture}")
}

fn figures(plan: &Plan, target: &dyn Target) -> Table {
    let mut figures = Table::new("<><");
    let parts = format!(
        "weights {} + arena {} + state {}",
        Size(plan.weight_bytes()),
        Size(plan.arena_bytes()),
        Size(plan.state_bytes())
    );
    figures.row(&[&"total", &Size(plan.total_bytes()), &parts]);
    if let bytes @ 1.. = plan.streamed_bytes() {
        figures.row(&[
            &"streamed",
            &Size(bytes),
            &"weights that each run reads from the file",
        ]);
    }
    arena_rows(
        &mut figures,
        plan.arena_bytes(),
        plan.lower_bound_bytes(),
        plan.unpacked_bytes(),
        plan.arenas.len(),
    );

    let floor = format!("the floor is {}", plan.barrier_floor);
    figures.row(&[&"barriers", &plan.barriers(), &floor]);
    figures.row(&[&"reuse", &plan.reuse, &plan.reason]);
    if let Some((runs, remark)) = tiles::summary(plan) {
        figures.row(&[&"tiled", &runs, &remark]);
    }
    counted_rows(&mut figures, plan);

    let refusals = plan.refusals(target);
    if !refusals.is_empty() {
        let ops: Vec<_> = refusals.into_iter().map(|refusal| refusal.op).collect();
        let note = format!(
            "planned as opaque, but {} cannot run {}",
            plan.target,
            ops.join(", ")
        );
        figures.row(&[&"unknown", &ops.len(), &note]);
    }
    figures
}

fn counted_rows(figures: &mut Table, plan: &Plan) {
    let counted = plan.counted().count();
    if counted == 0 {
        return;
    }

    let mut retains = 0;
    let mut releases = 0;
    for command in &plan.commands {
        for count in command.counts.before.iter().chain(&command.counts.after) {
            match count {
                Count::Retain(_) => retains += 1,
                Count::Release(_) => releases += 1,
            }
        }
    }

    let what = "values sized at run time, which arena_bytes and the total leave out";
    let freed = format!("freed by {retains} retain and {releases} release commands");
    figures.row(&[&"counted", &counted, &what]);
    figures.row(&[&"", &"", &freed]);
}

/// How large a packer's layout is, and where its peak is.
pub fn layout_summary(diagram: &Diagram, solution: &Solution) -> String {
    let heading = format!(
        "{STRONG}{}{STRONG:#}: {} buffers in {} bytes",
        printable(&diagram.title),
        solution.placements.len(),
        solution.total()
    );

    let mut figures = Table::new("<><");
    let buffers = diagram.blocks.chunk_by(|a, b| a.name == b.name);
    let unpacked = buffers.map(extent).fold(0, u64::saturating_add);
    arena_rows(
        &mut figures,
        solution.total(),
        solution.lower_bound,
        unpacked,
        solution.arenas.len(),
    );
    let optimal = if solution.optimal {
        "proved"
    } else {
        "not proved"
    };
    figures.row(&[&"optimal", &optimal]);

    // Backwards, so that the first of equal peaks wins.
    let levels = diagram.curve().into_iter().rev();
    let highest = levels.max_by_key(|level| level.alive);
    let peak = highest.map_or(0, |level| level.time);
    let mut alive = Vec::new();
    for block in &diagram.blocks {
        if block.time.contains(&peak) {
            alive.push(AtPeak {
                size: block.size(),
                name: block.name.clone(),
                tensor: String::new(),
            });
        }
    }
    alive.sort_by_key(|it| std::cmp::Reverse(it.size));

    let picture = picture(diagram, &format!("time {peak}"), &alive);
    format!("{heading}\n\n{figures}{picture}")
}

/// From the lowest byte to the highest of one buffer, which gaps cut into several blocks.
fn extent(blocks: &[Block]) -> u64 {
    let start = blocks.iter().map(|block| block.bytes.start).min();
    let end = blocks.iter().map(|block| block.bytes.end).max();
    end.unwrap_or(0) - start.unwrap_or(0)
}

fn arena_rows(figures: &mut Table, arena: u64, bound: u64, unpacked: u64, arenas: usize) {
    let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
    let mut distance = match arena.saturating_sub(bound) {
        0 => "at the lower bound".into(),
        over => format!(
            "{:.1}% above the lower bound of {}",
            percent(over, bound),
            Size(bound)
        ),
    };
    if arenas > 1 {
        distance += &format!(", in {arenas} parts");
    }
    figures.row(&[&"arena", &Size(arena), &distance]);

    let saving = percent(unpacked.saturating_sub(arena), unpacked);
    let saving = format!("one allocation each; packing saves {saving:.1}%");
    figures.row(&[&"unpacked", &Size(unpacked), &saving]);
}

/// The chart, and the largest of what is `alive` at the peak.
fn picture(diagram: &Diagram, place: &str, alive: &[AtPeak]) -> String {
    if alive.is_empty() {
        return String::new();
    }

    let (shown, rest) = alive.split_at(SHOWN.min(alive.len()));
    let labels = diagram.labels();
    let mut table = Table::new("><<");
    for AtPeak { size, name, tensor } in shown {
        table.row(&[
            &format!("{:>9}", Size(*size)),
            &labels.shorten(name, 46),
            tensor,
        ]);
    }
    if !rest.is_empty() {
        let size = Size(rest.iter().map(|it| it.size).sum());
        table.row(&[&size, &format!("and {} more", rest.len())]);
    }

    let chart = chart(diagram);
    format!("\n{chart}\n{STRONG}peak{STRONG:#} at {place}\n{table}")
}
