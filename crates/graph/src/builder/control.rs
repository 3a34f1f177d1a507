//! Branches, loops, and dimensions that are read from data.

use std::sync::Arc;

use super::nodes::MAX_CONTENTS;
use super::{Builder, Draft, Scope};
use crate::ops::{Duplicate, If, Loop, ReadDims, ScatterNd};
use crate::{
    Constant, DType, Data, Dim, Error, Op, Origin, Region, Relation, Requirement, Shape,
    TensorType, ValueId, Values, shape,
};

/// The deepest that regions may nest.
pub const MAX_NESTING: usize = 32;

/// The most values that may be built in vain while the shapes of nested loops settle.
const MAX_DISCARDED: usize = 1 << 18;

/// Tells a loop from the others, and stays the same when the loops around it are built again.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// Its turn in each region around it, outermost first.
    path: Vec<u32>,
    label: Option<Arc<str>>,
    ranks: Vec<usize>,
}

/// For each axis of each carried value, whether an iteration changes its length.
pub(super) type Changes = Vec<Vec<bool>>;

/// What a loop hands to its body.
#[derive(Clone, Debug)]
pub struct Iteration {
    /// The iteration's number, an `i64` scalar.
    pub index: ValueId,
    /// The condition, which is true. Hand it back to go on whatever happens.
    pub condition: ValueId,
    /// The carried values.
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

impl Builder {
    /// The elements of a small integer or bool tensor. Unless shapes determine them, they are new symbols
    /// that each run reads from the data, and whatever takes its size from them is counted, not planned.
    pub fn dims_of(&mut self, tensor: ValueId) -> Result<Vec<Dim>, Error> {
        let value = self.visible(tensor)?;
        let known = self
            .scopes
            .iter()
            .find_map(|scope| scope.read.get(&tensor).map(Vec::as_slice));
        if let Some(dims) = value.contents().or(known) {
            return Ok(dims.into());
        }
        let count = value
            .elements()
            .as_const()
            .filter(|&count| count <= MAX_CONTENTS as i64);
        let Some((count, mut bounds)) = count.zip(value.dtype().integer_range()) else {
            let reason = format!(
                "a shape, axis or bound must be a fixed number of integers, {MAX_CONTENTS} at most"
            );
            return Err(self.refusal("ReadDims", &[tensor], reason));
        };
        if value.producer().is_some_and(
            |node| matches!(node.op(), Op::Reduce(op) if op.reduction == crate::ops::Reduction::Count),
        ) {
            bounds.0 = 0;
        }
        let name = value.name().to_owned();
        let dense = if value.is_dense() {
            tensor
        } else {
            self.apply(Duplicate::Dense, &[tensor])?
        };
        let symbols: Vec<_> = (0..count)
            .map(|at| self.new_symbol(format!("{name}[{at}]"), bounds, true))
            .collect();
        let dims: Vec<_> = symbols.iter().cloned().map(Dim::from).collect();
        self.add_node(ReadDims(symbols).into(), &[dense], Vec::new(), Vec::new())?;
        self.scope().read.insert(tensor, dims.clone());
        Ok(dims)
    }

