//! Finds the nodes that can work in parts together.
//!
//! A *run* ends in one node, its *sink*, and grows backwards through whatever only the run reads before then. Each
//! *member* is cut along one axis, whose positions are called *rows*. In every iteration each member computes its
//! next few rows, far enough ahead of the sink for its readers to find what they need.

use std::collections::HashMap;

use smallvec::SmallVec;
use tenure_graph::ops::{Combine, Need, Needs, Reach};
use tenure_graph::{Costs, Dim, Node, NodeId, Target, Value, ValueId, WindowKind};

use crate::hasten::hasten_shrinking_readers;
use crate::profile::{Buffer, Profile, element_bytes};
use crate::span::{Rate, Span, round_up};

/// The longest axis that is cut, so that products of rows and rates fit in 64 bits.
const MAX_LENGTH: i64 = 1 << 32;

/// How a run goes through its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// A loop whose iterations share no rows.
    Independent,
    /// A loop that keeps rows from one iteration for the next.
    Banded,
    /// A copy of the nodes for each part. Weights are cut, and each part of one is packed alone.
    Unrolled,
}

impl Form {
    fn with(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Independent, form) | (form, Self::Independent) => Some(form),
            _ if self == other => Some(self),
            _ => None,
        }
    }
}

/// The axis along which a node is cut, and what a range of it needs.
#[derive(Clone, Debug)]
pub(crate) struct Direction {
    /// An axis of the result; or, if the parts are combined, of the first operand.
    pub axis: usize,
    pub needs: Needs,
    /// How the results of the parts make one, if the node reduces the axis.
    pub combine: Option<Combine>,
}

impl Direction {
    /// Every direction in which `node` can be a sink.
    pub fn all(node: Node<'_>) -> Vec<Self> {
        let axes = 0..node.result(0).rank();
        let mut directions: Vec<_> = axes.filter_map(|axis| Self::along(node, axis)).collect();
        for accumulation in node.accumulations() {
            directions.push(Self {
                axis: accumulation.axis,
                needs: accumulation.needs,
                combine: Some(accumulation.combine),
            });
        }
        directions
    }

    fn along(node: Node<'_>, axis: usize) -> Option<Self> {
        Some(Self {
            axis,
            needs: node.needs(axis)?,
            combine: None,
        })
    }

    /// How many rows there are.
    pub fn length(&self, node: Node<'_>) -> Dim {
        match self.combine {
            Some(_) => node.operand(0).dim(self.axis),
            None => node.result(0).dim(self.axis),
        }
    }
}

/// How far a member has come: after iteration `i` of the sink, `(i + 1) * rows + lead` rows are done.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub rate: Rate,
    pub lead: i64,
    /// What the ends of its parts must be multiples of.
    pub granule: i64,
}

/// One use of a member's result by a later member.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader {
    pub member: usize,
    pub operand: usize,
    /// How many rows from before the newest part it reads.
    pub history: i64,
    /// How many of the newest rows it leaves for later.
    pub lag: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    /// The member that computes it, if the run is that long.
    pub member: Option<usize>,
    pub buffer: Option<Buffer>,
    pub is_overwritable: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub node: NodeId,
    pub position: usize,
    pub direction: Direction,
    pub pace: Pace,
    pub operands: SmallVec<[Operand; 3]>,
    pub readers: SmallVec<[Reader; 2]>,
    /// Whether it, or a view of it, is read after the run.
    pub is_kept: bool,
    /// `None` for a view.
    pub kernel: Option<Kernel>,
    /// The most rows that it has.
    pub length: i64,
    pub row_bytes: u64,
    /// The form of the run from the sink up to here.
    pub form: Form,
    /// What the sink's step must be a multiple of, for the run up to here.
    pub unit: i64,
}

/// What an estimate needs to know of a member that computes.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub costs: Costs,
    pub buffer: Option<Buffer>,
    pub scratch: u64,
    /// Whether it can write its rows straight into a longer tensor.
    pub writes_window: bool,
    pub multiply_adds: f64,
    /// The size of the operands that every part reads whole, and how many elements those have.
    pub shared_bytes: u64,
    pub shared_elements: u64,
    /// Whether each part has weights of its own.
    pub cuts_weights: bool,
}

/// One wish of a member for a value.
struct Demand {
    member: usize,
    operand: usize,
    /// `None` for all of it.
    part: Option<(usize, Span)>,
}

