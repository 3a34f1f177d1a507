//! Lets the producers of a concatenation's operands write where those belong, so that nothing is copied.
//!
//! The whole result then exists from the first such producer on. So operands are placed from the latest backwards,
//! for as long as that leaves the peak of their region where it is.

use tenure_graph::ops::{Duplicate, Room};
use tenure_graph::{
    Builder, Dim, Error, Graph, Node, Region, Substitution, Target, Value, ValueId, Values,
    WindowKind,
};
use tenure_rewrite::Splice;

use crate::profile::Profile;

/// The edits for every concatenation of `graph`.
pub(crate) fn placements<'g>(graph: &'g Graph, target: &dyn Target) -> Vec<Splice<'g>> {
    let mut regions: Vec<&Region> = vec![graph.body()];
    regions.extend(graph.nodes().into_iter().flat_map(Node::regions));

    let mut splices = Vec::new();
    for region in regions {
        let mut nodes = region.nodes.iter().map(|&id| graph.node(id));
        if !nodes.any(|node| node.op().concatenates().is_some()) {
            continue;
        }
        let mut placer = Placer::new(Profile::new(graph, region, target), target);
        for position in 0..placer.profile.stages.len() {
            if let Some(concat) = Concatenation::at(&placer.profile, position) {
                let placed = placer.choose(concat, position);
                splices.extend(concat.splices(&placed));
            }
        }
    }
    splices
}

struct Placer<'a, 'g> {
    profile: Profile<'g>,
    target: &'a dyn Target,
    /// By position: the bytes alive, with the placements so far.
    live: Vec<u64>,
    peak: u64,
    /// By position: whether the node is edited already.
    is_taken: Vec<bool>,
}

impl<'a, 'g> Placer<'a, 'g> {
    fn new(profile: Profile<'g>, target: &'a dyn Target) -> Self {
        Self {
            live: profile.stages.iter().map(|stage| stage.during).collect(),
            peak: profile.peak(),
            is_taken: vec![false; profile.stages.len()],
            profile,
            target,
        }
    }

    /// The operands to place, by index, in the order in which they are computed.
    fn choose(&mut self, concat: Concatenation<'g>, position: usize) -> Vec<usize> {
        let Some(whole) = self.profile.buffer(concat.node.result(0)) else {
            return Vec::new();
        };
        let mut candidates: Vec<_> = (0..concat.node.operands().len())
            .filter_map(|index| Some((self.producer(concat, index, position)?, index)))
            .collect();
        candidates.sort_unstable();

        let mut placed = Vec::new();
        let mut born = position;
        for (producer, index) in candidates.into_iter().rev() {
            let operand = concat.node.operand(index);
            let Some(part) = self.profile.buffer(operand) else {
                continue;
            };
            // A kernel cannot read from the storage that it writes a window of.
            let reads_it = |&other: &usize| {
                let node = concat.node.operand(other).producer();
                node.is_some_and(|node| node.operands().any(|read| read.root() == operand))
            };
            if placed.iter().any(reads_it) {
                continue;
            }

            let mut live = self.live[producer..=position].to_vec();
            for bytes in &mut live[..born - producer] {
                *bytes += whole.bytes;
            }
            // A producer that ran in place had no bytes of its own to give up.
            let in_place = !self.profile.stages[producer].overwritable.is_empty();
            for bytes in &mut live[usize::from(in_place)..] {
                *bytes = bytes.saturating_sub(part.bytes);
            }
            if live.iter().any(|&bytes| bytes > self.peak) {
                break;
            }
            self.live[producer..=position].copy_from_slice(&live);
            self.is_taken[producer] = true;
            self.is_taken[position] = true;
            born = producer;
            placed.push(index);
        }
        placed.reverse();
        placed
    }

