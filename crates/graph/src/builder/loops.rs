//! Loops. A body is built again and again, until the shapes of what it carries have settled.

use super::base::Builder;
use super::draft::Draft;
use super::scope::{Changes, LoopKey};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Error;
use crate::ids::{Origin, ValueId, Values};
use crate::ops::{Loop, ScatterNd};
use crate::refusal::{Mismatch, Refusal};
use crate::requirement::{Relation, Requirement};
use crate::types::{Shape, TensorType};

/// The most values that may be built in vain while the shapes of nested loops settle.
const MAX_DISCARDED: usize = 1 << 18;

/// What a loop hands to its body.
#[derive(Clone, Debug)]
pub struct Iteration {
    /// The iteration's number, an `i64` scalar.
    pub index: ValueId,
    /// The condition, which is true. Hand it back to go on whatever happens.
    pub condition: ValueId,
    /// The carried values as this iteration finds them, in the order that the loop was given them.
    pub carried: Values,
}

/// What a body hands back to its loop.
#[derive(Clone, Debug)]
pub struct Next {
    /// Whether to go on: a bool of one element.
    pub condition: ValueId,
    /// The next carried values. Their dimensions may change, but not their types or ranks.
    pub carried: Values,
    /// Values to stack along a new first axis.
    pub rows: Values,
}

/// How often a loop runs unless its body ends it early.
struct Trips {
    count: Dim,
    /// The index of the first symbol that the loop itself sets.
    first_symbol: usize,
}

impl Trips {
    /// Whether `shape` is known when the loop starts.
    fn knows(&self, shape: &[Dim]) -> bool {
        shape
            .iter()
            .all(|dim| dim.is_known_before(self.first_symbol))
    }
}

/// A carried value that collects a row from each iteration.
struct Stack {
    /// Its type before the first iteration.
    first: TensorType,
    /// Its value with this iteration's row.
    next: ValueId,
}

impl Builder {
    /// Runs `body` while its condition holds, starting with `condition`, and at most `trips` times. Returns
    /// the last carried values, and then the stacked rows.
    ///
    /// `body` is called again whenever it turns out to change a dimension of what it carries.
    pub fn repeat<E: From<Error>>(
        &mut self,
        trips: Option<Dim>,
        condition: Option<ValueId>,
        carried: &[ValueId],
        mut body: impl FnMut(&mut Self, Iteration) -> Result<Next, E>,
    ) -> Result<Values, E> {
        let condition = match condition {
            Some(condition) => condition,
            None => self.weight("true", Shape::new(), [true])?,
        };
        let mut operands = Values::new();
        operands.push(self.scalar_condition("Loop", condition)?);
        for &value in carried {
            operands.push(self.visible(value)?.id());
        }

        let mut types = self.types_of(&operands);
        self.scope().begun += 1;
        let key = LoopKey {
            path: self.scopes.iter().map(|scope| scope.begun).collect(),
            label: self.label.clone(),
            ranks: types.iter().map(TensorType::rank).collect(),
        };
        let first_symbol = self.graph.symbols.len();
        let mut changes = self.widen_as_before(&key, &mut types);
        let certain_trips = trips.clone().filter(|_| self.is_true(operands[0]));
        let certain_trips = certain_trips.map(|count| Trips {
            count,
            first_symbol,
        });

        let (region, stacks) = loop {
            let built_before = self.notes.len();
            let mut stacks = Vec::new();
            let region = self.in_region(|builder| {
                builder.body(&types, certain_trips.as_ref(), &mut stacks, &mut body)
            })?;

            let next = self.types_of(&region.yields[..region.yields.len() - stacks.len()]);
            if let Some(mismatch) = Mismatch::between(&types, &next) {
                return Err(self
                    .refuse("Loop", &[], Refusal::CarriedValuesDiffer(mismatch))
                    .into());
            }
            if !self.widen(&mut types, &mut changes, &next) {
                break (region, stacks);
            }

            self.discarded += self.notes.len() - built_before;
            if self.discarded > MAX_DISCARDED {
                return Err(Error::TooDeep.into());
            }
        };

        // Only a loop within another can be built again.
        if self.is_outermost() {
            self.changes.clear();
        } else {
            self.changes.insert(key, changes);
        }

        for stack in stacks {
            operands.push(self.zeros(stack)?);
        }
        // The first parameter is the iteration's number, and the first result is the condition.
        let types = self.types_of(&region.parameters[1..]);
        let results = self.add_control(Loop { trips }.into(), &operands, types, vec![region])?;
        Ok(results[1..].into())
    }

    /// The iteration's number in each loop that is being built, from the outermost.
    pub(crate) fn iteration_numbers(&self) -> Values {
        let regions = self.scopes.iter().map(|scope| &scope.region);
        regions
            .filter_map(|region| region.parameters.first().copied())
            .collect()
    }