/// A run under construction. Its members are listed from the sink backwards, so any prefix is a run too.
pub(crate) struct Growth<'a, 'g> {
    profile: &'a Profile<'g>,
    target: &'a dyn Target,
    members: Vec<Member>,
    demands: HashMap<ValueId, Vec<Demand>>,
}

impl<'a, 'g> Growth<'a, 'g> {
    /// The members of the longest run of at most `most` kernels that ends at position `sink`.
    pub fn grow(
        profile: &'a Profile<'g>,
        target: &'a dyn Target,
        sink: usize,
        direction: Direction,
        most: usize,
    ) -> Vec<Member> {
        let mut growth = Self {
            profile,
            target,
            members: Vec::new(),
            demands: HashMap::new(),
        };
        if growth.admit(sink, direction, &[]).is_none() {
            return Vec::new();
        }

        let mut kernels = 1;
        for position in (0..sink).rev() {
            if kernels == most || growth.demands.is_empty() {
                break;
            }
            let node = profile.stages[position].node;
            let Some(result) = node.results().next() else {
                continue;
            };
            if let Some(demands) = growth.demands.remove(&result.id())
                && let Some(direction) = growth.direction_for(node, &demands)
                && growth.admit(position, direction, &demands).is_some()
            {
                kernels += usize::from(!node.is_view());
            }
        }
        hasten_shrinking_readers(&mut growth.members);
        growth.members
    }

    /// The direction that serves all `demands`, if nothing else reads the result before the sink.
    fn direction_for(&self, node: Node<'_>, demands: &[Demand]) -> Option<Direction> {
        let sink = self.members[0].position;
        for &reader in self.profile.readers(node.result(0).id()) {
            let is_member = |demand: &Demand| self.members[demand.member].position == reader;
            if reader <= sink && !demands.iter().any(is_member) {
                return None;
            }
        }
        let (axis, _) = demands[0].part?;
        for demand in demands {
            if demand.part?.0 != axis {
                return None;
            }
        }
        Direction::along(node, axis)
    }

    /// Makes the node at `position` a member, unless it cannot keep pace with the others.
    fn admit(&mut self, position: usize, direction: Direction, demands: &[Demand]) -> Option<()> {
        let stage = &self.profile.stages[position];
        let node = stage.node;
        let length = direction.length(node).upper_bound();
        if !can_be_cut(node) || !(2..=MAX_LENGTH).contains(&length) {
            return None;
        }

        let kernel = if node.is_view() {
            None
        } else {
            Some(self.kernel(position, &direction)?)
        };
        let pace = self.pace(&direction, demands)?;
        let mut form = form(&direction)?;
        let mut unit = 1;
        if let Some(previous) = self.members.last() {
            form = form.with(previous.form)?;
            unit = previous.unit;
        }
        if form == Form::Unrolled {
            let sink = self.members.first();
            let sink_length = match sink {
                Some(sink) => sink.direction.length(node.graph().node(sink.node)),
                None => direction.length(node),
            };
            sink_length.as_const()?;
            direction.length(node).as_const()?;
        }
        unit = pace.rate.unit(unit, pace.granule)?;
        if let Some(kernel) = kernel.as_ref().filter(|kernel| kernel.cuts_weights) {
            unit = pace.rate.unit(unit, kernel.costs.lanes)?;
        }
        let wishes = wishes(&direction)?;

        let index = self.members.len();
        let readers = self.readers(pace, demands);
        let sink = self.members.first().map_or(position, |sink| sink.position);
        let mut is_kept = self.profile.readers(node.result(0).id()).last() > Some(&sink);
        for reader in &readers {
            let member = &mut self.members[reader.member];
            member.operands[reader.operand].member = Some(index);
            is_kept |= member.is_kept && member.kernel.is_none();
        }

        let mut operands = SmallVec::new();
        for (operand, (value, part)) in node.operands().zip(wishes).enumerate() {
            if value.producer().is_some() && !value.is_constant() {
                let demand = Demand {
                    member: index,
                    operand,
                    part,
                };
                self.demands.entry(value.id()).or_default().push(demand);
            }
            operands.push(Operand {
                member: None,
                buffer: self.profile.buffer(value),
                is_overwritable: stage.overwritable.contains(&operand),
            });
        }
        self.members.push(Member {
            node: node.id(),
            position,
            direction,
            pace,
            operands,
            readers,
            is_kept,
            kernel,
            length,
            row_bytes: element_bytes(node.result(0), self.target) / length as u64,
            form,
            unit,
        });
        Some(())
    }

