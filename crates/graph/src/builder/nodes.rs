//! Adding a node: its shape rule, its layout, and what is known of its contents.

use std::sync::Arc;

use smallvec::SmallVec;

use super::base::{Builder, Folding};
use super::contents::contents_of_result;
use super::draft::Draft;
use crate::error::Error;
use crate::graph::{NodeEntry, Region};
use crate::ids::{NodeId, Origin, ValueId, Values};
use crate::ops::{Duplicate, Fail, Op, Require, Site};
use crate::refusal::Refusal;
use crate::requirement::Requirement;
use crate::table::ValueInfo;
use crate::types::{Layout, TensorType};
use crate::value::Value;

/// What a shape rule makes of some operands.
struct Signature {
    types: SmallVec<[TensorType; 1]>,
    /// What only a run can confirm.
    requirements: Vec<Requirement>,
}

impl Builder {
    /// Adds a node, and returns its first result.
    pub fn apply(&mut self, op: impl Into<Op>, operands: &[ValueId]) -> Result<ValueId, Error> {
        Ok(self.apply_all(op, operands)?[0])
    }

    /// Adds a node, and returns all of its results.
    pub fn apply_all(&mut self, op: impl Into<Op>, operands: &[ValueId]) -> Result<Values, Error> {
        let mut op = op.into();
        let drafts = self.results_of(&mut op, operands)?;
        self.add_node(op, operands, drafts, Vec::new())
    }

    /// The results that `op` would have. What it requires of the dimensions is required from here on.
    pub(super) fn results_of(
        &mut self,
        op: &mut Op,
        operands: &[ValueId],
    ) -> Result<Vec<Draft>, Error> {
        for dim in op.dims_mut() {
            self.derivations().shorten(dim);
        }
        for &operand in operands {
            self.visible(operand)?;
        }

        let Signature {
            mut types,
            requirements,
        } = self
            .infer(op, operands)
            .map_err(|cause| self.refuse(&op.name(), operands, cause))?;
        for tensor in &mut types {
            self.derivations().shorten_shape(&mut tensor.shape);
        }

        let is_constant = self.is_constant(op, operands);
        let name = self.result_name(op);
        let mut drafts = Vec::with_capacity(types.len());
        for tensor in types {
            let mut draft = describe(&name, op, &self.infos(operands), tensor);
            // A view has nothing to compute, so it is as constant as its root even where folding is deferred.
            let is_folded = self.folding == Folding::AtCompileTime || draft.view_of.is_some();
            draft.constant = is_constant && is_folded && !draft.counted;
            self.shorten(&mut draft);
            drafts.push(draft);
        }

        for requirement in requirements {
            self.require(requirement)?;
        }
        Ok(drafts)
    }

    /// Makes runs fail unless `requirement` holds: before any work, if the shapes of the inputs decide it.
    pub fn require(&mut self, requirement: Requirement) -> Result<(), Error> {
        match requirement.verdict() {
            Some(true) => return Ok(()),
            Some(false) => {
                let cause = Refusal::Unmet(Box::new(requirement));
                return Err(self.refuse("the shapes do not suit it", &[], cause));
            }
            None => {}
        }
        if self
            .scopes
            .iter()
            .any(|scope| scope.required.contains(&requirement))
        {
            return Ok(());
        }
        self.scope().required.insert(requirement.clone());

        // A check in a region or in unread work counts only if the run gets there.
        let is_run_time = requirement.left.is_run_time() || requirement.right.is_run_time();
        let node = self.label_or_number();
        if self.is_outermost() && !self.is_unread && !is_run_time {
            self.graph.requirements.push((node, requirement));
        } else if let Some(prologue) = &mut self.scope().prologue
            && prologue.can_evaluate(&requirement.left)
            && prologue.can_evaluate(&requirement.right)
        {
            prologue.requirements.push((node, requirement));
        } else {
            self.add_node(Require(requirement).into(), &[], Vec::new(), Vec::new())?;
        }
        Ok(())
    }

    /// Makes runs that reach this point of a region fail with `message`. Outside any region, it is an error.
    pub fn fail(&mut self, message: &str) -> Result<(), Error> {
        if self.is_outermost() {
            return Err(Error::Unworkable(message.into()));
        }
        self.add_node(Fail(message.into()).into(), &[], Vec::new(), Vec::new())?;
        Ok(())
    }

    /// The error for an operator that does not accept `operands`, naming the node that is being built.
    pub fn refusal(&self, op: &str, operands: &[ValueId], reason: impl Into<String>) -> Error {
        self.refuse(op, operands, Refusal::Other(reason.into()))
    }

