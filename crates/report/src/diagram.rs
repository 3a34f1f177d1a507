//! Rectangles of bytes over time: what a plan and a bare layout have in common.

use std::collections::BTreeMap;
use std::ops::Range;

use tenure_pack::{Holding, Problem, Solution};
use tenure_plan::{Action, BufferId, Interval, Plan, Size};

use crate::labels::Labels;
use crate::tiles::type_of;

/// One buffer, or one stretch of a buffer with gaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The buffer's name, unescaped. The stretches of one buffer share it.
    pub name: String,
    /// What else there is to say of it.
    pub detail: String,
    /// The names of what takes it over in place.
    pub later_names: Vec<String>,
    /// An index into [`Diagram::arenas`].
    pub arena: usize,
    /// Its bytes there.
    pub bytes: Range<u64>,
    /// When it is alive.
    pub time: Range<u64>,
}

impl Block {
    fn of_buffer(plan: &Plan, id: BufferId) -> Self {
        let buffer = &plan.buffers[id.index()];
        let interval = &buffer.interval;
        let later_values = interval.values.iter().skip(1);
        let later_names = later_values.map(|&value| plan.graph.value(value).name().into());
        Self {
            name: plan.buffer_name(id),
            detail: detail(plan, interval),
            later_names: later_names.collect(),
            arena: buffer.arena,
            bytes: buffer.offset..buffer.offset + interval.size,
            time: u64::from(interval.first)..u64::from(interval.last) + 1,
        }
    }

    pub(crate) fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

/// From `time` until the next level, `alive` bytes are alive.
#[derive(Clone, Copy)]
pub(crate) struct Level {
    pub time: u64,
    pub alive: u64,
}

/// A layout, ready to draw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagram {
    /// What it is of.
    pub title: String,
    /// Its figures, in a line.
    pub caption: String,
    /// What a plan's total is made of, each part with its name. A bare layout has none.
    pub shares: Vec<(&'static str, u64)>,
    /// The size of each arena. They are drawn one above another.
    pub arenas: Vec<u64>,
    /// The rectangles. Those of one buffer are adjacent.
    pub blocks: Vec<Block>,
    /// What happens at each time, if time counts commands.
    pub commands: Vec<String>,
    /// The times at which waves start.
    pub waves: Vec<u64>,
}

impl Diagram {
    /// The arenas of a plan.
    pub fn of_plan(plan: &Plan) -> Self {
        let mut commands = Vec::with_capacity(plan.commands.len());
        let mut waves = Vec::new();
        for (at, command) in (0..).zip(&plan.commands) {
            commands.push(label(plan, command.action));
            if command.starts_wave {
                waves.push(at);
            }
        }

        let mut caption = format!(
            "arena {}, lower bound {}, one allocation each {}, reuse {}",
            Size(plan.arena_bytes()),
            Size(plan.lower_bound_bytes()),
            Size(plan.unpacked_bytes()),
            plan.reuse
        );
        if let bytes @ 1.. = plan.streamed_bytes() {
            caption += &format!(", streams {}", Size(bytes));
        }
        let mut shares = vec![
            ("weights", plan.weight_bytes()),
            ("state", plan.state_bytes()),
        ];
        shares.retain(|&(_, bytes)| bytes > 0);
        shares.push(("arena", plan.arena_bytes()));

        let ids = (0..plan.buffers.len() as u32).map(BufferId);
        Self {
            title: plan.graph.name().into(),
            caption,
            shares,
            arenas: plan.arenas.clone(),
            blocks: ids.map(|id| Block::of_buffer(plan, id)).collect(),
            commands,
            waves,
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
            for Holding { time, bytes } in buffer.holdings() {
                blocks.push(Block {
                    name: name(index),
                    detail: String::new(),
                    later_names: Vec::new(),
                    arena: place.arena,
                    bytes: place.offset + bytes.start..place.offset + bytes.end,
                    time,
                });
            }
        }
        let caption = format!(
            "arena {}, lower bound {}",
            Size(solution.total()),
            Size(solution.lower_bound)
        );
        Self {
            title: title.into(),
            caption,
            shares: Vec::new(),
            arenas: solution.arenas.clone(),
            blocks,
            commands: Vec::new(),
            waves: Vec::new(),
        }
    }

    pub(crate) fn labels(&self) -> Labels<'_> {
        Labels::new(self.blocks.iter().map(|block| block.name.as_str()))
    }

    /// The sum of the shares.
    pub(crate) fn total(&self) -> u64 {
        self.shares
            .iter()
            .map(|&(_, bytes)| bytes)
            .fold(0, u64::saturating_add)
    }

    /// From the first time to the last, never empty.
    pub(crate) fn span(&self) -> Range<u64> {
        let starts = self.blocks.iter().map(|block| block.time.start);
        let ends = self.blocks.iter().map(|block| block.time.end);
        let end = ends.max().unwrap_or(1);
        if self.commands.is_empty() {
            starts.min().unwrap_or(0)..end
        } else {
            0..end.max(self.commands.len() as u64)
        }
    }

    /// Where each arena starts when they are stacked, and then their total.
    pub(crate) fn floors(&self) -> Vec<u64> {
        let mut floors = vec![0];
        let mut top = 0_u64;
        for &size in &self.arenas {
            top = top.saturating_add(size);
            floors.push(top);
        }
        floors
    }

    /// Each time at which the live bytes change, with what they become.
    pub(crate) fn curve(&self) -> Vec<Level> {
        let mut changes: BTreeMap<u64, i128> = BTreeMap::new();
        for block in &self.blocks {
            *changes.entry(block.time.start).or_default() += i128::from(block.size());
            *changes.entry(block.time.end).or_default() -= i128::from(block.size());
        }

        let mut curve = Vec::with_capacity(changes.len());
        let mut alive = 0;
        for (time, change) in changes {
            alive += change;
            curve.push(Level {
                time,
                alive: alive as u64,
            });
        }
        curve
    }
}

fn label(plan: &Plan, action: Action) -> String {
    let Some(id) = action.node() else {
        return "return".into();
    };
    let node = plan.graph.node(id);
    format!("{} {}", node.op().name(), node.name())
}

/// The type of a buffer's first value, and the values that take it over in place.
pub(crate) fn detail(plan: &Plan, interval: &Interval) -> String {
    const SHOWN: usize = 3;
    let Some((&first, rest)) = interval.values.split_first() else {
        return "scratch".into();
    };
    let names: Vec<_> = rest
        .iter()
        .take(SHOWN)
        .map(|&value| plan.graph.value(value).name())
        .collect();
    let tensor = type_of(plan.graph.value(first));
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