    /// The slowest pace at which every demand is met in time.
    fn pace(&self, direction: &Direction, demands: &[Demand]) -> Option<Pace> {
        let mut granule = 1;
        // Where one row of an operand makes several, parts that end between those would both compute from it.
        let mut alignment = 1;
        for need in &direction.needs {
            match *need {
                Need::Part {
                    reach: Reach::Scaled { per, .. },
                    ..
                } => granule = per,
                Need::Part {
                    reach: Reach::Near { times: 1, per, .. },
                    ..
                } => alignment = per,
                _ => {}
            }
        }

        let mut rate = None;
        let mut lead = None;
        for demand in demands {
            let (_, span) = demand.part?;
            let reader = self.members[demand.member].pace;
            let wanted = reader.rate.through(span)?;
            if *rate.get_or_insert(wanted) != wanted {
                return None;
            }
            lead = lead.max(Some(span.end(reader.lead)));
        }
        let lead = round_up(lead.unwrap_or(0), granule.max(alignment));
        (lead.abs() <= MAX_LENGTH).then_some(Pace {
            rate: rate.unwrap_or(Rate::ONE),
            lead,
            granule,
        })
    }

    fn readers(&self, pace: Pace, demands: &[Demand]) -> SmallVec<[Reader; 2]> {
        let mut readers = SmallVec::new();
        for demand in demands {
            let span = demand.part.map_or(Span::SAME, |(_, span)| span);
            let lead = self.members[demand.member].pace.lead;
            readers.push(Reader {
                member: demand.member,
                operand: demand.operand,
                history: pace.lead - span.start(lead),
                lag: pace.lead - span.end(lead),
            });
        }
        readers
    }

    fn kernel(&self, position: usize, direction: &Direction) -> Option<Kernel> {
        let stage = &self.profile.stages[position];
        let node = stage.node;
        let result = node.result(0);
        let mut kernel = Kernel {
            costs: stage.costs?,
            buffer: self.profile.buffer(result),
            scratch: stage.scratch,
            writes_window: direction.combine.is_none()
                && WindowKind::of_rows(result, direction.axis) <= self.target.writes_windows(node),
            multiply_adds: node.multiply_adds(),
            shared_bytes: 0,
            shared_elements: 0,
            cuts_weights: false,
        };
        for (operand, need) in node.operands().zip(&direction.needs) {
            if let Need::Part { reach, .. } = need {
                kernel.cuts_weights |= *reach == Reach::Fixed;
            } else if kernel.multiply_adds > 0.0 {
                kernel.shared_bytes += element_bytes(operand, self.target);
                kernel.shared_elements += operand.tensor_type().max_elements()?;
            }
        }
        Some(kernel)
    }
}

/// Whether the node has one result, and all its tensors hold numbers in sizes that have bounds.
fn can_be_cut(node: Node<'_>) -> bool {
    node.results().len() == 1
        && node.destination().is_none()
        && (node.is_kernel() || node.is_view())
        && has_planned_tensors(node)
}

pub(crate) fn has_planned_tensors(node: Node<'_>) -> bool {
    let is_planned = |value: Value<'_>| {
        value.tensor_type().is_placeable()
            && !value.is_counted()
            && value.packing().is_none()
            && value.tensor_type().max_elements().is_some()
    };
    node.operands().chain(node.results()).all(is_planned)
}

/// The form that one node asks of its run, if there is one.
fn form(direction: &Direction) -> Option<Form> {
    let mut form = Form::Independent;
    for need in &direction.needs {
        let Need::Part { reach, .. } = need else {
            continue;
        };
        if *reach == Reach::Fixed {
            form = form.with(Form::Unrolled)?;
        }
        let span = Span::of(reach)?;
        let is_exact = !matches!(reach, Reach::Near { .. }) && span.before == 0 && span.after == 0;
        if !is_exact {
            form = form.with(Form::Banded)?;
        }
    }
    Some(form)
}

/// For each operand, the axis and the span of the part that is read, or `None` if it is read whole.
fn wishes(direction: &Direction) -> Option<Vec<Option<(usize, Span)>>> {
    let mut wishes = Vec::new();
    for need in &direction.needs {
        wishes.push(match need {
            Need::Whole => None,
            Need::Part { axis, reach } => Some((*axis, Span::of(reach)?)),
            Need::Positions { .. } => Some((0, Span::SAME)),
        });
    }
    Some(wishes)
}