    /// As [`Builder::refusal`], with a typed cause.
    pub(crate) fn refuse(&self, op: &str, operands: &[ValueId], reason: Refusal) -> Error {
        let visible = operands.iter().filter_map(|&id| self.visible(id).ok());
        Error::Operands {
            node: self.label_or_number().to_string(),
            op: op.into(),
            operands: visible.map(Value::tensor_type).collect(),
            reason,
        }
    }

    /// Adds a node without asking its shape rule. It becomes the origin of each draft.
    pub(super) fn add_node(
        &mut self,
        op: Op,
        operands: &[ValueId],
        drafts: Vec<Draft>,
        regions: Vec<Region>,
    ) -> Result<Values, Error> {
        let id = NodeId(self.graph.nodes.len() as u32);
        let name = self.node_name(&op);
        let mut results = Values::new();
        for mut draft in drafts {
            draft.origin = Origin::Node(id);
            results.push(self.add_value(draft)?);
        }

        if let Op::Append(_) = op
            && self.is_outermost()
            && let Some(state) = self.graph.state_index(operands[0])
        {
            self.graph.states[state].after.value = results[0];
        }
        self.graph.nodes.push(NodeEntry {
            name,
            op,
            operands: operands.into(),
            results: results.clone(),
            window: None,
            regions,
            is_unread: self.is_unread,
        });
        self.scope().region.nodes.push(id);

        Ok(results)
    }

    pub(super) fn node_name(&self, op: &Op) -> Arc<str> {
        match &self.label {
            Some(label) => label.clone(),
            None => format!("{}_{}", op.name().to_lowercase(), self.graph.nodes.len()).into(),
        }
    }

    /// Several nodes may share a label, so their results add the operator's name to it.
    fn result_name(&self, op: &Op) -> String {
        match &self.label {
            Some(label) => format!("{label}/{}", op.name()),
            None => self.node_name(op).to_string(),
        }
    }

    /// What a message calls the node that is being built.
    fn label_or_number(&self) -> Arc<str> {
        match &self.label {
            Some(label) => label.clone(),
            None => format!("#{}", self.graph.nodes.len()).into(),
        }
    }

    pub(super) fn infos(&self, values: &[ValueId]) -> SmallVec<[ValueInfo<'_>; 4]> {
        values.iter().map(|&id| self.graph.table.info(id)).collect()
    }

    fn infer(&self, op: &Op, operands: &[ValueId]) -> Result<Signature, Refusal> {
        let infos = self.infos(operands);
        let mut site = Site {
            operands: &infos,
            requirements: Vec::new(),
        };
        let types = op.definition().infer(&mut site)?;
        self.check_state_access(op, operands)?;
        Ok(Signature {
            types,
            requirements: site.requirements,
        })
    }

    /// Whether the node would give the same results in every run, and may do so at compile time.
    fn is_constant(&self, op: &mut Op, operands: &[ValueId]) -> bool {
        // In a region that never runs, a failure must not happen at compile time either.
        op.definition().is_foldable()
            && (self.is_outermost() || !op.definition().can_fail())
            && operands.iter().all(|&id| self.value(id).is_constant())
            && op.dims_mut().iter().all(|dim| dim.as_const().is_some())
    }

    /// Names the large expressions in the contents, and in the layout of a view.
    fn shorten(&mut self, draft: &mut Draft) {
        for dim in draft.contents.iter_mut().flatten() {
            self.derivations().shorten(dim);
        }
        if draft.view_of.is_some() {
            let Layout { offset, strides } = &mut draft.layout;
            self.derivations().shorten_layout(offset, strides);
        }
    }
}

/// A result of `op`: a view of the first operand if the operator can name it so, and else an owner of its bytes.
fn describe(name: &str, op: &Op, operands: &[ValueInfo<'_>], tensor: TensorType) -> Draft {
    let definition = op.definition();
    let mut draft = Draft::owner(name, tensor, Origin::Parameter);
    draft.contents = contents_of_result(op, operands, &draft.tensor);

    if let Some(first) = operands.first()
        && let Some(layout) = definition.view(&first.shape(), &first.layout())
    {
        draft.view_of = Some(first.root());
        draft.layout = layout;
        draft.counted = false;
    } else {
        let shape = &draft.tensor.shape;
        draft.layout = Layout::dense(shape, definition.order(operands, shape));
        draft.counted |= *op == Op::Duplicate(Duplicate::Counted);
    }
    draft
}