    /// Builds one attempt at a loop's body, and returns what it yields. Each row becomes one more carried value,
    /// whose first type is added to `stacks`.
    fn body<E: From<Error>>(
        &mut self,
        types: &[TensorType],
        trips: Option<&Trips>,
        stacks: &mut Vec<TensorType>,
        body: &mut impl FnMut(&mut Self, Iteration) -> Result<Next, E>,
    ) -> Result<Values, E> {
        let index = self.parameter(TensorType::new(DType::I64, Shape::new()))?;
        let mut given = Values::new();
        for tensor in types {
            given.push(self.parameter(tensor.clone())?);
        }

        let label = self.label.clone();
        let iteration = Iteration {
            index,
            condition: given[0],
            carried: given[1..].into(),
        };
        let next = body(self, iteration)?;
        self.label = label;

        let condition = self.scalar_condition("Loop", next.condition)?;
        let goes_on = self.is_true(condition) || self.value(condition).root().id() == given[0];
        let mut yields = next.carried;
        yields.insert(0, if goes_on { given[0] } else { condition });
        for (value, tensor) in yields.iter_mut().zip(types) {
            *value = self.respelled(*value, &tensor.shape)?;
        }

        // The number of rows is known only if the body cannot end the loop early.
        let row_count = if goes_on { trips } else { None };
        for row in next.rows {
            let stack = self.stack(row, index, row_count)?;
            stacks.push(stack.first);
            yields.push(stack.next);
        }
        Ok(yields)
    }

    /// `value` with each length that always equals the one in `shape` spelled like it, so that it is not taken
    /// to change.
    fn respelled(&mut self, value: ValueId, shape: &[Dim]) -> Result<ValueId, Error> {
        let mut own = self.visible(value)?.shape();
        for (dim, wanted) in own.iter_mut().zip(shape) {
            if dim != wanted && !wanted.is_run_time() && dim.always_equals(wanted) {
                *dim = wanted.clone();
            }
        }
        self.reshape(value, own)
    }

    /// Gives a symbol of its own to each dimension that this loop changed when it was last built. To find them
    /// anew each time would double the work with each level of nesting.
    fn widen_as_before(&mut self, key: &LoopKey, types: &mut [TensorType]) -> Changes {
        let Some(changes) = self.changes.remove(key) else {
            return vec![false; key.ranks.iter().sum()];
        };
        let dims = types.iter_mut().flat_map(|tensor| &mut tensor.shape);
        for (dim, &is_changed) in dims.zip(&changes) {
            if is_changed {
                *dim = self.unknown_length();
            }
        }
        changes
    }

    /// Adds `row` to a new carried value: in place if the final size is known, else by growing it.
    fn stack(
        &mut self,
        row: ValueId,
        index: ValueId,
        row_count: Option<&Trips>,
    ) -> Result<Stack, Error> {
        let tensor = self.visible(row)?.tensor_type();
        match row_count {
            Some(trips) if tensor.dtype.is_plain() && trips.knows(&tensor.shape) => {
                self.stack_in_place(row, index, stacked(trips.count.maximum(0), &tensor))
            }
            _ => self.stack_by_growing(row, &tensor),
        }
    }

    fn stack_in_place(
        &mut self,
        row: ValueId,
        index: ValueId,
        whole: TensorType,
    ) -> Result<Stack, Error> {
        let stack = self.parameter(whole.clone())?;
        let index = self.reshape(index, [1])?;
        let next = self.apply(ScatterNd { combine: None }, &[stack, index, row])?;
        Ok(Stack { first: whole, next })
    }

    fn stack_by_growing(&mut self, row: ValueId, tensor: &TensorType) -> Result<Stack, Error> {
        // A length that the body reads from data is zero before the first row, and then that of the earlier rows.
        let count = self.unknown_length();
        let mut before_any = tensor.clone();
        let mut earlier = tensor.clone();
        for (axis, dim) in tensor.shape.iter().enumerate() {
            if dim.is_run_time() {
                before_any.shape[axis] = Dim::ZERO;
                earlier.shape[axis] = self.unknown_length();
            }
        }
        let stack = self.parameter(stacked(count.clone(), &earlier))?;

        // Each row but the first must have the shape of those before it.
        for (earlier, now) in earlier.shape.iter().zip(&tensor.shape) {
            let expected = count.select(earlier, now);
            self.require(Requirement::new(expected, Relation::Equal, now.clone()))?;
        }

        let stack = self.reshape(stack, stacked(count, tensor).shape)?;
        let row = self.reshape(row, stacked(Dim::ONE, tensor).shape)?;
        Ok(Stack {
            first: stacked(Dim::ZERO, &before_any),
            next: self.concat(&[stack, row], 0)?,
        })
    }

    /// Gives a symbol of its own to each dimension that an iteration changes. Returns whether there was one.
    fn widen(
        &mut self,
        types: &mut [TensorType],
        changes: &mut Changes,
        next: &[TensorType],
    ) -> bool {
        let dims = types.iter_mut().flat_map(|tensor| &mut tensor.shape);
        let next_dims = next.iter().flat_map(|tensor| &tensor.shape);
        let mut has_widened = false;
        for ((dim, next), is_changed) in dims.zip(next_dims).zip(changes) {
            if !*is_changed && dim != next {
                *dim = self.unknown_length();
                *is_changed = true;
                has_widened = true;
            }
        }
        has_widened
    }

    fn parameter(&mut self, tensor: TensorType) -> Result<ValueId, Error> {
        let name = format!("parameter_{}", self.notes.len());
        let id = self.add_value(Draft::owner(name, tensor, Origin::Parameter))?;
        self.scope().region.parameters.push(id);
        Ok(id)
    }

    fn is_true(&self, condition: ValueId) -> bool {
        self.condition_as_dim(condition) == Some(Dim::ONE)
    }
}

/// The type of `count` rows along a new first axis.
fn stacked(count: Dim, row: &TensorType) -> TensorType {
    let mut stack = row.clone();
    stack.shape.insert(0, count);
    stack
}
