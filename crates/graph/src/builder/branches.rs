//! Branches.

use super::base::Builder;
use crate::dim::Dim;
use crate::error::Error;
use crate::ids::{ValueId, Values};
use crate::ops::If;
use crate::refusal::{Mismatch, Refusal};
use crate::requirement::{Relation, Requirement};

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

        let mut sides = Vec::with_capacity(2);
        for is_taken in [true, false] {
            self.scope().begun += 1;
            sides.push(self.in_region(|builder| branch(builder, is_taken))?);
        }
        let mut types = self.types_of(&sides[0].yields);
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

        for (tensor, other) in types.iter_mut().zip(&others) {
            for (dim, other) in tensor.shape.iter_mut().zip(&other.shape) {
                if dim != other {
                    *dim = self.unknown_length();
                }
            }
        }
        Ok(self.add_control(If.into(), &[condition], types, sides)?)
    }
}
