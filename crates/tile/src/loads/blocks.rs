//! The ways in which one kernel can take its streamed operands, and what each costs.

use tenure_graph::ops::{Combine, Need, Positions, Reach};
use tenure_graph::{Costs, Dim, Node, ReadCosts, Target, Value, WindowKind};

use super::source::{Finder, Part, Source, Way, whole};
use crate::profile::element_bytes;
use crate::run::{Direction, has_planned_tensors};
use crate::search::MAX_PARTS;
use crate::span::{ceil_div, round_up};

/// Up to this many blocks are written out one by one. More are a loop.
pub(crate) const MAX_UNROLLED_BLOCKS: i64 = 4;

/// A kernel that goes through its streamed operands in blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blocks {
    /// An index into the node's [`Direction::all`].
    pub direction: usize,
    /// The rows of each block but the last.
    pub step: i64,
}

/// The arena bytes and the nanoseconds that streaming adds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    /// While the kernel reads the operands.
    pub held: u64,
    /// The most at once, on the way there too.
    pub peak: u64,
    pub time: f64,
}

impl Cost {
    /// Adds something that is made afterwards, while this is held.
    pub fn then(&mut self, next: Self) {
        self.peak = self.peak.max(self.held.saturating_add(next.peak));
        self.held = self.held.saturating_add(next.held);
        self.time += next.time;
    }

    /// Turns all that is held into `bytes` others.
    fn convert(&mut self, bytes: u64, time: f64) {
        self.peak = self.peak.max(self.held.saturating_add(bytes));
        self.held = bytes;
        self.time += time;
    }
}

/// The part of each operand that `length` rows from `start` on need, if those are plain ranges.
pub(crate) fn operand_parts(
    finder: Finder<'_>,
    node: Node<'_>,
    direction: &Direction,
    start: &Dim,
    length: &Dim,
) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    for (operand, need) in node.operands().zip(&direction.needs) {
        let mut part = whole(operand);
        match need {
            Need::Whole => {}
            Need::Part { axis, reach } => part[*axis] = Some(finder.reached(reach, start, length)?),
            Need::Positions { .. } => return None,
        }
        parts.push(part);
    }
    Some(parts)
}

/// Estimates for one kernel.
pub(crate) struct Estimator<'a, 'g> {
    pub finder: Finder<'a>,
    pub target: &'a dyn Target,
    pub node: Node<'g>,
    pub costs: Costs,
    pub reads: ReadCosts,
}

impl Estimator<'_, '_> {
    /// That of making `part` of an operand, as the kernel needs it.
    pub fn operand(&self, index: usize, part: Part) -> Cost {
        let mut cost = self.source(&self.finder.find(self.node.operand(index), part));
        let packing = self.target.packing(self.node, index);
        if packing.is_some_and(|packing| packing.required) {
            let time = self.costs.launch + cost.held as f64 * self.reads.packed_byte;
            cost.convert(cost.held, time);
        }
        cost
    }

    pub fn source(&self, source: &Source<'_>) -> Cost {
        let bytes = source.bytes;
        let mut cost = Cost::default();
        match &source.way {
            Way::Given => {}
            Way::Load(part) => {
                let reads = bytes as f64 / run_bytes(source.value, part, self.target);
                let reading = reads * self.reads.read + bytes as f64 * self.reads.byte;
                cost.convert(bytes, self.costs.launch + reading);
            }
            Way::Lookup { indices, table, .. } => {
                cost.then(self.source(indices));
                cost.then(self.source(table));
            }
            Way::Compute { operands, .. } => {
                for operand in operands {
                    cost.then(self.source(operand));
                }
                let Some(node) = source.value.producer().filter(|node| !node.is_view()) else {
                    return cost;
                };
                let touched = cost.held as f64 + bytes as f64;
                let time = self.costs.launch + touched * self.costs.cached_byte;
                let takes_its_place = |(index, operand): (usize, &Source<'_>)| {
                    operand.bytes == bytes && node.may_overwrite(index, self.target)
                };
                if operands.iter().enumerate().any(takes_its_place) {
                    cost.held = cost.held.saturating_sub(bytes);
                }
                cost.convert(bytes, time);
            }
        }
        cost
    }

