//! Has a large value that replaces a state computed a part at a time, and each part written there at once.
//!
//! What else reads the value then reads the state, so the arena never holds more of it than a part.

use std::collections::HashSet;

use tenure_graph::ops::{Corner, Cut, Need, Needs, Overwrite, Piece, Reach};
use tenure_graph::{Dim, Graph, Node, Op, Origin, Value, ValueId, Values};

use crate::edits::Edits;
use crate::error::Error;
use crate::new_graph::{Built, NewGraph};
use crate::pass;
use crate::uses::Uses;

/// A part of this size is still cached when it is copied, and has enough rows to keep a product at full speed.
const PART_BYTES: u64 = 512 << 10;

/// Each part has nodes of its own.
const MAX_PARTS: u64 = 16;

/// `graph`, with the large values that replace its states written in parts. `None` if it has none that can be.
///
/// The writes come earlier than they did. So this suits no graph that is yet to get nodes that can fail.
pub fn write_states_in_parts(graph: &Graph) -> Result<Option<Graph>, Error> {
    if graph.states().is_empty() {
        return Ok(None);
    }
    pass::edited(graph, edits)
}

fn edits(graph: &Graph) -> Edits<'_> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    let regions: Vec<_> = graph.nodes().into_iter().flat_map(Node::regions).collect();
    let yields = regions.iter().flat_map(|region| &region.yields);
    let yielded: HashSet<_> = yields.map(|&id| graph.value(id).root().id()).collect();

    for region in regions {
        let nodes = graph.nodes_in(region);
        for write in region.nodes.iter().map(|&id| graph.node(id)) {
            if !matches!(write.op(), Op::Overwrite(_)) || write.undo().is_some() {
                continue;
            }
            // A yield that lay in the state might outlast the next write to that.
            if yielded.contains(&write.operand(1).root().id()) {
                continue;
            }
            let Some(filling) = Filling::of(write, &uses) else {
                continue;
            };
            let last = filling.source.node;
            let is_here = region.nodes.contains(&last.id());
            let is_free = !edits.replacements.contains_key(&last.id());
            if is_here && is_free && may_come_after(write, last, &nodes) {
                tracing::debug!(state = filling.state.name(), "is written in parts");
                edits.bypass(write, write.operand(1));
                edits.replace(last, filling.operands(), move |new, operands| {
                    filling.build(new, operands)
                });
            }
        }
    }
    edits
}

/// Whether `write` may move up to just after `last`. `nodes` are all those of their region.
fn may_come_after(write: Node<'_>, last: Node<'_>, nodes: &[Node<'_>]) -> bool {
    let corner = write.operand(0);
    for node in nodes.iter().skip_while(|node| node.id() != last.id()) {
        let is_of_write = node.id() == write.id() || node.results().any(|it| it == corner);
        let reads_state = node.operands().any(|it| it.root() == corner.root());
        // Before a node that can fail, the write would need a copy of all that it replaces.
        if node.may_fail() || (reads_state && !is_of_write) {
            return false;
        }
    }
    true
}

/// How one state gets its new value.
struct Filling<'g> {
    state: Value<'g>,
    source: Source<'g>,
    /// For each axis of the state, that of the source's result.
    axes: Vec<usize>,
    /// The positions of each part but the last.
    rows: u64,
}

impl<'g> Filling<'g> {
    /// `None` if the value that `write` copies is small, or cannot be computed in parts.
    fn of(write: Node<'g>, uses: &Uses<'g>) -> Option<Self> {
        // Other readers may take the value with its axes in any order, so all of them go back to this one.
        let mut value = write.operand(1);
        let mut axes: Vec<_> = (0..value.rank()).collect();
        while let Some(node) = value.producer()
            && let Op::Transpose(transpose) = node.op()
        {
            for axis in &mut axes {
                *axis = transpose.axes[*axis];
            }
            value = node.operand(0);
        }

        let elements = value.tensor_type().max_elements()?;
        let bytes = elements.saturating_mul(value.dtype().bytes() as u64);
        if bytes <= PART_BYTES || value.shape().iter().any(Dim::is_run_time) {
            return None;
        }
        let sources = (0..value.rank()).filter_map(|axis| Source::of(value, axis, uses));
        let source = sources.max_by_key(Source::most_rows)?;
        let parts = bytes.div_ceil(PART_BYTES).min(MAX_PARTS);
        Some(Self {
            state: write.operand(0).root(),
            rows: source.most_rows().div_ceil(parts),
            source,
            axes,
        })
    }

