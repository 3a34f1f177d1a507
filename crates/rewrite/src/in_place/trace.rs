//! Follows a state's next value back to the state, through operators that can work in its storage.

use tenure_graph::ops::ScatterNd;
use tenure_graph::{Dim, Node, NodeId, Op, Region, Value};

use crate::edits::Use;
use crate::uses::Uses;

/// How one state comes by its next value in place.
pub(super) struct Update<'g> {
    /// The state's place among the states.
    pub index: usize,
    pub state: Value<'g>,
    pub steps: Vec<Step<'g>>,
    /// The largest shape that it can have, unless no step changes its shape.
    pub room: Option<Vec<i64>>,
    /// The roots that come to lie in its storage, and so must not be read once it is written over.
    pub versions: Vec<Value<'g>>,
    /// Whether a step sees it under another shape, which it can only do while its layout has no gaps.
    is_reshaped: bool,
}

pub(super) enum Step<'g> {
    /// A `Concat` onto the state.
    Append {
        node: Node<'g>,
        axis: usize,
    },
    Scatter {
        node: Node<'g>,
        scatter: ScatterNd,
    },
    /// A side of a branch whose yield is copied over the state.
    Overwrite {
        side: Side<'g>,
        value: Value<'g>,
    },
    /// A side of a branch that yields an empty constant, which is how merged decoders say "as it was".
    Keep {
        side: Side<'g>,
    },
}

/// One yield of one side of a branch.
#[derive(Clone, Copy)]
pub(super) struct Side<'g> {
    pub node: Node<'g>,
    pub region: usize,
    index: usize,
}

impl<'g> Side<'g> {
    pub fn place(self) -> Use {
        Use::Yield {
            node: self.node.id(),
            region: self.region,
            index: self.index,
        }
    }

    pub fn nodes(self) -> Vec<Node<'g>> {
        self.node.graph().nodes_in(self.region())
    }

    fn region(self) -> &'g Region {
        &self.node.regions()[self.region]
    }

    fn value(self) -> Value<'g> {
        self.node.graph().value(self.region().yields[self.index])
    }
}

impl<'g> Update<'g> {
    /// `None` if the next value needs a second copy of the state, or is the state itself.
    pub fn of(index: usize, state: Value<'g>, after: Value<'g>, uses: &Uses<'g>) -> Option<Self> {
        let mut update = Self {
            index,
            state,
            steps: Vec::new(),
            room: None,
            versions: vec![state],
            is_reshaped: false,
        };
        if state.dtype() != after.dtype() || state.rank() != after.rank() {
            return None;
        }
        update.trace(after, &state.graph().body().nodes, uses)?;
        if update.steps.is_empty() {
            return None;
        }

        let changes_shape = |step: &Step<'_>| !matches!(step, Step::Scatter { .. });
        if update.steps.iter().any(changes_shape) {
            update.room = Some(update.find_room()?);
        } else if after.shape() != state.shape() {
            return None;
        }
        update.suits_room().then_some(update)
    }

    /// The yields that it changes.
    pub fn places(&self) -> impl Iterator<Item = Use> {
        self.steps.iter().filter_map(|step| match step {
            Step::Overwrite { side, .. } | Step::Keep { side } => Some(side.place()),
            Step::Append { .. } | Step::Scatter { .. } => None,
        })
    }

    /// Adds the steps that leave `value` in the state, all among the nodes of `region`. On failure some may remain.
    fn trace(&mut self, mut value: Value<'g>, region: &[NodeId], uses: &Uses<'g>) -> Option<()> {
        while value != self.state {
            let node = value.producer()?;
            region.binary_search(&node.id()).ok()?;
            match node.op() {
                Op::Reshape(_) if node.is_view() => self.is_reshaped = true,
                &Op::ScatterNd(scatter) if !node.operands().any(Value::is_counted) => {
                    self.steps.push(Step::Scatter { node, scatter });
                    self.versions.push(value);
                }
                Op::Concat(concat) if self.is_appended_by(node) => {
                    let axis = concat.axis;
                    self.steps.push(Step::Append { node, axis });
                    self.versions.push(value);
                }
                Op::If(_) => return self.trace_branch(node, value, uses),
                _ => return None,
            }
            value = node.operand(0);
        }
        Some(())
    }

    fn is_appended_by(&self, concat: Node<'_>) -> bool {
        concat.operands().len() == 2
            && concat.operand(0) == self.state
            && concat.operand(1).root() != self.state
    }

    fn trace_branch(&mut self, node: Node<'g>, result: Value<'g>, uses: &Uses<'g>) -> Option<()> {
        if result.rank() != self.state.rank() {
            return None;
        }
        let index = node.results().position(|other| other == result)?;
        let mut copies = 0;
        for region in 0..2 {
            let side = Side {
                node,
                region,
                index,
            };
            let value = side.value();
            // Any other reader of the result must still find it empty.
            if is_empty_constant(value) && uses.count(result) == 1 {
                self.steps.push(Step::Keep { side });
            } else if !self.try_side(side, uses) {
                self.steps.push(Step::Overwrite { side, value });
                copies += 1;
            }
        }
        self.versions.push(result);

        // A second copy of the state saves two sides that both compute it anew from copying, but it has
        // no room for a length that the branch chooses and that nothing else bounds.
        (copies < 2 || result.shape().iter().any(Dim::is_run_time)).then_some(())
    }

    /// Traces what a side yields, and changes nothing unless that succeeds.
    fn try_side(&mut self, side: Side<'g>, uses: &Uses<'g>) -> bool {
        let steps = self.steps.len();
        let versions = self.versions.len();
        let was_reshaped = std::mem::take(&mut self.is_reshaped);
        let is_traced = self
            .trace(side.value(), &side.region().nodes, uses)
            .is_some();
        let is_in_place = is_traced && !self.is_reshaped;
        if !is_in_place {
            self.steps.truncate(steps);
            self.versions.truncate(versions);
        }
        self.is_reshaped = was_reshaped;
        is_in_place
    }

    /// `None` if a length has no bound.
    fn find_room(&self) -> Option<Vec<i64>> {
        let mut room: Vec<_> = self.state.shape().iter().map(Dim::upper_bound).collect();
        for step in &self.steps {
            let shape = match step {
                Step::Append { node, .. } => node.result(0).shape(),
                Step::Overwrite { value, .. } => value.shape(),
                Step::Scatter { .. } | Step::Keep { .. } => continue,
            };
            for (most, length) in room.iter_mut().zip(&shape) {
                *most = length.upper_bound().max(*most);
            }
        }
        (!room.contains(&i64::MAX)).then_some(room)
    }

    /// Whether each slice that a scatter writes lies without gaps.
    fn suits_room(&self) -> bool {
        let Some(room) = &self.room else {
            return true;
        };
        if self.is_reshaped {
            return false;
        }
        for step in &self.steps {
            if let Step::Scatter { node, .. } = step {
                let depth = node.operand(1).shape().last().and_then(Dim::as_const);
                let inner = depth.unwrap_or(0) as usize + 1;
                let shape = node.result(0).shape();
                if !shape
                    .iter()
                    .zip(room)
                    .skip(inner)
                    .all(|(length, most)| length == most)
                {
                    return false;
                }
            }
        }
        true
    }
}

/// Whether the file itself gives `value`, without any elements.
fn is_empty_constant(value: Value<'_>) -> bool {
    value.root().weight().is_some() && value.root().is_empty()
}