    /// Each way to cut the kernel so that it needs only a block of operand `largest` at a time. `streamed` lists the
    /// operands that come from the file.
    pub fn cuts(&self, streamed: &[usize], largest: usize) -> Vec<(Blocks, Cost)> {
        let node = self.node;
        let grows_state = node.destination() != node.window();
        if node.results().len() != 1 || grows_state || !has_planned_tensors(node) {
            return Vec::new();
        }
        let mut cuts = Vec::new();
        for (index, direction) in Direction::all(node).iter().enumerate() {
            let Some(length) = direction.length(node).as_const() else {
                continue;
            };
            let is_sum = matches!(
                direction.combine,
                None | Some(Combine::Residual | Combine::Sum)
            );
            if !is_sum || !matches!(direction.needs.get(largest), Some(Need::Part { .. })) {
                continue;
            }
            for step in steps(length, self.granule(direction)) {
                let Some(cost) = self.in_blocks(streamed, direction, length, step) else {
                    break;
                };
                let blocks = Blocks {
                    direction: index,
                    step,
                };
                cuts.push((blocks, cost));
            }
        }
        cuts
    }

    /// What the rows of a block must be a multiple of.
    fn granule(&self, direction: &Direction) -> i64 {
        let mut granule = self.costs.lanes.max(1);
        for need in &direction.needs {
            if let Need::Part {
                reach: Reach::Scaled { per, .. },
                ..
            } = *need
            {
                granule = crate::span::lcm(granule, per);
            }
        }
        granule
    }

    fn in_blocks(
        &self,
        streamed: &[usize],
        direction: &Direction,
        length: i64,
        step: i64,
    ) -> Option<Cost> {
        let node = self.node;
        let count = ceil_div(length, step);
        let last = (count - 1) * step;
        operand_parts(
            self.finder,
            node,
            direction,
            &last.into(),
            &(length - last).into(),
        )?;
        let parts = operand_parts(self.finder, node, direction, &Dim::ZERO, &step.into())?;
        let mut block = Cost::default();
        for &index in streamed {
            block.then(self.operand(index, parts[index].clone()));
        }

        // Each block goes through the other factor again, or through the sums so far.
        let revisited = node.multiply_adds() / length as f64 * size_of::<f32>() as f64;
        block.time += self.costs.launch + revisited * self.costs.cached_byte;
        let extra = self.result_in_blocks(direction, count);
        Some(Cost {
            held: block.held.saturating_add(extra.held),
            peak: block.peak.saturating_add(extra.held),
            time: block.time * count as f64 + extra.time,
        })
    }

    /// What it adds that the result is made in `count` steps.
    fn result_in_blocks(&self, direction: &Direction, count: i64) -> Cost {
        let node = self.node;
        let result = node.result(0);
        let bytes = element_bytes(result, self.target);
        let copy = |bytes: u64| self.costs.launch + 2.0 * self.costs.cached_byte * bytes as f64;
        let mut cost = Cost::default();
        if node.window().is_some() {
            cost.held = bytes;
            cost.time = copy(bytes);
        }
        if direction.combine == Some(Combine::Sum) {
            cost.held = cost.held.saturating_add(bytes);
            cost.time += count as f64 * 2.0 * copy(bytes);
        }
        if direction.combine.is_some() {
            // A loop cannot add in place, so it copies each sum back.
            if count > MAX_UNROLLED_BLOCKS {
                cost.held = cost.held.saturating_add(bytes);
                cost.time += count as f64 * copy(bytes);
            }
            return cost;
        }

        let mut operands = node.operands().enumerate();
        let was_in_place = operands.any(|(index, operand)| {
            !operand.root().is_constant() && node.may_overwrite(index, self.target)
        });
        if was_in_place {
            cost.held = cost.held.saturating_add(bytes);
        }
        if WindowKind::of_rows(result, direction.axis) > self.target.writes_windows(node) {
            let part = bytes / count as u64;
            cost.held = cost.held.saturating_add(part);
            cost.time += count as f64 * copy(part);
        }
        cost
    }
}

/// Ever smaller blocks of an axis, down to one granule.
fn steps(length: i64, granule: i64) -> Vec<i64> {
    let mut steps = Vec::new();
    let mut previous = length;
    let mut parts = 2;
    while parts <= MAX_PARTS && previous > granule {
        let step = round_up(ceil_div(length, parts), granule);
        parts += (parts / 3).max(1);
        if step < previous {
            steps.push(step);
            previous = step;
        }
    }
    steps
}

/// How many bytes of `part` of a stored weight lie together in its file.
fn run_bytes(weight: Value<'_>, part: &Part, target: &dyn Target) -> f64 {
    let mut bytes = target.element_bytes(weight.dtype()) as f64;
    for (axis, positions) in part.iter().enumerate().rev() {
        match positions {
            None => bytes *= weight.dim(axis).upper_bound() as f64,
            Some(Positions::Range { length, .. }) => {
                return bytes * length.upper_bound().max(1) as f64;
            }
            Some(Positions::Listed) => break,
        }
    }
    bytes
}
