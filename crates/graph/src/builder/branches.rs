//! Branches.

use super::base::Builder;
use super::draft::Draft;
use crate::dim::Dim;
use crate::error::Error;
use crate::ids::{NodeId, Origin, ValueId, Values};
use crate::ops::{If, Op};
use crate::refusal::{Mismatch, Refusal};
use crate::requirement::{Relation, Requirement};
use crate::types::TensorType;

impl Builder {
    /// What `branch(builder, true)` builds if `condition` holds, else what `branch(builder, false)` does.
    ///
    /// If the condition is constant, only that side is built, and in place. If it depends on symbols and the
    /// sides differ in rank, it is [required](crate::Graph::is_guessed) to hold.
    pub fn branch<E: From<Error>>(
        &mut self,
        condition: ValueId,
        mut branch: impl FnMut(&mut Self, bool) -> Result<Values, E>,
    ) -> Result<Values, E> {
        let condition = self.scalar_condition("If", condition)?;
        let holds = self.condition_as_dim(condition);
        if let Some(known) = holds.as_ref().and_then(Dim::as_const) {
            return branch(self, known != 0);
        }

        let first = NodeId(self.graph.nodes.len() as u32);
        let mut sides = Vec::with_capacity(2);
        for is_taken in [true, false] {
            self.scope().begun += 1;
            sides.push(self.in_region(|builder| branch(builder, is_taken))?);
        }
        let types = self.types_of(&sides[0].yields);
        let others = self.types_of(&sides[1].yields);

        if let Some(mismatch) = Mismatch::between(&types, &others) {
            // No one type fits both sides. If shapes choose the side, a graph for the first can still be built.
            let Some(holds) = holds.filter(|holds| !holds.is_run_time()) else {
                return Err(self
                    .refuse("If", &[], Refusal::BranchesDiffer(mismatch))
                    .into());
            };
            self.graph.is_guessed = true;
            self.require(Requirement::new(holds, Relation::Equal, Dim::ONE))?;
            return branch(self, true);
        }

        let op = Op::from(If);
        let name = self.node_name(&op);
        let mut drafts = Vec::with_capacity(types.len());
        for (at, (&then, &otherwise)) in sides[0].yields.iter().zip(&sides[1].yields).enumerate() {
            drafts.push(self.either(format!("{name}.{at}"), [then, otherwise], first));
        }
        Ok(self.add_node(op, &[condition], drafts, sides)?)
    }

    /// The result that the two sides hand their `yields` to. `first` is the id of the branch's first node.
    fn either(&mut self, name: String, yields: [ValueId; 2], first: NodeId) -> Draft {
        let [mut tensor, other] = yields.map(|id| self.value(id).tensor_type());
        let state = self.shared_state(yields, first);
        let state = state.map(|state| (state.id(), state.layout()));
        let is_bounded = state.is_some() || is_hull_tight(&tensor, &other);
        for (dim, other) in tensor.shape.iter_mut().zip(&other.shape) {
            if dim != other {
                let most = dim.upper_bound().max(other.upper_bound());
                *dim = self.length_up_to(if is_bounded { most } else { i64::MAX });
            }
        }

        let mut draft = Draft::owner(name, tensor, Origin::Parameter);
        if let Some((state, layout)) = state {
            draft.view_of = Some(state);
            draft.layout = layout;
            draft.counted = false;
        }
        draft
    }
}

/// Whether room for the longer of the two along each axis is no more than room for both. It is far more for a
/// row and a column, which are better counted.
fn is_hull_tight(a: &TensorType, b: &TensorType) -> bool {
    let (Some(in_a), Some(in_b)) = (a.max_elements(), b.max_elements()) else {
        return false;
    };
    let mut hull = 1_u64;
    for (a, b) in a.shape.iter().zip(&b.shape) {
        hull = hull.saturating_mul(a.upper_bound().max(b.upper_bound()) as u64);
    }
    hull <= in_a.saturating_add(in_b)
}