    /// What `branch(builder, true)` builds if `condition` holds, else what `branch(builder, false)` does.
    ///
    /// If the condition is constant, only that side is built, and in place. If it depends on symbols and the
    /// sides differ in rank, it is [required](crate::Graph::is_guessed) to hold.
    pub fn branch<E: From<Error>>(
        &mut self,
        condition: ValueId,
        mut branch: impl FnMut(&mut Self, bool) -> Result<Values, E>,
    ) -> Result<Values, E> {
        let condition = self.as_condition("If", condition)?;
        if let Some(known) = self
            .value(condition)
            .contents()
            .and_then(|contents| contents[0].as_const())
        {
            return branch(self, known != 0);
        }
        let mut side = |taken| {
            self.scope().begun += 1;
            self.in_region(|builder| Ok::<_, E>((branch(builder, taken)?, ())))
        };
        let ((then, ()), (otherwise, ())) = (side(true)?, side(false)?);
        let yielded = |region: &Region| {
            region
                .yields
                .iter()
                .map(|&id| self.value(id).tensor_type())
                .collect::<Vec<_>>()
        };
        let (mut types, others) = (yielded(&then), yielded(&otherwise));
        if let Err(mismatch) = self.check_alike("If", "the branches yield", &types, &others) {
            let by_shapes = self
                .value(condition)
                .contents()
                .map(|contents| contents[0].clone());
            let holds = by_shapes
                .filter(|holds| !holds.is_run_time())
                .ok_or(mismatch)?;
            self.graph.is_guessed = true;
            self.require(Requirement {
                left: holds,
                relation: Relation::Equal,
                right: Dim::ONE,
            })?;
            return branch(self, true);
        }
        for (tensor, other) in types.iter_mut().zip(&others) {
            for (dim, _) in tensor
                .shape
                .iter_mut()
                .zip(&other.shape)
                .filter(|(dim, other)| dim != other)
            {
                *dim = self.unknown_length();
            }
        }
        let drafts = self.drafts(&If.into(), types);
        Ok(self.add_node(If.into(), &[condition], drafts, vec![then, otherwise])?)
    }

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
        let condition = condition.map_or_else(|| self.weight("true", shape![], [true]), Ok)?;
        let mut operands: Values = [self.as_condition("Loop", condition)?]
            .iter()
            .chain(carried)
            .copied()
            .collect();
        let mut types: Vec<_> = operands
            .iter()
            .map(|&id| Ok(self.visible(id)?.tensor_type()))
            .collect::<Result<_, Error>>()?;
        self.scope().begun += 1;
        let place = Place {
            path: self.scopes.iter().map(|scope| scope.begun).collect(),
            label: self.label.clone(),
            ranks: types.iter().map(TensorType::rank).collect(),
        };
        let mut varies = self.widen_as_before(&place, &mut types);
        let certain_trips = trips
            .clone()
            .filter(|trips| !trips.is_run_time() && self.is_true(operands[0]));
        let (region, stacks) = loop {
            let built_before = self.notes.len();
            let (region, stacks) =
                self.in_region(|builder| builder.body(&types, certain_trips.as_ref(), &mut body))?;
            let next: Vec<_> = region
                .yields
                .iter()
                .map(|&id| self.value(id).tensor_type())
                .collect();
            let next = &next[..next.len() - stacks.len()];
            self.check_alike("Loop", "it starts with and its body yields", &types, next)?;
            if !self.widen(&mut types, &mut varies, next) {
                break (region, stacks);
            }
            self.discarded += self.notes.len() - built_before;
            if self.discarded > MAX_DISCARDED {
                return Err(Error::TooDeep.into());
            }
        };
        if self.scopes.len() == 1 {
            self.changes.clear();
        } else {
            self.changes.insert(place, varies);
        }
        for stack in stacks {
            operands.push(self.zeros(stack)?);
        }
        let op = Op::from(Loop { trips });
        let drafts = self.drafts(
            &op,
            region.parameters[1..]
                .iter()
                .map(|&id| self.value(id).tensor_type())
                .collect(),
        );
        Ok(self.add_node(op, &operands, drafts, vec![region])?[1..].into())
    }