    /// The values that [`Self::build`] takes.
    fn operands(&self) -> Vec<Value<'g>> {
        let mut operands = vec![self.state];
        self.source.list_operands(&mut operands);
        operands
    }

    /// Writes all parts, and returns the source's result as it then lies in the state.
    fn build(&self, new: &mut NewGraph<'_>, operands: &[ValueId]) -> Built {
        let result = self.source.node.result(0);
        let corner = Corner {
            shape: self.axes.iter().map(|&axis| result.dim(axis)).collect(),
        };
        let mut inverse = vec![0; self.axes.len()];
        for (own, &axis) in self.axes.iter().enumerate() {
            inverse[axis] = own;
        }
        let state_axis = inverse[self.source.axis];

        let mut state = new.apply(corner.clone(), &operands[..1])?;
        for start in (0..self.source.most_rows()).step_by(self.rows as usize) {
            let cut = Cut::range(start as i64, (start + self.rows) as i64);
            let place = new.builder.slice(state, state_axis, cut.clone())?;
            let length = new.builder.value(place).dim(state_axis);
            let mut given = operands[1..].iter().copied();
            let part = self.source.build(new, &cut, &length, &mut given)?;
            let part = new.builder.transpose(part, &self.axes)?;
            let written = new.builder.apply(Overwrite, &[place, part])?;
            state = new.apply(corner.clone(), &[written])?;
        }
        new.builder.transpose(state, &inverse)
    }
}

/// A node that computes each range along an axis from the same range of its operands, or from all of them.
struct Source<'g> {
    node: Node<'g>,
    axis: usize,
    needs: Needs,
    /// By operand: how its part is computed, if nothing else needs that operand.
    inner: Vec<Option<Source<'g>>>,
}

impl<'g> Source<'g> {
    /// `None` unless the root of `value` can be left out in this way.
    fn of(value: Value<'g>, axis: usize, uses: &Uses<'g>) -> Option<Self> {
        let node = value.producer()?;
        let reads_state = |operand: Value<'_>| operand.root().origin() == Origin::State;
        let is_plain = node.results().len() == 1
            && node.op().is_pure()
            && !node.op().is_control()
            && !node.is_constant()
            && !node.may_fail()
            && node.destination().is_none()
            && !node.operands().any(reads_state);
        if !is_plain || value.dim(axis).upper_bound() < 2 {
            return None;
        }

        let needs = node.needs(axis)?;
        let mut inner = Vec::new();
        for (need, operand) in needs.iter().zip(node.operands()) {
            inner.push(match *need {
                Need::Whole => None,
                Need::Part {
                    axis: own,
                    ref reach,
                } if *reach == Reach::SAME && operand.dim(own) == value.dim(axis) => {
                    let private = uses.sole_reader(operand);
                    private.and_then(|_| Self::of(operand, own, uses))
                }
                Need::Part { .. } | Need::Positions { .. } => return None,
            });
        }
        if node.is_view() && inner[0].is_none() {
            return None;
        }
        Some(Self {
            node,
            axis,
            needs,
            inner,
        })
    }

    fn most_rows(&self) -> u64 {
        self.node.result(0).dim(self.axis).upper_bound() as u64
    }

    /// Adds what it reads and does not compute, in the order in which [`Self::build`] takes that.
    fn list_operands(&self, operands: &mut Vec<Value<'g>>) {
        for (inner, operand) in self.inner.iter().zip(self.node.operands()) {
            match inner {
                Some(source) => source.list_operands(operands),
                None => operands.push(operand),
            }
        }
    }

    /// The part of the result that `cut` takes, which has `length` positions.
    fn build(
        &self,
        new: &mut NewGraph<'_>,
        cut: &Cut,
        length: &Dim,
        given: &mut impl Iterator<Item = ValueId>,
    ) -> Built {
        let mut operands = Values::new();
        for (inner, need) in self.inner.iter().zip(&self.needs) {
            if let Some(source) = inner {
                operands.push(source.build(new, cut, length, given)?);
                continue;
            }
            let whole = given.next().expect("each operand is listed");
            operands.push(match *need {
                Need::Part { axis, .. } => new.builder.slice(whole, axis, cut.clone())?,
                _ => whole,
            });
        }

        let piece = Piece {
            axis: self.axis,
            start: cut.start.clone(),
            length: length.clone(),
            origin: cut.start.clone(),
            padding: None,
        };
        let op = new.op(self.node.op());
        let op = new.builder.restricted(op, &piece, &operands);
        let part = new.builder.apply(op, &operands)?;
        new.builder.suggest_name(part, self.node.result(0).name())?;
        Ok(part)
    }
}
