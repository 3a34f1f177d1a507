//! Adding a node: its shape rule, its layout, and what is known of its contents.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Builder, Draft, Folding};
use crate::graph::NodeEntry;
use crate::ops::{Duplicate, Fail, Require, Site, positions};
use crate::{
    AxisOrder, Dim, Error, Layout, NodeId, Op, Origin, Region, Requirement, TensorType, Value,
    ValueId, Values,
};

/// The most elements of a tensor whose contents are tracked: enough for any shape, axes or pads.
pub(super) const MAX_CONTENTS: usize = 64;

impl Builder {
    /// Adds a node, and returns its first result.
    pub fn apply(&mut self, op: impl Into<Op>, operands: &[ValueId]) -> Result<ValueId, Error> {
        Ok(self.apply_all(op, operands)?[0])
    }

    /// Adds a node, and returns all of its results.
    pub fn apply_all(&mut self, op: impl Into<Op>, operands: &[ValueId]) -> Result<Values, Error> {
        let mut op = op.into();
        op.dims_mut()
            .into_iter()
            .for_each(|dim| self.derivations().shorten(dim));
        let name = self.node_name(&op);
        let values: SmallVec<[Value<'_>; 4]> = operands
            .iter()
            .map(|&id| self.visible(id))
            .collect::<Result<_, _>>()?;
        let mut site = Site {
            operands: &values,
            requirements: Vec::new(),
        };
        let mut types = (op.definition().infer(&mut site))
            .and_then(|types| self.check_append(&op, operands).map(|()| types))
            .map_err(|reason| self.refusal(&op.name(), operands, reason))?;
        let requirements = site.requirements;
        drop(values);
        types
            .iter_mut()
            .for_each(|tensor| self.derivations().shorten_shape(tensor));
        let values: SmallVec<[Value<'_>; 4]> = operands.iter().map(|&id| self.value(id)).collect();

        // In a region that never runs, a failure must not happen at compile time either.
        let constant = op.definition().is_foldable()
            && (self.scopes.len() == 1 || !op.definition().can_fail())
            && values.iter().all(|value| value.is_constant())
            && op.dims_mut().iter().all(|dim| dim.as_const().is_some());
        let base = if self.label.is_some() {
            format!("{name}/{}", op.name())
        } else {
            name.to_string()
        };
        let mut drafts: Vec<_> = types
            .into_iter()
            .map(|tensor| describe(&base, &op, &values, tensor, constant))
            .collect();
        drop(values);
        for draft in &mut drafts {
            draft
                .contents
                .iter_mut()
                .flatten()
                .for_each(|dim| self.derivations().shorten(dim));
            if draft.view_of.is_some() {
                self.derivations().shorten_layout(&mut draft.layout);
            }
        }
        if self.folding == Folding::Deferred {
            // A view has nothing to compute, and is as constant as its root.
            for draft in drafts.iter_mut().filter(|draft| draft.view_of.is_none()) {
                draft.constant = false;
            }
        }

        requirements
            .into_iter()
            .try_for_each(|requirement| self.require(requirement))?;
        self.add_node(op, operands, drafts, Vec::new())
    }

    /// Makes runs fail unless `requirement` holds: before any work, if the shapes of the inputs decide it.
    pub fn require(&mut self, requirement: Requirement) -> Result<(), Error> {
        match requirement.verdict() {
            Some(true) => return Ok(()),
            Some(false) => {
                return Err(self.refusal(
                    "the shapes do not suit it",
                    &[],
                    requirement.to_string(),
                ));
            }
            None if self
                .scopes
                .iter()
                .any(|scope| scope.required.contains(&requirement)) =>
            {
                return Ok(());
            }
            None => self.scope().required.insert(requirement.clone()),
        };
        let is_run_time = requirement.left.is_run_time() || requirement.right.is_run_time();
        if self.scopes.len() == 1 && !self.is_unread && !is_run_time {
            let node = self
                .label
                .clone()
                .unwrap_or_else(|| format!("#{}", self.graph.nodes.len()).into());
            self.graph.requirements.push((node, requirement));
        } else {
            self.add_node(Require(requirement).into(), &[], Vec::new(), Vec::new())?;
        }
        Ok(())
    }

    /// Makes runs that reach this point of a region fail with `message`. Outside any region, it is an error.
    pub fn fail(&mut self, message: &str) -> Result<(), Error> {
        if self.scopes.len() == 1 {
            return Err(Error::Unworkable(message.into()));
        }
        self.add_node(Fail(message.into()).into(), &[], Vec::new(), Vec::new())
            .map(drop)
    }

    /// The error for an operator that does not accept `operands`, naming the node that is being built.
    pub fn refusal(&self, op: &str, operands: &[ValueId], reason: impl Into<String>) -> Error {
        Error::Operands {
            node: self
                .label
                .as_deref()
                .map_or_else(|| format!("#{}", self.graph.nodes.len()), String::from),
            op: op.into(),
            operands: operands
                .iter()
                .filter_map(|&id| Some(self.visible(id).ok()?.tensor_type()))
                .collect(),
            reason: reason.into(),
        }
    }

    pub(super) fn add_node(
        &mut self,
        op: Op,
        operands: &[ValueId],
        drafts: Vec<Draft>,
        regions: Vec<Region>,
    ) -> Result<Values, Error> {
        let id = NodeId(self.graph.nodes.len() as u32);
        let name = self.node_name(&op);
        let results = drafts.into_iter().map(|draft| {
            self.add_value(Draft {
                origin: Origin::Node(id),
                ..draft
            })
        });
        let results: Values = results.collect::<Result<_, _>>()?;
        let appends = matches!(op, Op::Append(_));
        self.graph.nodes.push(NodeEntry {
            name,
            op,
            operands: operands.into(),
            results: results.clone(),
            regions,
            is_unread: self.is_unread,
        });
        self.scope().region.nodes.push(id);
        if appends && let Some(state) = self.graph.state_index(operands[0]) {
            self.graph.states[state].after.value = results[0];
        }
        Ok(results)
    }

    pub(super) fn node_name(&self, op: &Op) -> Arc<str> {
        self.label.clone().unwrap_or_else(|| {
            format!("{}_{}", op.name().to_lowercase(), self.graph.nodes.len()).into()
        })
    }

    /// A second append would write over the first, and one past the room would write over the next row.
    fn check_append(&self, op: &Op, operands: &[ValueId]) -> Result<(), String> {
        let Op::Append(append) = op else {
            return Ok(());
        };
        let state = self
            .graph
            .state_index(operands[0])
            .map(|index| &self.graph.states[index]);
        let state = state
            .filter(|state| state.after.value == state.before && self.scopes.len() == 1)
            .ok_or("a state grows once, outside any region")?;
        let room = state.room.as_ref().map(|room| room[append.axis]);
        if room == Some(append.room) {
            Ok(())
        } else {
            Err("the state has other room".into())
        }
    }
}

fn describe(
    name: &str,
    op: &Op,
    operands: &[Value<'_>],
    tensor: TensorType,
    constant: bool,
) -> Draft {
    let definition = op.definition();
    let contents = fold(op, operands, &tensor);
    let mut draft = Draft {
        contents,
        ..Draft::owner(name, tensor, Origin::Parameter)
    };
    match operands
        .first()
        .and_then(|x| Some((x.root(), definition.view(&x.shape(), &x.layout())?)))
    {
        Some((root, layout)) => {
            (draft.view_of, draft.layout, draft.counted) = (Some(root.id()), layout, false)
        }
        None => {
            draft.layout = Layout::dense(
                &draft.tensor.shape,
                definition.order(operands, &draft.tensor.shape),
            );
            draft.counted |= *op == Op::Duplicate(Duplicate::Counted);
        }
    }
    Draft {
        constant: constant && !draft.counted,
        ..draft
    }
}

fn fold(op: &Op, operands: &[Value<'_>], result: &TensorType) -> Option<Vec<Dim>> {
    result.dtype.integer_range()?;
    let shape = result
        .fixed_shape()
        .filter(|shape| shape.iter().all(|&length| length <= MAX_CONTENTS))?;
    let count = shape
        .iter()
        .try_fold(1_usize, |count, &length| count.checked_mul(length));
    let count = count.filter(|&count| count <= MAX_CONTENTS)?;
    if count == 0 {
        return Some(Vec::new());
    }
    let through_view = || {
        let (contents, operand) = (operands.first()?.contents()?, operands[0].shape());
        let view = op
            .definition()
            .view(&operand, &Layout::dense(&operand, AxisOrder::RowMajor))?;
        let strides: Vec<_> = view
            .strides
            .iter()
            .map(Dim::as_const)
            .collect::<Option<_>>()?;
        positions(&shape, &strides, view.offset.as_const()?)
            .into_iter()
            .map(|at| contents.get(at).cloned())
            .collect()
    };
    let contents: Vec<Dim> = op
        .definition()
        .fold(operands, &shape)
        .or_else(through_view)?;
    (contents.len() == count && contents.iter().all(Dim::is_valid)).then_some(contents)
}