    /// Builds one attempt at a loop's body. Each row becomes one more carried value, whose first type is returned.
    fn body<E: From<Error>>(
        &mut self,
        types: &[TensorType],
        trips: Option<&Dim>,
        body: &mut impl FnMut(&mut Self, Iteration) -> Result<Next, E>,
    ) -> Result<(Values, Vec<TensorType>), E> {
        let label = self.label.clone();
        let index = self.parameter(TensorType::new(DType::I64, shape![]))?;
        let given: Values = types
            .iter()
            .map(|tensor| self.parameter(tensor.clone()))
            .collect::<Result<_, _>>()?;
        let next = body(
            self,
            Iteration {
                index,
                condition: given[0],
                carried: given[1..].into(),
            },
        )?;
        self.label = label;

        let condition = self.as_condition("Loop", next.condition)?;
        let goes_on = self.is_true(condition) || self.value(condition).root().id() == given[0];
        let mut yields: Values = [if goes_on { given[0] } else { condition }]
            .into_iter()
            .chain(next.carried)
            .collect();
        for (value, tensor) in yields.iter_mut().zip(types) {
            *value = self.respelled(*value, &tensor.shape)?;
        }
        let mut stacks = Vec::new();
        for row in next.rows {
            let (first, grown) = self.stack(row, index, trips.filter(|_| goes_on))?;
            stacks.push(first);
            yields.push(grown);
        }
        Ok((yields, stacks))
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
    fn widen_as_before(&mut self, place: &Place, types: &mut [TensorType]) -> Changes {
        let Some(changes) = self.changes.remove(place) else {
            return place.ranks.iter().map(|&rank| vec![false; rank]).collect();
        };
        let dims = types.iter_mut().flat_map(|tensor| &mut tensor.shape);
        for (dim, &changes) in dims.zip(changes.iter().flatten()) {
            if changes {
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
        trips: Option<&Dim>,
    ) -> Result<(TensorType, ValueId), Error> {
        let TensorType { dtype, shape } = self.visible(row)?.tensor_type();
        let stacked = |rows: Dim, shape: &[Dim]| TensorType::new(dtype, [&[rows], shape].concat());
        if let Some(trips) =
            trips.filter(|_| dtype.is_plain() && !shape.iter().any(Dim::is_run_time))
        {
            let whole = stacked(trips.maximum(0), &shape);
            let (stack, index) = (self.parameter(whole.clone())?, self.reshape(index, [1])?);
            return Ok((
                whole,
                self.apply(ScatterNd { combine: None }, &[stack, index, row])?,
            ));
        }
        let rows = self.unknown_length();
        let first: Shape = shape
            .iter()
            .map(|dim| {
                if dim.is_run_time() {
                    Dim::ZERO
                } else {
                    dim.clone()
                }
            })
            .collect();
        let so_far: Shape = shape
            .iter()
            .map(|dim| {
                if dim.is_run_time() {
                    self.unknown_length()
                } else {
                    dim.clone()
                }
            })
            .collect();
        let stack = self.parameter(stacked(rows.clone(), &so_far))?;
        for (earlier, now) in so_far.iter().zip(&shape) {
            self.require(Requirement {
                left: rows.select(earlier, now),
                relation: Relation::Equal,
                right: now.clone(),
            })?;
        }
        let parts = [
            self.reshape(stack, stacked(rows, &shape).shape)?,
            self.reshape(row, stacked(Dim::ONE, &shape).shape)?,
        ];
        Ok((stacked(Dim::ZERO, &first), self.concat(&parts, 0)?))
    }

    /// Gives a symbol of its own to each dimension that an iteration changes. Returns whether there was one.
    fn widen(
        &mut self,
        types: &mut [TensorType],
        varies: &mut [Vec<bool>],
        next: &[TensorType],
    ) -> bool {
        let dims = types
            .iter_mut()
            .flat_map(|tensor| &mut tensor.shape)
            .zip(varies.iter_mut().flatten());
        let mut widened = false;
        for ((dim, varies), next) in dims.zip(next.iter().flat_map(|tensor| &tensor.shape)) {
            if !*varies && dim != next {
                (*dim, *varies, widened) = (self.unknown_length(), true, true);
            }
        }
        widened
    }

    fn in_region<T, E: From<Error>>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<(Values, T), E>,
    ) -> Result<(Region, T), E> {
        if self.scopes.len() > MAX_NESTING {
            return Err(Error::TooDeep.into());
        }
        let label = self.label.clone();
        self.scopes.push(Scope {
            id: self.scopes_opened,
            ..Scope::default()
        });
        self.scopes_opened += 1;
        let built = build(self).and_then(|(yields, rest)| {
            yields
                .iter()
                .try_for_each(|&id| self.visible(id).map(drop))?;
            Ok((
                Region {
                    yields,
                    ..std::mem::take(&mut self.scope().region)
                },
                rest,
            ))
        });
        self.scopes.pop();
        self.label = label;
        built
    }

    fn parameter(&mut self, tensor: TensorType) -> Result<ValueId, Error> {
        let name = format!("parameter_{}", self.notes.len());
        let id = self.add_value(Draft::owner(name, tensor, Origin::Parameter))?;
        self.scope().region.parameters.push(id);
        Ok(id)
    }

    fn drafts(&self, op: &Op, types: Vec<TensorType>) -> Vec<Draft> {
        let name = self.node_name(op);
        let draft = |(at, tensor)| Draft::owner(format!("{name}.{at}"), tensor, Origin::Parameter);
        types.into_iter().enumerate().map(draft).collect()
    }

    fn unknown_length(&mut self) -> Dim {
        self.new_symbol(
            format!("?{}", self.graph.symbols.len()),
            (0, i64::MAX),
            true,
        )
        .into()
    }

    /// Zeros, or empty strings, that take the room of one element.
    pub fn zeros(&mut self, tensor: TensorType) -> Result<ValueId, Error> {
        let zero = match tensor.dtype {
            DType::String => Constant::Strings([String::new()].into()),
            dtype => Constant::Bytes(Data::new(vec![0_u8; dtype.bytes()])),
        };
        let zero = self.constant("zero", TensorType::new(tensor.dtype, shape![]), zero)?;
        self.broadcast(zero, tensor.shape)
    }

    fn as_condition(&mut self, op: &str, condition: ValueId) -> Result<ValueId, Error> {
        if self.visible(condition)?.dtype() != DType::Bool {
            return Err(self.refusal(op, &[condition], "a condition must be a bool"));
        }
        self.reshape(condition, shape![])
    }

    fn is_true(&self, condition: ValueId) -> bool {
        self.value(condition)
            .contents()
            .is_some_and(|contents| contents[0] == 1)
    }

    fn check_alike(
        &self,
        op: &str,
        what: &str,
        left: &[TensorType],
        right: &[TensorType],
    ) -> Result<(), Error> {
        let alike = |(a, b): (&TensorType, &TensorType)| a.dtype == b.dtype && a.rank() == b.rank();
        if left.len() == right.len() && left.iter().zip(right).all(alike) {
            return Ok(());
        }
        let [left, right] = [left, right].map(crate::types::joined);
        Err(self.refusal(
            op,
            &[],
            format!("{what} ({left}) and ({right}), which differ in number, type or rank"),
        ))
    }
}