    /// The position of the kernel that computes an operand, if it can write that into the result.
    fn producer(&self, concat: Concatenation<'g>, index: usize, position: usize) -> Option<usize> {
        let operand = concat.node.operand(index);
        let buffer = self.profile.buffer(operand)?;
        let node = self.profile.stages[buffer.first].node;
        let result = concat.node.result(0);

        let kind = WindowKind::of_rows(result, concat.axis);
        let is_writable =
            operand.is_dense_in(result.axis_order()) && kind <= self.target.writes_windows(node);
        // Other readers might need a copy of a strided window, and later ones would keep the whole alive.
        let is_readable = buffer.last == position
            && (kind == WindowKind::Contiguous || self.profile.readers(operand.id()) == [position]);
        let is_plain = operand.is_root()
            && node.is_kernel()
            && node.results().len() == 1
            && !operand.is_empty()
            && !self.is_taken[buffer.first]
            && concat
                .node
                .operands()
                .filter(|other| other.root() == operand)
                .count()
                == 1;
        (is_writable && is_readable && is_plain).then_some(buffer.first)
    }
}

#[derive(Clone, Copy)]
struct Concatenation<'g> {
    node: Node<'g>,
    axis: usize,
}

impl<'g> Concatenation<'g> {
    fn at(profile: &Profile<'g>, position: usize) -> Option<Self> {
        let node = profile.stages[position].node;
        let axis = node.op().concatenates()?;
        let result = node.result(0);
        // What a region hands on must own its bytes, and would be copied after all.
        let is_inner = profile.readers(result.id()).last() < Some(&profile.stages.len());
        let is_output = node
            .graph()
            .outputs()
            .iter()
            .any(|output| output.value == result.id());
        // The room is made before its first part, when a later part's length may not have been read yet.
        let is_planned = node
            .operands()
            .all(|operand| !operand.shape().iter().any(Dim::is_run_time));
        let suits = node.is_kernel() && result.is_root() && is_planned && (is_inner || is_output);
        suits.then_some(Self { node, axis })
    }

    /// The edits of the producers of the `placed` operands, and of the concatenation itself.
    fn splices(self, placed: &[usize]) -> Vec<Splice<'g>> {
        let Some(&earliest) = placed.first() else {
            return Vec::new();
        };
        let mut splices = Vec::new();
        for &index in placed {
            let Some(producer) = self.node.operand(index).producer() else {
                continue;
            };
            // The earliest makes the room, and the others find it as the root of that operand.
            let mut operands: Vec<_> = producer.operands().map(Value::id).collect();
            let count = operands.len();
            if index != earliest {
                operands.push(self.node.operand(earliest).id());
            }
            let build = move |builder: &mut Builder,
                              symbols: &Substitution<'_>,
                              operands: &[ValueId]| {
                let room = match operands.get(count) {
                    Some(&sibling) => builder.value(sibling).root().id(),
                    None => self.room(builder, symbols)?,
                };
                let window = self.window(builder, symbols, room, index)?;
                let part =
                    builder.apply_into(symbols.op(producer.op()), &operands[..count], window)?;
                Ok(Values::from_elem(part, 1))
            };
            splices.push(Splice::of(producer, operands, build));
        }

        let placed = placed.to_vec();
        let build =
            move |builder: &mut Builder, symbols: &Substitution<'_>, operands: &[ValueId]| {
                let room = builder.value(operands[earliest]).root().id();
                let mut parts = Values::from(operands);
                for (index, part) in parts
                    .iter_mut()
                    .enumerate()
                    .filter(|(index, _)| !placed.contains(index))
                {
                    let window = self.window(builder, symbols, room, index)?;
                    *part = builder.apply_into(Duplicate::Dense, &[*part], window)?;
                }
                Ok(Values::from_elem(builder.join(room, &parts)?, 1))
            };
        splices.push(Splice::of(
            self.node,
            self.node.operands().map(Value::id).collect(),
            build,
        ));
        splices
    }

    fn room(self, builder: &mut Builder, symbols: &Substitution<'_>) -> Result<ValueId, Error> {
        let result = self.node.result(0);
        let room = Room {
            tensor: symbols.tensor_type(result),
            axis: self.axis,
            order: result.axis_order(),
        };
        let room = builder.apply(room, &[])?;
        builder.suggest_name(room, result.name())?;
        Ok(room)
    }

    fn window(
        self,
        builder: &mut Builder,
        symbols: &Substitution<'_>,
        room: ValueId,
        index: usize,
    ) -> Result<ValueId, Error> {
        let length = |operand: Value<'_>| symbols.apply(&operand.dim(self.axis));
        let start: Dim = self.node.operands().take(index).map(length).sum();
        builder.narrow(room, self.axis, start, length(self.node.operand(index)))
    }
}
