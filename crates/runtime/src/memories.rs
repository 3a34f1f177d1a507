//! Fits a plan into several memories, by tiling it as far as they need.

use tenure_plan::{CheckedPlan, place_in_memories};
use tenure_tile::Allowance;

use crate::Error;
use crate::fit::{FINALISTS, Fit};

impl Fit<'_> {
    /// `plan` in the memories of the options; or, if it does not fit them, the fastest tiling that does.
    pub(crate) fn fit_memories(&self, plan: &CheckedPlan) -> Result<CheckedPlan, Error> {
        let capacities = &self.options.memories;
        let place = |plan: &CheckedPlan| {
            place_in_memories(plan, self.target, capacities).map_err(Error::from)
        };
        let mut failure = match place(plan) {
            Err(error) if error.is_want_of_memory() && self.may_tile() => error,
            outcome => return outcome,
        };

        let room = capacities.iter().copied().fold(0, u64::saturating_add);
        let options = self.tightest(self.options.plan.budget);
        let front = self.front(Allowance::most(self.target))?;
        let points = front.points();
        for (index, point) in points.iter().enumerate() {
            if point.bytes > room && index + FINALISTS < points.len() {
                continue;
            }
            match self
                .plan_point(&front, point, &options)
                .and_then(|plan| place(&plan))
            {
                Err(error) if error.is_want_of_memory() => failure = error,
                outcome => return outcome,
            }
        }
        Err(failure)
    }
}
