//! Rectangles of bytes over time: what a plan and a bare layout have in common.

use std::collections::BTreeMap;
use std::ops::Range;

use tenure_pack::{Holding, Problem, Solution};
use tenure_plan::{BufferId, Plan, Size};

/// One buffer, or one stretch of a buffer with gaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its name.
    pub name: String,
    /// What else there is to say of it.
    pub detail: String,
    /// The names of what takes it over in place.
    pub later_names: Vec<String>,
    /// Its arena.
    pub arena: usize,
    /// Its bytes there.
    pub bytes: Range<u64>,
    /// When it is alive.
    pub time: Range<u64>,
}

impl Block {
    pub(crate) fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

/// A layout, ready to draw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagram {
    /// What it is of.
    pub title: String,
    /// Its figures, in a line.
    pub caption: String,
    /// The size of each arena. They are drawn one above another.
    pub arenas: Vec<u64>,
    /// The rectangles.
    pub blocks: Vec<Block>,
    /// What happens at each time, if time counts commands.
    pub commands: Vec<String>,
    /// The times at which waves start.
    pub waves: Vec<u64>,
}

impl Diagram {
    /// The arenas of a plan.
    pub fn of_plan(plan: &Plan) -> Self {
        let block = |(id, buffer): (u32, &tenure_plan::Buffer)| Block {
            name: plan.buffer_name(BufferId(id)),
            detail: detail(plan, &buffer.interval),
            later_names: buffer
                .interval
                .values
                .iter()
                .skip(1)
                .map(|&value| plan.graph.value(value).name().into())
                .collect(),
            arena: buffer.arena,
            bytes: buffer.offset..buffer.offset + buffer.interval.size,
            time: buffer.interval.first.into()..u64::from(buffer.interval.last) + 1,
        };
        let command = |command: &tenure_plan::Command| match command
            .action
            .node()
            .map(|id| plan.graph.node(id))
        {
            Some(node) => format!("{} {}", node.op().name(), node.name()),
            None => "return".into(),
        };
        let [arena, bound, unpacked] = [
            plan.arena_bytes(),
            plan.lower_bound_bytes(),
            plan.unpacked_bytes(),
        ]
        .map(Size);
        Self {
            title: plan.graph.name().into(),
            caption: format!(
                "arena {arena}, lower bound {bound}, one allocation each {unpacked}, reuse {}",
                plan.reuse
            ),
            arenas: plan.arenas.clone(),
            blocks: (0..).zip(&plan.buffers).map(block).collect(),
            commands: plan.commands.iter().map(command).collect(),
            waves: (0..)
                .zip(&plan.commands)
                .filter(|(_, command)| command.starts_wave)
                .map(|(at, _)| at)
                .collect(),
        }
    }

    /// A packer's solution, with `name` for each buffer's index.
    pub fn of_layout(
        title: &str,
        problem: &Problem,
        solution: &Solution,
        name: impl Fn(usize) -> String,
    ) -> Self {
        let mut blocks = Vec::with_capacity(problem.buffers.len());
        for (index, (buffer, place)) in problem.buffers.iter().zip(&solution.placements).enumerate()
        {
            let block = |Holding { time, bytes }| Block {
                name: name(index),
                detail: String::new(),
                later_names: Vec::new(),
                arena: place.arena,
                bytes: place.offset + bytes.start..place.offset + bytes.end,
                time,
            };
            blocks.extend(buffer.holdings().into_iter().map(block));
        }
        let caption = format!(
            "arena {}, lower bound {}",
            Size(solution.total()),
            Size(solution.lower_bound)
        );
        Self {
            title: title.into(),
            caption,
            arenas: solution.arenas.clone(),
            blocks,
            commands: Vec::new(),
            waves: Vec::new(),
        }
    }

    /// From the first time to the last, never empty.
    pub(crate) fn span(&self) -> Range<u64> {
        let first = self
            .blocks
            .iter()
            .map(|block| block.time.start)
            .min()
            .filter(|_| self.commands.is_empty())
            .unwrap_or(0);
        let last = self
            .blocks
            .iter()
            .map(|block| block.time.end)
            .max()
            .unwrap_or(1);
        first..last.max(self.commands.len() as u64)
    }

    /// Where each arena starts when they are stacked, and then their total.
    pub(crate) fn floors(&self) -> Vec<u64> {
        let tops = self.arenas.iter().scan(0_u64, |top, &size| {
            *top = top.saturating_add(size);
            Some(*top)
        });
        [0].into_iter().chain(tops).collect()
    }

    /// Each time at which the live bytes change, with what they become.
    pub(crate) fn curve(&self) -> Vec<(u64, u64)> {
        let mut changes: BTreeMap<u64, i128> = BTreeMap::new();
        for block in &self.blocks {
            *changes.entry(block.time.start).or_default() += i128::from(block.size());
            *changes.entry(block.time.end).or_default() -= i128::from(block.size());
        }
        let running = |alive: &mut i128, (time, change)| {
            *alive += change;
            Some((time, *alive as u64))
        };
        changes.into_iter().scan(0, running).collect()
    }
}

/// The type of a buffer's first value, and the values that take it over in place.
pub(crate) fn detail(plan: &Plan, interval: &tenure_plan::Interval) -> String {
    const SHOWN: usize = 3;
    let Some((&first, rest)) = interval.values.split_first() else {
        return "scratch".into();
    };
    let names: Vec<_> = rest
        .iter()
        .take(SHOWN)
        .map(|&value| plan.graph.value(value).name())
        .collect();
    let tensor = plan.graph.value(first).tensor_type();
    match rest.len() {
        0 => tensor.to_string(),
        1..=SHOWN => format!("{tensor}, then in place {}", names.join(", ")),
        count => format!(
            "{tensor}, then in place {} and {} more",
            names.join(", "),
            count - SHOWN
        ),
    }
}
